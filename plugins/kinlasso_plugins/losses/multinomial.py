"""The loss for several classes."""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, compiled, declare, stratum_conjugate, stratum_derivatives, stratum_value
from kinlasso_plugins.losses.elementary import exponentials, logarithms
from kinlasso_plugins.losses.entropy import sum_of_xlogx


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
def _softmax_parts(eta: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each row's largest η, exp(η − that), and the sum of those less 1, with all its precision."""
    classes, n = eta.shape
    top, odds, others, ties = eta[0].copy(), np.empty(classes * n), np.zeros(n), np.zeros(n)
    for k in range(classes):
        for i in range(n):
            top[i] = max(top[i], eta[k, i])
    for k in range(classes):
        for i in range(n):
            odds[k * n + i] = eta[k, i] - top[i]
    exponentials(odds, 0.0)
    for k in range(classes):
        own = odds[k * n :]
        for i in range(n):
            ties[i], others[i] = ties[i] + (own[i] == 1), others[i] + (own[i] != 1) * own[i]
    for i in range(n):
        others[i] += ties[i] - 1
    return top, odds.reshape(classes, n), others


@stratum_value.register(Multinomial)
def _value(loss: Multinomial, y: Floats, eta: Floats, weight: Floats) -> float:
    (top, _, rest), total = _softmax_parts(eta), 0.0
    logarithms(rest, 1.0)
    for k in range(len(eta)):
        total += sum_of_xlogx(y[:, k].copy(), weight)
        for i in range(len(weight)):
            total += weight[i] * y[i, k] * (top[i] - eta[k, i] + rest[i])
    return max(total, 0.0)


@stratum_derivatives.register(Multinomial)
def _derivatives(
    loss: Multinomial, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    _, odds, others = _softmax_parts(eta)
    for k in range(len(eta)):
        for i in range(len(weight)):
            p = odds[k, i] / (1 + others[i])
            gradient[k, i], curvature[k, i] = weight[i] * (p - y[i, k]), weight[i] * p * (1 - p)


@stratum_conjugate.register(Multinomial)
def _conjugate(loss: Multinomial, y: Floats, z: Floats, weight: Floats) -> float:
    total, excess = 0.0, np.zeros(len(weight))
    for k in range(len(z)):
        shares = y[:, k].copy()
        total -= sum_of_xlogx(shares, weight)
        for i in range(len(weight)):
            shares[i], excess[i] = shares[i] + z[k, i] / weight[i], excess[i] + z[k, i] / weight[i]
        total += sum_of_xlogx(shares, weight)
    for i in range(len(weight)):
        total = math.inf if abs(excess[i]) > 1e-9 else total
    return total
