"""Prediction intervals from held-out errors, for any outcome whose `Residuals` can be standardised.

Row i of task t has the deviation s_t·g(η_i), where the outcome offers g with several trends. Its error
becomes a standard score, and one table of the scores' quantiles serves all tasks.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from kinlasso.plugin import Floats, HeldOut, InputError, Intervals, Ints, Part, Parts, Validation
from kinlasso_plugins.intervals.quantiles import Quantiles
from kinlasso_plugins.intervals.residuals import Residuals, Shape
from kinlasso_plugins.intervals.scales import FEWEST_OWN, Errors, best_trends, for_prediction, shrunk

FEWEST, FEWEST_TO_RENEW = 10, 5
"""A fit needs this many independent errors, and a recalibrated task this many."""
TUNED = 2
"""The best candidate's held-out loss is taken to be as optimistic as a fit of this many parameters."""
_ANGLES = np.linspace(0, np.pi / 2, 9)


@dataclass(frozen=True, eq=False)
class Spread(Part):
    """How far a model's predictions are off. Each array has an entry for each task, and then for a new one.

    A task whose `scale` is NaN has no intervals. The scale is known as well as a deviation with `freedom`
    degrees of freedom. A new task's predictor departs from the pooled one as a t distribution, of which
    `departure` has the centre, the scale and the degrees of freedom.
    """

    name = "spread"
    shape: Shape
    quantiles: Quantiles
    trend: Floats
    scale: Floats
    freedom: Floats
    departure: tuple[float, float, float]

    def agrees_with(self, model: Any) -> bool:
        return self.trend.shape == self.scale.shape == self.freedom.shape == (len(model.tasks) + 1,)

    def with_tasks(self, copied: Ints) -> Self:
        index = np.r_[copied, -1]
        return replace(self, trend=self.trend[index], scale=self.scale[index], freedom=self.freedom[index])


@dataclass(frozen=True)
class HeldOutIntervals(Intervals):
    """Intervals from the quantiles of the held-out `residuals`, scaled for each task."""

    residuals: Residuals

    def learn(self, validation: Validation) -> Spread:
        rows, residuals = validation.rows, self.residuals
        if len(rows.y) < FEWEST:
            raise _too_few(len(rows.y))
        y, eta = rows.y[:, 0], rows.eta[:, 0]
        shape = residuals.shape(y, eta, rows.weight)
        trend = best_trends(rows, residuals, shape, len(validation.sizes))
        errors = Errors.of(rows, residuals, shape, trend[:-1])
        if errors.size < FEWEST - 0.5:
            raise _too_few(errors.size)
        # A task's intercept is the mean of its rows, so a task of few rows is expected to err more.
        expected = validation.scales * np.sqrt(1 + 1 / validation.sizes)
        log_scale, doubt = shrunk(np.log(errors.scale / expected), errors.sizes, errors.noise)
        log_scale += np.log(expected)
        # The quantiles allow for the doubt that all tasks share.
        scale, freedom = for_prediction(log_scale, doubt - errors.noise / errors.size)
        deviation = scale[rows.task] * residuals.deviation(eta, shape, trend[rows.task])
        optimism = validation.optimism * (1 + 2 * TUNED / errors.size)
        scores = residuals.scores(y, eta, deviation, shape) * np.sqrt(optimism)
        if validation.untested is not None:
            fitted = Errors.of(validation.untested, residuals, shape, trend[:-1])
            scale = np.maximum(scale, fitted.scale * (fitted.sizes >= FEWEST_OWN))
        *new, departure = _new_task(validation, log_scale, doubt)
        quantiles = Quantiles.of(scores, rows.weight, errors.size)
        return Spread(shape, quantiles, trend, np.r_[scale, new[0]], np.r_[freedom, new[1]], departure)

    def bounds(self, parts: Parts, eta: Floats, task: Ints, level: float, variance: Floats) -> Floats:
        spread = _stored(parts, task)
        centre, apart, freedom = spread.departure
        is_new, upper = task < 0, (1 + level) / 2
        low, median, high = spread.quantiles.of_level(level)
        normal = special.ndtri(upper)
        widening = special.stdtrit(spread.freedom, upper)[task] / normal
        reach = np.sqrt(is_new * (apart * special.stdtrit(freedom, upper)) ** 2 + normal**2 * variance)
        eta = eta + is_new * centre

        def ends(rows: Any, angle: float) -> Floats:
            at = eta[rows, None] + np.outer(reach[rows], [-1, 1]) * np.sin(angle)
            scores = median + np.outer(widening[rows], [low - median, high - median]) * np.cos(angle)
            own = task[rows, None]
            deviation = spread.scale[own] * self.residuals.deviation(at, spread.shape, spread.trend[own])
            return self.residuals.outcomes(scores, at, deviation, spread.shape)

        # Where the predictor is in doubt too, the ends are the farthest that both errors reach on an ellipse.
        # For a real y of constant deviation, their half-widths then add in squares.
        found, unsure = ends(slice(None), 0), np.flatnonzero(reach)
        around = np.array([ends(unsure, angle) for angle in _ANGLES])
        found[unsure] = np.c_[around[..., 0].min(axis=0), around[..., 1].max(axis=0)]
        return found

    def recalibrated(self, parts: Parts, task: int, rows: HeldOut, n_fitted: int) -> Spread | None:
        if (spread := parts.get(Spread)) is None:
            return None
        alone = replace(rows, task=np.zeros_like(rows.task))
        errors = Errors.of(alone, self.residuals, spread.shape, spread.trend[[task]])
        scale, freedom, left = spread.scale.copy(), spread.freedom.copy(), errors.size - n_fitted
        scale[task] = np.nan
        if errors.size >= FEWEST_TO_RENEW - 0.5:
            scale[task] = errors.scale[0] * np.sqrt((errors.size + n_fitted) / left)
            freedom[task] = max(left / (2 * errors.noise), 2)
        return replace(spread, scale=scale, freedom=freedom)


