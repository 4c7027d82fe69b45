"""All that a plugin needs. The built-ins import nothing else from the framework."""

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.combinators import boxed, summed, translated
from kinlasso._interfaces.criterion import Criterion, Fold
from kinlasso._interfaces.evaluation import linear_predictors, task_losses
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hooks import Register, hookimpl
from kinlasso._interfaces.hyperparameters import Params, Range, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.loss import (
    Loss,
    derivatives,
    loss_conjugate,
    loss_value,
    stratum_conjugate,
    stratum_derivatives,
    stratum_value,
)
from kinlasso._interfaces.mechanism import Knowledge, Mechanism
from kinlasso._interfaces.null import Point, best_intercepts, lambda_max, profile
from kinlasso._interfaces.parameters import sliced, varies
from kinlasso._interfaces.penalty import (
    NonNegative,
    Penalty,
    conjugate,
    dual_norm,
    prox,
    subdifferential_distance,
    value,
)
from kinlasso._interfaces.problem import Path, Problem, Solver
from kinlasso._interfaces.registry import add_plugin, registered
from kinlasso._interfaces.selector import Selector
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.smooth import Smooth, information, losses
from kinlasso._interfaces.stage import JointStage, Stage
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso._interfaces.traits import Bounds, declare, traits
from kinlasso._interfaces.trial import Trial
from kinlasso._jit.dispatch import Generic
from kinlasso._jit.kernel import compiled, kernel
from kinlasso._search.average import Average
from kinlasso._search.pooled import Pooled, pooled_candidate
from kinlasso._search.progress import report_progress
from kinlasso._search.recipe import Recipe
from kinlasso._search.selectors import Best

__all__ = [
    "Average",
    "Best",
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
    "JointStage",
    "Knowledge",
    "Loss",
    "Matrix",
    "Mechanism",
    "NonNegative",
    "Params",
    "Path",
    "Penalty",
    "Point",
    "Pooled",
    "Problem",
    "Range",
    "Recipe",
    "Register",
    "Selector",
    "Setup",
    "Smooth",
    "Solver",
    "Space",
    "Stage",
    "Strategy",
    "Tasks",
    "Trial",
    "Tuner",
    "add_plugin",
    "best_intercepts",
    "boxed",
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
    "sliced",
    "stratum_conjugate",
    "stratum_derivatives",
    "stratum_value",
    "subdifferential_distance",
    "summed",
    "task_losses",
    "traits",
    "translated",
    "value",
    "varies",
]
