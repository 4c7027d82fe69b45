"""The loss for counts."""

from typing import NamedTuple

import numpy as np

from kinlasso.plugin import declare, derivatives, loss_conjugate, loss_value
from kinlasso_plugins.losses.entropy import xlogx


@declare(convex=True, separable=True, outcome="count")
class Poisson(NamedTuple):
    """Poisson regression, for counts and rates.

    Its registered name is "poisson". With the log link,

        ℓ(y, η) = exp η − y·η + y·log y − y

    Examples
    --------
    >>> from kinlasso.plugin import loss_value
    >>> from kinlasso_plugins.losses import Poisson
    >>> [loss_value(Poisson(), y, 0.0) for y in (0.0, 1.0)]
    [1.0, 0.0]
    """


@loss_value.register(Poisson)
def _value(loss: Poisson, y: float, eta: float) -> float:
    if y == 0:
        return float(np.exp(eta))
    excess = eta - np.log(y)  # In this form large counts do not cancel.
    return float(y * (np.expm1(excess) - excess))


@derivatives.register(Poisson)
def _derivatives(loss: Poisson, y: float, eta: float) -> tuple[float, float]:
    mean = np.exp(eta)
    return mean - y, mean


@loss_conjugate.register(Poisson)
def _conjugate(loss: Poisson, y: float, z: float) -> float:
    if y == 0 or abs(z) > y / 2:
        return xlogx(y + z) - xlogx(y) - z
    return float((y + z) * np.log1p(z / y) + z * (np.log(y) - 1))
