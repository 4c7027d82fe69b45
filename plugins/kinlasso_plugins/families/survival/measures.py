"""The measures of censored outcomes: concordance, calibration and the Brier score."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from kinlasso.plugin import (
    Baselines,
    Bools,
    CalibrationCurve,
    Estimate,
    Floats,
    HeldOut,
    InputError,
    Ints,
    Measures,
    partition,
)
from kinlasso_plugins.families.measures import LEAST_MEAN, log_ratio, ranks, slope
from kinlasso_plugins.families.survival.concordance import concordance
from kinlasso_plugins.families.survival.likelihood import PartialLikelihood
from kinlasso_plugins.families.survival.risk_sets import RiskSets, at_risk

_MOST_NAMED = 5


@dataclass
class SurvivalMeasures(Measures):
    """The measures of a Cox model, whose ties follow Efron's rule or else Breslow's."""

    efron_ties: bool
    error = "deviance"
    level = "rate of events"

    def predictions(self, rows: HeldOut) -> Floats:
        return rows.eta[:, 0]

    def errors(self, rows: HeldOut) -> Floats:
        y, eta, errors = rows.y, rows.eta[:, 0], np.zeros(len(rows.y))
        for own in partition(rows.stratum):
            sets, failed = RiskSets.of(y[own], eta[own], rows.weight[own]), own[y[own, 1] > 0]
            level = sets.levels(self.efron_ties)[np.searchsorted(sets.times, y[failed, 0])]
            errors[failed] = 2 * (level - eta[failed])
        return errors

    def estimates(self, rows: HeldOut, time: float | None) -> dict[str, Estimate]:
        assert time is not None
        return {
            "concordance": concordance(rows),
            **({"brier": _brier(rows, time)} if _start_at_zero(rows) else {}),
            "calibration_intercept": log_ratio(rows, *_observed_and_expected(rows, time, self.efron_ties)),
            "calibration_slope": slope(
                rows, partial(PartialLikelihood, efron_ties=self.efron_ties), rows.stratum
            ),
        }

    def curves(self, rows: HeldOut, time: float | None) -> list[CalibrationCurve]:
        assert time is not None
        followed = rows.select(~np.isnan(risk(rows, time)))
        predicted = risk(followed, time)

        def observed(own: Ints) -> Estimate:
            return _observed_risk(followed.select(own), time)

        return [
            CalibrationCurve(
                f"risk by time {time:g}", followed, predicted, ranks(predicted, LEAST_MEAN), observed
            )
        ]

    def scores(self, rows: HeldOut) -> dict[str, float]:
        return {"concordance": concordance(rows).value}

    def cases(self, rows: HeldOut) -> list[Bools]:
        return [rows.y[:, 1] > 0]

    def horizon(self, rows: HeldOut, time: float | None) -> float:
        """Return the user's time, or else the median time of the events."""
        stop, events = rows.y[:, 0], rows.weight * rows.y[:, 1]
        if time is None and not events.any():
            return float(stop.max())
        if time is None:
            return float(np.quantile(stop, 0.5, weights=events, method="inverted_cdf"))
        if not 0 < time <= stop.max():
            raise InputError(
                f"The time must be above 0, up to the last follow-up at {stop.max():g}, not {time:g}."
            )
        return time

    def describe(self, rows: HeldOut, time: float | None) -> tuple[str, list[str]]:
        assert time is not None
        timed = "Brier score and the {} are" if _start_at_zero(rows) else "{} is"
        is_median = rows.y[:, 1].any() and time == self.horizon(rows, None)
        when = f"{time:g}" + ", the median time of the events" * bool(is_median)
        said = [f"The {timed.format('calibration intercept')} at time {when}."]
        if short := [repr(rows.tasks[t]) for t in np.unique(rows.task[np.isnan(risk(rows, time))])]:
            more = f" and {len(short) - _MOST_NAMED:,} more" if len(short) > _MOST_NAMED else ""
            where = f" in {', '.join(short[:_MOST_NAMED])}{more}" if np.ptp(rows.task) else ""
            said.append(
                f"The model's follow-up ends before then{where}, so it predicts no risk for those rows."
            )
        events = int(rows.y[:, 1].sum())
        return f" with {events:,} event{'s' * (events != 1)}", said


