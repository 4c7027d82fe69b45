"""Pairs of a column and a descriptor, which take over the part of the tasks' slopes that it explains."""

from dataclasses import dataclass

import numpy as np

from kinlasso.plugin import Fit, Inputs, Job, Levels, Line, Product, Strategy, Tuner, Wrapper
from kinlasso_plugins.descriptors.regression import LEAST_FREEDOM
from kinlasso_plugins.descriptors.slopes import Effect, comparable, effects_on_slopes


def with_pairs(asked: Job, strategy: Strategy, job: Job) -> tuple[Strategy, Job]:
    """Widen a job, which `strategy` has prepared from the one `asked`, by the pairs that it supports."""
    inputs, setup, data = asked.inputs, asked.setup, asked.data
    if inputs is None or inputs.most == "curves" or not data.descriptors.any():
        return strategy, job
    column = asked.columns_of(np.arange(data.n_features))[:, 0]
    free = np.isin(column, inputs.open) & (setup.penalty_weights is None or setup.penalty_weights < np.inf)
    varying, describing = np.flatnonzero(free & ~data.descriptors), np.flatnonzero(free & data.descriptors)
    describing = describing[[not np.isnan(inputs.column(j).values).any() for j in column[describing]]]
    is_constrained = setup.bounds is not None or setup.nonnegative or asked.wants_one_model
    if is_constrained or not (len(varying) and len(describing)) or len(comparable(job)) < LEAST_FREEDOM + 2:
        return strategy, job
    # Two columns have one pair: the features of a text column have the same name in all.
    found = effects_on_slopes(asked, comparable(job), varying, describing)
    effects = list({(column[one.feature], column[one.descriptor]): one for one in found[::-1]}.values())[::-1]
    if not effects:
        return strategy, job
    bases = [Product(*(_side(asked, inputs, j)[0] for j in one[:2])) for one in effects]
    return _Paired(strategy, asked, job, effects), job.changed(inputs=inputs).widened(bases)


def _side(job: Job, inputs: Inputs, feature: int) -> tuple[Line | Levels, float, float]:
    """Return a form whose value is `scale` × a standardised feature + `shift`, with that scale and shift."""
    name, values, _, levels = inputs.column(job.columns_of(np.array([feature]))[0, 0])
    known = ~np.isnan(values)
    x, values = job.data.X[job.data.rows[known], feature], values[known]
    if not levels:
        scale = np.ptp(values) / np.ptp(x)
        return Line(name), scale, values[0] - scale * x[0]
    table = np.full((len(levels), 1), x.min())
    table[values.astype(np.intp), 0] = x
    return Levels(name, levels, table, "contrast"), 1.0, 0.0


@dataclass(frozen=True, eq=False)
class _Paired(Wrapper):
    """Fits a strategy without the pairs, then adds to each task what sums to 0 in its own rows."""

    asked: Job
    narrow: Job
    effects: list[Effect]

    def fit(self, job: Job, tuner: Tuner) -> Fit:
        fit = super().fit(self.narrow, tuner).widened(job.data.n_features)
        data, inputs = self.asked.data, self.asked.inputs
        assert inputs is not None
        coef, intercept = fit.coef, fit.intercept.copy()
        pooled = np.average(coef, 0, data.sizes[job.targets]) if fit.pooled is None else fit.pooled
        size, noise = np.array(job.rescaling or np.ones((2, data.n_tasks)))[:, job.targets, None]
        cap = job.max_features if isinstance(job.max_features, int) else np.inf
        before = job.columns_of(np.flatnonzero(coef.any(axis=(0, 1))))
        for pair, (j, k, g) in enumerate(self.effects, self.narrow.data.n_features):
            ends = job.columns_of(np.array([pair]))
            used = job.columns_of(np.flatnonzero(coef.any(axis=(0, 1))))
            is_paired = (np.sort(before) == np.sort(ends)).all(axis=1).any()
            if is_paired or ends[0, 0] not in before or len(np.union1d(used, ends)) > cap:
                continue
            (_, a, b), (_, c, d) = (_side(self.asked, inputs, one) for one in (j, k))
            # The pair is (ax + b)(cz + d), so these coefficients make xz, up to the constant bd / ac.
            product, z = np.zeros(job.data.n_features), data.X[data.rows[data.bounds[:-1]], k]
            product[[pair, j, k]] = 1 / (a * c), -d / c, -b / a
            coef += np.multiply.outer(g / size, product)
            coef[..., j] -= g * z[job.targets, None] / size
            intercept -= g * b * d / (a * c) / noise
            pooled += np.outer(g, product)
            pooled[:, j] -= g * np.average(z[comparable(job)], weights=data.sizes[comparable(job)])
        return fit.changed(coef=coef, intercept=intercept, pooled=pooled)
