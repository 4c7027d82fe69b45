"""Warnings about numbers that are probably not measurements: codes, slips, row numbers and other units.

Each kind gets at most one warning, which lists its columns. A cheap screen of all columns comes first, so
that only a few are ever sorted.
"""

import re
import warnings
from collections.abc import Iterator

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import DataWarning, first_few
from kinlasso._input.features import Encoder
from kinlasso._input.labels import Label
from kinlasso._input.observations import Observations

_NINES = 10.0 ** np.arange(1, 10) - 1
_CODES = np.r_[_NINES, _NINES[1:] - 1, _NINES[1:] - 2, _NINES[1:] / 9 * 8, _NINES[1:] / 9 * 7, 99.9, 999.9]
CODES = np.r_[_CODES, -_CODES, -7, -8, -1]
"""Surveys and registries write a missing value as one of these: 9, 99, 998, 777, −9999 and the like."""
FAR = 10
"""A suspect cell, or a task's spread, is at least this many times as far out as any other."""
LEAST_ROWS = 10
"""Fewer values than this do not show what is usual."""
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|mrn)|(pat|patient|record|subject|sample)id)|.*[a-z]I[dD]")
_CALENDAR = re.compile(r"(?i)(.*[\W_])?(year|month|week|day|hour|time|age)s?")
"""A panel or a life table has one row for each value of these, which are measurements all the same."""
_CELLS = 2**17


def ignore_suspects() -> None:
    """Silence these warnings until `catch_warnings` ends, as for a fold, whose rows tell less than all do."""
    warnings.filterwarnings("ignore", category=DataWarning, module=re.escape(__name__))


