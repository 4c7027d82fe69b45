"""Calibration: the intercept and the slope that would correct the linear predictor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from kinlasso._analysis.evaluate.held_out import Estimate, HeldOut
from kinlasso._analysis.evaluate.survival import cox_slope, observed_and_expected
from kinlasso._data.arrays import Floats, Ints
from kinlasso._model.measures import TIED


class _Family(NamedTuple):
    link: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    variance: Callable[[Floats], Floats]
    cumulant: Callable[[Floats], Floats]


_LOGISTIC = _Family(special.logit, special.expit, lambda mu: mu * (1 - mu), lambda eta: np.logaddexp(0, eta))
_POISSON = _Family(np.log, np.exp, lambda mu: mu, np.exp)


def intercept(rows: HeldOut, time: float) -> Estimate:
    """Return calibration in the large: the shift of the linear predictor that fits best, at a slope of 1."""
    y, eta = rows.y[:, 0], rows.eta[:, 0]
    if rows.outcome == "real":
        return rows.average(y - eta)
    if rows.outcome in ("binary", "proportion"):
        return _regress(_LOGISTIC, y, rows.weight, eta, np.zeros_like(rows.task), None)
    observed, expected = (y, np.exp(eta)) if rows.outcome == "count" else observed_and_expected(rows, time)
    events, forecast = rows.weight @ observed, rows.weight @ expected
    if not (events > 0 and forecast > 0):
        return rows.undefined()
    return Estimate(float(np.log(events / forecast)), observed / events - expected / forecast)


def slope(rows: HeldOut) -> Estimate:
    """Return the coefficient of the linear predictor, beside any offset and an intercept for each task.

    Only the predictor's variation within a fold counts. A fold's mean moves against its held-out outcomes.
    """
    x = rows.centred(rows.eta[:, 0] - rows.offset[:, 0], rows.stratum)
    if not abs(x).max() > TIED * max(abs(rows.eta).max(), rows.natural_unit):
        return rows.undefined()
    y, rest = rows.y[:, 0], rows.eta[:, 0] - x
    if rows.outcome == "survival":
        return cox_slope(rows, x)
    if rows.outcome == "real":
        x, y = x / rows.scale, rows.centred(y - rest, rows.task) / rows.scale
        value = float(rows.weight @ (x * y) / (information := rows.weight @ x**2))
        return Estimate(value, x * (y - value * x) / information)
    family = _POISSON if rows.outcome == "count" else _LOGISTIC
    return _regress(family, y, rows.weight, rest, rows.task, x)


def _regress(
    family: _Family, y: Floats, weight: Floats, offset: Floats, task: Ints, x: Floats | None
) -> Estimate:
    """Fit an intercept for each task by Newton's method. Return the slope of x or, without x, the intercept.

    Tasks with one class or no counts say nothing of a slope. Under separation, the result is NaN.
    """
    influence = np.zeros(len(y))
    shares = np.bincount(task, weight * y)[task] / np.bincount(task, weight)[task]
    if not (used := np.isfinite(family.link(shares))).any():
        return Estimate(np.nan, influence)
    y, weight, offset, x = y[used], weight[used], offset[used], None if x is None else x[used]
    task = np.unique(task[used], return_inverse=True)[1]

    def by_task(values: Floats) -> Floats:
        return np.asarray(np.bincount(task, weight * values)[task])

    def loss(eta: Floats) -> float:
        return float(weight @ (family.cumulant(eta) - y * eta))

    eta = offset + family.link(shares[used]) - by_task(offset) / by_task(np.ones(len(y)))
    coefficient = 0.0
    for _ in range(25):
        mu = family.mean(eta)
        residual, variance = y - mu, family.variance(mu)
        move, step = by_task(residual) / (curvature := by_task(variance)), 0.0
        if x is None:
            influence[used] = residual / curvature
        else:
            free = x - by_task(variance * x) / curvature
            influence[used] = residual * free / (weight @ (variance * free**2))
            step = float(weight @ influence[used])
            move = move + step * free
        if abs(move).max() < 1e-8:
            return Estimate(float(eta[0] - offset[0] if x is None else coefficient + step), influence)
        now = loss(eta)
        size = next((s for s in 0.5 ** np.arange(60) if loss(eta + s * move) <= now + 1e-12 * abs(now)), 0)
        eta, coefficient = eta + size * move, coefficient + size * step
    return Estimate(np.nan, np.zeros_like(influence))
