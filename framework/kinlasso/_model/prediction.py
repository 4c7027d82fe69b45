"""A model's predictions for the rows that a user brings."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special
from sklearn.exceptions import DataConversionWarning

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._errors import InputError, first_few, nearest, quiet, quoted, warn_about_data
from kinlasso._input.frames import Frame
from kinlasso._input.labels import Label, as_vector, factorise, places
from kinlasso._input.observations import as_offset
from kinlasso._input.outcomes import Columns, as_y, encode_numbers, y_columns
from kinlasso._input.spelling import find_spelt
from kinlasso._input.survival import encode_survival
from kinlasso._input.suspects.cells import implausible
from kinlasso._input.suspects.outcomes import screen_outcomes
from kinlasso._input.suspects.screening import AsIs
from kinlasso._interfaces.traits import Outcome
from kinlasso._model.model import POOLED, Model
from kinlasso._model.unusual import Unusual, find_unusual, warn_of_unusual

_MINUTE = 60 * 10**9
"""A minute in nanoseconds."""
_MOST_NAMED = 10


def predictors(
    model: Model,
    X: Any,
    task: Any,
    offset: Any,
    unknown_task: str,
    owner: str,
    on_unusual: Callable[[list[Unusual]], None] = warn_of_unusual,
) -> tuple[Floats, Ints]:
    """Return the linear predictor, rows × outcomes × outputs, and the task numbers, rows × outcomes.

    There is one outcome, unless the model was fitted to several columns of y and `task` is None.
    """
    check_offset(model, offset)
    X, empty, emptied = encode_new_rows(model, X, owner)
    numbers = _task_numbers(model, task, X.shape[0], unknown_task)
    on_unusual(emptied + find_unusual(model, X, empty, numbers))
    eta = np.stack([model.linear_predictor(X, column) for column in numbers.T], axis=1)
    return eta if offset is None else eta + as_offset(offset, eta.shape), numbers


def needed_features(model: Model) -> Bools:
    """Mark the features that any task or the pooled model uses. New rows need no others."""
    return np.asarray(model.coef.any(axis=(0, 1)) | model.pooled_coef.any(axis=0))


def encode_new_rows(
    model: Model, X: Any, owner: str = "the model"
) -> tuple[Matrix, Bools | None, list[Unusual]]:
    """Return the features, their empty cells, and the codes and slips of a table that were taken as such."""
    encoder, is_frame = model.encoder, Frame.of(X) is not None
    X, empty = encoder.encode(X, owner, needed_features(model))
    if not is_frame or encoder.fill is None:
        return X, empty, []
    low, high = encoder.fill - 3 * model.feature_scale, encoder.fill + 3 * model.feature_scale
    if model.training:  # An older model, or one of summaries, knows no ranges.
        low, high = np.where(
            np.isnan(model.training.low), (low, high), (model.training.low, model.training.high)
        )
    outside = (X.min(axis=0) < low) | (X.max(axis=0) > high)
    found: list[Unusual] = []
    for j in np.flatnonzero(outside & needed_features(model) & ~encoder.is_level):
        name = encoder.names[j]
        if name not in encoder.as_is and len(rows := np.flatnonzero(implausible(X[:, j], low[j], high[j]))):
            usual = f"{low[j]:g} to {high[j]:g}"
            text = f"{quoted(name)} is {X[rows[0], j]:g}, far outside its training range of {usual}"
            X, empty = X if found else X.copy(), np.zeros(X.shape, bool) if empty is None else empty
            X[rows, j], empty[rows, j] = encoder.fill[j], True
            found.append(Unusual(name, int(rows[0]), len(rows), f"{text}, and taken as empty"))
    return X, empty, found


def screen_new_outcomes(model: Model, y: Any, n_rows: int, as_is: AsIs) -> Any:
    """Return a table's y with its codes empty. As at fit, least squares refuse a slip."""
    with quiet(DataConversionWarning):
        given = y_columns(y, n_rows)
    usual = None
    if model.training and model.outcome in ("real", "count") and model.layout != "wide":
        _, mean, deviation = model.training.outcome_moments
        usual = mean - 4 * deviation, mean + 4 * deviation
    task, squares = np.zeros(n_rows, np.intp), model.link.name == "gaussian"
    columns = screen_outcomes(y, given, model.outcome, as_is, task, least_squares=squares, usual=usual)
    return y if all(columns[name] is given[name] for name in given) else as_y(columns)


def check_offset(model: Model, offset: Any) -> None:
    if model.needs_offset and offset is None:
        raise InputError("This model was fitted with an offset, so it needs one to predict. Zeros mean none.")


