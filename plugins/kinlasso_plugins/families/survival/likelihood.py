"""Cox's partial likelihood of one task, with its information and its score residuals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from kinlasso.plugin import Bools, Floats, Likelihood, Quadratic, sums_by
from kinlasso_plugins.families.likelihoods import TINY, relative_exp
from kinlasso_plugins.families.survival.risk_sets import RiskSets, at_risk, risk_pairs

_MOST_TERMS = 128


@dataclass(frozen=True, eq=False)
class PartialLikelihood(Likelihood):
    """The likelihood of the order of the events, in which the baseline hazard is profiled out."""

    has_risk_sets = True
    assumption, drift = "proportional hazards", "over time"

    efron_ties: bool

    def around(self, eta: Floats) -> Quadratic:
        return _PartialQuadratic(self, eta + self.offset, np.ones(len(eta)))

    def drifting(self, eta: Floats, pooled: Self) -> tuple[Quadratic, Quadratic]:
        """With g a function of time, the gradient is the sum of Schoenfeld's residuals, each times its g."""
        times, failed = pooled._kaplan_meier
        g, eta = failed[np.searchsorted(times, self.y[:, 0])], eta + self.offset
        return _PartialQuadratic(self, eta, g), _PartialQuadratic(self, eta, g**2)

    @cached_property
    def _kaplan_meier(self) -> tuple[Floats, Floats]:
        """The event times, and the chance of an event before each of them and by the end."""
        sets = RiskSets.of(self.y, np.zeros(len(self.y)), self.copies)
        # With late entry, all who are at risk may fail early on. That must not end the curve.
        hazard = np.where(sets.share < 1 - TINY, sets.share, 0)
        return sets.times, np.asarray(1 - np.cumprod(np.r_[1, 1 - hazard]))

    def separating(self, X: Floats) -> Bools:
        above, below = risk_pairs(self.y)
        gaps = X[above] - X[below]
        return np.asarray((gaps > TINY).any(axis=0) != (gaps < -TINY).any(axis=0))

    @property
    def events(self) -> float:
        return float(self.copies @ self.y[:, 1])


class _PartialQuadratic(Quadratic):
    """Cox's partial likelihood, as a sum of terms that each have a risk set.

    By Breslow's rule, a time has one term. By Efron's, it has one for each of its D events, and these have
    partly left the risk set: by l/D in the l-th term. Where weights make D large, neighbouring terms merge.
    Each term is multiplied by the `factor` of its time, which is given at each row's stop time.
    """

    def __init__(self, rows: PartialLikelihood, eta: Floats, factor: Floats) -> None:
        self._failed = np.flatnonzero(rows.y[:, 1] > 0)
        times, first, self._tie = np.unique(rows.y[self._failed, 0], return_index=True, return_inverse=True)
        self._low, self._high = at_risk(rows.y, times)
        self._count, weight = len(times), rows.weight[self._failed]
        events = np.bincount(self._tie, weight)
        most = np.bincount(self._tie).clip(_MOST_TERMS) if rows.efron_ties else 1
        terms = np.ceil(events - 1e-9).clip(1, most).astype(np.intp)
        self._time = time = np.repeat(np.arange(len(times)), terms)
        width = (events / terms).clip(1)[time]
        before = width * (np.arange(len(time)) - (np.cumsum(terms) - terms)[time])
        self._weight = np.minimum(width, events[time] - before)[:, None]
        self._gone = (rows.efron_ties * (before + (width - 1) / 2) / events[time])[:, None]
        self._own_weight, self._events = (weight * factor[self._failed])[:, None], events[self._tie, None]
        self._risk = (rows.weight * relative_exp(eta))[:, None]
        self._total = self._over_rows(self._risk)
        self._hazard = factor[self._failed[first[time]], None] * self._weight / self._total
        curvature = (self._risk * self._over_terms(self._hazard))[:, 0]
        super().__init__(factor * rows.weight * rows.y[:, 1] - curvature, curvature)

    def information(self, columns: Floats) -> Floats:
        steps = self._hazard * self._means(columns)
        return np.asarray(self.curvature[:, None] * columns - self._risk * self._over_terms(steps))

    def scores(self, columns: Floats) -> Floats:
        """These are the score residuals of Lin and Wei."""
        scores = -self.information(columns)
        expected = self._over_ties(self._weight * self._means(columns)) / self._events
        scores[self._failed] += self._own_weight * (columns[self._failed] - expected)
        return scores

    def _means(self, columns: Floats) -> Floats:
        return self._over_rows(self._risk * columns) / self._total

    def _over_rows(self, values: Floats) -> Floats:
        """For each term, sum values over the rows of its risk set."""
        changes = sums_by(self._high, values, self._count + 1) - sums_by(self._low, values, self._count + 1)
        present = np.cumsum(changes[:0:-1], axis=0)[::-1]
        failing = sums_by(self._tie, values[self._failed], self._count)
        return np.asarray(present[self._time] - self._gone * failing[self._time])

    def _over_terms(self, values: Floats) -> Floats:
        """For each row, sum values over the terms in whose risk sets it is."""
        running = np.cumsum(sums_by(self._time + 1, values, self._count + 1), axis=0)
        sums: Floats = running[self._high] - running[self._low]
        sums[self._failed] -= self._over_ties(self._gone * values)
        return sums

    def _over_ties(self, values: Floats) -> Floats:
        """For each row that failed, sum values over the terms of its time."""
        return sums_by(self._time, values, self._count)[self._tie]
