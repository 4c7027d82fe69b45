"""The multi-task Lasso of Argyriou, Evgeniou and Pontil."""

from typing import NamedTuple

from kinlasso.plugin import Floats, conjugate, declare, dual_norm, prox, subdifferential_distance, value
from kinlasso_plugins.penalties.rows import norm_conjugate, row_distance, row_dual_norm, row_prox, row_value


@declare(convex=True, couples_tasks=True)
class MultiTask(NamedTuple):
    """The multi-task Lasso, which keeps or drops each feature for all tasks or classes together.

    Its registered name is "multitask". With a row of W for each task or class, and a column for each feature,

        P(W; λ) = λ·Σ_j ‖W[:, j]‖₂

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import value
    >>> from kinlasso_plugins.penalties import MultiTask
    >>> value(MultiTask(), np.array([[3.0, 1.0], [4.0, 0.0]]), 1.0)
    6.0
    """


@value.register(MultiTask)
def _value(penalty: MultiTask, w: Floats, lam: float) -> float:
    return row_value(w.T, 0.0, lam)


@prox.register(MultiTask)
def _prox(penalty: MultiTask, x: Floats, step: float, lam: float) -> Floats:
    return row_prox(x.T, 0.0, step * lam).T.copy()


@subdifferential_distance.register(MultiTask)
def _distance(penalty: MultiTask, w: Floats, gradient: Floats, lam: float) -> float:
    return row_distance(w.T, gradient.T, 0.0, lam)


@dual_norm.register(MultiTask)
def _dual_norm(penalty: MultiTask, z: Floats) -> float:
    return row_dual_norm(z.T, 0.0, 1.0)


conjugate.register(MultiTask)(norm_conjugate)
