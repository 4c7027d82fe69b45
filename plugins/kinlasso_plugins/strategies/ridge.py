"""The dense baseline: one ridge regression for all tasks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from kinlasso.plugin import Candidate, InputError, Job, Pooled, Recipe, Trial
from kinlasso_plugins.mechanisms import Offset
from kinlasso_plugins.penalties import ElasticNet
from kinlasso_plugins.selectors.noise import typical_curvature

STRONGEST, WEAKEST, RATIO = 100, 1e-6, 0.6
"""λ falls by `RATIO`, from `STRONGEST` times the Hessian's trace to `WEAKEST` times its mean diagonal."""


@dataclass(frozen=True)
class Ridge(Pooled):
    """The pooled stage on a path that suits a quadratic penalty, which has no λmax."""

    takes_pretrained: ClassVar[bool] = False

    def candidates(self, job: Job) -> Sequence[Candidate]:
        return []

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        steps = math.ceil(math.log(WEAKEST / (STRONGEST * job.data.n_features), RATIO))
        lambdas = WEAKEST * typical_curvature(job) * job.setup.y_scale / RATIO ** np.arange(steps, -1, -1)
        wide = [replace(candidate, lambdas=lambdas) for candidate in super().candidates(job)]
        # The held-out loss is level between the Hessian's eigenvalues, so the search must not stop early.
        return super().select(job, job.scorer.score(wide, job.pool, keep_paths=True, steps=len(lambdas)))


def plain_ridge(job: Job) -> Job:
    """Refuse the settings that would replace or undo the ridge penalty."""
    if not isinstance(job.setup.penalty, ElasticNet):
        raise InputError("ridge is defined by its penalty, so leave penalty at 'auto', or use 'pooled'.")
    if job.setup.relax:
        raise InputError("ridge keeps every feature, so relax would leave no penalty at all. Turn relax off.")
    return job


RIDGE = Recipe(
    "One ridge regression for all tasks, with an intercept each.",
    [Ridge()],
    [Offset()],
    {"l1_ratio": 0, "kappa": 1, "lambda_task": math.inf},
    penalty="elastic-net",
    requires=[plain_ridge],
)
