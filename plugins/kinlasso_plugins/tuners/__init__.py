"""The built-in tuners."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.tuners.grid import Grid

__all__ = ["Grid"]


@hookimpl
def register_tuners(register: Register) -> None:
    register("grid", Grid())
