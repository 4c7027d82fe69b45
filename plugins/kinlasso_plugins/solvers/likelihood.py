"""A problem's loss as a function of its coefficients and intercepts, for all its models at once."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import (
    Floats,
    Ints,
    Loss,
    Matrix,
    Problem,
    Tasks,
    best_intercepts,
    kernel,
    losses,
    stratum_conjugate,
    traits,
)
from kinlasso_plugins.solvers.linalg.moments import Moments, NullModel
from kinlasso_plugins.solvers.linalg.rows import multiply, rows_of, sample_of


class Iterate(NamedTuple):
    """Coefficients and intercepts, with each model's mean loss and its derivatives there."""

    coef: Floats
    """The coefficients are fits × features."""
    intercept: Floats
    """The intercepts are strata × outputs."""
    eta: Floats
    """The linear predictor is outputs × observations. It includes the intercepts but not the offset."""
    value: Floats
    first: Floats
    """The first derivative in `eta` has the shape of `eta`, and so has the second."""
    second: Floats
    gradient: Floats
    """The gradient in the coefficients has their shape."""


class Likelihood:
    """One loss on some tasks of one data set. Problems that differ only in their penalty can share it."""

    @classmethod
    def of(cls, problem: Problem) -> "Likelihood":
        """Return the problem's loss, which is cached with its data."""
        return problem.data.cached(
            cls, problem.loss, problem.tasks, problem.shared, bool(problem.fit_intercept)
        )

    def __init__(self, data: Tasks, loss: Loss, tasks: Ints, shared: bool, fit_intercept: bool) -> None:
        self.tasks, self.loss = tasks, loss
        if len(self.tasks) < data.n_tasks:
            data = data.subset(np.isin(data.task, self.tasks))
        self.data, self.fit_intercept = data, fit_intercept
        self.X: Matrix = data.X if sparse.issparse(data.X) else np.ascontiguousarray(data.X)
        outcome = traits(self.loss).outcome
        # A baseline hazard absorbs a shift as an intercept does, and a model that knows this fits better.
        centred = self.fit_intercept or outcome == "survival"
        self.sample = sample_of(data, self.tasks, shared=shared, centred=centred)
        self.counts = np.diff(self.sample.bounds)
        """Each stratum has this many observations."""
        self.models = len(self.tasks) // self.sample.strata
        sizes = self.by_model(data.sizes[self.tasks])
        self._share = 1 / np.where(sizes > 0, sizes, 1)
        self._row_share = self.by_row(self._share)

        self.null = Moments(rows_of(self.X), self.sample, data.n_features, gram=False).null
        if not traits(self.loss).least_squares:
            zero = self.start(np.zeros((self.models * data.n_outputs, data.n_features)))
            typical = np.maximum(self.by_model(self.by_stratum(zero.second)).mean(axis=1), 1e-3)
            curvature = np.repeat(typical[:, None] * self.null.curvature, data.n_outputs, axis=0)
            # A task of one class has no loss left, so none for a gap to be relative to.
            value = zero.value if outcome == "real" else np.maximum(zero.value, 1e-3)
            self.null = NullModel(value, zero.gradient, curvature)
        self.eta_scale = np.sqrt(self.null.value) if outcome == "real" else np.ones(self.models)
        """For each model, this is the size of a large change in the linear predictor."""
        self.eta_scale[self.eta_scale == 0] = self.eta_scale.max() or 1

    def by_stratum(self, values: Floats) -> Floats:
        """Sum values, outputs × observations, within each stratum. The result is strata × outputs."""
        sums, filled = np.zeros((len(self.counts), len(values))), self.counts > 0
        sums[filled] = np.add.reduceat(values, self.sample.bounds[:-1][filled], axis=1).T
        return sums

    def by_model(self, values: Floats) -> Floats:
        """Sum values, whose first axis is the strata, within each model."""
        return values.sum(axis=0, keepdims=True) if self.sample.strata > 1 else values

    def by_row(self, values: Floats) -> Floats:
        """Repeat one number per model for each observation, or leave a single one to be broadcast."""
        return values if self.models == 1 else np.repeat(values, self.counts)

    def predictor(self, X: Matrix, coef: Floats) -> Floats:
        """Return X·w, for some or all of the columns."""
        eta = np.empty(self.data.offset.shape)
        multiply(rows_of(X), self.sample, coef, eta, False)
        return eta

    def shifted(self, eta: Floats, intercept: Floats) -> Floats:
        """Add intercepts to a linear predictor."""
        return eta + np.repeat(intercept.T, self.counts, axis=1)

    def start(self, coef: Floats) -> Iterate:
        """Return the iterate with the best intercepts for some coefficients."""
        eta, intercept = self.predictor(self.X, coef), np.zeros((len(self.tasks), self.data.n_outputs))
        if self.fit_intercept:
            intercept = best_intercepts(self.loss, self.data, eta)[self.tasks]
        return self.at(coef, intercept, self.shifted(eta, intercept))

    def at(self, coef: Floats, intercept: Floats, eta: Floats) -> Iterate:
        """Return the iterate whose linear predictor is already known."""
        value, first, second = self.expansion(eta)
        X, rows = self.X, self.sample.rows
        if self.models == 1 and isinstance(X, np.ndarray) and 2 * len(rows) > len(X):  # BLAS is faster.
            gradient = np.array([np.bincount(rows, output, len(X)) for output in first]) @ X
        else:
            multiply(rows_of(X), self.sample, gradient := np.zeros(coef.shape), first, True)
        return Iterate(coef, intercept, eta, value, first, second, gradient)

    def expansion(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each model's mean loss at a linear predictor, and its first and second derivatives."""
        total, first, second = losses(self.loss, self.data, eta + self.data.offset)
        value = self._share * self.by_model(total[self.tasks])
        return value, first * self._row_share, second * self._row_share

    def gap(self, point: Iterate, scale: Floats) -> Floats:
        """Return each model's L(η) + L*(z) − z·η at z = scale·∇L(η): the loss's share of the gap."""
        if traits(self.loss).least_squares:
            return (1 - scale) ** 2 * point.value
        data, z = self.data, point.first * self.by_row(scale)
        found = np.empty(data.n_tasks)
        _conjugates(self.loss, data.y, z / self._row_share, data.weight, data.bounds, found)
        product = self.by_model(self.by_stratum(z * (point.eta + data.offset))).sum(axis=1)
        return np.asarray(point.value + self._share * self.by_model(found[self.tasks]) - product).clip(0)


@kernel
def _conjugates(loss: Loss, y: Floats, z: Floats, weight: Floats, bounds: Ints, found: Floats) -> None:
    """Fill `found` with the conjugate of each task's loss."""
    for task in range(len(found)):
        a, b = bounds[task], bounds[task + 1]
        found[task] = stratum_conjugate(loss, y[a:b], z[:, a:b], weight[a:b]) if a < b else 0.0
