"""Observations beside a model's predictions of them, in the form that a family's measures take."""

from dataclasses import replace

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import quiet
from kinlasso._input.frames import take_rows
from kinlasso._input.labels import places
from kinlasso._input.observations import Observations
from kinlasso._interfaces.measures import HeldOut
from kinlasso._model.model import POOLED, Model


def places_in(model: Model, seen: Observations) -> Ints:
    """Return the model's number for each task of the observations, or `POOLED` for one that it lacks."""
    return np.array([POOLED if place is None else place for place in places(seen.tasks, model.tasks)])


def predictors(model: Model, seen: Observations, chosen: Bools | slice = slice(None)) -> Floats:
    """Return the linear predictors, without the offset, of observations whose table a fit has checked."""
    return predict_observed(model, seen, chosen)[0]


def predict_observed(
    model: Model, seen: Observations, chosen: Bools | slice
) -> tuple[Floats, Ints, Bools | None]:
    """Return what `predictors` does, with the model's task numbers and the features that were empty."""
    numbers = places_in(model, seen)[seen.task[chosen]]
    with quiet():
        X, empty = model.schema.encode(take_rows(seen.X, seen.row[chosen]), task=(model.tasks, numbers))
    return model.linear_predictor(X, numbers), numbers, empty


def plain_rows(y: Floats, eta: Floats, weight: Floats, task: Ints) -> HeldOut:
    """Return independent rows that one model predicted, with no offset and no baselines."""
    tasks, task = np.unique(task, return_inverse=True)
    fold = baseline = np.zeros_like(task)
    scale = copies = np.ones(len(task))
    offset, unit = np.zeros_like(eta), np.arange(len(task))
    return HeldOut(y, weight, eta, offset, task, fold, scale, unit, copies, baseline, tasks=tuple(tasks))


def held_out(seen: Observations, eta: Floats, baselines: tuple[Floats, ...], baseline: Ints) -> HeldOut:
    """Pair observations with their linear predictors, to which this adds the offset, and their baselines."""
    rows, classes = plain_rows(seen.y, eta, seen.weight, seen.task), seen.classes or ()
    if seen.offset is not None:
        rows = replace(rows, eta=eta + seen.offset, offset=seen.offset)
    are_counts = seen.weight_kind == "counts" and not (seen.weight % 1).any()
    if are_counts and seen.groups is None and not seen.family.has_trials:
        rows = replace(rows, copies=seen.weight)
    if classes and seen.family.events(seen.y) is not None:  # Otherwise each class is described.
        rows = replace(rows, event=classes[1] if seen.event is None else seen.event)
    rows = replace(rows, task=seen.task, unit=seen.unit, tasks=seen.tasks, classes=classes)
    return replace(rows, baseline=baseline, baselines=baselines)
