"""The fields of a plugin and of all its parts, as plain values that a study can store."""

import dataclasses
import inspect
import math
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from kinlasso_plugins.tuners.optuna.sketch import sketch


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
