"""A fitted model on new rows, whose outcomes are read in the model's terms."""

from typing import Any

import numpy as np

from kinlasso._analysis.evaluate.evaluation import Evaluation, assess
from kinlasso._analysis.evaluate.held_out import HeldOut
from kinlasso._analysis.refitting import Estimator, model_of
from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, counted, first_few, nearest, warn_about_data
from kinlasso._input.frames import key_as_at_fit
from kinlasso._input.labels import Label, as_vector, factorise, places
from kinlasso._input.observations import Observations, as_counts, as_groups, as_offset, as_weights, split_task
from kinlasso._input.outcomes import Columns, encode_numbers, y_columns
from kinlasso._model import POOLED, Model
from kinlasso._model.provenance import has_training_rows
from kinlasso._model.roles import by_roles


def evaluate(
    model: Estimator,
    X: Any,
    y: Any,
    task: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    time: Any = None,
) -> Evaluation:
    """Measure a fitted model's error, discrimination and calibration on new rows, with 95% intervals.

    Nothing is fitted again. Each task is measured alone, and the summary compares rows only within tasks, so
    a model gets no credit for telling the tasks apart. On the training rows the results would be optimistic:
    for those, use `compare` and its `evaluation`.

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
        Whole numbers count as repeated rows, or for "binomial" as trials. Others are sampling weights.
    offset : array-like of shape (n_rows,), optional
        A term added to the linear predictor. It is needed if `fit` had one.
    groups : array-like of shape (n_rows,), optional
        Labels of rows that err together, such as the visits of one patient. The intervals allow for that.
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
    fitted, saved = model, model_of(model)
    eta, numbers = fitted._predictors(X, task, offset)
    X, task = split_task(X, task, key_as_at_fit(X, fitted.task_column, fitted._task_position))
    _, task, offset = by_roles(saved, fitted._roles, X, task, offset)
    n_rows = len(eta)
    eta, numbers = eta.reshape(n_rows, -1, eta.shape[-1]), numbers.reshape(n_rows, -1)
    values = _outcomes(saved, y_columns(y, n_rows), eta.shape[1])
    tasks, codes = (saved.tasks, numbers) if task is None else _tasks(task, n_rows)

    weight, observed = as_weights(sample_weight, n_rows), ~np.isnan(values).any(axis=2) & (codes >= 0)
    if empty := int((~observed.any(axis=1)).sum()):
        warn_about_data(f"Left out {counted(empty, 'row')} with an empty y or task.")
    cells = row, _ = np.nonzero(observed & (weight > 0)[:, None])
    if not len(row):
        raise InputError("No row is left: each has an empty y, an empty task or a weight of zero.")
    seen = Observations(
        X, n_rows, saved.layout, saved.outcome, tasks, saved.classes, row, codes[cells], values[cells],
        as_counts(weight[row]),
        offset=None if offset is None else as_offset(offset, eta.shape)[cells],
        groups=None if groups is None else as_groups(groups, n_rows),
    )  # fmt: skip
    if has_training_rows(saved, seen):
        warn_about_data(
            "These are the rows that the model was fitted to, so the measures are optimistic."
            " For honest ones, use new rows or compare."
        )
    scale = np.ones(len(tasks))
    scale[seen.task] = np.where(
        numbers[cells] == POOLED, saved.task_scale.mean(), saved.task_scale[numbers[cells]]
    )
    baseline, efron = numbers[cells] % (len(saved.tasks) + 1), saved.family == "cox-efron"
    return assess(
        HeldOut.of(seen, eta[cells], scale, baseline, saved.baselines or (), efron).under(saved.response),
        time,
    )


def _tasks(task: Any, n_rows: int) -> tuple[tuple[Label, ...], Ints]:
    one = np.isscalar(task) or not (np.iterable(task) or hasattr(task, "__array__"))
    labels, codes = factorise(as_vector([task] * n_rows if one else task, "task", n_rows))
    return labels, codes[:, None]


def _outcomes(model: Model, columns: Columns, count: int) -> Floats:
    """Return y as rows × `count` outcomes × the loss's columns, with NaN for what was not observed."""
    if model.outcome == "survival":
        if not model.durations_in_days:  # Release 0.1 counted nanoseconds.
            columns = {k: c.astype(float) if c.dtype == "timedelta64[ns]" else c for k, c in columns.items()}
        return encode_numbers(columns, "survival")
    outcomes = _match_columns(model, list(columns), count)
    columns = {name: columns[name] for name in outcomes}
    given = (
        _class_numbers(model.classes, columns) if model.classes else encode_numbers(columns, model.outcome)
    )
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


def _class_numbers(classes: tuple[Label, ...], columns: Columns) -> Floats:
    encoded = []
    for labels, codes in map(factorise, columns.values()):
        if None in (found := places(labels, classes)):
            new = labels[found.index(None)]
            raise InputError(
                f"y holds the class {new!r}, but the model has only {first_few(map(repr, classes))}."
                f"{nearest(new, classes)} Give those rows one of the model's classes, or leave them out."
            )
        encoded.append(np.array([*found, np.nan], dtype=np.float64)[codes])
    return np.column_stack(encoded)[:, :, None]
