"""The built-in solvers."""

from kinlasso.plugin import Register, hookimpl


@hookimpl
def register_solvers(register: Register) -> None:
    pass
