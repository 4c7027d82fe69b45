"""The loss of fitted coefficients on any observations, along a whole path at once."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.problem import Path
from kinlasso._interfaces.smooth import sum_losses
from kinlasso._jit.kernel import compiled, kernel

LARGE = 2**17
"""A task that takes this many multiplications repays a call of BLAS."""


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
    elif eta.size * data.n_features >= LARGE * data.n_tasks:
        _add_products(X, *fitted)
    else:
        work = np.empty(data.n_features, np.intp), np.empty(data.n_features), np.empty(path.coef[:, 0].shape)
        _add_dense(X, *fitted, *work)
    return eta


def bare_predictor(data: Tasks, coef: Floats, tasks: Ints) -> Floats:
    """Return X·w alone, outputs × observations. `coef` has one model for all of `tasks`, or one for each."""
    path = Path(np.ascontiguousarray(coef[None]), np.zeros((1, len(tasks), data.n_outputs)), np.zeros(1))
    return np.asarray(linear_predictors(replace(data, offset=np.zeros_like(data.offset)), path, tasks)[0])


def task_losses(loss: Loss, data: Tasks, eta: Floats) -> Floats:
    """Return the weighted sums of the loss, lambdas × tasks, at the result of `linear_predictors`."""
    totals, unwanted = np.zeros((len(eta), data.n_tasks)), np.empty((0, 0))
    sum_losses(loss, data.y, eta, data.weight, data.bounds, totals, unwanted, unwanted)
    return totals


def _add_products(
    X: Floats, rows: Ints, bounds: Ints, tasks: Ints, coef: Floats, intercept: Floats, eta: Floats
) -> None:
    (steps, models, outputs, features), length = coef.shape, max(2**17 // coef.shape[3], 256)
    for m, task in enumerate(tasks):
        if m < models:
            used = np.flatnonzero(coef[:, m].any(axis=(0, 1)))
            columns = used if 4 * len(used) < features else slice(None)
            w = np.concatenate(coef[:, m][:, :, columns])
        for first in range(bounds[task], bounds[task + 1], length):
            own = slice(first, min(first + length, bounds[task + 1]))
            x = X[rows[own, None], used] if columns is used else X[rows[own]]
            eta[:, :, own] += (w @ x.T).reshape(steps, outputs, -1) + intercept[:, m, :, None]


@kernel
def _add_dense(
    X: Floats,
    rows: Ints,
    bounds: Ints,
    tasks: Ints,
    coef: Floats,
    intercept: Floats,
    eta: Floats,
    used: Ints,
    x: Floats,
    w: Floats,
) -> None:
    (steps, models, outputs, features), count = coef.shape, 0
    for m in range(len(tasks)):
        task, count = tasks[m], 0 if m < models else count
        for j in range(features if m < models else 0):  # Only the features that some solution uses are read.
            used[count], is_used = j, False
            for step in range(steps):
                for k in range(outputs):
                    w[step, k, count] = coef[step, m, k, j]
                    is_used |= coef[step, m, k, j] != 0
            count += is_used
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
