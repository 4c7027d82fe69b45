"""A task's part in a round: its likelihood, expanded at the coordinator's coefficients."""

from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._data.tasks import Tasks
from kinlasso._input.arguments import resolve
from kinlasso._interfaces.smooth import losses
from kinlasso._model.risk_sets import RiskSets
from kinlasso._summaries.cohort import Cohort
from kinlasso._summaries.encoding import sample
from kinlasso._summaries.expansion import best_intercept, with_finite_intercept, working_response
from kinlasso._summaries.moments import BASE, RESPONSE, Moments
from kinlasso._summaries.slices import Slices
from kinlasso._summaries.stand_ins import Sample
from kinlasso._summaries.terms import Terms

_MOST_TIMES = 50


class Expanded(NamedTuple):
    working: Sample
    deviance: float
    baseline: Floats | None = None


def expand(
    rows: Cohort, slices: Slices | None, terms: Terms, values: Floats, coef: Floats, min_count: int
) -> Expanded:
    """Expand the likelihood of the slices or, if the site has lifted `min_count`, that of the rows."""
    survival, width = rows.kind == "survival", len(terms) + 2
    if survival and not rows.outcome.any():
        return Expanded(Sample(len(values), 0.0, np.zeros(width), np.zeros((width, width))), 0.0)
    if slices is None:
        eta = values @ coef
        working = _of_risk_sets(rows, values, eta) if survival else _of_rows(rows, terms, values, eta)
        deviance, score, level = _deviance(rows, eta), eta - working.mean[BASE], 0.0
    else:
        working, deviance = slices.mixture(terms, values).expanded(coef, _deviance(rows, 0 * rows.weight))
        score, level = slices.score, working.mean[BASE]
    if not survival:
        return Expanded(working, deviance)
    times, log_hazard = _baseline(rows, score, min_count)
    return Expanded(working, deviance, np.array([times, log_hazard + level]))


def _newton(rows: Cohort, eta: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return η with its best intercept, and each row's step, curvature and deviance there."""
    y = with_finite_intercept(rows.counts, rows.outcome)
    eta = eta + best_intercept(rows.counts, eta + rows.offset, rows.weight, float(rows.weight @ y))
    return eta, *working_response(rows.counts, y, eta + rows.offset)


def _deviance(rows: Cohort, eta: Floats) -> float:
    if rows.kind != "survival":
        return float(rows.weight @ _newton(rows, eta)[-1])
    risk_sets = RiskSets.of(rows.y, eta + rows.offset, rows.weight)
    levels = risk_sets.levels(rows.family == "cox-efron")
    return float(2 * (risk_sets.events @ levels - (rows.weight * rows.outcome) @ (eta + rows.offset)))


def _of_rows(rows: Cohort, terms: Terms, values: Floats, eta: Floats) -> Sample:
    eta, step, curvature, _ = _newton(rows, eta)
    columns, cell = np.column_stack([values, eta + step, eta]), np.zeros(len(eta), np.intp)
    return sample(Moments.of(terms, [""], 1, cell, columns, rows.weight * curvature), 0)


def _of_risk_sets(rows: Cohort, values: Floats, eta: Floats) -> Sample:
    """Return moments that have the partial likelihood's score and information."""
    at, n = rows.likelihood.around(eta), len(eta)
    task = Tasks(
        values,
        np.arange(n),
        np.array([0, n]),
        rows.y,
        rows.weight,
        rows.offset[None],
        np.arange(values.shape[1] + 1),
    )
    # The loss has Efron's rule exactly for rows that count several events, which the likelihood approximates.
    gradient = losses(resolve("loss", rows.family), task, (eta + rows.offset)[None])[1]
    columns = np.column_stack([values, eta, eta])
    mean = columns[0] + at.curvature @ (columns - columns[0]) / at.curvature.sum()
    columns = columns - mean
    scatter, score = columns.T @ at.information(columns), -gradient[0] @ columns
    scatter[RESPONSE] += score
    scatter[:, RESPONSE] += score
    return Sample(len(eta), float(at.curvature.sum()), mean, (scatter + scatter.T) / 2)


def _baseline(rows: Cohort, eta: Floats, min_count: int) -> tuple[Floats, Floats]:
    """Return a coarse baseline, as times and log cumulative hazards.

    Each point is the mean over the consecutive events of at least `min_count` people, so that none is one
    person's. With fewer such people in all, the hazard is taken as constant.
    """
    failed = rows.outcome > 0
    if rows.count(failed) < min_count:
        at_risk = rows.y[:, 0] - (rows.y[:, 2] if rows.y.shape[1] > 2 else 0)
        rate = rows.weight @ failed / ((rows.weight * at_risk) @ np.exp(eta + rows.offset))
        times = np.linspace(0, follow_up(rows, min_count), 11)[1:]
        return times, np.log(rate * times)
    risk_sets = RiskSets.of(rows.y, eta + rows.offset, rows.weight)
    curve = np.array([risk_sets.times, np.exp(risk_sets.log_cumulative_hazard(rows.family == "cox-efron"))])
    tie = np.searchsorted(risk_sets.times, rows.y[failed, 0])
    least = max(min_count, int(rows.count(failed)) // _MOST_TIMES + 1)
    by_time = np.split(rows.person[failed], np.flatnonzero(np.diff(tie)) + 1)
    ends, people = list[int](), set[int]()
    for end, own in zip(np.bincount(tie).cumsum().tolist(), by_time, strict=True):
        people.update(own.tolist())
        if len(people) >= least:
            ends, people = [*ends, end], set()
    times, hazard = np.array([curve[:, own].mean(axis=1) for own in np.split(tie, ends[:-1])]).T
    # A step halfway to each point keeps the curve level with the true one, on average.
    times[1:] = (times[1:] + times[:-1]) / 2 if len(times) < curve.shape[1] else times[1:]
    return times, np.log(hazard)


def follow_up(rows: Cohort, min_count: int) -> float:
    """Return the mean of the last times of the `min_count` people who were followed longest, rounded up."""
    last = np.unique(rows.person[::-1], return_index=True)[1]
    mean = np.sort(rows.y[::-1, 0][last])[-min_count:].mean()
    return float(Context(2, ROUND_CEILING).create_decimal(f"{mean:.9g}"))
