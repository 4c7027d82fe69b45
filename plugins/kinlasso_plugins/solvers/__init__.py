"""The built-in solvers."""

from kinlasso.plugin import Register, hookimpl
from kinlasso_plugins.solvers.admm import Admm
from kinlasso_plugins.solvers.cd import CoordinateDescent
from kinlasso_plugins.solvers.fista import Fista


@hookimpl
def register_solvers(register: Register) -> None:
    register("cd", CoordinateDescent())
    register("fista", Fista())
    register("admm", Admm())
