"""The loss of fitted coefficients on any observations, along a whole path at once."""

from functools import partial

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.loss import Loss, stratum_value
from kinlasso._interfaces.problem import Path
from kinlasso._jit.kernel import compiled, kernel


def linear_predictors(data: Tasks, path: Path, tasks: Ints) -> Floats:
    """Return X·w plus the intercept and the offset along a path, as lambdas × outputs × observations.

    `tasks` are those that the path was fitted to, and observations of others get only their offset. `data`
    need not hold the rows that it was fitted to.
    """
    eta = np.empty((len(path.coef), *data.offset.shape))
    eta[:] = data.offset
    X, fitted = data.X, (data.rows, data.bounds, tasks, path.coef, path.intercept, eta)
    if sparse.issparse(X):
        _add_sparse(X.indptr, X.indices, X.data, *fitted)
    else:
        _add_dense(X, *fitted)
    return eta


def task_losses(loss: Loss, data: Tasks, eta: Floats) -> Floats:
    """Return the weighted sums of the loss, lambdas × tasks, at the result of `linear_predictors`."""
    return _sum_losses(loss, data.bounds, data.y, data.weight, eta)


@kernel
def _add_dense(
    X: Floats, rows: Ints, bounds: Ints, tasks: Ints, coef: Floats, intercept: Floats, eta: Floats
) -> None:
    steps, models, outputs, features = coef.shape
    used, x, w = np.empty(features, np.intp), np.empty(features), np.empty((steps, outputs, features))
    count = 0
    for m, task in enumerate(tasks):
        if m < models:  # Only the features that some solution uses are read.
            count, x[:] = 0, 0.0
            for step, k in np.ndindex(steps, outputs):
                for j in range(features):
                    x[j] += abs(coef[step, m, k, j])
            for j in range(features):
                used[count] = j
                count += x[j] != 0
            for step, k, a in np.ndindex(steps, outputs, count):
                w[step, k, a] = coef[step, m, k, used[a]]
        for i in range(bounds[task], bounds[task + 1]):
            for a in range(count):
                x[a] = X[rows[i], used[a]]
            for step in range(steps):
                for k in range(outputs):
                    eta[step, k, i] += intercept[step, m, k] + _dot(x, w, step, k, count)


@partial(compiled, allocates=False, reorders=True)
def _dot(x: Floats, w: Floats, step: int, k: int, count: int) -> float:
    total = 0.0
    for a in range(count):
        total += x[a] * w[step, k, a]
    return total


@kernel
def _add_sparse(
    indptr: Ints,
    indices: Ints,
    values: Floats,
    rows: Ints,
    bounds: Ints,
    tasks: Ints,
    coef: Floats,
    intercept: Floats,
    eta: Floats,
) -> None:
    steps, models, outputs, _ = coef.shape
    for m, task in enumerate(tasks):
        for step in range(steps):
            for k in range(outputs):
                w = coef[step, m % models, k]
                for i in range(bounds[task], bounds[task + 1]):
                    total = intercept[step, m, k]
                    for entry in range(indptr[rows[i]], indptr[rows[i] + 1]):
                        total += values[entry] * w[indices[entry]]
                    eta[step, k, i] += total


@kernel
def _sum_losses(loss: Loss, bounds: Ints, y: Floats, weight: Floats, eta: Floats) -> Floats:
    sums = np.zeros((len(eta), len(bounds) - 1))
    for task in range(len(bounds) - 1):
        a, b = bounds[task], bounds[task + 1]
        for step in range(len(eta) if b > a else 0):
            sums[step, task] = stratum_value(loss, y[a:b], eta[step, :, a:b], weight[a:b])
    return sums
