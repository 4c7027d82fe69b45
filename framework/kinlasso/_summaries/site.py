"""A site's part: from its rows to a summary."""

import hashlib
import os
from dataclasses import replace
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError, first_few
from kinlasso._input.arguments import resolve
from kinlasso._input.labels import Label, places
from kinlasso._input.observations import Observations, as_weights, count_rows, observe
from kinlasso._input.outcomes import y_columns
from kinlasso._input.survival import check_late_entry
from kinlasso._input.suspects import warn_of_suspects
from kinlasso._interfaces.null import best_intercepts
from kinlasso._interfaces.smooth import losses
from kinlasso._interfaces.traits import traits
from kinlasso._model import file as model_file
from kinlasso._model.likelihood import Likelihood
from kinlasso._model.model import Model
from kinlasso._summaries.disclosure import Limits
from kinlasso._summaries.expansion import Start, cox_baseline, cox_moments, working_response
from kinlasso._summaries.moments import BASE, Moments
from kinlasso._summaries.reduction import OUTCOMES, Reduction, family_name
from kinlasso._summaries.summary import Summary
from kinlasso._summaries.terms import Terms, as_terms, filled, read_features


def summarize(
    X: Any,
    y: Any,
    task: Any = None,
    *,
    family: Any = None,
    at: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    min_count: int = 3,
    rows_per_feature: float = 3.0,
) -> Summary:
    """Reduce a site's rows to the moments from which `fit_summaries` fits, so that the rows need not leave.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        The features, as for `fit`. Sites may differ in the order of named columns, their levels and holes.
    y : array-like of shape (n_rows,)
        One outcome, as for `fit`.
    task : label or array-like of shape (n_rows,)
        The site's name, or each row's task. No two summaries of one fit may share a task.
    family : {"gaussian", "logistic", "binomial", "poisson", "cox", "cox-efron"}, optional
        By default it is that of `at`, or else Gaussian. All others are fitted in rounds.
    at : estimator or path, optional
        The model that the coordinator fitted in the round before.
    sample_weight, offset : array-like of shape (n_rows,), optional
        These are as for `fit`. Weights must be on one scale at all sites.
    min_count : int
        In each task, the fewest rows that may have a level, an empty cell, or other than a column's usual
        value. 1 turns this limit off.
    rows_per_feature : float
        The fewest rows that a task needs for each feature that varies in it. 0 turns this limit off.

    Returns
    -------
    Summary
        It prints what it holds, and `save(path)` writes it.

    Raises
    ------
    InputError
        If the summary would break a limit. The message names the columns.

    Examples
    --------
    >>> from kinlasso import TransferRegressor, summarize
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(5, alpha=(8, 16), pi=(0.4, 0.2, 0.2))
    >>> sites = [summarize(data.X[data.task == t], data.y[data.task == t], task=t) for t in (0, 1)]
    >>> TransferRegressor().fit_summaries(sites).coef_.shape
    (2, 5)
    """
    limits, model = Limits(min_count, rows_per_feature), _model_of(at)
    name = family_name(family or (model.family if model else "gaussian"))
    if model and (name == "gaussian" or name != model.family):
        raise InputError(
            "The Gaussian family needs no rounds, so leave out at (--at)."
            if name == model.family
            else f"The model of the round before has the family {model.family}, not {name}."
        )
    seen = _observe(X, y, task, name, model, sample_weight, offset)
    encoder, features = read_features(seen.X, seen.row_weight, whole=True)
    warn_of_suspects(filled(encoder, features), encoder, seen)
    terms, values = as_terms(encoder, features := features[seen.row])
    outcome = seen.y[:, int(seen.outcome == "survival")]
    base = np.zeros(len(outcome)) if seen.offset is None else seen.offset[:, 0]
    by_task = {label: seen.task == t for t, label in enumerate(seen.tasks)}
    limits.enforce(
        terms, {label: (values[own], np.c_[outcome[own], base[own]]) for label, own in by_task.items()}
    )

    found = Reduction(
        Moments.of(terms, seen.tasks, 1, seen.task, np.column_stack([values, outcome, base]), seen.weight),
        has_tasks=task is not None,
        has_offset=offset is not None,
        whole_weights=not (seen.weight % 1).any(),
        left_out_rows=dict(seen.left_out_rows),
        empty_cells={c: n for c, n in encoder.count_cells(np.isnan(features)).items() if c in terms.kinds},
    )
    eta = np.zeros(len(outcome))
    if model:
        terms.check_agrees(Terms.of(model.encoder), "this table", "the model of the round before")
        eta = Start.of(model).predictor(terms, values, seen.tasks, seen.task)
    bounds, columns = np.searchsorted(seen.task, np.arange(len(seen.tasks) + 1)), np.arange(len(terms) + 1)
    rows = Tasks(values, np.arange(len(eta)), bounds, seen.y, seen.weight, base[None].copy(), columns)
    if seen.outcome == "survival":
        found = _with_cox(found, seen.tasks, rows, eta, name, min_count)
    elif name != "gaussian":
        found = _with_working_response(found, seen.tasks, rows, eta, name)
    number = 1 + (model.extras or {}).get("round", 1) if model else 1
    late = seen.y.shape[1] == 3
    return Summary(found, name, number, _digest(model), seen.outcome_names, seen.classes, late, limits)


