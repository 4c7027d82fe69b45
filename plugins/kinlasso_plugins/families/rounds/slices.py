"""A task's rows in a few slices, whose means are all that a coordinator's model ever meets.

A model that the coordinator sends could weigh one row and no other, and the difference of two exact scores
can be one row too. So the rows are cut into slices along a risk score of the site's own, which is the same in
every round, and all rounds together can tell no more than that score and the slices' means.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from kinlasso.plugin import Bools, Cohort, Floats, Isolates, Quadratic, Sample
from kinlasso_plugins.families.rounds.mixture import Mixture
from kinlasso_plugins.families.rounds.row_loss import RowLoss

LEAST_PEOPLE = 10
"""No slice has fewer people than this, nor than `min_count`."""
_CUTS = 12
_NEGLIGIBLE = 0.01
"""A risk score with a smaller range is taken as 0."""
_MOST_STEPS, _LONGEST_STEP = 50, 3.0


class OwnFit(NamedTuple):
    """Each array has a number for each row."""

    y: Floats
    """The outcome, smoothed if the intercept would be infinite."""
    score: Floats
    """The linear predictor, without the offset and the intercept."""
    residual: Floats
    """The gradient of the log likelihood there."""
    fitted: Floats
    """The weight times the fitted mean."""
    exposure: Floats | None
    """If the mean is a rate, what it multiplies: for survival, the cumulative baseline hazard."""
    dispersion: float
    null_dispersion: float
    """The dispersion about the intercept alone, which includes what the features would explain."""


def fit_ridge(
    rows: Cohort, around: Callable[[Floats], Quadratic], least_dispersion: float | None
) -> tuple[Floats, float, float]:
    """Return the score, and the dispersion with and without it. MacKay's evidence sets the penalty."""
    X, score, unit = rows.centred, np.zeros(len(rows)), float(rows.weight.mean())

    def dispersion(score: Floats, leverage: Floats) -> float:
        if least_dispersion is None:
            return unit
        at = around(score)
        return float((at.residual**2 / (1 - leverage).clip(0.05)).sum() / at.curvature.sum())

    X, null = X[:, X.any(axis=0)], dispersion(score, score)
    if not X.size:
        return score, null, null
    X /= X.std(axis=0)
    coef, penalty = np.zeros(X.shape[1]), unit * X.shape[1]
    for _ in range(_MOST_STEPS):
        at = around(score)
        values, vectors = np.linalg.eigh(X.T @ at.information(X))
        values = values.clip(0)
        step = vectors @ ((at.residual @ X - penalty * coef) @ vectors / (values + penalty))
        coef += step / max(abs(X @ step).max() / _LONGEST_STEP, 1)
        before, score = score, X @ coef
        leverage = at.curvature * ((at.centred(X) @ vectors) ** 2 @ (1 / (values + penalty)))
        leverage += at.curvature / at.curvature.sum()
        if abs(score - before).max() < 1e-4:
            break
        noise = max(dispersion(score, leverage), min(unit, 1) * (least_dispersion or 0))
        dof = (values / (values + penalty)).sum()
        penalty = np.clip(noise * dof / max(coef @ coef, 1e-12), 0.1 * noise, 1e8 * noise)
    score = score * (np.ptp(score) > _NEGLIGIBLE)
    return score, dispersion(score, leverage), null


