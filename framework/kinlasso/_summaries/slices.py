"""A task's rows in a few slices, whose means are all that a coordinator's model ever meets.

A model that the coordinator sends could weigh one row and no other, and the difference of two exact scores
can be one row too. So the rows are cut into slices along a risk score of the site's own, which is the same in
every round, and all rounds together can tell no more than that score and the slices' means.

For counts, a row weighs its exposure. For survival, that is its cumulative hazard under the site's own fit.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._summaries.cohort import Cohort
from kinlasso._summaries.expansion import with_finite_intercept
from kinlasso._summaries.mixture import Mixture
from kinlasso._summaries.moments import Moments
from kinlasso._summaries.terms import Terms

LEAST_PEOPLE = 10
"""No slice has fewer people than this, nor than `min_count`."""
_CUTS = 12
_NEGLIGIBLE = 0.01
"""A risk score with a smaller range is taken as 0."""
_MOST_STEPS, _LONGEST_STEP = 50, 3.0


@dataclass(frozen=True, eq=False)
class Slices:
    rows: Cohort
    score: Floats
    """The linear predictor of the site's own fit, without the offset."""
    leverage: Floats
    anchored: bool = False
    """Whether the mixture has the exact score at the site's own fit, which takes one more sum of rows."""
    cuts: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, rows: Cohort) -> Self:
        """Return one slice of all rows."""
        return cls(rows, *_own_fit(rows))

    def cut(self, min_count: int) -> Self:
        """Cut at quantiles and at even steps, and join each slice that is too small to its neighbour."""
        risk, shares = self._risk, np.linspace(0, 1, _CUTS + 1)[1:-1]
        ends = np.r_[np.quantile(risk, shares), risk.min() + shares * np.ptp(risk)]
        distinct = np.unique(risk)
        found = replace(self, cuts=distinct[np.unique(np.searchsorted(distinct, ends))])
        while len(found.cuts) and (small := found.too_small(min_count)).any():
            middle = len(found.cuts) / 2
            outermost = int(max(np.flatnonzero(small), key=lambda number: abs(number - middle)))
            found = found.without(outermost - (outermost > middle))
        return found

    def without(self, cut: int) -> Self:
        return replace(self, cuts=np.delete(self.cuts, cut))

    @cached_property
    def _risk(self) -> Floats:
        """The score by which rows are sliced. It is rounded so that equal rows stay together."""
        return (self.score if self.rows.counts else self.score + self.rows.offset).round(8)

    @cached_property
    def _number(self) -> Ints:
        return np.searchsorted(self.cuts, self._risk, "right")

    @cached_property
    def _inside(self) -> Bools:
        """Whether each row is in each slice."""
        return np.equal.outer(self._number, np.arange(len(self.cuts) + 1))

    @cached_property
    def exposure(self) -> Floats:
        """Each row's weight in the mean of its slice."""
        rows = self.rows
        if not rows.counts:
            return rows.weight
        if rows.kind == "survival" and rows.informative:
            fitted = rows.likelihood.around(self.score).curvature.clip(0)
        else:
            fitted = rows.weight * np.exp(rows.offset + self.score)
        return np.asarray(fitted if self.anchored else fitted / np.exp(self.score))

    @property
    def summed(self) -> Floats:
        """The vector whose product with the rows the mixture holds, even without any cut."""
        return self._fitted if self.anchored else self.exposure

    @property
    def _y(self) -> Floats:
        rows = self.rows
        return rows.outcome if rows.kind == "survival" else with_finite_intercept(rows.counts, rows.outcome)

    @cached_property
    def _fitted(self) -> Floats:
        """Each row's weight times its mean under the site's own fit."""
        rows = self.rows
        return rows.weight * self._y - (
            rows.likelihood.around(self.score).residual if rows.informative else 0
        )

    def vectors(self) -> Floats:
        """Return the vectors whose products with the rows the slices add, as rows × cuts × 2."""
        above = self._risk[:, None] >= self.cuts
        return np.asarray(above[..., None] * np.c_[self.rows.weight, self.exposure][:, None])

    def too_small(self, min_count: int) -> Bools:
        """Mark the slices that have few people, or whose weight a few people hold."""
        small = self.rows.count(self._inside) < max(min_count, LEAST_PEOPLE)
        for weight in self.rows.weight, self.exposure:
            own = self.rows.by_person(self._inside * weight[:, None])
            small |= own.sum(axis=0) ** 2 <= min_count * (own**2).sum(axis=0)
        return small

    def mixture(self, terms: Terms, values: Floats) -> Mixture:
        """Reduce the slices, given the rows' values of some terms."""
        rows = self.rows
        y = self._y
        columns = np.column_stack([values, y, rows.offset * (not rows.counts)])
        weighted, exposed = (
            Moments.of(terms, [""], len(self.cuts) + 1, self._number, columns, weight)
            for weight in (rows.weight, self.exposure)
        )
        origin, masses, means = exposed.mean[0, 0], exposed.mass[0], exposed.mean[0]
        covariance = weighted.scatter[0].sum(axis=0) / rows.weight.sum()
        inside = self._inside
        if self.anchored and rows.counts:  # Find the distributions that the score would tilt into these.
            apart = self.score - inside @ ((rows.weight * self.score) @ inside / weighted.mass[0])
            shares = rows.weight * apart / rows.weight.sum()
            means = means - shares @ (columns - origin)
            masses = masses * np.exp(shares @ apart / 2 - (self.exposure * self.score) @ inside / masses)
        found = Mixture(
            rows.counts,
            len(y),
            origin,
            masses,
            self._fitted @ inside,
            means - origin,
            covariance,
            float(rows.weight @ y),
            (rows.weight * y) @ (columns - origin),
            _dispersion(rows, self.score, self.leverage),
            _dispersion(rows, 0 * y, 0 * y),
        )
        if not self.anchored or rows.counts:
            return found
        X = values - values[0]
        X -= X.mean(axis=0)
        scale = np.linalg.norm(X, axis=0).clip(1e-300)
        coef = (
            np.linalg.lstsq(X / scale, self.score - self.score.mean(), rcond=None)[0] / scale * X.any(axis=0)
        )
        return found.with_score((rows.weight * y - self._fitted) @ X, coef)


