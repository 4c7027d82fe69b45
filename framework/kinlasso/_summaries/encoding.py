"""The features that a fit to all the rows would have had, found from their moments."""

import warnings
from collections import Counter

import numpy as np

from kinlasso._data.arrays import Bools
from kinlasso._errors import InputError, first_few, warn_about_data
from kinlasso._input.cells import warn_of_lookalikes
from kinlasso._input.features import NEARLY_ALL, CellsFilled, Encoder
from kinlasso._input.frames import check_distinct
from kinlasso._model.training import Training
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


def learn_encoder(plain: Moments) -> Encoder:
    """Return the union of the levels, and the means over all tasks with which to fill empty cells."""
    terms, total = plain.terms, overall(plain)
    mean = dict(zip(terms.fills, total.mean.tolist(), strict=False))
    levels: dict[str, tuple[str, ...]] = {}
    fill: list[float] = []
    for column in terms.columns:
        empty = mean.get(Term(column, "hole"), 0.0)
        own = sorted(
            term for term in terms.fills if term.column == column and term.kind == "level" and mean[term]
        )
        if terms.kinds.get(column) == "number" and empty < 1:
            before = terms.fills[number := Term(column, "number")]
            fill.append(before + (mean[number] - before) / (1 - empty))
        elif 0 < len(own) <= max(2, NEARLY_ALL * total.rows * (1 - empty)):
            levels[column] = tuple(term.level for term in own)
            fill += [mean[term] / (1 - empty) for term in own]
            warn_of_lookalikes(column, levels[column])
        else:
            levels[column] = ()
            warn_about_data(f"Left out column {column!r}: it is empty, or holds dates or identifiers.")
    if not fill:
        raise InputError("No column is left to use as a feature.")
    encoder = Encoder(terms.columns, terms.named, levels, np.array(fill))
    check_distinct(encoder.names)
    return encoder


def warn_of_holes(found: Reduction, encoder: Encoder) -> None:
    """Count the cells that are filled, and name the tasks that lack a column, which may be misspelt."""
    used = Terms.of(encoder)
    if filled := Counter({name: n for name, n in found.empty_cells.items() if name in used.kinds}):
        warnings.warn(CellsFilled(filled), stacklevel=2)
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
    total, unknown = overall(encoded), np.full(len(used), np.nan)
    low, high = np.array(
        [(0, 1) if t.kind == "level" else found.ranges.get(t.column, (np.nan, np.nan)) for t in used.fills],
        float,
    ).T
    return Training(
        outcome_names,
        tuple(np.round(own.rows[:, 0] * own.mean[:, 0, RESPONSE]).astype(int).tolist()) if events else None,
        {name: count for name, count in found.empty_cells.items() if name in used.kinds},
        found.left_out_rows,
        low,
        high,
        _measured(own, used),
        np.array([_varied(sample(own, t), own.terms, used) for t in range(len(tasks))]),
        np.array([total.rows, np.nan, np.nan]),
        np.array([total.mean[:RESPONSE], unknown]),
    )


def _measured(plain: Moments, used: Terms) -> Bools:
    holes = [plain.terms.places.get(Term(term.column, "hole")) for term in used.fills]
    full = np.ones(len(plain.tasks), bool)
    return np.array([full if j is None else plain.mean[:, 0, j] < 1 - 1e-12 for j in holes]).T


def _varied(task: Sample, terms: Terms, used: Terms) -> Bools:
    """Mark the features that vary among the cells that are not empty."""
    varied = deviations(task) > 0
    found = []
    for term in used.fills:
        j, hole = terms.places[term], terms.places.get(Term(term.column, "hole"))
        if hole is not None and varied[hole]:
            varied[j] &= (
                task.scatter[j, hole] ** 2 < (1 - 1e-9) * task.scatter[j, j] * task.scatter[hole, hole]
            )
        found.append(varied[j])
    return np.array(found)
