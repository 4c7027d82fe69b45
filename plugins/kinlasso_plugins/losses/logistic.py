"""The loss for two classes."""

import math
from typing import NamedTuple

from kinlasso.plugin import declare, derivatives, loss_conjugate, loss_value
from kinlasso_plugins.losses.entropy import xlogx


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
