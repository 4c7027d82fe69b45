"""Nested cross-validation of strategies and estimators: each is tuned anew inside every outer fold."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from kinlasso._analysis.bench.folds import OuterFolds
from kinlasso._analysis.bench.foreign import Foreign
from kinlasso._analysis.bench.own import Own
from kinlasso._analysis.bench.running import Method, naming, run
from kinlasso._analysis.bench.scoring import Scoring
from kinlasso._analysis.bench.storage import Storage
from kinlasso._analysis.comparison import Comparison
from kinlasso._analysis.ranking import Ranking
from kinlasso._analysis.refitting import Estimator, estimator_for
from kinlasso._analysis.verdict import judge, of_later_rows, with_same_period, with_scope
from kinlasso._errors import InputError
from kinlasso._input.arguments import Arguments, as_seed
from kinlasso._input.class_weight import weigh_classes
from kinlasso._input.frames import count_rows
from kinlasso._input.observations import Observations
from kinlasso._input.order import check_order, date_column, is_forward
from kinlasso._interfaces.registry import registry
from kinlasso._model.repeated_warnings import RepeatedWarnings
from kinlasso._summaries.dask_frame import gathered


def compare(
    X: Any,
    y: Any,
    task: Any = None,
    strategies: Sequence[Any] | Mapping[str, Any] = ("separate", "pooled", "auto"),
    *,
    cv: Any = 5,
    repeats: int = 1,
    scoring: Any = None,
    storage: str | os.PathLike[str] | None = None,
    progress: bool = False,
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
        The methods, or a mapping from a title to each: strategies as names or objects, kinlasso estimators,
        and scikit-learn estimators, which get the task as a category. The verdict takes "separate", "pooled"
        and, if you add it, "ridge" as the baselines.
    cv : int, "tasks", "forward", splitter or list
        The outer folds. The inner folds are as many, or five if this is not a number. "tasks" holds out each
        task whole and predicts it by the pooled model, which tells what a new site can expect. "forward"
        trains on the past and tests on what follows, in the outer and the inner folds alike.
    repeats : int
        How often to shuffle the rows into `cv` folds.
    scoring : str or callable, optional
        A measure that ranks the methods in place of the family's error: the name of a scikit-learn scorer,
        such a scorer, or a metric `f(y, prediction)`. It is taken in each fold, and averaged.
    storage : str or path-like, optional
        A folder that keeps each finished fit's predictions and each inner study. A run resumes from it, and
        may add methods or repeats. Other data, folds or settings are refused.
    progress : bool
        Whether to show a progress bar.
    groups, order, sample_weight, offset : array-like of shape (n_rows,), optional
        These are as for `fit`.
    **settings
        The estimators' other arguments. Each strategy takes those of the `params` that it has.
        `n_jobs` fits that many folds at once. An estimator among the methods keeps its own arguments.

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
    shared = estimator.get_params(deep=False) | {"class_weight": class_weight}
    methods = _methods(strategies, base, shared, seen)
    folds, repeated = OuterFolds(observed, seen, cv, repeats, base), RepeatedWarnings()
    scorer = None if scoring is None else Scoring(scoring, seen, len(folds.splits))
    with repeated.of(None):  # What concerns the columns is told once, of all rows.
        seen.encoded(schema := seen.learn_schema())
    kept = None if storage is None else Storage(storage, folds, schema, methods)
    fits = run(methods, folds, repeated, kept, base.n_jobs, progress)
    repeated.warn()
    predicted = {name: folds.joined(own) for name, own in fits.items()}
    weight, ranking = seen.weight[folds.tested], None
    if scorer:
        scores = {name: scorer.by_fold(own, weight) for name, own in predicted.items()}
        direction = scorer.higher_is_better(next(iter(predicted.values())))
        ranking = Ranking.of_scores(scorer.title, direction, scores, folds.test_over_train)
    ours = {name: own.arguments.strategy for name, own in methods.items() if isinstance(own, Own)}
    comparison = judge(predicted, ours, folds, seen, is_forward(cv), ranking)
    if is_forward(cv):
        best = min(predicted, key=comparison.error.__getitem__)
        scope = of_later_rows(best, predicted[best], weight, folds.share_tested, folds.share_of_new_tasks)
        return with_scope(comparison, scope)
    is_shuffled = isinstance(cv, Integral) or getattr(cv, "shuffle", False)
    return with_same_period(comparison, date_column(seen.X) if is_shuffled else None)


def _methods(given: Any, base: Arguments, shared: dict[str, Any], seen: Observations) -> dict[str, Method]:
    """Check each strategy or estimator, under its title."""
    if not isinstance(given, Mapping):
        listed = [given] if isinstance(given, str) or _is_estimator(given) else given
        given = {}
        for one in listed:
            name = registry().name("strategy", one)
            clash = given.get(name, one) is not one and not isinstance(one, str)
            given[f"{name} {len(given) + 1}" if clash else name] = one
    if not given:
        raise InputError("There is no strategy to compare.")
    strategies = [one for one in given.values() if not _is_estimator(one)]
    methods: dict[str, Method] = {}
    for name, one in given.items():
        if not _is_estimator(one):
            methods[name] = Own(base.for_strategy(one, strategies), seen.family)
            continue
        with naming(name, one):
            is_own = isinstance(one, Estimator)
            methods[name] = Own.of(one, shared, seen) if is_own else Foreign(one, base)
    for name, method in methods.items():
        with naming(name, method):
            method.check(seen)
    return methods


def _is_estimator(method: object) -> bool:
    return hasattr(method, "get_params") and hasattr(method, "fit")