def _start_at_zero(rows: HeldOut) -> bool:
    """Tell whether each row is a person who was followed from time 0, as the Brier score needs."""
    return not rows.y[:, 2:].any()


def _cumulative_hazard(rows: HeldOut, times: Floats | float) -> Floats:
    """Return each row's predicted cumulative hazard, up to and including its own time."""
    times, level = np.broadcast_to(times, len(rows.y)), np.empty(len(rows.y))
    for own in partition(rows.baseline):
        level[own] = Baselines.at(rows.baselines[rows.baseline[own[0]]], times[own])
    return np.asarray(np.exp(np.minimum(level + rows.eta[:, 0], 300)))


def risk(rows: HeldOut, time: float) -> Floats:
    """Return each row's predicted probability of an event by `time`."""
    return np.asarray(-np.expm1(-_cumulative_hazard(rows, time)))


def _observed_and_expected(rows: HeldOut, time: float, efron: bool) -> tuple[Floats, Floats]:
    """Return each row's number of events by `time`, and the hazard that it was predicted to meet.

    Both are 0 in a task whose follow-up at fit ended before that time.
    """
    known = ~np.isnan(risk(rows, time))
    stop, observed = np.minimum(rows.y[:, 0], time), rows.y[:, 1] * (rows.y[:, 0] <= time)
    expected = _cumulative_hazard(rows, stop)
    if efron:  # Tied events are spread over their interval, so each met half of its hazard.
        expected -= observed * (expected - _cumulative_hazard(rows, np.nextafter(stop, -np.inf))) / 2
    if rows.y.shape[1] > 2:
        expected -= _cumulative_hazard(rows, np.minimum(rows.y[:, 2], time))
    return observed * known, np.where(known, expected, 0)


class _KaplanMeier:
    """Each row is at risk at the times `low:high` of `count`, and a row that `failed` did so at its last."""

    def __init__(self, low: Ints, high: Ints, failed: Bools, count: int, weight: Floats) -> None:
        self._low, self._high, self._failed, self._count = low, high, failed, count
        self._at_risk = self.at_risk(weight)
        self._hazard = np.bincount(high[failed] - 1, weight[failed], count) / self._at_risk
        self.curve = np.r_[1, np.cumprod((1 - self._hazard).clip(0))]
        """The share that has not failed, before the first time and then after each."""

    def at_risk(self, values: Floats) -> Floats:
        """Sum, at each time, the values of the rows at risk."""
        ending, starting = (np.bincount(edge, values, self._count + 1) for edge in (self._high, self._low))
        return np.cumsum((ending - starting)[:0:-1])[::-1]

    def influence(self, factor: Floats | float) -> Floats:
        """Return the derivative of −Σ factor·log(1 − hazard) by each row's weight."""
        left = 1 - self._hazard
        step = np.divide(factor, left * self._at_risk, out=np.zeros(self._count), where=left > 1e-12)
        running = np.r_[0, np.cumsum(step * self._hazard)]
        met = running[self._high] - running[self._low]
        return np.asarray(np.r_[0, step][self._high] * self._failed - met)


def _observed_risk(rows: HeldOut, time: float) -> Estimate:
    """Return the Kaplan–Meier estimate of the probability of an event by `time`."""
    failed = (rows.y[:, 1] > 0) & (rows.y[:, 0] <= time)
    times = np.unique(rows.y[failed, 0])
    events = _KaplanMeier(*at_risk(rows.y, times), failed, len(times), rows.weight)
    surviving = events.curve[-1]
    if surviving > 1e-9 and rows.y[:, 0].max() < time:
        return rows.undefined
    return Estimate(1 - surviving, surviving * events.influence(1.0), "logit")


def _brier(rows: HeldOut, time: float) -> Estimate:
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
        censoring = _KaplanMeier(np.zeros_like(high), high, lost[own], len(times), weight)
        if censoring.curve[-1] > 1e-12:
            known[own], terms[own] = 1, terms[own] / censoring.curve[high]
            correction[own] = censoring.influence(censoring.at_risk(weight * terms[own]))
    if not (total := rows.weight @ known):
        return rows.undefined
    value = float(rows.weight @ (known * terms) / total)
    return Estimate(value, known * (terms + correction - value) / total, "log")
