"""The default strategy, and the two that it averages."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from kinlasso.plugin import Average, Candidate, Floats, InputError, Job, Pooled, Range, Recipe, Tasks, Trial
from kinlasso_plugins.mechanisms import Offset, Support
from kinlasso_plugins.selectors import Posterior
from kinlasso_plugins.selectors.noise import Noise
from kinlasso_plugins.selectors.shares import posterior_shares
from kinlasso_plugins.stages import Hierarchical, RidgePooled, Sources
from kinlasso_plugins.strategies.forcing import zero_weights_are_forced
from kinlasso_plugins.strategies.two_stage import TWO_STAGE
from kinlasso_plugins.wrappers import Curved, Projected, Rescaled

LEVELS = 5.6 * 0.65 ** np.arange(32)
"""The values of `lambda_task`, in standard errors of a task's gradient. Noise seldom passes the first."""


def noise_scaled_path(job: Job, candidate: Candidate, pooled: Trial | None) -> tuple[Floats, Floats]:
    """Measure each task's λ in units of σ/√n, so that one step means the same in every task."""
    noise = Noise.at_null(job.data, candidate.setup)
    if pooled:
        noise = noise.held_out(job.pool, pooled.by_task[pooled.best_step()], pooled.sizes.sum(axis=0))
    unit = noise.gradient_error[job.targets]
    if job.rescaling or job.linearised:  # The features are then no longer standardised in every task.
        spread = job.data.cached(Tasks.spreads)[job.targets]
        unit = unit * np.where(spread > 0, spread, spread.max() or 1)
    top = max(np.max(job.lambda_max(job.targets) / unit), LEVELS[0])
    # Where a weight stands for many rows, λ has far to fall before it reaches the levels.
    approach = LEVELS[0] * 3.0 ** np.arange(np.log(top / LEVELS[0]) // np.log(3), 0, -1)
    return np.r_[1e3 * top, approach, LEVELS], unit


def plain_lasso_if_alone(job: Job) -> Recipe | None:
    """Hand a lone task with nothing to borrow from to a plain Lasso."""
    if job.pretrained is not None or len(np.union1d(job.pool, job.targets)) > 1:
        return None
    fixes_only_the_pool = job.fixed.keys() - job.setup.fields.keys() == {"lambda_pool"}
    return TWO_STAGE["pooled" if fixes_only_the_pool else "separate"]


class _RidgeInStudies(RidgePooled):
    """`RidgePooled` in a study alone, where `auto` has no hierarchical member to steady it on wide data."""

    def candidates(self, job: Job) -> Sequence[Candidate]:
        return super().candidates(job) if job.in_study else []


TWO_STAGE_AVERAGE = Recipe(
    "Two-stage fits, averaged as held-out rows support, task by task.",
    stages=[Sources(), Pooled(), _RidgeInStudies()],
    mechanisms=[Offset(), Support()],
    space={"kappa": Range((0, 0.5, 1), low=0, high=1.5), "delta": Range((0, 2), low=0.03, high=30, log=True)},
    selector=Posterior(),
    path=noise_scaled_path,
    instead=plain_lasso_if_alone,
)

_hierarchical = partial(
    Recipe,
    "A dense model of shared and task effects, with learnt variances.",
    space={"lambda_task": 0},
)
HIERARCHICAL = Curved(Rescaled(_hierarchical([Hierarchical()])), most_work=1e11)


def has_something_to_add(job: Job) -> Job:
    """Decline a job in which nothing is shared, or which is about the two-stage method."""
    if len(job.pool) == 1 and job.pretrained is None:
        raise InputError("No other task lends its rows.")
    if job.in_study:
        raise InputError("A study judges each candidate alone.")
    fixed = {name for params, _ in job.fixed_by_group for name in params}
    if foreign := sorted(fixed & TWO_STAGE_AVERAGE.hyperparameters()):
        raise InputError(f"It could not heed {foreign[0]}, which params sets.")
    return job


_BOTH = Average(
    "The default: the average of two-stage-average and hierarchical, on few features.",
    members=[TWO_STAGE_AVERAGE],
    optional={"hierarchical": _hierarchical([Hierarchical(most_work=1e9)], requires=[has_something_to_add])},
    shares=posterior_shares,
    requires=[zero_weights_are_forced],
)
AUTO = Projected(Curved(Rescaled(_BOTH)))
