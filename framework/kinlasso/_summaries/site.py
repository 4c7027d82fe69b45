"""A site's part: from its rows to a summary."""

import hashlib
import os
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats, Label
from kinlasso._data.sample import Sample
from kinlasso._errors import InputError, counted, first_few, warn_about_data
from kinlasso._input.cells import as_text
from kinlasso._input.frames import Frame, count_rows
from kinlasso._input.labels import places
from kinlasso._input.observations import Observations, WeightKind, as_weights, observe
from kinlasso._input.outcomes import y_columns
from kinlasso._input.roles import Roles
from kinlasso._input.schema import Schema
from kinlasso._input.suspects.screening import AsIs
from kinlasso._interfaces.families import as_family
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.rounds import Cohort, Rounds
from kinlasso._model import file as model_file
from kinlasso._model.model import Model
from kinlasso._summaries.dask_frame import gathered
from kinlasso._summaries.disclosure import Guard, Limits
from kinlasso._summaries.filling import filling_map
from kinlasso._summaries.people import protect_people
from kinlasso._summaries.reduction import ReducedTask, Reduction, check_size
from kinlasso._summaries.rounds import Start, rounds_of
from kinlasso._summaries.summary import Summary
from kinlasso._summaries.variables import Variables, as_variables, dense_features
from kinlasso._summaries.withheld import list_withheld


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
    family : str, loss or Family, optional
        By default it is that of `at`, or else Gaussian. Counts, amounts, proportions, two classes and Cox's
        model are fitted in rounds, with the loss of a plugin too.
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
        some task is withheld there, and listed. Only a task of fewer than `min_count` people is refused.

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
    chosen = _family(family, model)
    settings = {"as_is": as_is, "weight_kind": weight_kind, "event_value": event_value}
    seen = _observe(X, y, task, chosen, model, sample_weight, offset=offset, groups=groups, **settings)
    if (rounds := rounds_of(chosen)) and family is None and rounds.is_ambiguous(seen.y):
        raise InputError(
            f"The model has the family {chosen.name}, but y suits another too. If this site has used"
            f" {chosen.name} in every round, give it as family (--family)."
        )
    found = replace(
        _reduce(seen, as_is, limits, rounds, model),
        round=1 + model.extras.get("round", 1) if model else 1,
        start=_digest(model) if model else "",
        min_count=int(min_count),
        rows_per_feature=float(rows_per_feature),
        roles=Roles(event_value=() if event_value is None else (as_text(event_value),)),
    )
    # Efron's rule needs sampling weights with a mean of 1, but the coordinator needs their scale.
    scale = as_weights(sample_weight, seen.n_rows)[seen.row].sum() / seen.weight.sum()
    return Summary(found.reweighted(scale))


def _digest(model: Model) -> str:
    return hashlib.sha256(model.coef.tobytes() + model.intercept.tobytes()).hexdigest()[:16]


def _model_of(at: Any) -> Model | None:
    if isinstance(at, str | os.PathLike):
        return model_file.read(at)[0]
    if at is not None and not hasattr(at, "_model"):
        raise InputError("at must be the fitted model of the round before, or its file.")
    return None if at is None else at._model


def _family(given: Any, model: Model | None) -> Family:
    """Return the family that was given, or else the model's, if it can be summarised at that model."""
    family = as_family(given if given is not None else model.link.name if model else "gaussian")
    rounds = rounds_of(family)
    if model and family.name != model.link.name:
        raise InputError(
            f"The model of the round before has the family {model.link.name}, not {family.name}."
        )
    if model and not rounds:
        raise InputError("The Gaussian family needs no rounds, so leave out at (--at).")
    if model and model.schema.bases:
        raise InputError("The model of the round before has terms other than lines and levels.")
    return family


def _observe(
    X: Any, y: Any, task: Any, family: Family, model: Model | None, sample_weight: Any, **others: Any
) -> Observations:
    """Validate as `fit` does, but accept a site that has only one class."""
    n_rows = count_rows(X)
    if task is not None and np.ndim(task) == 0:
        task = np.full(n_rows, task, object)
    if len(y_columns(y, n_rows)) > 1 and not family.is_censored:
        raise InputError("A summary is of one outcome. Make one for each of y's columns, under its own task.")
    if Frame.of(X) is None and not (as_weights(sample_weight, n_rows) % 1).any():
        others["weight_kind"] = others["weight_kind"] or "counts"
    seen = observe(X, y, family=family, task=task, sample_weight=sample_weight, lone_class=True, **others)
    return _with_both_classes(seen, seen.classes, model.classes if model else None) if seen.classes else seen


def _with_both_classes(
    seen: Observations, own: tuple[Label, ...], known: tuple[Label, ...] | None
) -> Observations:
    if len(own) > 2:
        raise InputError(f"A summary serves for two classes, but y has {first_few(own)}.")
    if len(own) == 2:
        if known and places(own, known) != list(range(len(known))):
            raise InputError(f"y has the classes {own}, but the model of the round before {known}.")
        return seen
    classes = known or ((False, True) if isinstance(own[0], bool) else (0, 1))
    if (place := places(own, classes)[0]) is None:
        raise InputError(f"y holds only one class, {own[0]!r}. Code it as 0 or 1, as all sites then must.")
    return replace(seen, classes=classes, y=seen.y + place)


