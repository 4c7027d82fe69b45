"""Matches the columns of a transposed table, by name, to the rows of a table that describes the samples."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from kinlasso._errors import InputError, counted, first_few, warn_about_data
from kinlasso._input.tables.table import Kind, Table

SAMPLE = "sample"


@dataclass(frozen=True, eq=False)
class Samples:
    """The samples in the order of the transposed table, and the row of `table` that describes each."""

    path: Path
    names: list[str]
    columns: dict[str, str]
    """The columns on offer, each with its name in `table`."""
    row_names: tuple[str, ...]
    table: Table | None = None
    rows: Sequence[int] = ()

    @classmethod
    def named(cls, path: Path, names: list[str]) -> "Samples":
        """Return samples of which only the names are known."""
        return cls(path, names, {SAMPLE: SAMPLE}, (SAMPLE,))

    def read(self, kinds: Mapping[str, Kind]) -> dict[str, pl.Series]:
        if self.table is None or not kinds:
            return {name: pl.Series(name, self.names) for name in kinds}
        frame = self.table.read({self.columns[name]: kind for name, kind in kinds.items()})
        return {name: frame[self.columns[name]].gather(list(self.rows)).alias(name) for name in kinds}

    def place(self, row: int) -> str:
        where = self.path if self.table is None else self.table.place(self.rows[row])
        return f"{where}, sample {self.names[row]!r}"


def match_samples(data: Table, table: Table, unnamed: str) -> Samples:
    """Find the column of `table` that names most columns of `data`. `unnamed` heads R's row names."""
    table.hold()
    labels = table.read(dict.fromkeys(table.columns, "label"))
    matches = {column.name: _matches(data.columns, column.to_list()) for column in labels}
    key = max(matches, key=lambda name: (len(matches[name]), name != unnamed))
    if not (found := matches[key]):
        raise InputError(
            f"No column of {table.path} holds the names of the samples in {data.path}, such as "
            f"{data.columns[-1]!r}. Add one, or spell them alike."
        )
    keys = [name for name, other in matches.items() if other == found]
    if rival := next(
        (name for name in matches if len(matches[name]) == len(found) and name not in keys), None
    ):
        raise InputError(
            f"Columns {key!r} and {rival!r} of {table.path} both hold the names of the samples, in "
            "different rows. Remove the one that does not name the row's own sample."
        )
    for name, (_, *more) in found.items():
        if more:
            raise InputError(f"{table.place(more[0])}: sample {name!r} has a row already. Keep one of them.")
    rows = [first for first, *_ in found.values()]
    if others := sorted(set(range(len(labels))) - set(rows)):
        absent = listing([name or "" for name in labels[key].gather(others)], "sample")
        warn_about_data(f"Left out {absent} of {table.path}, not found in {data.path}.")
    columns = {name: name for name in table.columns if name != unnamed}
    if key == unnamed:
        columns = {unnamed if SAMPLE in columns else SAMPLE: unnamed} | columns
    row_names = tuple(name for name, own in columns.items() if own in (*keys, *table.row_names))
    return Samples(table.path, list(found), columns, row_names, table, rows)


def listing(names: Sequence[str], noun: str) -> str:
    """Count some names and give the first few, for a message."""
    return f"{counted(len(names), noun)} ({first_few(map(repr, names), 3)})"


def _matches(names: Sequence[str], labels: Sequence[str | None]) -> dict[str, list[int]]:
    """Return the rows that hold each name: as it is written or, failing that, as R would rewrite both."""
    rows: dict[str, list[int]] = {}
    for row, label in enumerate(labels):
        if label is not None:
            rows.setdefault(label, []).append(row)
    unused, rewritten = set(names) - rows.keys(), dict[str, list[str]]()
    for label in rows.keys() - set(names):
        rewritten.setdefault(_as_in_r(label), []).append(label)
    wanted: dict[str, list[str]] = {}
    for name in unused:
        wanted.setdefault(_as_in_r(name), []).append(name)
    for key, (name, *alike) in wanted.items():
        if not alike and len(rewritten.get(key, ())) == 1:
            rows[name] = rows[rewritten[key][0]]
    return {name: rows[name] for name in names if name in rows}


def _as_in_r(name: str) -> str:
    """Rewrite a name as R's `make.names` does: TCGA-01 becomes TCGA.01, and 7 becomes X7."""
    return re.sub(r"\W", ".", name if name[0].isalpha() or name[0] == "." else f"X{name}")
