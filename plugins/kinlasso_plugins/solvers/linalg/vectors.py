"""The vector operations in which the kernels spend their time."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from kinlasso.plugin import Floats, compiled

_P = ParamSpec("_P")
_R = TypeVar("_R")


def allocation_free(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile a function that makes no array and that only compiled code calls."""
    return compiled(function, allocates=False)


def vectorised(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile as `allocation_free` does, and let sums be reordered."""
    return compiled(function, allocates=False, reorders=True)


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
def multiply(target: Floats, x: Floats, y: Floats) -> None:
    """Set `target` to the entries' products of x and y, over the length of `target`."""
    for i in range(len(target)):
        target[i] = x[i] * y[i]


@vectorised
def copy(target: Floats, x: Floats) -> None:
    """Set `target` to x, over the length of `target`."""
    for i in range(len(target)):
        target[i] = x[i]


@vectorised
def shift(target: Floats, by: float) -> None:
    """Add a number to all of `target`."""
    for i in range(len(target)):
        target[i] += by


@vectorised
def total(x: Floats) -> float:
    """Return the sum of x."""
    result = 0.0
    for i in range(len(x)):
        result += x[i]
    return result
