"""A model's predictions for the rows that a user brings."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints, Label, Matrix
from kinlasso._errors import InputError, first_few, nearest, quiet, quoted, warn_about_data
from kinlasso._input.classes import Columns
from kinlasso._input.frames import Frame, count_rows
from kinlasso._input.labels import as_vector, factorise, places
from kinlasso._input.observations import as_offset
from kinlasso._input.schema import ALL_ROWS
from kinlasso._input.spelling import find_spelt
from kinlasso._model.model import POOLED, Model
from kinlasso._model.released import tasks_in_days
from kinlasso._model.unusual import (
    Unusual,
    find_implausible,
    find_unmeasured,
    find_unusual,
    unmeasured,
    warn_of_unusual,
)

_MOST_NAMED = 10


def predictors(
    model: Model,
    X: Any,
    task: Any,
    offset: Any,
    unknown_task: str,
    owner: str,
    on_unusual: Callable[[list[Unusual]], None] = warn_of_unusual,
) -> tuple[Floats, Ints, Bools | None]:
    """Return the linear predictor, rows × outcomes × outputs, the task numbers, and the empty features.

    There is one outcome, unless the model was fitted to several columns of y and `task` is None.
    """
    check_offset(model, offset)
    X = X if (frame := Frame.of(X)) is None else frame
    numbers = task_numbers(model, task, count_rows(X), unknown_task)
    _, empty, eta, unusual = encode_new_rows(model, X, numbers, owner)
    on_unusual(unusual)
    return eta if offset is None else eta + as_offset(offset, eta.shape), numbers, empty


def encode_new_rows(
    model: Model, X: Any, task: Ints, owner: str = "the model", rows: Ints | slice = ALL_ROWS
) -> tuple[Matrix, Bools | None, Floats, list[Unusual]]:
    """Return the features and their empty cells, and the predictors and the faults of the `rows`.

    `task` has the task numbers of those rows, as rows × outcomes. A table's codes and slips count as empty.
    """
    features, empty, emptied = encode_as_predicted(model, X, task, owner, rows, model.needed)
    own = features if isinstance(rows, slice) else features[rows]
    found = find_unusual(model, own, None if empty is None else empty[rows], task)
    places_in_X = np.arange(features.shape[0])[rows]
    emptied += [one._replace(first=int(places_in_X[one.first])) for one in found]
    eta = np.stack([model.linear_predictor(own, column) for column in task.T], axis=1)
    for k in np.flatnonzero(unmeasured(model)[task[0]].any(axis=1)) if task.shape[1] > 1 else ():
        with quiet():  # Of several outcomes, this one must ignore a column that the others read.
            alone, _, faults = encode_as_predicted(model, X, task[:, [k]], owner, rows, model.needed)
        eta[:, k] = model.linear_predictor(alone[rows], task[:, k])
        emptied += [one for one in faults if one not in emptied]
    return features, empty, eta, emptied


def encode_as_predicted(
    model: Model, X: Any, task: Ints, owner: str, rows: Ints | slice, needed: Bools | None
) -> tuple[Matrix, Bools | None, list[Unusual]]:
    """Return the features, their empty cells, and the values that were taken as empty."""
    numbers = np.full(count_rows(X), POOLED)
    numbers[rows] = task[:, 0]
    encode = partial(model.schema.encode, X, owner, needed, rows, (model.tasks, numbers))
    features, empty = encode()
    ignored, emptied = find_unmeasured(model, empty, np.where(task.shape[1] == 1, numbers, POOLED))
    if Frame.of(X) is not None:
        wrong, found = find_implausible(model, features, empty, rows)
        ignored, emptied = ignored | wrong, emptied + found
    with quiet():
        return *(encode(ignored) if ignored.any() else (features, empty)), emptied


def in_task_order(model: Model, columns: Columns) -> Columns:
    """Put the columns of y in the order of the model's tasks, if they are labelled with those."""
    found, labels = places(model.tasks, list(columns)), list(columns)
    if model.layout != "wide" or None in found or labels == list(range(len(labels))):
        return columns
    return {labels[k]: columns[labels[k]] for k in found if k is not None}


def check_offset(model: Model, offset: Any) -> None:
    if model.needs_offset and offset is None:
        raise InputError("This model was fitted with an offset, so it needs one to predict. Zeros mean none.")


def task_labels(task: Any, n_rows: int) -> tuple[tuple[Label, ...], Ints]:
    """Return the distinct tasks and each row's index among them, from one label or one for each row."""
    one = np.isscalar(task) or not (np.iterable(task) or hasattr(task, "__array__"))
    return factorise(as_vector([task] * n_rows if one else task, "task", n_rows))


def find_known(model: Model, labels: Sequence[Label]) -> list[int | None]:
    """Find labels among the model's tasks and then its lenders, none of which may pass for a target."""
    known = model.tasks + model.lenders
    found = find_spelt(labels, known)
    if None in found and (in_days := tasks_in_days(known)):
        return [other if k is None else k for k, other in zip(found, places(labels, in_days), strict=True)]
    return found


def task_numbers(model: Model, task: Any, n_rows: int, unknown_task: str) -> Ints:
    """Return the number of the task that predicts each row and outcome, or `POOLED`."""
    if task is None or model.layout == "single":
        if model.needs_task:
            raise InputError(
                "This model was fitted with several tasks, so it needs each row's task: pass task=. Pipelines"
                " and scorers drop that argument; there, keep the task in X and set task_column."
            )
        return np.broadcast_to(np.arange(len(model.tasks)), (n_rows, len(model.tasks)))
    labels, index = task_labels(task, n_rows)
    known = dict(zip(labels, find_known(model, labels), strict=True))
    check = _warn_of_pooled if unknown_task == "pooled" else _refuse_unknown
    check(model, known, np.flatnonzero(index < 0))
    numbers = [POOLED if k is None or k >= len(model.tasks) else k for k in known.values()]
    return np.array([*numbers, POOLED])[index, None]


def _refuse_unknown(model: Model, known: dict[Label, int | None], without_task: Ints) -> None:
    advice = "With unknown_task='pooled' it gets the pooled model."
    if len(without_task):
        raise InputError(f"Row {without_task[0]} (counting from 0) has an empty task. {advice}")
    for label, k in known.items():
        if k is None:
            hint = nearest(label, model.tasks)
            raise InputError(f"The task {quoted(label)} was not seen at fit.{hint} {advice}")
        if k >= len(model.tasks):
            raise InputError(
                f"The task {quoted(label)} was not a target, so it has no model of its own. {advice}"
            )


def _warn_of_pooled(model: Model, known: dict[Label, int | None], without_task: Ints) -> None:
    """Name the tasks that get the pooled model, since each may be a known one that is misspelt."""
    unseen = [label for label, k in known.items() if k is None]
    for label in unseen[:_MOST_NAMED]:
        warn_about_data(
            f"The task {quoted(label)} was not seen at fit, and gets the pooled model."
            f"{nearest(label, model.tasks)}"
        )
    if rest := unseen[_MOST_NAMED:]:
        warn_about_data(f"More tasks get the pooled model: {first_few(map(quoted, rest))}.")
    if len(without_task):
        warn_about_data("Rows with an empty task get the pooled model.")
