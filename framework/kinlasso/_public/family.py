"""The names of `kinlasso.plugin` that concern family."""

from kinlasso._errors import InputError
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.combinators import boxed, summed, translated
from kinlasso._interfaces.criterion import Criterion, Fold
from kinlasso._interfaces.evaluation import linear_predictors, task_losses
from kinlasso._interfaces.family import Family, OutcomeColumn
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
from kinlasso._interfaces.smooth import Smooth, information, losses
from kinlasso._interfaces.traits import Bounds, declare, traits

__all__: list[str] = [
    "Baselines",
    "Bounds",
    "Criterion",
    "Family",
    "Fold",
    "InputError",
    "Likelihood",
    "Loss",
    "NonNegative",
    "OutcomeColumn",
    "Penalty",
    "Point",
    "Quadratic",
    "Smooth",
    "StoredFamily",
    "best_intercepts",
    "boxed",
    "conjugate",
    "declare",
    "derivatives",
    "dual_norm",
    "information",
    "lambda_max",
    "linear_predictors",
    "loss_conjugate",
    "loss_value",
    "losses",
    "profile",
    "prox",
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
