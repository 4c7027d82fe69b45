"""Calibration: the intercept and the slope that would correct a linear predictor."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kinlasso.plugin import Bools, Estimate, Floats, HeldOut, Ints, Likelihood, StoredFamily, partition
from kinlasso_plugins.families.ranking import TIED

REACH = 32
"""A slope that moves a typical row's predictor by this much is taken as infinite."""


def on_usual_scale(rows: HeldOut, stored: StoredFamily) -> HeldOut:
    """Restate the predictors of another link as log means or log odds, to which no offset is added."""
    if stored.has_usual_link:
        return rows
    return replace(rows, eta=stored.on_usual_scale(rows.eta), offset=np.zeros_like(rows.offset))


def centred(rows: HeldOut, values: Floats, within: Ints) -> Floats:
    """Subtract the weighted mean of each set of rows that share a number."""
    sums, sizes = np.bincount(within, rows.weight * values), np.bincount(within, rows.weight)
    return np.asarray(values - sums[within] / sizes[within])


def variation(rows: HeldOut, unit: float = 1.0) -> Floats | None:
    """Return what a calibration slope multiplies, or None if that is only rounding in a size of `unit`.

    It is the predictor without its offset, centred in each task and fold. A fold's mean must not count, as
    it moves against the fold's held-out outcomes.
    """
    x = centred(rows, rows.eta[:, 0] - rows.offset[:, 0], rows.stratum)
    return x if abs(x).max() > TIED * max(abs(rows.eta).max(), unit) else None


def log_ratio(rows: HeldOut, observed: Floats, expected: Floats) -> Estimate:
    """Return the log of the observed over the expected number of events."""
    events, forecast = rows.weight @ observed, rows.weight @ expected
    if not (events > 0 and forecast > 0):
        return rows.undefined
    return Estimate(float(np.log(events / forecast)), observed / events - expected / forecast)


def glm_slope(rows: HeldOut, likelihood: type[Likelihood], used: Bools) -> Estimate:
    """Return the calibration slope beside an intercept for each task.

    `used` leaves out the tasks whose intercept is infinite, since they say nothing of a slope.
    """
    if (x := variation(rows)) is None:
        return rows.undefined
    rest = rows.eta[:, 0] - x
    tasks = [
        (own, likelihood(rows.y[own], rows.weight[own], rest[own], counts=True))
        for own in partition(rows.task)
        if used[own[0]]
    ]

    def scores(slope: float) -> tuple[Floats, float]:
        found, information = np.zeros(len(x)), 0.0
        for own, task in tasks:
            around, column = task.around(slope * x[own]), x[own, None]
            found[own] = around.scores(column)[:, 0] / rows.weight[own]
            information += float(x[own] @ around.information(column)[:, 0])
        return found, information

    return likeliest_slope(rows, x, scores, rows.weight @ rows.y[:, 0])


def likeliest_slope(
    rows: HeldOut, x: Floats, scores: Callable[[float], tuple[Floats, float]], events: float
) -> Estimate:
    """Find the coefficient of x by Newton's method, with bisection where a step would overshoot.

    `scores` gives each row's score residual, and the information, at a slope. The result is NaN where the
    likelihood is flat or, under separation, rises without end.
    """
    spread = np.sqrt(np.average(x**2, weights=rows.weight))
    high = REACH / max(spread, abs(x).max() / 10)
    low, slope = -high, 0.0
    for _ in range(50):
        residuals, information = scores(slope)
        score = float(rows.weight @ residuals)
        if not information > 1e-9 * spread**2 * events:
            break
        if abs(step := score / information) * spread < 1e-8:
            return Estimate(slope + step, residuals / information)
        low, high = (slope, high) if score > 0 else (low, slope)
        slope = slope + step if low < slope + step < high else (low + high) / 2
    return rows.undefined
