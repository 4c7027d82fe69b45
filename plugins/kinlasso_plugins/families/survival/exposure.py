"""Sums over the rows at risk at each time, and the Kaplan–Meier curve that follows from them."""

from dataclasses import dataclass

import numpy as np

from kinlasso.plugin import Bools, Floats, Ints
from kinlasso_plugins.families.survival.risk_sets import at_risk


@dataclass(frozen=True, eq=False)
class Exposure:
    """Each row is at risk at the times `low:high` of `count`, and a row that `failed` did so at its last."""

    low: Ints
    high: Ints
    failed: Bools
    count: int

    @classmethod
    def of(cls, y: Floats, until: float = np.inf) -> "Exposure":
        failed = (y[:, 1] > 0) & (y[:, 0] <= until)
        times = np.unique(y[failed, 0])
        return cls(*at_risk(y, times), failed, len(times))

    def at_risk(self, values: Floats) -> Floats:
        """Sum, at each time, the values of the rows at risk."""
        ending, starting = (np.bincount(edge, values, self.count + 1) for edge in (self.high, self.low))
        return np.cumsum((ending - starting)[:0:-1])[::-1]

    def failing(self, values: Floats) -> Floats:
        """Sum, at each time, the values of the rows that fail."""
        return np.bincount(self.high[self.failed] - 1, values[self.failed], self.count).astype(np.float64)

    def accumulated(self, by_time: Floats) -> Floats:
        """Sum, for each row, over the times at which it is at risk."""
        running = np.r_[0, np.cumsum(by_time)]
        return np.asarray(running[self.high] - running[self.low])

    def at_failure(self, by_time: Floats) -> Floats:
        """Return each row's value at the time when it failed, or 0 if it did not."""
        return np.asarray(np.r_[0, by_time][self.high] * self.failed)

    def product_limit(self, weight: Floats) -> Floats:
        """Return the Kaplan–Meier curve, before the first time and then after each."""
        return np.asarray(np.r_[1, np.cumprod((1 - self.failing(weight) / self.at_risk(weight)).clip(0))])

    def influence(self, weight: Floats, factor: Floats | float) -> Floats:
        """Return the derivative of −Σ factor·log(1 − hazard) by each row's weight."""
        failing, at_risk = self.failing(weight), self.at_risk(weight)
        left = at_risk - failing
        step = np.divide(factor, left, out=np.zeros(self.count), where=left > 1e-12 * at_risk)
        return self.at_failure(step) - self.accumulated(step * failing / at_risk)
