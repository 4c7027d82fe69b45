"""The rules about suspect data, applied once to a whole table, so that all its folds are read alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, first_few, nearest, quoted, warn_about_data
from kinlasso._input.frames import Frame, column_key
from kinlasso._input.labels import Label
from kinlasso._input.suspects import cells as rules
from kinlasso._input.suspects import identifiers
from kinlasso._input.suspects.codes_and_slips import CodesAndSlips
from kinlasso._input.suspects.units import FACTOR, find_other_units, refuse_other_units

_CELLS = 2**17
_MOST_COUNTERS = 3
"""More columns than this that each number the rows are ranks."""


@dataclass(frozen=True)
class AsIs:
    """The columns to which no rule applies."""

    names: frozenset[str] = frozenset()
    everything: bool = False

    @classmethod
    def of(cls, setting: Any, frame: Frame | None = None, others: Iterable[object] | None = None) -> Self:
        """Read `as_is`. Given the `others` that it may name besides X's columns, refuse any further name."""
        if setting is None or isinstance(setting, bool | np.bool_):
            return cls(everything=bool(setting))
        keys = setting if isinstance(setting, Iterable) and not isinstance(setting, str) else [setting]
        names = frozenset(_column_name(key, frame) for key in keys)
        if others is not None and frame is not None:
            known = {*frame.columns, *map(str, others)}
            if wrong := sorted(names - known):
                raise InputError(f"as_is names the unknown column {wrong[0]!r}.{nearest(wrong[0], known)}")
        return cls(names)

    def __contains__(self, name: object) -> bool:
        return self.everything or str(name) in self.names


def _column_name(key: Any, frame: Frame | None) -> str:
    """Return the name of the column that a label or a position stands for, or else the key as text."""
    if frame is not None:
        if (position := frame.labelled(key)) is not None:
            return frame.columns[position]
        if isinstance(key, Integral) and 0 <= int(key) < len(frame.columns):
            return frame.columns[int(key)]
    return str(column_key(key))


@dataclass(frozen=True, eq=False)
class Screening:
    """What the rules have decided about X's columns."""

    as_is: tuple[str, ...] = ()
    identifiers: tuple[str, ...] = ()
    codes: dict[str, tuple[float, ...]] = field(default_factory=dict)
    """The values that stand for an empty cell, by column."""


