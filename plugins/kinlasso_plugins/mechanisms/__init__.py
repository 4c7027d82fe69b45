"""The built-in mechanisms."""

from kinlasso.plugin import Register, hookimpl


@hookimpl
def register_mechanisms(register: Register) -> None:
    pass
