"""Nested cross-validation of several strategies: each is tuned anew inside every outer fold."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from kinlasso._analysis.comparison import Comparison, OutOfFold
from kinlasso._analysis.outer_folds import OuterFolds
from kinlasso._analysis.refitting import fit_part
from kinlasso._analysis.verdict import summarize
from kinlasso._errors import InputError
from kinlasso._estimators import TransferClassifier, TransferRegressor, load
from kinlasso._input.arguments import Arguments, as_seed
from kinlasso._input.class_weight import weigh_classes
from kinlasso._input.frames import count_rows
from kinlasso._input.observations import Observations
from kinlasso._input.outcomes import family_for, looks_categorical, y_columns
from kinlasso._interfaces.registry import registry
from kinlasso._model import Model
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
    folds, repeated = OuterFolds(observed, seen, cv, base), RepeatedWarnings()
    with repeated.of(None):  # What concerns the columns is told once, of all rows.
        seen.encoded(seen.learn_schema())
    predicted = _cross_validate(candidates, folds, repeated)
    return summarize(predicted, seen.weight[folds.tested], seen.unit[folds.tested], folds.hold_out_tasks)


def _cross_validate(
    candidates: dict[str, Arguments], folds: OuterFolds, repeated: RepeatedWarnings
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


def _estimator(y: Any, n_rows: int, settings: dict[str, Any]) -> TransferRegressor | TransferClassifier:
    if (choice := settings.pop("family", None)) is None:
        choice = "multinomial" if looks_categorical(y_columns(y, n_rows)) else "gaussian"
    if (family := family_for(choice, y)).has_classes:
        return TransferClassifier(family=family, **settings)
    return TransferRegressor(family=choice, **settings)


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
