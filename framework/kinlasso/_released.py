"""What it takes to open the pickles of earlier releases, which name classes that have moved or are gone.

This runs when kinlasso is imported, so it imports nothing until a pickle asks.
"""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

_INTERFACES = "criterion", "hyperparameters", "mechanism", "penalty", "problem", "strategy", "traits"
_MULTI_TASK = "", ".data_shared", ".gamtl", ".low_rank", ".together"
_MOVED = {
    "kinlasso._comparison": "_analysis.comparison",
    "kinlasso._regularization_path": "_analysis.regularization_path",
    "kinlasso._setting": "theory._setting",
    **dict.fromkeys(["kinlasso._compat", "kinlasso._compat.strategies"], "plugin"),
    **dict.fromkeys(["kinlasso._core", "kinlasso._core.two_stage"], "plugin"),
    **{f"kinlasso._core.{name}": "plugin" for name in _INTERFACES},
    "kinlasso_plugins.strategies.auto": "plugin",
    **{f"kinlasso_plugins.strategies.multi_task{name}": "plugin" for name in _MULTI_TASK},
}
"""For each old module, the one that has its classes now."""

_State = dict[str, Any]
_BUILT_IN: dict[str, Callable[[_State], str]] = {
    "Auto": lambda state: "auto",
    "DataShared": lambda state: "data-shared",
    "Gamtl": lambda state: "gamtl-signed" if state["signed"] else "gamtl" if state["by_group"] else "amtl",
    "Mtfl": lambda state: "mtfl",
    "Mtrl": lambda state: "mtrl",
    "Together": lambda state: "multitask-lasso" if state["penalty"] == "multitask" else "mt-sgl",
}
"""For each class that a built-in strategy once had, the name of the strategy in a pickled state."""


def install() -> None:
    """Make the old module names importable."""
    for name in _MOVED:
        sys.modules.setdefault(name, _Moved(name))


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name[0].isupper():  # Pickles name only classes here, and tools that scan modules ask for more.
            raise AttributeError(name)
        home = importlib.import_module(f"kinlasso.{_MOVED[self.__name__]}")
        if name == "TwoStage" or name in _BUILT_IN:
            return type(name, (home.Recipe,), {"__setstate__": _wake_as_recipe})
        return getattr(home, name)


def _wake_as_recipe(self: Any, state: _State) -> None:
    """Turn an instance of a class that is gone into the strategy that does the same today."""
    plugin = importlib.import_module("kinlasso.plugin")
    if name := _BUILT_IN.get(type(self).__name__):
        (strategy,) = plugin.registered("strategy", [name(state)]).values()
    else:
        same = {field: state[field] for field in ("about", "mechanisms", "penalty", "derive")}
        selector = plugin.Best(each_task=state["each_task"])
        strategy = plugin.Recipe(space=state["settings"], selector=selector, **same)
    vars(self).update(vars(strategy))
    object.__setattr__(self, "__class__", type(strategy))
