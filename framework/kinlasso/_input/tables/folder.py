"""A table that is stored as a folder of files, as Spark, Dask, Arrow and DuckDB write it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from kinlasso._errors import InputError, first_few, warn_about_data
from kinlasso._input.cells import Cells
from kinlasso._input.tables import open_table
from kinlasso._input.tables.table import Kind, Table

_SUFFIXES = {".parquet", ".pq", ".csv", ".tsv", ".part"}
_EMPTY = "__HIVE_DEFAULT_PARTITION__"


def list_parts(folder: Path) -> list[Path]:
    """Return the table files at any depth. Names that start with . or _ are their writers' notes."""
    if any(any(folder.glob(log)) for log in ("_delta_log", ".hoodie", "metadata/*.metadata.json")):
        raise InputError(
            f"{folder} is a Delta, Hudi or Iceberg table, whose files hold deleted rows too. Export it to"
            " plain Parquet, or give `fit` a Dask frame of it."
        )
    visible = (p for p in folder.rglob("*") if not any(n[0] in "._" for n in p.relative_to(folder).parts))
    files = sorted(path for path in visible if path.is_file())
    parts = [path for path in files if Path(path.name.lower().removesuffix(".gz")).suffix in _SUFFIXES]
    if not parts:
        raise InputError(f"{folder} holds no Parquet or CSV file.")
    if others := sorted(set(files) - set(parts)):
        names = first_few(str(path.relative_to(folder)) for path in others)
        warn_about_data(f"Left out files of {folder} that are neither Parquet nor CSV: {names}.")
    return parts


class PartTable(Table):
    """One file of a folder. A folder on its path that is named `column=value` gives it that column."""

    def __init__(
        self, folder: Path, path: Path, decimal: str | None, na: Sequence[str], encoding: str | None = None
    ) -> None:
        self._file = open_table(path, decimal=decimal, na=na, encoding=encoding)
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
        return (frame.with_columns(added) for frame in self._file.data_batches(stored))

    def place(self, row: int) -> str:
        return self._file.place(row)


def _constant(text: str, kind: Kind) -> pl.Expr:
    cells = Cells.of([text])
    if kind == "label" or len(cells.strays):
        return pl.lit(text or None, pl.String)
    return pl.lit(cells.numbers[0], pl.Float64)
