"""The evaluation of a fitted model on new rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from kinlasso._analysis.evaluate.evaluation import Evaluation, assess
from kinlasso._analysis.refitting import Estimator, model_of
from kinlasso._analysis.training_rows import cross_validate
from kinlasso._input.observations import WeightKind
from kinlasso._model.held_out import baselines_of, held_out, measures_of
from kinlasso._model.provenance import has_training_rows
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
    saved = model_of(model)
    new = model._read(X, y, task, sample_weight, offset, groups, weight_kind=weight_kind)
    if has_training_rows(saved, new.seen) is not False:
        sample_weight, groups = model._design(X, sample_weight, groups)
        X, task, offset = model._parts(X, task, offset)
        rows = {
            "X": X,
            "y": y,
            "task": task,
            "sample_weight": sample_weight,
            "offset": offset,
            "groups": groups,
        }
        return cross_validate(model, rows, new.seen, time)
    number = new.numbers[new.seen.task]
    scale = np.r_[saved.task_scale, saved.task_scale.mean()][number]
    judged = replace(held_out(new.seen, new.eta, baselines_of(saved), number), scale=scale)
    return assess(judged, measures_of(saved, new.seen.family), time)
