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
from kinlasso._model.model import POOLED, Model, Recalibration
from kinlasso._model.prediction import check_offset, encode_new_rows, encode_outcomes, task_labels
from kinlasso._model.training import event_counts, variation
from kinlasso._model.unusual import find_unusual, warn_of_unusual
from kinlasso._model.updating import Classes, Counts, Likelihood, Proportions, Real, Survival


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
    if model.response.link:
        raise InputError(f"A model with the link {model.response.link!r} cannot be recalibrated.")
    # Other outcomes' losses all predict a mean, which the usual likelihood estimates. This may be a quantile.
    if (
        model.outcome == "real"
        and model.link.name not in ("gaussian", "huber")
        and model.response.error != "squared"
    ):
        raise InputError(
            f"A model of the family {model.link.name!r} cannot be recalibrated. Fit it again with the new rows."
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
    baselines, done = list(adapted.baselines or ()), dict(model.recalibrated or {})
    follow_up = adapted.follow_up if baselines else None
    for k, label in enumerate(seen.tasks):
        t, own = adapted.tasks.index(label), seen.select(seen.task == k)
        rows = _likelihood(adapted, t, own)
        slope = rows.slope(_design_effect(own, rows))
        shift, own_baseline = rows.shift(slope), isinstance(rows, Survival) and rows.has_own_baseline
        _warn_if_doubtful(label, rows, slope)
        coef[t], intercept[t] = slope * coef[t], slope * intercept[t]
        if isinstance(rows, Survival):
            assert follow_up is not None
            baselines[t], follow_up[t] = rows.baseline(slope), rows.follow_up
        else:
            intercept[t] += shift
        if before := done.get(label):
            shift, slope = shift + slope * np.array(before.shift), slope * before.slope
            own_baseline |= before.own_baseline
        done[label] = Recalibration(len(own.row), tuple(shift.tolist()), slope, own_baseline)
    if adapted.training and follow_up is not None:
        adapted = replace(adapted, training=replace(adapted.training, follow_up=tuple(follow_up.tolist())))
    return replace(
        adapted, coef=coef, intercept=intercept, baselines=tuple(baselines) or None, recalibrated=done
    )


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
            follow_up=tuple(model.follow_up[[*copied, POOLED]].tolist()) if model.baselines else None,
        )
    return replace(
        model,
        layout="long" if model.layout == "single" else model.layout,
        tasks=tuple(tasks[t] for t in order),
        lenders=tuple(task for task in model.lenders if task not in tasks),
        coef=np.concatenate([model.coef, [model.pooled_coef]])[copied],
        intercept=np.concatenate([model.intercept, [model.pooled_intercept]])[copied],
        baselines=model.baselines and tuple(model.baselines[t] for t in (*copied, POOLED)),
        rows=extended(model.rows, np.bincount(seen.task)[new]),
        task_scale=np.r_[model.task_scale, model.task_scale.mean()][copied],
        training=training,
    )


def _likelihood(model: Model, task: int, own: Observations) -> Likelihood:
    assert own.offset is not None
    eta = model.linear_predictor(own.X[own.row], np.full(len(own.row), task))
    rows = own.y, scaled(own.weight, own.weight_kind), eta, own.offset
    if model.baselines is not None:
        return Survival(*rows, model.baselines[task], model.follow_up[task], model.link.name == "cox-efron")
    if model.outcome == "real":
        return Real(*rows, robust=model.link.name == "huber")
    if model.outcome == "count":
        return Counts(*rows)
    return Proportions(*rows) if model.outcome == "proportion" else Classes(*rows)


def _design_effect(own: Observations, rows: Likelihood) -> float:
    """Return how many rows count as one: those of a group do, and unequal sampling weights cost some."""
    if own.groups is not None:
        totals = np.bincount(own.groups[own.row], rows.weight).astype(np.float64)
    elif own.weight_kind == "sampling" or (own.weight % 1).any():
        totals = rows.weight
    else:
        return 1.0
    return float(rows.size * (totals @ totals) / totals.sum() ** 2)  # Kish's effective sample size


def _warn_if_doubtful(task: Label, rows: Likelihood, slope: float) -> None:
    if rows.lacks_cases:
        lack = "lack a class" if isinstance(rows, Classes) else "have no event"
        warn_about_data(
            f"The rows of the task {quoted(task)} {lack}, so its level of risk is a rough guess."
            " Recalibrate on more rows."
        )
    if slope <= 0:
        warn_about_data(
            f"The model ranks the rows of the task {quoted(task)} backwards, and a slope of {slope:.2g} now"
            " reverses every effect. Check how y and the features are coded."
        )