def _own_fit(rows: Cohort) -> tuple[Floats, Floats]:
    """Return a ridge fit's linear predictor and leverages. Its penalty maximises the evidence (MacKay)."""
    X, score = rows.filled(), np.zeros(len(rows.y))
    X = X[:, X.any(axis=0)]
    if not (X.size and rows.informative):
        return score, score
    X /= X.std(axis=0)
    likelihood, unit = rows.likelihood, rows.weight.mean()
    coef, penalty = np.zeros(X.shape[1]), unit * X.shape[1]
    for _ in range(_MOST_STEPS):
        at = likelihood.around(score)
        values, vectors = np.linalg.eigh(X.T @ at.information(X))
        values = values.clip(0)
        step = vectors @ ((at.residual @ X - penalty * coef) @ vectors / (values + penalty))
        coef += step / max(abs(X @ step).max() / _LONGEST_STEP, 1)
        before, score = score, X @ coef
        leverage = at.curvature * ((at.centred(X) @ vectors) ** 2 @ (1 / (values + penalty)))
        leverage += at.curvature / at.curvature.sum()
        if abs(score - before).max() < 1e-4:
            break
        noise = max(_dispersion(rows, score, leverage), min(unit, 1))
        dof = (values / (values + penalty)).sum()
        penalty = np.clip(noise * dof / max(coef @ coef, 1e-12), 0.1 * noise, 1e8 * noise)
    return score * (np.ptp(score) > _NEGLIGIBLE), leverage


def _dispersion(rows: Cohort, score: Floats, leverage: Floats) -> float:
    """Return the variance of the score over the information. Only counts and proportions can tell it."""
    if rows.kind not in ("count", "proportion") or not rows.informative:
        return float(rows.weight.mean())
    at = rows.likelihood.around(score)
    return float((at.residual**2 / (1 - leverage).clip(0.05)).sum() / at.curvature.sum())
