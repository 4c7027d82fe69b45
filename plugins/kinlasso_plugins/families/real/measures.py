"""The measures and the recalibration of a real outcome."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from kinlasso.plugin import Curve, Estimate, Floats, HeldOut, Measures, StoredFamily, Update
from kinlasso_plugins.families.measuring import centred, curve, variation
from kinlasso_plugins.families.updating import Profile

HUBER = 1.345
"""Huber's loss turns linear at this many robust deviations."""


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

    def curves(self, rows: HeldOut, time: float | None) -> list[Curve]:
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


def recalibrate(rows: HeldOut, effective_size: float | None, robust: bool = False) -> Update:
    """Adapt a task by least squares or, if `robust`, by Huber's loss."""
    return _Real(rows, robust).update(effective_size)


class _Real(Profile):
    def __init__(self, rows: HeldOut, robust: bool) -> None:
        super().__init__(rows)
        residuals = self._residuals(1)
        deviation = self._median(abs(residuals - self._median(residuals))) / special.ndtri(0.75)
        self.unit = float(residuals.std())
        self._threshold = HUBER * deviation if robust and deviation else np.inf

    def shift(self, slope: float) -> Floats:
        residuals, limit = self._residuals(slope), self._threshold
        if np.ptp(residuals) <= limit:
            return np.array([np.average(residuals, weights=self.weight)])
        ends = residuals.min(), residuals.max()
        root = optimize.brentq(
            lambda shift: self.weight @ (residuals - shift).clip(-limit, limit), *ends, xtol=1e-12 * limit
        )
        return np.array([root])

    def loss(self, slope: float) -> float:
        errors = abs(self._residuals(slope) - self.shift(slope))
        clipped = np.minimum(errors, self._threshold)
        return float(self.weight @ (clipped * (errors - clipped / 2)))

    def dispersion(self, slope: float) -> float:
        errors = abs(self._residuals(slope) - self.shift(slope))
        inside = np.average(errors <= self._threshold, weights=self.weight)
        squares = self.weight @ np.minimum(errors, self._threshold) ** 2
        return float(squares / (self.size - 2) / inside) if inside else np.inf

    def _residuals(self, slope: float) -> Floats:
        return self.y[:, 0] - self.predictor(slope)[:, 0]

    def _median(self, values: Floats) -> float:
        return float(np.quantile(values, 0.5, weights=self.weight, method="inverted_cdf"))
