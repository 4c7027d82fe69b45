"""The rules about suspect data, for a table that is never held whole.

Its first rows show the identifiers. The first pass shows the tasks' spellings and the columns' ranges. Only
if a range is suspect does a second pass count that column's values, to which the usual rules then apply.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import quiet
from kinlasso._input.cells import Cells
from kinlasso._input.frames import Frame
from kinlasso._input.labels import as_vector, factorise
from kinlasso._input.spelling import merged, tell_merged
from kinlasso._input.suspects.cells import FAR, could_be_code
from kinlasso._input.suspects.codes_and_slips import CodesAndSlips
from kinlasso._input.suspects.copies import find_copies
from kinlasso._input.suspects.identifiers import names_a_person
from kinlasso._input.suspects.screening import AsIs, Screen
from kinlasso._summaries.batches import FIRST_ROWS, Batch, Partitions
from kinlasso._summaries.reduction import Reduction

OUTCOME = ""
"""Among the names of columns, this stands for y."""
_Counts = dict[str, tuple[Floats, Ints]]


@dataclass(frozen=True, eq=False)
class Corrections:
    """What is done to each batch before it is reduced."""

    as_is: AsIs
    identifiers: tuple[str, ...] = ()
    groups_column: str | None = None
    has_copies: bool = False
    tasks: Mapping[str, str] = field(default_factory=dict)
    """The spelling to use for a task that has several."""
    codes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    slips: Mapping[str, tuple[float, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, first: Batch, as_is: AsIs) -> Self:
        """Find the identifiers, and whether rows are copied, in a table's first rows."""
        frame, rows = Frame(first.X), np.arange(len(first.y))
        screen = Screen(frame, as_is, rows, np.zeros_like(rows) if first.task is None else first.task[1] + 1)
        found = screen.find_identifiers(find_groups=first.groups is None)
        screen.tell_identifiers()
        names, groups = screen.screening.identifiers, None if found is None else frame.columns[found]
        if len(rows) == FIRST_ROWS and first.groups is None:  # A person's other rows may be yet to come.
            groups = groups or next(filter(names_a_person, names), None)
        y = factorise(as_vector(first.y, "y", len(rows)))[1][:, None].astype(np.float64)
        copies = not as_is.everything and find_copies(screen.features, rows, y) is not None
        return cls(as_is, names, groups, copies)

    def applied(self, batch: Batch) -> Batch:
        frame, task = Frame(batch.X), batch.task
        if task and self.tasks:
            labels, number = factorise(np.array([self.tasks.get(str(t), t) for t in task[0]], object))
            batch = replace(batch, task=(labels, np.r_[number, -1][task[1]]))
        if self.groups_column in frame.columns:
            batch = replace(batch, groups=factorise(frame.values(frame.columns.index(self.groups_column))))
        emptied = {}
        for name in {*self.codes, *self.slips} & {OUTCOME, *frame.columns}:
            cells = _numbers(batch, frame, name)
            wrong = np.isin(_coarse(cells), self.codes.get(name, ()) + self.slips.get(name, ()))
            emptied[name] = np.where(wrong, np.nan, cells)
        if OUTCOME in emptied:
            batch = replace(batch, y=emptied.pop(OUTCOME))
        if emptied:
            frame = frame.replaced({frame.columns.index(name): own for name, own in emptied.items()})
        kept = [j for j, name in enumerate(frame.columns) if name not in self.identifiers]
        return replace(batch, X=frame.only(kept) if self.identifiers else frame.native)

    def after(self, found: Reduction, table: Partitions, first: Batch, least_squares: bool) -> Self | None:
        """Return these corrections and those that a first pass calls for, or None if it calls for none."""
        sizes = {label: task.whole.rows for label, task in found.tasks.items() if isinstance(label, str)}
        tasks = {} if "task" in self.as_is else {word: to for word, to in merged(sizes).items() if word != to}
        tell_merged("task", tasks)
        y_name = next(iter(table.outcome_names), "y")
        names = {name: name or y_name for name in found.ranges if name or "y" not in self.as_is}
        frame = Frame(first.X)
        suspect = [
            name for name, title in names.items()
            if title not in self.as_is and _is_suspect(found.ranges[name], _numbers(first, frame, name))
        ]  # fmt: skip
        counts = table.reduce("Checking", partial(_counted, suspect), _added) if suspect else None
        features, outcome, codes, slips = CodesAndSlips(len(names)), CodesAndSlips(1), {}, {}
        for name, (values, own) in (counts or {}).items():
            codes[name], slips[name] = (features if name else outcome).add(names[name], values, own)
        if least_squares:
            outcome.refuse_slips()
        slips.pop(OUTCOME, None)
        outcome.tell(slips=False)
        features.tell()
        codes, slips = ({name: own for name, own in kind.items() if own} for kind in (codes, slips))
        return replace(self, tasks=tasks, codes=codes, slips=slips) if tasks or codes or slips else None


def _is_suspect(ends: tuple[float, float], first: Floats) -> bool:
    """Tell whether a column ends in a possible code, or far from the middle of its first values."""
    if could_be_code(np.array(ends)).any() or not len(values := np.unique(first[np.isfinite(first)])):
        return True
    low, high = np.quantile(values, [0.25, 0.75])
    return bool(max(low - ends[0], ends[1] - high) > FAR * (high - low) and ends != (0, 1))


def _numbers(batch: Batch, frame: Frame, name: str) -> Floats:
    if name and name not in frame.columns:
        return np.empty(0)
    values: Any = frame.values(frame.columns.index(name)) if name else as_vector(batch.y, "y", len(frame))
    return values.astype(np.float64) if values.dtype.kind in "fiub" else Cells.of(values.tolist()).numbers


def _coarse(cells: Floats) -> Floats:
    """Round all but possible codes to five digits, so that few distinct values are left to count."""
    mantissa, exponent = np.frexp(cells)
    return np.where(could_be_code(cells), cells, np.ldexp(np.round(mantissa * 2**16), exponent - 16))


def _counted(names: list[str], batch: Batch) -> _Counts:
    with quiet():
        columns = {name: _numbers(batch, Frame(batch.X), name) for name in names}
    return {name: np.unique(_coarse(c[np.isfinite(c)]), return_counts=True) for name, c in columns.items()}


def _added(one: _Counts, other: _Counts) -> _Counts:
    total = {}
    for name in one:
        values, place = np.unique(np.r_[one[name][0], other[name][0]], return_inverse=True)
        total[name] = values, np.bincount(place, np.r_[one[name][1], other[name][1]]).astype(np.intp)
    return total
