"""A site's part: from its rows to a summary."""

import hashlib
import os
from dataclasses import replace
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, counted, first_few, warn_about_data
from kinlasso._input.arguments import resolve
from kinlasso._input.cells import as_text
from kinlasso._input.features import Encoder
from kinlasso._input.frames import Frame, count_rows
from kinlasso._input.labels import Label, places
from kinlasso._input.observations import Observations, WeightKind, as_weights, observe
from kinlasso._input.outcomes import y_columns
from kinlasso._input.survival import check_late_entry
from kinlasso._input.suspects.screening import AsIs
from kinlasso._model import file as model_file
from kinlasso._model.model import Model
from kinlasso._summaries.cohort import Cohort
from kinlasso._summaries.dask_frame import gathered
from kinlasso._summaries.disclosure import Limits, Screen, list_withheld
from kinlasso._summaries.expansion import Start
from kinlasso._summaries.moments import Moments
from kinlasso._summaries.people import protect_people
from kinlasso._summaries.reduction import OUTCOMES, Reduction, family_name
from kinlasso._summaries.rounds import expand, follow_up
from kinlasso._summaries.summary import Summary
from kinlasso._summaries.terms import Terms, as_terms, dense_features


def summarize(
    X: Any,
    y: Any,
    task: Any = None,
    *,
    family: Any = None,
    at: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    as_is: Any = None,
    weight_kind: WeightKind | None = None,
    event_value: Any = None,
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
        These are as for `fit`. Weights must be on one scale at all sites that have any.
    groups : array-like of shape (n_rows,), optional
        Each row's person, if people have several rows. The limits then count people. No label is sent.
    as_is, weight_kind, event_value : optional
        These are as for the estimators. The limits apply to every column, whatever `as_is` says.
    min_count : int
        The fewest people whose rows any combination of what is sent may describe. 1 turns this limit off.
    rows_per_feature : float
        The fewest people that a task needs for each feature that varies in it. 0 turns this limit off.

    Returns
    -------
    Summary
        It prints what it holds, and `save(path)` writes it. A column or a level that would break a limit in
        some task is withheld there, and listed.

    Raises
    ------
    InputError
        If a task has fewer than `min_count` people.

    Examples
    --------
    >>> from kinlasso import TransferRegressor, summarize
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(5, alpha=(8, 16), pi=(0.4, 0.2, 0.2))
    >>> sites = [summarize(data.X[data.task == t], data.y[data.task == t], task=t) for t in (0, 1)]
    >>> TransferRegressor().fit_summaries(sites).coef_.shape
    (2, 5)
    """
    X, y, task, sample_weight, offset, groups = gathered(X, y, task, sample_weight, offset, groups)
    limits, model = Limits(min_count, rows_per_feature), _model_of(at)
    name = family_name(family or (model.link.name if model else "gaussian"))
    if model and (name == "gaussian" or name != model.link.name):
        raise InputError(
            "The Gaussian family needs no rounds, so leave out at (--at)."
            if name == model.link.name
            else f"The model of the round before has the family {model.link.name}, not {name}."
        )
    settings = {"as_is": as_is, "weight_kind": weight_kind, "event_value": event_value}
    seen = _observe(X, y, task, name, model, sample_weight, offset=offset, groups=groups, **settings)
    if not family:
        _check_family_is_plain(name, seen)
    encoder = seen.learn_encoder()
    features = dense_features(encoder, seen.X)[seen.row]
    if limits.min_count > 1 and (frame := Frame.of(seen.X)) is not None:
        seen = protect_people(seen, encoder, features, AsIs.of(as_is, frame).names)
    screens = _screens(seen, name, Terms.of(encoder), features, limits)
    cohorts = [screen.rows for screen in screens.values()]
    terms, values = _as_terms(encoder, cohorts)
    left_out = dict(seen.left_out_rows)
    if apart := len(features) - len(values):
        left_out["value that would single it out"] = apart
        warn_about_data(
            f"Left out {counted(apart, 'row')} that an extreme value, a weight or a time would single out."
        )

    sizes = [len(rows.y) for rows in cohorts]
    outcome, base, weight = (
        np.concatenate([getattr(rows, part) for rows in cohorts]) for part in ("outcome", "offset", "weight")
    )
    number = np.repeat(np.arange(len(sizes)), sizes)
    holes = {term.column: j for term, j in terms.places.items() if term.kind == "hole"}
    found = Reduction(
        Moments.of(terms, seen.tasks, 1, number, np.column_stack([values, outcome, base]), weight),
        has_tasks=task is not None,
        has_offset=offset is not None,
        whole_weights=seen.weight_kind != "sampling" and not (seen.weight % 1).any(),
        left_out_rows=left_out,
        empty_cells={column: int(values[:, j].sum()) for column, j in holes.items()},
        independent_rows={
            label: screen.rows.independent_rows()
            for label, screen in screens.items()
            if screen.rows.n_people < len(screen.rows.y)
        },
        withheld={label: own for label, screen in screens.items() if (own := screen.account(False))},
        grouped=seen.groups_given or seen.groups_column is not None,
        groups_column=seen.groups_column,
        weight_kind=seen.weight_kind,
        as_is=encoder.as_is,
        codes=encoder.codes,
    )
    if name != "gaussian":
        found = _with_round(found, screens, np.split(values, np.cumsum(sizes)[:-1]), model, min_count)
    # Efron's rule needs sampling weights with a mean of 1, but the coordinator needs their scale.
    found = found.reweighted(as_weights(sample_weight, seen.n_rows)[seen.row].sum() / seen.weight.sum())
    round_ = 1 + (model.extras or {}).get("round", 1) if model else 1
    late = seen.y.shape[1] == 3
    roles = {} if event_value is None else {"event_value": [as_text(event_value)]}
    about_y = seen.outcome_names, seen.classes, late
    return Summary(found, name, round_, _digest(model), *about_y, limits, roles, seen.event)


def _check_family_is_plain(family: str, seen: Observations) -> None:
    """Refuse to let a model choose between two families, whose slices would differ."""
    tied = family == "cox-efron" and len(np.unique(seen.y[seen.y[:, 1] > 0, 0])) < seen.y[:, 1].sum()
    if tied or (family == "poisson" and seen.y.max() <= 1):
        raise InputError(
            f"The model has the family {family}, but y suits another too. If this site has used {family} in"
            " every round, give it as family (--family)."
        )


def _screens(
    seen: Observations, family: str, terms: Terms, features: Floats, limits: Limits
) -> dict[Label, Screen]:
    """Bring each task within the limits, and say what that takes."""
    offset = np.zeros(len(seen.row)) if seen.offset is None else seen.offset[:, 0]
    person = seen.row if seen.groups is None else seen.groups[seen.row]
    rows = Cohort(family, features, seen.y, seen.weight, offset, person)
    screens = {
        label: Screen(label, rows.select(seen.task == t), terms, limits) for t, label in enumerate(seen.tasks)
    }
    accounts = {label: own for label, screen in screens.items() if (own := screen.account(True))}
    if accounts:
        warn_about_data(f"Withheld to keep within the limits: {list_withheld(accounts)}.")
    return screens


def _as_terms(encoder: Encoder, cohorts: list[Cohort]) -> tuple[Terms, Floats]:
    """Return terms whose names and fills tell nothing of what is withheld, and their values."""
    features = np.vstack([rows.features for rows in cohorts])
    known, weight = ~np.isnan(features), np.concatenate([rows.weight for rows in cohorts])
    origin = np.nan_to_num(np.fmin.reduce(features))
    means = origin + weight @ np.nan_to_num(features - origin) / (weight @ known).clip(1e-300)
    terms, values = as_terms(replace(encoder, fill=means), features)
    kept = {term: j for term, j in terms.places.items() if term.kind != "level" or values[:, j].any()}
    return replace(terms, fills={term: terms.fills[term] for term in kept}), values[:, list(kept.values())]


def _with_round(
    found: Reduction, screens: dict[Label, Screen], values: list[Floats], model: Model | None, min_count: int
) -> Reduction:
    """Expand each task's likelihood at the model or, in the first round, at the intercept alone."""
    terms, tasks = found.plain.terms, found.plain.tasks
    coef = np.zeros((len(tasks), len(terms)))
    if model:
        terms.check_agrees(Terms.of(model.encoder), "this table", "the model of the round before")
        coef = Start.of(model).expressed(terms, tasks)[0]
    parts = {
        label: expand(screen.rows, screen.slices, terms, values[t], coef[t], min_count)
        for t, (label, screen) in enumerate(screens.items())
    }
    arrays = (np.array(own)[:, None] for own in zip(*(part.working for part in parts.values()), strict=True))
    return replace(
        found,
        working=Moments(terms, tasks, *arrays),
        deviance={label: part.deviance for label, part in parts.items()},
        baselines={label: part.baseline for label, part in parts.items() if part.baseline is not None},
        follow_up={
            label: follow_up(screen.rows, min_count)
            for label, screen in screens.items()
            if screen.rows.kind == "survival"
        },
    )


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
    X: Any, y: Any, task: Any, family: str, model: Model | None, sample_weight: Any, **others: Any
) -> Observations:
    """Validate as `fit` does, but accept a site that has only one class."""
    n_rows, outcome = count_rows(X), OUTCOMES[family]
    if task is not None and np.ndim(task) == 0:
        task = np.full(n_rows, task, object)
    columns = y_columns(y, n_rows)
    if outcome != "survival" and len(columns) > 1:
        raise InputError("A summary is of one outcome. Make one for each of y's columns, under its own task.")
    if Frame.of(X) is None and not (as_weights(sample_weight, n_rows) % 1).any():
        others["weight_kind"] = others["weight_kind"] or "counts"
    seen = observe(X, y, outcome=outcome, task=task, sample_weight=sample_weight, lone_class=True, **others)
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
    return seen


def _both_classes(only: Label, model: Model | None) -> tuple[Label, ...]:
    classes = (
        model.classes if model and model.classes else (False, True) if isinstance(only, bool) else (0, 1)
    )
    if places([only], classes) == [None]:
        raise InputError(f"y holds only one class, {only!r}. Code it as 0 or 1, as all sites then must.")
    return classes
