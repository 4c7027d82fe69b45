"""The built-in criteria."""

from kinlasso.plugin import Register, hookimpl


@hookimpl
def register_criteria(register: Register) -> None:
    pass
