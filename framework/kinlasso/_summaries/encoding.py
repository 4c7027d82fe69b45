"""The schema and the training facts of a fit to all the rows, found from their moments."""

from collections import Counter
from dataclasses import replace

import numpy as np

from kinlasso._data.arrays import Ints
from kinlasso._errors import InputError, first_few, warn, warn_about_data
from kinlasso._input.frames import check_distinct
from kinlasso._input.schema import CellsFilled, Schema
from kinlasso._input.spelling import merged, tell_merged
from kinlasso._input.suspects.identifiers import is_mostly_unique
from kinlasso._input.suspects.screening import AsIs
from kinlasso._model.training import Training, rounded_outward
from kinlasso._summaries.moments import RESPONSE
from kinlasso._summaries.reduction import Reduction
from kinlasso._summaries.variables import Variable, Variables


def respelt(found: Reduction, as_is: AsIs) -> Reduction:
    """Make one level of those that the sites spell differently."""
    mean, variables = found.plain.overall().mean[0, 0], found.plain.variables
    renamed: dict[Variable, Variable] = {}
    for column, kind in variables.kinds.items():
        if kind == "level" and column not in as_is and column not in found.as_is:
            levels = {one.level: one for one in variables.levels(column)}
            spellings = merged({level: mean[variables.places[one]] for level, one in levels.items()})
            tell_merged(column, spellings)
            renamed |= {levels[a]: levels[b] for a, b in spellings.items() if a != b}
    if not renamed:
        return found
    return replace(
        found, plain=found.plain.renamed(renamed), working=found.working and found.working.renamed(renamed)
    )


def schema_of(found: Reduction, tasks: Ints, as_is: AsIs) -> Schema:
    """Return the union of some tasks' levels, and the means with which to fill empty cells."""
    variables, total = found.plain.variables, found.plain.select(tasks).overall()
    share, mean, _ = (dict(zip(variables.fills, own[0].tolist(), strict=False)) for own in total.filled())
    kept = tuple(column for column in variables.columns if column in as_is or column in found.as_is)
    levels, fill = dict[str, tuple[str, ...]](), list[float]()
    for column in variables.columns:
        if share.get(number := Variable(column, "number")):
            fill.append(mean[number])
            continue
        own = sorted(one for one in variables.levels(column) if mean[one])
        cells = round(total.rows.item() * share[own[0]]) if own else 0
        if not own or (column not in kept and is_mostly_unique(column, len(own), cells)):
            own = []
            warn_about_data(
                f"Left out column {column!r}: it is empty or withheld, or holds dates or identifiers."
            )
        levels[column] = tuple(one.level for one in own)
        fill += [mean[one] for one in own]
    if not fill:
        raise InputError("No column is left to use as a feature.")
    codes = tuple(pair for pair in found.codes if pair[0] not in levels)
    schema = Schema(variables.columns, variables.named, levels, np.array(fill), codes=codes, as_is=kept)
    check_distinct(schema.names)
    return schema


def warn_of_holes(found: Reduction, features: Variables) -> None:
    """Count the cells that are filled, and name the tasks that lack a column, which may be misspelt."""
    if filled := _filled_cells(found, features):
        warn(CellsFilled(Counter(filled)))
    tasks, share = np.array(found.plain.tasks, object), found.plain.filled().share
    lacking = {one.column: tasks[share[:, found.plain.variables.places[one]] == 0] for one in features.fills}
    if named := [f"{column!r} in {first_few(own, 3)}" for column, own in lacking.items() if len(own)]:
        warn_about_data(f"Some tasks have no value at all in a column: {'; '.join(named[:8])}.")


def training_facts(
    found: Reduction, features: Variables, tasks: list[int], outcome_names: tuple[str, ...], events: bool
) -> Training:
    """Describe the training rows as far as their moments do. What is not known is NaN."""
    total, own = found.plain.overall().expressed(features).sample(0), found.plain.select(tasks).over_folds()
    filled, places = own.filled(), own.variables.places_of(features)
    unknown = np.nan, np.nan
    ranges = [
        (0, 1) if one.kind == "level" else found.ranges.get(one.column, unknown) for one in features.fills
    ]
    low, high = rounded_outward(*np.array(ranges, float).T)
    counts = np.round(own.rows[:, 0] * own.mean[:, 0, RESPONSE]).astype(int)
    return Training(
        outcome_names=outcome_names,
        events=tuple(counts.tolist()) if events else None,
        filled=_filled_cells(found, features),
        left_out_rows=found.left_out_rows,
        low=low,
        high=high,
        measured=filled.share[:, places] > 0,
        varied=filled.spread[:, places] > 0,
        outcome_moments=np.array([total.rows, *unknown]),
        mean=total.mean[:RESPONSE],
        grouped=found.grouped,
        groups_column=found.groups_column,
        weight_kind=found.weight_kind,
    )


def _filled_cells(found: Reduction, features: Variables) -> dict[str, int]:
    return {name: count for name, count in found.empty_cells.items() if name in features.kinds}
