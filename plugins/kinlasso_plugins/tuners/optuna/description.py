"""Plugins and arrays as plain values that a study can store and compare."""

import dataclasses
import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from kinlasso.plugin import Floats

TOLERANCE = 1e-9
"""Two sketches are of the same array if they differ by less than this share of their size."""


def describe(path: str, value: Any, owners: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield a value and its parts, each under a path such as "mine.stages[0].multiple".

    A finite number is a float, an array is its sketch, and anything else is text.
    """
    if isinstance(value, bool | np.bool_ | str | None):
        yield path, str(value)
    elif isinstance(value, Real):
        yield path, float(value) if math.isfinite(value) else str(value)
    elif isinstance(value, np.ndarray):
        yield path, sketch(value) if value.dtype.kind in "biuf" else str(value.tolist())
    elif id(value) not in owners:
        kind, parts = _taken_apart(value)
        yield path, kind
        for step, part in parts.items():
            yield from describe(path + step, part, (*owners, id(value)))


def _taken_apart(value: Any) -> tuple[str, dict[str, Any]]:
    """Return what a value is, and its parts by the step that leads to each."""
    if isinstance(value, Mapping):
        return f"the keys {sorted(map(str, value))}", {f"[{key!r}]": part for key, part in value.items()}
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return f"a list of {len(value)}", {f"[{place}]": part for place, part in enumerate(value)}
    kind = getattr(value, "__name__", type(value).__name__)
    return kind, {f".{name}": part for name, part in _settings(value).items()}


def _settings(value: Any) -> Mapping[str, Any]:
    """Return what an object was made with. What it has noted or cached since is no setting."""
    if isinstance(value, type):
        return {}
    if isinstance(value, partial):
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    if inspect.isfunction(value):
        enclosed = inspect.getclosurevars(value).nonlocals
        return {name: part for name, part in enclosed.items() if isinstance(part, Real | str | tuple)}
    if hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.init and field.compare]
        return {name: getattr(value, name) for name in names if name != "about" and name[0] != "_"}
    made_with = inspect.signature(type(value).__init__).parameters
    return {k: v for k, v in getattr(value, "__dict__", {}).items() if k.lstrip("_") in made_with}


def sketch(array: Any) -> list[float]:
    """Return an array's norm and two projections of it. A hash would not do: machines round differently."""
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
