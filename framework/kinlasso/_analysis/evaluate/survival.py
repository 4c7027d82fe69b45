"""Measures of censored outcomes: the Brier score and calibration at a horizon, and Cox's slope."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from kinlasso._analysis.evaluate.held_out import Estimate, HeldOut
from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._model.measures import partition
from kinlasso._model.risk_sets import RiskSets, at_risk


@dataclass(frozen=True, eq=False)
class _Exposure:
    """Each row is at risk at the times `low:high` of `count`, and a row that `failed` did so at its last."""

    low: Ints
    high: Ints
    failed: Bools
    count: int

    @classmethod
    def of(cls, y: Floats, until: float = np.inf) -> "_Exposure":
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


def median_event_time(rows: HeldOut) -> float:
    events = rows.weight * rows.y[:, 1]
    if not events.any():
        return float(rows.y[:, 0].max())
    return float(np.quantile(rows.y[:, 0], 0.5, weights=events, method="inverted_cdf"))


def cumulative_hazard(rows: HeldOut, times: Floats | float) -> Floats:
    """Return each row's predicted cumulative hazard, up to and including its own time."""
    times, level = np.broadcast_to(times, len(rows.y)), np.empty(len(rows.y))
    for own in partition(rows.baseline):
        at, levels = rows.baselines[rows.baseline[own[0]]]
        level[own] = np.r_[-np.inf, levels][np.searchsorted(at, times[own], side="right")]
    return np.asarray(np.exp(np.minimum(level + rows.eta[:, 0], 300)))


def risk(rows: HeldOut, time: float) -> Floats:
    """Return each row's predicted probability of an event by `time`."""
    return np.asarray(-np.expm1(-cumulative_hazard(rows, time)))


def followed(rows: HeldOut, time: float) -> HeldOut:
    """Return the rows whose risk by `time` the model can predict, since their task was followed that long."""
    return rows.select(~np.isnan(risk(rows, time)))


def observed_and_expected(rows: HeldOut, time: float) -> tuple[Floats, Floats]:
    """Return each row's number of events by `time`, and the hazard that it was predicted to meet.

    Both are 0 in a task whose follow-up at fit ended before that time.
    """
    known = ~np.isnan(risk(rows, time))
    stop, observed = np.minimum(rows.y[:, 0], time), rows.y[:, 1] * (rows.y[:, 0] <= time)
    expected = cumulative_hazard(rows, stop)
    if rows.efron:  # Tied events are spread over their interval, so each met half of its hazard.
        expected -= observed * (expected - cumulative_hazard(rows, np.nextafter(stop, -np.inf))) / 2
    if rows.y.shape[1] > 2:
        expected -= cumulative_hazard(rows, np.minimum(rows.y[:, 2], time))
    return observed * known, np.where(known, expected, 0)


def observed_risk(rows: HeldOut, time: float) -> Estimate:
    """Return the Kaplan–Meier estimate of the probability of an event by `time`."""
    exposure = _Exposure.of(rows.y, time)
    surviving = exposure.product_limit(rows.weight)[-1]
    if surviving > 1e-9 and rows.y[:, 0].max() < time:
        return rows.undefined()
    return Estimate(1 - surviving, surviving * exposure.influence(rows.weight, 1.0), "logit")


def brier(rows: HeldOut, time: float) -> Estimate:
    """Return the Brier score at `time`, with inverse probability of censoring weights from each task's rows.

    A task whose follow-up ends in censoring before that time is left out, since its score is not identified.
    So are rows for which the model has no prediction at that time.
    """
    stop, event = rows.y[:, 0], rows.y[:, 1] > 0
    failed, lost = event & (stop <= time), ~event & (stop < time)
    terms, correction, known = (failed - risk(rows, time)) ** 2 * ~lost, *np.zeros((2, len(stop)))
    predicted = np.flatnonzero(~np.isnan(terms))
    terms = np.nan_to_num(terms)
    for own in (predicted[part] for part in partition(rows.task[predicted])):
        times, weight = np.unique(stop[own][lost[own]]), rows.weight[own]
        # An event comes before any censoring at the same time.
        high = np.searchsorted(times, stop[own]) + lost[own]
        censoring = _Exposure(np.zeros_like(high), high, lost[own], len(times))
        uncensored = censoring.product_limit(weight)
        if uncensored[-1] > 1e-12:
            known[own], terms[own] = 1, terms[own] / uncensored[high]
            correction[own] = censoring.influence(weight, censoring.at_risk(weight * terms[own]))
    if not (total := rows.weight @ known):
        return rows.undefined()
    value = float(rows.weight @ (known * terms) / total)
    return Estimate(value, known * (terms + correction - value) / total, "log")


def cox_slope(rows: HeldOut, x: Floats) -> Estimate:
    """Return the coefficient of x in a Cox model with a baseline for each stratum."""
    strata = [(own, _Exposure.of(rows.y[own])) for own in partition(rows.stratum)]

    def residuals(slope: float) -> Floats:
        eta, found = slope * x + rows.offset[:, 0], np.zeros(len(x))
        for own, exposure in strata:
            found[own] = _score_residuals(exposure, x[own], eta[own], rows.weight[own], rows.efron)
        return found

    def score(slope: float) -> float:
        return float(rows.weight @ residuals(slope))

    spread = np.sqrt(np.average(x**2, weights=rows.weight))
    # Rounding leaves a score of about this size where the likelihood is flat, or rises without end.
    noise = 1e-9 * spread * (rows.weight @ rows.y[:, 1])
    for reach in np.array([2, 8, 32]) / max(spread, abs(x).max() / 10):
        if score(-reach) > noise and score(reach) < -noise:
            slope, step = optimize.brentq(score, -reach, reach, xtol=1e-9 / spread), 1e-4 / spread
            information = (score(slope - step) - score(slope + step)) / (2 * step)
            return Estimate(slope, residuals(slope) / information)
    return rows.undefined()


def _score_residuals(exposure: _Exposure, x: Floats, eta: Floats, weight: Floats, efron: bool) -> Floats:
    relative = np.exp(eta - eta.max())
    mass, events = weight * relative, exposure.failing(weight)
    failing = exposure.failing(mass)
    at_risk = np.maximum(exposure.at_risk(mass), failing)
    hazard, spared = events / at_risk, np.zeros(exposure.count)
    if efron:  # The rows that fail at a time are spared a part of its hazard.
        sets = RiskSets(np.arange(exposure.count, dtype=float), events, np.log(at_risk), failing / at_risk)
        tied = (events > 1) & (sets.share > 1e-7)
        hazard = np.where(tied, np.diff(np.exp(sets.log_cumulative_hazard(True)), prepend=0), hazard)
        spared = tied * (at_risk * hazard - events) / failing
    centre = (exposure.at_risk(mass * x) * hazard - exposure.failing(mass * x) * spared) / events
    met, met_centre = (
        exposure.accumulated(hazard * f) - exposure.at_failure(spared * f) for f in (1, centre)
    )
    return np.asarray(exposure.failed * x - exposure.at_failure(centre) - relative * (x * met - met_centre))
