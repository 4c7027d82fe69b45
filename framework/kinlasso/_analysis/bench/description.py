"""Estimators and plugins as text that changes with their settings, their version or the user's code."""

import dataclasses
import dis
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from kinlasso._interfaces.registry import BUILT_IN, registry
from kinlasso._jit.dispatch import Generic
from kinlasso._model import Model

_PLAIN = Number | np.generic | str | bytes | range | slice | PurePath | Enum | None
_HARMLESS = {"n_jobs", "verbose", "about"}
_CALLED = {"__init__", "__post_init__", "__call__", "__traits__"}


def digest(*parts: Any) -> str:
    """Hash arrays by their values, and anything else by its text. The result starts with #."""
    found = hashlib.sha256()
    for part in parts:
        if sparse.issparse(part):
            part = digest((rows := part.tocsr()).shape, rows.indptr, rows.indices, rows.data)
        elif isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            found.update(np.ascontiguousarray(part, np.float64).tobytes())
            part = part.shape
        found.update(repr(part.tolist() if isinstance(part, np.ndarray) else part).encode())
    return f"#{found.hexdigest()[:16]}"


def describe(path: str, value: Any, owners: tuple[int, ...] = ()) -> Iterator[tuple[str, str]]:
    """Yield a value and its parts, each under a path such as "estimator.alpha"."""
    value = getattr(value, "py_func", value)
    if isinstance(value, _PLAIN):
        yield path, repr(value.item() if isinstance(value, np.generic) else value)
        if isinstance(value, str) and value in (named := _registered()) and id(named[value]) not in owners:
            yield from describe(f"{path}.plugin", named[value], owners)
    elif isinstance(value, set | frozenset):
        yield path, digest(sorted(map(repr, value)))
    elif hasattr(value, "__array__") and not isinstance(value, type | ModuleType):
        labels = getattr(value, "columns", ()), getattr(value, "index", ())
        yield path, digest(np.asarray(value), *(list(own) for own in labels if not callable(own)))
    elif id(value) not in owners:
        kind, parts = _taken_apart(value)
        yield path, kind
        for step, part in parts.items():
            yield from describe(f"{path}.{step}", part, (*owners, id(value)))


def _registered() -> dict[str, Any]:
    """Return by name the plugins that are not built in, since a setting may give only the name."""
    return {entry.name: entry.value for entry in registry().entries() if entry.package != BUILT_IN}


def _taken_apart(value: Any) -> tuple[str, Mapping[Any, Any]]:
    """Return what a value is, and its parts. What it has noted or cached since it was made is no part."""
    if isinstance(value, Mapping):
        return f"the keys {sorted(map(str, value))}", value
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return f"a list of {len(value)}", dict(enumerate(value))
    if isinstance(value, partial):
        return "partial", {"func": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, MethodType):
        return "a method", {"function": value.__func__, "self": value.__self__}
    if isinstance(value, type | FunctionType):
        return _code(value)
    if isinstance(value, ModuleType | Generic):
        return value.__name__, {}
    if isinstance(value, np.random.RandomState):
        return "RandomState", {"state": value.get_state()}
    if isinstance(model := getattr(value, "_model", None), Model):  # It is pretrained.
        return digest(model.schema.names, model.coef, model.pooled_coef), {}
    if isinstance(value, np.random.Generator):
        return "Generator", value.bit_generator.state
    name, code = _code(type(value))
    if hasattr(value, "get_params"):
        parts = value.get_params(deep=False)
    elif hasattr(value, "_fields"):
        parts = value._asdict()
    elif dataclasses.is_dataclass(value):  # A field that is not shown may hold a password.
        parts = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare and f.repr}
    else:
        made_with = inspect.signature(type(value).__init__).parameters
        state = getattr(value, "__dict__", {}).items()
        parts = {k: v for k, v in state if k.lstrip("_") in made_with or (code and k[0] != "_")}
        if not (parts or code):  # A date, for instance, shows its value only in its text.
            name += " " + digest(re.sub(r"\b0x[0-9a-fA-F]+", "", repr(value)))
    parts = {key: part for key, part in {**code, **parts}.items() if key not in _HARMLESS}
    return f"{getattr(value, '__name__', '')} {name}".lstrip(), parts


def _code(value: type | FunctionType) -> tuple[str, Mapping[str, Any]]:
    """Describe a library's class or function by the library's version, and the user's by its code."""
    package = (value.__module__ or "").partition(".")[0]
    parts: Mapping[str, Any] = (
        inspect.getclosurevars(value).nonlocals if isinstance(value, FunctionType) else {}
    )
    if _is_library(package):
        version = getattr(sys.modules.get(package), "__version__", "")
        return f"{value.__name__} of {package} {version}".rstrip(), parts
    if isinstance(value, type):
        members = {name: own for name, own in vars(value).items() if name[:2] != "__" or name in _CALLED}
        members = {k: getattr(own, "fget", getattr(own, "__func__", own)) for k, own in members.items()}
        members |= {one.__name__: one.find(value) for one in Generic._instances if hasattr(value, "_fields")}
        return f"{value.__name__} with {digest(sorted(members))}", members | {"bases": value.__bases__}
    steps = list(_instructions(value.__code__))
    read = {name: value.__globals__.get(name) for action, name in steps if action == "LOAD_GLOBAL"}
    attributes = [name for action, name in steps if action in ("LOAD_ATTR", "LOAD_METHOD")]
    read = {**read, **parts, "defaults": (value.__defaults__, value.__kwdefaults__)}
    for attribute in attributes:  # These may be read from the user's modules, as in `helpers.clean(X)`.
        for name, own in list(read.items()):
            is_users = isinstance(own, ModuleType) and not _is_library(own.__name__.partition(".")[0])
            if is_users and attribute in vars(own) and attribute[:2] != "__":
                read[f"{name}.{attribute}"] = vars(own)[attribute]
    return digest(steps), read


def _is_library(package: str) -> bool:
    home = str(getattr(sys.modules.get(package), "__file__", ""))
    known = {*sys.stdlib_module_names, "kinlasso", "kinlasso_plugins"} - {"__main__"}
    return package in known or "site-packages" in home or "dist-packages" in home


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Yield a function's bytecode, which comments and layout leave alone."""
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
        else:
            yield step.opname, sorted(map(repr, own)) if isinstance(own := step.argval, frozenset) else own
