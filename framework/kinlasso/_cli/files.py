"""DATA on the command line: a table, one for each task, or a sparse matrix with a table of its rows."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kinlasso._cli.messages import say
from kinlasso._cli.options import FileOptions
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


def open_data(
    paths: Sequence[Path], options: FileOptions, width: int | None = None, task_at_fit: str | None = None
) -> tuple[Matrix | None, Table | None]:
    """Return the sparse matrix, if DATA is one, and the table, which a bare npz file lacks.

    For a saved model, `width` is its number of columns, and `task_at_fit` the column that --task-from made.
    """
    data, *more = paths
    if options.task_from != "file" and (more or data.is_dir()):
        raise InputError("DATA is several files. If each holds one task's rows, give --task-from file.")
    if options.task_from != "sheet" and len(options.sheet or ()) > 1:
        raise InputError("--sheet is given twice. If each holds one task's rows, give --task-from sheet.")
    if options.task_from:
        return None, _stacked(paths, options, task_at_fit)
    if is_sparse(data):
        if options.transpose:
            raise InputError(
                f"--transpose matches samples by name, and the sparse matrix {data} has no names."
            )
        matrix, own = read_sparse(data, width)
        return matrix, own if options.rows is None else open_table(options.rows, **options.how)
    if options.transpose:
        return None, open_transposed(data, options.rows, **options.how)
    if options.rows is not None:
        raise InputError(
            f"--rows goes with a sparse matrix, and {data} is a table. If its samples are in columns, add"
            " --transpose."
        )
    return None, open_table(data, **options.how)


def open_labelled(
    paths: Sequence[Path], options: FileOptions, width: int | None = None, task_at_fit: str | None = None
) -> tuple[Matrix | None, Table]:
    """Do as `open_data` does, for rows that must have outcomes."""
    matrix, table = open_data(paths, options, width, task_at_fit)
    if table is None:
        raise InputError(f"{paths[0]} holds only features. Give y and the task in a table, with --rows FILE.")
    return matrix, table


def _stacked(paths: Sequence[Path], options: FileOptions, task_at_fit: str | None) -> StackedTable:
    data = paths[0]
    if options.task:
        raise InputError("Give --task, a column, or --task-from, but not both.")
    if options.rows or options.transpose or is_sparse(data):
        raise InputError("--task-from does not go with --rows, --transpose or a sparse matrix.")
    files, tables, empty = _task_files(paths, options), {}, []
    for label, (path, how) in files.items():
        try:
            tables[as_text(label)] = open_table(path, **how)
        except NoRows:
            empty.append(quoted(label))
    if not tables:
        raise InputError(f"{data} has no rows.")
    if len(tables) + len(empty) < len(files):
        raise InputError(f"Two of {first_few(map(quoted, files), 10)} differ only in spaces. Rename one.")
    if empty:
        warn_about_data(f"Left out tables of {data} that have no rows: {first_few(empty)}.")
    if task_at_fit and not any(table.get(task_at_fit) for table in tables.values()):
        say(
            f"As at fit, the name of each {options.task_from} is its task: {first_few(map(quoted, tables))}."
            " --name, --task or --task-from gives others."
        )
    return StackedTable(data, tables, task_at_fit)


def _task_files(paths: Sequence[Path], options: FileOptions) -> dict[str, tuple[Path, dict[str, Any]]]:
    """Return each task's file, with the arguments that open its table."""
    data, how = paths[0], options.how
    if options.task_from == "file":
        files = [own for path in paths for own in (_tables_in(path) if path.is_dir() else [path])]
        return {label: (path, how) for label, path in _labelled(files).items()}
    if data.suffix.lower() not in WORKBOOKS:
        raise InputError(f"--task-from sheet needs a workbook, and {data} is none.")
    return {sheet: (data, how | {"sheet": sheet}) for sheet in options.sheet or table_sheets(data)}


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
