"""Folds that follow from the rows' own values, so that neither partitions nor workers change them."""

import hashlib
from collections.abc import Iterable

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._summaries.batches import Coded


def hashed_folds(
    names: Iterable[str], features: Floats, y: Floats, groups: Coded | None, n_folds: int, seed: int
) -> Ints:
    """Return each row's fold, from a hash of its group or, if it has none, of its values.

    Zeros and empty cells add nothing to a hash, so neither a batch's levels nor its order of columns counts.
    """
    hashes = np.zeros(len(y), np.uint64)
    for name, column in zip(("", *names), (y, *features.T), strict=True):
        values = column + 0.0  # This is a copy, without negative zeros.
        values[np.isnan(values)] = 0
        bits = values.view(np.uint64)
        bits ^= bits >> np.uint64(32)
        bits *= _hash(name)
        hashes += bits
    if groups:
        labels, group = groups
        hashes = np.where(group < 0, hashes, np.array([*map(_hash, labels), 0], np.uint64)[group])
    hashes += _hash(seed)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # SplitMix64 mixes all bits.
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((hashes >> np.uint64(32)) % np.uint64(n_folds), np.intp)


def _hash(label: object) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.blake2b(str(label).encode(), digest_size=8).digest()) | 1)
