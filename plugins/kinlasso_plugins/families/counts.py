"""Counts and other amounts that are not negative: their family, measures and recalibration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from kinlasso.plugin import (
    Bools,
    CalibrationCurve,
    Estimate,
    Floats,
    HeldOut,
    Intervals,
    Ints,
    Likelihood,
    Matrix,
    Measures,
    OutcomeColumn,
    Recalibrator,
    Rounds,
    StoredFamily,
    Tasks,
)
from kinlasso_plugins.families.likelihoods import PoissonLikelihood
from kinlasso_plugins.families.measures import curve, log_ratio, on_usual_scale, slope
from kinlasso_plugins.families.recalibration import ProfileLikelihood, rate_shift
from kinlasso_plugins.families.rounds.by_row import RowRounds
from kinlasso_plugins.families.uncensored import Uncensored, one_sided, smoothed
from kinlasso_plugins.intervals import HeldOutIntervals
from kinlasso_plugins.intervals.residuals import QuantileResiduals

_ERRORS = {
    "squared": ("mse", "mean squared error"),
    "absolute": ("mae", "mean absolute error"),
    "poisson": ("deviance", "deviance"),
    "gamma": ("deviance", "gamma deviance"),
    "tweedie": ("deviance", "Tweedie deviance"),
}
"""Each error that a loss may declare has a name in an evaluation, and a title in a comparison."""


class Counts(Uncensored):
    """Counts, rates and other amounts that cannot be negative."""

    outcome = "count"
    ratio = "rate ratio"
    usual_scale = "the log of the mean"
    separation = "single out rows whose counts are all 0"

    @property
    def measures(self) -> Measures:
        return CountMeasures(self.stored)

    @property
    def recalibration(self) -> Recalibrator | None:
        return _PoissonProfile.recalibrate if self.stored.has_usual_link else None

    @property
    def intervals(self) -> Intervals | None:
        return HeldOutIntervals(QuantileResiduals(self.stored))

    @property
    def rounds(self) -> Rounds | None:
        return RowRounds.of(self)

    def read(self, columns: Sequence[OutcomeColumn], new_rows: bool) -> Floats:
        for column in columns:
            column.refuse(column.numbers() < 0, f"Counts cannot be negative, but in {column.title}")
        return super().read(columns, new_rows)

    def with_finite_intercepts(self, data: Tasks) -> Tasks:
        return smoothed(data, data.y)

    def contrasts(self, y: Floats, bounds: Ints) -> Matrix:
        return one_sided(y[:, 0] > 0, np.ones(len(y), bool))

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        if self.stored.has_usual_link and not self.stored.error:
            return PoissonLikelihood(y, weight, offset, counts)
        return super().likelihood(y, weight, offset, counts)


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

    def curves(self, rows: HeldOut, time: float | None) -> list[CalibrationCurve]:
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


class _PoissonProfile(ProfileLikelihood):
    """The Poisson likelihood, with any overdispersion allowed for."""

    @property
    def lacking(self) -> str:
        return "" if self.y.any() else "have no event"

    def shift(self, slope: float) -> Floats:
        log_expected = special.logsumexp(self.predictor(slope)[:, 0], b=self.weight)
        return rate_shift(float(self.weight @ self.y[:, 0]), log_expected)

    def loss(self, slope: float) -> float:
        return -float(self.weight @ (self.y * (self.predictor(slope) + self.shift(slope)))[:, 0])

    def dispersion(self, slope: float) -> float:
        mean = np.exp(self.predictor(slope) + self.shift(slope)).clip(1e-100)
        return max(1.0, float(self.weight @ ((self.y - mean) ** 2 / mean)[:, 0]) / (self.size - 2))
