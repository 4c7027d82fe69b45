"""Stand-ins for the private modules that old pickles name. Each imports nothing until it is used."""

import importlib
import sys
from types import ModuleType
from typing import Any

_STRATEGIES = "_compat.strategies"
_MOVED = {
    "kinlasso._comparison": "_analysis.comparison",
    "kinlasso._regularization_path": "_analysis.regularization_path",
    "kinlasso._setting": "theory._setting",
    "kinlasso._core": "_compat",
    "kinlasso._core.two_stage": _STRATEGIES,
    **{
        f"kinlasso._core.{name}": "plugin"
        for name in ("criterion", "hyperparameters", "mechanism", "penalty", "problem", "strategy", "traits")
    },
    "kinlasso_plugins.strategies.auto": _STRATEGIES,
    "kinlasso_plugins.strategies.multi_task": _STRATEGIES,
    **{
        f"kinlasso_plugins.strategies.multi_task.{name}": _STRATEGIES
        for name in ("data_shared", "gamtl", "low_rank", "together")
    },
}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name[0].isupper():  # Pickles name only classes here, and tools that scan modules ask for more.
            raise AttributeError(name)
        return getattr(importlib.import_module(f"kinlasso.{_MOVED[self.__name__]}"), name)


def install() -> None:
    """Make the old module names importable."""
    for name in _MOVED:
        sys.modules.setdefault(name, _Moved(name))
