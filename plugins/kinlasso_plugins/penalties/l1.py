"""The Lasso's penalty."""

import math
from typing import NamedTuple

from kinlasso.plugin import conjugate, declare, dual_norm, prox, subdifferential_distance, value


@declare(convex=True, separable=True)
class L1(NamedTuple):
    """The Lasso: λ·|w|.

    Its registered name is "l1".

    Examples
    --------
    >>> from kinlasso.plugin import prox
    >>> from kinlasso_plugins.penalties import L1
    >>> [prox(L1(), x, 1.0, 1.0) for x in (0.5, 3.0)]
    [0.0, 2.0]
    """


@value.register(L1)
def _value(penalty: L1, w: float, lam: float) -> float:
    return lam * abs(w)


@prox.register(L1)
def _prox(penalty: L1, x: float, step: float, lam: float) -> float:
    return x - min(max(x, -step * lam), step * lam)


@subdifferential_distance.register(L1)
def _distance(penalty: L1, w: float, gradient: float, lam: float) -> float:
    return max(abs(gradient) - lam, 0.0) if w == 0 else abs(gradient + math.copysign(lam, w))


@conjugate.register(L1)
def _conjugate(penalty: L1, z: float, lam: float) -> float:
    return 0.0 if abs(z) <= lam else math.inf


@dual_norm.register(L1)
def _dual_norm(penalty: L1, z: float) -> float:
    return abs(z)
