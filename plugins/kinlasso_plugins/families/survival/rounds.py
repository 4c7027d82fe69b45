"""Rounds for Cox's partial likelihood, and the coarse baseline hazard that a site sends."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

import numpy as np

from kinlasso.plugin import (
    Approximation,
    Baselines,
    Cohort,
    Family,
    Floats,
    Isolates,
    Likelihood,
    Quadratic,
    Rounds,
    Sample,
    StoredFamily,
    Tasks,
    losses,
)
from kinlasso_plugins.families.rounds.mixture import with_working_response
from kinlasso_plugins.families.rounds.row_loss import RowLoss
from kinlasso_plugins.families.rounds.slices import OwnFit, Slices, fit_ridge
from kinlasso_plugins.families.survival.risk_sets import RiskSets
from kinlasso_plugins.losses import Poisson

_MOST_TIMES = 50
_LONGEST_STEP = 4.0
"""Newton's method can cycle with longer steps of a row's linear predictor."""
_EVENTS = RowLoss(Poisson(), StoredFamily("poisson", "count", "log"))
"""Given the baseline hazard, a slice's events have Poisson's likelihood."""


@dataclass(eq=False)
class CoxRounds(Rounds):
    """Newton's method on each task's partial likelihood, with the loss's rule for ties."""

    family: Family

    @classmethod
    def of(cls, family: Family) -> "CoxRounds | None":
        """Return a family's rounds, or None if its loss is not the partial likelihood that it declares."""
        y, eta = np.c_[[1.0, 1, 2, 3], [1, 1, 0, 1]], np.array([0.3, -0.5, 0.9, 0.1])
        expected = family.likelihood(y, np.ones(4), np.zeros(4), True).around(eta).residual
        return cls(family) if np.allclose(_derivatives(family, y, eta, np.ones(4))[0], expected) else None

    def is_ambiguous(self, y: Floats) -> bool:
        times = y[y[:, 1] > 0, 0]
        return self.family.stored.efron_ties and len(np.unique(times)) < len(times)

    def residuals(self, rows: Cohort) -> Floats:
        return self._likelihood(rows).around(np.zeros(len(rows))).residual

    def required_sums(self, rows: Cohort) -> Floats | None:
        return self._own_fit(rows).exposure if rows.outcome.any() else rows.weight * np.exp(rows.offset)

    def approximate(
        self, rows: Cohort, values: Floats, coef: Floats, min_count: int, isolates: Isolates
    ) -> Approximation:
        end = _follow_up(rows, min_count)
        if not rows.outcome.any():
            return Approximation(
                Sample.of(np.zeros((len(rows), len(coef) + 2)), rows.outcome), 0.0, None, end
            )
        if min_count == 1:
            found = self._exact(rows, values, values @ coef)
            score, level = values @ coef - found.working.mean[-1], 0.0
        else:
            slices = Slices.safe(rows, _EVENTS, self._own_fit(rows), min_count, isolates)
            found = slices.mixture(values).approximate(coef, self._deviance(rows, np.zeros(len(rows))))
            score, level = slices.fit.score, found.working.mean[-1]
        times, hazard = self._coarse_hazard(rows, score + rows.offset, min_count)
        return found._replace(baseline=np.array([times, np.log(hazard) + level]), follow_up=end)

    def baseline(self, tasks: Sequence[Approximation], coef: Floats) -> Floats:
        """Move each hazard from its task's mean row to x = 0, and average their steps by events."""
        end = max(own.follow_up or 0.0 for own in tasks)
        sent = [(own.baseline, own.working) for own in tasks if own.baseline is not None]
        if not sent:
            return Baselines.ended(np.empty((2, 0)), end)
        times = np.unique(np.concatenate([hazard[0] for hazard, _ in sent]))
        levels = np.array([Baselines.at(hazard, times) - sums.mean[:-2] @ coef for hazard, sums in sent])
        # A task counts only until its last point, past which it knows nothing.
        weight = np.array([sums.mass * (times <= hazard[0].max()) for hazard, sums in sent])
        top = levels.max()
        steps = np.average(np.diff(np.exp(levels - top), prepend=0), 0, weight)
        return Baselines.ended(np.array([times, np.log(steps.cumsum()) + top]), end)

    def _likelihood(self, rows: Cohort) -> Likelihood:
        return self.family.likelihood(rows.y, rows.weight, rows.offset, True)

    def _own_fit(self, rows: Cohort) -> OwnFit:
        around = self._likelihood(rows).around
        score, *dispersions = fit_ridge(rows, around, None)
        at = around(score)
        exposure = at.curvature.clip(0) / np.exp(score)
        return OwnFit(rows.outcome, score, at.residual, at.curvature, exposure, *dispersions)

    def _deviance(self, rows: Cohort, eta: Floats) -> float:
        risk_sets = RiskSets.of(rows.y, eta + rows.offset, rows.weight)
        levels = risk_sets.levels(self.family.stored.efron_ties)
        return float(2 * (risk_sets.events @ levels - (rows.weight * rows.outcome) @ (eta + rows.offset)))

    def _exact(self, rows: Cohort, values: Floats, eta: Floats) -> Approximation:
        """Return moments that have the partial likelihood's score, and its information with any damping."""
        at, columns = self._likelihood(rows).around(eta), np.column_stack([values, eta, eta])
        mean = columns[0] + at.curvature @ (columns - columns[0]) / at.curvature.sum()
        columns = columns - mean
        # For rows that count several events, the loss has Efron's rule exactly, and the likelihood nearly.
        residuals, curvature = _derivatives(self.family, rows.y, eta + rows.offset, rows.weight)
        damping = _damping(values - mean[:-2], at, residuals, curvature)
        information = columns.T @ (at.information(columns) + damping[:, None] * columns)
        scatter = with_working_response(information, residuals @ columns)
        return Approximation(Sample(len(rows), at.curvature.sum(), mean, scatter), self._deviance(rows, eta))

    def _coarse_hazard(self, rows: Cohort, eta: Floats, min_count: int) -> tuple[Floats, Floats]:
        """Return times and cumulative hazards, none of which is one person's.

        Each point is the mean over the consecutive events of at least `min_count` people. With fewer such
        people in all, the hazard is taken as constant.
        """
        failed = rows.outcome > 0
        if rows.count(failed) < min_count:
            at_risk = rows.y[:, 0] - (rows.y[:, 2] if rows.y.shape[1] > 2 else 0)
            times = np.linspace(0, _follow_up(rows, min_count), 11)[1:]
            return times, times * (rows.weight @ failed) / ((rows.weight * at_risk) @ np.exp(eta))
        risk_sets = RiskSets.of(rows.y, eta, rows.weight)
        curve = np.array(
            [risk_sets.times, np.exp(risk_sets.log_cumulative_hazard(self.family.stored.efron_ties))]
        )
        tie = np.searchsorted(risk_sets.times, rows.y[failed, 0])
        least = max(min_count, int(rows.count(failed)) // _MOST_TIMES + 1)
        by_time = np.split(rows.person[failed], np.flatnonzero(np.diff(tie)) + 1)
        ends, people = list[int](), set[int]()
        for end, own in zip(np.bincount(tie).cumsum().tolist(), by_time, strict=True):
            people.update(own.tolist())
            if len(people) >= least:
                ends, people = [*ends, end], set()
        times, hazard = np.array([curve[:, own].mean(axis=1) for own in np.split(tie, ends[:-1])]).T
        # A step halfway to each point keeps the curve level with the true one.
        if len(times) < curve.shape[1]:
            times[1:] = (times[1:] + times[:-1]) / 2
        return times, hazard


def _derivatives(family: Family, y: Floats, eta: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return minus the gradient of the family's loss, and the diagonal of its Hessian."""
    n = len(y)
    task = Tasks(np.empty((n, 0)), np.arange(n), np.array([0, n]), y, weight, np.zeros((1, n)), np.arange(1))
    found = losses(family.loss, task, eta[None])
    return -found.gradient[0], found.curvature[0]


def _damping(X: Floats, at: Quadratic, residuals: Floats, curvature: Floats) -> Floats:
    """Return the curvature to add to the rows that the task's own Newton step would move too far.

    An early event, or a row that fills its risk sets, has a residual but hardly any curvature. On a rare
    feature, the rounds would then diverge. Damping changes their path, and not their limit.
    """
    X = X / np.linalg.norm(X, axis=0).clip(1e-300)
    lacking = (abs(residuals) / _LONGEST_STEP - curvature).clip(0)
    # A trace of damping keeps a direction without any curvature from passing for one without a step.
    information = X.T @ (at.information(X) + 1e-6 * lacking[:, None] * X)
    step = X @ np.linalg.lstsq(information, residuals @ X, rcond=None)[0]
    return np.where(abs(step) > _LONGEST_STEP, lacking, 0)


def _follow_up(rows: Cohort, min_count: int) -> float:
    """Return the mean of the last times of the `min_count` people who were followed longest, rounded up."""
    last = np.unique(rows.person[::-1], return_index=True)[1]
    mean = np.sort(rows.y[::-1, 0][last])[-min_count:].mean()
    return float(Context(2, ROUND_CEILING).create_decimal(f"{mean:.9g}"))