def _new_task(
    validation: Validation, log_scale: Floats, doubt: Floats
) -> tuple[float, float, tuple[float, float, float]]:
    """Return the scale, its freedom and the departure of one more draw from the tasks, which count alike."""
    known = np.isfinite(validation.departures)
    tasks, task = np.unique(validation.rows.task[known], return_inverse=True)
    if (count := len(tasks)) < 2:
        return np.nan, np.inf, (0.0, 0.0, 1.0)
    weight, departures = validation.rows.weight[known], validation.departures[known]
    weight = weight / np.bincount(task, weight)[task]
    freedom, centre = max(count - 1 - validation.descriptors, 1), weight @ departures / count
    # This is the variance of a regression's error at a new point of average leverage.
    variance = weight @ (departures - centre) ** 2 / freedom * (2 - freedom / count)
    # The error of a task's intercept is among the departures, and must not count again in the noise.
    noise = log_scale[tasks] - np.log1p(1 / validation.sizes[tasks]) / 2
    scale, known_to = for_prediction(noise.mean(), noise.var(ddof=1) * (1 + 1 / count) + doubt[tasks].mean())
    return float(scale), float(known_to), (float(centre), float(np.sqrt(variance)), float(freedom))


def _too_few(size: float) -> InputError:
    return InputError(f"They need {FEWEST} independent held-out rows, and it had {size:.0f}. Fit more rows.")


def _stored(parts: Parts, task: Ints) -> Spread:
    """Find the model's part, or say why it gives no intervals for some of these tasks."""
    if (spread := parts.get(Spread)) is None:
        raise InputError(
            "This model is too old to have kept its held-out errors. Fit it again for intervals."
        )
    lacking = task[np.isnan(spread.scale[task])]
    if (lacking < 0).any():
        raise InputError(
            "This model has no intervals for a task that it never saw, as it cannot tell how tasks differ."
            " Fit two tasks or more without a target, or recalibrate it on rows of the new task."
        )
    if len(lacking):
        raise InputError(
            f"A task of these rows was recalibrated on fewer than {FEWEST_TO_RENEW} independent rows, which"
            " do not show how far off it now is. For intervals, recalibrate it on more."
        )
    return spread
