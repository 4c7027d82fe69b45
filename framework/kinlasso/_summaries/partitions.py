"""Fits to a table that is read a batch at a time, in as many passes as the family needs."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kinlasso._data.arrays import Label
from kinlasso._errors import InputError, counted, first_few, quiet, warn, warn_about_data
from kinlasso._input.arguments import Arguments
from kinlasso._input.classes import event_class, refuse_one_class
from kinlasso._input.frames import Frame
from kinlasso._input.labels import as_vector, factorise
from kinlasso._input.spelling import merged, tell_merged
from kinlasso._input.suspects.codes_and_slips import CodesAndSlips
from kinlasso._input.suspects.screening import AsIs
from kinlasso._interfaces.rounds import Rounds
from kinlasso._model.model import Model
from kinlasso._model.training import Training
from kinlasso._summaries.batches import FIRST_ROWS, Batch, Partitions
from kinlasso._summaries.coordinator import family_for_moments, fit_reduction, prepared
from kinlasso._summaries.passes import Pass
from kinlasso._summaries.reduction import Reduction
from kinlasso._summaries.rounds import MOST_ROUNDS, Start, rounds_of
from kinlasso._summaries.suspects import Corrections
from kinlasso._summaries.variables import RESPONSE, Variables

_CONVERGED = 0.01
"""Passes go on until the linear predictor changes by less than this. They are cheaper than sites' rounds."""
_FEW = 12
"""Only this many distinct values of y are counted."""


def fit_partitions(table: Partitions, arguments: Arguments) -> tuple[Model, Any]:
    """Return the model of a partitioned table, with the tuner's study, if any."""
    family = family_for_moments(arguments)
    if family.has_baseline:
        raise InputError("Cox's risk sets span the partitions. Summarise each task whole instead.")
    if arguments.task_order is None:
        arguments = replace(arguments, task_order=table.task_order)
    rounds, first = rounds_of(family), table.first_rows()
    as_is = _as_is(table, first, arguments)
    classes = _two_classes(table, as_is) if family.has_classes else None
    if classes and arguments.event_value is None:
        arguments = replace(arguments, event_value=event_class(classes, first.y, None))
    corrections = Corrections.of(first, as_is)
    grouped = bool(first.groups or corrections.groups_column) or corrections.has_copies
    folds = int(arguments.cv) if grouped or not rounds else 1
    one_pass = Pass(family, classes, folds, arguments.seed, corrections)

    found = one_pass.over(table, "Reading")
    if further := corrections.after(found, table, first, least_squares=not rounds):
        one_pass = replace(one_pass, corrections=further)
        found = one_pass.over(table, "Reading again")
    for reason, count in found.left_out_rows.items():
        if reason != "weight of zero":
            warn_about_data(f"Left out {counted(count, 'row')} with an {reason}.")

    if found.empty_cells:
        with quiet():  # The fit gives these warnings.
            settled, used, schema, usable = prepared(found, family, arguments)
        settled = replace(settled, tasks={label: settled.tasks[label] for label in used})
        one_pass = one_pass.filling(table, settled, schema, usable)
    if rounds:
        one_pass = replace(one_pass, start=_intercepts_alone(found, rounds))
        model, study = _fit_in_rounds(table, found, one_pass, arguments, grouped)
    else:
        filled = one_pass.over(table, "Filling") if one_pass.schema else None
        model, study = fit_reduction(found, family, arguments, grouped, filled)
    is_whole = len(first.y) < FIRST_ROWS
    return _with_fingerprints(model, one_pass, first, table) if is_whole else model, study


def _as_is(table: Partitions, first: Batch, arguments: Arguments) -> AsIs:
    """Read `as_is`, in which the columns of the task and of y stand for their roles."""
    roles = {arguments.task_column: "task"} | dict.fromkeys(table.outcome_names, "y")
    as_is = AsIs.of(arguments.as_is, Frame(first.X), ("task", "y", "sample_weight", "offset", *roles))
    return replace(as_is, names=as_is.names | {role for name, role in roles.items() if name in as_is})


def _fit_in_rounds(
    table: Partitions, found: Reduction, one_pass: Pass, arguments: Arguments, grouped: bool
) -> tuple[Model, Any]:
    for number in range(1, MOST_ROUNDS + 1):
        filled = replace(one_pass.over(table, f"Round {number}"), round=number)
        with quiet() if number > 1 else nullcontext():
            model, study = fit_reduction(found, one_pass.family, arguments, grouped, filled)
        if (change := model.extras["change"]) < _CONVERGED:
            return model, study
        one_pass = replace(one_pass, start=Start.of(model))
    warn(ConvergenceWarning(f"After {number} passes, the linear predictor still changes by {change:.2g}."))
    return model, study


def _intercepts_alone(found: Reduction, rounds: Rounds) -> Start:
    wholes = [task.whole for task in found.tasks.values()]
    rows, y, offset = np.array([[own.rows, *own.mean[RESPONSE:]] for own in wholes]).T
    intercept = np.r_[rounds.start((rows * y + 0.5) / (rows + 1)) - offset, 0]
    nothing = Variables((), found.variables.named, {})
    return Start(nothing, tuple(found.tasks), np.empty((len(intercept), 0)), intercept)


def _with_fingerprints(model: Model, one_pass: Pass, whole: Batch, table: Partitions) -> Model:
    """Let a model recognise its training rows, as a fit to those rows would."""
    with quiet():
        seen = one_pass.observations(one_pass.corrections.applied(whole))
        seen = seen.select(np.arange(len(seen.y)))  # This drops the tasks that have no row.
        seen = replace(seen, tasks=tuple(table.labels(seen.tasks)))
        used, panel = np.unique(seen.row), model.needed
        of_rows = Training.of(seen, model.schema, model.tasks, model.lenders, used, panel)
    # A fingerprint is relative to the features' ranges and to the moments of y.
    names = "low", "high", "outcome_moments", "fingerprint", "panel_fingerprint"
    facts = {name: getattr(of_rows, name) for name in names}
    return model.with_parts(replace(model.parts[Training], **facts))


def distinct_outcomes(table: Partitions, as_is: AsIs) -> tuple[Label, ...]:
    """Return the values of y, or a few if there are many. Codes and other spellings are left out."""
    counts = table.reduce("Finding the classes", _few_outcomes, _few_of_both) or Counter()
    if "y" not in as_is:
        spellings = merged({label: count for label, count in counts.items() if isinstance(label, str)})
        tell_merged("y", spellings)
        numbers = sorted(label for label in counts if not isinstance(label, str))
        sizes = np.array([counts[n] for n in numbers])
        codes = CodesAndSlips(1).add("y", np.array(numbers, np.float64), sizes)[0]
        counts = Counter(
            v for v in counts if (spellings[v] == v if isinstance(v, str) else v >= 0 or v not in codes)
        )
    return factorise(np.array(list(counts), object))[0]


def _few_outcomes(batch: Batch) -> Counter[Label]:
    labels, codes = factorise(as_vector(batch.y, "y", len(batch.y)))
    return Counter(dict(zip(labels[:_FEW], np.bincount(codes[codes >= 0]).tolist(), strict=False)))


def _few_of_both(some: Counter[Label], more: Counter[Label]) -> Counter[Label]:
    return Counter(dict((some + more).most_common(_FEW)))


def _two_classes(table: Partitions, as_is: AsIs) -> tuple[Label, ...]:
    if len(classes := distinct_outcomes(table, as_is)) > 2 or not classes:
        raise InputError(f"Partitions serve for two classes, but y has {first_few(classes, 3) or 'none'}.")
    refuse_one_class(classes)
    return classes
