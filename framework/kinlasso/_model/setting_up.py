"""The job that a strategy gets: the training set, with the user's arguments in its units."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, warn_about_data
from kinlasso._input.arguments import Arguments
from kinlasso._input.inputs import TrainingInputs
from kinlasso._input.training import TrainingSet
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.parameters import map_parameters
from kinlasso._interfaces.scoring.scorer import Scorer
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.traits import traits
from kinlasso._model.bounds import bound_features, in_fit_units
from kinlasso._model.pretrained import match_lender, match_pretrained


def make_job(training: TrainingSet, arguments: Arguments) -> Job:
    """Gather the data, the folds, the user's choices, and what the family learns of its loss."""
    job = _plain_job(training, arguments)
    if learnt := training.seen.family.learn(job):
        job = _plain_job(training, replace(arguments, params={**learnt, **(arguments.params or {})}))
    job = _with_pretrained(job, training, arguments.pretrained)
    if arguments.bounds is None:
        return job
    bounds = in_fit_units(bound_features(arguments.bounds, training.schema), training)
    return job.changed(setup=replace(job.setup, bounds=bounds))


def _plain_job(training: TrainingSet, arguments: Arguments) -> Job:
    """Make the job without any pretrained model or bounds."""
    seen = training.seen
    setup = arguments.setup(seen.family, training.penalty_weights, training.y_scale, training.forced)
    setup = _for_columns(setup, training)
    if arguments.task_order is None and seen.read_as is not None and (np.diff(seen.read_as) < 0).any():
        map_parameters(_refuse_rows_by_task, setup.penalty)
    criterion = arguments.plugin("criterion")
    return Job(
        Scorer(training.data, criterion, lambda: training.folds(arguments, setup.loss), arguments.n_jobs),
        setup,
        targets=np.sort(training.targets),
        pool=training.pool,
        choose_sources=arguments.target is not None,
        one_se=arguments.one_se,
        random_state=arguments.seed,
        names=arguments.names(seen.family),
        max_features=arguments.max_features,
        columns=training.schema.origins[training.standardized.source],
        partners=training.schema.partners[training.standardized.source],
        inputs=TrainingInputs.of(training) if arguments.plugin("strategy").chooses_terms else None,
        units=seen.unit if seen.shares_units else None,
        weights_count=seen.weight_kind == "counts" or seen.stand_ins is not None,
        with_folds=seen.stand_ins is None and seen.family.intervals is not None,
        from_moments=seen.stand_ins is not None,
        linearised=seen.stand_ins is not None and not seen.stand_ins.family.in_units_of_y,
    )


def _refuse_rows_by_task(array: Floats) -> Floats:
    if array.ndim == 3 and len(array) > 1:
        raise InputError(
            "The penalty has parameters for each task, by position, but the tasks do not follow their labels'"
            " alphabetical order. Give task_order, to say which task each position stands for."
        )
    return array


def _with_pretrained(job: Job, training: TrainingSet, given: Any) -> Job:
    """Give the job its pretrained model, or a list of them."""
    if not isinstance(given, list | tuple):
        return job if given is None else job.changed(pretrained=_pretrained(training, given))
    if not given:
        raise InputError("pretrained is an empty list. For no pretrained model, give None.")
    lenders = [_pretrained(training, one, f"pretrained[{k}]") for k, one in enumerate(given)]
    return job.changed(lenders=np.array(lenders))


def _pretrained(training: TrainingSet, given: Any, place: str = "") -> Floats:
    """Return the coefficients in the fit's units, without those that `penalty_weights` keeps out.

    For one of a list of models, `place` says which it is.
    """
    if np.ptp(training.task_scale) > 0:
        raise InputError(
            "pretrained is in one unit of y, but these tasks are each scaled by their own. Fit one outcome"
            " at a time or, if all have that unit, set scale_tasks=False."
        )
    seen = training.seen
    if real := seen.stand_ins:
        seen = replace(seen, family=real.family, classes=real.classes)
    match = partial(match_lender, place) if place else match_pretrained
    coef = training.standardized.in_column_units(match(given, training.schema, seen))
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
        return array[..., source] if array.shape[-1] == len(training.schema.names) else array

    return replace(setup, penalty=map_parameters(ordered, setup.penalty))
