"""A digest of all that a compiled function depends on, under which it is safe to cache."""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from kinlasso._jit.dispatch import Generic

_LIBRARIES = sys.stdlib_module_names | {"numba", "numpy", "scipy"}


def digest(roots: Iterable[Any], *names: str) -> str | None:
    """Hash `names` and all that some functions and types refer to. Return None if that includes a script.

    The digest covers their source files, and also the code and constants that are loaded, because a file may
    have been edited since it was imported and a constant may come from anywhere.
    """
    parts = _reachable(roots)
    sources = [_source_digest(module) for module in sorted({part.__module__ for part in parts})]
    if None in sources:
        return None
    loaded = sorted(_loaded(part) for part in parts if isinstance(part, FunctionType))
    return hashlib.sha256(repr((sources, loaded, names)).encode()).hexdigest()[:16]


def _reachable(roots: Iterable[Any]) -> set[Any]:
    """Collect the functions and types that `roots` refer to, and the generic methods for those types."""
    seen: set[Any] = set()
    pending = list(roots)
    while pending:
        part = pending.pop()
        part = getattr(part, "py_func", part)
        if isinstance(part, tuple):
            pending += [type(part), *part]
        elif (
            isinstance(part, FunctionType | type | Generic)
            and part not in seen
            and not _is_library(part.__module__)
        ):
            seen.add(part)
            if isinstance(part, FunctionType):
                pending += _mentioned(part)
            else:
                kinds = [kind for kind in seen if hasattr(kind, "_fields")]
                pending += [
                    generic.find(kind) for generic in seen if isinstance(generic, Generic) for kind in kinds
                ]
    return seen


def _mentioned(function: FunctionType) -> Iterator[Any]:
    """Yield the values that a function refers to: globals, module attributes, defaults and closures."""
    names = sorted({name for code in _codes(function.__code__) for name in code.co_names})
    values = [function.__globals__.get(name) for name in names]
    modules: list[ModuleType] = []
    for value in values:
        if not isinstance(value, ModuleType):
            yield value
        elif not _is_library(value.__name__) and value not in modules:
            modules.append(value)
            values += [vars(value).get(name) for name in names]
    yield from function.__defaults__ or ()
    yield from (cell.cell_contents for cell in function.__closure__ or ())


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _loaded(function: FunctionType) -> str:
    """Describe a function as it is in memory, with the values that numba would freeze into it."""
    codes = [(code.co_code, code.co_names, _constant(code.co_consts)) for code in _codes(function.__code__)]
    return repr(
        (function.__qualname__, codes, [text for text in map(_constant, _mentioned(function)) if text])
    )


def _constant(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, tuple):
        return repr([_constant(item) for item in value])
    if isinstance(value, frozenset):
        return repr(sorted(map(_constant, value)))
    if isinstance(value, int | float | complex | str | np.generic):
        return repr(value)
    return ""


def _source_digest(name: str) -> str | None:
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if name == "__main__" or spec is None or not spec.has_location:
        return None
    # Kept on the spec, which a reload replaces.
    if not hasattr(spec, "kinlasso_digest"):
        source = Path(spec.origin)
        spec.kinlasso_digest = hashlib.sha256(source.read_bytes()).hexdigest() if source.is_file() else None
    return cast(str | None, spec.kinlasso_digest)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
