"""Splits a text file or a sheet into numbered rows of cells, and finds the header among them."""

import csv
import gzip
import itertools
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kinlasso._errors import InputError, nearest, warn_about_data
from kinlasso._input.cells import as_text
from kinlasso._input.limits import LIMITS, check_limit

SAMPLE_ROWS = 60
"""The separator and the header are detected from this many rows."""

SEPARATORS = "\t;|,"
"""In a tie the earlier wins, because commas also occur inside numbers and names."""


class Row(NamedTuple):
    line: int
    cells: list[str]


# DuckDB's `sniff_csv` misreads files that this module reads. By default, one short or long row makes it take
# the whole file for a single column. With `null_padding` it takes a title for the header, and picks the comma
# in a tab- or semicolon-separated file that has decimal commas and labels such as "Smith, J".
def delimited_rows(path: Path) -> tuple[str, Iterator[Row]]:
    """Return the separator and the rows of a UTF-8 file, plain or gzipped. The file may be a pipe."""
    lines = _lines(path)
    head = list(itertools.islice(lines, SAMPLE_ROWS))
    separator = max(SEPARATORS, key=lambda candidate: _consistent_lines(head, candidate))
    return separator, _parse(path, itertools.chain(head, lines), separator)


def sheet_rows(path: Path, name: str | None) -> Iterator[Row]:
    """Return the rows of a workbook's sheet, by default its first."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        names = workbook.sheet_names
        if name is not None and name not in names:
            raise InputError(f"{path} has no sheet {name!r}.{nearest(name, names)}")
        if name is None and len(names) > 1:
            warn_about_data(
                f"Reading {names[0]!r}, the first of {len(names)} sheets in {path}. --sheet names another."
            )
        rows = workbook.get_sheet_by_name(name or names[0]).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from error
    return (Row(line, list(map(as_text, cells))) for line, cells in enumerate(rows, 1))


def split_header(path: Path, rows: Iterable[Row]) -> tuple[list[str], Iterator[Row]]:
    """Return the column names, and the rows below them that are not empty.

    The header is the first row about as wide as the data. It may lack one name, as an index does.
    """
    rows = (row for row in rows if any(map(str.strip, row.cells)))
    head = list(itertools.islice(rows, SAMPLE_ROWS))
    if not head:
        raise InputError(f"{path} is empty.")
    filled = [sum(bool(cell.strip()) for cell in row.cells) for row in head]
    lower = sorted(filled[len(head) // 2 :])
    width = lower[3 * len(lower) // 4]  # The upper quartile ignores overlong rows and empty cells.
    at = next(i for i, count in enumerate(filled) if count >= max(width - 1, min(width, 2)))
    if at:
        warn_about_data(f"Took line {head[at].line} of {path} as the header, and skipped what is above it.")
    names = list(map(as_text, head[at].cells))
    while not names[-1]:
        names.pop()
    return names, itertools.chain(head[at + 1 :], rows)


def _lines(path: Path) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    where = str(path)
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            while line := file.readline(LIMITS["line"].most + 1):
                check_limit("line", len(line), where)
                yield line
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', xlsx or Parquet.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged, or not a gzip file: {error}.") from error


def _consistent_lines(lines: list[str], separator: str) -> int:
    """Count the lines that a separator splits into the most common number of cells."""
    unquoted = "".join("".join(lines).split('"')[::2])
    counts = Counter(line.count(separator) for line in unquoted.split("\n") if separator in line)
    return max(counts.values(), default=0)


def _parse(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the quotation marks there.") from error
