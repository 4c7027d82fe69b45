"""New rows with their outcomes, read in the terms of a fitted model."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from kinlasso._data.arrays import Bools, Floats, Ints, Label, Matrix
from kinlasso._errors import InputError, first_few, quiet
from kinlasso._input.classes import Columns
from kinlasso._input.filling import FEWEST_CELLS
from kinlasso._input.frames import Frame, count_rows
from kinlasso._input.labels import places
from kinlasso._input.observations import (
    Observations,
    RowTasks,
    WeightKind,
    as_offset,
    collect,
    with_groups_found,
)
from kinlasso._input.outcomes import Outcomes, as_y, is_table, mark_events, read_new_y, y_columns
from kinlasso._input.spelling import merged
from kinlasso._input.suspects.outcomes import screen_y
from kinlasso._input.suspects.screening import AsIs
from kinlasso._input.task_order import Declared, arrange
from kinlasso._interfaces.family import Family
from kinlasso._model.model import POOLED, Model
from kinlasso._model.prediction import (
    check_offset,
    encode_as_predicted,
    encode_new_rows,
    find_known,
    task_labels,
    task_numbers,
)
from kinlasso._model.released import as_times
from kinlasso._model.table import own_table, with_events
from kinlasso._model.unusual import unmeasured, warn_of_unusual


class NewRows(NamedTuple):
    """Observations that may lack some of a model's classes, with its features and its predictions."""

    model: Model
    """The model that read them. One to be adapted has learnt of the columns that a task now measures."""
    seen: Observations
    """Its tasks and classes are spelt as the model spells them."""
    features: Matrix
    """This has all rows of X."""
    empty: Bools | None
    """Which of the features were filled in."""
    numbers: Ints
    """For each of `seen.tasks`, the number of the model's task that predicts it, or `POOLED`."""
    eta: Floats
    """The linear predictor without the offset, as observations × outputs."""


def read_rows(
    model: Model,
    X: Any,
    y: Any,
    task: Any,
    sample_weight: Any,
    offset: Any,
    groups: Any,
    *,
    family: Family,
    weight_kind: WeightKind | None,
    as_is: Any,
    event_value: Any,
    unknown_task: str | None,
) -> NewRows:
    """Read rows to judge or adapt a model on. Warnings about cells concern only the rows that are used.

    `unknown_task` is as for `predict`, or None to admit new tasks in silence. If `groups` is None, they are
    looked for as at fit, and if it is False there are none.
    """
    check_offset(model, offset)
    X = X if (frame := Frame.of(X)) is None else frame
    columns = new_outcomes(model, X, y, as_is, event_value)
    if model.layout == "wide" and task is None:
        values, tasks = _by_column(model, family, columns, getattr(y, "name", None), unknown_task is None)
    else:
        values, tasks = _by_label(model, family, columns, task, unknown_task)
    outcomes = Outcomes(tuple(columns), values, model.classes)
    seen, column = collect(
        X, family, outcomes, tasks, sample_weight, weight_kind, None if groups is False else groups
    )
    if offset is not None:
        seen = replace(seen, offset=as_offset(offset, (*values.shape[:2], seen.n_outputs))[seen.row, column])
    seen = replace(seen, event=model.event).select(np.arange(len(seen.row)))

    # A model without tasks predicts every row alike.
    default = 0 if model.layout == "single" else POOLED
    numbers = np.array([default if k is None else k for k in places(seen.tasks, model.tasks)])
    rows, first = np.unique(seen.row, return_index=True)
    own = np.tile(numbers, (len(rows), 1)) if values.shape[1] > 1 else numbers[seen.task[first], None]
    if unknown_task is None:
        model = _with_new_columns(model, seen, numbers, own)
    features, empty, eta, unusual = encode_new_rows(model, X, own, rows=rows)
    warn_of_unusual(unusual)
    eta = eta[rows.searchsorted(seen.row), seen.task if values.shape[1] > 1 else 0]
    seen = seen if groups is False else with_groups_found(seen, as_is)
    return NewRows(model, seen, features, empty, numbers, eta)


def _with_new_columns(model: Model, seen: Observations, numbers: Ints, task: Ints) -> Model:
    """Let tasks read the columns that they have begun to measure, and fill those about their own means."""
    schema, training, filler = model.schema, model.training, model.schema.filler
    if training is None or filler is None or not unmeasured(model)[numbers].any():
        return model
    measured, varied = training.measured.copy(), training.varied.copy()
    reading = model.with_parts(replace(training, measured=np.ones_like(measured)))
    with quiet():
        X, empty, _ = encode_as_predicted(
            reading, seen.X, task, "the model", np.unique(seen.row), model.needed
        )
    X = X.toarray() if sparse.issparse(X) else X if empty is None else np.where(empty, np.nan, X)
    used = schema.features_of(schema.columns_of(model.needed))
    for k in np.flatnonzero(unmeasured(model)[numbers].any(axis=1)):
        t, own = numbers[k], X[seen.row[seen.task == k]]
        new = used & ~measured[t] & (np.isfinite(own).sum(axis=0) >= FEWEST_CELLS)
        measured[t, new], varied[t, new] = True, np.nanmax(own[:, new], 0) > np.nanmin(own[:, new], 0)
        means = dict(zip(compress(schema.names, new), np.nanmean(own[:, new], 0), strict=True))
        filler = filler.with_means(model.tasks[t], means) if model.layout == "long" else filler
    model = replace(model, schema=replace(schema, filler=filler))
    return model.with_parts(replace(training, measured=measured, varied=varied))


