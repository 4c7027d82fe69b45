"""The built-in terms."""

from kinlasso.plugin import Register, hookimpl


@hookimpl
def register_terms(register: Register) -> None:
    pass
