"""The names of `kinlasso.plugin` that concern search."""

from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hooks import Register, hookimpl
from kinlasso._interfaces.hyperparameters import Params, Range, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.mechanism import Knowledge, Mechanism
from kinlasso._interfaces.problem import Path, Problem, Solver
from kinlasso._interfaces.registry import add_plugin, registered
from kinlasso._interfaces.selector import Selector
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.stage import JointStage, Stage
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso._interfaces.transform import Transform
from kinlasso._interfaces.trial import Trial
from kinlasso._jit.dispatch import Generic
from kinlasso._jit.kernel import compiled, kernel
from kinlasso._search.average import Average
from kinlasso._search.pooled import Pooled, pooled_candidate
from kinlasso._search.progress import report_progress
from kinlasso._search.recipe import Recipe
from kinlasso._search.selectors import Best
from kinlasso._search.staged import tune_stages
from kinlasso._search.wrapper import Wrapper

__all__: list[str] = [
    "Average",
    "Best",
    "Candidate",
    "Fit",
    "Generic",
    "Job",
    "JointStage",
    "Knowledge",
    "Mechanism",
    "Params",
    "Path",
    "Pooled",
    "Problem",
    "Range",
    "Recipe",
    "Register",
    "Selector",
    "Setup",
    "Solver",
    "Space",
    "Stage",
    "Strategy",
    "Transform",
    "Trial",
    "Tuner",
    "Wrapper",
    "add_plugin",
    "compiled",
    "hookimpl",
    "kernel",
    "pooled_candidate",
    "registered",
    "report_progress",
    "tune_stages",
]
