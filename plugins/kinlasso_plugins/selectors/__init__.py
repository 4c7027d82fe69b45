"""The built-in selectors, besides `kinlasso.plugin.Best`."""

from kinlasso_plugins.selectors.posterior import Posterior

__all__ = ["Posterior"]
