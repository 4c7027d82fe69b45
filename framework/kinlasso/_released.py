"""Stand-ins for the modules that old pickles name, which pass each request on to `_model.released`.

They are installed when kinlasso is imported, so they import nothing until a pickle asks.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

_GONE = {
    "kinlasso": "_comparison _regularization_path _setting _compat _compat.strategies _core",
    "kinlasso._analysis.evaluate": "held_out",
    "kinlasso._core": "criterion hyperparameters mechanism penalty problem strategy traits two_stage",
    "kinlasso_plugins.strategies": "auto multi_task",
    "kinlasso_plugins.strategies.multi_task": "data_shared gamtl low_rank together",
}


def install() -> None:
    """Make the old module names importable."""
    for package, modules in _GONE.items():
        for module in modules.split():
            sys.modules.setdefault(f"{package}.{module}", _Gone(f"{package}.{module}"))


class _Gone(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name[0].isupper():  # Pickles name only classes here, and tools that scan modules ask for more.
            raise AttributeError(name)
        return importlib.import_module("kinlasso._model.released").find(self.__name__, name)
