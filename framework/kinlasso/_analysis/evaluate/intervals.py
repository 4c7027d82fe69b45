"""The sampling error of anything that is measured on held-out rows."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from kinlasso._data.arrays import Bools
from kinlasso._interfaces.measures import Estimate, HeldOut

FEWEST_UNITS, FEWEST_CASES = 10, 5
"""An interval needs this many independent units, and this many with an event or of the rarer class."""

_LINKS: dict[str, tuple[Callable[[float], float], ...]] = {
    "identity": (lambda v: v, lambda _: 1.0, lambda v: v),
    "log": (np.log, lambda v: 1 / v, np.exp),
    "logit": (special.logit, lambda v: 1 / (v * (1 - v)), special.expit),
    "r2": (lambda v: -np.log1p(-v), lambda v: 1 / (1 - v), lambda v: -np.expm1(-v)),
}
"""Each scale on which an interval may be symmetric has its function, derivative and inverse."""


class Units:
    """The independent units among some rows, whose `cases` are as `Measures.cases` marks them."""

    def __init__(self, rows: HeldOut, cases: Sequence[Bools] = ()) -> None:
        _, first, self._unit = np.unique(rows.unit, return_index=True, return_inverse=True)
        self._weight, self._copies = rows.weight, rows.copies[first]
        self.count = float(self._copies.sum())
        among_cases = (self._copies[np.unique(self._unit[kind])].sum() for kind in cases)
        self._are_enough = self.count >= FEWEST_UNITS and all(count >= FEWEST_CASES for count in among_cases)

    def standard_error(self, estimate: Estimate) -> tuple[float, float]:
        """Return the cluster-robust standard error, and its degrees of freedom.

        Those are Satterthwaite's, from the kurtosis of the units' influence, so they are few where a few
        units carry the variance.
        """
        copies, count = self._copies, self.count
        parts = np.bincount(self._unit, self._weight * estimate.influence) / copies
        if count < 2 or not (size := abs(parts).max()) > 0:
            return np.nan, np.nan
        squares = (parts / size) ** 2
        total = copies @ squares
        spread = copies @ (squares - total / count) ** 2
        freedom = 2 * total**2 / max(spread, 2 * total**2 / (count - 1))
        return float(size * np.sqrt(total * count / (count - 1))), float(freedom)

    def interval(self, estimate: Estimate, level: float = 0.95) -> tuple[float, float]:
        """Return a t interval on the scale of the estimate's link, or NaN if the rows cannot support one."""
        error, freedom = self.standard_error(estimate)
        link, derivative, inverse = _LINKS[estimate.link]
        with np.errstate(all="ignore"):
            centre = link(estimate.value)
            if not (self._are_enough and np.isfinite(centre) and error > 1e-12 * abs(estimate.value)):
                return np.nan, np.nan
            half = special.stdtrit(freedom, (1 + level) / 2) * error * derivative(estimate.value)
            return float(inverse(centre - half)), float(inverse(centre + half))
