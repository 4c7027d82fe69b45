"""Names for the types of arrays and labels in signatures, and the handling of rows by label."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.float64]
"""An array of float64 numbers."""
Ints: TypeAlias = NDArray[np.intp]
"""An array of integers of the type that NumPy indexes with."""
Bools: TypeAlias = NDArray[np.bool_]
"""An array of booleans."""
Label: TypeAlias = str | int | float | bool
"""The label of a task, a class or a group of rows."""
Matrix: TypeAlias = Any
"""A float64 matrix of rows × features, which is a NumPy array or a SciPy sparse array."""


def partition(labels: Ints) -> list[Ints]:
    """Return the rising positions of the lowest label, then those of the next, and so on."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


def sums_by(index: Ints, values: Floats, count: int = 0) -> Floats:
    """Add up the numbers, or the rows, that have each index from 0 up. There are at least `count` sums."""
    if values.shape[1:] in ((), (1,)):
        return np.bincount(index, values.ravel(), count).astype(np.float64).reshape(-1, *values.shape[1:])
    shape = max(count, index.max(initial=-1) + 1), len(index)
    return np.asarray(sparse.csr_array((np.ones(len(index)), (index, np.arange(len(index)))), shape) @ values)


def means_by(index: Ints, values: Floats, weight: Floats, count: int = 0) -> Floats:
    """Do as `sums_by` does, for the weighted means. An index without weight has the mean 0."""
    totals = np.bincount(index, weight, count)
    return np.asarray(sums_by(index, (values.T * weight).T, count).T / np.where(totals > 0, totals, 1)).T


def dense(matrix: Matrix) -> Floats:
    """Return a matrix as a NumPy array, which is a copy only if the matrix is sparse."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
