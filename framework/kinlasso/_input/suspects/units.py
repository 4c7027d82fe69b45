"""Columns that some tasks record in other units, such as creatinine in μmol/L and in mg/dL."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, first_few, quoted
from kinlasso._input.labels import Label

FACTOR = 8
"""Populations seldom differ this many times in both the size and the spread of a measurement."""
_LEAST_CELLS = 4
_ASSAY = 100, 10
"""If a table has more columns than this, and more that differ, it is an assay in which tissues differ."""


class OtherUnits(NamedTuple):
    column: str
    tasks: tuple[Label, ...]
    factor: float


def find_other_units(column: str, cells: Floats, task: Ints, labels: Sequence[Label]) -> OtherUnits | None:
    """Look for a wide gap between the tasks' typical sizes, with their spreads parted in the same way."""
    nonzero = abs(cells) > 0  # Neither zeros nor empty cells have units.
    cells, task = cells[nonzero], task[nonzero]

    def means(values: Floats) -> Floats:
        return np.bincount(task, values, len(labels)) / np.maximum(sizes, 1)

    sizes, logs = np.bincount(task, minlength=len(labels)), np.log(abs(cells))
    size, spread = means(logs), np.sqrt(means((cells - means(cells)[task]) ** 2))
    order = np.flatnonzero((sizes >= _LEAST_CELLS) & (spread > 1e-9 * np.exp(size)))
    if len(order := order[np.argsort(size[order])]) < 2:
        return None
    cut = int(np.diff(size[order]).argmax()) + 1
    small, large = order[:cut], order[cut:]
    error = np.sqrt(np.mean((logs - size[task]) ** 2) * (1 / sizes[small[-1]] + 1 / sizes[large[0]]))
    if size[large[0]] - size[small[-1]] < max(np.log(FACTOR), 6 * error):
        return None
    if spread[large].min() < FACTOR / 2 * spread[small].max():
        return None
    odd, usual = sorted((small, large), key=lambda side: (len(side), sizes[side].sum()))
    factor = np.exp(np.median(size[odd]) - np.median(size[usual]))
    return OtherUnits(column, tuple(labels[t] for t in np.sort(odd)), float(factor))


def refuse_other_units(found: Sequence[OtherUnits], n_columns: int) -> None:
    """Refuse such columns, unless all columns differ alike, which a fit allows for by rescaling the task."""
    if not found or (n_columns > _ASSAY[0] and len(found) > _ASSAY[1]):
        return
    factors = [one.factor for one in found]
    alike = len({one.tasks for one in found}) == 1 and max(factors) < FACTOR / 2 * min(factors)
    if alike and len(found) > max(1, n_columns / 2):
        return
    named = (
        f"{quoted(one.column)} in {first_few(map(quoted, one.tasks))} (×{one.factor:.2g})" for one in found
    )
    raise InputError(
        f"A column seems to be in other units in some tasks, which would spoil its effect in all of them:"
        f" {first_few(named)}. Convert it or, if the difference is real, name it in as_is."
    )
