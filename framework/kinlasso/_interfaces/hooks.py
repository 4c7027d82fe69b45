"""The hooks through which every plugin, built in or not, adds to the registry."""

from collections.abc import Callable
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("kinlasso")
hookimpl = pluggy.HookimplMarker("kinlasso")

Register = Callable[[str, Any], None]
"""`register(name, instance)`. The first line of the instance's docstring describes it to users."""


@hookspec
def register_penalties(register: Register) -> None:
    """Add penalties, for `penalty=`."""


@hookspec
def register_losses(register: Register) -> None:
    """Add losses, for `family=`."""


@hookspec
def register_solvers(register: Register) -> None:
    """Add solvers, for `solver=`."""


@hookspec
def register_mechanisms(register: Register) -> None:
    """Add mechanisms, for strategies to build on."""


@hookspec
def register_strategies(register: Register) -> None:
    """Add strategies, for `strategy=`."""


@hookspec
def register_criteria(register: Register) -> None:
    """Add criteria, for `criterion=`."""


@hookspec
def register_tuners(register: Register) -> None:
    """Add tuners, for `tuner=`."""
