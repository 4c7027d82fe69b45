"""Cox's loss with Breslow's rule for ties."""

from typing import NamedTuple

from kinlasso.plugin import Floats, declare, stratum_derivatives, stratum_value
from kinlasso_plugins.losses.risk_sets import add_derivatives, breslow_value, log_risks


@declare(convex=True, outcome="survival", late_entry=True)
class Cox(NamedTuple):
    """Cox's proportional hazards, with a baseline hazard per task and Breslow's rule for ties.

    Its registered name is "cox". A task's loss is half the deviance of its partial likelihood,

        Σ_times (D·log(S/D) − Σ_events weight·η)

    where D is the total weight of the events at a time, and S is Σ weight·exp η over the rows at risk:
    those with start < time ≤ stop.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import stratum_value
    >>> from kinlasso_plugins.losses import Cox
    >>> y = np.array([[1.0, 1.0], [2.0, 0.0]])  # An event at time 1, and a row censored at time 2.
    >>> print(round(stratum_value(Cox(), y, np.zeros((1, 2)), np.ones(2)), 4))  # log 2
    0.6931
    """


@stratum_value.register(Cox)
def _value(loss: Cox, y: Floats, eta: Floats, weight: Floats) -> float:
    log_risk, events = log_risks(y, eta, weight)
    return max(breslow_value(y, eta, weight, log_risk, events), 0.0)


@stratum_derivatives.register(Cox)
def _derivatives(
    loss: Cox, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    log_risk, events = log_risks(y, eta, weight)
    gradient[:] = curvature[:] = 0.0
    add_derivatives(y, eta, weight, log_risk, events, events, gradient, curvature)
