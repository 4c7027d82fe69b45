"""The univariate-guided Lasso of Chatterjee, Hastie and Tibshirani (2025): a stage that makes features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from kinlasso.plugin import (
    Average,
    InputError,
    Job,
    Knowledge,
    Pooled,
    Range,
    Recipe,
    Setup,
    Smooth,
    Stage,
    Tasks,
    Transform,
    Trial,
    dense,
    information,
    means_by,
    profile,
    sums_by,
    traits,
)
from kinlasso_plugins.mechanisms import Offset
from kinlasso_plugins.selectors import Posterior

MOST_CELLS = 5e7
"""The most observations × features. Each fold keeps a dense table of that size."""


@dataclass(frozen=True)
class Univariate(Stage):
    """Replace each feature by the leave-one-out predictions of its univariate fit, with a weight θ ≥ 0.

    A univariate fit has an intercept for each task. It is one Newton step from those intercepts alone, which
    is exact for least squares. For another loss it has the exact fit's sign, and is finite under separation.

    Parameters
    ----------
    shared : bool, default False
        Whether all tasks of the pool share each slope. Otherwise each has its own.

    Examples
    --------
    >>> from kinlasso.plugin import Recipe
    >>> from kinlasso_plugins.strategies.unilasso import Univariate
    >>> alone = Recipe("Each task's own uniLasso.", [Univariate()])
    """

    shared: bool = False
    _pool: tuple[int, ...] = ()
    _weights_count: bool = True

    transforms_features: ClassVar[bool] = True

    def prepare(self, job: Job) -> Job:
        data, setup, kind = job.data, job.setup, traits(job.setup.loss)
        obstacles = {
            "more than two unordered classes": data.n_outputs > 1,
            "summaries, which have no row to leave out": job.from_moments,
            "start times, as a row may be only part of a person": kind.has_risk_sets and data.y.shape[1] > 2,
            "fit_intercept=False": not (setup.fit_intercept or kind.has_baseline),
            "forced features": setup.penalty_weights is not None and not setup.penalty_weights.all(),
            "max_features, whose projection would not keep the signs": isinstance(job.max_features, int),
            f"over {MOST_CELLS:,.0f} observations × features": len(data.y) * data.n_features > MOST_CELLS,
        }
        if found := [name for name, holds in obstacles.items() if holds]:
            raise InputError(f"unilasso cannot be used with {found[0]}. Try 'auto'.")
        return job

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        tuned = replace(self, _pool=tuple(job.pool.tolist()), _weights_count=job.weights_count)
        return job.changed(stages=(*job.stages, tuned))

    def learn(self, data: Tasks, known: Knowledge, setup: Setup) -> Knowledge:
        problem, task = setup.problem(data, np.arange(data.n_tasks), shared=True), data.task
        null = profile(Smooth.of(problem), problem.centre).losses
        # The curvature of a partial likelihood is already smooth, and unlike its information is never 0.
        h = information(setup.loss, data, null) if traits(setup.loss).separable else null.curvature[0]
        g, X = null.gradient[0], dense(data.X[data.rows])

        mass = data.sum_by_task(h).clip(1e-300)
        mean = means_by(task, X, h, data.n_tasks)
        x = X - mean[task]
        lends = np.isin(task, self._pool) | (not self.shared)
        fit, fits = (0 * task, 1) if self.shared else (task, data.n_tasks)  # Each row's univariate fit.
        squares, uncentred = (sums_by(fit, (h * lends)[:, None] * own**2, fits) for own in (x, X))
        squares[squares <= 1e-20 * uncentred] = np.inf  # A constant has no slope.
        slope = -sums_by(fit, (g * lends)[:, None] * x, fits) / squares

        # A row that stands for several leaves one copy out. A leverage of 1 leaves nothing to predict by.
        part = (1 / data.weight.clip(1) if self._weights_count else 1.0) * lends
        g, h = (part * g)[:, None], (part * h)[:, None]
        fitted, reach = slope[fit] * x, 1 / mass[task, None] + x**2 / squares[fit]
        free = 1 - h * reach
        left_out = np.divide(fitted + g * reach, free, out=np.zeros_like(x), where=free > 1e-9)
        transform = Transform(data, slope, -slope * mean, values=left_out, nonnegative=True)
        return known.changed(transform=transform)


_ALONE = Recipe("Each task's own uniLasso.", [Univariate()])
_POOLED = Recipe(
    "A pooled uniLasso, and each task's departure from it.",
    [Univariate(shared=True), Pooled()],
    [Offset()],
    {"kappa": Range((0, 0.5, 1), low=0, high=1.5)},
)
UNILASSO = Average(
    "The univariate-guided Lasso: coefficients keep their univariate signs, the task's own or the pool's.",
    [_ALONE, _POOLED],
    selector=Posterior(),
    instead=lambda job: _ALONE if job.data.n_tasks == 1 else None,
)
