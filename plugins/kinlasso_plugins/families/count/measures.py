"""The measures of a count, or of another amount that is not negative."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from kinlasso.plugin import Bools, Curve, Estimate, Floats, HeldOut, Ints, Measures, StoredFamily
from kinlasso_plugins.families.calibration import glm_slope, log_ratio, on_usual_scale
from kinlasso_plugins.families.likelihoods import PoissonLikelihood
from kinlasso_plugins.families.ranking import LEAST_MEAN, ranks

_ERRORS = {
    "squared": ("mse", "mean squared error"),
    "absolute": ("mae", "mean absolute error"),
    "poisson": ("deviance", "deviance"),
    "gamma": ("deviance", "gamma deviance"),
    "tweedie": ("deviance", "Tweedie deviance"),
}
"""Each error that a loss may declare has a name in an evaluation, and a title in a comparison."""


@dataclass
class CountMeasures(Measures):
    """The loss's own error, the squared error, and calibration by the Poisson likelihood."""

    stored: StoredFamily

    def __post_init__(self) -> None:
        self._name, self.error = _ERRORS[self.stored.error or "poisson"]

    def predictions(self, rows: HeldOut) -> Floats:
        return self.stored.mean(rows.eta)

    def errors(self, rows: HeldOut) -> Floats:
        y, mean = rows.y[:, 0], self.predictions(rows)
        if self._name == "deviance":
            return _deviance(y, mean, self.stored.power)
        return np.asarray(abs(y - mean) ** (2 if self._name == "mse" else 1))

    def estimates(self, rows: HeldOut, time: float | None) -> dict[str, Estimate]:
        y, predicted = rows.y[:, 0], self.predictions(rows)
        has_counts = np.bincount(rows.task, y)[rows.task] > 0
        return {
            self._name: rows.average(self.errors(rows), "log"),
            "mse": rows.average((y - predicted) ** 2, "log"),
            "calibration_intercept": log_ratio(rows, y, predicted),
            "calibration_slope": glm_slope(on_usual_scale(rows, self.stored), PoissonLikelihood, has_counts),
        }

    def curves(self, rows: HeldOut, time: float | None) -> list[Curve]:
        def observed(own: Ints) -> Estimate:
            return rows.select(own).average(rows.y[own, 0], "log")

        quantity, predicted = "mean" if self.stored.error else "mean count", self.predictions(rows)
        return [Curve(quantity, rows, predicted, ranks(predicted, LEAST_MEAN), observed)]

    def cases(self, rows: HeldOut) -> list[Bools]:
        return [rows.y[:, 0] > 0]


def _deviance(y: Floats, mean: Floats, power: float) -> Floats:
    """Return the unit deviance of outcomes whose variance is proportional to a power of their mean."""
    if power == 1:
        return np.asarray(2 * special.kl_div(y, mean))
    if power == 2:
        return np.asarray(2 * (y / mean - 1 - np.log(y / mean)))
    a, b = 1 - power, 2 - power
    return np.asarray(2 * (y**b / (a * b) - y * mean**a / a + mean**b / b).clip(0))
