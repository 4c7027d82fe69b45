"""A fitted model on new rows, whose outcomes are read in the model's terms."""

from dataclasses import replace
from typing import Any

import numpy as np

from kinlasso._analysis.evaluate.evaluation import Evaluation, assess
from kinlasso._analysis.refitting import Estimator, model_of
from kinlasso._analysis.training_rows import cross_validate
from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, counted, first_few, warn_about_data
from kinlasso._input.labels import Label, places
from kinlasso._input.observations import (
    Observations,
    WeightKind,
    as_groups,
    as_offset,
    as_weights,
    scaled,
    weight_kind_of,
    with_groups_found,
)
from kinlasso._input.outcomes import Columns, y_columns
from kinlasso._model import POOLED, Model
from kinlasso._model.held_out import baselines_of, held_out
from kinlasso._model.prediction import encode_outcomes
from kinlasso._model.provenance import has_training_rows
from kinlasso._model.recalibration import known_tasks
from kinlasso._summaries.dask_frame import gathered


def evaluate(
    model: Estimator,
    X: Any,
    y: Any,
    task: Any = None,
    *,
    sample_weight: Any = None,
    weight_kind: WeightKind | None = None,
    offset: Any = None,
    groups: Any = None,
    time: Any = None,
) -> Evaluation:
    """Measure a fitted model's error, discrimination and calibration on new rows, with 95% intervals.

    Each task is measured alone, and the summary compares rows only within tasks, so a model gets no credit
    for telling the tasks apart. The training table, or a large part of it, would flatter the model. It is
    recognised, and the model's settings are then cross-validated on it.

    Parameters
    ----------
    model : TransferRegressor or TransferClassifier
        A fitted model. A task that it never saw is refused, unless its `unknown_task` is "pooled".
    X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        The features, as for `predict`.
    y : array-like of shape (n_rows,) or (n_rows, n_tasks)
        The outcome, as for `fit`. It may lack some of the model's classes. Empty cells are left out.
    task : label or array-like of shape (n_rows,), optional
        Each row's task, or one label for all rows.
    sample_weight : array-like of shape (n_rows,), optional
        The rows' weights, or for "binomial" their trials. They are needed if `fit` had any; 1 means none.
    weight_kind : {"sampling", "counts"}, optional
        Whether a weight is a sampling weight, or stands for that many identical rows. The default is the
        model's `weight_kind` if that was set, and otherwise "sampling".
    offset : array-like of shape (n_rows,), optional
        A term added to the linear predictor. It is needed if `fit` had one.
    groups : array-like of shape (n_rows,), optional
        Labels of rows that err together, such as the visits of one patient. The intervals allow for that.
        They are needed if `fit` had any; False means none.
    time : float, optional
        For survival, the horizon of the Brier score and of calibration. The default is the median time of
        the events in y.

    Returns
    -------
    Evaluation
        The measures, which print as a table and a sentence.

    Examples
    --------
    >>> from kinlasso import TransferRegressor, evaluate
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> model = TransferRegressor("offset").fit(data.X[::2], data.y[::2], task=data.task[::2])
    >>> evaluation = evaluate(model, data.X[1::2], data.y[1::2], task=data.task[1::2])
    >>> evaluation.table["measure"][-4:].tolist()
    ['mse', 'r2', 'calibration_intercept', 'calibration_slope']
    """
    X, y, task, sample_weight, offset, groups = gathered(X, y, task, sample_weight, offset, groups)
    fitted, saved = model, model_of(model)
    eta, numbers = fitted._predictors(X, task, offset)
    ungrouped, (sample_weight, groups) = groups is False, fitted._design(X, sample_weight, groups)
    kind = weight_kind_of(sample_weight, weight_kind or fitted.weight_kind, saved.outcome)
    X, task, offset = fitted._parts(X, task, offset)
    n_rows = len(eta)
    eta, numbers = eta.reshape(n_rows, -1, eta.shape[-1]), numbers.reshape(n_rows, -1)
    values = _outcomes(saved, y_columns(fitted._new_outcomes(X, y), n_rows), eta.shape[1])
    tasks, codes = (saved.tasks, numbers) if task is None else known_tasks(saved, task, n_rows)

    weight, observed = as_weights(sample_weight, n_rows), ~np.isnan(values).any(axis=2) & (codes >= 0)
    if empty := int((~observed.any(axis=1)).sum()):
        warn_about_data(f"Left out {counted(empty, 'row')} with an empty y or task.")
    cells = row, _ = np.nonzero(observed & (weight > 0)[:, None])
    if not len(row):
        raise InputError("No row is left: each has an empty y, an empty task or a weight of zero.")
    seen = Observations(
        X, n_rows, saved.layout, saved.outcome, tasks, saved.classes, row, codes[cells], values[cells],
        scaled(weight[row], kind),
        offset=None if offset is None else as_offset(offset, eta.shape)[cells],
        groups=None if groups is None else as_groups(groups, n_rows), weight_kind=kind, event=saved.event,
    )  # fmt: skip
    if has_training_rows(saved, seen) is not False:
        rows = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        labels = None if task is None or saved.layout == "single" else np.array([*tasks, None])[codes[:, 0]]
        return cross_validate(fitted, rows | {"task": labels, "weight_kind": kind}, tasks, time)
    seen = seen if ungrouped else with_groups_found(seen, fitted.as_is)
    scale = np.ones(len(tasks))
    scale[seen.task] = np.where(
        numbers[cells] == POOLED, saved.task_scale.mean(), saved.task_scale[numbers[cells]]
    )
    bare = eta[cells] if seen.offset is None else eta[cells] - seen.offset
    judged = held_out(seen, bare, baselines_of(saved), numbers[cells] % (len(saved.tasks) + 1))
    return assess(replace(judged, scale=scale[seen.task]), saved.family.measures, time)


def _outcomes(model: Model, columns: Columns, count: int) -> Floats:
    """Return y as rows × `count` outcomes × the loss's columns, with NaN for what was not observed."""
    if model.outcome == "survival":
        return encode_outcomes(model, columns)
    outcomes = _match_columns(model, list(columns), count)
    given = encode_outcomes(model, {name: columns[name] for name in outcomes})
    values = np.full((len(given), count, 1), np.nan)
    values[:, list(outcomes.values())] = given
    return values


def _match_columns(model: Model, names: list[Label], count: int) -> dict[Label, int]:
    """Return the outcome that each column of y holds: by name or, if none has a known name, in order."""
    known = model.tasks + model.lenders
    found, numbered = places(names, known), names == list(range(len(names)))
    if len(names) == count and (count == 1 or numbered or set(found) == {None}):
        return dict(zip(names, range(count), strict=True))
    if model.layout != "wide" or None in found or (numbered and len(names) != len(known)):
        wanted = f"the columns {first_few(map(repr, model.tasks))}" if count > 1 else "one column"
        raise InputError(f"For this model y must have {wanted}, but it has {first_few(map(repr, names))}.")
    if not (own := {name: k for name, k in zip(names, found, strict=True) if k is not None and k < count}):
        raise InputError(f"y has no column for a target of this model: {first_few(map(repr, model.tasks))}.")
    return own
