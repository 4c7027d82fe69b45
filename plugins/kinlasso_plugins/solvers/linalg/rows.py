"""X read by rows, dense or sparse, so that tasks and folds need no copy of it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Ints, Matrix, Tasks
from kinlasso_plugins.solvers.linalg.vectors import allocation_free, dot, gathered_dot, vectorised


class Rows(NamedTuple):
    """Either a dense matrix or compressed sparse rows. The other is empty, so one kernel serves both."""

    dense: Floats
    values: Floats
    indices: Any
    starts: Any


class Sample(NamedTuple):
    """The observations of some tasks, each of which is a stratum with its own intercept."""

    rows: Ints
    bounds: Ints
    """Stratum s owns the observations `bounds[s]:bounds[s + 1]`."""
    y: Floats
    weight: Floats
    offset: Floats
    share: Floats
    """Each stratum's factor makes the weights of its model sum to 1."""
    strata: int
    """Each model has this many strata: one, or all of them."""
    centred: bool
    """This says whether a shift within a stratum is absorbed, by an intercept or a baseline hazard."""


def sample_of(data: Tasks, tasks: Ints, *, shared: bool, centred: bool) -> Sample:
    """Select the observations of some tasks."""
    counts, sizes = np.diff(data.bounds)[tasks], data.sizes[tasks]
    bounds = np.concatenate([[0], np.cumsum(counts)])
    own = np.arange(bounds[-1]) + np.repeat(data.bounds[tasks] - bounds[:-1], counts)
    sizes = np.full(len(tasks), sizes.sum()) if shared else sizes
    observed = data.y.take(own, axis=0), data.weight[own], data.offset.take(own, axis=1)
    share = 1 / np.where(sizes > 0, sizes, 1)
    return Sample(data.rows[own], bounds, *observed, share, len(tasks) if shared else 1, centred)


def rows_of(X: Matrix) -> Rows:
    """Return X as the kernels take it."""
    arrays: list[Any] = [X, np.empty(0), np.empty(0, np.uint32), np.empty(0, np.int32)]
    if sparse.issparse(X):  # Unsigned indices spare every access a test for counting from the end.
        arrays = [np.empty((0, 0)), X.data, X.indices.view(f"u{X.indices.itemsize}"), X.indptr]
    views = [array.view() for array in arrays]
    for view in views:  # To numba, read-only arrays are another type. This saves compiling for both.
        view.flags.writeable = False
    return Rows(*views)


@vectorised
def read_row(X: Rows, row: int, out: Floats) -> None:
    """Write a row into `out`, which has its length."""
    if len(X.dense):
        for j in range(len(out)):
            out[j] = X.dense[row, j]
        return
    for j in range(len(out)):
        out[j] = 0.0
    for k in range(X.starts[row], X.starts[row + 1]):
        out[X.indices[k]] += X.values[k]


@allocation_free
def read_column(X: Rows, rows: Ints, j: int, out: Floats) -> None:
    """Write a column's entries in some rows into `out`."""
    for i in range(len(rows)):
        out[i] = X.dense[rows[i], j] if len(X.dense) else 0.0
        for k in range(0) if len(X.dense) else range(X.starts[rows[i]], X.starts[rows[i] + 1]):
            out[i] += X.values[k] if X.indices[k] == j else 0.0


@allocation_free
def row_dot(X: Rows, row: int, w: Floats) -> float:
    """Return a row's product with w."""
    if len(X.dense):
        return dot(X.dense[row], w)
    span = slice(X.starts[row], X.starts[row + 1])
    return gathered_dot(X.values[span], X.indices[span], w)


@vectorised
def add_rows(target: Floats, X: Rows, rows: Ints, z: Floats) -> None:
    """Add Xᵀz over some rows to `target`. Dense rows go four at a time, to spare loads and stores."""
    dense, last = X.dense, len(rows) - 1
    for i in range(0, len(rows) if len(dense) else 0, 4):
        b, c, d = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        x0, x1, x2, x3 = dense[rows[i]], dense[rows[b]], dense[rows[c]], dense[rows[d]]
        z0, z1, z2, z3 = z[i], z[b] * (b > i), z[c] * (c > b), z[d] * (d > c)
        for j in range(len(target)):
            target[j] += z0 * x0[j] + z1 * x1[j] + z2 * x2[j] + z3 * x3[j]
    for i in range(0 if len(dense) else len(rows)):
        span = slice(X.starts[rows[i]], X.starts[rows[i] + 1])
        values, indices = X.values[span], X.indices[span]
        for k in range(len(values)):
            target[indices[k]] += z[i] * values[k]