def mean(outcome: Outcome, eta: Floats) -> Floats:
    """Invert the usual link. The last axis becomes the probabilities of all classes, or is dropped."""
    if outcome == "classes":
        return np.asarray(special.softmax(eta, axis=-1))
    if outcome == "proportion":
        return np.asarray(special.expit(eta[..., 0]))
    if outcome == "binary":
        return np.asarray(special.expit(np.concatenate([-eta, eta], axis=-1)))
    return np.exp(eta[..., 0]) if outcome == "count" else eta[..., 0]


def model_mean(model: Model, eta: Floats) -> Floats:
    """Do as `mean` does, with the model's own link."""
    return mean(model.outcome, model.response.on_usual_scale(eta))


def in_task_order(model: Model, columns: dict[Label, Any]) -> dict[Label, Any]:
    """Put the columns of y in the order of the model's tasks, if they are labelled with those."""
    found, labels = places(model.tasks, list(columns)), list(columns)
    if model.layout != "wide" or None in found or labels == list(range(len(labels))):
        return columns
    return {labels[k]: columns[labels[k]] for k in found if k is not None}


def task_labels(task: Any, n_rows: int) -> tuple[tuple[Label, ...], Ints]:
    """Return the distinct tasks and each row's index among them, from one label or one for each row."""
    one = np.isscalar(task) or not (np.iterable(task) or hasattr(task, "__array__"))
    return factorise(as_vector([task] * n_rows if one else task, "task", n_rows))


def encode_outcomes(model: Model, columns: Columns) -> Floats:
    """Return y in a model's terms, as rows × outcomes × the loss's columns, with NaN if not observed."""
    if model.outcome == "survival" and not model.durations_in_days:  # Release 0.1 counted nanoseconds.
        columns = {k: c.astype(float) if c.dtype == "timedelta64[ns]" else c for k, c in columns.items()}
    if model.outcome == "survival":
        return encode_survival(columns, needs_event=False)[:, None, :]
    if not (classes := model.classes):
        return encode_numbers(columns, model.outcome)
    encoded = []
    for labels, codes in map(factorise, columns.values()):
        if None in (found := find_spelt(labels, classes)):
            new = labels[found.index(None)]
            raise InputError(
                f"y holds the class {new!r}, but the model has only {first_few(map(repr, classes))}."
                f"{nearest(new, classes)} Give those rows one of the model's classes, or leave them out."
            )
        encoded.append(np.array([*found, np.nan], dtype=np.float64)[codes])
    return np.column_stack(encoded)[:, :, None]


def _task_numbers(model: Model, task: Any, n_rows: int, unknown_task: str) -> Ints:
    if task is None or model.layout == "single":
        if model.needs_task:
            raise InputError(
                "This model was fitted with several tasks, so it needs each row's task: pass task=. Pipelines"
                " and scorers drop that argument; there, keep the task in X and set task_column."
            )
        return np.broadcast_to(np.arange(len(model.tasks)), (n_rows, len(model.tasks)))
    labels, codes = task_labels(task, n_rows)
    # The lenders take part, so that none of them passes for a target of the same value.
    seen = model.tasks + model.lenders
    known = find_spelt(labels, seen)
    if None in known and all(isinstance(label, int) and label % _MINUTE == 0 for label in seen):
        # Release 0.1 kept a `timedelta64[ns]` as its nanoseconds.
        in_days = places(labels, [int(label) / (24 * 60 * _MINUTE) for label in seen])
        known = [other if k is None else k for k, other in zip(known, in_days, strict=True)]
    found = [k if k is not None and k < len(model.tasks) else None for k in known]
    if unknown_task == "pooled":
        unseen = [label for label, k in zip(labels, known, strict=True) if k is None]
        _warn_of_pooled(model, unseen, bool((codes < 0).any()))
    else:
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


def _warn_of_pooled(model: Model, unseen: list[Label], any_empty: bool) -> None:
    """Name the tasks that get the pooled model, since each may be a known one that is misspelt."""
    for label in unseen[:_MOST_NAMED]:
        warn_about_data(
            f"The task {quoted(label)} was not seen at fit, and gets the pooled model."
            f"{nearest(label, model.tasks)}"
        )
    if rest := unseen[_MOST_NAMED:]:
        warn_about_data(f"More tasks get the pooled model: {first_few(map(quoted, rest))}.")
    if any_empty:
        warn_about_data("Rows with an empty task get the pooled model.")
