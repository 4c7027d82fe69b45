"""Columns that describe the tasks, as explanations of the tasks' levels and slopes."""

import math

import numpy as np

from kinlasso.plugin import (
    Fit,
    Floats,
    Ints,
    Job,
    NonNegative,
    Strategy,
    Tuner,
    Wrapper,
    dense,
    partition,
    traits,
)
from kinlasso_plugins.descriptors.levels import TaskLevels
from kinlasso_plugins.descriptors.pairs import with_pairs
from kinlasso_plugins.descriptors.regression import LEAST_FREEDOM, Regression

FIRST_RATE, LATER_RATE = 0.05, 0.2
"""The false discovery rates of the first descriptor, and of later ones, which more often have an effect."""


class Described(Wrapper):
    """Explain the tasks' levels by the columns that are constant within every task.

    Such a column gets one coefficient for all tasks and the pooled model, and the intercepts make up for it.
    So known tasks are predicted as before, and a new one from its descriptors. It is around every fit.
    Where the strategy chooses terms, such a column explains the tasks' slopes too, through pairs.
    """

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        if not _has_levels(job):
            return super().prepare(job)
        strategy, wide = with_pairs(job, *Wrapper(self.wrapped).prepare(job))
        return Described(strategy), wide

    def fit(self, job: Job, tuner: Tuner) -> Fit:
        fit, data, setup = super().fit(job, tuner), job.data, job.setup
        if not _has_levels(job):
            return fit
        weights = np.ones(data.n_features) if setup.penalty_weights is None else setup.penalty_weights
        eligible = data.descriptors & (weights == 0 if job.wants_one_model else weights < np.inf)
        if setup.bounds is not None:
            eligible &= setup.bounds.any(axis=(0, 1))
        features = np.flatnonzero(eligible)
        return _explained(job, fit, features, weights[features]) if len(features) else fit


def _has_levels(job: Job) -> bool:
    """Tell whether each task has a level, in the same units as the others'."""
    has_intercept = job.setup.fit_intercept or traits(job.setup.loss).has_baseline
    return has_intercept and not (job.linearised or job.data.own_scales)


def _explained(job: Job, fit: Fit, features: Ints, weights: Floats) -> Fit:
    """Regress the levels that the pooled model leaves on some features, and move the result into the fit."""
    data, tasks = job.data, np.union1d(job.pool, job.targets)
    if job.rescaling is not None:  # A level in other units says nothing of the pooled model's.
        tasks = tasks[(job.rescaling.effects[tasks] == 1) & (job.rescaling.noise[tasks] == 1)]
    forced = np.flatnonzero(weights == 0).tolist()
    if len(tasks) < (2 if forced else LEAST_FREEDOM + 2):
        return fit
    pooled = np.average(fit.coef, 0, data.sizes[job.targets]) if fit.pooled is None else fit.pooled.copy()
    Z = dense(data.X[data.rows[data.bounds[:-1]]][:, features])
    levels = TaskLevels(job.setup.loss, data, tasks, pooled, Z[tasks])
    bounds = _bounds(job, fit, features, pooled[:, features])
    chosen = _choose(job, fit, levels.regression(forced, [], bounds), features, weights)
    if not (used := forced + chosen):
        return fit
    pooled[:, features] += levels.regression(forced, chosen, bounds).solve(forced, chosen, bounds)[0]
    coef = fit.coef.copy()
    coef[..., features[used]] = pooled[:, features[used]]
    shift = np.einsum("tkj,tj->tk", (fit.coef - coef)[..., features], Z[job.targets])
    return fit.changed(
        coef=coef, intercept=fit.intercept + shift, pooled=None if fit.pooled is None else pooled
    )


def _bounds(job: Job, fit: Fit, features: Ints, start: Floats) -> Floats:
    """Return how far each of some coefficients may fall and rise from `start`, outputs × features."""
    lower, upper = np.full((2, len(features)), [[-np.inf], [np.inf]])
    if job.setup.bounds is not None:
        lower, upper = job.setup.bounds[0].max(axis=0)[features], job.setup.bounds[1].min(axis=0)[features]
    if job.setup.nonnegative or isinstance(fit.penalty, NonNegative):
        lower = lower.clip(0)
    lower, upper = lower - start.min(axis=0), upper - start.max(axis=0)
    return np.array([lower, np.maximum(upper, np.nextafter(lower, np.inf))])


def _choose(job: Job, fit: Fit, regression: Regression, features: Ints, weights: Floats) -> list[int]:
    """Select feature groups forward, by Benjamini and Gavrilov's rule, while `max_features` has room.

    A penalty weight divides a descriptor's t statistic, as it would its gradient in a Lasso.
    """
    forced, optional = np.flatnonzero(weights == 0).tolist(), np.flatnonzero(weights > 0)
    _, group = np.unique(np.searchsorted(job.data.groups, features[optional], "right"), return_inverse=True)
    blocks = [optional[own].tolist() for own in partition(group)] if len(optional) else []
    cap = job.max_features if isinstance(job.max_features, int) else math.inf
    in_use, n_blocks = np.flatnonzero(fit.coef.any(axis=(0, 1))), len(blocks)
    chosen: list[int] = []
    for k in range(1, n_blocks + 1):
        if cap < math.inf:
            taken = np.r_[in_use, features[forced + chosen]]
            blocks = [b for b in blocks if len(np.unique(job.columns_of(np.r_[taken, features[b]]))) <= cap]
        if not blocks:
            break
        F, rank, free = regression.tests(forced + chosen, blocks)
        F /= np.array([weights[block].mean() for block in blocks]) ** 2
        p = np.where(free >= LEAST_FREEDOM, regression.p_values(F, rank, free), 1)
        best = np.lexsort((-F, p))[0]
        rate = LATER_RATE if chosen else FIRST_RATE
        if p[best] > k * rate / (n_blocks + 1 - k * (1 - rate)):
            break
        chosen += blocks.pop(best)
    return chosen
