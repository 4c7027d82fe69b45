"""Real numbers: their family, measures and recalibration."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from kinlasso.plugin import (
    CalibrationCurve,
    Estimate,
    Floats,
    HeldOut,
    Intervals,
    Likelihood,
    Measures,
    Recalibrator,
    StoredFamily,
    traits,
)
from kinlasso_plugins.families.likelihoods import GaussianLikelihood
from kinlasso_plugins.families.measures import centred, curve, variation
from kinlasso_plugins.families.recalibration import ProfileLikelihood
from kinlasso_plugins.families.uncensored import Uncensored
from kinlasso_plugins.intervals import HeldOutIntervals
from kinlasso_plugins.intervals.residuals import Differences
from kinlasso_plugins.losses import Huber

_HUBER = 1.345
"""In recalibration, Huber's loss turns linear at this many robust deviations."""


class Real(Uncensored):
    """Real numbers, which the linear predictor estimates directly."""

    @property
    def measures(self) -> Measures:
        return RealMeasures(self.stored)

    @property
    def recalibration(self) -> Recalibrator | None:
        if isinstance(self.loss, Huber):
            return _HuberProfile.recalibrate
        # Another loss may estimate a quantile, which least squares would move to the mean.
        return _SquaredProfile.recalibrate if traits(self.loss).least_squares else None

    @property
    def intervals(self) -> Intervals | None:
        return HeldOutIntervals(Differences())

    def clipping(self, y: Floats, weight: Floats) -> tuple[float, float]:
        """A robust loss is clipped about the median. Ties there do not make the robust deviation 0."""
        kind = traits(self.loss)
        if kind.least_squares or not kind.separable or not np.ptp(y):
            return super().clipping(y, weight)
        centre = _median(y, weight)
        return centre, 1.4826 * _median(abs(y - centre), weight * (y != centre))

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        if traits(self.loss).least_squares and not self.stored.error:
            return GaussianLikelihood(y, weight, offset, counts)
        return super().likelihood(y, weight, offset, counts)


@dataclass
class RealMeasures(Measures):
    """The squared or the absolute error, R² within tasks, and calibration by least squares."""

    stored: StoredFamily

    def __post_init__(self) -> None:
        self.degree = 1 if self.stored.error == "absolute" else 2
        self.error = "mean absolute error" if self.degree == 1 else "mean squared error"

    def predictions(self, rows: HeldOut) -> Floats:
        return rows.eta[:, 0]

    def errors(self, rows: HeldOut) -> Floats:
        return np.asarray(abs(rows.y[:, 0] - rows.eta[:, 0]) ** self.degree)

    def estimates(self, rows: HeldOut, time: float | None) -> dict[str, Estimate]:
        residual = rows.y[:, 0] - rows.eta[:, 0]
        declared = {"mae": rows.average(abs(residual), "log")} if self.degree == 1 else {}
        return declared | {
            "mse": rows.average(residual**2, "log"),
            "r2": _explained(rows, residual),
            "calibration_intercept": rows.average(residual),
            "calibration_slope": _slope(rows, residual),
        }

    def curves(self, rows: HeldOut, time: float | None) -> list[CalibrationCurve]:
        predicted, unit = rows.eta[:, 0], _typical_size(rows)
        if np.ptp(rows.scale) == 0:
            return [curve("mean", rows, predicted, "identity", unit)]
        within = centred(rows, predicted, rows.task)
        rows = replace(rows, y=((rows.y[:, 0] - predicted + within) / rows.scale)[:, None])
        quantity = "mean, standardised in each task"
        return [curve(quantity, rows, within / rows.scale, "identity", unit / rows.scale.mean())]


def _explained(rows: HeldOut, residual: Floats) -> Estimate:
    """Return R², which gives no credit for the differences between the tasks' means."""
    y = rows.y[:, 0]
    errors, spread = (residual / rows.scale) ** 2, (centred(rows, y, rows.task) / rows.scale) ** 2
    if not (total := rows.weight @ spread) > 1e-24 * rows.weight @ (y / rows.scale) ** 2:
        return rows.undefined
    left = float(rows.weight @ errors / total)
    return Estimate(1 - left, (left * spread - errors) / total, "r2")


def _slope(rows: HeldOut, residual: Floats) -> Estimate:
    if (x := variation(rows, _typical_size(rows))) is None:
        return rows.undefined
    x, y = x / rows.scale, centred(rows, residual + x, rows.task) / rows.scale
    information = rows.weight @ x**2
    value = float(rows.weight @ (x * y) / information)
    return Estimate(value, x * (y - value * x) / information)


def _typical_size(rows: HeldOut) -> float:
    """Return the size of y, against which the rounding of a prediction is judged."""
    return float(np.median(abs(rows.y)) or abs(rows.y).mean())


class _SquaredProfile(ProfileLikelihood):
    """Least squares, in the form of Huber's loss with an infinite threshold."""

    threshold = np.inf

    def __init__(self, rows: HeldOut) -> None:
        super().__init__(rows)
        self.unit = float(self._residuals(1).std())

    def shift(self, slope: float) -> Floats:
        residuals, limit = self._residuals(slope), self.threshold
        if np.ptp(residuals) <= limit:
            return np.array([np.average(residuals, weights=self.weight)])
        ends = residuals.min(), residuals.max()
        root = optimize.brentq(
            lambda shift: self.weight @ (residuals - shift).clip(-limit, limit), *ends, xtol=1e-12 * limit
        )
        return np.array([root])

    def loss(self, slope: float) -> float:
        errors = abs(self._residuals(slope) - self.shift(slope))
        clipped = np.minimum(errors, self.threshold)
        return float(self.weight @ (clipped * (errors - clipped / 2)))

    def dispersion(self, slope: float) -> float:
        errors = abs(self._residuals(slope) - self.shift(slope))
        inside = np.average(errors <= self.threshold, weights=self.weight)
        squares = self.weight @ np.minimum(errors, self.threshold) ** 2
        return float(squares / (self.size - 2) / inside) if inside else np.inf

    def _residuals(self, slope: float) -> Floats:
        return self.y[:, 0] - self.predictor(slope)[:, 0]


class _HuberProfile(_SquaredProfile):
    def __init__(self, rows: HeldOut) -> None:
        super().__init__(rows)
        residuals = self._residuals(1)
        deviation = _median(abs(residuals - _median(residuals, self.weight)), self.weight) / special.ndtri(
            0.75
        )
        self.threshold = _HUBER * deviation or np.inf


def _median(values: Floats, weight: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf"))
