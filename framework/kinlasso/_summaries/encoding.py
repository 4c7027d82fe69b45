"""The features that a fit to all the rows would have had, found from their moments."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from kinlasso._data.arrays import Bools, Ints
from kinlasso._errors import InputError, first_few, warn, warn_about_data
from kinlasso._input.features import CellsFilled, Encoder
from kinlasso._input.frames import check_distinct
from kinlasso._input.spelling import merged, tell_merged
from kinlasso._input.suspects.identifiers import is_mostly_unique
from kinlasso._input.suspects.screening import AsIs
from kinlasso._model.training import Training, rounded_outward
from kinlasso._summaries.moments import RESPONSE, Moments
from kinlasso._summaries.reduction import Reduction
from kinlasso._summaries.stand_ins import Sample, deviations
from kinlasso._summaries.terms import Term, Terms


def sample(moments: Moments, task: int, fold: int = 0) -> Sample:
    at = task, fold
    return Sample(int(moments.rows[at]), float(moments.mass[at]), moments.mean[at], moments.scatter[at])


def overall(moments: Moments) -> Sample:
    """Return the moments of all tasks and folds together."""
    tasks_as_folds = moments.over_folds().rearranged([0], lambda array: array.swapaxes(0, 1))
    return sample(tasks_as_folds.over_folds(), 0)


def respelt(found: Reduction, as_is: AsIs) -> Reduction:
    """Make one level of those that the sites spell differently."""
    total, terms, renamed = overall(found.plain), found.plain.terms, dict[Term, Term]()
    shares: dict[str, dict[str, float]] = defaultdict(dict)
    for term, j in terms.places.items():
        if term.kind == "level" and term.column not in as_is and term.column not in found.as_is:
            shares[term.column][term.level] = total.mean[j]
    for column, own in shares.items():
        tell_merged(column, spellings := merged(own))
        renamed |= {
            Term(column, "level", a): Term(column, "level", b) for a, b in spellings.items() if a != b
        }
    if not renamed:
        return found
    return replace(
        found, plain=found.plain.renamed(renamed), working=found.working and found.working.renamed(renamed)
    )


def learn_encoder(found: Reduction, tasks: Ints, as_is: AsIs) -> Encoder:
    """Return the union of the levels, and the means over some tasks with which to fill empty cells."""
    terms, total = found.plain.terms, overall(found.plain.select(tasks))
    mean = dict(zip(terms.fills, total.mean.tolist(), strict=False))
    levels: dict[str, tuple[str, ...]] = {}
    fill: list[float] = []
    kept = tuple(column for column in terms.columns if column in as_is or column in found.as_is)
    for column in terms.columns:
        empty = mean.get(Term(column, "hole"), 0.0)
        own = sorted(
            term for term in terms.fills if term.column == column and term.kind == "level" and mean[term]
        )
        if terms.kinds.get(column) == "number" and empty < 1:
            before = terms.fills[number := Term(column, "number")]
            fill.append(before + (mean[number] - before) / (1 - empty))
        elif own and (
            column in kept or not is_mostly_unique(column, len(own), round(total.rows * (1 - empty)))
        ):
            levels[column] = tuple(term.level for term in own)
            fill += [mean[term] / (1 - empty) for term in own]
        else:
            levels[column] = ()
            warn_about_data(
                f"Left out column {column!r}: it is empty or withheld, or holds dates or identifiers."
            )
    if not fill:
        raise InputError("No column is left to use as a feature.")
    codes = tuple(pair for pair in found.codes if pair[0] not in levels)
    encoder = Encoder(terms.columns, terms.named, levels, np.array(fill), codes=codes, as_is=kept)
    check_distinct(encoder.names)
    return encoder


def warn_of_holes(found: Reduction, encoder: Encoder) -> None:
    """Count the cells that are filled, and name the tasks that lack a column, which may be misspelt."""
    used = Terms.of(encoder)
    if filled := Counter({name: n for name, n in found.empty_cells.items() if name in used.kinds}):
        warn(CellsFilled(filled))
    tasks, measured = np.array(found.plain.tasks, object), _measured(found.plain.over_folds(), used)
    lacking = {term.column: tasks[~own] for term, own in zip(used.fills, measured.T, strict=True)}
    if named := [f"{column!r} in {first_few(own, 3)}" for column, own in lacking.items() if len(own)]:
        warn_about_data(f"Some tasks have no value at all in a column: {'; '.join(named[:8])}.")


def training_facts(
    found: Reduction, encoder: Encoder, tasks: list[int], outcome_names: tuple[str, ...], events: bool
) -> Training:
    """Describe the training rows as far as their moments do. What is not known is NaN."""
    used, plain = Terms.of(encoder), found.plain.over_folds()
    encoded, own = plain.expressed(used), plain.select(tasks)
    total, ends = overall(encoded), [found.follow_up.get(task, np.nan) for task in own.tasks]
    low, high = np.array(
        [(0, 1) if t.kind == "level" else found.ranges.get(t.column, (np.nan, np.nan)) for t in used.fills],
        float,
    ).T
    return Training(
        outcome_names,
        tuple(np.round(own.rows[:, 0] * own.mean[:, 0, RESPONSE]).astype(int).tolist()) if events else None,
        {name: count for name, count in found.empty_cells.items() if name in used.kinds},
        found.left_out_rows,
        *rounded_outward(low, high),
        _measured(own, used),
        np.array([varied(sample(own, t), own.terms, used) for t in range(len(tasks))]),
        np.array([total.rows, np.nan, np.nan]),
        total.mean[:RESPONSE],
        grouped=found.grouped,
        groups_column=found.groups_column,
        weight_kind=found.weight_kind,
        follow_up=(*ends, max(found.follow_up.values())) if found.follow_up else None,
    )


def _measured(plain: Moments, used: Terms) -> Bools:
    holes = [plain.terms.places.get(Term(term.column, "hole")) for term in used.fills]
    full = np.ones(len(plain.tasks), bool)
    return np.array([full if j is None else plain.mean[:, 0, j] < 1 - 1e-12 for j in holes]).T


def varied(task: Sample, terms: Terms, used: Terms) -> Bools:
    """Mark the features that vary among the cells that are not empty."""
    varies = deviations(task) > 0
    found = []
    for term in used.fills:
        j, hole = terms.places[term], terms.places.get(Term(term.column, "hole"))
        if hole is not None and varies[hole]:
            varies[j] &= (
                task.scatter[j, hole] ** 2 < (1 - 1e-9) * task.scatter[j, j] * task.scatter[hole, hole]
            )
        found.append(varies[j])
    return np.array(found)
