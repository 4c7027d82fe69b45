"""The default strategy: a few two-stage candidates, averaged by how well each does on held-out rows."""

import numpy as np

from kinlasso.plugin import Candidate, Floats, Job, Pooled, Range, Recipe, Strategy, Trial
from kinlasso_plugins.mechanisms import Offset, Support
from kinlasso_plugins.selectors import Posterior
from kinlasso_plugins.selectors.noise import Noise
from kinlasso_plugins.stages import RidgePooled, Sources
from kinlasso_plugins.strategies.two_stage import TWO_STAGE

LEVELS = 5.6 * 0.65 ** np.arange(32)
"""The values of `lambda_task`, in standard errors of a task's gradient. Noise seldom passes the first."""


def noise_scaled_path(job: Job, candidate: Candidate, pooled: Trial | None) -> tuple[Floats, Floats]:
    """Measure each task's λ in units of σ/√n, so that one step means the same in every task."""
    noise = Noise.at_null(job.data, candidate.setup)
    if pooled:
        noise = noise.held_out(job.pool, pooled.by_task[pooled.best_step()], pooled.sizes.sum(axis=0))
    unit = noise.gradient_error[job.targets]
    top = max(np.max(job.lambda_max(job.targets) / unit), LEVELS[0])
    # Where a weight stands for many rows, λ has far to fall before it reaches the levels.
    approach = LEVELS[0] * 3.0 ** np.arange(np.log(top / LEVELS[0]) // np.log(3), 0, -1)
    return np.r_[1e3 * top, approach, LEVELS], unit


def plain_lasso_if_alone(job: Job) -> Strategy | None:
    """Hand a lone task with nothing to borrow from to a plain Lasso."""
    if job.pretrained is not None or len(np.union1d(job.pool, job.targets)) > 1:
        return None
    return TWO_STAGE[
        "pooled" if job.fixed.keys() - job.setup.fields.keys() == {"lambda_pool"} else "separate"
    ]


AUTO = Recipe(
    "The default: borrows as much as held-out rows support, task by task.",
    stages=[Sources(), Pooled(), RidgePooled()],
    mechanisms=[Offset(), Support()],
    space={"kappa": Range((0, 0.5, 1), low=0, high=1.5), "delta": Range((0, 2), low=0.03, high=30, log=True)},
    selector=Posterior(),
    path=noise_scaled_path,
    instead=plain_lasso_if_alone,
)
