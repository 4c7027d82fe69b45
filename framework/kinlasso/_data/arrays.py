"""Names for the types of arrays and labels in signatures, and the grouping of rows by label."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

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
