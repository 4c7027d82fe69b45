"""Cells that are no measurements: codes for a missing value, and slips of the finger.

The rules read a column as its distinct `values`, in rising order, and their `counts`. Those can be added up
over the parts of a table that is too large to hold.
"""

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints

_NINES = 10.0 ** np.arange(3, 10) - 1
_DECIMAL = 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.9
_LONG = np.r_[99, _DECIMAL, _NINES, _NINES - 1, _NINES - 2, _NINES / 9 * 8, _NINES / 9 * 7]
_SHORT = np.array([77, 88, 97, 98])
"""These may as well be real, so they are never emptied unasked."""
DOUBTFUL = np.r_[9, _SHORT]
_CODES = np.r_[_LONG, -_LONG, -_SHORT, -np.arange(1, 10)]
_USUAL = -1, -7, -8, -9

LEAST_ROWS = 10
"""Fewer values than this do not show what is usual."""
FAR = 10
"""A slip is at least this many times as far from the median as any other cell."""
_FEW = 3
"""More slips than this could be a population of their own, so they must be `FAR` times farther still."""


def could_be_code(values: Floats) -> Bools:
    """Mark values such as 99, 998, 777, −9, −9999 and −200."""
    return np.asarray(_is_among(values, _CODES) | ((values <= -100) & (values % 100 == 0)))


