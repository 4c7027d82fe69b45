"""The coordinator's part: from moments to a model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from kinlasso._data.arrays import Label
from kinlasso._errors import InputError
from kinlasso._input.arguments import Arguments
from kinlasso._input.classes import event_class
from kinlasso._input.observations import Observations, StandIns, weight_kind_of
from kinlasso._input.suspects.screening import AsIs
from kinlasso._input.training import roles
from kinlasso._interfaces.baselines import Baselines
from kinlasso._interfaces.families import as_family
from kinlasso._interfaces.family import Family
from kinlasso._model.fitting import fit_model
from kinlasso._model.model import Model
from kinlasso._summaries import stand_ins
from kinlasso._summaries.collection import check_family, collect, reconciled, sites_event
from kinlasso._summaries.encoding import respelt, schema_of, training_facts, warn_of_holes
from kinlasso._summaries.moments import RESPONSE
from kinlasso._summaries.reduction import Reduction
from kinlasso._summaries.units import check_units
from kinlasso._summaries.variables import Variables
from kinlasso._summaries.withheld import Withheld
from kinlasso._summaries.working import LeastSquares, Round, rounds_of


@dataclass(frozen=True)
class Target:
    """What is predicted."""

    family: Family
    names: tuple[str, ...] = ()
    classes: tuple[Label, ...] | None = None
    event: Label | None = None


def fit_summaries(given: Iterable[Any], arguments: Arguments) -> tuple[Model, Any]:
    """Return the model of some sites' summaries, with the tuner's study, if any."""
    family, summaries = family_for_moments(arguments), collect(given)
    check_family(summaries, family)
    found = reconciled(summaries, family, AsIs.of(arguments.as_is))
    headings = [one._heading for one in summaries.values()]
    names = min((own.outcome for own in headings if own.outcome), default=())
    event = sites_event(summaries) if arguments.event_value is None else None
    target = Target(family, names, headings[0].classes, event)
    model, study = fit_reduction(found, target, arguments, headings[0].round)
    if any(own.late_entry for own in headings):
        model = model.with_parts(replace(model.parts[Baselines], late_entry=True))
    return model, study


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
    found: Reduction, target: Target, arguments: Arguments, number: int = 1, *, grouped: bool = False
) -> tuple[Model, Any]:
    """Fit stand-ins for the rows. `number` is the round, and `grouped` says that groups made the folds."""
    family, rounds = target.family, rounds_of(target.family)
    if rounds and not rounds.is_informative(mean := found.plain.overall().mean[0, 0, RESPONSE]):
        raise InputError(f"The outcome is {mean:g} in every row of every task, so there is nothing to fit.")
    found, encoded, facts = _encoded(found, target, arguments)
    squares = Round(encoded, family, rounds, simulated=not grouped) if rounds else LeastSquares(encoded)
    rows = stand_ins.draw(squares, facts.schema.names, int(arguments.cv), grouped, arguments.seed)
    # A baseline centres the rows, as an intercept does.
    centred = arguments.fit_intercept or family.has_baseline
    settings = replace(arguments, family="gaussian", fit_intercept=centred) if rounds else arguments
    model, study = fit_model(_observations(rows, found, facts, as_family(settings.family)), settings)
    if isinstance(squares, Round):
        model = squares.model(model, number, arguments.fit_intercept and not family.has_baseline)
    return _described(model, found, target, arguments.event_value), study


def _encoded(found: Reduction, target: Target, arguments: Arguments) -> tuple[Reduction, Reduction, StandIns]:
    """Apply the rules about suspect data, and return the reduction both as it is and in the features."""
    used, as_is = np.union1d(*roles(found.plain.tasks, arguments)), AsIs.of(arguments.as_is)
    weighted = not np.array_equal(found.plain.mass, found.plain.rows)
    kind = weight_kind_of(weighted or None, arguments.weight_kind or found.weight_kind, target.family)
    found = replace(respelt(found, as_is), weight_kind=kind)
    schema = schema_of(found, used, as_is)
    if schema.named:
        check_units(found, used, schema.as_is)
    warn_of_holes(found, features := Variables.of(schema))

    withheld = Withheld(found, features)
    working = found.working and withheld.expressed(found.working)
    encoded = replace(found, plain=withheld.expressed(found.plain), working=working)
    if not (found.whole_weights and kind == "counts"):
        encoded = encoded.normalised()
    deviation = withheld.deviation(encoded.plain.over_folds(), used)
    return found, encoded, StandIns(schema, deviation, target.family, target.classes)


def _observations(
    rows: list[stand_ins.Rows], found: Reduction, facts: StandIns, family: Family
) -> Observations:
    values, weight, fold = map(np.concatenate, zip(*rows, strict=True))
    task = np.repeat(np.arange(len(rows)), [len(own.weight) for own in rows])
    seen = Observations(
        X=values[:, :-1],
        n_rows=len(values),
        layout="long" if found.has_tasks else "single",
        family=family,
        tasks=found.plain.tasks,
        classes=None,
        row=np.arange(len(values)),
        task=task,
        y=values[:, -1:],
        weight=weight,
        offset=None,
        groups=fold,
        stand_ins=facts,
    )
    return seen.select(np.lexsort((seen.y[:, 0], task)))


def _described(model: Model, found: Reduction, target: Target, event_value: Any) -> Model:
    """Replace what the model says of the stand-ins by what is known of the rows."""
    tasks = [found.plain.tasks.index(task) for task in model.tasks]
    chosen = target.event if event_value is None else event_value
    has_events = target.family.has_classes or target.family.is_censored
    return replace(
        model.with_parts(training_facts(found, Variables.of(model.schema), tasks, target.names, has_events)),
        classes=target.classes,
        event=event_class(target.classes, None, chosen) if target.classes else None,
        needs_offset=found.has_offset,
        rows=found.plain.rows[tasks].sum(axis=1),
    )
