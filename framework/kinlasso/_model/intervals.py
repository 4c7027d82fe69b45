"""A model's prediction intervals: the errors that its family learns them from, and their use on new rows."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError
from kinlasso._input.filler import condition
from kinlasso._input.labels import places
from kinlasso._input.observations import Observations
from kinlasso._input.training import TrainingSet
from kinlasso._interfaces.evaluation import linear_predictors
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.findings import Scales
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.intervals import Validation
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.part import Part
from kinlasso._interfaces.problem import Path
from kinlasso._model.held_out import plain_rows
from kinlasso._model.model import POOLED, Model

USUAL_LEVEL = 0.9
"""The level of the intervals whose coverage an evaluation reports."""
_HARDLY = 0.1
"""A task is hardly tested if the folds hold out less than this share of its rows."""


@dataclass(frozen=True)
class NoIntervals(Part):
    """Why a model has no prediction intervals, although its family gives them, and what to do."""

    name = "no_intervals"
    reason: str


def with_intervals(model: Model, given: Observations, training: TrainingSet, job: Job, fit: Fit) -> Model:
    """Add what the family learns from the folds. `given` has y as it was before any outlier was clipped."""
    if (intervals := (given.stand_ins or given).family.intervals) is None:
        return model
    if given.stand_ins:
        reason = "Summaries and streamed data show no single row's error. Fit to rows that are in memory."
    elif not (held := _held_out(job) if fit.folds else []):
        reason = "Nothing was cross-validated. Leave λ to be tuned, or use a strategy such as 'auto'."
    else:
        try:
            return model.with_parts(intervals.learn(_validation(model, given, training, job, fit, held)))
        except InputError as refusal:
            reason = str(refusal)
    return model.with_parts(NoIntervals(reason))


def _held_out(job: Job) -> list[Bools]:
    """Mark the targets' validation rows in each fold, unless the criterion scores rows that it trains on."""
    masks, of_target = [], np.isin(job.data.task, job.targets)
    for fold in job.scorer.folds[False]:
        train, valid = fold.train.kept, fold.valid.kept
        if train is None or valid is None or (train & valid).any():
            return []
        masks.append(valid & of_target)
    return masks


def _validation(
    model: Model, given: Observations, training: TrainingSet, job: Job, fit: Fit, held: list[Bools]
) -> Validation:
    """Gather the folds' predictions. The job's own rows may be rescaled, unlike the fit's coefficients."""
    data, seen, targets = training.raw, training.seen, job.targets
    parts, index = map(data.subset, held), np.nonzero(held)[1]
    eta = [linear_predictors(part, own, targets)[0].T for part, own in zip(parts, fit.folds, strict=True)]
    y = given.y[np.isin(given.task, np.array(places(seen.tasks, given.tasks)))]
    task = targets.searchsorted(data.task[index])
    rows = plain_rows(y[index], np.concatenate(eta) * model.task_scale[task, None], data.weight[index], task)

    standardized, coef = training.standardized, model.coef - model.pooled_coef
    shift = model.intercept - model.pooled_intercept + coef @ standardized.shift
    apart = Path(np.ascontiguousarray(standardized.in_column_units(coef))[None], shift[None], np.zeros(1))
    departures = (linear_predictors(data, apart, targets)[0] - data.offset)[0, index]
    odd = model.parts[Scales].in_other_units if Scales in model.parts else {}
    departures[np.array([bool(model.lenders) or label in odd for label in model.tasks])[task]] = np.nan

    untested, hardly = None, np.bincount(task, minlength=len(targets)) < _HARDLY * model.rows
    if (own := np.isin(data.task, targets[hardly])).any():
        place = targets.searchsorted(data.task[own])
        fitted = linear_predictors(data.subset(own), fit.solution, targets)[0].T
        fitted = fitted * model.task_scale[place, None]
        untested = replace(plain_rows(y[own], fitted, data.weight[own], place), task=place, tasks=model.tasks)

    loss = fit.held_out_losses(job)[0].sum()
    return Validation(
        replace(rows, task=task, tasks=model.tasks, unit=seen.unit[index]),
        model.rows,
        model.task_scale * (1 if job.rescaling is None else job.rescaling.noise[targets]),
        1 + fit.optimism / loss if loss > 0 else 1.0,
        departures,
        int(np.count_nonzero(model.pooled_coef[0, standardized.source[data.descriptors]])),
        untested,
    )


def prediction_intervals(
    model: Model, family: Family, eta: Floats, task: Ints, empty: Bools | None, level: Any
) -> Floats:
    """Return the ends of the intervals, rows × 2, given the predictors with their offset, rows × outputs."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"The level of an interval must lie between 0 and 1, as 0.9 does, not {level!r}.")
    if (intervals := family.intervals) is None:
        raise InputError(
            f"Prediction intervals are for the means of numbers and counts, not for the family"
            f" {model.link.name!r}. A predicted probability or quantile already says how uncertain y is."
        )
    if NoIntervals in model.parts:
        raise InputError(f"This model has no prediction intervals. {model.parts[NoIntervals].reason}")
    variance = np.zeros(len(eta))
    if empty is not None:
        lacking = empty.any(axis=1)
        for t in np.unique(task[lacking]):
            rows = lacking & (task == t)
            variance[rows] = _variance_of_fills(model, t, empty[rows])
    return intervals.bounds(model.parts, eta[:, 0], task, float(level), variance)


def usual_intervals(
    model: Model, family: Family, eta: Floats, task: Ints, empty: Bools | None
) -> Floats | None:
    """Return the intervals that an evaluation judges, or None unless the model has one for every row."""
    try:
        return prediction_intervals(model, family, eta, task, empty, USUAL_LEVEL)
    except InputError:
        return None


def _variance_of_fills(model: Model, task: int, empty: Bools) -> Floats:
    """Return the variance that empty cells leave in one task's predictor, beyond what the folds have seen."""
    schema, measured = model.schema, model.measured
    filled = model.training.filled if model.training else {}
    counts = np.array([filled.get(name, 0) for name in schema.columns])[schema.origins]
    share = (counts - model.rows @ ~measured) / (model.rows @ measured).clip(1)
    coef = model.pooled_coef[0] if task == POOLED else model.coef[task, 0] * measured[task]
    coef, variance = coef * np.sqrt(1 - share.clip(0, 1)), np.zeros(len(empty))
    place = {name: j for j, name in enumerate(schema.names)}
    for normal in schema.filler.normals if schema.filler else ():
        own = np.array([place.get(name, -1) for name in normal.names])
        covariance, weights = normal.covariance_of(task == POOLED), np.where(own < 0, 0, coef[own])
        # What a fill leaves of the vector Σ·w is the empty cells' conditional covariance times w.
        whole = covariance @ weights
        filled_in = condition(np.where(empty[:, own] & (own >= 0), np.nan, whole), covariance)[0]
        variance += (whole - filled_in) @ weights
        coef[own[own >= 0]] = 0
    # The features of curves and pairs count with all their variance.
    return np.asarray(variance.clip(0) + empty @ (coef * model.feature_scale) ** 2)
