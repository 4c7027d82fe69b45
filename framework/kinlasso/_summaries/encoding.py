"""The schema and the training facts of a fit to all the rows, found from their moments."""

from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints, Label
from kinlasso._errors import InputError, first_few, warn_about_data
from kinlasso._input.frames import check_distinct
from kinlasso._input.schema import CellsFilled, Schema
from kinlasso._input.spelling import merged, tell_merged
from kinlasso._input.suspects.identifiers import is_mostly_unique
from kinlasso._input.suspects.units import FACTOR, OtherUnits, refuse_other_units
from kinlasso._model.training import Training, rounded_outward
from kinlasso._summaries.reduction import Reduction, total
from kinlasso._summaries.variables import RESPONSE, Variable, Variables

_LEAST_CELLS = 6


def respelt(found: Reduction) -> Reduction:
    """Make one level of those that the sites spell differently."""
    variables, renamed = found.variables, dict[Variable, Variable]()
    for column in (column for column in variables.kinds if column not in found.as_is):
        levels = {one.level: one for one in variables.levels(column)}
        spellings = merged({level: found.whole.mean[variables.places[one]] for level, one in levels.items()})
        tell_merged(column, spellings)
        renamed |= {levels[a]: levels[b] for a, b in spellings.items() if a != b}
    kept = replace(
        variables, fills={one: fill for one, fill in variables.fills.items() if one not in renamed}
    )
    A = np.eye(len(kept))[:, [kept.places[renamed.get(one, one)] for one in variables.fills]]
    tasks = {label: task.mapped(A, np.zeros(len(A))) for label, task in found.tasks.items()}
    return replace(found, variables=kept, tasks=tasks)


def schema_of(found: Reduction, used: list[Label]) -> Schema:
    """Return the union of some tasks' levels, and the means with which to fill empty cells."""
    variables, whole = found.variables, total(found.tasks[label].whole for label in used)
    share, mean, _ = (dict(zip(variables.fills, own[0], strict=True)) for own in variables.filled([whole]))
    levels, fill = dict[str, tuple[str, ...]](), list[float]()
    for column in variables.columns:
        if share.get(number := Variable(column, "number")):
            fill.append(mean[number])
            continue
        own = sorted(one for one in variables.levels(column) if mean[one])
        cells = round(whole.rows * share[own[0]]) if own else 0
        if not own or (column not in found.as_is and is_mostly_unique(column, len(own), cells)):
            own = []
            warn_about_data(
                f"Left out column {column!r}: it is empty or withheld, or holds dates or identifiers."
            )
        levels[column] = tuple(one.level for one in own)
        fill += [mean[one] for one in own]
    if not fill:
        raise InputError("No column is left to use as a feature.")
    codes = tuple(pair for pair in found.codes if pair[0] not in levels)
    schema = Schema(
        variables.columns, variables.named, levels, np.array(fill), codes=codes, as_is=found.as_is
    )
    check_distinct(schema.names)
    return schema


def check_units(found: Reduction, used: list[Label], in_rounds: bool) -> None:
    """Refuse a column whose size and spread in some of the tasks are both far from those in the others."""
    tasks = [found.tasks[label] for label in used]
    share, mean, spread = found.variables.filled([task.whole for task in tasks])
    cells = share * [[task.whole.rows] for task in tasks]
    numbers = {one.column: j for one, j in found.variables.places.items() if one.kind == "number"}
    odd = []
    for column, j in numbers.items():
        withheld = np.array([repr(column) in task.withheld for task in tasks]) & (share[:, j] > 0)
        other = _other_units(cells[:, j], mean[:, j], spread[:, j], withheld)
        if other and column not in found.as_is:
            odd.append(OtherUnits(column, tuple(used[t] for t in other[0]), other[1]))
    refuse_other_units(odd, len(numbers))
    if in_rounds:  # A round cannot rescale a task whose columns all differ alike.
        refuse_other_units(odd[:1], len(numbers))


def _other_units(cells: Floats, mean: Floats, spread: Floats, withheld: Bools) -> tuple[Ints, float] | None:
    """Return the tasks that have a column in other units, if there are any, and the factor."""
    size = np.hypot(mean, spread)
    varies = (cells >= _LEAST_CELLS) & (spread > 1e-6 * size)
    # Of a column that it withholds, a task still sends the mean.
    order = np.flatnonzero(varies | (withheld & (size > FACTOR * size[varies].max(initial=0))))
    if len(order := order[np.argsort(size[order])]) < 2 or not varies.any():
        return None
    small, large = np.split(order, [np.diff(np.log(size[order])).argmax() + 1])
    least_spread = spread[large[varies[large]]].min(initial=np.inf)
    if size[large[0]] < FACTOR * size[small[-1]] or least_spread < FACTOR / 2 * spread[small].max():
        return None
    # Units leave the ratio of the mean to the size as it is. Rarer events or a heavier tail do not.
    nearest = [small[-1], large[0]]
    ratio = abs(mean[nearest]) / size[nearest]
    if ratio.max() > max(2 * ratio.min(), 3 / np.sqrt(cells[nearest][ratio.argmax()])):
        return None
    odd, usual = sorted((small, large), key=lambda side: (len(side), cells[side].sum()))
    return np.sort(odd), float(np.median(size[odd]) / np.median(size[usual]))


def warn_of_holes(found: Reduction, features: Variables, known: Floats) -> None:
    """Count the cells that are filled, and name the tasks that lack a column, which may be misspelt.

    `known` is the share of each task's features that had a value, or were given one from their rows.
    """
    if filled := {name: count for name, count in found.empty_cells.items() if name in features.kinds}:
        means = {one.column for one, j in features.places.items() if (known[:, j] % 1).any()}
        rest = f" Some in {first_few(map(repr, sorted(means)))} take a mean, which can bias the coefficients."
        warn_about_data(f"{CellsFilled(Counter(filled))}{rest if means else ''}")
    share = found.variables.filled([task.whole for task in found.tasks.values()], features).share
    lacking = {one.column: [*compress(found.tasks, share[:, j] == 0)] for one, j in features.places.items()}
    if named := [f"{column!r} in {first_few(own, 3)}" for column, own in lacking.items() if own]:
        warn_about_data(f"Some tasks have no value at all in a column: {'; '.join(named[:8])}.")


def training_facts(found: Reduction, features: Variables, tasks: tuple[Label, ...], events: bool) -> Training:
    """Describe the training rows as far as their moments do. What is not known is NaN."""
    samples, unknown = [found.tasks[label].whole for label in tasks], (np.nan, np.nan)
    filled, (A, b) = found.variables.filled(samples, features), found.variables.map_to(features)
    ranges = [(0, 1) if v.kind == "level" else found.ranges.get(v.column, unknown) for v in features.fills]
    low, high = rounded_outward(*np.array(ranges, float).T)
    return Training(
        outcome_names=found.outcome,
        events=tuple(round(own.rows * own.mean[RESPONSE]) for own in samples) if events else None,
        filled={name: count for name, count in found.empty_cells.items() if name in features.kinds},
        left_out_rows=found.left_out_rows,
        low=low,
        high=high,
        measured=filled.share > 0,
        varied=filled.spread > 0,
        outcome_moments=np.array([found.whole.rows, *unknown]),
        mean=A @ found.whole.mean[:RESPONSE] + b,
        grouped=found.grouped,
        groups_column=found.groups_column,
        weight_kind=found.weight_kind,
    )
