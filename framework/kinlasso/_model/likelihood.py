"""A task's log likelihood, expanded to second order around a linear predictor η.

The intercept or the baseline hazard is profiled out, so adding a constant to η changes nothing.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, sparse, special

from kinlasso._data.arrays import Floats, Ints
from kinlasso._interfaces.traits import Outcome
from kinlasso._model.risk_sets import at_risk

_RANGE = 200.0
"""η counts as no further than this below its largest value, so that no sum of exponentials is 0."""


class Expansion(ABC):
    """The gradient with respect to η, and the information H, which is minus the Hessian."""

    residual: Floats
    """The gradient: each observation's weight times its observed minus its expected outcome."""
    curvature: Floats
    """Each observation's weight times the variance of its outcome, which is nearly the diagonal of H."""

    @abstractmethod
    def information(self, columns: Floats) -> Floats:
        """Return H times some columns."""

    @abstractmethod
    def scores(self, columns: Floats) -> Floats:
        """Return each observation's part in the gradient along each column."""

    def centred(self, columns: Floats) -> Floats:
        return np.asarray(columns - self.curvature @ columns / self.curvature.sum())


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The observations of one task, whose weights are as in `Observations`."""

    outcome: Outcome
    y: Floats
    weight: Floats
    offset: Floats
    efron: bool
    counts: bool
    """Whether a weight stands for that many rows. If not, it is a sampling weight."""

    def around(self, eta: Floats) -> Expansion:
        """Expand around a linear predictor that does not include the offset."""
        return (_Cox if self.outcome == "survival" else _Canonical)(self, eta + self.offset)

    @cached_property
    def copies(self) -> Floats:
        """The number of independent rows that each observation stands for.

        The trials of a proportion, and the exposure of a rate, make one precise row and not many.
        """
        return self.weight if self.counts and not self._averaged else np.ones_like(self.weight)

    @cached_property
    def _averaged(self) -> bool:
        return self.outcome in ("count", "proportion") and bool((self.y % 1).any())

    @property
    def sampling_weight(self) -> Floats:
        """The factor by which the variance of an observation's score exceeds its curvature."""
        return np.ones_like(self.weight) if self.counts else self.weight

    @cached_property
    def events(self) -> float:
        """The total count, or the number of events or of the rarer class. For a real y it is infinite."""
        if self.outcome == "real":
            return np.inf if np.ptp(self.y[:, 0] - self.offset) > 0 else 0.0
        happened = self.y[:, int(self.outcome == "survival")]
        # Sampling weights have an arbitrary scale, which must not make events seem many or few.
        weight = self.weight if self._averaged else self.copies
        total = float(weight @ happened)
        two_sided = self.outcome in ("binary", "proportion")
        return min(total, float(weight @ (1 - happened))) if two_sided else total

    @cached_property
    def dispersion_range(self) -> tuple[float, float]:
        """The least and the most that the variance of y can be, as a multiple of the family's."""
        if self.outcome == "survival" or (
            self.outcome in ("binary", "proportion") and not (self.y % 1).any()
        ):
            return 1.0, 1.0
        totals = self.y[:, 0] * self.weight / self.sampling_weight
        return float(self.outcome != "real" and np.allclose(totals, totals.round())), np.inf


class _Canonical(Expansion):
    """The Gaussian, the binomial or the Poisson family, each with its canonical link."""

    def __init__(self, rows: Likelihood, eta: Floats) -> None:
        y, weight = rows.y[:, 0], rows.weight
        if rows.outcome == "real":
            mean, variance = eta + np.average(y - eta, weights=weight), np.ones_like(y)
        elif rows.outcome == "count":
            relative = np.exp((eta - eta.max()).clip(-_RANGE))
            mean = variance = relative * (weight @ y) / (weight @ relative)
        else:
            overall = special.logit(np.average(y, weights=weight))
            bracket = overall - eta.max() - 1, overall - eta.min() + 1
            eta = eta + optimize.brentq(lambda shift: weight @ (y - special.expit(eta + shift)), *bracket)
            mean = special.expit(eta)
            variance = mean * special.expit(-eta)
        self.residual, self.curvature = weight * (y - mean), weight * variance

    def information(self, columns: Floats) -> Floats:
        return self.curvature[:, None] * self.centred(columns)

    def scores(self, columns: Floats) -> Floats:
        return self.residual[:, None] * self.centred(columns)


class _Cox(Expansion):
    """Cox's partial likelihood, which has a risk set for each event.

    By Efron's rule, the events that tie with it have partly left that set: by l/D, for the l-th of D. A row
    that stands for several events takes the middle of their values.
    """

    def __init__(self, rows: Likelihood, eta: Floats) -> None:
        self._failed = np.flatnonzero(rows.y[:, 1] > 0)  # Observations are sorted by time.
        times, self._tie = np.unique(rows.y[self._failed, 0], return_inverse=True)
        self._low, self._high = at_risk(rows.y, times)
        self._count = len(times)
        weight = rows.weight[self._failed]
        tied = np.bincount(self._tie, weight)
        before = np.cumsum(weight) - weight - (np.cumsum(tied) - tied)[self._tie]
        self._gone = (rows.efron * (before + (weight - 1) / 2).clip(0) / tied[self._tie])[:, None]
        self._weight, self._tied = weight[:, None], tied[self._tie, None]
        self._risk = (rows.weight * np.exp((eta - eta.max()).clip(-_RANGE)))[:, None]
        self._total = self._over_rows(self._risk)
        self.curvature = (self._risk * self._over_events(self._weight / self._total))[:, 0]
        self.residual = rows.weight * rows.y[:, 1] - self.curvature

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
        changes = sums_by(self._high, values, self._count + 1) - sums_by(self._low, values, self._count + 1)
        present = np.cumsum(changes[:0:-1], axis=0)[::-1]
        return np.asarray(present[self._tie] - self._gone * self._over_ties(values[self._failed]))

    def _over_events(self, values: Floats) -> Floats:
        """For each row, sum values over the events in whose risk sets it is."""
        running = np.cumsum(sums_by(self._tie + 1, values, self._count + 1), axis=0)
        sums: Floats = running[self._high] - running[self._low]
        sums[self._failed] -= self._over_ties(self._gone * values)
        return sums

    def _over_ties(self, values: Floats) -> Floats:
        return sums_by(self._tie, values, self._count)[self._tie]


def sums_by(index: Ints, values: Floats, count: int) -> Floats:
    """Add up the rows of `values` that have the same index."""
    rows = np.arange(len(index))
    return np.asarray(sparse.csr_array((np.ones(len(index)), (index, rows)), (count, len(index))) @ values)
