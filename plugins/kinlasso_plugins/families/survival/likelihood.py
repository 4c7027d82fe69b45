"""Cox's partial likelihood of one task, with its information and its score residuals."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kinlasso.plugin import Bools, Floats, Ints, Likelihood, Quadratic
from kinlasso_plugins.families.likelihoods import TINY, relative_exp
from kinlasso_plugins.families.survival.risk_sets import at_risk, risk_pairs


@dataclass(frozen=True, eq=False)
class PartialLikelihood(Likelihood):
    """The likelihood of the order of the events, in which the baseline hazard is profiled out."""

    has_risk_sets = True

    efron_ties: bool

    def around(self, eta: Floats) -> Quadratic:
        return _PartialQuadratic(self, eta + self.offset)

    def separating(self, X: Floats) -> Bools:
        above, below = risk_pairs(self.y)
        gaps = X[above] - X[below]
        return np.asarray((gaps > TINY).any(axis=0) != (gaps < -TINY).any(axis=0))

    @property
    def events(self) -> float:
        return float(self.copies @ self.y[:, 1])


class _PartialQuadratic(Quadratic):
    """Cox's partial likelihood, which has a risk set for each event.

    By Efron's rule, the events that tie with it have partly left that set: by l/D, for the l-th of D. A row
    that stands for several events takes the middle of their values.
    """

    def __init__(self, rows: PartialLikelihood, eta: Floats) -> None:
        self._failed = np.flatnonzero(rows.y[:, 1] > 0)  # Observations are sorted by time.
        times, self._tie = np.unique(rows.y[self._failed, 0], return_inverse=True)
        self._low, self._high = at_risk(rows.y, times)
        self._count = len(times)
        weight = rows.weight[self._failed]
        tied = np.bincount(self._tie, weight)
        before = np.cumsum(weight) - weight - (np.cumsum(tied) - tied)[self._tie]
        self._gone = (rows.efron_ties * (before + (weight - 1) / 2).clip(0) / tied[self._tie])[:, None]
        self._weight, self._tied = weight[:, None], tied[self._tie, None]
        self._risk = (rows.weight * relative_exp(eta))[:, None]
        self._total = self._over_rows(self._risk)
        curvature = (self._risk * self._over_events(self._weight / self._total))[:, 0]
        super().__init__(rows.weight * rows.y[:, 1] - curvature, curvature)

    def information(self, columns: Floats) -> Floats:
        steps = self._weight / self._total * self._means(columns)
        return np.asarray(self.curvature[:, None] * columns - self._risk * self._over_events(steps))

    def scores(self, columns: Floats) -> Floats:
        """These are the score residuals of Lin and Wei."""
        scores = -self.information(columns)
        expected = self._over_ties(self._weight * self._means(columns)) / self._tied
        scores[self._failed] += self._weight * (columns[self._failed] - expected)
        return scores

    def _means(self, columns: Floats) -> Floats:
        return self._over_rows(self._risk * columns) / self._total

    def _over_rows(self, values: Floats) -> Floats:
        """For each event, sum values over the rows of its risk set."""
        changes = _sums_by(self._high, values, self._count + 1) - _sums_by(self._low, values, self._count + 1)
        present = np.cumsum(changes[:0:-1], axis=0)[::-1]
        return np.asarray(present[self._tie] - self._gone * self._over_ties(values[self._failed]))

    def _over_events(self, values: Floats) -> Floats:
        """For each row, sum values over the events in whose risk sets it is."""
        running = np.cumsum(_sums_by(self._tie + 1, values, self._count + 1), axis=0)
        sums: Floats = running[self._high] - running[self._low]
        sums[self._failed] -= self._over_ties(self._gone * values)
        return sums

    def _over_ties(self, values: Floats) -> Floats:
        return _sums_by(self._tie, values, self._count)[self._tie]


def _sums_by(index: Ints, values: Floats, count: int) -> Floats:
    """Add up the rows of `values` that have the same index."""
    rows = np.arange(len(index))
    return np.asarray(sparse.csr_array((np.ones(len(index)), (index, rows)), (count, len(index))) @ values)
