"""The hooks through which every plugin, built in or not, adds to the registry."""

from typing import Any, Protocol

import pluggy

hookspec = pluggy.HookspecMarker("kinlasso")
hookimpl = pluggy.HookimplMarker("kinlasso")
"""The decorator that marks a function as a plugin's implementation of the hook of the same name."""


class Register(Protocol):
    """The function that a hook calls for each plugin that it adds."""

    def __call__(self, name: str, value: Any) -> None:
        """Add a plugin under a name, which may shadow a built-in's but not be another package's.

        The value's `about`, or else the first line of its docstring, describes it to users.
        """


@hookspec
def register_penalties(register: Register) -> None:
    """Add penalties, for `penalty=`."""


@hookspec
def register_losses(register: Register) -> None:
    """Add losses, for `family=`. Each makes a family from its traits."""


@hookspec
def register_families(register: Register) -> None:
    """Add families, for `family=`."""


@hookspec
def register_terms(register: Register) -> None:
    """Add terms, for `terms=`."""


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
def register_wrappers(register: Register) -> None:
    """Add subclasses of `Wrapper` to put around the strategy of every fit, the first innermost."""


@hookspec
def register_criteria(register: Register) -> None:
    """Add criteria, for `criterion=`."""


@hookspec
def register_tuners(register: Register) -> None:
    """Add tuners, for `tuner=`."""
