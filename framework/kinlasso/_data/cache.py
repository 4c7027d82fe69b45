"""Results that are computed once, and found again by the values that they were computed from."""

import dataclasses
import threading
from abc import ABC
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

_T = TypeVar("_T")
_KEYS: WeakKeyDictionary[Any, Hashable] = WeakKeyDictionary()


class Cache:
    """A store that computes each result once, even under threads. A copy in another process starts empty."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def get(self, inputs: object, compute: Callable[[], _T]) -> _T:
        """Return `compute()`, or its earlier result for inputs of equal value."""
        key = _key(inputs)
        if key not in self._results:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._results:
                    self._results[key] = compute()
        return cast(_T, self._results[key])

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()


def _key(value: Any) -> Hashable:
    """Return a key that is equal for equal immutable values, also after they were sent to a worker.

    A frozen dataclass counts by its fields, except those declared with `compare=False`. An object that may
    change counts by its identity.
    """
    kind = type(value)
    if value is None or isinstance(value, str | float | int):
        return value
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple | list):
        return kind, *map(_key, value)
    if "__dataclass_params__" in vars(kind) and kind.__dataclass_params__.frozen:
        by_identity = cast(object, kind.__hash__) is object.__hash__ and hasattr(value, "__weakref__")
        return _remembered_key(value) if by_identity else _fields_key(value)
    if isinstance(value, Mapping):
        return dict, *map(_key, value.items())
    if isinstance(value, ABC) and not vars(value):  # A plugin without state, such as `Offset()`.
        return cast(Hashable, kind)
    return value if isinstance(value, Hashable) else _Identity(value)


def _fields_key(value: Any) -> Hashable:
    return type(value), *(_key(getattr(value, f.name)) for f in dataclasses.fields(value) if f.compare)


def _remembered_key(value: Any) -> Hashable:
    """Return the key of a setup or a candidate, which a search asks for thousands of times."""
    return _KEYS.get(value) or _KEYS.setdefault(value, _fields_key(value))


class _Identity:
    """A key for an object that has no hash. It keeps the object alive, so that no other takes its id."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)
