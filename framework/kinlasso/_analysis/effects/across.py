"""The meta-analysis of the tasks' estimates: their mean, whether they differ, and whether they bend."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from kinlasso._analysis.effects.contrasts import Contrasts
from kinlasso._analysis.effects.filled import Filling
from kinlasso._analysis.effects.within import Estimates
from kinlasso._data.arrays import Bools, Floats, Ints


class Mean(NamedTuple):
    """The mean of one feature's effects in the tasks at hand, and in a population of tasks."""

    estimate: float = np.nan
    standard_error: float = np.nan
    df: float = np.nan
    tau: float = np.nan
    population: float = np.nan
    population_error: float = np.nan
    population_df: float = np.nan


@dataclass(frozen=True, eq=False)
class ColumnEstimates:
    """The estimates of a column, a pair or a group: one for each task and feature."""

    task: Ints
    feature: Ints
    estimate: Floats
    covariance: Floats
    steady: Floats
    """The variances by which the estimates are weighed."""
    df: Floats
    size: Floats
    """The number of rows behind each estimate."""
    shared: bool
    """Whether tasks share rows or groups."""

    def means(self) -> tuple[dict[int, Mean], float]:
        """Return each feature's mean, and the p-value of Wald's test that all of them are 0."""
        features = np.unique(self.feature)
        weights, means = np.zeros((len(features), len(self.feature))), {}
        for row, j in zip(weights, features.tolist(), strict=True):
            own = self.feature == j
            row[own], means[j] = self._mean(own)
        estimate, error, df = np.array([mean[:3] for mean in means.values()]).T
        t = estimate / error
        wald = t @ np.linalg.solve(_correlation(weights @ self.covariance @ weights.T), t)
        return means, float(special.fdtrc(len(t), 1 / np.mean(1 / df), max(wald, 0) / len(t)))

    def p_differs(self) -> float:
        """Test that every task has the same effects. For independent tasks, this is Cochran's Q."""
        common = self.feature[:, None] == np.unique(self.feature)
        return _tail(*self._misfit(common, self._widened(common))[1:])

    def p_bends(self, line: Floats) -> float:
        """Test that each task's effects are a multiple of `line`, which has a value for each feature.

        Bonferroni's rule joins the test against a bend that the tasks share with that against any bends.
        """
        lines = (self.task[:, None] == np.unique(self.task)) * line[self.feature, None]
        error = self._widened(lines)
        _, total, df = self._misfit(lines, error)
        # A covariance from residuals goes with the estimates, so as weights it would make false shared bends.
        correlation, precision = _correlation(self.covariance), np.diag(1 / self.steady)
        knots = 1.0 * (self.feature[:, None] == np.unique(self.feature))
        bends = knots - lines @ np.linalg.lstsq(lines.T @ precision @ lines, lines.T @ precision @ knots)[0]
        weights = precision @ linalg.orth(bends, 1e-8)
        score, spread = self.estimate @ weights, error[:, None] * weights
        shared = _tail(score @ np.linalg.solve(spread.T @ correlation @ spread, score), len(score))
        return min(2 * min(shared, _tail(total, df)), 1) if df > len(score) else shared

    def _widened(self, design: Floats) -> Floats:
        """Widen the errors until the departures from a design have the normal's tails, and not Student's."""
        error = np.sqrt(np.diag(self.covariance))
        t = abs(self._misfit(design, error)[0]).clip(1e-3, 30)
        return np.asarray(error * t / -special.ndtri(special.stdtr(self.df, -t)))

    def _misfit(self, design: Floats, error: Floats) -> tuple[Floats, float, int]:
        """Return the standardised residuals of generalised least squares, their χ² and its df."""
        b, design, correlation = self.estimate / error, design / error[:, None], _correlation(self.covariance)
        design /= np.linalg.norm(design, axis=0)
        weighted = np.linalg.solve(correlation, design)
        left = b - design @ np.linalg.lstsq(weighted.T @ design, weighted.T @ b, 1e-12)[0]
        chi2 = float(left @ np.linalg.solve(correlation, left))
        return left, chi2, len(b) - np.linalg.matrix_rank(design)

    def _mean(self, own: Bools) -> tuple[Floats, Mean]:
        """Return the weights and the estimate of the mean of the tasks' effects, each by its share of rows.

        It is that mean of the tasks' best linear predictions under a random-effects model, whose τ² is
        DerSimonian and Laird's. So the weights go from inverse variances, if the tasks agree, to the shares.
        """
        b, covariance, df = self.estimate[own], self.covariance[np.ix_(own, own)], self.df[own]
        variance, shares, between_df = np.diag(covariance), self.size[own] / self.size[own].sum(), len(b) - 1
        if not between_df:
            return shares, Mean(b[0], np.sqrt(variance[0]), df[0])
        fixed = 1 / variance / np.sum(1 / variance)
        excess = fixed @ (b - fixed @ b) ** 2 - (fixed @ variance - fixed @ covariance @ fixed)
        tau2 = max(float(excess) / max(1 - float(fixed @ fixed), 1e-12), 0.0)
        precision = 1 / (self.steady[own] + tau2)
        random, trust = precision / precision.sum(), tau2 * precision
        weights = shares * trust + (1 - shares @ trust) * random

        # Meier's factor allows for weights that come from estimated variances.
        noise = weights @ covariance @ weights * (1 + 4 * np.sum((1 - trust) * weights * (1 - weights) / df))
        imbalance = tau2 * np.sum((weights - shares) ** 2)
        parts = weights**2 * variance / (weights**2 @ variance)
        inverse_df = np.sum((parts if self.shared else parts**2) / df)
        satterthwaite = (noise + imbalance) ** 2 / (noise**2 * inverse_df + imbalance**2 / between_df)
        error = np.sqrt(noise + imbalance)
        mean = Mean(weights @ b, error, satterthwaite, np.sqrt(tau2))
        if self.shared:
            return weights, mean
        # Tasks that agree by chance make Hartung and Knapp's factor tiny. And a population is never known
        # better than the tasks that were drawn from it.
        factor = max(precision @ (b - random @ b) ** 2 / between_df, 1)
        return weights, mean._replace(
            population=random @ b,
            population_error=max(np.sqrt(factor / precision.sum()), error),
            population_df=min(between_df, satterthwaite),
        )


