"""The recalibration of a real outcome."""

import numpy as np
from scipy import optimize, special

from kinlasso.plugin import Floats, HeldOut, Update
from kinlasso_plugins.families.updating import Profile

HUBER = 1.345
"""Huber's loss turns linear at this many robust deviations."""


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