def _reduce(
    seen: Observations, as_is: Any, limits: Limits, rounds: Rounds | None, model: Model | None
) -> Reduction:
    """Bring each task within the limits, and reduce what is left of its rows."""
    schema = seen.learn_schema()
    features = dense_features(schema, seen.X)[seen.row]
    if limits.min_count > 1 and (frame := Frame.of(seen.X)) is not None:
        seen = protect_people(seen, schema, features, AsIs.of(as_is, frame).names)
    guards = _guards(seen, Variables.of(schema), features, limits, rounds)
    filled = sum((guard.complete(schema) for guard in guards), Counter[str]())
    variables, values = _sent_variables(schema, [guard.rows for guard in guards])
    check_size(len(guards), 1, len(variables))
    if model:
        variables.check_agrees(Variables.of(model.schema), "this table", "the model of the round before")
    by_task = np.split(values, np.cumsum([len(guard.rows) for guard in guards])[:-1])
    tasks = {
        guard.task: _task(guard, own, _coef(model, guard.task, variables, own))
        for guard, own in zip(guards, by_task, strict=True)
    }
    found = Reduction.of(seen, variables, values, tasks)
    empty = dict(filled + Counter(found.empty_cells))
    found = replace(found, as_is=schema.as_is, codes=schema.codes, empty_cells=empty)
    if apart := len(features) - len(values):
        found.left_out_rows["value that would single it out"] = apart
        warn_about_data(
            f"Left out {counted(apart, 'row')} that an extreme value, a weight or a time would single out."
        )
    return found


def _guards(
    seen: Observations, variables: Variables, features: Floats, limits: Limits, rounds: Rounds | None
) -> list[Guard]:
    """Bring each task within the limits, and say what that takes."""
    rows = Cohort(features, seen.y, seen.weight, seen.first_offset, seen.unit)
    guards = [
        Guard(task, rows[seen.task == t], variables, limits, rounds) for t, task in enumerate(seen.tasks)
    ]
    if withheld := list_withheld({guard.task: guard.account(True) for guard in guards}):
        warn_about_data(f"Withheld to keep within the limits: {withheld}.")
    return guards


def _sent_variables(schema: Schema, cohorts: list[Cohort]) -> tuple[Variables, Floats]:
    """Return variables whose names and fills tell nothing of what is withheld, and their values."""
    features = np.vstack([rows.features for rows in cohorts])
    known, weight = ~np.isnan(features), np.concatenate([rows.weight for rows in cohorts])
    origin = np.nan_to_num(np.fmin.reduce(features))
    means = origin + weight @ np.nan_to_num(features - origin) / (weight @ known).clip(1e-300)
    variables, values = as_variables(replace(schema, fill=means), features)
    kept = {one: j for one, j in variables.places.items() if one.kind != "level" or values[:, j].any()}
    fills = {one: variables.fills[one] for one in kept}
    return replace(variables, fills=fills), values[:, list(kept.values())]


def _coef(model: Model | None, task: Label, variables: Variables, values: Floats) -> Floats:
    """Express a task's coefficients in its variables, which stand in for the columns that it lacks."""
    if model is None:
        return np.zeros(len(variables))
    start, empty = Start.of(model), {one for one, j in variables.places.items() if values[:, j].all()}
    lacking = np.array(
        [one.hole in empty or one.column not in variables.kinds for one in start.variables.fills]
    )
    A, _ = filling_map(variables.spelt_as(start.variables), model.schema, task, lacking)
    return np.asarray(start.expressed(start.variables, (task,))[0][0] @ A)


def _task(guard: Guard, values: Floats, coef: Floats) -> ReducedTask:
    """Reduce a task that is within the limits and, in a round, approximate its deviance at `coef`."""
    rows, rounds = guard.rows, guard.rounds
    plain = Sample.of(np.column_stack([values, rows.outcome, rows.offset]), rows.weight)
    task = ReducedTask(
        plain=(plain,), withheld=guard.account(False), independent_rows=_independent_rows(rows, rounds)
    )
    if rounds is None:
        return task
    own = rounds.approximate(rows, values, coef, guard.limits.min_count, guard.isolates)
    baseline = None if own.baseline is None else own.baseline.tolist()
    return replace(
        task, working=(own.working,), deviance=own.deviance, baseline=baseline, follow_up=own.follow_up
    )


def _independent_rows(rows: Cohort, rounds: Rounds | None) -> int | None:
    """Divide the number of rows by the design effect, by which groups raise the scores' variance.

    It is an average over the features, in which the larger effects count for more.
    """
    if rows.n_people == len(rows):
        return None
    if rounds and not rounds.is_informative(rows.outcome.mean()):
        return rows.n_people
    y = rows.outcome - rows.offset
    residuals = rounds.residuals(rows) if rounds else rows.weight * (y - np.average(y, weights=rows.weight))
    scores = residuals[:, None] * rows.centred
    if not (scores := scores[:, scores.any(axis=0)]).size:
        return rows.n_people
    effect = ((rows.members @ scores) ** 2).sum(axis=0) / (scores**2).sum(axis=0)
    count = len(rows) * effect.sum() / max(effect @ effect, 1e-300)
    return round(float(np.clip(count, rows.n_people, len(rows))))
