"""A fitted model, adapted to new rows of tasks that it knows or has never seen."""

from dataclasses import replace

import numpy as np

from kinlasso._data.arrays import partition
from kinlasso._errors import InputError, first_few, quoted, warn, warn_about_data
from kinlasso._input.labels import Label
from kinlasso._input.observations import Observations, scaled
from kinlasso._input.task_order import Declared, arrange
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.findings import Recalibration, Recalibrations
from kinlasso._interfaces.measures import Update
from kinlasso._interfaces.part import Parts
from kinlasso._model.held_out import held_out
from kinlasso._model.model import Model
from kinlasso._model.new_rows import NewRows
from kinlasso._model.table import TaskOrder


def recalibrate(new_rows: NewRows) -> Model:
    """Return a model in which each task of these rows has a new intercept or baseline, and maybe a slope."""
    model, seen = new_rows.model, new_rows.seen
    if (adapt := seen.family.recalibration) is None:
        raise InputError(
            f"A model of the family {model.link.name!r} cannot be recalibrated. Fit it again with the"
            " new rows."
        )
    adapted = _with_tasks(new_rows)
    coef, intercept, baselines = adapted.coef.copy(), adapted.intercept.copy(), list(adapted.baselines)
    done = dict(model.parts[Recalibrations].by_task) if Recalibrations in model.parts else {}
    for label, index in zip(seen.tasks, partition(seen.task), strict=True):
        own, t = seen.select(index), adapted.tasks.index(label)
        own = replace(own, weight=scaled(own.weight, own.weight_kind))
        rows = held_out(own, new_rows.eta[index], adapted.baselines, np.full(len(index), t))
        update = adapt(rows, _effective_size(own))
        _warn_if_doubtful(label, update)
        coef[t] *= update.slope
        intercept[t] *= update.slope
        if update.baseline is None:
            intercept[t] += update.shift
        else:
            baselines[t] = update.baseline
        if intervals := seen.family.intervals:
            rows = replace(rows, eta=rows.offset + update.shift + update.slope * new_rows.eta[index])
            n_fitted = 1 + (update.slope != 1)
            adapted = adapted.with_parts(intervals.recalibrated(adapted.parts, t, rows, n_fitted))
        done[label] = _composed(done.get(label), update, len(index))
    if baselines:
        adapted = adapted.with_parts(replace(adapted.parts[Baselines], by_task=tuple(baselines)))
    return replace(adapted, coef=coef, intercept=intercept).with_parts(Recalibrations(done))


def _composed(before: Recalibration | None, update: Update, n_rows: int) -> Recalibration:
    """Record an update as a change to the fitted predictor, with any recalibration that came before it."""
    before = before or Recalibration(0, (0.0,), 1.0)
    shift, own_baseline = update.shift + update.slope * np.array(before.shift), update.own_baseline
    return Recalibration(
        n_rows, tuple(shift.tolist()), update.slope * before.slope, own_baseline or before.own_baseline
    )


def _with_tasks(new_rows: NewRows) -> Model:
    """Give each task that the model lacks a copy of the one that predicts it, and the facts of its rows."""
    model, seen, features, empty, numbers, _ = new_rows
    if not (new := [k for k, label in enumerate(seen.tasks) if label not in model.tasks]):
        return model
    tasks = model.tasks + tuple(seen.tasks[k] for k in new)
    order = list(range(len(tasks)))
    if model.layout != "wide":  # New tasks come last if their usual places would move the others.
        usual = arrange(tasks, Declared(model.parts[TaskOrder].labels if TaskOrder in model.parts else ()))[0]
        order = usual if [t for t in usual if t < len(model.tasks)] == order[: len(model.tasks)] else order
    copied = np.r_[np.arange(len(model.tasks)), numbers[new]][order]
    if unknown := first_few(map(quoted, model.parts.unknown)):
        warn(
            UserWarning(
                f"The copy lacks these parts, which only their plugins can extend to new tasks: {unknown}."
            )
        )
    training = model.training and model.training.extended(seen, features, empty, new, order)
    return replace(
        model,
        layout="long" if model.layout == "single" else model.layout,
        tasks=tuple(tasks[t] for t in order),
        lenders=tuple(task for task in model.lenders if task not in tasks),
        coef=np.concatenate([model.coef, [model.pooled_coef]])[copied],
        intercept=np.concatenate([model.intercept, [model.pooled_intercept]])[copied],
        parts=Parts(part.with_tasks(copied) for part in model.parts).adding(training),
        rows=np.r_[model.rows, np.bincount(seen.task)[new]][order],
        task_scale=np.r_[model.task_scale, model.task_scale.mean()][copied],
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
