"""The built-in families."""

from kinlasso.plugin import Register, hookimpl


@hookimpl
def register_families(register: Register) -> None:
    pass
