"""X read by rows, dense or sparse, so that tasks and folds need no copy of it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Generic, Ints, Matrix, Tasks, kernel
from kinlasso_plugins.solvers.linalg.vectors import add, dot, gathered_dot, scattered_add


class Dense(NamedTuple):
    values: Floats


class Sparse(NamedTuple):
    """Compressed sparse rows."""

    values: Floats
    indices: Any
    starts: Any


class Sample(NamedTuple):
    """The observations of a least-squares problem: ½·Σ weight·(response − intercept − x·w)² for each fit."""

    rows: Ints
    bounds: Ints
    """Stratum s, a task with its own intercept, owns the observations `bounds[s]:bounds[s + 1]`."""
    weight: Floats
    """The weights are outputs × observations."""
    response: Floats
    """The response is outputs × observations."""
    strata: int
    """Each model has this many strata: one, or all of them."""
    centred: bool
    """This says whether there are intercepts."""


def sample_of(data: Tasks, tasks: Ints, *, shared: bool, centred: bool) -> Sample:
    """Select some tasks' observations, with weights that sum to 1 in each model, and y less the offset."""
    counts, sizes = np.diff(data.bounds)[tasks], data.sizes[tasks]
    bounds = np.concatenate([[0], np.cumsum(counts)])
    chosen = np.arange(bounds[-1]) + np.repeat(data.bounds[tasks] - bounds[:-1], counts)
    weight = data.weight[chosen] / (sizes.sum() if shared else np.repeat(sizes, counts))
    response = data.y[chosen, 0] - data.offset[0, chosen]
    return Sample(
        data.rows[chosen], bounds, weight[None], response[None], len(tasks) if shared else 1, centred
    )


def rows_of(X: Matrix) -> Dense | Sparse:
    """Return X as the kernels take it."""
    if sparse.issparse(X):
        # Unsigned indices spare every access a test for counting from the end.
        indices = X.indices.view(f"u{X.indices.itemsize}")
        return Sparse(*map(_read_only, (X.data, indices, X.indptr)))
    return Dense(_read_only(X))


def _read_only(array: Any) -> Any:
    """To numba, read-only arrays are another type. Making all of them so saves compiling for both."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


@Generic
def read_row(X: Dense | Sparse, row: int, out: Floats) -> Any:
    """Write a row into `out`, which has its length."""


@read_row.register(Dense)
def _read_dense(X: Dense, row: int, out: Floats) -> None:
    for j in range(len(out)):
        out[j] = X.values[row, j]


@read_row.register(Sparse)
def _read_sparse(X: Sparse, row: int, out: Floats) -> None:
    for j in range(len(out)):
        out[j] = 0.0
    for k in range(X.starts[row], X.starts[row + 1]):
        out[X.indices[k]] += X.values[k]


@Generic
def _row_dot(X: Dense | Sparse, row: int, w: Floats) -> Any:
    """Return a row's product with w."""


@_row_dot.register(Dense)
def _dense_dot(X: Dense, row: int, w: Floats) -> float:
    return dot(w, X.values[row])


@_row_dot.register(Sparse)
def _sparse_dot(X: Sparse, row: int, w: Floats) -> float:
    span = slice(X.starts[row], X.starts[row + 1])
    return gathered_dot(X.values[span], X.indices[span], w)


@Generic
def _add_row(X: Dense | Sparse, row: int, factor: float, target: Floats) -> Any:
    """Add factor times a row to `target`."""


@_add_row.register(Dense)
def _add_dense(X: Dense, row: int, factor: float, target: Floats) -> None:
    add(target, factor, X.values[row])


@_add_row.register(Sparse)
def _add_sparse(X: Sparse, row: int, factor: float, target: Floats) -> None:
    span = slice(X.starts[row], X.starts[row + 1])
    scattered_add(target, X.indices[span], factor, X.values[span])


@kernel
def multiply(X: Dense | Sparse, sample: Sample, coef: Floats, eta: Floats, transposed: bool) -> None:
    """Set `eta` (outputs × observations) to X·coef or, if `transposed`, add Xᵀ·eta to `coef` (fits × p)."""
    for fit in range(len(coef)):
        model, output = divmod(fit, len(eta))
        for i in range(sample.bounds[model * sample.strata], sample.bounds[(model + 1) * sample.strata]):
            if transposed:
                _add_row(X, sample.rows[i], eta[output, i], coef[fit])
            else:
                eta[output, i] = _row_dot(X, sample.rows[i], coef[fit])
