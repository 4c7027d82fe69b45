"""Compiled loops that specialise on plugin types, and that are safe to cache on disk.

numba's own cache is unsafe here. It notices edits to the loop's file only, it tells `NamedTuple`
types apart by their bare names, and one entry whose type has been uninstalled spoils all entries of
the function. So each combination of types gets its own clone of the loop, and each type a stand-in,
both named after a digest of every source file that the compiled code can reach.
"""

import functools
import hashlib
import sys
import threading
import uuid
from collections import namedtuple
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, ParamSpec, TypeVar, cast

import numba

from kinlasso._core.dispatch import Generic
from kinlasso._core.traits import traits

_P = ParamSpec("_P")
_R = TypeVar("_R")
_OPTIONS = {"nogil": True, "error_model": "numpy"}
_LOCK = threading.Lock()


def compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Decorator for a function that kernels and methods call. It is cached as part of its callers."""
    return cast(Callable[_P, _R], numba.njit(function, no_cfunc_wrapper=True, **_OPTIONS))


def kernel(loop: Callable[_P, _R]) -> Callable[_P, _R]:
    """Decorator for a compiled function that Python calls, with positional arguments.

    Penalties and losses must be arguments of their own, not parts of another. A kernel releases the
    interpreter's lock. Other compiled code cannot call it: share a `compiled` function instead.
    """
    clones: dict[object, tuple[Any, dict[type, Any]]] = {}

    @functools.wraps(loop)
    def call(*arguments: Any) -> Any:
        kinds = tuple(type(argument) for argument in arguments if hasattr(argument, "_fields"))
        key = kinds, Generic.revision
        if key not in clones:
            with _LOCK:
                if key not in clones:
                    clones[key] = _specialise(cast(FunctionType, loop), kinds)
        clone, stand_ins = clones[key]
        return clone(*[stand_ins[type(a)]._make(a) if type(a) in stand_ins else a for a in arguments])

    return cast(Callable[_P, _R], call)


def _specialise(loop: FunctionType, kinds: tuple[type, ...]) -> tuple[Any, dict[type, Any]]:
    stand_ins = {kind: _stand_in(kind) for kind in kinds if hasattr(kind, "__traits__") or _methods(kind)}
    digest = _digest([loop], kinds, *(stand_ins.get(kind, kind).__name__ for kind in kinds))
    return _clone(loop, digest or uuid.uuid4().hex, cache=digest is not None), stand_ins


@functools.cache
def _clone(loop: FunctionType, tag: str, cache: bool) -> Any:
    clone = FunctionType(loop.__code__, loop.__globals__, loop.__name__, loop.__defaults__, loop.__closure__)
    clone.__qualname__ = f"{loop.__qualname__}_{tag}"
    try:
        return numba.njit(clone, cache=cache, no_cfunc_wrapper=True, **_OPTIONS)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(clone, **_OPTIONS)


def _methods(kind: type) -> list[Any]:
    return [method for generic in Generic.instances if (method := generic.own_method(kind))]


def _stand_in(kind: Any) -> Any:
    """A type with the same fields and methods, under a name that changes whenever they may have."""
    digest = _digest([kind, *_methods(kind)], (kind,), kind.__module__, kind.__qualname__, repr(traits(kind)))
    identity = "_".join(str(id(part)) for part in (kind, *_methods(kind)))
    name = f"{kind.__name__}_{digest or identity}"
    # The cache's index refers to the type by name, so it must be found in a module.
    existing = globals().get(name)
    if existing is None or existing.__stands_for__ is not kind:
        name = name if existing is None else f"{name}_{identity}"  # Its module was reloaded.
        fresh: Any = namedtuple(name, kind._fields, module=__name__)  # type: ignore[misc]
        fresh.__stands_for__, fresh.__methods__ = kind, _methods(kind)  # Keeps the ids in use.
        globals().setdefault(name, fresh)
    return globals()[name]


def _digest(roots: list[Any], kinds: tuple[type, ...], *names: str) -> str | None:
    """A digest of the sources that `roots` reach, or None if some are in a script or a notebook."""
    modules = {part.__module__ for part in _reachable([*roots, *kinds], kinds)} | {__name__}
    sources = [_source_digest(module) for module in sorted(modules)]
    if None in sources:
        return None
    return hashlib.sha256(repr((sources, names)).encode()).hexdigest()[:16]


def _source_digest(name: str) -> str | None:
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if name == "__main__" or spec is None or not spec.has_location:
        return None
    # Kept on the spec, which a reload replaces: a file edited later is not the code that is running.
    if not hasattr(spec, "kinlasso_digest"):
        source = Path(spec.origin)
        spec.kinlasso_digest = hashlib.sha256(source.read_bytes()).hexdigest() if source.is_file() else None
    return cast(str | None, spec.kinlasso_digest)


def _reachable(roots: list[Any], kinds: tuple[type, ...]) -> set[Any]:
    seen: set[Any] = set()
    pending = list(roots)
    while pending:
        part = pending.pop()
        part = getattr(part, "py_func", part)
        if isinstance(part, Generic):
            pending += [part.find(kind) for kind in kinds]
        elif isinstance(part, FunctionType | type) and part not in seen and not _is_library(part.__module__):
            seen.add(part)
            if isinstance(part, FunctionType):
                pending += _mentioned(part)
    return seen


def _mentioned(function: FunctionType) -> Iterator[Any]:
    """The values that a function names: globals, attributes of global modules, and closed-over ones."""
    names = set(_names(function.__code__))
    for value in (function.__globals__[name] for name in names & function.__globals__.keys()):
        if not isinstance(value, ModuleType):
            yield value
        elif not _is_library(value.__name__):
            yield from (vars(value).get(name) for name in names)
    yield from (cell.cell_contents for cell in function.__closure__ or ())


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names | {"numba", "numpy", "scipy"}
