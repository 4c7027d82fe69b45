"""The built-in strategies that wrap another."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.curves import Curved
from kinlasso_plugins.descriptors import Described
from kinlasso_plugins.families.quantile import AtLevel
from kinlasso_plugins.projection import Projected, ProjectedIfAsked
from kinlasso_plugins.wrappers.blended import Blended
from kinlasso_plugins.wrappers.rescaled import Rescaled

__all__ = ["Curved", "Projected", "Rescaled"]


@hookimpl
def register_wrappers(register: Register) -> None:
    register("max-features", ProjectedIfAsked)
    register("several-pretrained", Blended)
    register("descriptors", Described)
    register("quantile-level", AtLevel)