@dataclass(frozen=True, eq=False)
class Slices:
    """A task's rows, cut along the score of its own fit."""

    rows: Cohort
    loss: RowLoss
    fit: OwnFit
    anchored: bool
    """Whether the mixture has the exact score at the site's own fit, which takes one more sum of rows."""
    cuts: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def safe(cls, rows: Cohort, loss: RowLoss, fit: OwnFit, min_count: int, isolates: Isolates) -> Self:
        """Anchor and cut the rows as far as that singles out no one."""
        found = cls(rows, loss, fit, anchored=True)
        # Under any other link, the anchor is among the required sums, which the site has already passed.
        if loss.is_canonical and (found._too_small(min_count).any() or isolates(found._vectors) is not None):
            found = replace(found, anchored=False)
        found = found._cut(min_count)
        while len(found.cuts) and (vector := isolates(found._vectors)) is not None:
            found = found._without(max(vector - 1, 0) // 2)
        return found

    def mixture(self, values: Floats) -> Mixture:
        """Reduce the slices, given the rows' filled features."""
        rows, fit, inside = self.rows, self.fit, self._inside
        columns = np.column_stack([values, rows.offset * (fit.exposure is None)])
        exposed = [Sample.of(columns[own], self._mass[own]) for own in inside.T]
        origin, masses = exposed[0].mean, np.array([own.mass for own in exposed])
        means, columns = np.array([own.mean for own in exposed]) - origin, columns - origin
        within = sum(Sample.of(columns[own], rows.weight[own]).scatter for own in inside.T)
        if self.anchored and fit.exposure is not None:
            # These are the distributions that the score would tilt into the slices.
            apart = fit.score - inside @ ((rows.weight * fit.score) @ inside / (rows.weight @ inside))
            shares = rows.weight * apart / rows.weight.sum()
            means = means - shares @ columns
            masses = masses * np.exp(shares @ apart / 2 - (self._mass * fit.score) @ inside / masses)
        fitted = fit.fitted @ inside
        found = Mixture(
            self.loss,
            len(rows),
            origin,
            masses,
            (fitted / masses).clip(0, 1 if self.loss.is_bounded else np.inf),
            means,
            within / rows.weight.sum(),
            (rows.weight * fit.y) @ columns - fitted @ means,
            fit.dispersion,
            fit.null_dispersion,
        )
        return self._with_exact_score(found, values) if self.anchored and fit.exposure is None else found

    def _with_exact_score(self, mixture: Mixture, values: Floats) -> Mixture:
        X, score = values - values[0], self.fit.score
        X -= X.mean(axis=0)
        scale = np.linalg.norm(X, axis=0).clip(1e-300)
        coef = np.linalg.lstsq(X / scale, score - score.mean(), rcond=None)[0] / scale * X.any(axis=0)
        return mixture.with_score(self.fit.residual @ X, coef)

    def _cut(self, min_count: int) -> Self:
        """Cut at quantiles and at even steps, and join each slice that is too small to its neighbour."""
        risk, shares = self._risk, np.linspace(0, 1, _CUTS + 1)[1:-1]
        ends = np.r_[np.quantile(risk, shares), risk.min() + shares * np.ptp(risk)]
        distinct = np.unique(risk)
        found = replace(self, cuts=distinct[np.unique(np.searchsorted(distinct, ends))])
        while len(found.cuts) and (small := found._too_small(min_count)).any():
            middle = len(found.cuts) / 2
            outermost = int(max(np.flatnonzero(small), key=lambda number: abs(number - middle)))
            found = found._without(outermost - (outermost > middle))
        return found

    def _without(self, cut: int) -> Self:
        return replace(self, cuts=np.delete(self.cuts, cut))

    def _too_small(self, min_count: int) -> Bools:
        """Mark the slices that have few people, or whose weight a few people hold."""
        small = self.rows.count(self._inside) < max(min_count, LEAST_PEOPLE)
        for weight in self.rows.weight, self._mass:
            own = self.rows.members @ (self._inside * weight[:, None])
            small |= own.sum(axis=0) ** 2 <= min_count * (own**2).sum(axis=0)
        return small

    @cached_property
    def _risk(self) -> Floats:
        """The score by which rows are sliced. It is rounded so that equal rows stay together."""
        return (self.fit.score + self.rows.offset * (self.fit.exposure is None)).round(8)

    @cached_property
    def _inside(self) -> Bools:
        """Whether each row is in each slice."""
        return np.equal.outer(np.searchsorted(self.cuts, self._risk, "right"), np.arange(len(self.cuts) + 1))

    @cached_property
    def _mass(self) -> Floats:
        """Each row's weight in the mean of its slice."""
        if self.fit.exposure is None:
            return self.rows.weight
        return self.fit.exposure * np.exp(self.fit.score) if self.anchored else self.fit.exposure

    @property
    def _vectors(self) -> Floats:
        """The vectors whose products with the rows the mixture holds: one, and two more for each cut."""
        whole = self.fit.residual if self.anchored and self.fit.exposure is None else self._mass
        above = (self._risk[:, None] >= self.cuts)[..., None] * np.c_[self.rows.weight, self._mass][:, None]
        return np.column_stack([whole, above.reshape(len(whole), -1)])