def warn_of_suspects(X: Floats, encoder: Encoder, seen: Observations) -> None:
    """Warn about the numeric columns of an encoded, dense X, and about a numeric y."""
    numeric = ~encoder.is_level
    rows, first = np.unique(seen.row, return_index=True)
    if len(rows) < LEAST_ROWS:
        return
    task = np.zeros(len(rows), np.intp) if seen.layout == "wide" else seen.task[first]
    order, found = np.argsort(task, kind="stable"), _Findings(int(numeric.sum()))
    rows, task, step = rows[order], task[order], max(_CELLS // len(rows), 8)
    for start in range(0, X.shape[1], step):
        some = np.flatnonzero(numeric[start : start + step])
        block = np.ascontiguousarray(X[rows, start : start + step].T[some])
        names = [repr(encoder.names[start + j]) for j in some]
        clean = found.scan_values(block, names, rows)
        found.scan_numbering(block, names, task)
        found.scan_units(block, names, task, seen.tasks, clean)
    if seen.outcome in ("real", "count"):
        for t, label in enumerate(seen.tasks if seen.layout == "wide" else [None]):
            own = slice(None) if label is None else seen.task == t
            found.scan_values(seen.y[own, :1].T, ["y" if label is None else repr(label)], seen.row[own])
    elif seen.outcome == "survival":  # Only the times' order counts, so a far one that is real does no harm.
        found.scan_codes(seen.y[:, 0], "the time", seen.row)
    for message in found.messages():
        warnings.warn(message, DataWarning, stacklevel=1)


def warn_of_new_codes(X: Floats, encoder: Encoder, scale: Floats, used: Bools) -> None:
    """Warn at `predict` about codes that lie far from the training rows, in the features that are used."""
    if encoder.fill is None:
        return
    found: list[tuple[str, float]] = []
    for end in X.min(axis=0), X.max(axis=0):
        far = np.flatnonzero(used & (abs(end - encoder.fill) > FAR * scale) & (abs(end) >= 77))
        found += [(f"{end[j]:.15g} in {encoder.names[j]!r}", end[j]) for j in far if end[j] in CODES]
    if found:
        warnings.warn(_about_codes("taken as numbers", found), DataWarning, stacklevel=1)


def _about_codes(fate: str, found: list[tuple[str, float]]) -> str:
    places = first_few(dict(found))
    flags = " ".join(f"--na {code:.15g}" for code in dict.fromkeys(code for _, code in found))
    return (
        f"These look like codes for a missing value, but are {fate}: {places}."
        f" If so, empty those cells, or on the command line give {flags}."
    )


class _Findings:
    """What the scans have found. Each takes a block of columns × rows, with the rows in order of task."""

    def __init__(self, n_columns: int) -> None:
        self.n_columns = n_columns
        self.codes: list[tuple[str, float]] = []
        self.cells: list[str] = []
        self.named_ids: list[str] = []
        self.numberings: list[str] = []
        self.units: list[str] = []

    def scan_codes(self, column: Floats, name: str, rows: Ints) -> bool:
        """Look for codes in one column, and return whether it has none."""
        found = list(_codes(column))
        for code, count in found:
            where = (
                f"({count:,} cells)" if count > 1 else f"at row {rows[column == code][0]} (counting from 0)"
            )
            self.codes.append((f"{code:.15g} in {name} {where}", code))
        return not found

    def scan_values(self, block: Floats, names: list[str], rows: Ints) -> Bools:
        """Look for codes and outlying cells, and return which columns have neither."""
        low, high, mean = block.min(axis=1), block.max(axis=1), block.mean(axis=1)
        clean = np.ones(len(block), bool)
        for j in np.flatnonzero(np.isin(low, CODES) | np.isin(high, CODES)).tolist():
            clean[j] = self.scan_codes(block[j], names[j], rows)
        # A cell can only do harm if it holds a good part of its column's variance.
        heavy = np.maximum(high - mean, mean - low) ** 2 > 0.2 * block.shape[1] * block.var(axis=1)
        chosen = np.flatnonzero(heavy & clean)
        far = FAR * max(self.n_columns / 100, 1) ** 0.5  # Among many columns, wider gaps occur by chance.
        for j, i in _outlying(block[chosen], far):
            self.cells.append(f"{block[chosen[j], i]:g} in {names[chosen[j]]} at row {rows[i]}")
            clean[chosen[j]] = False
        return clean

    def scan_numbering(self, block: Floats, names: list[str], task: Ints) -> None:
        """Look for whole numbers that count the rows, overall or in each task, or are named as labels."""
        head = block[:, :LEAST_ROWS]
        starts = np.flatnonzero(np.diff(task, prepend=-1))
        for j in np.flatnonzero(
            (head == head.round()).all(axis=1) & (np.ptp(block, axis=1) >= LEAST_ROWS - 1)
        ):
            column, named = block[j], _IDENTIFIER.fullmatch(names[j][1:-1])
            if (column != column.round()).any() or _CALENDAR.fullmatch(names[j][1:-1]):
                continue
            if named and len(np.unique(column)) >= LEAST_ROWS:
                self.named_ids.append(names[j])
            elif _counts(column, starts[:1]) or _counts(column, starts):
                self.numberings.append(names[j])

    def scan_units(
        self, block: Floats, names: list[str], task: Ints, labels: tuple[Label, ...], clean: Bools
    ) -> None:
        """Look for a column whose spread and size in one task are both far above or below all the others'."""
        present, starts, sizes = np.unique(task, return_index=True, return_counts=True)
        if len(large := np.flatnonzero(sizes >= LEAST_ROWS)) < 2:
            return
        spread = (np.maximum.reduceat(block, starts, axis=1) - np.minimum.reduceat(block, starts, axis=1))[
            :, large
        ]
        for j in np.flatnonzero(clean & spread.all(axis=1) & (spread.max(axis=1) > FAR * spread.min(axis=1))):
            parts = (block[j, starts[t] : starts[t] + sizes[t]] for t in large)
            size = np.array([np.median(abs(part[part != 0])) for part in parts])
            if (odd := _apart(spread[j])) is not None and odd == _apart(size):
                factor = size[odd] / np.median(np.delete(size, odd))
                self.units.append(f"{names[j]} in {labels[present[large[odd]]]!r} (×{factor:.2g})")

    def messages(self) -> Iterator[str]:
        if self.codes:
            yield _about_codes("fitted as numbers", self.codes)
        if self.cells:
            yield (
                "These cells are far outside the rest of their columns, and can spoil the fit:"
                f" {first_few(self.cells)} (counting from 0). If they are slips, correct or empty them."
            )
        # Many columns that each number the rows are ranks.
        if labels := self.named_ids + self.numberings * (len(self.numberings) <= 3):
            yield (
                f"These columns look like identifiers or row numbers, but are fitted as features:"
                f" {first_few(labels)}. If so, drop them, on the command line with --drop."
            )
        # A whole task in other units is no matter for this warning, as the fit allows for it.
        if 0 < len(self.units) <= max(self.n_columns // 2, 1):
            yield f"These columns seem to be in other units in one task: {first_few(self.units)}."


def _codes(column: Floats) -> Iterator[tuple[float, int]]:
    """Yield the codes that stand apart at either end of a column, each with its number of cells."""
    values, counts = np.unique(column, return_counts=True)
    is_code = np.isin(values, CODES)
    if is_code.all() or len(values) < 3:
        return
    plain = np.flatnonzero(~is_code)
    for end, step in (plain[0], -1), (plain[-1], 1):
        low, high = values[plain[0]], values[plain[-1]]
        for k in range(end + step, len(values) if step > 0 else -1, step):
            gap, small = max(low - values[k], values[k] - high), 0 < values[k] < 100
            impossible = values[k] < 0 <= low and len(plain) >= LEAST_ROWS and gap > (high - low) / 4
            if (impossible or (gap > 2 * (high - low) and len(plain) > 1)) and counts[k] > small:
                yield float(values[k]), int(counts[k])
            else:
                low, high = min(low, values[k]), max(high, values[k])


def _outlying(block: Floats, far: float, most: int = 3) -> Iterator[tuple[int, int]]:
    """Yield the column and row of up to `most` cells that a wide gap parts from the rest of their column.

    The gap must be wider in a column with a heavy tail, where large ratios between neighbours are natural.
    """
    distance = abs(block - np.median(block, axis=1, keepdims=True))
    for j in np.flatnonzero(np.count_nonzero(distance, axis=1) >= LEAST_ROWS + most).tolist():
        order = np.argsort(-distance[j])[: np.count_nonzero(distance[j])]
        top, usual = distance[j, order[: most + 1]], distance[j, order[len(order) // 2]]
        wide = top[:-1] / top[1:] > far * np.maximum(1, top[1:] / usual / 5)
        yield from ((j, int(i)) for i in order[: np.flatnonzero(wide).max(initial=-1) + 1])


def _counts(column: Floats, starts: Ints) -> bool:
    """Tell whether the values in each stretch of rows are distinct and nearly consecutive."""
    sizes = np.diff(starts, append=len(column))
    spans = np.maximum.reduceat(column, starts) - np.minimum.reduceat(column, starts) + 1
    if sizes.max() < LEAST_ROWS or (spans < sizes).any() or spans.sum() > 1.5 * len(column):
        return False
    return all(len(np.unique(part)) == len(part) for part in np.split(column, starts[1:]))


def _apart(sizes: Floats) -> int | None:
    """Return the index of a size that is far above or far below all the others, if there is one."""
    ordered = np.sort(sizes)
    if ordered[-1] > FAR * ordered[-2]:
        return int(sizes.argmax())
    return int(sizes.argmin()) if ordered[1] > FAR * ordered[0] else None
