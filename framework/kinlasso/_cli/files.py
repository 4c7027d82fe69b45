"""DATA on the command line: a table, one for each task, or a sparse matrix with a table of its rows."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from kinlasso._cli.messages import say
from kinlasso._data.arrays import Matrix
from kinlasso._errors import InputError, first_few, quoted, warn_about_data
from kinlasso._input.cells import as_text
from kinlasso._input.tables import SUFFIXES, WORKBOOKS, Table, open_table
from kinlasso._input.tables.delimited import unpacked
from kinlasso._input.tables.folder import list_parts
from kinlasso._input.tables.sparse import is_sparse, read_sparse
from kinlasso._input.tables.stacked import StackedTable
from kinlasso._input.tables.table import NoRows
from kinlasso._input.tables.transposed import open_transposed
from kinlasso._input.tables.workbook import table_sheets

_NOTES = "readme", "license", "licence", "datapackage"


@dataclass(frozen=True)
class Source:
    """The files that hold the data, and the options by which they are read."""

    data: Path
    more: Sequence[Path] | None = None
    rows: Path | None = None
    sheet: Sequence[str] | None = None
    decimal: str | None = None
    na: Sequence[str] | None = None
    encoding: str | None = None
    transpose: bool = False
    task_from: str | None = None
    task: str | None = None
    task_at_fit: str | None = None
    """The column that `task_from` made at fit. A new table may have it already."""

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        return cls(**{field.name: options[field.name] for field in fields(cls) if field.name in options})

    def as_at_fit(self, roles: Mapping[str, Any], name: str | None) -> Self:
        """Add a model's codes for missing values and, unless the tasks are given, its way of finding them."""
        self = replace(self, na=[*roles.get("na", ()), *(self.na or ())])
        if name and self.task_from:
            raise InputError("Give --task-from or --name, but not both.")
        if name or self.task or self.task_from or not roles.get("task_from") or self.transpose:
            return self
        by_sheet = roles["task_from"] == "sheet" and self.data.suffix.lower() in WORKBOOKS
        return replace(self, task_from="sheet" if by_sheet else "file", task_at_fit=roles["task"])

    def open(self, width: int | None = None) -> tuple[Matrix | None, Table | None]:
        """Return the sparse matrix, if DATA is one, and the table, which a bare npz file lacks."""
        if self.task_from != "file" and (self.more or self.data.is_dir()):
            raise InputError("DATA is several files. If each holds one task's rows, give --task-from file.")
        if self.task_from != "sheet" and len(self.sheet or ()) > 1:
            raise InputError("--sheet is given twice. If each holds one task's rows, give --task-from sheet.")
        if self.task_from:
            return None, self._stacked()
        if is_sparse(self.data):
            if self.transpose:
                raise InputError(
                    f"--transpose matches samples by name, and the sparse matrix {self.data} has no names."
                )
            matrix, own = read_sparse(self.data, width)
            return matrix, own if self.rows is None else open_table(self.rows, **self._how)
        if self.transpose:
            return None, open_transposed(self.data, self.rows, **self._how)
        if self.rows is not None:
            raise InputError(
                f"--rows goes with a sparse matrix, and {self.data} is a table. If its samples are in"
                " columns, add --transpose."
            )
        return None, open_table(self.data, **self._how)

    def task_column(self, table: Table | None) -> str | None:
        """Return the name of the open table's column of tasks, if the options give it one."""
        return table.task if isinstance(table, StackedTable) else self.task

    @property
    def _how(self) -> dict[str, Any]:
        sheet = self.sheet[0] if self.sheet else None
        return {"sheet": sheet, "decimal": self.decimal, "na": self.na or (), "encoding": self.encoding}

    def _stacked(self) -> StackedTable:
        if self.task:
            raise InputError("Give --task, a column, or --task-from, but not both.")
        if self.rows or self.transpose or is_sparse(self.data):
            raise InputError("--task-from does not go with --rows, --transpose or a sparse matrix.")
        if self.task_from == "file":
            paths = [self.data, *(self.more or ())]
            files = [own for path in paths for own in (_tables_in(path) if path.is_dir() else [path])]
            places = {label: (path, self._how) for label, path in _labelled(files).items()}
        elif self.data.suffix.lower() in WORKBOOKS:
            sheets = self.sheet or table_sheets(self.data)
            places = {sheet: (self.data, self._how | {"sheet": sheet}) for sheet in sheets}
        else:
            raise InputError(f"--task-from sheet needs a workbook, and {self.data} is none.")
        tables, empty = {}, []
        for label, (path, how) in places.items():
            try:
                tables[as_text(label)] = open_table(path, **how)
            except NoRows:
                empty.append(quoted(label))
        if not tables:
            raise InputError(f"{self.data} has no rows.")
        if len(tables) + len(empty) < len(places):
            raise InputError(
                f"Two of {first_few(map(quoted, places), 10)} differ only in spaces. Rename one."
            )
        if empty:
            warn_about_data(f"Left out tables of {self.data} that have no rows: {first_few(empty)}.")
        if self.task_at_fit and not any(table.get(self.task_at_fit) for table in tables.values()):
            say(
                f"As at fit, the name of each {self.task_from} is its task: {first_few(map(quoted, tables))}."
                " --name, --task or --task-from gives others."
            )
        return StackedTable(self.data, tables, self.task_at_fit)


def _tables_in(folder: Path) -> list[Path]:
    files = list_parts(folder, SUFFIXES, "table")
    if notes := [path for path in files if path.name.lower().startswith(_NOTES)]:
        warn_about_data(
            f"Left out files of {folder} that are notes: {first_few(path.name for path in notes)}."
        )
    return [path for path in files if path not in notes]


def _labelled(files: list[Path]) -> dict[str, Path]:
    """Name files without their extensions and, if that does not tell them apart, by their folders too."""
    stems = [unpacked(path.absolute()).with_suffix("") for path in files]
    names = [path.name for path in stems]
    if len(set(names)) < len(files):
        root = os.path.commonpath([path.parent for path in stems])
        names = [
            (path if len(set(names)) > 1 else path.parent).relative_to(root).as_posix() for path in stems
        ]
    if len(set(names)) < len(files):
        twice = [str(path) for path, name in zip(files, names, strict=True) if names.count(name) > 1]
        raise InputError(f"These files would be the same task: {first_few(twice)}. Keep one, or rename them.")
    return dict(zip(names, files, strict=True))


def check_same_rows(matrix: Matrix, table: Table, count: int) -> None:
    if count != matrix.shape[0]:
        raise InputError(f"{table.path} has {count:,} rows, but the sparse matrix has {matrix.shape[0]:,}.")
