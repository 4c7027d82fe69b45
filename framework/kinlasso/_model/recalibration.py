"""A fitted model, adapted to new rows of tasks that it knows or has never seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from kinlasso._data.arrays import Bools, Ints, Matrix
from kinlasso._errors import InputError, counted, first_few, quoted, warn_about_data
from kinlasso._input.frames import Frame
from kinlasso._input.labels import Label, places
from kinlasso._input.observations import (
    Observations,
    as_groups,
    as_offset,
    as_weights,
    scaled,
    weight_kind_of,
    with_groups_found,
)
from kinlasso._input.outcomes import y_columns
from kinlasso._input.spelling import find_spelt, merged
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.findings import Recalibration, Recalibrations
from kinlasso._interfaces.part import Parts
from kinlasso._interfaces.recalibration import Update
from kinlasso._model.held_out import baselines_of, held_out
from kinlasso._model.model import POOLED, Model
from kinlasso._model.prediction import check_offset, encode_new_rows, encode_outcomes, task_labels
from kinlasso._model.training import event_counts, variation
from kinlasso._model.unusual import find_unusual, warn_of_unusual


def recalibrate(
    model: Model,
    X: Any,
    y: Any,
    task: Any,
    sample_weight: Any,
    offset: Any,
    groups: Any,
    weight_kind: Any = None,
) -> Model:
    """Return a model in which each task of these rows has a new intercept or baseline, and maybe a slope."""
    check_offset(model, offset)
    if (adapt := model.family.recalibration) is None:
        raise InputError(
            f"A model of the family {model.link.name!r} cannot be recalibrated. Fit it again with the"
            " new rows."
        )
    # As in `fit`, the whole weights of an array are counts unless the estimator says otherwise.
    weight_kind = weight_kind or ("counts" if Frame.of(X) is None else None)
    X, empty, emptied = encode_new_rows(model, X)
    seen = _observe(model, X, y, task, sample_weight, offset, groups)
    seen = replace(seen, weight_kind=weight_kind_of(sample_weight, weight_kind, model.outcome))
    seen = with_groups_found(seen, None)
    # A model without tasks predicts every row alike, so that is where its new tasks start.
    default = 0 if model.layout == "single" else POOLED
    origins = np.array([default if place is None else place for place in places(seen.tasks, model.tasks)])
    numbers = np.full((seen.n_rows, 1), origins[0])
    numbers[seen.row, 0] = origins[seen.task]
    warn_of_unusual(emptied + find_unusual(model, X, empty, numbers))

    adapted = _with_tasks(model, seen, empty, default)
    coef, intercept = adapted.coef.copy(), adapted.intercept.copy()
    baselines, done = (
        list(baselines_of(adapted)),
        dict(model.parts[Recalibrations].by_task if Recalibrations in model.parts else {}),
    )
    for k, label in enumerate(seen.tasks):
        t, own = adapted.tasks.index(label), seen.select(seen.task == k)
        own, number = replace(own, weight=scaled(own.weight, own.weight_kind)), np.full(len(own.row), t)
        rows = held_out(own, adapted.linear_predictor(own.X[own.row], number), tuple(baselines), number)
        update = adapt(rows, _effective_size(own))
        _warn_if_doubtful(label, update)
        shift, slope, _, baseline, own_baseline = update
        coef[t], intercept[t] = slope * coef[t], slope * intercept[t]
        if baseline is None:
            intercept[t] += shift
        else:
            baselines[t] = baseline
        if before := done.get(label):
            shift, slope = shift + slope * np.array(before.shift), slope * before.slope
            own_baseline |= before.own_baseline
        done[label] = Recalibration(len(own.row), tuple(shift.tolist()), slope, own_baseline)
    if baselines:
        adapted = adapted.with_parts(replace(adapted.parts[Baselines], by_task=tuple(baselines)))
    return replace(adapted, coef=coef, intercept=intercept).with_parts(Recalibrations(done))


def _observe(
    model: Model, X: Matrix, y: Any, task: Any, sample_weight: Any, offset: Any, groups: Any
) -> Observations:
    """Read the rows in the model's terms. Unlike those of a fit, they may lack classes or events."""
    n_rows = X.shape[0]
    columns = y_columns(y, n_rows)
    values = encode_outcomes(model, columns)
    if model.layout == "wide" and task is None:
        tasks, place = _as_known(model, _column_tasks(model, list(columns), getattr(y, "name", None)))
        codes = np.broadcast_to(place, values.shape[:2])
    elif values.shape[1] > 1:
        raise InputError(f"y must have one column here, but it has {first_few(map(repr, columns))}.")
    elif task is None and model.needs_task:
        raise InputError("Say which task these rows belong to: pass task=, as one label or one for each row.")
    else:
        tasks, codes = known_tasks(model, model.tasks[0] if task is None else task, n_rows)

    weight, observed = as_weights(sample_weight, n_rows), ~np.isnan(values).any(axis=2) & (codes >= 0)
    if unobserved := int((~observed.any(axis=1)).sum()):
        warn_about_data(f"Left out {counted(unobserved, 'row')} with an empty y or task.")
    cells = row, _ = np.nonzero(observed & (weight > 0)[:, None])
    if not len(row):
        raise InputError("No row is left: each has an empty y, an empty task or a weight of zero.")
    shape = *observed.shape, model.coef.shape[1]
    seen = Observations(
        X, n_rows, model.layout, model.outcome, tasks, model.classes, row,
        codes[cells], values[cells], weight[row],
        offset=as_offset(np.zeros(n_rows) if offset is None else offset, shape)[cells],
        groups=None if groups is None else as_groups(groups, n_rows),
    )  # fmt: skip
    return seen.select(np.arange(len(row)))


