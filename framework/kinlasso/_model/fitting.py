"""One fit, from validated observations and the user's settings to a model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, first_few, warn_about_data
from kinlasso._input.arguments import Arguments
from kinlasso._input.observations import Observations
from kinlasso._input.training import TrainingSet
from kinlasso._interfaces.evaluation import linear_predictors
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.null import check_finite
from kinlasso._interfaces.parameters import map_parameters
from kinlasso._interfaces.scoring.convergence import warn_unless_converged
from kinlasso._interfaces.scoring.scorer import Scorer
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.smooth import losses
from kinlasso._interfaces.traits import traits
from kinlasso._model.assembly import assemble
from kinlasso._model.blas import one_blas_thread
from kinlasso._model.bounds import bound_features, in_fit_units, within
from kinlasso._model.model import Model
from kinlasso._model.outliers import Clipping
from kinlasso._model.prediction import needed_features
from kinlasso._model.pretrained import match_lender, match_pretrained
from kinlasso._model.separation import warn_of_separation
from kinlasso._model.training import Training
from kinlasso._search.search import search

OTHER_UNITS = 8
"""A task that is this many times off the typical scale gets a warning."""


def fit_model(
    seen: Observations, arguments: Arguments, clipping: Clipping | None = None
) -> tuple[Model, Any]:
    """Standardise the data, let the tuner search, and return the model with the tuner's study, if any."""
    # The matrices are small and many, so cores are better spent on `n_jobs` than inside BLAS.
    with one_blas_thread():
        clipping = clipping or Clipping.of(seen, arguments)
        training = TrainingSet.of(clipping.seen, arguments)
        strategy, tuner = arguments.plugin("strategy"), arguments.plugin("tuner")
        job = _with_pretrained(_job(training, arguments, strategy.penalty), training, arguments.pretrained)
        if arguments.bounds is not None:
            bounds = bound_features(arguments.bounds, training.encoder)
            job = job.changed(setup=replace(job.setup, bounds=in_fit_units(bounds, training)))
        fixed = arguments.fixed(strategy, job.setup, training.seen.tasks, job.targets)
        job, fit = search(strategy, tuner, job, fixed)
        _check_loss(job, fit)
        model = assemble(training, arguments, job, fit)
    if arguments.bounds is not None:
        coef = within(bounds, model.coef, model.encoder.names, model.strategy)
        model = replace(model, coef=coef)
    if wider := clipping.widened(model):
        return fit_model(seen, arguments, wider)
    warn_unless_converged(job.setup, fit.gap, job.scorer.shortfalls)
    warn_of_separation(training, job, fit)
    _warn_of_units(model)
    if seen.stand_ins:
        return model, fit.study
    used, panel = np.unique(training.seen.row), needed_features(model)
    facts = Training.of(seen, model.encoder, model.tasks, model.lenders, used, panel)
    return model.with_parts(facts), fit.study


def _check_loss(job: Job, fit: Fit) -> None:
    """Refuse a model at which the loss on its own rows is not finite."""
    if not traits(job.setup.loss).least_squares and job.rescaling is None:
        eta = linear_predictors(job.data, fit.solution, job.targets)[0]
        check_finite(job.setup.loss, losses(job.setup.loss, job.data, eta).total[job.targets])


def _warn_of_units(model: Model) -> None:
    """Name the tasks whose scale differs by more than populations do."""
    sizes = "coefficients ×{0:.2g}, noise ×{1:.2g}" if model.outcome == "real" else "coefficients ×{0:.2g}"
    odd = [
        f"{task!r} ({sizes.format(*factors)})"
        for task, factors in (model.rescaling or {}).items()
        if abs(np.log(factors)).max() > np.log(OTHER_UNITS)
    ]
    if odd:
        warn_about_data(
            f"Beside the typical task, the scale of {first_few(odd)} suggests other units of y or of the"
            " features. The fit allows for that, and each task's model is in its own units."
        )


def _with_pretrained(job: Job, training: TrainingSet, given: Any) -> Job:
    """Give the job its pretrained model, or a list of them."""
    if not isinstance(given, list | tuple):
        return job if given is None else job.changed(pretrained=_pretrained(training, given))
    if not given:
        raise InputError("pretrained is an empty list. For no pretrained model, give None.")
    lenders = [_pretrained(training, one, f"pretrained[{k}]") for k, one in enumerate(given)]
    return job.changed(lenders=np.array(lenders))


def _pretrained(training: TrainingSet, given: Any, among_several: str = "") -> Floats:
    """Return the coefficients in the fit's units, without those that `penalty_weights` keeps out."""
    if np.ptp(training.task_scale) > 0:
        raise InputError(
            "pretrained is in one unit of y, but these tasks are each scaled by their own. Fit one outcome"
            " at a time or, if all have that unit, set scale_tasks=False."
        )
    seen = training.seen
    if real := seen.stand_ins:
        seen = replace(seen, family=real.family, classes=real.classes)
    match = partial(match_lender, among_several) if among_several else match_pretrained
    coef = training.standardized.in_column_units(match(given, training.encoder, seen))
    if training.penalty_weights is not None:
        coef = np.where(np.isinf(training.penalty_weights), 0, coef)
    return coef / training.typical_scale


def _for_columns(setup: Setup, training: TrainingSet) -> Setup:
    """Put a penalty's parameters in the order of the fit's columns, and warn if it sees them one by one."""
    kind, data, source = traits(setup.penalty), training.data, training.standardized.source
    alone = len(data.groups) - 1 == data.n_features > data.n_outputs == 1
    if alone and not (kind.separable or kind.couples_tasks or "couples_features" in kind.declared):
        warn_about_data(
            f"Without feature_groups, {type(setup.penalty).__name__} sees one feature at a time. If it should"
            " see the whole vector, declare couples_features=True; if it is meant for groups, declare it"
            " False."
        )

    def ordered(array: Floats) -> Floats:
        array = np.asarray(array, np.float64)
        return array[..., source] if array.shape[-1] == len(training.encoder.names) else array

    return replace(setup, penalty=map_parameters(ordered, setup.penalty))


def _job(training: TrainingSet, arguments: Arguments, default_penalty: str) -> Job:
    setup = arguments.setup(
        training.seen.outcome, default_penalty, training.penalty_weights, training.y_scale, training.forced
    )
    setup = _for_columns(setup, training)
    criterion = arguments.plugin("criterion")
    scorer = Scorer(training.data, criterion, lambda: training.folds(arguments, setup.loss), arguments.n_jobs)
    return Job(
        scorer,
        setup,
        targets=np.sort(training.targets),
        pool=training.pool,
        choose_sources=arguments.target is not None,
        one_se=arguments.one_se,
        random_state=arguments.seed,
        names=arguments.names(training.seen.outcome),
        max_features=arguments.max_features,
        columns=training.encoder.origins[training.standardized.source],
        units=_units(training.seen),
        weights_count=training.seen.weight_kind == "counts" or training.seen.stand_ins is not None,
        linearised=(training.seen.stand_ins or training.seen).outcome != training.seen.outcome,
    )


def _units(seen: Observations) -> Ints | None:
    """Number the sets of observations that err together, unless each stands alone."""
    if seen.groups is not None:
        return seen.groups[seen.row]
    return seen.row if seen.layout == "wide" else None
