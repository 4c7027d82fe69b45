"""The likelihood of slices of rows, each taken as normal with its own mean and the pooled covariance."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from kinlasso.plugin import Approximation, Floats, Sample
from kinlasso_plugins.families.rounds.row_loss import RowLoss

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_TINY = 1e-12


class _Derivatives(NamedTuple):
    """These are at the best intercept. The mean and the information are under the curvature."""

    loss: float
    intercept: float
    score: Floats
    mass: float
    mean: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture holds no row. Its columns are the features, and any offset that the masses do not include.

    Its loss is that of each slice's points against the slice's outcome, less `tilt` times the coefficients.
    Under a canonical link, the tilt makes up exactly for the outcomes' variation within the slices.
    """

    loss: RowLoss
    rows: int
    origin: Floats
    """The point from which the means are measured."""
    masses: Floats
    outcomes: Floats
    """Each slice's mean under the site's own fit."""
    means: Floats
    covariance: Floats
    tilt: Floats
    dispersion: float
    null_dispersion: float

    def with_score(self, score: Floats, coef: Floats) -> Self:
        """Tilt the loss, so that the features have a given score at some coefficients."""
        return replace(self, tilt=self.tilt + np.r_[score - self._derivatives(coef).score[:-1], 0])

    def approximate(self, coef: Floats, null_deviance: float) -> Approximation:
        at = self._derivatives(coef)
        mean, score = at.mean[:-1], at.score[:-1]
        features = Sample(self.rows, at.mass, self.origin[:-1] + mean, at.information[:-1, :-1])
        gain, rank = features.explained(score)
        deviance = max(null_deviance + 2 * (at.loss - self._derivatives(0 * coef).loss), 0)
        # Rows can be better separated than normal ones, whose deviance would then fall without end.
        if gain > deviance:
            score, gain = score * deviance / gain, deviance**2 / gain
        columns = np.column_stack([np.eye(len(coef)), coef, coef])
        scatter = with_working_response(columns.T @ features.scatter @ columns, score @ columns)
        dispersion = self.dispersion if coef.any() else self.null_dispersion
        scatter[-2, -2] += gain + dispersion * max(self.rows - 1 - rank, 0)
        level = at.intercept + mean @ coef - self.origin[-1]
        return Approximation(
            Sample(self.rows, at.mass, np.r_[features.mean, level, level], scatter), deviance
        )

    def _derivatives(self, coef: Floats) -> _Derivatives:
        """Integrate along the linear predictor by Gauss–Hermite quadrature, and across it exactly."""
        coef = np.r_[coef, 1]
        spread = np.sqrt(max(float(coef @ self.covariance @ coef), 0))
        along = self.covariance @ coef / spread if spread > 1e-6 else 0 * coef
        points = (self.means[:, None] + _NODES[:, None] * along).reshape(-1, len(coef))
        weight = np.outer(self.masses, _WEIGHTS / _WEIGHTS.sum()).ravel()
        y = np.repeat(self.outcomes, len(_NODES))
        intercept = self.loss.best_intercept(y, points @ coef, weight)
        eta = points @ coef + intercept
        value, slope, curvature = self.loss.at(y, eta)
        curvature = weight * curvature.clip(_TINY * min(y.max(), 1)) * self._damping(eta)
        mean = curvature @ points / (mass := float(curvature.sum()))
        information = ((points - mean).T * curvature) @ (points - mean)
        return _Derivatives(
            float(weight @ value - self.tilt @ coef),
            intercept,
            self.tilt - (weight * slope) @ points,
            mass,
            mean,
            information + mass * (self.covariance - np.outer(along, along)),
        )

    def _damping(self, eta: Floats) -> Floats:
        """Return the factor by which each point's curvature must rise, lest a step overshoot the own fit.

        That is the slope of the chord between its slice's two fitted means, over the slope of the tangent.
        """
        means = self.loss.mean(eta).reshape(-1, len(_NODES)) @ _WEIGHTS / _WEIGHTS.sum()
        top = 1 - _TINY if self.loss.is_bounded else np.inf
        here, there = (self.loss.predictor(own.clip(_TINY, top)) for own in (means, self.outcomes))
        _, slope, tangent = self.loss.at(self.outcomes.clip(_TINY, top), here)
        apart = (here - there) * tangent
        ratio = np.divide(
            slope, apart, out=np.ones_like(apart), where=(abs(here - there) > 1e-6) & (tangent > 0)
        )
        return np.repeat(ratio.clip(1), len(_NODES))


def with_working_response(information: Floats, score: Floats) -> Floats:
    """Turn the information of (features, η, η) into the scatter of (features, working response, η)."""
    scatter = information.copy()
    scatter[-2] += score
    scatter[:, -2] += score
    return np.asarray((scatter + scatter.T) / 2)
