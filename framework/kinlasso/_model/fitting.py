"""One fit, from validated observations and the user's settings to a model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kinlasso._errors import first_few, warn_about_data
from kinlasso._input.arguments import Arguments
from kinlasso._input.observations import Observations
from kinlasso._input.training import TrainingSet
from kinlasso._interfaces.evaluation import linear_predictors
from kinlasso._interfaces.findings import Scales
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.null import check_finite
from kinlasso._interfaces.scoring.convergence import warn_unless_converged
from kinlasso._interfaces.smooth import losses
from kinlasso._interfaces.traits import traits
from kinlasso._model.assembly import assemble, without_idle_terms
from kinlasso._model.blas import one_blas_thread
from kinlasso._model.bounds import bound_features, within
from kinlasso._model.filler import with_filler
from kinlasso._model.intervals import with_intervals
from kinlasso._model.model import Model
from kinlasso._model.outliers import Clipping
from kinlasso._model.pretrained import lent_bases
from kinlasso._model.separation import warn_of_separation
from kinlasso._model.setting_up import make_job
from kinlasso._model.table import TaskOrder
from kinlasso._model.training import Training
from kinlasso._search.search import search


def fit_model(
    seen: Observations, arguments: Arguments, clipping: Clipping | None = None
) -> tuple[Model, Any]:
    """Standardise the data, let the tuner search, and return the model with the tuner's study, if any."""
    # The matrices are small and many, so cores are better spent on `n_jobs` than inside BLAS.
    with one_blas_thread():
        clipping = clipping or Clipping.of(seen, arguments)
        training = TrainingSet.of(clipping.seen, arguments, partial(lent_bases, arguments.pretrained))
        strategy, tuner = arguments.plugin("strategy"), arguments.plugin("tuner")
        job = make_job(training, arguments)
        fixed = arguments.fixed(strategy, job.setup, training.seen.tasks, job.targets)
        job, fit = search(strategy, tuner, job, fixed)
        _check_loss(job, fit)
        training = training.widened(job.added)
        model = with_intervals(assemble(training, arguments, job, fit), seen, training, job, fit)
    model = model if seen.like else without_idle_terms(model, seen.terms)
    if arguments.bounds is not None:
        bounds = bound_features(arguments.bounds, model.schema)
        model = replace(model, coef=within(bounds, model.coef, model.schema.names, model.strategy))
    if wider := clipping.widened(model):
        return fit_model(seen, arguments, wider)
    warn_unless_converged(job.setup, fit.gap, job.scorer.shortfalls)
    warn_of_separation(training, job, fit)
    _warn_of_units(model)
    model = model.with_parts(TaskOrder(seen.tasks) if seen.ordered_by == "declaration" else None)
    if seen.stand_ins:
        return model, fit.study
    model = with_filler(model, training.seen, helpers=arguments.max_features is None)
    used = np.unique(training.seen.row)
    facts = Training.of(seen, model.schema, model.tasks, model.lenders, used, model.needed)
    return model.with_parts(facts), fit.study


def _check_loss(job: Job, fit: Fit) -> None:
    """Refuse a model at which the loss on its own rows is not finite."""
    if not traits(job.setup.loss).least_squares and job.rescaling is None:
        eta = linear_predictors(job.data, fit.solution, job.targets)[0]
        check_finite(job.setup.loss, losses(job.setup.loss, job.data, eta).total[job.targets])


def _warn_of_units(model: Model) -> None:
    """Name the tasks whose scale differs by more than populations do."""
    if Scales not in model.parts:
        return
    sizes = "coefficients ×{0:.2g}" + (", noise ×{1:.2g}" if model.family.in_units_of_y else "")
    odd = [
        f"{task!r} ({sizes.format(*factors)})" for task, factors in model.parts[Scales].in_other_units.items()
    ]
    if odd:
        warn_about_data(
            f"Beside the typical task, the scale of {first_few(odd)} suggests other units of y or of the"
            " features. The fit allows for that, and each task's model is in its own units."
        )
