"""Compiled loops that specialise on plugin types, and that are safe to cache on disk.

numba's own cache is unsafe here. It notices edits to the loop's file only, it tells `NamedTuple`
types apart by their bare names, and one entry whose type has been uninstalled spoils all entries of
the function. Two processes that compile different signatures at once may also file them under one
number. So each signature gets its own clone of the loop, and each type a stand-in, both named after a
digest of all that the compiled code can reach.
"""

import functools
import threading
import uuid
from collections import namedtuple
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from kinlasso._jit.digest import digest
from kinlasso._jit.dispatch import Generic
from kinlasso._jit.linking import COMPILER, Outer, Shared
from kinlasso._jit.rejection import explain

_P = ParamSpec("_P")
_R = TypeVar("_R")
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": Outer}
_LOCK = threading.Lock()
_LAYOUT = 0x503
"""These bits of an array's flags matter to numba: C order, Fortran order, aligned and writable."""


def compiled(
    function: Callable[_P, _R], *, allocates: bool = True, reorders: bool = False
) -> Callable[_P, _R]:
    """Compile with numba a function that kernels and methods call. It is cached as part of its callers.

    Unless it `allocates`, the function can make no array, and is only for compiled callers. It then counts
    no references to arrays, which in a small task would cost more than the arithmetic. If it `reorders`, its
    sums may use vector instructions.
    """
    options = _OPTIONS | {"_nrt": allocates, "fastmath": {"reassoc", "contract"} if reorders else False}
    pipeline = options.pop("pipeline_class")
    shared = Shared(function, targetoptions=options | {"nopython": True}, pipeline_class=pipeline)
    return cast(Callable[_P, _R], shared)


def kernel(loop: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile with numba a loop that Python calls, once for each combination of argument types.

    The compiled code is cached on disk under a digest of all the code that it reaches, and it releases the
    global interpreter lock. Other compiled code cannot call a kernel: share a `compiled` function instead.
    The arguments are positional. Any penalty or loss that the loop uses must be one, or a field of one.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import kernel, value
    >>> from kinlasso_plugins.penalties import L1
    >>> @kernel
    ... def total(penalty, w, lam):
    ...     result = 0.0
    ...     for entry in w:
    ...         result += value(penalty, entry, lam)
    ...     return result
    >>> total(L1(), np.array([1.0, -2.0]), 0.5)
    1.5
    """
    clones: dict[object, tuple[Any, dict[type, Any]]] = {}

    @functools.wraps(loop)
    def call(*arguments: Any) -> Any:
        key = _form(arguments), Generic._revision
        if key not in clones:
            with _LOCK:
                if key not in clones:
                    clones[key] = _specialise(cast(FunctionType, loop), arguments)
        clone, stand_ins = clones[key]
        try:
            return clone(*_substituted(arguments, stand_ins))
        except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
            if (brief := explain(error, _kinds(arguments))) is None:
                raise
            raise brief from None

    return cast(Callable[_P, _R], call)


def _form(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return a key that determines the values' numba types, many times faster than `numba.typeof`."""
    return tuple(
        [
            (v.dtype, v.ndim, v.flags.num & _LAYOUT)
            if isinstance(v, np.ndarray)
            else (type(v), _form(v))
            if isinstance(v, tuple)
            else type(v)
            for v in values
        ]
    )


def _kinds(values: tuple[Any, ...]) -> Iterator[type]:
    """Yield the `NamedTuple` types in some values, at any depth."""
    for value in values:
        if hasattr(value, "_fields"):
            yield type(value)
            yield from _kinds(value)


def _substituted(values: tuple[Any, ...], stand_ins: dict[type, Any]) -> list[Any]:
    return [
        stand_ins[type(v)]._make(_substituted(v, stand_ins)) if type(v) in stand_ins else v for v in values
    ]


def _specialise(loop: FunctionType, arguments: tuple[Any, ...]) -> tuple[Any, dict[type, Any]]:
    kinds = list(_kinds(arguments))
    stand_ins = {kind: _stand_in(kind) for kind in kinds if hasattr(kind, "__traits__") or _methods(kind)}
    signature = [str(numba.typeof(value)) for value in _substituted(arguments, stand_ins)]
    tag = digest([loop, _clone.__wrapped__, *COMPILER, *kinds], *signature)
    return _clone(loop, tag or uuid.uuid4().hex, cache=tag is not None), stand_ins


@functools.cache
def _clone(loop: FunctionType, tag: str, cache: bool) -> Any:
    clone = FunctionType(loop.__code__, loop.__globals__, loop.__name__, loop.__defaults__, loop.__closure__)
    clone.__qualname__ = f"{loop.__qualname__}_{tag}"
    try:
        return numba.njit(clone, cache=cache, **_OPTIONS)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(clone, **_OPTIONS)


def _methods(kind: type) -> list[Any]:
    return [method for generic in Generic._instances if (method := generic._own_method(kind))]


def _stand_in(kind: Any) -> Any:
    """Return a type with the same fields and methods, whose name changes whenever they may have."""
    traits = repr(getattr(kind, "__traits__", None))
    tag = digest([kind, *_methods(kind)], kind.__module__, kind.__qualname__, traits)
    identity = "_".join(str(id(part)) for part in (kind, *_methods(kind)))
    name = f"{kind.__name__}_{tag or identity}"
    # The cache's index refers to the type by name, so it must be found in a module.
    existing = globals().get(name)
    if existing is None or existing.__stands_for__ is not kind:
        name = name if existing is None else f"{name}_{identity}"  # Its module was reloaded.
        fresh = cast(Any, namedtuple)(name, kind._fields, module=__name__)
        fresh.__stands_for__, fresh.__methods__ = kind, _methods(kind)  # Keeps the ids in use.
        globals().setdefault(name, fresh)
    return globals()[name]
