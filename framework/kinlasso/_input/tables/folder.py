"""A table that is stored as a folder of files, as Spark, Dask, Arrow and DuckDB write it."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from kinlasso._errors import InputError, first_few, warn_about_data
from kinlasso._input.cells import Cells
from kinlasso._input.tables import open_table
from kinlasso._input.tables.delimited import unpacked
from kinlasso._input.tables.table import Kind, Table

PART_SUFFIXES = frozenset({".parquet", ".pq", ".csv", ".tsv", ".part"})
_HIDDEN = ".", "_", "~$"
_EMPTY = "__HIVE_DEFAULT_PARTITION__"


def list_parts(
    folder: Path, suffixes: Collection[str] = PART_SUFFIXES, kind: str = "Parquet or CSV"
) -> list[Path]:
    """Return the files at any depth that have one of the suffixes, perhaps compressed, each of them once.

    Messages call them `kind` files.
    """
    parts, others, repeated = dict[Path, Path](), list[Path](), list[Path]()
    for path in _files(folder):
        if unpacked(path).suffix.lower() not in suffixes:
            others.append(path)
        elif parts.setdefault(path.resolve(), path) != path:
            repeated.append(path)
    if not parts:
        raise InputError(f"{folder} holds no {kind} file.")
    for paths, why in (others, f"are not {kind} files"), (repeated, "are read under another name"):
        if paths:
            names = first_few(path.relative_to(folder) for path in sorted(paths))
            warn_about_data(f"Left out files of {folder} that {why}: {names}.")
    return sorted(parts.values())


def _files(folder: Path) -> Iterator[Path]:
    """Yield the files at any depth, and last those that links lead to. No folder is entered twice.

    Names that start with ., _ or ~$ are skipped, since they mark logs, checksums and lock files.
    """
    waiting, entered = deque([folder]), set[Path]()
    while waiting:
        path = waiting.popleft()
        if not path.exists():
            raise InputError(f"{path} is a link that leads nowhere, so rows may be missing.")
        if path.is_file():
            yield path
        elif path.is_dir() and (real := path.resolve()) not in entered and not _leads_back(path, folder):
            entered.add(real)
            _refuse_versioned_table(path)
            visible = sorted(child for child in path.iterdir() if not child.name.startswith(_HIDDEN))
            waiting.extendleft(child for child in visible if not child.is_symlink())
            waiting.extend(child for child in visible if child.is_symlink())


def _leads_back(path: Path, folder: Path) -> bool:
    """Tell whether a link closes a circle, by leading to a folder that holds one of those on its way."""
    way = (folder / step for step in path.relative_to(folder).parents)
    return any(step.resolve().is_relative_to(path.resolve()) for step in way)


def _refuse_versioned_table(folder: Path) -> None:
    if any(any(folder.glob(log)) for log in ("_delta_log", ".hoodie", "metadata/*.metadata.json")):
        raise InputError(
            f"{folder} is a Delta, Hudi or Iceberg table, whose files hold deleted rows too. Export it to"
            " plain Parquet, or give `fit` a Dask frame of it."
        )


class PartTable(Table):
    """One file of a folder. A folder on its path that is named `column=value` gives it that column."""

    def __init__(self, folder: Path, path: Path, na: Sequence[str], **how: Any) -> None:
        self._file = open_table(path, na=na, **how)
        pairs = (name.partition("=") for name in path.relative_to(folder).parts[:-1] if "=" in name)
        self._constants = {
            unquote(name): "" if value == _EMPTY or unquote(value) in na else unquote(value)
            for name, _, value in pairs
            if unquote(name) not in self._file.columns
        }
        super().__init__(path, [*self._file.columns, *self._constants])
        self.row_names = self._file.row_names

    def read(self, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        return pl.concat(self.batches(kinds), how="vertical_relaxed")

    def batches(self, kinds: Mapping[str, Kind]) -> Iterator[pl.DataFrame]:
        """Yield the rows, without a last row of totals."""
        stored = {name: kind for name, kind in kinds.items() if name not in self._constants}
        added = [_constant(self._constants[name], kinds[name]).alias(name) for name in kinds.keys() - stored]
        return (frame.with_columns(added) for frame in self._file.training_batches(stored))

    def declared_order(self, name: str) -> list[str]:
        return [] if name in self._constants else self._file.declared_order(name)

    def place(self, row: int) -> str:
        return self._file.place(row)


def _constant(text: str, kind: Kind) -> pl.Expr:
    cells = Cells.of([text])
    if kind == "label" or len(cells.strays):
        return pl.lit(text or None, pl.String)
    return pl.lit(cells.numbers[0], pl.Float64)
