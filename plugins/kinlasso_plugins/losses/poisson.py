"""The loss for counts."""

from typing import NamedTuple

import numpy as np

from kinlasso.plugin import (
    Floats,
    declare,
    derivatives,
    loss_conjugate,
    loss_value,
    stratum_derivatives,
    stratum_value,
)
from kinlasso_plugins.losses.elementary import exponentials, logarithms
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


# The methods below give the sums of those above, with exp and log taken of whole arrays.


@stratum_value.register(Poisson)
def _total(loss: Poisson, y: Floats, eta: Floats, weight: Floats) -> float:
    excess, total = y[:, 0].copy(), 0.0
    logarithms(excess, 0.0)
    for i in range(len(weight)):
        excess[i] = eta[0, i] - (y[i, 0] > 0) * excess[i]
    growth = excess.copy()
    exponentials(growth, 1.0)
    for i in range(len(weight)):
        total += weight[i] * (y[i, 0] * (growth[i] - excess[i]) if y[i, 0] > 0 else growth[i] + 1)
    return total


@stratum_derivatives.register(Poisson)
def _all_derivatives(
    loss: Poisson, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    mean = eta[0].copy()
    exponentials(mean, 0.0)
    for i in range(len(weight)):
        gradient[0, i], curvature[0, i] = weight[i] * (mean[i] - y[i, 0]), weight[i] * mean[i]
