"""The evaluation of a fitted model on new rows, or by cross-validation on the rows that it was fitted to."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from kinlasso._analysis.compare import compare
from kinlasso._analysis.comparison import Comparison
from kinlasso._analysis.evaluate.evaluation import Evaluation, assess
from kinlasso._analysis.refitting import Estimator, model_of, same_settings
from kinlasso._errors import InputError, first_few, quiet, quoted, warn_about_data
from kinlasso._input.frames import Frame, match_labels
from kinlasso._input.labels import Label
from kinlasso._input.observations import Observations, WeightKind
from kinlasso._input.order import is_forward
from kinlasso._input.spelling import find_spelt
from kinlasso._interfaces.findings import Recalibrations
from kinlasso._model import Model
from kinlasso._model.held_out import held_out
from kinlasso._model.intervals import usual_intervals
from kinlasso._model.provenance import has_training_rows
from kinlasso._model.table import OrderColumn
from kinlasso._summaries.dask_frame import gathered

_SEEN = "Many or all of these are rows that the model was fitted to, so its own predictions would flatter it."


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
    order: Any = None,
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
    order : array-like of shape (n_rows,) or str, optional
        Each row's time, as for `fit`. It is used only to cross-validate a model with `cv="forward"` on its
        training table, and is found in X if `fit` was given a column's name.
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
    >>> evaluation.table["measure"][-5:].tolist()
    ['mse', 'r2', 'calibration_intercept', 'calibration_slope', 'coverage']
    """
    X, y, task, sample_weight, offset, groups, order = gathered(
        X, y, task, sample_weight, offset, groups, order
    )
    saved = model_of(model)
    new = model._read(X, y, task, sample_weight, offset, groups, weight_kind=weight_kind)
    if has_training_rows(saved, new.seen) is not False:
        sample_weight, groups = model._weights_and_groups(X, sample_weight, groups)
        order = order_again(model, X, order)
        X, task, offset = model._features_task_offset(X, task, offset)
        rows = {"X": X, "y": y, "task": task, "order": order}
        rows |= {"sample_weight": sample_weight, "offset": offset, "groups": groups}
        return _cross_validate(model, rows, new.seen, time)
    number = new.numbers[new.seen.task]
    scale = np.r_[saved.task_scale, saved.task_scale.mean()][number]
    judged = replace(held_out(new.seen, new.eta, saved.baselines, number), scale=scale)
    empty = None if new.empty is None else new.empty[new.seen.row]
    judged = replace(judged, interval=usual_intervals(saved, new.seen.family, judged.eta, number, empty))
    return assess(judged, new.seen.family.measures, time)


def _cross_validate(fitted: Estimator, rows: dict[str, Any], seen: Observations, time: Any) -> Evaluation:
    """Evaluate a model's settings on its training rows, or refuse. `rows` are as `compare` takes them."""
    model, task = fitted._model, None
    if rows["task"] is not None and model.layout != "single":  # Settings name tasks as the model spells them.
        task = np.full(seen.n_rows, None)
        task[seen.row] = np.array(seen.tasks, object)[seen.task]
    try:
        rows = rows | {"X": own_columns(fitted, rows["X"]), "task": task, "weight_kind": seen.weight_kind}
        check_repeatable(fitted, seen.tasks)
        with quiet():  # `fit` has told what there is to tell of these rows.
            comparison = compare_again(fitted, rows, [])
    except InputError as obstacle:
        raise InputError(
            f"{_SEEN} Give new rows, for these cannot be cross-validated. {obstacle}"
        ) from obstacle
    warn_about_data(f"{_SEEN} The measures are those of cross-validation, with the model's settings.")
    evaluation = comparison.evaluation(model.strategy, time=time)
    sentence = evaluation.sentence
    return replace(evaluation, sentence=f"In cross-validation {sentence[0].lower()}{sentence[1:]}")


def order_again(fitted: Estimator, X: Any, order: Any) -> Any:
    """Return the times by which to repeat a model's forward folds. X may hold them."""
    if not is_forward(fitted.cv):
        return order
    if order is None and (known := fitted._model.parts.get(OrderColumn)):
        order = known.column
    if isinstance(order, str) and (frame := Frame.of(X)) is not None and order in frame.columns:
        return frame.column(frame.columns.index(order))
    return None if isinstance(order, str) else order


def check_repeatable(fitted: Estimator, tasks: Sequence[Label]) -> None:
    """Refuse a model that fits to a table of these tasks would not describe."""
    if Recalibrations in fitted._model.parts:
        raise InputError("The model was recalibrated after its fit. Use it as it was before that.")
    sources = fitted._model.sources or ()
    if absent := [
        quoted(task) for task, k in zip(sources, find_spelt(sources, tasks), strict=True) if k is None
    ]:
        raise InputError(f"The model also borrowed from {first_few(absent)}. Give all rows to compare.")


def compare_again(fitted: Estimator, arguments: dict[str, Any], rivals: Sequence[str]) -> Comparison:
    """Cross-validate some strategies, and then the model's own unless it is among them, with its settings."""
    settings = same_settings(fitted).get_params(deep=False)
    strategies = {name: name for name in rivals} | {fitted._model.strategy: settings.pop("strategy")}
    settings |= {"family": settings["family"] or fitted._model.link.name, "task_column": None}
    if not isinstance(settings["cv"], Integral | str):  # A splitter or a list may not suit these rows.
        settings["cv"] = 5
    comparison = compare(strategies=strategies, **settings | arguments)
    _check_order(fitted._model, comparison._predicted()[fitted._model.strategy].rows.classes)
    return comparison


def _check_order(model: Model, classes: Sequence[Label]) -> None:
    """Refuse classes in another order than that of a model's thresholds, since their fits are not its own."""
    if model.baselines and model.classes:
        order = [k for k in find_spelt(classes, model.classes) if k is not None]
        if order != sorted(order):
            raise InputError(
                f"y must have the model's order of classes: {first_few(map(quoted, model.classes))}."
            )


def own_columns(fitted: Estimator, X: Any) -> Any:
    """Return the columns that the model had. Any other, such as the outcome, must not become a feature."""
    schema = fitted._model.schema
    if (frame := Frame.of(X)) is None or (found := match_labels(schema, frame)) is None:
        return X
    # A column without levels was left out, and need not be there.
    places = {
        name: at for name, at in zip(schema.columns, found, strict=True) if schema.levels.get(name) != ()
    }
    if absent := [quoted(name) for name, at in places.items() if at is None]:
        raise InputError(f"The model's features were chosen among more columns: {first_few(absent)}.")
    return frame.only([at for at in places.values() if at is not None])
