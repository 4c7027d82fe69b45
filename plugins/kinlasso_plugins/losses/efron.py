"""Cox's loss with Efron's rule for ties, as a correction to Breslow's."""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, compiled, declare, stratum_derivatives, stratum_value
from kinlasso_plugins.losses.risk_sets import add_derivatives, breslow_value, log_risks

_BLOCKS = 32
"""A block of tied events is at most one in this many of those left, which keeps the error near 10⁻⁹."""


@declare(convex=True, outcome="survival", late_entry=True, efron_ties=True)
class CoxEfron(NamedTuple):
    """Cox's proportional hazards, with a baseline hazard per task and Efron's rule for ties.

    Its registered name is "cox-efron". With D and S as for `Cox`, and E the events' part of S, a task's loss
    is

        Σ_times (Σ_{l<D} log((S − l·E/D)/(D − l)) − Σ_events weight·η)

    An event of weight 2 is two tied events. If D is not whole, the last term counts by D's fraction.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import stratum_value
    >>> from kinlasso_plugins.losses import CoxEfron
    >>> y = np.array([[1.0, 1.0], [1.0, 1.0], [2.0, 0.0]])  # Two of three rows have an event at time 1.
    >>> print(round(stratum_value(CoxEfron(), y, np.zeros((1, 3)), np.ones(3)), 4))  # log 3
    1.0986
    """


@compiled
def _event_share(y: Floats, eta: Floats, weight: Floats, log_risk: float, first: int) -> tuple[float, int]:
    """Return E/S at the time that begins at the row `first`, and the row after that time's last."""
    share, i = 0.0, first
    while i < len(weight) and y[i, 0] == y[first, 0]:
        if y[i, 1] > 0:
            share += weight[i] * math.exp(eta[0, i] - log_risk)
        i += 1
    return min(share, 1.0), i


@compiled
def _block(left: float) -> tuple[float, int, float, float]:
    """Take the next of the tied events, of which `left` remain: one, or a block of them if they are many.

    Return their weight, and Gauss's rule for a sum over them: its number of points, the first, and the step
    to the second. The points are values of D − l. So a weight of a million costs a few hundred terms.
    """
    size = np.floor(left / _BLOCKS)
    if size < 2:
        return min(left, 1.0), 1, left, 0.0
    spread = math.sqrt((size * size - 1) / 12)
    return size, 2, left - (size - 1) / 2 - spread, 2 * spread


@stratum_value.register(CoxEfron)
def _value(loss: CoxEfron, y: Floats, eta: Floats, weight: Floats) -> float:
    log_risk, events = log_risks(y, eta, weight)
    total = breslow_value(y, eta, weight, log_risk, events)
    for i in range(len(weight)):
        if events[i] > 1:
            share, left = _event_share(y, eta, weight, log_risk[i], i)[0], events[i] - 1
            while left > 0:
                size, points, at, step = _block(left)
                for k in range(points):
                    total += size / points * math.log(share + (1 - share) * events[i] / (at + k * step))
                left -= size
    return max(total, 0.0)


@stratum_derivatives.register(CoxEfron)
def _derivatives(
    loss: CoxEfron, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    log_risk, events = log_risks(y, eta, weight)
    first, second = events.copy(), events.copy()
    gradient[:] = curvature[:] = 0.0
    for i in range(len(weight)):
        if events[i] > 1:
            (share, end), left = _event_share(y, eta, weight, log_risk[i], i), events[i] - 1
            first[i] = second[i] = own_first = own_second = 1.0
            while left > 0:
                size, points, at, step = _block(left)
                for k in range(points):
                    present, mass = (at + k * step) / events[i], size / points
                    rise = 1 / (1 - share + share * present)
                    first[i] += mass * rise
                    second[i] += mass * rise**2
                    own_first += mass * present * rise
                    own_second += mass * (present * rise) ** 2
                left -= size
            for j in range(i, end):  # An event is only partly at risk at its own time.
                if y[j, 1] > 0:
                    p = weight[j] * math.exp(eta[0, j] - log_risk[i])
                    gradient[0, j] = p * (own_first - first[i])
                    curvature[0, j] = gradient[0, j] - p * p * (own_second - second[i])
    add_derivatives(y, eta, weight, log_risk, first, second, gradient, curvature)
