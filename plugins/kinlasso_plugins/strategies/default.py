"""The default strategy, and the two that it averages."""

from functools import partial

import numpy as np

from kinlasso.plugin import (
    Average,
    Candidate,
    Floats,
    InputError,
    Job,
    NonNegative,
    Pooled,
    Range,
    Recipe,
    Strategy,
    Tasks,
    Trial,
    Wrapper,
)
from kinlasso_plugins.mechanisms import Offset, Support
from kinlasso_plugins.selectors import Posterior
from kinlasso_plugins.selectors.noise import Noise
from kinlasso_plugins.selectors.shares import CommonPosterior, posterior_shares
from kinlasso_plugins.stages import Hierarchical, RidgePooled, Sources
from kinlasso_plugins.strategies.forcing import zero_weights_are_forced
from kinlasso_plugins.strategies.two_stage import TWO_STAGE
from kinlasso_plugins.wrappers import Projected, Rescaled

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
    return TWO_STAGE[
        "pooled" if job.fixed.keys() - job.setup.fields.keys() == {"lambda_pool"} else "separate"
    ]


TWO_STAGE_AVERAGE = Recipe(
    "Two-stage fits, averaged as held-out rows support, task by task.",
    stages=[Sources(), Pooled(), RidgePooled()],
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
    selector=CommonPosterior(),
)
HIERARCHICAL = Rescaled(_hierarchical([Hierarchical()]))


def several_lend(job: Job) -> Job:
    """Refuse a job in which nothing is shared."""
    if len(job.pool) == 1 and job.pretrained is None:
        raise InputError("No other task lends its rows.")
    return job


def two_stage_if_asked(job: Job) -> Strategy | None:
    """Hand over a job whose settings belong to the two-stage method, and a lone task."""
    fixed, lasso = job.fixed.keys() & TWO_STAGE_AVERAGE.hyperparameters(), plain_lasso_if_alone(job)
    constrained = job.setup.bounds is not None or isinstance(job.setup.penalty, NonNegative)
    # A projection would break a constraint, or change the one Lasso that these settings ask for.
    if constrained or job.in_study or job.one_se or fixed & {"lambda_task", "lambda_pool"}:
        return TWO_STAGE_AVERAGE
    if lasso or fixed or job.setup.relax or job.names.get("penalty", "auto") not in ("auto", "l1"):
        return Projected(lasso or TWO_STAGE_AVERAGE)
    return None


class Default(Wrapper):
    """Use the wrapped strategy, unless the settings ask for the two-stage method."""

    about = "The default: the average of two-stage-average and hierarchical, on few features."

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        job = zero_weights_are_forced(job)
        if (other := two_stage_if_asked(job)) is None:
            return super().prepare(job)
        ignored = self.hyperparameters() - other.hyperparameters() - other.constants().keys()
        if unused := sorted(job.fixed.keys() & ignored):
            raise InputError(
                f"params sets {unused[0]}, which this fit would ignore. With these tasks and settings,"
                " another strategy takes over."
            )
        return other.prepare(job)


BOTH = Average(
    members=[TWO_STAGE_AVERAGE],
    optional={"hierarchical": _hierarchical([Hierarchical(most_work=1e9)], requires=[several_lend])},
    shares=posterior_shares,
)
AUTO = Default(Projected(Rescaled(BOTH)))
