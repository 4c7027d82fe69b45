"""All that a plugin needs. The built-ins import nothing else from the framework."""

from kinlasso._core.arrays import Bools, Floats, Ints, Matrix
from kinlasso._core.dispatch import Generic
from kinlasso._core.hyperparameters import Params, Range, Space
from kinlasso._core.kernel import compiled, kernel
from kinlasso._core.loss import (
    Loss,
    derivatives,
    loss_conjugate,
    loss_value,
    stratum_conjugate,
    stratum_derivatives,
    stratum_value,
)
from kinlasso._core.null import best_intercepts, lambda_max
from kinlasso._core.penalty import (
    NonNegative,
    Penalty,
    conjugate,
    dual_norm,
    prox,
    subdifferential_distance,
    value,
)
from kinlasso._core.problem import Path, Problem, Solver
from kinlasso._core.smooth import Smooth, losses
from kinlasso._core.tasks import Tasks
from kinlasso._core.traits import Bounds, declare, traits
from kinlasso._errors import InputError
from kinlasso._hooks import Register, hookimpl
from kinlasso._registry import add_plugin

__all__ = [
    "Bools",
    "Bounds",
    "Floats",
    "Generic",
    "InputError",
    "Ints",
    "Loss",
    "Matrix",
    "NonNegative",
    "Params",
    "Path",
    "Penalty",
    "Problem",
    "Range",
    "Register",
    "Smooth",
    "Solver",
    "Space",
    "Tasks",
    "add_plugin",
    "best_intercepts",
    "compiled",
    "conjugate",
    "declare",
    "derivatives",
    "dual_norm",
    "hookimpl",
    "kernel",
    "lambda_max",
    "loss_conjugate",
    "loss_value",
    "losses",
    "prox",
    "stratum_conjugate",
    "stratum_derivatives",
    "stratum_value",
    "subdifferential_distance",
    "traits",
    "value",
]
