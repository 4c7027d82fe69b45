"""The measures and the recalibration of a count, or of another amount that is not negative."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from kinlasso.plugin import Bools, Curve, Estimate, Floats, HeldOut, Measures, StoredFamily, Update
from kinlasso_plugins.families.likelihoods import PoissonLikelihood
from kinlasso_plugins.families.measuring import curve, log_ratio, on_usual_scale, slope
from kinlasso_plugins.families.updating import Profile, rate_shift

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
        return {
            self._name: rows.average(self.errors(rows), "log"),
            "mse": rows.average((y - predicted) ** 2, "log"),
            "calibration_intercept": log_ratio(rows, y, predicted),
            "calibration_slope": slope(on_usual_scale(rows, self.stored), PoissonLikelihood, rows.task),
        }

    def curves(self, rows: HeldOut, time: float | None) -> list[Curve]:
        return [curve("mean" if self.stored.error else "mean count", rows, self.predictions(rows), "log")]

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


def recalibrate(rows: HeldOut, effective_size: float | None) -> Update:
    """Adapt a task by the Poisson likelihood, with any overdispersion allowed for."""
    return _Counts(rows).update(effective_size)


class _Counts(Profile):
    def __init__(self, rows: HeldOut) -> None:
        super().__init__(rows)
        self.lacking = "" if rows.y.any() else "have no event"

    def shift(self, slope: float) -> Floats:
        log_expected = special.logsumexp(self.predictor(slope)[:, 0], b=self.weight)
        return rate_shift(float(self.weight @ self.y[:, 0]), log_expected)

    def loss(self, slope: float) -> float:
        return -float(self.weight @ (self.y * (self.predictor(slope) + self.shift(slope)))[:, 0])

    def dispersion(self, slope: float) -> float:
        mean = np.exp(self.predictor(slope) + self.shift(slope)).clip(1e-100)
        return max(1.0, float(self.weight @ ((self.y - mean) ** 2 / mean)[:, 0]) / (self.size - 2))
