"""The built-in penalties."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.penalties.l1 import L1

__all__ = ["L1"]


@hookimpl
def register_penalties(register: Register) -> None:
    register("l1", L1())
