"""The loss of ordinary regression."""

from typing import NamedTuple

from kinlasso.plugin import declare, derivatives, loss_conjugate, loss_value


@declare(convex=True, separable=True, least_squares=True)
class Squared(NamedTuple):
    """Least squares: ½(y − η)².

    Its registered name is "gaussian".

    Examples
    --------
    >>> from kinlasso.plugin import loss_value
    >>> from kinlasso_plugins.losses import Squared
    >>> loss_value(Squared(), 1.0, 4.0)
    4.5
    """


@loss_value.register(Squared)
def _value(loss: Squared, y: float, eta: float) -> float:
    return 0.5 * (y - eta) ** 2


@derivatives.register(Squared)
def _derivatives(loss: Squared, y: float, eta: float) -> tuple[float, float]:
    return eta - y, 1.0


@loss_conjugate.register(Squared)
def _conjugate(loss: Squared, y: float, z: float) -> float:
    return z * (y + 0.5 * z)
