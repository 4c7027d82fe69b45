"""Columns that some tasks have in other units, as far as their moments show."""

from collections.abc import Container

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._input.suspects.units import FACTOR, OtherUnits, refuse_other_units
from kinlasso._summaries.moments import Moments
from kinlasso._summaries.reduction import Reduction
from kinlasso._summaries.terms import Term

_LEAST_CELLS = 6


def check_units(found: Reduction, plain: Moments, as_is: Container[str]) -> None:
    """Refuse a column whose size and spread in some of the tasks are both far from those in the others."""
    numbers = [term for term in plain.terms.fills if term.kind == "number"]
    odd = [one for term in numbers if term.column not in as_is and (one := _other_units(found, plain, term))]
    refuse_other_units(odd, len(numbers))
    if found.working:  # A round cannot rescale a task whose columns all differ alike.
        refuse_other_units(odd[:1], len(numbers))


def _other_units(found: Reduction, plain: Moments, term: Term) -> OtherUnits | None:
    cells, mean, spread = _of_filled_cells(plain, term)
    size = np.hypot(mean, spread)
    varies = (cells >= _LEAST_CELLS) & (spread > 1e-6 * size)
    # Of a column that it withholds, a task still sends the mean.
    withheld = np.array([repr(term.column) in found.withheld.get(task, ()) for task in plain.tasks])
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
    factor = float(np.median(size[odd]) / np.median(size[usual]))
    return OtherUnits(term.column, tuple(plain.tasks[t] for t in np.sort(odd)), factor)


def _of_filled_cells(plain: Moments, term: Term) -> tuple[Floats, Floats, Floats]:
    """Return each task's number of filled cells, their mean and their standard deviation."""
    terms, j = plain.terms, plain.terms.places[term]
    hole = terms.places.get(Term(term.column, "hole"))
    share = np.ones(len(plain.tasks)) if hole is None else (1 - plain.mean[:, 0, hole]).clip(1e-12)
    apart = plain.mean[:, 0, j] - terms.fills[term]
    variance = plain.scatter[:, 0, j, j] / plain.mass[:, 0] / share - apart**2 * (1 - share) / share**2
    return plain.rows[:, 0] * share, terms.fills[term] + apart / share, np.sqrt(variance.clip(0))
