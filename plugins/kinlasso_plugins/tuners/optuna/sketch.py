"""A few numbers that stand for an array. A hash would not do: machines round differently."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kinlasso.plugin import Floats

TOLERANCE = 1e-9
"""Two sketches are of the same array if they differ by less than this share of their size."""


def sketch(array: Any) -> list[float]:
    """Return the norm and the inner products with two fixed vectors. Infinity counts as its opposite sign."""
    values = np.ravel([] if array is None else array).astype(np.float64)
    values = np.nan_to_num(values, posinf=-1, neginf=1)
    vectors = projection(2 * len(values)).reshape(2, -1)
    return [float(np.linalg.norm(values)), *(vectors @ values).tolist()]


def are_alike(stored: Sequence[float], own: Sequence[float]) -> bool:
    """Tell whether two sketches differ by rounding alone."""
    return np.allclose(own, stored, rtol=0, atol=TOLERANCE * stored[0])


def projection(length: int) -> Floats:
    """Return pseudo-random numbers in [0.5, 1.5) that do not depend on any library's version."""
    index = np.arange(1, length + 1, dtype=np.uint64)
    return 0.5 + ((index * index * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(11)) / 2.0**53
