"""One table for each task, in the sheets of a workbook or in several files, read as one."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from kinlasso._errors import InputError, first_few, quoted, warn_about_data
from kinlasso._input.cells import Cells, folded
from kinlasso._input.tables.table import Kind, NoRows, Table, is_empty


class StackedTable(Table):
    """The rows of several tables, with columns matched by name, and a further column that names the table."""

    def __init__(self, path: Path, tables: Mapping[str, Table], task: str | None = None) -> None:
        """The further column is called `task`. Tables that have a column of that name keep their own."""
        self._tables = _of_one_kind(path, tables)
        columns: dict[str, str] = {}
        for table in self._tables.values():
            for name in table.columns:
                columns.setdefault(folded(name) if table.get(name.swapcase()) == name else name, name)
        names = (f"{'_' * k}task" for k in itertools.count())
        self.task = task or next(name for name in names if name not in columns)
        super().__init__(path, list(dict.fromkeys([*columns.values(), self.task])))
        self.row_names = tuple({name for table in self._tables.values() for name in table.row_names})
        self._latest: list[tuple[str, int]] = []
        """The tables of the latest frame, each with its number of rows."""

    def read(self, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        for table in self._tables.values():
            table.hold()
        self._tell_lacking(kinds)
        frames = self._read_each(kinds)
        if agreed := {name: kind for name in kinds if (kind := _common_kind([f[name] for f in frames]))}:
            text = {name: pl.Categorical for name, kind in agreed.items() if kind == "label"}
            try:
                again = self._read_each({**kinds, **agreed})
            except InputError as error:
                raise InputError(
                    f"The tables differ in whether {first_few(map(quoted, agreed))} holds numbers or text."
                    f" Code it alike, or give --text or --drop. {error}"
                ) from error
            frames = [frame.cast(text) for frame in again]  # type: ignore[arg-type]
        self._latest = list(zip(self._tables, map(len, frames), strict=True))
        return pl.DataFrame([_joined([frame[name] for frame in frames]) for name in kinds])

    def batches(self, kinds: Mapping[str, Kind]) -> Iterator[pl.DataFrame]:
        self._tell_lacking(kinds)
        for label, table in self._tables.items():
            with suppress(NoRows):
                for frame in table.batches(self._own(table, kinds)):
                    self._latest = [(label, len(frame))]
                    yield self._completed(label, frame, kinds)

    def place(self, row: int) -> str:
        ends = np.cumsum([rows for _, rows in self._latest])
        label, rows = self._latest[k := int(np.searchsorted(ends, row, "right"))]
        return self._where(label, self._tables[label].place(int(row - ends[k] + rows)))

    def declared_order(self, name: str) -> list[str]:
        orders = (table.declared_order(own) for table in self._tables.values() if (own := table.get(name)))
        return max(orders, key=len, default=[])

    def _where(self, label: str, text: str) -> str:
        """Name the sheet in a text that names a workbook."""
        path = self._tables[label].path
        shared = sum(table.path == path for table in self._tables.values()) > 1
        return text.replace(str(path), f"{path}, sheet {quoted(label)}", 1) if shared else text

    def _own(self, table: Table, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        own = {found: kind for name, kind in kinds.items() if (found := table.get(name))}
        return own or {table.columns[0]: "label"}

    def _read_each(self, kinds: Mapping[str, Kind]) -> list[pl.DataFrame]:
        frames = []
        for label, table in self._tables.items():
            try:
                frame = table.read(self._own(table, kinds))
            except NoRows:
                warn_about_data(f"Left out {self._where(label, str(table.path))}, which has no rows.")
                frame = pl.DataFrame(schema=dict.fromkeys(self._own(table, kinds), pl.String))
            except InputError as error:
                raise InputError(self._where(label, str(error))) from error
            frames.append(self._completed(label, frame, kinds))
        return frames

    def _completed(self, label: str, frame: pl.DataFrame, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        """Return one table's rows with their task, and with empty cells where it lacks a column."""
        columns = {}
        for name, kind in kinds.items():
            found, dtype = self._tables[label].get(name), pl.String if kind == "label" else pl.Float64
            cell = label if name == self.task else None
            columns[name] = frame[found] if found else pl.repeat(cell, len(frame), dtype=dtype, eager=True)
        return pl.DataFrame(columns)

    def _tell_lacking(self, kinds: Mapping[str, Kind]) -> None:
        lacking = {
            name: [quoted(label) for label, table in self._tables.items() if not table.get(name)]
            for name in kinds
            if name != self.task
        }
        if listed := [f"{quoted(name)} in {first_few(own, 3)}" for name, own in lacking.items() if own]:
            warn_about_data(f"Took as empty the columns that some tables lack: {'; '.join(listed[:8])}.")


def _of_one_kind(path: Path, tables: Mapping[str, Table]) -> dict[str, Table]:
    """Leave out the tables, such as notes, that share at most one column with the most typical one."""
    names = {label: set(map(folded, table.columns)) for label, table in tables.items()}
    tables_with = Counter(itertools.chain.from_iterable(names.values()))
    typical = max(names.values(), key=lambda own: (sum(tables_with[name] for name in own), len(own)))
    alike = {label: tables[label] for label, own in names.items() if own is typical or len(own & typical) > 1}
    if others := [quoted(label) for label in tables if label not in alike]:
        warn_about_data(f"Left out tables of {path} that have other columns: {first_few(others)}.")
    return alike


def _is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype == pl.Boolean


def _common_kind(parts: list[pl.Series]) -> Kind | None:
    """If a column is numbers in some tables and text in others, return how all their rows would be read."""
    filled = [part for part in parts if not is_empty(part).all()]
    if len(set(map(_is_number, filled))) < 2:
        return None
    # A labelled scale is an Enum in a file that has only its labelled values.
    if all(_is_number(part) or part.dtype == pl.Enum for part in filled):
        return "number"
    return "number" if Cells.of(itertools.chain.from_iterable(filled)).are_numbers() else "label"


def _joined(parts: list[pl.Series]) -> pl.Series:
    """Join the parts of a column. One that is empty throughout has no say in its type."""
    types = list(dict.fromkeys(part.dtype for part in parts if not is_empty(part).all())) or [pl.Float64()]
    orders = [dtype.categories for dtype in types if isinstance(dtype, pl.Enum)]
    dtype = types[0]
    if len(orders) == len(types):  # A file declares only the categories that it has, so the longest leads.
        dtype = pl.Enum(pl.concat(sorted(orders, key=len, reverse=True)).unique(maintain_order=True))
    elif len(types) > 1:
        # Dates stay plain text, by which they are recognised.
        text = pl.String() if any(own.is_temporal() for own in types) else pl.Categorical()
        dtype = pl.Float64() if dtype.is_numeric() or dtype == pl.Boolean else text

    def converted(part: pl.Series) -> pl.Series:
        if is_empty(part).all():
            return pl.Series(part.name, dtype=dtype).extend_constant(None, len(part))
        return (part if part.dtype == dtype or dtype.is_numeric() else part.cast(pl.String)).cast(dtype)

    return pl.concat(list(map(converted, parts)))
