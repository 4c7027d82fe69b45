"""The built-in mechanisms."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.mechanisms.adaptive import Adaptive
from kinlasso_plugins.mechanisms.asymmetric import Asymmetric
from kinlasso_plugins.mechanisms.offset import Offset
from kinlasso_plugins.mechanisms.support import Support

__all__ = ["Adaptive", "Asymmetric", "Offset", "Support"]


@hookimpl
def register_mechanisms(register: Register) -> None:
    register("offset", Offset())
    register("support", Support())
    register("adaptive", Adaptive())
    register("asymmetric", Asymmetric())
