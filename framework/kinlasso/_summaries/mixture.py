"""The likelihood of slices of rows, each taken as normal with its own mean and the pooled covariance."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from kinlasso._data.arrays import Floats
from kinlasso._summaries.expansion import best_intercept
from kinlasso._summaries.moments import RESPONSE
from kinlasso._summaries.stand_ins import Sample, explained

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


class _Derivatives(NamedTuple):
    """These are at the best intercept. The mass, the mean and the information are under the curvature."""

    loss: float
    intercept: float
    score: Floats
    mass: float
    mean: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture holds no row. Its columns are the terms, y, and any offset that the masses do not include."""

    counts: bool
    """Whether the link is the logarithm, and not the logit."""
    rows: int
    origin: Floats
    """The point from which the means and the sums below are measured."""
    masses: Floats
    fitted: Floats
    """Each slice's total of y under the site's own fit."""
    means: Floats
    covariance: Floats
    total: float
    """The weighted sum of y."""
    products: Floats
    """The weighted sums of y times each column."""
    dispersion: float
    null_dispersion: float
    """The dispersion about the intercept alone, which includes what the features would explain."""

    def with_score(self, score: Floats, coef: Floats) -> "Mixture":
        """Shift the products with y, so that the terms have a given score at some coefficients."""
        error = score - self._derivatives(np.r_[coef, 0, 1]).score[:RESPONSE]
        return replace(self, products=self.products + np.r_[error, 0, 0])

    def expanded(self, coef: Floats, null_deviance: float) -> tuple[Sample, float]:
        """Return the working moments at some coefficients, and the deviance there."""
        at = self._derivatives(np.r_[coef, 0, 1])
        mean, score = at.mean[:RESPONSE], at.score[:RESPONSE]
        terms = Sample(
            self.rows, at.mass, self.origin[:RESPONSE] + mean, at.information[:RESPONSE, :RESPONSE]
        )
        gain, rank = explained(terms, score)
        deviance = max(null_deviance + 2 * (at.loss - self._derivatives(np.r_[0 * coef, 0, 1]).loss), 0)
        # Rows can be better separated than normal ones, whose deviance would then fall without end.
        if gain > deviance:
            score, gain = score * deviance / gain, deviance**2 / gain
        columns = np.column_stack([np.eye(len(coef)), coef, coef])
        scatter = columns.T @ terms.scatter @ columns
        scatter[RESPONSE] += score @ columns
        scatter[:, RESPONSE] += score @ columns
        dispersion = self.dispersion if coef.any() else self.null_dispersion
        scatter[RESPONSE, RESPONSE] += gain + dispersion * max(self.rows - 1 - rank, 0)
        level = at.intercept + mean @ coef - self.origin[-1]
        working = Sample(self.rows, at.mass, np.r_[terms.mean, level, level], (scatter + scatter.T) / 2)
        return working, deviance

    def _derivatives(self, coef: Floats) -> _Derivatives:
        """Integrate along the linear predictor by Gauss–Hermite quadrature, and across it exactly."""
        spread = np.sqrt(max(float(coef @ self.covariance @ coef), 0))
        along = self.covariance @ coef / spread if spread > 1e-6 else 0 * coef
        points = (self.means[:, None] + _NODES[:, None] * along).reshape(-1, len(coef))
        weight = np.outer(self.masses, _WEIGHTS / _WEIGHTS.sum()).ravel()
        intercept = best_intercept(self.counts, points @ coef, weight, self.total)
        eta = points @ coef + intercept
        if self.counts:
            cumulant = fitted = variance = np.exp(eta)
        else:
            cumulant, fitted = np.logaddexp(0, eta), special.expit(eta)
            variance = np.maximum(fitted * special.expit(-eta), 1e-12)
        variance = variance * np.repeat(self._damping(weight * fitted), len(_NODES))
        mass = float(weight @ variance)
        mean = (weight * variance) @ points / mass
        information = ((points - mean).T * (weight * variance)) @ (points - mean)
        return _Derivatives(
            float(weight @ cumulant - self.products @ coef - self.total * intercept),
            intercept,
            self.products - (weight * fitted) @ points,
            mass,
            mean,
            information + mass * (self.covariance - np.outer(along, along)),
        )

    def _damping(self, fitted: Floats) -> Floats:
        """Return the factor by which each slice's curvature must rise, lest a step overshoot the own fit.

        That is the slope of the chord between the two fitted means, over the slope of the tangent.
        """
        top = np.inf if self.counts else 1 - 1e-12
        here, there = (
            (own / self.masses).clip(1e-12, top)
            for own in (fitted.reshape(-1, len(_NODES)).sum(axis=1), self.fitted)
        )
        link = np.log if self.counts else special.logit
        apart = link(there) - link(here)
        chord = np.divide(there - here, apart, out=np.zeros_like(apart), where=abs(apart) > 1e-6)
        return np.asarray(np.maximum(chord / (here if self.counts else here * (1 - here)), 1))