class Screen:
    """A frame's columns as numbers, in which a level is its number, and the rules that read them."""

    def __init__(self, frame: Frame, as_is: AsIs, rows: Ints, task: Ints) -> None:
        """Only the `rows` that will be fitted are evidence. `task` has a number for each of those."""
        self.frame, self.rows, self.task = frame, rows, task
        self.ruled = np.array([name not in as_is for name in frame.columns], bool)
        self.is_number, self.is_text = np.array(frame.numeric, bool), np.zeros(len(frame.columns), bool)
        self.is_uuid = np.zeros(len(frame.columns), bool)
        self.matrix = frame.numbers(np.flatnonzero(self.is_number).tolist())
        if not self.is_number.all():
            numbers, self.matrix = self.matrix, np.zeros((len(frame), len(frame.columns)), order="F")
            self.matrix[:, self.is_number] = numbers
            for j in np.flatnonzero(~self.is_number).tolist():
                self._read_text(j)
        self.identifiers: list[int] = []
        self.groups: int | None = None
        self.codes: dict[str, tuple[float, ...]] = {}
        self.emptied: dict[int, Floats] = {}
        """The columns that had codes or slips, with NaN in their place."""

    @property
    def screening(self) -> Screening:
        names = np.array(self.frame.columns, object)
        return Screening(tuple(names[~self.ruled]), tuple(names[sorted(self.identifiers)]), self.codes)

    @property
    def features(self) -> Floats:
        """The columns that will be fitted, with 0 in the others."""
        if not self.identifiers:
            return self.matrix
        return np.where(np.isin(np.arange(self.matrix.shape[1]), self.identifiers), 0.0, self.matrix)

    def find_identifiers(self, find_groups: bool) -> int | None:
        """Mark the identifiers. If asked, return the one that should become the groups, if any should."""
        names, repeating, counters = self.frame.columns, dict[int, tuple[bool, int]](), list[int]()
        for j in self._possible_identifiers():
            filled = np.isfinite(self.matrix[self.rows, j])
            cells = self.matrix[self.rows[filled], j]
            is_identifier, ties_rows = identifiers.judge(
                names[j], cells, is_text=self.is_text[j], is_uuid=self.is_uuid[j]
            )
            if ties_rows and identifiers.can_be_groups(cells, self.task[filled]):
                repeating[j] = identifiers.names_a_person(names[j]), len(np.unique(cells))
            if is_identifier:
                self.identifiers.append(j)
            elif self.is_number[j] and identifiers.counts_the_rows(names[j], cells):
                counters.append(j)
        if len(counters) <= _MOST_COUNTERS and len(counters) + len(self.identifiers) < len(names):
            self.identifiers += counters
        if repeating and find_groups:
            self.groups = max(repeating, key=repeating.__getitem__)
            self.identifiers = list({*self.identifiers, self.groups})
            warn_about_data(
                f"Took {quoted(names[self.groups])} as the groups, whose rows belong together, and not as a"
                " feature. as_is keeps a column."
            )
        return self.groups

    def _possible_identifiers(self) -> list[int]:
        """Return the columns of text, and those of whole numbers that begin distinct or have an id's name."""
        head = self.matrix[self.rows[: rules.LEAST_ROWS]]
        whole = self.is_number & ((head == head.round()) | np.isnan(head)).all(axis=0)
        distinct = (np.diff(np.sort(head, axis=0), axis=0) == 0).sum(axis=0) < 2
        return [
            j
            for j in np.flatnonzero(self.ruled & (whole | self.is_text)).tolist()
            if self.is_text[j] or distinct[j] or identifiers.names_an_id(self.frame.columns[j])
        ]

    def tell_identifiers(self) -> None:
        if names := [quoted(self.frame.columns[j]) for j in sorted(self.identifiers) if j != self.groups]:
            what = "column {}: it is an identifier" if len(names) == 1 else "columns {}: they are identifiers"
            warn_about_data(f"Left out {what.format(first_few(names))}. as_is keeps a column.")

    def empty_cells(self, labels: Sequence[Label]) -> None:
        """Empty the codes and the slips, and refuse a column that some tasks have in other units."""
        judged, task = self.ruled & self.is_number, self.task
        judged[self.identifiers] = False
        suspects, units = CodesAndSlips(int(judged.sum())), []
        for j, has_odd_cells, has_odd_tasks in self._candidates(np.flatnonzero(judged)):
            name, column = self.frame.columns[j], self.matrix[:, j]
            codes, slips = suspects.add_cells(name, column[self.rows], task) if has_odd_cells else ((), ())
            if codes:
                self.codes[name] = codes
            if codes or slips:
                column = self.emptied[j] = np.where(np.isin(column, codes + slips), np.nan, column)
            if has_odd_tasks or codes:
                units.append(find_other_units(name, column[self.rows], task, labels))
        refuse_other_units([found for found in units if found], int(judged.sum()))
        suspects.tell()

    def _candidates(self, columns: Ints) -> Iterator[tuple[int, bool, bool]]:
        """Screen all columns cheaply, so that only a few are ever sorted.

        Yield each suspect column, whether it may have codes or slips, and whether it may be in other units.
        """
        order = np.argsort(self.task, kind="stable")
        starts = np.flatnonzero(np.diff(self.task[order], prepend=-1))
        step = max(_CELLS // len(order), 1)
        for some in (columns[start : start + step] for start in range(0, len(columns), step)):
            block = self.matrix.T[some][:, self.rows[order]]
            lows, highs = (ends.reduceat(block, starts, axis=1) for ends in (np.fmin, np.fmax))
            low, high = np.fmin.reduce(lows, axis=1), np.fmax.reduce(highs, axis=1)
            filled = ~np.isnan(block)
            with np.errstate(all="ignore"):  # An infinity, or a column of no values, is dealt with later.
                size = filled.sum(axis=1)
                block = np.where(filled, block - low[:, None], 0)
                distance = abs(block - (block.sum(axis=1) / size)[:, None]) * filled
                cells = rules.could_be_code(low) | rules.could_be_code(high) | np.isin(high, rules.DOUBTFUL)
                span = high - low
                inner = np.where((block > 0) & (block < span[:, None]), block, np.nan)
                cells |= span > rules.FAR * (np.fmax.reduce(inner, axis=1) - np.fmin.reduce(inner, axis=1))
                cells |= rules.could_have_slips(distance, size)
                spread = np.where(highs > lows, highs - lows, np.nan)
                tasks = np.fmax.reduce(spread, axis=1) > FACTOR / 2 * np.fmin.reduce(spread, axis=1)
                usable = np.isfinite(span**2)
            for k in np.flatnonzero(usable & (cells | tasks)):
                yield int(some[k]), bool(cells[k]), bool(tasks[k])

    def _read_text(self, j: int) -> None:
        if (content := self.frame.holds(j)) not in ("numbers", "text"):
            return
        cells = self.frame.cells(j)
        if content == "numbers" and not len(cells.strays):
            self.is_number[j], self.matrix[:, j] = True, cells.numbers
        # Among other numbers a stray word is a mistake, which the schema names.
        elif content == "text" or identifiers.names_an_id(self.frame.columns[j]):
            self.is_text[j], self.is_uuid[j] = True, identifiers.are_uuids(cells.words)
            self.matrix[:, j] = np.where(cells.filled, cells.codes, np.nan)
