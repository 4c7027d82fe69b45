"""The vector operations in which the kernels spend their time."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba

from kinlasso.plugin import Floats

_P = ParamSpec("_P")
_R = TypeVar("_R")
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def allocation_free(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile a function that allocates nothing and that only compiled code calls.

    It counts no references to arrays, which in a small task would cost more than the arithmetic.
    """
    return cast(Callable[_P, _R], numba.njit(function, fastmath=False, **_OPTIONS))


def vectorised(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile as `allocation_free` does, and let sums be reordered so that they use vector instructions."""
    return cast(Callable[_P, _R], numba.njit(function, fastmath={"reassoc", "contract"}, **_OPTIONS))


@vectorised
def dot(x: Floats, y: Floats) -> float:
    """Return x·y, over the length of x."""
    result = 0.0
    for i in range(len(x)):
        result += x[i] * y[i]
    return result


@vectorised
def add(target: Floats, factor: float, x: Floats) -> None:
    """Add factor·x to `target`, over the length of `target`."""
    for i in range(len(target)):
        target[i] += factor * x[i]


@vectorised
def gathered_dot(values: Floats, indices: Any, x: Floats) -> float:
    """Return a sparse vector's product with x."""
    result = 0.0
    for i in range(len(values)):
        result += values[i] * x[indices[i]]
    return result


@vectorised
def assign(target: Floats, x: Floats, factor: float, y: Floats) -> None:
    """Set `target` to x + factor·y, over the length of `target`."""
    for i in range(len(target)):
        target[i] = x[i] + factor * y[i]


@vectorised
def total(x: Floats) -> float:
    """Return the sum of x."""
    result = 0.0
    for i in range(len(x)):
        result += x[i]
    return result
