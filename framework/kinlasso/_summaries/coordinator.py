"""The coordinator's part: from moments to a model."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np
from scipy import stats

from kinlasso._data.arrays import Bools, Label
from kinlasso._data.sample import Sample
from kinlasso._errors import InputError, quiet
from kinlasso._input.arguments import Arguments
from kinlasso._input.classes import event_class
from kinlasso._input.feature_groups import find_forced, penalty_weights
from kinlasso._input.observations import Observations, StandIns, weight_kind_of
from kinlasso._input.schema import Schema
from kinlasso._input.suspects.screening import AsIs
from kinlasso._input.training import tasks_in_use
from kinlasso._interfaces.families import as_family
from kinlasso._interfaces.family import Family
from kinlasso._model.filler import with_helpers
from kinlasso._model.fitting import fit_model
from kinlasso._model.model import Model
from kinlasso._summaries import stand_ins
from kinlasso._summaries.collection import collect, reconciled
from kinlasso._summaries.encoding import check_units, respelt, schema_of, training_facts, warn_of_holes
from kinlasso._summaries.reduction import Reduction, check_size, total
from kinlasso._summaries.rounds import as_family_model, for_simulation, least_squares, rounds_of
from kinlasso._summaries.variables import RESPONSE, Variables
from kinlasso._summaries.withheld import Gaps

_UNEVEN = 1e-6
"""Folds whose sizes have a p-value below this come from few distinct rows, and are not used."""


def fit_summaries(given: Iterable[Any], arguments: Arguments) -> tuple[Model, Any]:
    """Return the model of some sites' summaries, with the tuner's study, if any."""
    family = family_for_moments(arguments)
    found = reconciled(collect(given), family, arguments)
    if rounds_of(family) and not (arguments.fit_intercept or family.has_baseline):
        raise InputError(
            "Each site makes its round at its own best intercept, so summaries of the family"
            f" {family.name} cannot give a model without one. Leave out fit_intercept=False (--no-intercept)."
        )
    return fit_reduction(found, family, arguments)


def family_for_moments(arguments: Arguments) -> Family:
    """Return the family, once it is clear that the arguments ask for nothing that needs the rows."""
    if not isinstance(arguments.cv, Integral) or int(arguments.cv) < 2:
        raise InputError(f"Without the rows, cv must be a number of folds, at least 2, not {arguments.cv!r}.")
    if arguments.terms not in (None, "lines", {}):
        raise InputError("terms needs the rows. Without them, every number is a line, and text has levels.")
    family = as_family("logistic" if arguments.family is None else arguments.family)
    if family.has_classes:
        family = family.for_classes(2) or family
    if rounds_of(family) and arguments.scale_tasks is True:
        raise InputError("scale_tasks needs a y that is a real number, not a count, a proportion or a time.")
    return family


def fit_reduction(
    found: Reduction,
    family: Family,
    arguments: Arguments,
    grouped: bool = False,
    filled: Reduction | None = None,
) -> tuple[Model, Any]:
    """Fit stand-ins for the rows, or for the same rows once `filled`.

    `grouped` says that the reduction's folds keep groups whole.
    """
    if (rounds := rounds_of(family)) and not rounds.is_informative(mean := found.whole.mean[RESPONSE]):
        raise InputError(f"The outcome is {mean:g} in every row of every task, so there is nothing to fit.")
    found, used, schema, usable = prepared(found, family, arguments)
    features = Variables.of(schema)
    check_size(len(found.tasks), int(arguments.cv), len(features))
    if schema.named:
        check_units(found, used, in_rounds=bool(rounds))
    with quiet():
        gaps = Gaps.of(_with_settings(filled, family, arguments) if filled else found, schema, used)
    warn_of_holes(found, features, gaps.cells.share)
    schema = gaps.with_filler(usable)
    encoded, deviation = gaps.in_features(schema)

    squares, folds = _least_squares(encoded, family, grouped)
    rows = stand_ins.draw(list(squares.values()), folds, schema.names, int(arguments.cv), arguments.seed)
    centred = arguments.fit_intercept or family.has_baseline  # A baseline centres rows, as an intercept does.
    settings = replace(arguments, family="gaussian", fit_intercept=centred) if rounds else arguments
    facts = StandIns(schema, deviation, family, found.classes)
    seen = _observations(rows, found, facts, as_family(settings.family))
    model, study = fit_model(seen.arranged(arguments.task_order), settings)
    if rounds:
        model = as_family_model(model, encoded, squares, family, centred and not family.has_baseline)
    rows_in_all, needed = found.whole.rows, compress(schema.columns, schema.columns_of(model.needed))
    empty = {name: found.empty_cells.get(name, 0) / rows_in_all for name in needed}
    kept = with_helpers(schema, empty, rows_in_all) if arguments.max_features is None else list(empty)
    training = training_facts(found, features, model.tasks, family.has_classes or family.is_censored)
    return replace(
        model.with_parts(training),
        schema=gaps.with_filler(schema.features_of(np.isin(schema.columns, kept))),
        classes=found.classes,
        event=event_class(found.classes, None, found.event) if found.classes else None,
        needs_offset=found.has_offset,
        rows=np.array([found.tasks[label].whole.rows for label in model.tasks]),
    ), study


def prepared(
    found: Reduction, family: Family, arguments: Arguments
) -> tuple[Reduction, list[Label], Schema, Bools]:
    """Apply the arguments. Also return the tasks in use, their schema, and the features that may fill."""
    found = _with_settings(found, family, arguments)
    used = [[*found.tasks][t] for t in tasks_in_use(tuple(found.tasks), arguments)]
    schema = schema_of(found, used)
    weights = penalty_weights(arguments.penalty_weights, find_forced(arguments.forced, schema), schema)
    return found, used, schema, np.ones(len(schema.names), bool) if weights is None else weights < np.inf


def _with_settings(found: Reduction, family: Family, arguments: Arguments) -> Reduction:
    """Apply what the arguments say of the weights, the event and the columns."""
    as_is, folds = AsIs.of(arguments.as_is), (fold for task in found.tasks.values() for fold in task.plain)
    weighted = any(fold.mass != fold.rows for fold in folds)
    kind = weight_kind_of(weighted or None, arguments.weight_kind or found.weight_kind, family)
    if not (found.whole_weights and kind == "counts"):
        found = found.reweighted(found.whole.rows / found.whole.mass)
    kept = tuple(column for column in found.variables.columns if column in as_is or column in found.as_is)
    event = found.event if arguments.event_value is None else arguments.event_value
    return respelt(replace(found, weight_kind=kind, as_is=kept, event=event))


def _least_squares(
    found: Reduction, family: Family, grouped: bool
) -> tuple[dict[Label, Sample], list[list[Sample]]]:
    """Return each task's least squares, and those of its own folds, or none if they are to be simulated."""
    wholes, folds, rounds = {}, [], rounds_of(family)
    for label, task in found.tasks.items():
        own = least_squares(task, family.has_baseline)
        is_sound = grouped or (len(own) > 1 and stats.chisquare([fold.rows for fold in own]).pvalue > _UNEVEN)
        wholes[label] = total(own) if is_sound else for_simulation(task, total(own), rounds)
        folds.append(own if is_sound else [])
    return wholes, folds


def _observations(
    rows: list[stand_ins.Rows], found: Reduction, facts: StandIns, family: Family
) -> Observations:
    values, weight, fold = map(np.concatenate, zip(*rows, strict=True))
    task = np.repeat(np.arange(len(rows)), [len(own.weight) for own in rows])
    return Observations(
        X=values[:, :-1],
        n_rows=len(values),
        layout="long" if found.has_tasks else "single",
        family=family,
        tasks=tuple(found.tasks),
        classes=None,
        row=np.arange(len(values)),
        task=task,
        y=values[:, -1:],
        weight=weight,
        offset=None,
        groups=fold,
        stand_ins=facts,
    )
