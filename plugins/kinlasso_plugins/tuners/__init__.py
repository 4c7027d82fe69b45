"""The built-in tuners."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.tuners.grid import Grid
from kinlasso_plugins.tuners.optuna import Optuna

__all__ = ["Grid", "Optuna"]


@hookimpl
def register_tuners(register: Register) -> None:
    register("grid", Grid())
    register("optuna", Optuna())
