"""A model's predictions for the rows that a user brings."""

from typing import Any

import numpy as np
from scipy import special

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, nearest
from kinlasso._input.labels import as_vector, factorise, places
from kinlasso._input.observations import as_offset
from kinlasso._interfaces.traits import Outcome
from kinlasso._model.model import POOLED, Model


def predictors(
    model: Model, X: Any, task: Any, offset: Any, unknown_task: str, owner: str
) -> tuple[Floats, Ints]:
    """Return the linear predictor, rows × outcomes × outputs, and the task numbers, rows × outcomes.

    There is one outcome, unless the model was fitted to several columns of y and `task` is None.
    """
    if model.needs_offset and offset is None:
        raise InputError("This model was fitted with an offset, so it needs one to predict. Zeros mean none.")
    X = model.encoder.transform(X, owner)
    numbers = _task_numbers(model, task, X.shape[0], unknown_task)
    eta = np.stack([model.linear_predictor(X, column) for column in numbers.T], axis=1)
    return eta if offset is None else eta + as_offset(offset, eta.shape), numbers


def mean(outcome: Outcome, eta: Floats) -> Floats:
    """Apply the inverse link. The last axis becomes the probabilities of all classes, or is dropped."""
    if outcome == "classes":
        return np.asarray(special.softmax(eta, axis=-1))
    if outcome == "binary":
        return np.asarray(special.expit(np.concatenate([-eta, eta], axis=-1)))
    return np.exp(eta[..., 0]) if outcome == "count" else eta[..., 0]


def _task_numbers(model: Model, task: Any, n_rows: int, unknown_task: str) -> Ints:
    if task is None or model.layout == "single":
        if model.needs_task:
            raise InputError(
                "This model was fitted with several tasks, so it needs each row's task: pass task=. Pipelines"
                " and scorers drop that argument; there, keep the task in X and set task_column."
            )
        return np.broadcast_to(np.arange(len(model.tasks)), (n_rows, len(model.tasks)))
    labels, codes = factorise(as_vector([task] * n_rows if np.isscalar(task) else task, "task", n_rows))
    found = places(labels, model.tasks)
    if unknown_task != "pooled":
        advice = "With unknown_task='pooled' it gets the pooled model."
        if (codes < 0).any():
            raise InputError(f"Row {np.argmax(codes < 0)} (counting from 0) has an empty task. {advice}")
        if None in found:
            label = labels[found.index(None)]
            if places([label], model.lenders) != [None]:
                raise InputError(
                    f"The task {label!r} was not a target, so it has no model of its own. {advice}"
                )
            raise InputError(f"The task {label!r} was not seen at fit.{nearest(label, model.tasks)} {advice}")
    return np.array([POOLED if place is None else place for place in [*found, None]])[codes, None]
