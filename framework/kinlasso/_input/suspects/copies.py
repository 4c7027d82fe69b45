"""Rows that are copies of each other, as after a join or a file that was appended twice.

A fold that trains on one copy and is tested on another rewards a model for remembering noise.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kinlasso._data.arrays import Floats, Ints, Matrix
from kinlasso._errors import counted, warn_about_data

_LEAST_SHARE = 0.02
"""Fewer copies than this share of the rows cannot move a held-out error by more."""
_BEYOND_CHANCE = 10
"""There must be this many times the pairs of equal rows that chance explains."""
_FIRST_COLUMNS = 8
_CELLS = 2**20
_BATCH = 2**14
"""So few cells are hashed at a time that the temporary arrays stay in the cache."""


def find_copies(X: Matrix, rows: Ints, y: Floats) -> Ints | None:
    """Give the `rows` of X numbers that only copies share, or return None if chance explains the copies.

    y has a row for each of `rows`. Copies agree in X and in y, and empty cells agree with each other.
    """
    of_y, least = _hashes(y, np.arange(len(y))), max(2, _LEAST_SHARE * len(rows))
    if len(rows) - len(np.unique(of_y)) < least:
        return None
    if len(rows) - len(np.unique(of_y * np.uint64(3) + _hashes(X[:, :_FIRST_COLUMNS], rows))) < least:
        return None
    of_X = _hashes(X, rows)
    _, first, number = np.unique(of_y * np.uint64(3) + of_X, return_index=True, return_inverse=True)
    if len(rows) - len(first) < least:
        return None
    pairs, all_pairs = _equal_pairs(number), len(rows) * (len(rows) - 1) / 2
    same_y = _equal_pairs(of_y) / all_pairs
    # Chance is judged twice: as if the columns were independent, and by the rows that differ only in y.
    independent = all_pairs * same_y * _agreement(X, rows[first]).prod()
    near = (_equal_pairs(of_X) - pairs) * same_y / max(1 - same_y, 1e-9)
    return number if pairs > _BEYOND_CHANCE * max(independent, near) else None


def with_copies_joined(groups: Ints | None, forms: Sequence[Matrix], rows: Ints, y: Floats) -> Ints | None:
    """Merge the groups that hold copies of a row, as found in the first of X's `forms` that has any."""
    found = (find_copies(X, rows, y) for X in forms)
    if (copies := next((own for own in found if own is not None), None)) is None:
        return groups
    before = np.arange(forms[0].shape[0]) if groups is None else groups
    size = before.max() + 1
    links = sparse.coo_array((np.ones(len(rows)), (before[rows], size + copies)), (size + len(rows),) * 2)
    after = np.asarray(connected_components(links, directed=False)[1][before], np.intp)
    if len(np.unique(after)) == len(np.unique(before)):
        return groups
    extra = counted(len(rows) - len(np.unique(copies)), "row")
    warn_about_data(f"Copies of a row are kept in one group, so that they count as one. They add {extra}.")
    return after


def _equal_pairs(values: Ints) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ (counts - 1)) / 2


def _hashes(X: Matrix, rows: Ints) -> Ints:
    """Hash rows by their bits, in integers, since BLAS can round equal rows' products differently."""
    factors = np.random.default_rng(0).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    if sparse.issparse(X):
        X = X[rows]
        return np.asarray(sparse.csr_array((_bits(X.data), X.indices, X.indptr), X.shape) @ factors)
    parts = np.array_split(rows, np.clip(len(rows) * X.shape[1] // _BATCH, 1, len(rows) or 1))
    return np.concatenate([_bits(X[part]) @ factors for part in parts])


def _bits(values: Floats) -> Ints:
    bits = np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
    return np.asarray(
        (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9) ^ (bits >> np.uint64(47))
    )


def _agreement(X: Matrix, rows: Ints) -> Floats:
    """Estimate for each column the chance that two rows agree in it, from up to 2,000 pairs."""
    size = int(np.clip(_CELLS // X.shape[1], 100, 2000))
    random = np.random.default_rng(0)
    first = random.integers(len(rows), size=size)
    one, other = X[rows[first]], X[rows[(first + random.integers(1, max(len(rows), 2), size)) % len(rows)]]
    differ = one != other if sparse.issparse(X) else (one != other) & ~(np.isnan(one) & np.isnan(other))
    return np.asarray(1 - np.ravel(differ.sum(axis=0)) / (size + 1))
