"""The built-in strategies."""

from kinlasso.plugin import Register, hookimpl


@hookimpl
def register_strategies(register: Register) -> None:
    pass
