"""A rival to the pooled Lasso where features are many, since that picks erratically among correlated ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinlasso.plugin import (
    Candidate,
    Job,
    Knowledge,
    Mechanism,
    Params,
    Pooled,
    Problem,
    Tasks,
    Trial,
    pooled_candidate,
    traits,
)
from kinlasso_plugins.selectors.noise import Noise

LEAST_FEATURES_PER_ROW = 0.2
"""With fewer features, a ridge term changes too little to be worth a path."""
LEAST_UNEXPLAINED = 0.1
"""If the Lasso leaves less than this share of the loss, a ridge would add more bias than there is noise."""


@dataclass(frozen=True)
class RidgePooled(Pooled):
    """Replace the `Pooled` stage before it with an elastic net, if that has the lower held-out loss.

    It is tried from a fifth as many features as rows, with a convex, separable penalty. The ridge term is
    ½·`ridge_pool`·‖u‖², with `ridge_pool` = min(p/4n, 1) times the loss's curvature, and each feature's
    penalty is weighted by its deviation within tasks. It applies only if `Pooled` is the first stage.

    Parameters
    ----------
    multiple : float, default 1
        What the best λ is multiplied by.

    Examples
    --------
    >>> from kinlasso.plugin import Pooled, Recipe
    >>> from kinlasso_plugins.mechanisms import Offset
    >>> from kinlasso_plugins.stages import RidgePooled
    >>> steady = Recipe("Offset from the better pooled model.", [Pooled(), RidgePooled()], [Offset()])
    """

    def candidates(self, job: Job) -> Sequence[Candidate]:
        data, setup, kind, lasso = job.data, job.setup, traits(job.setup.penalty), _earlier_trial(job)
        sizes, own = data.sizes[job.pool], 1.0 if setup.penalty_weights is None else setup.penalty_weights
        features_per_row = data.n_features / sizes.sum()
        if not lasso or "lambda_task" in job.fixed or features_per_row < LEAST_FEATURES_PER_ROW:
            return []
        if not (kind.convex and kind.separable) or kind.hyperparameters or setup.relax:
            return []
        if lasso.curve.min() < LEAST_UNEXPLAINED * lasso.curve[0]:
            return []
        if setup.forced is None and not np.all(own):
            return []
        within, variance = data.cached(Tasks.variances)
        curvature = np.average(Noise.at_null(data, setup).curvature[job.pool], weights=sizes)
        # A shift between tasks inflates a feature's deviation, and with it the penalty, but informs no slope.
        weights = own * np.sqrt(np.maximum(within / np.where(variance > 0, variance, 1), 0.01))
        ridge = float(min(features_per_row / 4, 1) * curvature * variance.mean())
        plain: Any = pooled_candidate(data, replace(setup, penalty_weights=weights), job.pool)
        return [replace(plain, mechanisms=(_Ridge(),), params={**plain.params, "ridge_pool": ridge})]

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        if trials and (lasso := _earlier_trial(job)) and trials[0].curve.min() < lasso.curve.min():
            return super().select(job.changed(stages=job.stages[:-1]), trials)
        return job


class _Ridge(Mechanism):
    def apply(self, problem: Problem, known: Knowledge, params: Params) -> Problem:
        # A forced feature is never penalised, by a ridge either.
        return problem.changed(pull=params["ridge_pool"] * (problem.weights > 0))


def _earlier_trial(job: Job) -> Trial | None:
    """Return the scores of the stage before, if it is a single pooled model that was cross-validated."""
    return job.stages[0].trial if len(job.stages) == 1 else None
