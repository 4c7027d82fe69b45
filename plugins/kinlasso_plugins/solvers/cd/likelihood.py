"""A problem's loss as a function of its coefficients and intercepts, for all its models at once."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Matrix, Problem, best_intercepts, losses, traits
from kinlasso_plugins.solvers.cd.assessment import conjugates
from kinlasso_plugins.solvers.cd.rows import multiply, rows_of
from kinlasso_plugins.solvers.cd.squares import Squares, sample_of


class Point(NamedTuple):
    """Coefficients and intercepts, with the mean loss and its derivatives there."""

    coef: Floats
    """Fits × features."""
    intercept: Floats
    """Strata × outputs."""
    eta: Floats
    """Outputs × observations, with the intercepts and without the offset."""
    value: Floats
    """Per model."""
    first: Floats
    """The derivative in `eta`."""
    second: Floats
    gradient: Floats
    """In the coefficients."""


class Likelihood:
    """What stays the same for one loss on some tasks of one data set, whatever the penalty."""

    def __init__(self, problem: Problem) -> None:
        data, self.tasks, self.loss = problem.data, problem.tasks, problem.loss
        if len(self.tasks) < data.n_tasks:
            data = data.subset(np.isin(data.task, self.tasks))
        self.data, self.fit_intercept = data, bool(problem.fit_intercept)
        self.X: Matrix = data.X if sparse.issparse(data.X) else np.ascontiguousarray(data.X)
        outcome = traits(self.loss).outcome
        # A baseline hazard absorbs a shift as an intercept does, and a model that knows this fits better.
        centred = self.fit_intercept or outcome == "survival"
        self.sample = sample_of(data, self.tasks, shared=problem.shared, centred=centred)
        self.counts = np.diff(self.sample.bounds)
        """Observations per stratum."""
        self.models = len(self.tasks) // self.sample.strata
        sizes = self.by_model(data.sizes[self.tasks])
        self._share = 1 / np.where(sizes > 0, sizes, 1)
        self._row_share = self.by_row(self._share)

        self.null = self.start(np.zeros((self.models * data.n_outputs, data.n_features)))
        self.reach = np.sqrt(self.null.value) if outcome == "real" else np.ones(self.models)
        """Per model, a large change in the linear predictor."""
        self.reach[self.reach == 0] = self.reach.max() or 1
        # A task of one class has no loss left, so none for a gap to be relative to.
        self.null_value = self.null.value if outcome == "real" else np.maximum(self.null.value, 1e-3)
        typical = np.maximum(self.by_model(self.by_stratum(self.null.second)).mean(axis=1), 1e-3)
        spread = typical[:, None] * Squares(self.X, self.sample).curvature
        self.curvature = np.repeat(spread, data.n_outputs, axis=0)
        """Fits × features: roughly the Hessian's diagonal, and 0 for a constant column."""

    def by_stratum(self, values: Floats) -> Floats:
        """Sums, strata × outputs, of values that are outputs × observations."""
        sums, filled = np.zeros((len(self.counts), len(values))), self.counts > 0
        sums[filled] = np.add.reduceat(values, self.sample.bounds[:-1][filled], axis=1).T
        return sums

    def by_model(self, values: Floats) -> Floats:
        """Sums of values whose first axis is the strata."""
        return values.sum(axis=0, keepdims=True) if self.sample.strata > 1 else values

    def by_row(self, values: Floats) -> Floats:
        """One number per model, repeated for each observation or ready to be broadcast."""
        return values if self.models == 1 else np.repeat(values, self.counts)

    def predictor(self, X: Matrix, coef: Floats) -> Floats:
        """X·w, for some or all of the columns."""
        eta = np.empty(self.data.offset.shape)
        multiply(rows_of(X), self.sample, coef, eta, False)
        return eta

    def shifted(self, eta: Floats, intercept: Floats) -> Floats:
        """A linear predictor plus intercepts."""
        return eta + np.repeat(intercept.T, self.counts, axis=1)

    def start(self, coef: Floats) -> Point:
        """The point with the best intercepts for some coefficients."""
        eta, intercept = self.predictor(self.X, coef), np.zeros((len(self.tasks), self.data.n_outputs))
        if self.fit_intercept:
            intercept = best_intercepts(self.loss, self.data, eta)[self.tasks]
        return self.at(coef, intercept, self.shifted(eta, intercept))

    def at(self, coef: Floats, intercept: Floats, eta: Floats) -> Point:
        """The point whose linear predictor is already known."""
        value, first, second = self.expansion(eta)
        X, rows = self.X, self.sample.rows
        if self.models == 1 and isinstance(X, np.ndarray) and 2 * len(rows) > len(X):  # BLAS is faster.
            gradient = np.array([np.bincount(rows, output, len(X)) for output in first]) @ X
        else:
            multiply(rows_of(X), self.sample, gradient := np.zeros(coef.shape), first, True)
        return Point(coef, intercept, eta, value, first, second, gradient)

    def expansion(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """Each model's mean loss at a linear predictor, and its first and second derivatives."""
        total, first, second = losses(self.loss, self.data, eta + self.data.offset)
        value = self._share * self.by_model(total[self.tasks])
        return value, first * self._row_share, second * self._row_share

    def gap(self, point: Point, scale: Floats) -> Floats:
        """Each model's L(η) + L*(z) − z·η at z = scale·∇L(η): the loss's share of the duality gap."""
        data, z = self.data, point.first * self.by_row(scale)
        found = np.empty(data.n_tasks)
        conjugates(self.loss, data.y, z / self._row_share, data.weight, data.bounds, found)
        product = self.by_model(self.by_stratum(z * (point.eta + data.offset))).sum(axis=1)
        return np.asarray(point.value + self._share * self.by_model(found[self.tasks]) - product).clip(0)
