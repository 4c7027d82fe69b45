"""The meta-analysis of the tasks' estimates: their mean, and whether they differ."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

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
    """The estimates of one input column: one for each task, or for each task and level."""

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
        levels = (self.feature[:, None] == np.unique(self.feature)).astype(float)
        df = len(levels) - levels.shape[1]
        if not df:
            return np.nan
        error, correlation = np.sqrt(np.diag(self.covariance)), _correlation(self.covariance)
        t = abs(_departures(self.estimate / error, levels / error[:, None], correlation)).clip(1e-3, 30)
        # A small task's departure has Student's tails. Its error is widened until they are the normal's.
        error = error * t / -special.ndtri(special.stdtr(self.df, -t))
        left = _departures(self.estimate / error, levels / error[:, None], correlation)
        return float(special.chdtrc(df, max(left @ np.linalg.solve(correlation, left), 0)))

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
    """Gathers the estimates of several tasks by input column, with their joint covariance."""

    def __init__(self, tasks: list[Estimates], rows: list[Ints], sizes: Floats, scale: Floats) -> None:
        """Take each task's estimates, its rows of X, their weight by feature, and its unit of y."""
        self._noise, self._rows, self._sizes = [task.noise for task in tasks], rows, sizes
        self._estimate = np.array([task.estimate for task in tasks]) / scale[:, None]
        self._error = np.sqrt([one.variance for one in self._noise]) / scale[:, None]
        self._steady = np.array([one.steady for one in self._noise]) / scale[:, None] ** 2
        self._df = np.array([one.df for one in self._noise])
        units = np.concatenate([one.units for one in self._noise])
        self._shared = len(np.unique(units)) < len(units)
        self._residuals = _correlation(_products(rows, [one.pearson for one in self._noise]))

    def column(self, features: Ints) -> ColumnEstimates | None:
        task, place = np.nonzero(np.isfinite(self._estimate[:, features]))
        if not len(task):
            return None
        feature, correlation = features[place], np.eye(len(task))
        if self._shared or len(set(place)) > 1:
            pairs = [(self._noise[t], j) for t, j in zip(task, feature, strict=True)]
            sandwich = _products([one.units for one, _ in pairs], [one.sandwich[:, j] for one, j in pairs])
            modelled = _products([self._rows[t] for t in task], [one.modelled[:, j] for one, j in pairs])
            correlation = _correlation(sandwich + modelled * self._residuals[np.ix_(task, task)])
        estimate, error, steady, df, size = (
            values[task, feature]
            for values in (self._estimate, self._error, self._steady, self._df, self._sizes)
        )
        return ColumnEstimates(
            feature, estimate, correlation * np.outer(error, error), steady, df, size, self._shared
        )


def _departures(b: Floats, design: Floats, correlation: Floats) -> Floats:
    """Return the residuals of generalised least squares."""
    weighted = np.linalg.solve(correlation, design)
    return np.asarray(b - design @ np.linalg.solve(weighted.T @ design, weighted.T @ b))


def _products(indices: list[Ints], values: list[Floats]) -> Floats:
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