def _model_of(at: Any) -> Model | None:
    if isinstance(at, str | os.PathLike):
        return model_file.read(at)[0]
    if at is not None and not hasattr(at, "_model"):
        raise InputError("at must be the fitted model of the round before, or its file.")
    return None if at is None else at._model


def _digest(model: Model | None) -> str:
    return (
        ""
        if model is None
        else hashlib.sha256(model.coef.tobytes() + model.intercept.tobytes()).hexdigest()[:16]
    )


def _observe(
    X: Any, y: Any, task: Any, family: str, model: Model | None, sample_weight: Any, offset: Any
) -> Observations:
    """Validate as `fit` does, but keep the weights' scale, and accept a site that has only one class."""
    n_rows, outcome = count_rows(X), OUTCOMES[family]
    if task is not None and np.ndim(task) == 0:
        task = np.full(n_rows, task, object)
    columns = y_columns(y, n_rows)
    if outcome != "survival" and len(columns) > 1:
        raise InputError("A summary is of one outcome. Make one for each of y's columns, under its own task.")
    seen = observe(
        X, y, outcome=outcome, task=task, sample_weight=sample_weight, offset=offset, lone_class=True
    )
    if seen.classes and len(seen.classes) == 1:
        classes = _both_classes(seen.classes[0], model)
        seen = replace(seen, classes=classes, y=seen.y + (places(seen.classes, classes) == [1]))
    if seen.outcome == "classes":
        raise InputError(f"The logistic family needs two classes, but y has {first_few(seen.classes or ())}.")
    if model and places(seen.classes or (), model.classes or ()) != list(range(len(model.classes or ()))):
        raise InputError(
            f"y has the classes {seen.classes}, but the model of the round before {model.classes}."
        )
    check_late_entry(resolve("loss", family), seen.y)
    return replace(seen, weight=as_weights(sample_weight, n_rows)[seen.row])


def _both_classes(only: Label, model: Model | None) -> tuple[Label, ...]:
    classes = (
        model.classes if model and model.classes else (False, True) if isinstance(only, bool) else (0, 1)
    )
    if places([only], classes) == [None]:
        raise InputError(f"y holds only one class, {only!r}. Code it as 0 or 1, as all sites then must.")
    return classes


def _with_working_response(
    found: Reduction, labels: tuple[Label, ...], rows: Tasks, eta: Floats, family: str
) -> Reduction:
    """Expand a logistic or Poisson likelihood at η, with the intercept that suits each task's rows best."""
    y, counts = rows.y[:, 0], family == "poisson"
    # The intercept of a task that lacks events, or a class, must stay finite.
    lacking = (rows.sum_by_task(y) == 0) | ((rows.sum_by_task(1 - y) == 0) & (not counts))
    y = y + (lacking / (np.diff(rows.bounds) + 1))[rows.task] * (0.5 - y)
    eta = eta + best_intercepts(resolve("loss", family), replace(rows, y=y[:, None]), eta[None])[rows.task, 0]
    step, curvature, deviance = working_response(counts, y, eta + rows.offset[0])
    columns = np.column_stack([rows.X, eta + step, eta])
    return replace(
        found,
        working=Moments.of(found.plain.terms, labels, 1, rows.task, columns, rows.weight * curvature),
        deviance=dict(zip(labels, rows.sum_by_task(rows.weight * deviance).tolist(), strict=True)),
    )


def _with_cox(
    found: Reduction, labels: tuple[Label, ...], rows: Tasks, eta: Floats, family: str, min_count: int
) -> Reduction:
    """Expand each task's partial likelihood at η. A task without events says nothing, and has no baseline."""
    working = replace(Moments.empty(found.plain.terms, labels, 1), rows=found.plain.rows)
    loss, baselines = resolve("loss", family), {}
    total, gradient, _ = losses(loss, rows, eta + rows.offset)
    for t, label in enumerate(labels):
        if rows.y[own := rows.span(t), 1].any():
            task = Likelihood(
                "survival", rows.y[own], rows.weight[own], rows.offset[0, own], traits(loss).efron_ties, True
            )
            moments = cox_moments(task, rows.X[own], eta[own], -gradient[0, own])
            working.mass[t], working.mean[t], working.scatter[t] = moments
            baselines[label] = cox_baseline(task, eta[own] - working.mean[t, 0, BASE], min_count)
    deviance = dict(zip(labels, (2 * total).tolist(), strict=True))
    return replace(found, working=working, deviance=deviance, baselines=baselines)
