"""The group Lasso of Yuan and Lin."""

import math
from typing import NamedTuple

from kinlasso.plugin import Floats, conjugate, declare, dual_norm, prox, subdifferential_distance, value
from kinlasso_plugins.penalties.rows import norm_conjugate, row_distance, row_dual_norm, row_prox, row_value


@declare(convex=True, couples_features=False)
class Group(NamedTuple):
    """The group Lasso, which keeps or drops each group of features whole.

    Its registered name is "group". For one task's or class's coefficients w on a group of p features,

        P(w; λ) = λ·√p·‖w‖₂

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import value
    >>> from kinlasso_plugins.penalties import Group
    >>> value(Group(), np.array([[3.0, 4.0, 0.0, 0.0]]), 1.0)
    10.0
    """


@value.register(Group)
def _value(penalty: Group, w: Floats, lam: float) -> float:
    return row_value(w, 0.0, lam * math.sqrt(w.shape[1]))


@prox.register(Group)
def _prox(penalty: Group, x: Floats, step: float, lam: float) -> Floats:
    return row_prox(x, 0.0, step * lam * math.sqrt(x.shape[1]))


@subdifferential_distance.register(Group)
def _distance(penalty: Group, w: Floats, gradient: Floats, lam: float) -> float:
    return row_distance(w, gradient, 0.0, lam * math.sqrt(w.shape[1]))


@dual_norm.register(Group)
def _dual_norm(penalty: Group, z: Floats) -> float:
    return row_dual_norm(z, 0.0, math.sqrt(z.shape[1]))


conjugate.register(Group)(norm_conjugate)
