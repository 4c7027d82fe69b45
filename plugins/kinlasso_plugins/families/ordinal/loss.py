"""The proportional odds loss, in which each task's thresholds are profiled out."""

from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, compiled, declare, stratum_derivatives, stratum_value
from kinlasso_plugins.families.ordinal.thresholds import expand, likeliest, pivots, softplus
from kinlasso_plugins.losses.entropy import xlogx


@declare(convex=True, link="cumulative")
class ProportionalOdds(NamedTuple):
    """The cumulative logit model, P(class ≤ k) = expit(θ_k − η), with thresholds θ for each task.

    y has a column of shares for each class. A task's loss is the least, over its thresholds, of

        Σ_rows weight·Σ_k y_k·log(y_k/P(class = k))

    A class that the task lacks needs no threshold, so the loss is that of the other classes.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import stratum_value
    >>> from kinlasso_plugins.families import ProportionalOdds
    >>> print(round(stratum_value(ProportionalOdds(), np.eye(3), np.zeros((1, 3)), np.ones(3)), 4))  # 3·log 3
    3.2958
    """


@compiled
def _present(y: Floats) -> Floats:
    """Return the columns of the classes that some row has."""
    kept = np.empty(y.shape)
    count = 0
    for k in range(y.shape[1]):
        found = False
        for i in range(len(y)):
            kept[i, count] = y[i, k]
            found |= y[i, k] > 0
        count += int(found)
    return kept[:, :count]


@stratum_value.register(ProportionalOdds)
def _value(loss: ProportionalOdds, y: Floats, eta: Floats, weight: Floats) -> float:
    shares = _present(y)
    total = expand(shares, eta[0], weight, likeliest(shares, eta[0], weight))[0]
    for i in range(len(weight)):
        for k in range(shares.shape[1]):
            total += weight[i] * xlogx(shares[i, k])
    return max(total, 0.0)


@stratum_derivatives.register(ProportionalOdds)
def _derivatives(
    loss: ProportionalOdds, y: Floats, eta: Floats, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    """The gradient is that at fixed thresholds. The curvature is less by what they absorb of a row's move."""
    shares = _present(y)
    theta = likeliest(shares, eta[0], weight)
    _, _, diagonal, coupling = expand(shares, eta[0], weight, theta)
    pivot = pivots(diagonal, coupling)
    for i in range(len(weight)):
        slope = bend = carried = 0.0
        for k in range(len(theta)):
            mixed = 0.0
            for share, side in (shares[i, k], 1.0), (shares[i, k + 1], -1.0):
                if share > 0:
                    _, first, second = softplus(side * (eta[0, i] - theta[k]))
                    slope += weight[i] * share * side * first
                    mixed += weight[i] * share * second
            solved = mixed + coupling[k] * carried
            carried = solved / pivot[k]
            bend += mixed - solved * carried
        gradient[0, i], curvature[0, i] = slope, max(bend, 0.0)
