"""The recalibration of a count."""

import numpy as np
from scipy import special

from kinlasso.plugin import Floats, HeldOut, Update
from kinlasso_plugins.families.updating import Profile, rate_shift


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
