"""The coordinator's part: from moments to a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import stats

from kinlasso._errors import InputError, first_few
from kinlasso._input.arguments import Arguments
from kinlasso._input.labels import Label
from kinlasso._input.limits import check_limit
from kinlasso._input.observations import Observations, StandIns, weight_kind_of
from kinlasso._input.outcomes import event_class
from kinlasso._input.suspects.screening import AsIs
from kinlasso._input.training import roles
from kinlasso._model.fitting import fit_model
from kinlasso._model.model import Model
from kinlasso._summaries import stand_ins
from kinlasso._summaries.collection import collect, reconciled
from kinlasso._summaries.encoding import (
    learn_encoder,
    respelt,
    sample,
    training_facts,
    warn_of_holes,
)
from kinlasso._summaries.moments import BASE, Moments
from kinlasso._summaries.reduction import OUTCOMES, Reduction, family_name
from kinlasso._summaries.stand_ins import Rows, Sample
from kinlasso._summaries.summary import Summary
from kinlasso._summaries.terms import Terms
from kinlasso._summaries.units import check_units
from kinlasso._summaries.withheld import Withheld
from kinlasso._summaries.working import Round, check_informative

_UNEVEN = 1e-6
"""Folds whose sizes have a p-value below this come from few distinct rows, and are not used."""


@dataclass(frozen=True)
class Target:
    """What is predicted."""

    family: str
    names: tuple[str, ...] = ()
    classes: tuple[Label, ...] | None = None
    event: Label | None = None


def fit_summaries(given: Iterable[Any], arguments: Arguments) -> tuple[Model, Any]:
    """Return the model of some sites' summaries, with the tuner's study, if any."""
    summaries = collect(given)
    name, first = next(iter(summaries.items()))
    wanted = "logistic" if arguments.family is None else family_name(arguments.family)
    if wanted != first.family:
        right = "TransferClassifier()" if first._classes else f"TransferRegressor(family={first.family!r})"
        raise InputError(f"{name} has the family {first.family}, not {wanted}. Fit it with {right}.")
    found = reconciled(summaries, AsIs.of(arguments.as_is))
    ordered = sorted(summaries.values(), key=lambda one: str(one._reduction.plain.tasks[0]))
    names = next((one._outcome_names for one in ordered if one._outcome_names), ())
    target = Target(first.family, names, first._classes, _event(summaries, arguments))
    model, study = fit_reduction(found, target, arguments, first.round)
    return replace(model, late_entry=any(one._late_entry for one in ordered)), study


def _event(summaries: dict[str, Summary], arguments: Arguments) -> Label | None:
    """Return the class that the sites take for the event."""
    named = {one._event: name for name, one in summaries.items() if one._event is not None}
    if len(named) > 1 and arguments.event_value is None:
        listed = first_few(f"{event!r} in {name}" for event, name in named.items())
        raise InputError(
            f"The sites differ in the event's class: {listed}. Give event_value (--event-value)."
        )
    return next(iter(named), None)


def fit_reduction(
    found: Reduction, target: Target, arguments: Arguments, number: int = 1, *, grouped: bool = False
) -> tuple[Model, Any]:
    """Fit stand-ins for the rows. `number` is the round, and `grouped` says that groups made the folds."""
    n_folds = count_folds(arguments)
    check_informative(found, target.family)
    if found.working and arguments.scale_tasks is True:
        raise InputError("scale_tasks needs a y that is a real number, not a count, a proportion or a time.")
    used = np.union1d(*roles(found.plain.tasks, arguments))
    as_is, weighted = AsIs.of(arguments.as_is), not np.array_equal(found.plain.mass, found.plain.rows)
    kind = weight_kind_of(
        weighted or None, arguments.weight_kind or found.weight_kind, OUTCOMES[target.family]
    )
    found = replace(respelt(found, as_is), weight_kind=kind, grouped=grouped or found.grouped)
    encoder = learn_encoder(found, used, as_is)
    if encoder.named:
        check_units(found, found.plain.select(used).over_folds(), encoder.as_is)
    warn_of_holes(found, encoder)
    counts = found.whole_weights and kind == "counts"
    unit = 1.0 if counts else found.plain.rows.sum() / found.plain.mass.sum()

    withheld = Withheld(found, Terms.of(encoder))

    def encoded(moments: Moments) -> Moments:
        return withheld.expressed(moments).reweighted(unit)

    plain = encoded(found.plain)
    totals = plain.over_folds()
    if found.working is None:
        wholes = [
            found.as_independent(task, _less_offset(sample(totals, t))) for t, task in enumerate(plain.tasks)
        ]
        folds = [
            [_less_offset(sample(plain, t, k)) for k in range(plain.rows.shape[1])]
            for t in range(len(wholes))
        ]
    else:
        by_fold = Round(found, target.family, plain, encoded(found.working))
        whole = Round(found, target.family, totals, by_fold.working.over_folds())
        wholes = [whole.sample(t, 0 if grouped else None) for t in range(len(plain.tasks))]
        folds = [[by_fold.sample(t, k) for k in range(n_folds * grouped)] for t in range(len(wholes))]
    check_limit("moments", len(wholes) * n_folds * (len(encoder.names) + 2) ** 2)
    rows = _rows(wholes, folds, encoder.names, n_folds, grouped, arguments.seed)

    deviation = withheld.deviation(totals, used.tolist())
    facts = StandIns(encoder, deviation, OUTCOMES[target.family], target.classes)
    survival = facts.outcome == "survival"  # The partial likelihood centres the rows, as an intercept does.
    settings = replace(arguments, family="gaussian", fit_intercept=arguments.fit_intercept or survival)
    model, study = fit_model(_observations(rows, found, facts), settings)
    if found.working is not None:
        model = whole.model(model, wholes, number, arguments.fit_intercept and not survival)
    tasks = [plain.tasks.index(task) for task in model.tasks]
    chosen = target.event if arguments.event_value is None else arguments.event_value
    events = OUTCOMES[target.family] in ("binary", "survival")
    return replace(
        model,
        classes=target.classes,
        event=event_class(target.classes, None, chosen) if target.classes else None,
        needs_offset=found.has_offset,
        rows=totals.rows[tasks, 0],
        training=training_facts(found, encoder, tasks, target.names, events),
    ), study


def count_folds(arguments: Arguments) -> int:
    if not isinstance(arguments.cv, Integral) or int(arguments.cv) < 2:
        raise InputError(f"Without the rows, cv must be a number of folds, at least 2, not {arguments.cv!r}.")
    return int(arguments.cv)


def _less_offset(rows: Sample) -> Sample:
    A = np.eye(len(rows.mean))[:BASE]
    A[-1, BASE] = -1
    return rows._replace(mean=A @ rows.mean, scatter=A @ rows.scatter @ A.T)


def _rows(
    wholes: list[Sample],
    folds: list[list[Sample]],
    names: Sequence[str],
    n_folds: int,
    grouped: bool,
    seed: int,
) -> list[Rows]:
    """Return each task's stand-ins, in its own folds if those are sound.

    They are drawn in the order of the features' names, so that the order of the columns does not count.
    """
    order = np.r_[np.argsort(names), len(names)]

    def ordered(rows: Sample) -> Sample:
        return rows._replace(mean=rows.mean[order], scatter=rows.scatter[np.ix_(order, order)])

    rows, first = [], 0
    for t, (whole, own) in enumerate(zip(wholes, folds, strict=True)):
        random = np.random.default_rng([seed, t])
        if grouped or (len(own) > 1 and stats.chisquare([fold.rows for fold in own]).pvalue > _UNEVEN):
            drawn = stand_ins.of_folds(list(map(ordered, own)), random)
        else:
            drawn = stand_ins.with_simulated_folds(ordered(whole), n_folds, first, random)
            first = (first + whole.rows) % n_folds
        rows.append(drawn._replace(values=drawn.values[:, np.argsort(order)]))
    return rows


def _observations(rows: list[Rows], found: Reduction, facts: StandIns) -> Observations:
    values, weight, fold = map(np.concatenate, zip(*rows, strict=True))
    task = np.repeat(np.arange(len(rows)), [len(own.weight) for own in rows])
    seen = Observations(
        values[:, :-1], len(values), "long" if found.has_tasks else "single", "real", found.plain.tasks, None,
        np.arange(len(values)), task, values[:, -1:], weight, None, fold, stand_ins=facts,
    )  # fmt: skip
    return seen.select(np.lexsort((seen.y[:, 0], task)))
