"""What the measures of all families share: the order of predictions, and their calibration."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kinlasso.plugin import (
    CalibrationCurve,
    Estimate,
    Floats,
    HeldOut,
    Ints,
    Likelihood,
    StoredFamily,
    means_by,
    partition,
)

TIED = 1e-9
"""Predictions that differ by no more than this share of their size are equal but for rounding."""
LEAST_MEAN = 1e-3
"""A probability or a count that is smaller than this is rounded as if it were this large."""
_STEEPEST = 32
"""A slope that moves a typical row's predictor by this much is taken as infinite."""


def ranks(predicted: Floats, unit: float = 1.0) -> Ints:
    """Number predictions from the lowest, and give those that differ only by rounding the same number.

    A prediction near 0 may be the difference of large terms, so its size counts as at least `unit`.
    """
    values, place = np.unique(predicted, return_inverse=True)
    size = np.minimum(abs(values[:-1]), abs(values[1:])).clip(unit)
    return np.asarray(np.r_[0, np.cumsum(np.diff(values) > TIED * size)][place])


def share_in_order(rows: HeldOut, right: Floats, pairs: Floats) -> Estimate:
    """Return the share of pairs that are in the right order.

    Each row gives the weight of its partners that are ordered rightly, and of all its partners. So each pair
    is counted by both of its rows.
    """
    if not (total := rows.weight @ pairs) > 0:
        return rows.undefined
    value = float(np.clip(rows.weight @ right / total, 0, 1))
    return Estimate(value, 2 * (right - value * pairs) / total, "logit")


def on_usual_scale(rows: HeldOut, stored: StoredFamily) -> HeldOut:
    """Restate the predictors of another link as log means or log odds, to which no offset is added."""
    if stored.has_usual_link:
        return rows
    return replace(rows, eta=stored.on_usual_scale(rows.eta), offset=np.zeros_like(rows.offset))


def centred(rows: HeldOut, values: Floats, within: Ints) -> Floats:
    """Subtract the weighted mean of each set of rows that share a number."""
    return np.asarray(values - means_by(within, values, rows.weight)[within])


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


def slope(rows: HeldOut, likelihood: Callable[..., Likelihood], strata: Ints) -> Estimate:
    """Return the calibration slope, beside an intercept or a baseline for each stratum.

    Newton's method finds it, with bisection where a step would overshoot. It is NaN where the likelihood is
    flat or, under separation, rises without end.
    """
    if (x := variation(rows)) is None:
        return rows.undefined
    rest = rows.eta[:, 0] - x
    parts = [(own, likelihood(rows.y[own], rows.weight[own], rest[own], True)) for own in partition(strata)]
    parts = [(own, part) for own, part in parts if part.events > 0]
    spread = np.sqrt(np.average(x**2, weights=rows.weight))
    least = 1e-9 * spread**2 * sum(part.events for _, part in parts)
    high = _STEEPEST / max(spread, abs(x).max() / 10)
    low, value = -high, 0.0
    for _ in range(50):
        scores, information = np.zeros(len(x)), 0.0
        for own, part in parts:
            around = part.around(value * x[own])
            scores[own] = around.scores(x[own, None])[:, 0]
            information += float(x[own] @ around.information(x[own, None])[:, 0])
        if not information > least:
            break
        if abs(step := scores.sum() / information) * spread < 1e-8:
            return Estimate(float(value + step), scores / rows.weight / information)
        low, high = (value, high) if step > 0 else (low, value)
        value = value + step if low < value + step < high else (low + high) / 2
    return rows.undefined


def curve(
    quantity: str, rows: HeldOut, predicted: Floats, link: Any, unit: float = LEAST_MEAN
) -> CalibrationCurve:
    """Return the curve of the mean of y. `link` is as for `HeldOut.average`, and `unit` as for `ranks`."""
    rank = ranks(predicted, unit)
    return CalibrationCurve(
        quantity, rows, predicted, rank, lambda own: rows.select(own).average(rows.y[own, 0], link)
    )
