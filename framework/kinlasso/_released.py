"""Stand-ins for the modules that old pickles name, which pass each request on to `_model.released`.

They are installed when kinlasso is imported, so they import nothing until a pickle asks.
"""

import importlib
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_GONE = {
    "kinlasso": "_comparison _regularization_path _setting _compat _compat.strategies _core",
    "kinlasso._analysis.evaluate": "held_out",
    "kinlasso._core": "criterion hyperparameters mechanism penalty problem strategy traits two_stage",
    "kinlasso_plugins.strategies": "auto multi_task",
    "kinlasso_plugins.strategies.multi_task": "data_shared gamtl low_rank together",
}
_DELETED = {
    "kinlasso_plugins.selectors.shares": ("CommonPosterior",),
    "kinlasso_plugins.stages.requirements": ("unbounded",),
    "kinlasso_plugins.strategies.default": ("several_lend", "two_stage_if_asked"),
}
"""The names that are gone from modules that remain."""


def install() -> None:
    """Make the old names importable."""
    sys.meta_path.insert(0, _Finder())
    for package, modules in _GONE.items():
        for module in modules.split():
            sys.modules.setdefault(f"{package}.{module}", _Gone(f"{package}.{module}"))


class _Gone(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name[0].isupper():  # Pickles name only classes here, and tools that scan modules ask for more.
            raise AttributeError(name)
        return _find(self.__name__, name)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _DELETED else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    """It loads a module as usual, and then lets it answer for its deleted names."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = partial(_find_deleted, self.name)


def _find_deleted(module: str, name: str) -> Any:
    if name not in _DELETED[module]:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return _find(module, name)


def _find(module: str, name: str) -> Any:
    return importlib.import_module("kinlasso._model.released").find(module, name)
