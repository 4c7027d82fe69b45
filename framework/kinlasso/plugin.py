"""All that a plugin needs. The built-ins import nothing else from the framework."""

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix, dense, means_by, partition, sums_by
from kinlasso._data.sample import Sample
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError, warn_about_data
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.combinators import boxed, summed, translated
from kinlasso._interfaces.criterion import Criterion, Fold
from kinlasso._interfaces.evaluation import bare_predictor, linear_predictors, task_losses
from kinlasso._interfaces.family import Family, OutcomeColumn
from kinlasso._interfaces.findings import Factors, Member, Members, Panels, Scales, Transfers
from kinlasso._interfaces.fit import Fit, mean_fit
from kinlasso._interfaces.hooks import Register, hookimpl
from kinlasso._interfaces.hyperparameters import Params, Range, Space
from kinlasso._interfaces.inputs import Inputs
from kinlasso._interfaces.intervals import Intervals, Validation
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.likelihood import Likelihood, Quadratic
from kinlasso._interfaces.link import StoredFamily
from kinlasso._interfaces.loss import (
    Loss,
    derivatives,
    loss_conjugate,
    loss_value,
    stratum_conjugate,
    stratum_derivatives,
    stratum_value,
)
from kinlasso._interfaces.measures import CalibrationCurve, Estimate, HeldOut, Measures, Recalibrator, Update
from kinlasso._interfaces.mechanism import Knowledge, Mechanism
from kinlasso._interfaces.null import Point, best_intercepts, lambda_max, profile
from kinlasso._interfaces.parameters import sliced, varies
from kinlasso._interfaces.part import Part, Parts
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
from kinlasso._interfaces.rounds import Approximation, Cohort, Isolates, Rounds
from kinlasso._interfaces.section import Section
from kinlasso._interfaces.selector import Selector
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.single_effects import CredibleSet, SingleEffects
from kinlasso._interfaces.smooth import Smooth, information, losses
from kinlasso._interfaces.stage import JointStage, Stage
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso._interfaces.term import Basis, Column, Knots, Levels, Line, Product, Term
from kinlasso._interfaces.traits import Bounds, declare, traits
from kinlasso._interfaces.transform import Transform
from kinlasso._interfaces.trial import Trial
from kinlasso._jit.dispatch import Generic
from kinlasso._jit.kernel import compiled, kernel
from kinlasso._jit.reference import by_reference
from kinlasso._search.average import Average
from kinlasso._search.pooled import Pooled, pooled_candidate
from kinlasso._search.progress import report_progress
from kinlasso._search.recipe import Recipe
from kinlasso._search.selectors import Best
from kinlasso._search.staged import tune_stages
from kinlasso._search.wrapper import Wrapper

__all__ = [
    "Approximation",
    "Average",
    "Baselines",
    "Basis",
    "Best",
    "Bools",
    "Bounds",
    "CalibrationCurve",
    "Candidate",
    "Cohort",
    "Column",
    "CredibleSet",
    "Criterion",
    "Estimate",
    "Factors",
    "Family",
    "Fit",
    "Floats",
    "Fold",
    "Generic",
    "HeldOut",
    "InputError",
    "Inputs",
    "Intervals",
    "Ints",
    "Isolates",
    "Job",
    "JointStage",
    "Knots",
    "Knowledge",
    "Levels",
    "Likelihood",
    "Line",
    "Loss",
    "Matrix",
    "Measures",
    "Mechanism",
    "Member",
    "Members",
    "NonNegative",
    "OutcomeColumn",
    "Panels",
    "Params",
    "Part",
    "Parts",
    "Path",
    "Penalty",
    "Point",
    "Pooled",
    "Problem",
    "Product",
    "Quadratic",
    "Range",
    "Recalibrator",
    "Recipe",
    "Register",
    "Rounds",
    "Sample",
    "Scales",
    "Section",
    "Selector",
    "Setup",
    "SingleEffects",
    "Smooth",
    "Solver",
    "Space",
    "Stage",
    "StoredFamily",
    "Strategy",
    "Tasks",
    "Term",
    "Transfers",
    "Transform",
    "Trial",
    "Tuner",
    "Update",
    "Validation",
    "Wrapper",
    "add_plugin",
    "bare_predictor",
    "best_intercepts",
    "boxed",
    "by_reference",
    "compiled",
    "conjugate",
    "declare",
    "dense",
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
    "mean_fit",
    "means_by",
    "partition",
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
    "sums_by",
    "task_losses",
    "traits",
    "translated",
    "tune_stages",
    "value",
    "varies",
    "warn_about_data",
]
