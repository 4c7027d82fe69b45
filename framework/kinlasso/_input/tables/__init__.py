"""Reads table files into data frames and sparse matrices. See docs/tables.md."""

from collections.abc import Sequence
from pathlib import Path

from kinlasso._errors import InputError
from kinlasso._input.tables.delimited import COMPRESSED, delimited_rows
from kinlasso._input.tables.other_formats import CONVERSIONS, READERS, FrameTable
from kinlasso._input.tables.parquet import ParquetTable
from kinlasso._input.tables.readstat import FORMATS
from kinlasso._input.tables.statistical import StatisticalTable
from kinlasso._input.tables.table import Kind, Table
from kinlasso._input.tables.text import TextTable
from kinlasso._input.tables.workbook import sheet_rows

__all__ = ["SUFFIXES", "WORKBOOKS", "Kind", "Table", "open_table"]

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = {".csv", ".tsv", ".txt", *PARQUET, *WORKBOOKS, *FORMATS, *READERS}
"""The extensions that mark a file as a table."""


def open_table(
    path: Path,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    na: Sequence[str] = (),
    unnamed: str = "",
    encoding: str | None = None,
) -> Table:
    """Open a table in the format that its extension names. Any other file is read as delimited text.

    `na` holds further codes for a missing value. Row names without a heading are left out, unless
    `unnamed` gives them one.
    """
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        return ParquetTable(path, na, unnamed)
    if suffix in FORMATS:
        return StatisticalTable(path, na, encoding)
    if suffix in WORKBOOKS:
        # A cell that the spreadsheet knows to be a number reaches us with a point.
        return TextTable(path, sheet_rows(path, sheet), ".", ".", na, unnamed)
    if suffix in COMPRESSED:
        suffix = Path(path.stem).suffix.lower()
    if suffix in READERS:
        return FrameTable(path, suffix, na, unnamed)
    if suffix in CONVERSIONS:
        raise InputError(f"{path} is {CONVERSIONS[suffix].replace('FILE', repr(path.as_posix()))}.")
    separator, rows, row_names = delimited_rows(path, encoding)
    return TextTable(path, rows, decimal, None if separator == ";" else ".", na, unnamed, row_names)
