"""The loss for two classes."""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import (
    Floats,
    compiled,
    declare,
    derivatives,
    loss_conjugate,
    loss_value,
    stratum_conjugate,
    stratum_derivatives,
    stratum_value,
)
from kinlasso_plugins.losses.elementary import exponentials, logarithms
from kinlasso_plugins.losses.entropy import sum_of_xlogx, xlogx


@declare(convex=True, separable=True, outcome="binary")
class Logistic(NamedTuple):
    """Logistic regression, for two classes or for proportions.

    Its registered names are "logistic" and "binomial". The last two terms are 0 unless y is a proportion:

        ℓ(y, η) = log(1 + exp η) − y·η + y·log y + (1 − y)·log(1 − y)

    Examples
    --------
    >>> from kinlasso.plugin import loss_value
    >>> from kinlasso_plugins.losses import Logistic
    >>> round(loss_value(Logistic(), 1.0, 0.0), 4)  # log 2
    0.6931
    """


@loss_value.register(Logistic)
def _value(loss: Logistic, y: float, eta: float) -> float:
    linear = (1 - y) * eta if eta > 0 else -y * eta
    return max(linear + math.log1p(math.exp(-abs(eta))) + xlogx(y) + xlogx(1 - y), 0.0)


@derivatives.register(Logistic)
def _derivatives(loss: Logistic, y: float, eta: float) -> tuple[float, float]:
    odds = math.exp(-abs(eta))
    rarer = odds / (1 + odds)
    return (1 - y) - rarer if eta > 0 else rarer - y, rarer * (1 - rarer)


@loss_conjugate.register(Logistic)
def _conjugate(loss: Logistic, y: float, z: float) -> float:
    return xlogx(y + z) + xlogx(1 - y - z) - xlogx(y) - xlogx(1 - y)


# The methods below give the sums of those above, with exp and log taken of whole arrays.


@compiled
def _lesser_odds(eta: Floats) -> Floats:
    odds = np.empty(len(eta))
    for i in range(len(eta)):
        odds[i] = -abs(eta[i])
    exponentials(odds, 0.0)
    return odds


@compiled
def _negentropy(y: Floats, z: Floats, scale: float, weight: Floats) -> float:
    """Return Σ weight·(q·log q + (1 − q)·log(1 − q)) at q = y + scale·z/weight."""
    q, rest = np.empty(len(y)), np.empty(len(y))
    for i in range(len(y)):
        shift = scale * z[i] / weight[i] if scale else 0.0
        q[i], rest[i] = y[i] + shift, 1 - y[i] - shift
    return sum_of_xlogx(q, weight) + sum_of_xlogx(rest, weight)


@stratum_value.register(Logistic)
def _total(loss: Logistic, y: Floats, eta: Floats, weight: Floats) -> float:
    logs, total = _lesser_odds(eta[0]), _negentropy(y[:, 0], eta[0], 0.0, weight)
    logarithms(logs, 1.0)
    for i in range(len(weight)):
        total += weight[i] * (((eta[0, i] > 0) - y[i, 0]) * eta[0, i] + logs[i])
    return max(total, 0.0)


@stratum_derivatives.register(Logistic)
def _all_derivatives(
    loss: Logistic, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    rarer = _lesser_odds(eta[0])
    for i in range(len(weight)):
        rarer[i] /= 1 + rarer[i]
    for i in range(len(weight)):
        likelier = 1.0 * (eta[0, i] > 0)
        gradient[0, i] = weight[i] * (likelier - y[i, 0] + (1 - 2 * likelier) * rarer[i])
        curvature[0, i] = weight[i] * rarer[i] * (1 - rarer[i])


@stratum_conjugate.register(Logistic)
def _total_conjugate(loss: Logistic, y: Floats, z: Floats, weight: Floats) -> float:
    return _negentropy(y[:, 0], z[0], 1.0, weight) - _negentropy(y[:, 0], z[0], 0.0, weight)
