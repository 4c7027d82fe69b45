"""A digest of all that a compiled function depends on, under which it is safe to cache."""

import dis
import hashlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numpy as np
from numba.core.dispatcher import Dispatcher

from kinlasso._jit.dispatch import Generic

_LIBRARIES = sys.stdlib_module_names | {"numba", "numpy", "scipy"}


class _Unknown(Exception):
    """Some code depends on something that cannot be recognised in another process."""


def digest(roots: Sequence[Any], *names: str) -> str | None:
    """Hash `names` and all that some functions and types refer to. Return None if that cannot be known.

    The digest covers their source files, and also the code and constants that are loaded, because a file may
    have been edited since it was imported and a constant may come from anywhere. A script or a notebook
    has no file to go by, so its parts are described as they are in memory.
    """
    parts = _reachable(roots)
    scripted = {part for part in parts if part.__module__ == "__main__"}
    parts -= scripted
    try:
        sources = [_source_digest(module) for module in sorted({part.__module__ for part in parts})]
        sources += sorted(_scripted(part, part in roots) for part in scripted)
    except _Unknown:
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


def _scripted(part: Any, is_root: bool = False) -> str:
    """Describe a script's type or function, with all that its names stand for."""
    if hasattr(part, "__traits__"):
        return repr((part.__qualname__, part._fields, part.__traits__))
    if not isinstance(part, FunctionType):
        raise _Unknown
    roles = sorted(
        (generic.__name__, kind.__qualname__)
        for generic in Generic._instances
        for kind, method in generic._methods.items()
        if method is part
    )
    # Methods and kernels are compiled anew for each digest. Any other function is compiled once, and would
    # keep the old value of a variable that the script has since changed.
    is_fresh, codes = is_root or bool(roles), list(_codes(part.__code__))
    names = {
        step.argval for code in codes for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"
    }
    values = [part.__globals__.get(name) for name in sorted(names)]
    values += [cell.cell_contents for cell in part.__closure__ or ()]
    used = [_identity(value, is_fresh) for value in values]
    body = [(code.co_code, code.co_names, code.co_varnames, _constant(code.co_consts)) for code in codes]
    return repr((roles, body, used, _identity(part.__defaults__, True)))


def _identity(value: Any, allows_variables: bool) -> str:
    """Describe a value that a script's function reads."""
    if isinstance(value, ModuleType) and _is_library(value.__name__):
        return value.__name__
    if value is None or isinstance(value, np.ufunc | Generic):
        return str(getattr(value, "__name__", None))
    home, name = getattr(value, "__module__", None), getattr(value, "__name__", "")
    if home and home != "__main__" and getattr(sys.modules.get(home), name, None) is value:
        return f"{home}.{name}"
    if allows_variables:
        # Types that are declared for its arguments or its locals do not show in a function's code.
        if home == "__main__" and isinstance(value, Dispatcher) and value._can_compile and not value.locals:
            options = sorted(
                (key, _constant(frozenset(option) if isinstance(option, set) else option))
                for key, option in value.targetoptions.items()
            )
            return repr((_scripted(value.py_func), options))
        if type(value) is tuple:
            return repr([_identity(item, True) for item in value])
        if not isinstance(value, tuple) and (text := _constant(value)):
            return text
    raise _Unknown


def _source_digest(name: str) -> str:
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None or not spec.has_location or not Path(spec.origin).is_file():
        raise _Unknown
    # Kept on the spec, which a reload replaces.
    if not hasattr(spec, "kinlasso_digest"):
        spec.kinlasso_digest = hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest()
    return cast(str, spec.kinlasso_digest)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
