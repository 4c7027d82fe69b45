"""Rounds for a deviance that is a sum over rows: counts, amounts, proportions and two classes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from kinlasso.plugin import (
    Approximation,
    Cohort,
    Family,
    Floats,
    Isolates,
    Quadratic,
    Rounds,
    Sample,
    traits,
)
from kinlasso_plugins.families.rounds.row_loss import RowLoss
from kinlasso_plugins.families.rounds.slices import OwnFit, Slices, fit_ridge

_LEAST_CURVATURE = 1e-5
"""No row's curvature is taken as less, as in glmnet, so that its working response stays finite."""
_FREE_DISPERSION = 1e-9
"""Amounts have a unit, and so no natural least dispersion."""


@dataclass(eq=False)
class RowRounds(Rounds):
    """Fisher's scoring, with the derivatives of the family's own loss."""

    loss: RowLoss
    is_bounded: bool
    least_dispersion: float | None

    @classmethod
    def of(cls, family: Family) -> "RowRounds | None":
        """Return a family's rounds, or None if its loss depends on more of y than sums."""
        loss = RowLoss(family.loss, family.stored)
        if not (traits(family.loss).separable and loss.is_deviance):
            return None
        least = None if family.has_classes else _FREE_DISPERSION if family.stored.error else 1.0
        return cls(loss, loss.is_bounded, least)

    def is_ambiguous(self, y: Floats) -> bool:
        if not (self.loss.is_canonical and self.loss.link.has_usual_link):
            return True
        could_be_classes = len(np.unique(y)) <= 2 and not (y % 1).any()
        if self.loss.is_poisson:
            return bool(could_be_classes or y.max() <= 1)
        return could_be_classes and self.least_dispersion is not None

    def residuals(self, rows: Cohort) -> Floats:
        return self._around(rows, np.zeros(len(rows))).residual

    def required_sums(self, rows: Cohort) -> Floats | None:
        if self.loss.is_poisson:
            return rows.weight * np.exp(rows.offset)
        return None if self.loss.is_canonical else self._own_fit(rows).residual

    def approximate(
        self, rows: Cohort, values: Floats, coef: Floats, min_count: int, isolates: Isolates
    ) -> Approximation:
        if min_count == 1:
            return self._exact(rows, values, values @ coef)
        slices = Slices.safe(rows, self.loss, self._own_fit(rows), min_count, isolates)
        null = self._exact(rows, values[:, :0], np.zeros(len(rows)))
        return slices.mixture(values).approximate(coef, null.deviance)

    def start(self, mean: Floats) -> Floats:
        return self.loss.predictor(mean)

    def steps(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        half, slope, curvature = self.loss.at(y, eta)
        if not self.loss.is_canonical:
            curvature = self.loss.information(eta)
        # The quadratic must promise no row less than no deviance. Otherwise a badly fitted row passes for a
        # strong signal, and the rounds diverge. This changes their path, and not their limit.
        least = np.divide(slope**2, 2 * half, out=np.zeros_like(half), where=half > 1e-9 * (1 + y))
        curvature = np.maximum(curvature, least).clip(_LEAST_CURVATURE)
        return -slope / curvature, curvature, 2 * half

    def _exact(self, rows: Cohort, values: Floats, eta: Floats) -> Approximation:
        y = self._smoothed(rows)
        eta = eta + self.loss.best_intercept(y, eta + rows.offset, rows.weight)
        step, curvature, deviance = self.steps(y, eta + rows.offset)
        working = Sample.of(np.column_stack([values, eta + step, eta]), rows.weight * curvature)
        return Approximation(working, float(rows.weight @ deviance))

    def _own_fit(self, rows: Cohort) -> OwnFit:
        exposure = rows.weight * np.exp(rows.offset) if self.loss.is_poisson else None
        if not self.is_informative(rows.outcome.mean()):
            y, nothing, unit = self._smoothed(rows), np.zeros(len(rows)), float(rows.weight.mean())
            return OwnFit(y, nothing, nothing, rows.weight * y, exposure, unit, unit)
        score, *dispersions = fit_ridge(rows, partial(self._around, rows), self.least_dispersion)
        fitted = rows.weight * self.loss.mean(self._with_intercept(rows, score))
        return OwnFit(rows.outcome, score, self._around(rows, score).residual, fitted, exposure, *dispersions)

    def _around(self, rows: Cohort, score: Floats) -> Quadratic:
        eta = self._with_intercept(rows, score)
        slope = self.loss.at(rows.outcome, eta)[1]
        return Quadratic(-rows.weight * slope, rows.weight * self.loss.information(eta))

    def _with_intercept(self, rows: Cohort, score: Floats) -> Floats:
        eta = score + rows.offset
        return eta + self.loss.best_intercept(rows.outcome, eta, rows.weight)

    def _smoothed(self, rows: Cohort) -> Floats:
        """Give half an event to a task that has none, and take half from one that has nothing else."""
        y = rows.outcome
        return y if self.is_informative(y.mean()) else y + (0.5 - y) / (len(y) + 1)
