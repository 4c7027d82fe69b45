"""The measures of a real outcome."""

from dataclasses import dataclass

import numpy as np

from kinlasso.plugin import Curve, Estimate, Floats, HeldOut, Measures, StoredFamily
from kinlasso_plugins.families.calibration import centred, variation
from kinlasso_plugins.families.ranking import ranks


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
        quantity, predicted, y, unit = "mean", rows.eta[:, 0], rows.y[:, 0], _typical_size(rows)
        if np.ptp(rows.scale) > 0:
            within = centred(rows, predicted, rows.task)
            predicted, y = within / rows.scale, (y - predicted + within) / rows.scale
            quantity, unit = "mean, standardised in each task", unit / rows.scale.mean()
        rank = ranks(predicted, unit)
        return [Curve(quantity, rows, predicted, rank, lambda own: rows.select(own).average(y[own]))]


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
