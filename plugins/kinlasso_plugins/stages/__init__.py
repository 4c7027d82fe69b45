"""The built-in stages, besides `kinlasso.plugin.Pooled`."""

from kinlasso_plugins.stages.hierarchical import Hierarchical
from kinlasso_plugins.stages.links import Links
from kinlasso_plugins.stages.ridge_pooled import RidgePooled
from kinlasso_plugins.stages.sources import Sources

__all__ = ["Hierarchical", "Links", "RidgePooled", "Sources"]
