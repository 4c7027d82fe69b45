"""The built-in losses."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.losses.squared import Squared

__all__ = ["Squared"]


@hookimpl
def register_losses(register: Register) -> None:
    register("gaussian", Squared())