def known_tasks(model: Model, task: Any, n_rows: int) -> tuple[tuple[Label, ...], Ints]:
    """Return the rows' distinct tasks as the model spells them, and a column of each row's place, or -1."""
    labels, codes = task_labels(task, n_rows)
    tasks, place = _as_known(model, labels)
    return tasks, np.r_[place, -1][codes, None]


def _as_known(model: Model, labels: tuple[Label, ...]) -> tuple[tuple[Label, ...], Ints]:
    """Give labels the model's spelling or, if they are new, one of theirs. Return them with each's place."""
    known = model.tasks + model.lenders
    spelling: dict[Any, Label] = dict(merged(label for label in labels if isinstance(label, str)))
    named = [
        spelling.get(label, label) if k is None else known[k]
        for label, k in zip(labels, find_spelt(labels, known), strict=True)
    ]
    tasks = tuple(dict.fromkeys(named))
    return tasks, np.array(list(map(tasks.index, named)), np.intp)


def _column_tasks(model: Model, names: list[Label], series: object) -> tuple[Label, ...]:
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


def _with_tasks(model: Model, seen: Observations, empty: Bools | None, origin: int) -> Model:
    """Give each task that the model lacks a copy of the task numbered `origin`, and the facts of its rows."""
    if not (new := [k for k, label in enumerate(seen.tasks) if label not in model.tasks]):
        return model
    tasks = model.tasks + tuple(seen.tasks[k] for k in new)
    order = list(range(len(tasks)))
    if model.layout != "wide":
        order.sort(key=lambda t: (isinstance(tasks[t], str), tasks[t]))
    copied = np.r_[np.arange(len(model.tasks)), [origin] * len(new)][order]

    def extended(old: Any, added: Any) -> Any:
        return np.concatenate([old, added])[order]

    if training := model.training:
        measured, varied = zip(
            *(variation(seen.X, empty, seen.row[seen.task == k]) for k in new), strict=True
        )
        events = training.events and extended(training.events, np.array(event_counts(seen))[new]).tolist()
        training = replace(
            training,
            events=events and tuple(events),
            measured=extended(training.measured, measured),
            varied=extended(training.varied, varied),
        )
    return replace(
        model,
        layout="long" if model.layout == "single" else model.layout,
        tasks=tuple(tasks[t] for t in order),
        lenders=tuple(task for task in model.lenders if task not in tasks),
        coef=np.concatenate([model.coef, [model.pooled_coef]])[copied],
        intercept=np.concatenate([model.intercept, [model.pooled_intercept]])[copied],
        parts=Parts(part.with_tasks(copied) for part in model.parts),
        rows=extended(model.rows, np.bincount(seen.task)[new]),
        task_scale=np.r_[model.task_scale, model.task_scale.mean()][copied],
        training=training,
    )


def _effective_size(own: Observations) -> float | None:
    """Return Kish's effective sample size, if rows come in groups or have sampling weights."""
    if own.groups is not None:
        totals = np.bincount(own.groups[own.row], own.weight).astype(np.float64)
    elif own.weight_kind == "sampling" or (own.weight % 1).any():
        totals = own.weight
    else:
        return None
    return float(totals.sum() ** 2 / (totals @ totals))


def _warn_if_doubtful(task: Label, update: Update) -> None:
    if update.lacking:
        warn_about_data(
            f"The rows of the task {quoted(task)} {update.lacking}, so its level of risk is a rough guess."
            " Recalibrate on more rows."
        )
    if update.slope <= 0:
        warn_about_data(
            f"The model ranks the rows of the task {quoted(task)} backwards, and a slope of"
            f" {update.slope:.2g} now reverses every effect. Check how y and the features are coded."
        )
