"""Every built-in, a folder per interface, registered through the hooks that anyone may use."""

from kinlasso_plugins.criteria import register_criteria
from kinlasso_plugins.families import register_families
from kinlasso_plugins.losses import register_losses
from kinlasso_plugins.mechanisms import register_mechanisms
from kinlasso_plugins.penalties import register_penalties
from kinlasso_plugins.solvers import register_solvers
from kinlasso_plugins.strategies import register_strategies
from kinlasso_plugins.terms import register_terms
from kinlasso_plugins.tuners import register_tuners
from kinlasso_plugins.wrappers import register_wrappers

__all__ = [
    "register_criteria",
    "register_families",
    "register_losses",
    "register_mechanisms",
    "register_penalties",
    "register_solvers",
    "register_strategies",
    "register_terms",
    "register_tuners",
    "register_wrappers",
]
