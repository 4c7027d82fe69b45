"""The built-in tuners."""

from kinlasso.plugin import Register, hookimpl


@hookimpl
def register_tuners(register: Register) -> None:
    pass
