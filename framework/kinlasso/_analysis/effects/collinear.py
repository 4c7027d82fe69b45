"""Columns that others determine exactly, among more columns than rows.

There every column is a combination of many others, and the penalty is what tells them apart. It cannot tell
a copy from its original, or a total from its few parts.
"""

import numpy as np

from kinlasso._data.arrays import Bools, Floats

NEIGHBOURS = 20
"""A column's parts are sought among this many columns, which are those that correlate most with it."""
_BLOCK, _TINY = 256, 1e-10


def has_copy(X: Floats) -> Bools:
    """Find the columns that are a multiple of another.

    Sorted by their angle to an arbitrary direction, such columns are neighbours.
    """
    unit = X / np.where(X.any(axis=0), np.linalg.norm(X, axis=0), 1)
    order = np.argsort(abs(np.random.default_rng(0).normal(size=len(X)) @ unit))
    same = abs((unit[:, order[1:]] * unit[:, order[:-1]]).sum(axis=0)) > 1 - _TINY
    found = np.empty(len(order), bool)
    found[order] = np.r_[same, False] | np.r_[False, same]
    return found


def in_a_sum(X: Floats) -> Bools:
    """Find the columns that are in a linear relation which the shortage of rows does not explain."""
    found, varying = np.zeros(X.shape[1], bool), np.flatnonzero(X.any(axis=0))
    # Repeated rows would make the table seem taller than it is.
    keys = (X @ np.random.default_rng(0).normal(size=X.shape[1])).round(8)
    distinct = np.unique(keys, return_index=True)[1]
    columns = X.T[np.ix_(varying, distinct)]
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    if len(distinct) >= 2 * len(varying):
        found[varying] = _dependent(columns)
    elif size := min(NEIGHBOURS + 1, len(distinct) // 4):
        rough = columns.astype(np.float32)
        for first in range(0, len(varying), _BLOCK):
            near = np.argpartition(-abs(rough[first : first + _BLOCK] @ rough.T), size - 1)[:, :size]
            found[varying[near[_dependent(columns[near])]]] = True
    return found


def _dependent(vectors: Floats) -> Bools:
    """Mark, in each set of unit vectors, those that are combinations of the others."""
    values, axes = np.linalg.eigh(vectors @ vectors.swapaxes(-1, -2))
    return np.asarray((axes**2 * (values < _TINY)[..., None, :]).sum(axis=-1) > 1e-8)
