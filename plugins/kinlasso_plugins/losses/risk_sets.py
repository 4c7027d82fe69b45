"""Sums over the risk sets of one task, whose rows are sorted by their stop time.

What belongs to an event time is stored at its first row. Without start times, each sum is one pass.
"""

import math

import numpy as np

from kinlasso.plugin import Floats, Ints, compiled
from kinlasso_plugins.losses.entropy import xlogx
from kinlasso_plugins.losses.intervals import log_sums_covering, log_sums_within


@compiled
def log_risks(y: Floats, eta: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return log S and D at the first row of each event time. D is 0 at all other rows."""
    events, tied = np.zeros(len(weight)), 0.0
    for i in range(len(weight) - 1, -1, -1):
        tied += weight[i] * y[i, 1]
        if i == 0 or y[i - 1, 0] != y[i, 0]:
            events[i], tied = tied, 0.0
    if y.shape[1] > 2:
        return log_sums_covering(_entries(y), weight, eta[0]), events
    log_risk = np.zeros(len(weight))
    top, risk = -math.inf, 0.0  # S is risk·exp(top), which neither overflows nor vanishes.
    for i in range(len(weight) - 1, -1, -1):
        if eta[0, i] > top:
            top, risk = eta[0, i], risk * math.exp(top - eta[0, i])
        risk += weight[i] * math.exp(eta[0, i] - top)
        if events[i] > 0:
            log_risk[i] = top + math.log(risk)
    return log_risk, events


@compiled
def breslow_value(y: Floats, eta: Floats, weight: Floats, log_risk: Floats, events: Floats) -> float:
    """Return Σ_times (D·log(S/D) − Σ_events weight·η)."""
    total = level = 0.0
    for i in range(len(weight)):
        if events[i] > 0:
            level = log_risk[i] - math.log(events[i])
        total += weight[i] * (y[i, 1] * (level - eta[0, i]) + xlogx(y[i, 1]))
    return total


@compiled
def add_derivatives(
    y: Floats,
    eta: Floats,
    weight: Floats,
    log_risk: Floats,
    first: Floats,
    second: Floats,
    gradient: Floats,
    curvature: Floats,
) -> None:
    """Add Σ first·p − weight·event and Σ (first·p − second·p²), over the times when a row is at risk.

    p is the row's share of S. Under Breslow's rule, `first` and `second` are both D.
    """
    if y.shape[1] > 2:
        entries = _entries(y)
        log_once = log_sums_within(entries, first, -log_risk)
        log_twice = log_sums_within(entries, second, -2 * log_risk)
        for i in range(len(weight)):
            expected = weight[i] * math.exp(eta[0, i] + log_once[i])
            gradient[0, i] += expected - weight[i] * y[i, 1]
            squares = weight[i] ** 2 * math.exp(2 * eta[0, i] + log_twice[i])
            curvature[0, i] = max(curvature[0, i] + expected - squares, 0.0)
        return
    # Σ first/S and Σ second/S² over the times so far, in units of the latest S, which is the least.
    once, twice, latest = 0.0, 0.0, math.inf
    for i in range(len(weight)):
        if first[i] > 0:
            fall, latest = math.exp(log_risk[i] - latest), log_risk[i]
            once, twice = once * fall + first[i], twice * fall**2 + second[i]
        share = weight[i] * math.exp(eta[0, i] - latest)
        gradient[0, i] += share * once - weight[i] * y[i, 1]
        curvature[0, i] = max(curvature[0, i] + share * (once - share * twice), 0.0)


@compiled
def _entries(y: Floats) -> Ints:
    """Return, for each row, the first row whose stop time is after its start."""
    return np.searchsorted(y[:, 0], y[:, 2], side="right")
