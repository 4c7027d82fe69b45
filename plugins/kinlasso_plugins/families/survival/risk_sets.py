"""The risk sets of one stratum, from which its baseline hazard and its deviance follow."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from kinlasso.plugin import Floats, Ints


def at_risk(y: Floats, times: Floats) -> tuple[Ints, Ints]:
    """Return the slice `low:high` of sorted times at which each row is at risk: start < time ≤ stop."""
    high = np.searchsorted(times, y[:, 0], side="right")
    return np.searchsorted(times, y[:, 2], side="right") if y.shape[1] > 2 else np.zeros_like(high), high


def risk_pairs(y: Floats) -> Ints:
    """Return about n pairs (i, j) whose ηᵢ ≥ ηⱼ imply that every event leads the rows then at risk."""
    events = np.flatnonzero(y[:, 1])
    times, tie = np.unique(y[events, 0], return_inverse=True)
    low, high = at_risk(y, times)
    order = np.lexsort((low[events], tie))
    leaders = events[order[np.searchsorted(tie[order], np.arange(len(times)))]]
    pairs = [np.array([events, leaders[tie]])]
    high[leaders] -= 1
    # A row below one time's leader is below those of all the earlier times at which that leader was at risk.
    rows = np.arange(len(y))
    while len(rows := rows[low[rows] < high[rows]]):
        above = leaders[high[rows] - 1]
        pairs.append(np.array([above, rows]))
        high[rows] = low[above]
    found = np.hstack(pairs)
    return found[:, found[0] != found[1]]


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Each field has a number for each distinct event time, in rising order."""

    times: Floats
    events: Floats
    """D, the total weight of the events."""
    log_risk: Floats
    """log S, where S is Σ weight·exp η over the rows at risk."""
    share: Floats
    """The events' share of S."""

    @classmethod
    def of(cls, y: Floats, eta: Floats, weight: Floats) -> "RiskSets":
        failed, log_terms = y[:, 1] > 0, eta + np.log(weight)
        times, tie = np.unique(y[failed, 0], return_inverse=True)
        log_risk = _log_sums(*at_risk(y, times), log_terms, len(times))
        share = np.bincount(tie, np.exp(log_terms[failed] - log_risk[tie]))
        # Below this share, Efron's rule is Breslow's to more digits than its gamma functions would keep.
        return cls(times, np.bincount(tie, weight[failed]).astype(np.float64), log_risk, share.clip(1e-7, 1))

    def log_cumulative_hazard(self, efron: bool) -> Floats:
        """Return the log of the running sum of D/S or, by Efron's rule, of Σ_{l<D} 1/(S − l·share·S/D)."""
        events = self.events
        if efron:
            (fraction, whole), x = np.modf(events), events / self.share
            last = np.divide(fraction, x - whole, out=np.zeros_like(x), where=fraction > 0)
            events = x * (special.digamma(x + 1) - special.digamma(x + 1 - whole) + last)
        return np.logaddexp.accumulate(np.log(events) - self.log_risk)

    def levels(self, efron: bool) -> Floats:
        """Return the level at each time, of which an event's half deviance is the excess over its η."""
        level = self.log_risk - np.log(self.events)
        return (
            level + (self._efron_term(self.share) - self._efron_term(1.0)) / self.events if efron else level
        )

    def _efron_term(self, share: Floats | float) -> Floats:
        """Return Σ_{l<D} log(1 − l·share/D)."""
        (fraction, whole), x = np.modf(self.events), self.events / share
        falling = special.gammaln(x + 1) - special.gammaln(x + 1 - whole) - whole * np.log(x)
        return np.asarray(falling + special.xlogy(fraction, 1 - whole / x))


def _log_sums(low: Ints, high: Ints, log_terms: Floats, count: int) -> Floats:
    """Sum in logs, at each position, the terms whose slices hold it. A segment tree avoids subtraction."""
    sums, position = np.full(count, -np.inf), np.arange(count)
    while (unfinished := low < high).any():
        low, high, log_terms = low[unfinished], high[unfinished], log_terms[unfinished]
        nodes = np.full(count, -np.inf)
        for node, odd in (low, low % 2 == 1), (high - 1, high % 2 == 1):
            np.logaddexp.at(nodes, node[odd], log_terms[odd])
        sums = np.logaddexp(sums, nodes[position])
        low, high, position = (low + 1) // 2, high // 2, position // 2
    return sums
