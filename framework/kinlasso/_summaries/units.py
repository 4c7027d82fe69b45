"""Columns that some tasks have in other units, as far as their moments show."""

from collections.abc import Container

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._input.suspects.units import FACTOR, OtherUnits, refuse_other_units
from kinlasso._summaries.reduction import Reduction

_LEAST_CELLS = 6


def check_units(found: Reduction, tasks: Ints, as_is: Container[str]) -> None:
    """Refuse a column whose size and spread in some of the tasks are both far from those in the others."""
    plain = found.plain.select(tasks).over_folds()
    share, mean, spread = plain.filled()
    numbers = {one.column: j for one, j in plain.variables.places.items() if one.kind == "number"}
    odd = []
    for column, j in numbers.items():
        withheld = np.array([repr(column) in found.notes[task].withheld for task in plain.tasks])
        cells, own = plain.rows[:, 0] * share[:, j], mean[:, j] * (share[:, j] > 0)
        if column not in as_is and (other := _other_units(cells, own, spread[:, j], withheld)):
            odd.append(OtherUnits(column, tuple(plain.tasks[t] for t in other[0]), other[1]))
    refuse_other_units(odd, len(numbers))
    if found.working:  # A round cannot rescale a task whose columns all differ alike.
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
