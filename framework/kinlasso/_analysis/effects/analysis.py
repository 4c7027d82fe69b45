"""`effects`, which fits a model's settings again in folds, and starts the estimates from those fits."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone

from kinlasso._analysis.effects.contrasts import Contrasts, descriptors_of, with_references
from kinlasso._analysis.effects.folds import Folds
from kinlasso._analysis.effects.inference import infer
from kinlasso._analysis.effects.misfilled import without_misfilled
from kinlasso._analysis.effects.result import Effects
from kinlasso._analysis.effects.terms import (
    Choices,
    as_tested,
    moves_a_slope,
    name_of,
    testable,
    with_products,
)
from kinlasso._analysis.refitting import Estimator, fit_part, same_settings
from kinlasso._errors import InputError
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._input.arguments import Arguments, as_seed
from kinlasso._input.class_weight import weigh_classes
from kinlasso._input.feature_groups import group_features, weigh_features
from kinlasso._input.observations import Observations, WeightKind
from kinlasso._input.order import is_forward
from kinlasso._input.schema import Schema
from kinlasso._input.training import tasks_in_use
from kinlasso._interfaces.registry import registry
from kinlasso._model.repeated_warnings import RepeatedWarnings
from kinlasso._summaries.dask_frame import gathered


def effects(
    model: Estimator,
    X: Any,
    y: Any,
    task: Any = None,
    *,
    sample_weight: Any = None,
    weight_kind: WeightKind | None = None,
    offset: Any = None,
    groups: Any = None,
    reference: Mapping[str, Any] | None = None,
    level: float = 0.95,
    fdr: float = 0.1,
    cv: int = 5,
) -> Effects:
    """Estimate each feature's effect in each task with an interval, and test which effects differ.

    A penalised coefficient is biased, so these estimates are not the model's. A task with many rows for its
    features gets those of maximum likelihood. In any other, the model's settings are fitted again in folds,
    and the residuals of the held-out rows correct the coefficients' bias.

    Parameters
    ----------
    model : TransferRegressor or TransferClassifier
        A model of any strategy, in the Gaussian, logistic, binomial, Poisson, negative binomial or Cox
        family, or in another that has a `likelihood`. Its coefficients are not used, so it need not be
        fitted. If it is, X is read as it was then. Of the curves and pairs that its fit chooses, those are
        kept that the tests confirm.
    X, y : array-like
        As in `fit`.
    task, offset : array-like, optional
        As in `fit`.
    sample_weight : array-like of shape (n_rows,), optional
        Each row's weight. A model that was fitted with weights needs them here too, or 1 to do without.
    weight_kind : {"sampling", "counts"}, optional
        Whether a weight is a sampling weight, or stands for that many independent rows. The default is the
        model's `weight_kind`, or else "sampling". Binomial trials always count.
    groups : array-like of shape (n_rows,), optional
        Labels of rows that are not independent, such as the visits of one patient. No fold splits a group,
        and the standard errors allow for any correlation within it. A model that was fitted with groups
        needs them here too, or False to do without.
    reference : mapping, optional
        The reference level of some text columns, such as ``{"smoking": "never"}``. By default it is the
        model's first level, which is the first in a declared order or else in sorted order.
    level : float
        The confidence level of the intervals.
    fdr : float
        The false discovery rate at which the result's sentence names features.
    cv : int
        The number of folds, each of which costs one fit.

    Returns
    -------
    Effects
        The estimates by task and by feature, which print as a table and a sentence.
    """
    X, y, task, sample_weight, offset, groups = gathered(X, y, task, sample_weight, offset, groups)
    _check_options(level, fdr, cv)
    estimator = _estimator(model)
    estimator.set_params(weight_kind=weight_kind or estimator.weight_kind)
    # Class weights steer the fits, but the rows are the evidence as they stand.
    if (class_weight := vars(estimator).get("class_weight")) is not None:
        estimator.set_params(class_weight=None)
    if hasattr(model, "_model"):
        seen = estimator._observe(**model._as_at_fit(X, y, task, sample_weight, offset, groups))
    else:
        seen = estimator._observe(X, y, task=task, sample_weight=sample_weight, offset=offset, groups=groups)
    _check_rows(seen)
    arguments = estimator._arguments()
    seen = replace(seen, family=seen.family.with_params(arguments.params or {}))
    used = tasks_in_use(seen.tasks, arguments)
    seen, arguments = seen.select(np.isin(seen.task, used)), arguments.within(seen.tasks, used)

    repeated, steered = RepeatedWarnings(), weigh_classes(seen, class_weight)
    with repeated.of(None):  # What concerns the columns is told once, of all rows.
        schema = seen.learn_schema()
        descriptors = descriptors_of(seen, schema)
    if not hasattr(model, "_model") and _may_add_terms(arguments):
        name = registry().name("strategy", arguments.strategy)
        schema = fit_part(steered, arguments, np.ones(len(seen.y), bool), repeated, name).schema
    schema = testable(schema, descriptors)
    choices = Choices.of(schema, arguments.terms)
    arguments = _by_name(arguments, schema, choices)
    schema = with_references(schema, reference or {})

    # The folds have these terms and seek no more. Within a task, a descriptor's pair is only a slope.
    like = replace(schema, bases=tuple(one for one in schema.bases if not moves_a_slope(one, descriptors)))
    folds = Folds.of(replace(steered, like=like), arguments, int(cv), repeated)
    schema = with_products(schema, seen)
    while True:
        like = replace(schema, bases=as_tested(schema, descriptors, choices.dropped))
        encode = partial(Contrasts.of, like=like, descriptors=descriptors, weights=arguments.penalty_weights)
        with repeated.of(None):
            contrasts = encode(seen)
        rows, contrasts, fits = without_misfilled(seen, contrasts, folds, encode)
        found = infer(rows, arguments, contrasts, fits, choices, float(level), float(fdr))
        if choices is (choices := choices.narrowed(found)):
            repeated.warn("estimating effects by")
            return found


def _may_add_terms(arguments: Arguments) -> bool:
    offered = arguments.plugin("strategy").chooses_terms or arguments.pretrained is not None
    return arguments.terms in ("curves", "pairs") or (offered and arguments.terms != "lines")


def _by_name(arguments: Arguments, schema: Schema, choices: Choices) -> Arguments:
    """Give the groups and the penalty weights as mappings, which hold whichever terms are added."""
    schema = replace(
        schema, bases=tuple(one for one in schema.bases if name_of(one) not in choices.candidates)
    )
    names, weights = np.array(schema.names, dtype=object), arguments.penalty_weights
    if weights is not None:
        weights = dict(zip(names, weigh_features(weights, schema), strict=True))
    groups = {
        name: list(names[members])
        for name, members in group_features(arguments.feature_groups, schema).items()
        # A text column or a curve is a group even if the user has none.
        if not set(members) <= set(schema.term_features.get(name.removesuffix(" (column)"), ()))
    }
    return replace(arguments, penalty_weights=weights, feature_groups=groups or None)


def _estimator(model: Estimator) -> Estimator:
    """Return a new estimator with the model's settings, and one seed for all of its folds."""
    unfitted = isinstance(model, TransferRegressor | TransferClassifier) and not hasattr(model, "_model")
    if unfitted and getattr(model._arguments().plugin("tuner"), "storage", None) is not None:
        raise InputError("The fits to folds must not join a stored study. Fit the model first.")
    estimator: Estimator = clone(model) if unfitted else same_settings(model)
    if is_forward(estimator.cv):  # An effect is that of these rows, every one of which must be held out.
        estimator.set_params(cv=5)
    return estimator.set_params(random_state=as_seed(estimator.random_state))


def _check_options(level: Any, fdr: Any, cv: Any) -> None:
    for name, value, usual in ("level", level, 0.95), ("fdr", fdr, 0.1):
        if not (isinstance(value, Real) and 0 < float(value) < 1):
            raise InputError(f"{name} must be between 0 and 1, such as {usual}, not {value!r}.")
    if not isinstance(cv, Integral):
        raise InputError(f"cv must be a number of folds, not {cv!r}. To keep rows together, give groups.")


def _check_rows(seen: Observations) -> None:
    if seen.weight_kind == "counts" and not seen.family.has_trials and (seen.weight % 1).any():
        raise InputError("Weights that are counts must be whole numbers. Others are of the kind 'sampling'.")
    # A family that has no likelihood says why, before any fold is fitted.
    seen.family.likelihood(seen.y, seen.weight, np.zeros(len(seen.y)), False)