class JointEstimates:
    """The estimates of several tasks, as tasks × features in a common unit of y, with their covariance."""

    def __init__(self, found: dict[int, Estimates], contrasts: Contrasts, row: Ints, scale: Floats) -> None:
        """Take the tasks' estimates by their numbers, each observation's row, and each task's unit of y."""
        self.tasks, self._noise = np.array([*found]), [one.noise for one in found.values()]
        rows, unit = [row[contrasts.parts[t]] for t in found], scale[self.tasks, None]
        self._rows, self._sizes = rows, contrasts.measured[self.tasks]
        self.estimate = np.array([one.estimate for one in found.values()]) / unit
        self._error = np.sqrt([one.variance for one in self._noise]) / unit
        self.filling, added = None, np.zeros(1)
        if contrasts.filled:
            self.filling = Filling(found, contrasts, self.estimate, self._error)
            self.estimate, added = self.estimate - self.filling.correction, self.filling.variance
        self.variance = self._error**2 + added
        self._steady = np.array([one.steady for one in self._noise]) / unit**2 + added.clip(0)
        self.df = np.array([one.df for one in self._noise])
        units = np.concatenate([one.units for one in self._noise])
        self._shared = len(np.unique(units)) < len(units)
        self._residuals = _correlation(inner_products(rows, [one.pearson for one in self._noise]))

    def overall(self) -> tuple[Floats, Floats]:
        """Return each feature's mean by inverse variances and its error, or 0 if no task has an estimate."""
        precision = np.where(np.isnan(self.estimate), 0, 1 / self._steady)
        total = np.where(precision.any(axis=0), precision.sum(axis=0), np.inf)
        return np.nansum(precision * self.estimate, axis=0) / total, total**-0.5

    def column(self, features: Ints) -> ColumnEstimates | None:
        task, place = np.nonzero(np.isfinite(self.estimate[:, features]))
        if not len(task):
            return None
        feature, correlation = features[place], np.eye(len(task))
        if self._shared or len(set(place)) > 1:
            pairs = [(self._noise[t], j) for t, j in zip(task, feature, strict=True)]
            sandwich = inner_products(
                [one.units for one, _ in pairs], [one.sandwich[:, j] for one, j in pairs]
            )
            modelled = inner_products([self._rows[t] for t in task], [one.modelled[:, j] for one, j in pairs])
            correlation = _correlation(sandwich + modelled * self._residuals[np.ix_(task, task)])
        estimate, error, steady, df, size = (
            values[task, feature]
            for values in (self.estimate, self._error, self._steady, self.df, self._sizes)
        )
        covariance = correlation * np.outer(error, error)
        if self.filling:
            covariance += self.filling.covariance(task, feature)
        return ColumnEstimates(task, feature, estimate, covariance, steady, df, size, self._shared)


def _tail(chi2: float, df: int) -> float:
    return float(special.chdtrc(df, max(chi2, 0))) if df else np.nan


def inner_products(indices: list[Ints], values: list[Floats]) -> Floats:
    """Return the inner products of sparse vectors."""
    ends = np.cumsum([0, *map(len, indices)])
    vectors = sparse.csr_array((np.concatenate(values), np.concatenate(indices), ends))
    return np.asarray((vectors @ vectors.T).toarray())


def _correlation(covariance: Floats) -> Floats:
    """Return a correlation matrix that can be inverted, even if two outcomes are copies of each other."""
    deviation = np.sqrt(np.where(np.diag(covariance) > 0, np.diag(covariance), 1))
    correlation: Floats = (1 - 1e-8) * covariance / np.outer(deviation, deviation)
    np.fill_diagonal(correlation, 1)
    return correlation
