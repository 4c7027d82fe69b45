"""The tasks' slopes, regressed on their descriptors, and the pairs that this supports."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from kinlasso.plugin import (
    Floats,
    InputError,
    Ints,
    Job,
    linear_predictors,
    means_by,
    sums_by,
)
from kinlasso_plugins.descriptors.levels import expansion
from kinlasso_plugins.descriptors.regression import LEAST_FREEDOM, Regression
from kinlasso_plugins.stages.hierarchical import linear_candidate

RATE, MOST_SLOPES = 0.05, 10
"""The chance of any false pair, and the number of features, those with the largest slopes, that are tried."""
DISAGREEMENT = 1.96
"""A pair is dropped if the tasks' levels fall this many standard errors short of what it implies."""
OTHER_UNITS = 4
"""A task whose coefficients or noise are this many times the typical ones gives no evidence."""


class Effect(NamedTuple):
    """The slope of one feature rises by `size`, for each output, with each unit of a descriptor's feature."""

    feature: int
    descriptor: int
    size: Floats


def comparable(job: Job) -> Ints:
    """Return the tasks whose slopes compare. Mildly rescaled ones stay, as a descriptor may be the cause."""
    tasks = np.union1d(job.pool, job.targets)
    effects, noise = job.rescaling or np.ones((2, job.data.n_tasks))
    return np.asarray(tasks[np.max([effects, noise, 1 / noise], axis=0)[tasks] < OTHER_UNITS])


def effects_on_slopes(job: Job, tasks: Ints, varying: Ints, describing: Ints) -> list[Effect]:
    """Select descriptors forward for each slope, by Bonferroni's rule over all that are tried."""
    data = job.data
    Z = data.X[data.rows[data.bounds[tasks]]][:, describing]
    weights = np.ones(job.data.n_features) if job.setup.penalty_weights is None else job.setup.penalty_weights
    rate, found = RATE / (min(len(varying), MOST_SLOPES) * len(describing)), []
    for j, regression, levels in _regressions(job, tasks, varying, Z):
        chosen: list[int] = []
        while left := [k for k in range(len(describing)) if k not in chosen]:
            F, rank, free = regression.tests(chosen, [[k] for k in left])
            p = regression.p_values(F / weights[describing[left]].clip(1) ** 2, rank, free)
            if (p := np.where(free >= LEAST_FREEDOM, p, 1)).min() > rate:
                break
            chosen.append(left[p.argmin()])
        if chosen:
            g = regression.solve([], chosen, np.outer([-np.inf, np.inf], np.ones(len(describing))))[0]
            means = means_by(data.task, data.X[data.rows, j], data.weight, data.n_tasks)[tasks]
            found += [
                Effect(j, int(describing[k]), g[:, k])
                for k in chosen
                if _levels_agree(levels, np.outer(means * Z[:, k], g[:, k]), np.c_[Z, means])
            ]
    return found


def _levels_agree(levels: Floats, shift: Floats, others: Floats) -> bool:
    """Test, in Hausman's manner, that the tasks' levels move as a pair implies. Both are tasks × outputs.

    Slopes within tasks need not carry over to the tasks' means, and a new task's level would then be off.
    """
    basis = linalg.orth(np.c_[np.ones(len(others)), others])
    rest, shift = (one - basis @ (basis.T @ one) for one in (levels - shift, shift))
    free = max(len(basis) - basis.shape[1], 1) * rest.shape[1]
    return bool(np.sum(rest * shift) >= -DISAGREEMENT * linalg.norm(rest) * linalg.norm(shift) / free**0.5)


def _regressions(job: Job, tasks: Ints, varying: Ints, Z: Floats) -> Iterator[tuple[int, Regression, Floats]]:
    """Estimate the tasks' slopes and levels from the partial residuals of the linear hierarchical model."""
    try:
        candidate = linear_candidate(job)
    except InputError:
        return
    model = candidate.fit(job.data, candidate.lambdas)
    data, column = job.data.subset(np.isin(job.data.task, tasks)), job.columns_of(varying)[:, 0]
    coef, eta = model.coef[0], linear_predictors(data, model, np.arange(data.n_tasks))[0]
    gradient, curvature, dispersion = expansion(candidate.setup.loss, data, eta)
    own_parts = eta - data.offset - (data.X @ coef[tasks].mean(axis=0).T)[data.rows].T
    slope, bend = (sums_by(data.task, one.T, data.n_tasks)[tasks] for one in (gradient, curvature))
    levels = means_by(data.task, own_parts.T, data.weight, data.n_tasks)[tasks] - slope / bend.clip(1e-300)
    for k in np.argsort(-np.square(coef[tasks][..., varying]).sum(axis=(0, 1)))[:MOST_SLOPES]:
        own = varying[column == column[k]]
        X = data.X[np.ix_(data.rows, own)]
        X -= means_by(data.task, X, data.weight)[data.task]
        x, part = X[:, own == varying[k]][:, 0], np.einsum("ij,ikj->ki", X, coef[..., own][data.task])
        score = sums_by(data.task, ((curvature * part - gradient) * x).T, data.n_tasks)[tasks]
        information = sums_by(data.task, (curvature * x**2).T, data.n_tasks)[tasks]
        seen = information.min(axis=1) > 1e-9 * data.sizes[tasks]
        if seen.sum() >= LEAST_FREEDOM + 2:
            variances = dispersion / information[seen]
            yield int(varying[k]), Regression(score[seen] / information[seen], variances, Z[seen]), levels