def could_have_slips(distance: Floats, n_cells: Ints) -> Bools:
    """Mark the columns in which few cells are nearly as far out as the farthest.

    `distance` is from each column's mean, as columns × rows, and is 0 in an empty cell.
    """
    most = np.maximum(_FEW, n_cells // 20)
    # Ordinary cells are `FAR` times nearer to the median than slips, which pull the mean by their share.
    reach = distance.max(axis=1) * (1 / FAR + most / n_cells) / (1 - most / n_cells)
    return np.asarray((distance > reach[:, None]).sum(axis=1) <= most)


def find_codes(values: Floats, counts: Ints, n_columns: int = 1) -> Bools:
    """Mark the values that stand apart from their column's others, and look like codes or repeat."""
    found, suspect = np.zeros(len(values), bool), could_be_code(values)
    if len(values) > LEAST_ROWS + 1:
        suspect[[0, -1]] |= (counts[[0, -1]] > 2) & (values[[0, -1]] != 0)
    if (~suspect).sum() < 2:  # Beside 1 alone, −1 is a sign.
        suspect &= values != -1
    if len(plain := np.flatnonzero(~suspect)) < 2 or counts.sum() < LEAST_ROWS:
        return found
    first, last = plain[0], plain[-1]
    prices = np.mean(np.floor(values[plain]) % 10 == 9) > 0.5  # Beside 49 and 199, 999 is one more.
    for k in (*range(first - 1, -1, -1), *range(last + 1, 0 if prices else len(values))):
        rest = slice(first, last + 1)
        found[k] = _is_code(values[k], counts[k], values[rest], counts[rest], n_columns)
        if not found[k]:
            first, last = min(first, k), max(last, k)
    return found


def find_doubtful_codes(values: Floats, counts: Ints) -> Bools:
    """Mark the positive values below 99 that would pass for codes: a 9 beside 0 and 1, or a far 88."""
    doubtful = np.isin(values, DOUBTFUL) & (counts > 1)
    rest = values[~doubtful]
    if len(rest) < 2:
        return np.zeros(len(values), bool)
    return np.asarray(doubtful & (values - rest[-1] > 2 * np.ptp(rest)) & ((values > 9) | (len(rest) == 2)))


def find_slips(values: Floats, counts: Ints, n_columns: int = 1) -> Bools:
    """Mark the few values that a wide gap parts from the rest of their column.

    The gap must be wider in a heavy tail, where large ratios between neighbours are natural, in a column that
    is mostly one value, and among many columns.
    """
    found, distance = np.zeros(len(values), bool), abs(values - _median(values, counts))
    order = np.argsort(-distance)[: np.count_nonzero(distance)]
    distance, beyond = distance[order], np.cumsum(counts[order])
    if not len(order):
        return found
    usual, mostly_one = _median(distance[::-1], counts[order][::-1]), 2 * beyond[-1] < counts.sum()
    few = beyond[:-1] <= min(max(_FEW, counts.sum() // 20), beyond[-1] - LEAST_ROWS)
    few &= beyond[:-1] <= np.maximum(_FEW, 2 * np.arange(1, len(order)))  # Slips seldom repeat a value.
    for k in np.flatnonzero(few & (distance[:-1] > FAR * distance[1:]))[::-1]:
        least = FAR ** (2 if mostly_one or beyond[k] > _FEW else 1)
        # Hill's estimate of the tail's index, from the next cells.
        ranks = beyond[k] + np.arange(min(20, (beyond[-1] - beyond[k]) // 2))
        tail = np.log(distance[np.searchsorted(beyond, ranks, "right")])
        natural = max(2 * distance[k + 1] / usual, np.exp(7 * np.mean(tail[:-1] - tail[-1])))
        rest = np.delete(np.arange(len(values)), order[: k + 1])
        natural = min(natural, _ratio_among_amounts(values[rest], counts[rest]))
        if distance[k] / distance[k + 1] > max(least, natural) * _among(n_columns):
            found[order[: k + 1]] = True
            break
    return found


def implausible(cells: Floats, low: float, high: float) -> Bools:
    """Mark the codes and slips among new cells, by their column's training range."""
    gap, width = np.maximum(low - cells, cells - high), high - low
    long_code = could_be_code(cells) & (abs(cells) >= 99)
    short_code = np.isin(cells, _USUAL) & (width >= LEAST_ROWS) & (gap > width / 5)
    impossible = (long_code | short_code) & (cells < 0) & (low >= 0)
    apart = (long_code | np.isin(cells, _USUAL[1:])) & (gap > 3 * width)
    # Where some cells are absurd, the others that are far are in the same wrong units.
    slips = gap > (3 if ((gap > 5 * FAR * width) & ~long_code).sum() > _FEW else 5 * FAR) * width
    return np.asarray((width > 0) & (impossible | apart | slips))


def _ratio_among_amounts(values: Floats, counts: Ints) -> float:
    """Return the most by which a log-normal amount, such as a concentration, may pass all the others."""
    logs, counts = np.log(values[values > 0]), counts[values > 0]
    if values[0] < 0 or counts.sum() < 3 * LEAST_ROWS:
        return np.inf
    above = np.maximum(logs - _median(logs, counts), 0)
    return float(max(2 * FAR, np.exp(3.2 * np.sqrt(2 * np.average(above**2, weights=counts)))))


def _is_code(value: float, count: int, rest: Floats, counts: Ints, n_columns: int) -> bool:
    """Tell whether a value beyond the `rest` is too far for their tail. Repeats are evidence too."""
    width, varied = rest[-1] - rest[0], len(rest) >= LEAST_ROWS
    gap = max(rest[0] - value, value - rest[-1]) / width
    distance = abs(rest - _median(rest, counts))
    order = np.argsort(distance)[int(distance.min() == 0) :]
    heaviness = max(1.0, width / _median(distance[order], counts[order]) / 8)
    if not could_be_code(np.array(value)):
        return bool(gap > 2 * FAR * heaviness)
    repeats = min(count - 1, 2)  # Each tuple below has the least gap for one cell, for two, and for more.
    for_many = 1 if varied else 5 if value > 0 else 2
    apart = gap > (3 * heaviness * _among(n_columns), 2 * heaviness, for_many)[repeats]
    if value > 0:
        return bool(apart and (varied or value > rest[-1]))

    # In a column that is never negative, a code need not be far away.
    lone, spacing = 1 / 2 if counts.sum() >= 5 * LEAST_ROWS else 1, np.diff(rest[:5]).mean() / width
    impossible = varied and rest[0] >= 0 and gap > (lone, min(1 / 4, 16 * spacing), 5 * spacing)[repeats]
    if _is_among(np.array(-value), np.r_[_LONG, _SHORT]):
        return bool(apart or impossible)
    # Any other value may be a fee or a total loss, and is taken for that if it is common and near.
    if 4 * count > counts.sum() and gap < 2:
        return False
    if value <= -100:
        return bool(count > 1 and varied and (impossible or gap > 2 * heaviness))
    usual = value in _USUAL and (varied or rest[0] >= 0)
    return bool((impossible and (usual or count > 1)) or (usual and apart))


def _is_among(values: Floats, codes: Floats) -> Bools:
    """Find codes also as single precision rounds them."""
    return np.isin(values, np.r_[codes, codes.astype(np.float32)])


def _median(values: Floats, counts: Ints) -> float:
    return float(values[np.searchsorted(np.cumsum(counts), counts.sum() / 2)])


def _among(n_columns: int) -> float:
    """Return the factor by which the widest gap that chance makes grows with the number of columns."""
    return float(max(n_columns / 100, 1) ** 0.5)
