"""The losses for amounts such as costs, whose variance grows as a power of their mean."""

import math
from typing import NamedTuple

from kinlasso.plugin import Bounds, compiled, declare, derivatives, loss_value


@declare(convex=True, separable=True, link="log", domain=Bounds(0, strict=True), error="gamma")
class Gamma(NamedTuple):
    """Gamma regression with the log link, for positive amounts with a constant coefficient of variation.

    Examples
    --------
    >>> from kinlasso.plugin import loss_value
    >>> from kinlasso_plugins.losses import Gamma
    >>> loss_value(Gamma(), 1.0, 0.0)
    0.0
    """


@declare(convex=True, separable=True, link="log", error="tweedie", bounds={"power": Bounds(1, 2 - 1e-6)})
class Tweedie(NamedTuple):
    """Tweedie regression with the log link, for amounts that may be exactly 0.

    Attributes
    ----------
    power : float, default 1.5
        The variance is proportional to this power of the mean. It is from 1, which is Poisson's, to just
        below 2, which is `Gamma`. It is never tuned, since deviances of different powers do not compare.

    Examples
    --------
    >>> from kinlasso.plugin import loss_value
    >>> from kinlasso_plugins.losses import Tweedie
    >>> loss_value(Tweedie(), 0.0, 0.0)
    2.0
    """

    power: float = 1.5


@compiled
def _growth(rate: float, x: float) -> float:
    """Return (exp(rate·x) − 1)/rate, which is x at a rate of 0."""
    return math.expm1(rate * x) / rate if rate != 0 else x


@compiled
def _half_deviance(power: float, y: float, eta: float) -> float:
    if y == 0:
        return math.exp((2 - power) * eta) / (2 - power)
    excess = eta - math.log(y)  # In this form, large amounts do not cancel.
    return float(y ** (2 - power) * max(_growth(2 - power, excess) - _growth(1 - power, excess), 0.0))


@compiled
def _slopes(power: float, y: float, eta: float) -> tuple[float, float]:
    up, down = math.exp((2 - power) * eta), y * math.exp((1 - power) * eta) if y > 0 else 0.0
    return up - down, (2 - power) * up + (power - 1) * down


loss_value.register(Gamma)(lambda loss, y, eta: _half_deviance(2.0, y, eta))
derivatives.register(Gamma)(lambda loss, y, eta: _slopes(2.0, y, eta))
loss_value.register(Tweedie)(lambda loss, y, eta: _half_deviance(loss.power, y, eta))
derivatives.register(Tweedie)(lambda loss, y, eta: _slopes(loss.power, y, eta))
