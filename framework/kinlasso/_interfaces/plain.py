"""Records as plain values, which are JSON's values, bytes and arrays, and the checked way back."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np

T = TypeVar("T")


def to_plain(value: Any) -> Any:
    """Turn dataclasses and named tuples into dictionaries, and other tuples into lists, at any depth."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {_native(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return _native(value)


def _native(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def from_plain(kind: type[T], value: Any) -> T:
    """Build a record from plain values. pydantic raises a `ValueError` if they break its annotations."""
    return cast(T, _adapter(cast(Any, kind)).validate_python([value])[0])


@cache
def _adapter(kind: Any) -> Any:
    # A fit that is never saved need not pay for this import.
    from pydantic import ConfigDict, TypeAdapter

    # pydantic takes no configuration for a dataclass itself, but passes that of a list on to it.
    return TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True, extra="forbid"))
