"""Nested cross-validation of several strategies: each is tuned anew inside every outer fold."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from kinlasso._analysis.comparison import Comparison, OutOfFold
from kinlasso._analysis.refitting import fit_part, linear_predictor, task_numbers
from kinlasso._analysis.verdict import summarize
from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._data.partition import partition
from kinlasso._errors import InputError, quiet
from kinlasso._estimators import TransferClassifier, TransferRegressor, load
from kinlasso._input.arguments import Arguments, as_seed, models_classes
from kinlasso._input.class_weight import weigh_classes
from kinlasso._input.frames import count_rows
from kinlasso._input.observations import Observations
from kinlasso._input.outcomes import looks_categorical, y_columns
from kinlasso._input.splits import split, split_by_task
from kinlasso._input.training import roles, task_scale
from kinlasso._interfaces.measures import HeldOut
from kinlasso._interfaces.registry import registry
from kinlasso._model import Model
from kinlasso._model.held_out import baselines_of, held_out
from kinlasso._model.provenance import has_training_rows
from kinlasso._model.repeated_warnings import RepeatedWarnings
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
    cv : int, "tasks", splitter or list
        The outer folds. The inner folds are as many, or five if this is not a number. "tasks" holds out each
        task whole and predicts it by the pooled model, which tells what a new site can expect.
    groups, sample_weight, offset : array-like of shape (n_rows,), optional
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
    X, y, task, sample_weight, offset, groups = gathered(X, y, task, sample_weight, offset, groups)
    estimator = _estimator(y, count_rows(X), settings)
    if (class_weight := settings.get("class_weight")) is not None:
        estimator.set_params(class_weight=None)  # An evaluation is of the rows as they were observed.
    observed = estimator._observe(X, y, task=task, sample_weight=sample_weight, offset=offset, groups=groups)
    seen = weigh_classes(observed, class_weight)
    estimator.set_params(
        cv=cv if isinstance(cv, Integral) else 5, random_state=as_seed(estimator.random_state)
    )
    base = estimator._settings()
    _refuse_lenders_of(observed, base.pretrained)
    candidates = _candidates(strategies, base)
    folds = _outer_folds(seen, cv, base)
    new_tasks = not any(np.isin(seen.task[test], seen.task[train]).any() for train, test in folds)
    # Tuning must divide each task's rows, which groups of whole tasks would forbid.
    inner = replace(seen, groups=None) if _groups_hold_tasks(seen) else seen
    repeated = RepeatedWarnings()
    with repeated.of(None):  # What concerns the columns is told once, of all rows.
        seen.encoded(seen.learn_schema())

    index = np.concatenate([np.flatnonzero(test) for _, test in folds])
    tested, scale = (
        replace(observed.select(index), groups=inner.groups),
        task_scale(seen, base)[seen.task[index]],
    )
    predicted, featureless, steps = dict[str, OutOfFold](), {}, len(candidates) * len(folds)
    for name, candidate in candidates.items():
        results = []
        for number, (train, test) in enumerate(folds, start=len(predicted) * len(folds)):
            report_progress(f"Comparing: {name}", number, steps)
            model = fit_part(inner, candidate, train, repeated, name)
            results.append(_Fold.of(model, seen, train, test))
        rows = replace(_stacked(tested, results), scale=scale)
        predicted[name] = OutOfFold(rows, model.family.measures, tested.row)
        featureless[name] = np.concatenate([fold.featureless for fold in results]) + rows.offset
    repeated.warn()
    report_progress("Comparing", steps, steps)
    return summarize(predicted, featureless, seen.weight[index], seen.unit[index], new_tasks)


class _Fold(NamedTuple):
    """One model's predictions of the observations that it was not fitted to, without their offset."""

    eta: Floats
    featureless: Floats
    """The mean predictor of the training rows of the same task, or else of all. It knows only the tasks."""
    baselines: tuple[Floats, ...]
    baseline: Ints

    @classmethod
    def of(cls, model: Model, seen: Observations, train: Bools, test: Bools) -> Self:
        with quiet():
            eta, fitted = linear_predictor(model, seen, test), linear_predictor(model, seen, train)
        task, weight = seen.task[train], seen.weight[train]
        means = np.tile(np.average(fitted, axis=0, weights=weight), (len(seen.tasks), 1))
        for own in partition(task):
            means[task[own[0]]] = np.average(fitted[own], axis=0, weights=weight[own])
        baseline = task_numbers(model, seen)[seen.task[test]] % (len(model.tasks) + 1)
        return cls(eta, means[seen.task[test]], baselines_of(model), baseline)


def _stacked(tested: Observations, folds: list[_Fold]) -> HeldOut:
    """Pair the observations of all folds, in their order, with the predictions of them."""
    fold = np.repeat(np.arange(len(folds)), [len(own.eta) for own in folds])
    starts = np.cumsum([0, *(len(own.baselines) for own in folds)])
    baselines = tuple(baseline for own in folds for baseline in own.baselines)
    baseline = starts[fold] + np.concatenate([own.baseline for own in folds])
    return replace(
        held_out(tested, np.concatenate([own.eta for own in folds]), baselines, baseline), fold=fold
    )


def _outer_folds(seen: Observations, cv: Any, arguments: Arguments) -> list[tuple[Bools, Bools]]:
    """Return each fold's training observations, and those of the targets that it holds out."""
    of_target = np.isin(seen.task, roles(seen.tasks, arguments)[0])
    splits = split_by_task(seen) if isinstance(cv, str) and cv == "tasks" else split(seen, cv, arguments.seed)
    if not (folds := [(train, test & of_target) for train, test in splits if (test & of_target).any()]):
        raise InputError("cv holds out no row of a target.")
    return folds


def _refuse_lenders_of(seen: Observations, pretrained: Any) -> None:
    """Refuse a pretrained model that was fitted to these rows, since no fold would be new to it."""
    for lender in pretrained if isinstance(pretrained, list | tuple) else [pretrained]:
        lender = load(lender) if isinstance(lender, str | os.PathLike) else lender
        if hasattr(lender, "_model") and has_training_rows(lender._model, seen):
            raise InputError(
                "A pretrained model was fitted to many of these rows, so every held-out error would be too"
                " low. Give a model of other rows."
            )


def _groups_hold_tasks(seen: Observations) -> bool:
    """Tell whether each of several tasks lies within one group."""
    if seen.groups is None or len(seen.tasks) < 2:
        return False
    group = seen.groups[seen.row]
    return np.array_equal(group, group[np.searchsorted(seen.task, seen.task)])


def _estimator(y: Any, n_rows: int, settings: dict[str, Any]) -> TransferRegressor | TransferClassifier:
    family = settings.pop("family", None)
    if looks_categorical(y_columns(y, n_rows)) if family is None else models_classes(family, y):
        return TransferClassifier(**settings)
    return TransferRegressor(family=family or "gaussian", **settings)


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
