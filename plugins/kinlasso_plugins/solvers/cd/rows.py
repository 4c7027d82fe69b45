"""X read by rows, dense or sparse, so that tasks and folds need no copy of it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Generic, Ints, Tasks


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
    """Outputs × observations."""
    response: Floats
    """Outputs × observations."""
    strata: int
    """Per model: 1, or all of them."""
    centred: bool
    """Whether there are intercepts."""


def rows_of(data: Tasks, *, contiguous: bool = False) -> Dense | Sparse:
    """X for the kernels. For `contiguous` rows, one copy of a Fortran-ordered X serves all folds."""
    X = data.X
    if sparse.issparse(X):
        return Sparse(*map(_read_only, (X.data, X.indices, X.indptr)))
    if contiguous and not X.flags.c_contiguous:
        if data.whole is not None:
            return rows_of(data.whole, contiguous=True)
        X = data.memo("cd rows", lambda: np.ascontiguousarray(data.X))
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