def new_outcomes(model: Model, X: Any, y: Any, as_is: Any, event_value: Any) -> Columns:
    """Return the columns of y as `fit` would read them: with their events marked, and their codes empty."""
    family, columns = model.family, with_events(model, y_columns(as_times(model.parts, y), count_rows(X)))
    if family.is_censored and event_value is not None:
        columns = mark_events(family, columns, [event_value], new_rows=True)
    if is_table(X) or is_table(y):
        columns = screen_y(family, y, columns, AsIs.of(as_is), usual=_usual_y(model))
    return columns


def _usual_y(model: Model) -> tuple[float, float] | None:
    """Return the range of the training y, if it was one number without an upper bound."""
    family = model.family
    if not model.training or model.layout == "wide":
        return None
    if family.has_classes or family.has_trials or family.is_censored:
        return None
    _, mean, deviation = model.training.outcome_moments
    return mean - 4 * deviation, mean + 4 * deviation


def _by_label(
    model: Model, family: Family, columns: Columns, task: Any, unknown_task: str | None
) -> tuple[Floats, RowTasks]:
    """Read a y of one outcome, and each row's task."""
    if len(columns) > 1 and not family.is_censored:
        raise InputError(
            f"For this model y must have one column, but it has {first_few(map(repr, columns))}."
        )
    values = read_new_y(family, columns, model.classes)
    if unknown_task is not None:
        task_numbers(model, task, len(values), unknown_task)  # This refuses or tells of unknown tasks.
    elif task is None and model.needs_task:
        raise InputError("Say which task these rows belong to: pass task=, as one label or one for each row.")
    labels, index = task_labels(model.tasks[0] if task is None else task, len(values))
    tasks, place = _as_known(model, labels)
    order = arrange(tasks, Declared(model.tasks))[0]
    place = np.r_[np.argsort(order)[place], -1]
    return values, RowTasks(model.layout, tuple(tasks[t] for t in order), place[index, None])


def _by_column(
    model: Model, family: Family, columns: Columns, series: object, new_tasks: bool
) -> tuple[Floats, RowTasks]:
    """Read a y with a column for each task. `series` is y's own name, if it has one."""
    if new_tasks:
        tasks, place = _as_known(model, _any_tasks(model, list(columns), series))
        return read_new_y(family, columns, model.classes), RowTasks("wide", tasks, place)
    targets = _targets(model, list(columns))
    given = read_new_y(family, {name: columns[name] for name in targets}, model.classes)
    values = np.full((len(given), len(model.tasks), 1), np.nan)
    values[:, list(targets.values())] = given
    return values, RowTasks("wide", model.tasks, np.arange(len(model.tasks)))


def _any_tasks(model: Model, names: list[Label], series: object) -> tuple[Label, ...]:
    """Return the task of each column of y: the one of its name or, if they have no names, of its place."""
    if names != list(range(len(names))):
        return tuple(names)
    if len(names) == 1 and isinstance(series, str) and series:
        return (series,)
    if len(names) != len(model.tasks):
        raise InputError(
            f"y must have a column for each of the tasks {first_few(map(repr, model.tasks))}, or name its"
            " columns. For one column, pass its task as task=."
        )
    return model.tasks


def _targets(model: Model, names: list[Label]) -> dict[Label, int]:
    """Return the target that each column of y holds: by name or, if none has a known name, in order."""
    known, count = model.tasks + model.lenders, len(model.tasks)
    found, numbered = places(names, known), names == list(range(len(names)))
    if len(names) == count and (count == 1 or numbered or set(found) == {None}):
        return dict(zip(names, range(count), strict=True))
    if None in found or (numbered and len(names) != len(known)):
        wanted = f"the columns {first_few(map(repr, model.tasks))}" if count > 1 else "one column"
        raise InputError(f"For this model y must have {wanted}, but it has {first_few(map(repr, names))}.")
    if not (own := {name: k for name, k in zip(names, found, strict=True) if k is not None and k < count}):
        raise InputError(f"y has no column for a target of this model: {first_few(map(repr, model.tasks))}.")
    return own


def _as_known(model: Model, labels: tuple[Label, ...]) -> tuple[tuple[Label, ...], Ints]:
    """Give labels the model's spelling or, if they are new, one of theirs. Return them with each's place."""
    known = model.tasks + model.lenders
    spelling: dict[Any, Label] = dict(merged(label for label in labels if isinstance(label, str)))
    named = [
        spelling.get(label, label) if k is None else known[k]
        for label, k in zip(labels, find_known(model, labels), strict=True)
    ]
    tasks = tuple(dict.fromkeys(named))
    return tasks, np.array(list(map(tasks.index, named)), np.intp)


def as_at_fit(model: Model, X: Any, y: Any, task: Any, offset: Any) -> dict[str, Any]:
    """Return the arguments with which `observe` reads rows to fit again as the model's own were read."""
    for name, needed, given in ("task", model.needs_task, task), ("offset", model.needs_offset, offset):
        if needed and given is None:
            raise InputError(
                f"This model was fitted with each row's {name}, and its effects would change without it."
                f" Pass {name}=."
            )
    schema, frame = model.schema, Frame.of(X)
    if model.schema.roles.event_value and Frame.of(y) is not None:
        with quiet(DataConversionWarning):
            columns = y_columns(y, None)
        y = y if (marked := with_events(model, columns)) is columns else as_y(marked)
    if frame is None:
        schema.array(X)  # This refuses a wrong width, and an array in place of text.
    elif schema.fill is None and not schema.labels and not schema.bases:
        schema.match(frame)  # The model knows only the number of columns, so these keep their names.
        return {"X": X, "y": y, "task": task, "offset": offset}
    else:
        X = own_table(schema, frame)
    return {"X": X, "y": y, "task": task, "offset": offset, "like": schema}
