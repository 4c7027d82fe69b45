"""Nested cross-validation of several strategies: each is tuned anew inside every outer fold."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from kinlasso._analysis.comparison import Comparison, OutOfFold
from kinlasso._analysis.refitting import estimator_for, fit_part
from kinlasso._analysis.verdict import judge, of_later_rows, with_same_period, with_scope
from kinlasso._data.arrays import Bools, Floats, partition
from kinlasso._errors import InputError
from kinlasso._estimators import load
from kinlasso._input.arguments import Arguments, as_seed
from kinlasso._input.class_weight import weigh_classes
from kinlasso._input.frames import count_rows
from kinlasso._input.observations import Observations
from kinlasso._input.order import check_order, date_column, is_forward
from kinlasso._input.splits import split, split_by_task, split_forward
from kinlasso._input.training import targets_and_pool, task_scale
from kinlasso._interfaces.registry import registry
from kinlasso._model import Model
from kinlasso._model.held_out import held_out, measures_of, predict_observed, predictors
from kinlasso._model.intervals import usual_intervals
from kinlasso._model.provenance import has_training_rows
from kinlasso._model.repeated_warnings import RepeatedWarnings
from kinlasso._model.shapes import shapes_in_use
from kinlasso._search.progress import report_progress
from kinlasso._summaries.dask_frame import gathered


def compare(
    X: Any,
    y: Any,
    task: Any = None,
    strategies: Sequence[Any] | Mapping[str, Any] = ("separate", "pooled", "auto"),
    *,
    cv: Any = 5,
    groups: Any = None,
    order: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    **settings: Any,
) -> Comparison:
    """Estimate each strategy's error on new rows by nested cross-validation, and tell whether transfer helps.

    Each strategy is tuned anew inside every outer fold, so neither its fit nor its tuning sees the rows that
    it is scored on.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        The features, as for `fit`.
    y : array-like of shape (n_rows,) or (n_rows, n_tasks)
        The outcome, as for `fit`. Without a `family`, a y of two values or of words is taken as classes.
        So it is under "binomial", unless it holds a fraction.
    task : array-like of shape (n_rows,), optional
        Each row's task.
    strategies : sequence or mapping
        The strategies, as names or objects, or a mapping from a title to either. The verdict takes
        "separate", "pooled" and, if you add it, "ridge" as the baselines.
    cv : int, "tasks", "forward", splitter or list
        The outer folds. The inner folds are as many, or five if this is not a number. "tasks" holds out each
        task whole and predicts it by the pooled model, which tells what a new site can expect. "forward"
        trains on the past and tests on what follows, in the outer and the inner folds alike.
    groups, order, sample_weight, offset : array-like of shape (n_rows,), optional
        These are as for `fit`.
    **settings
        The estimators' other arguments. Each strategy takes those of the `params` that it has.

    Returns
    -------
    Comparison
        The errors, which print as a table and a sentence, and the out-of-fold predictions.

    Examples
    --------
    >>> from kinlasso import compare
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(50)
    >>> comparison = compare(data.X, data.y, data.task, ["separate", "pooled", "offset"])
    >>> comparison.measure, list(comparison.error)
    ('mean squared error', ['separate', 'pooled', 'offset'])
    """
    check_order(cv, order)
    named = isinstance(order, str)  # A column that is named stays in X.
    X, y, task, sample_weight, offset, groups, times = gathered(
        X, y, task, sample_weight, offset, groups, None if named else order
    )
    estimator = estimator_for(y, count_rows(X), settings)
    if (class_weight := settings.get("class_weight")) is not None:
        estimator.set_params(class_weight=None)  # An evaluation is of the rows as they were observed.
    by_row = {"task": task, "sample_weight": sample_weight, "offset": offset, "groups": groups}
    observed = estimator._observe(X, y, order=order if named else times, **by_row)
    seen = weigh_classes(observed, class_weight)
    inner = cv if isinstance(cv, Integral) or is_forward(cv) else 5
    estimator.set_params(cv=inner, random_state=as_seed(estimator.random_state))
    base = estimator._arguments()
    _refuse_lenders_of(observed, base.pretrained)
    candidates = _candidates(strategies, base)
    folds, repeated = _OuterFolds(observed, seen, cv, base), RepeatedWarnings()
    with repeated.of(None):  # What concerns the columns is told once, of all rows.
        seen.encoded(seen.learn_schema())
    predicted = _cross_validate(candidates, folds, repeated)
    weight, unit = seen.weight[folds.tested], seen.unit[folds.tested]
    comparison = judge(predicted, weight, unit, folds.share_of_new_tasks == 1, in_periods=is_forward(cv))
    if is_forward(cv):
        best = min(predicted, key=comparison.error.__getitem__)
        scope = of_later_rows(best, predicted[best], weight, folds.share_tested, folds.share_of_new_tasks)
        return with_scope(comparison, scope)
    is_shuffled = isinstance(cv, Integral) or getattr(cv, "shuffle", False)
    return with_same_period(comparison, date_column(seen.X) if is_shuffled else None)


def _cross_validate(
    candidates: dict[str, Arguments], folds: "_OuterFolds", repeated: RepeatedWarnings
) -> dict[str, OutOfFold]:
    step, steps = itertools.count(), len(candidates) * len(folds.splits)

    def fits(name: str) -> Iterator[Model]:
        for train, _ in folds.splits:
            report_progress(f"Comparing: {name}", next(step), steps)
            yield fit_part(folds.inner, candidates[name], train, repeated, name)

    predicted = {name: folds.predict(fits(name)) for name in candidates}
    repeated.warn()
    report_progress("Comparing", steps, steps)
    return predicted


def _refuse_lenders_of(seen: Observations, pretrained: Any) -> None:
    """Refuse a pretrained model that was fitted to these rows, since no fold would be new to it."""
    for lender in pretrained if isinstance(pretrained, list | tuple) else [pretrained]:
        lender = load(lender) if isinstance(lender, str | os.PathLike) else lender
        if hasattr(lender, "_model") and has_training_rows(lender._model, seen):
            raise InputError(
                "A pretrained model was fitted to many of these rows, so every held-out error would be too"
                " low. Give a model of other rows."
            )


def _candidates(strategies: Any, base: Arguments) -> dict[str, Arguments]:
    if not isinstance(strategies, Mapping):
        listed = [strategies] if isinstance(strategies, str) else strategies
        strategies = {}
        for strategy in listed:
            name = registry().name("strategy", strategy)
            clash = strategies.get(name, strategy) is not strategy and not isinstance(strategy, str)
            strategies[f"{name} {len(strategies) + 1}" if clash else name] = strategy
    if not strategies:
        raise InputError("There is no strategy to compare.")
    return {
        name: base.for_strategy(strategy, list(strategies.values())) for name, strategy in strategies.items()
    }


class _OuterFolds:
    """Splits of `seen`, which is `observed` with the classes' weights. Only the targets are tested."""

    def __init__(self, observed: Observations, seen: Observations, cv: Any, arguments: Arguments) -> None:
        targets = targets_and_pool(seen.tasks, arguments)[0]
        if is_forward(cv):
            splits = split_forward(seen, targets, nested=True)
        elif isinstance(cv, str) and cv == "tasks":
            splits = split_by_task(seen)
        else:
            splits = split(seen, cv, arguments.seed)
        of_target = np.isin(seen.task, targets)
        self.splits = [(train, test & of_target) for train, test in splits if (test & of_target).any()]
        if not self.splits:
            raise InputError("cv holds out no row of a target.")
        # Tuning must divide each task's rows, which groups of whole tasks would forbid.
        self.inner = replace(seen, groups=None) if _groups_hold_tasks(seen) else seen
        self.tested = np.concatenate([np.flatnonzero(test) for _, test in self.splits])
        self.share_tested = len(self.tested) / of_target.sum()
        self._observed = replace(observed.select(self.tested), groups=self.inner.groups)
        self._scale = task_scale(seen, arguments)[seen.task[self.tested]]

    @property
    def share_of_new_tasks(self) -> float:
        """The share of the tested observations whose task their fold was not trained on."""
        task = self.inner.task
        new = [~np.isin(task[test], task[train]) for train, test in self.splits]
        return float(np.concatenate(new).mean())

    def predict(self, models: Iterable[Model]) -> OutOfFold:
        """Predict the tested observations of each split by its model."""
        eta, featureless, baseline, baselines, shapes = [], [], [], list[Floats](), []
        ends: list[Any] = []
        for model, (train, test) in zip(models, self.splits, strict=True):
            task = self.inner.task[test]
            own, numbers, empty = predict_observed(model, self.inner, test)
            eta.append(own)
            offset = 0 if self.inner.offset is None else self.inner.offset[test]
            ends.append(usual_intervals(model, self.inner.family, own + offset, numbers, empty))
            featureless.append(self._task_means(model, train)[task])
            baseline.append(len(baselines) + numbers % (len(model.tasks) + 1))
            baselines += model.baselines
            shapes.append(len(shapes_in_use(model)))
        rows = held_out(self._observed, np.concatenate(eta), tuple(baselines), np.concatenate(baseline))
        rows = replace(rows, fold=np.repeat(np.arange(len(eta)), list(map(len, eta))), scale=self._scale)
        if all(own is not None for own in ends):
            rows = replace(rows, interval=np.concatenate(ends))
        measures = measures_of(model, self.inner.family)
        levels = np.concatenate(featureless) + rows.offset
        return OutOfFold(rows, measures, self._observed.row, levels, float(np.median(shapes)))

    def _task_means(self, model: Model, train: Bools) -> Floats:
        """Return the mean predictor of each task's training rows, or of all for a task that has none."""
        eta = predictors(model, self.inner, train)
        task, weight = self.inner.task[train], self.inner.weight[train]
        means = np.tile(np.average(eta, axis=0, weights=weight), (len(self.inner.tasks), 1))
        for own in partition(task):
            means[task[own[0]]] = np.average(eta[own], axis=0, weights=weight[own])
        return means


def _groups_hold_tasks(seen: Observations) -> bool:
    """Tell whether each of several tasks lies within one group."""
    if seen.groups is None or len(seen.tasks) < 2:
        return False
    return np.array_equal(seen.unit, seen.unit[np.searchsorted(seen.task, seen.task)])
