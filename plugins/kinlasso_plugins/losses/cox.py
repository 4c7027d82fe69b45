"""The loss for right-censored times."""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, compiled, declare, stratum_derivatives, stratum_value
from kinlasso_plugins.losses.entropy import xlogx


@declare(convex=True, outcome="survival")
class Cox(NamedTuple):
    """Cox's proportional hazards, with a baseline hazard per task and Breslow's rule for ties.

    Its registered name is "cox". A task's loss is half the deviance of its partial likelihood,

        Σ_times (D·log(S/D) − Σ_events weight·η)

    where D is the total weight of the events at a time, and S is Σ weight·exp η over the rows still at risk.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import stratum_value
    >>> from kinlasso_plugins.losses import Cox
    >>> y = np.array([[1.0, 1.0], [2.0, 0.0]])  # An event at time 1, and a row censored at time 2.
    >>> print(round(stratum_value(Cox(), y, np.zeros((1, 2)), np.ones(2)), 4))  # log 2
    0.6931
    """


@compiled
def _log_risks(y: Floats, eta: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return log S and D, stored at the first row of each event time. D is 0 at all other rows."""
    log_risk, events = np.zeros(len(weight)), np.zeros(len(weight))
    top, risk, tied = -math.inf, 0.0, 0.0  # S is risk·exp(top), which neither overflows nor vanishes.
    for i in range(len(weight) - 1, -1, -1):
        if eta[0, i] > top:
            top, risk = eta[0, i], risk * math.exp(top - eta[0, i])
        risk += weight[i] * math.exp(eta[0, i] - top)
        tied += weight[i] * y[i, 1]
        if tied > 0 and (i == 0 or y[i - 1, 0] != y[i, 0]):
            log_risk[i], events[i], tied = top + math.log(risk), tied, 0.0
    return log_risk, events


@stratum_value.register(Cox)
def _value(loss: Cox, y: Floats, eta: Floats, weight: Floats) -> float:
    log_risk, events = _log_risks(y, eta, weight)
    total = level = 0.0
    for i in range(len(weight)):
        if events[i] > 0:
            level = log_risk[i] - math.log(events[i])
        total += weight[i] * (y[i, 1] * (level - eta[0, i]) + xlogx(y[i, 1]))
    return max(total, 0.0)


@stratum_derivatives.register(Cox)
def _derivatives(
    loss: Cox, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    log_risk, events = _log_risks(y, eta, weight)
    # Σ D/S and Σ D/S² over the times so far, in units of the latest S, which is the least.
    first, second, latest = 0.0, 0.0, math.inf
    for i in range(len(weight)):
        if events[i] > 0:
            fall, latest = math.exp(log_risk[i] - latest), log_risk[i]
            first, second = first * fall + events[i], second * fall**2 + events[i]
        share = weight[i] * math.exp(eta[0, i] - latest)
        gradient[0, i] = share * first - weight[i] * y[i, 1]
        curvature[0, i] = max(share * (first - share * second), 0.0)
