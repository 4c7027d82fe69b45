"""The loss for several classes."""

import math
from typing import NamedTuple

from kinlasso.plugin import Floats, compiled, declare, stratum_conjugate, stratum_derivatives, stratum_value
from kinlasso_plugins.losses.entropy import xlogx


@declare(convex=True, outcome="classes")
class Multinomial(NamedTuple):
    """Multinomial regression, with coefficients for every class.

    Its registered name is "multinomial". With p the softmax of η, and proportions y_k that sum to 1,

        ℓ(y, η) = Σ_k y_k·log(y_k/p_k)

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import stratum_value
    >>> from kinlasso_plugins.losses import Multinomial
    >>> y, eta = np.array([[0.0, 1.0, 0.0]]), np.zeros((3, 1))
    >>> print(round(stratum_value(Multinomial(), y, eta, np.ones(1)), 4))  # log 3
    1.0986
    """


@compiled
def _normaliser(eta: Floats, i: int) -> tuple[float, float]:
    """Return log Σ_k exp η_ki as two terms, the largest η and the rest, whose sum would lose precision."""
    top = 0
    for k in range(len(eta)):
        if eta[k, i] > eta[top, i]:
            top = k
    others = 0.0
    for k in range(len(eta)):
        if k != top:
            others += math.exp(eta[k, i] - eta[top, i])
    return eta[top, i], math.log1p(others)


@stratum_value.register(Multinomial)
def _value(loss: Multinomial, y: Floats, eta: Floats, weight: Floats) -> float:
    total = 0.0
    for i in range(len(weight)):
        top, rest = _normaliser(eta, i)
        for k in range(len(eta)):
            total += weight[i] * (y[i, k] * (top - eta[k, i] + rest) + xlogx(y[i, k]))
    return max(total, 0.0)


@stratum_derivatives.register(Multinomial)
def _derivatives(
    loss: Multinomial, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    for i in range(len(weight)):
        top, rest = _normaliser(eta, i)
        for k in range(len(eta)):
            p = math.exp(eta[k, i] - top - rest)
            gradient[k, i] = weight[i] * (p - y[i, k])
            curvature[k, i] = weight[i] * p * (1 - p)


@stratum_conjugate.register(Multinomial)
def _conjugate(loss: Multinomial, y: Floats, z: Floats, weight: Floats) -> float:
    total = 0.0
    for i in range(len(weight)):
        excess = 0.0
        for k in range(len(z)):
            total += weight[i] * (xlogx(y[i, k] + z[k, i] / weight[i]) - xlogx(y[i, k]))
            excess += z[k, i] / weight[i]
        if abs(excess) > 1e-9:
            return math.inf
    return total
