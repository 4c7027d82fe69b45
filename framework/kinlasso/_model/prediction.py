"""A model's predictions for the rows that a user brings."""

from typing import Any

import numpy as np
from scipy import special

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, nearest, quoted
from kinlasso._input.labels import Label, as_vector, factorise, places
from kinlasso._input.observations import as_offset
from kinlasso._input.suspects import warn_of_new_codes
from kinlasso._interfaces.traits import Outcome
from kinlasso._model.model import POOLED, Model

_MINUTE = 60 * 10**9
"""A minute in nanoseconds."""


def predictors(
    model: Model, X: Any, task: Any, offset: Any, unknown_task: str, owner: str
) -> tuple[Floats, Ints]:
    """Return the linear predictor, rows × outcomes × outputs, and the task numbers, rows × outcomes.

    There is one outcome, unless the model was fitted to several columns of y and `task` is None.
    """
    if model.needs_offset and offset is None:
        raise InputError("This model was fitted with an offset, so it needs one to predict. Zeros mean none.")
    X = model.encoder.transform(X, owner)
    if isinstance(X, np.ndarray):
        warn_of_new_codes(X, model.encoder, model.feature_scale, np.asarray(model.coef.any(axis=(0, 1))))
    numbers = _task_numbers(model, task, X.shape[0], unknown_task)
    eta = np.stack([model.linear_predictor(X, column) for column in numbers.T], axis=1)
    return eta if offset is None else eta + as_offset(offset, eta.shape), numbers


def mean(outcome: Outcome, eta: Floats) -> Floats:
    """Apply the inverse link. The last axis becomes the probabilities of all classes, or is dropped."""
    if outcome == "classes":
        return np.asarray(special.softmax(eta, axis=-1))
    if outcome == "proportion":
        return np.asarray(special.expit(eta[..., 0]))
    if outcome == "binary":
        return np.asarray(special.expit(np.concatenate([-eta, eta], axis=-1)))
    return np.exp(eta[..., 0]) if outcome == "count" else eta[..., 0]


def in_task_order(model: Model, columns: dict[Label, Any]) -> dict[Label, Any]:
    """Put the columns of y in the order of the model's tasks, if they are labelled with those."""
    found, labels = places(model.tasks, list(columns)), list(columns)
    if model.layout != "wide" or None in found or labels == list(range(len(labels))):
        return columns
    return {labels[k]: columns[labels[k]] for k in found if k is not None}


def _task_numbers(model: Model, task: Any, n_rows: int, unknown_task: str) -> Ints:
    if task is None or model.layout == "single":
        if model.needs_task:
            raise InputError(
                "This model was fitted with several tasks, so it needs each row's task: pass task=. Pipelines"
                " and scorers drop that argument; there, keep the task in X and set task_column."
            )
        return np.broadcast_to(np.arange(len(model.tasks)), (n_rows, len(model.tasks)))
    one = np.isscalar(task) or not (np.iterable(task) or hasattr(task, "__array__"))
    labels, codes = factorise(as_vector([task] * n_rows if one else task, "task", n_rows))
    # The lenders take part, so that none of them passes for a target of the same value.
    seen = model.tasks + model.lenders
    known = places(labels, seen)
    if None in known and all(isinstance(label, int) and label % _MINUTE == 0 for label in seen):
        # Release 0.1 kept a `timedelta64[ns]` as its nanoseconds.
        in_days = places(labels, [int(label) / (24 * 60 * _MINUTE) for label in seen])
        known = [other if k is None else k for k, other in zip(known, in_days, strict=True)]
    found = [k if k is not None and k < len(model.tasks) else None for k in known]
    if unknown_task != "pooled":
        advice = "With unknown_task='pooled' it gets the pooled model."
        if (codes < 0).any():
            raise InputError(f"Row {np.argmax(codes < 0)} (counting from 0) has an empty task. {advice}")
        if None in found:
            label = labels[found.index(None)]
            if known[found.index(None)] is not None:
                raise InputError(
                    f"The task {quoted(label)} was not a target, so it has no model of its own. {advice}"
                )
            hint = nearest(label, model.tasks)
            raise InputError(f"The task {quoted(label)} was not seen at fit.{hint} {advice}")
    return np.array([POOLED if place is None else place for place in [*found, None]])[codes, None]
