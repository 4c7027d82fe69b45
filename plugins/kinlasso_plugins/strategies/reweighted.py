"""Two-stage strategies in which the pooled model reshapes each task's penalty."""

from dataclasses import replace

import numpy as np

from kinlasso.plugin import Candidate, Floats, Job, Range, Strategy, Trial
from kinlasso_plugins.mechanisms import Adaptive, Offset
from kinlasso_plugins.mechanisms.transfer_lasso import TransferLasso
from kinlasso_plugins.stages.requirements import own_penalty
from kinlasso_plugins.strategies.two_stage import two_stage


def _in_units_of_y(job: Job) -> Strategy:
    """Scale the range of epsilon by y's spread, so that the fit does not depend on y's units."""
    scale = job.setup.y_scale
    epsilon = Range((0.1 * scale,), 1e-3 * scale, scale, log=True)
    return replace(ADAPTIVE, space={"kappa": _KAPPA, "epsilon": epsilon}, instead=None)


def _path_from_afar(job: Job, candidate: Candidate, pooled: Trial | None) -> tuple[Floats, Floats]:
    """Start well above λmax, since only |2α − 1|·λ holds a coefficient at the centre."""
    top = job.lambda_max(candidate.tasks)
    return np.r_[64, 16, 4 * 0.75 ** np.arange(29)], np.where(top > 1e-9 * top.max(), top, top.max() or 1.0)


_KAPPA = Range((0, 0.5, 1), low=0, high=1.5)
ADAPTIVE = two_stage(
    "Offset, with less penalty on a feature the larger its pooled coefficient.",
    mechanisms=[Offset(), Adaptive()],
    space={"kappa": _KAPPA},
    instead=_in_units_of_y,
)
TRANSFER_LASSO = two_stage(
    "The Transfer Lasso: shrink toward zero and toward the pooled model at once.",
    mechanisms=[TransferLasso()],
    path=_path_from_afar,
    requires=[own_penalty],
)
