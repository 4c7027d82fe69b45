"""All that a plugin needs. The built-ins import nothing else from the framework."""

from kinlasso._core.arrays import Bools, Floats, Ints, Matrix
from kinlasso._core.criterion import Candidate, Criterion, Fold
from kinlasso._core.dispatch import Generic
from kinlasso._core.evaluation import linear_predictors, task_losses
from kinlasso._core.hyperparameters import Params, Range, Space
from kinlasso._core.job import Job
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
from kinlasso._core.mechanism import Knowledge, Mechanism
from kinlasso._core.null import Point, best_intercepts, lambda_max, profile
from kinlasso._core.penalty import (
    NonNegative,
    Penalty,
    conjugate,
    dual_norm,
    prox,
    subdifferential_distance,
    value,
)
from kinlasso._core.pooled import PooledStage, pooled_candidate
from kinlasso._core.problem import Path, Problem, Solver
from kinlasso._core.setup import Setup
from kinlasso._core.smooth import Smooth, information, losses
from kinlasso._core.strategy import Fit, Strategy, Tuner
from kinlasso._core.tasks import Tasks
from kinlasso._core.traits import Bounds, declare, traits
from kinlasso._core.trial import Trial
from kinlasso._core.two_stage import TwoStage
from kinlasso._errors import InputError
from kinlasso._hooks import Register, hookimpl
from kinlasso._progress import report_progress
from kinlasso._registry import add_plugin, registered

__all__ = [
    "Bools",
    "Bounds",
    "Candidate",
    "Criterion",
    "Fit",
    "Floats",
    "Fold",
    "Generic",
    "InputError",
    "Ints",
    "Job",
    "Knowledge",
    "Loss",
    "Matrix",
    "Mechanism",
    "NonNegative",
    "Params",
    "Path",
    "Penalty",
    "Point",
    "PooledStage",
    "Problem",
    "Range",
    "Register",
    "Setup",
    "Smooth",
    "Solver",
    "Space",
    "Strategy",
    "Tasks",
    "Trial",
    "Tuner",
    "TwoStage",
    "add_plugin",
    "best_intercepts",
    "compiled",
    "conjugate",
    "declare",
    "derivatives",
    "dual_norm",
    "hookimpl",
    "information",
    "kernel",
    "lambda_max",
    "linear_predictors",
    "loss_conjugate",
    "loss_value",
    "losses",
    "pooled_candidate",
    "profile",
    "prox",
    "registered",
    "report_progress",
    "stratum_conjugate",
    "stratum_derivatives",
    "stratum_value",
    "subdifferential_distance",
    "task_losses",
    "traits",
    "value",
]
