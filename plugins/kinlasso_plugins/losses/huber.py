"""Huber's loss."""

import math
from typing import NamedTuple

from kinlasso.plugin import Bounds, declare, derivatives, loss_conjugate, loss_value


@declare(convex=True, separable=True, bounds={"threshold": Bounds(0, strict=True)})
class Huber(NamedTuple):
    """Huber's loss, for regression that resists outliers in y.

    Its registered name is "huber". With the residual r = y − η and δ = threshold·y_scale,

        ℓ(y, η) = ½r²              if |r| ≤ δ
                  δ·(|r| − δ/2)    otherwise

    Parameters
    ----------
    threshold : float, default 1.0
        The positive residual at which the loss turns linear, in units of `y_scale`.
    y_scale : float, default 1.0
        The unit of y. The estimators set it to a robust standard deviation of y.

    Examples
    --------
    >>> from kinlasso.plugin import loss_value
    >>> from kinlasso_plugins.losses import Huber
    >>> [loss_value(Huber(), y, 0.0) for y in (0.5, 10.0)]
    [0.125, 9.5]
    """

    threshold: float = 1.0
    y_scale: float = 1.0


@loss_value.register(Huber)
def _value(loss: Huber, y: float, eta: float) -> float:
    slope = min(abs(y - eta), loss.threshold * loss.y_scale)
    return slope * (abs(y - eta) - slope / 2)


@derivatives.register(Huber)
def _derivatives(loss: Huber, y: float, eta: float) -> tuple[float, float]:
    delta = loss.threshold * loss.y_scale
    return min(max(eta - y, -delta), delta), 1.0 if abs(eta - y) <= delta else 0.0


@loss_conjugate.register(Huber)
def _conjugate(loss: Huber, y: float, z: float) -> float:
    # An outlier's derivative is on the boundary, and weighting it may round it across.
    return z * (y + 0.5 * z) if abs(z) <= loss.threshold * loss.y_scale * (1 + 1e-12) else math.inf
