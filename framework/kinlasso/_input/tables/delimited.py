"""Splits a text file into numbered rows of cells."""

import csv
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from kinlasso._errors import InputError
from kinlasso._input.limits import LIMITS, check_limit
from kinlasso._input.tables.rows import Row, sample

SEPARATORS = "\t;|,"
"""In a tie the earlier wins, because commas also occur inside numbers and names."""

ENCODINGS = {"utf_8": "utf_8_sig", "utf_16": "utf_16", "cp1252": "cp1252"}
"""What spreadsheets write, in order of preference, each with the codec that reads it."""

SAMPLE_BYTES = 2**23

NOT_TEXT = "is not text in UTF-8, UTF-16 or Windows-1252 throughout. Save it as 'CSV UTF-8', xlsx or Parquet."

_NAMES_FROM_R = re.compile(r'"[^"]*"( "[^"]*")+\s*')


class Delimited(NamedTuple):
    separator: str
    rows: Iterator[Row]
    row_names: bool
    """Whether an extra cell in each row can be R's row name. Between bare commas it may be half a number."""


# DuckDB's `sniff_csv` misreads files that this module reads. By default, one short or long row makes it take
# the whole file for a single column. With `null_padding` it takes a title for the header, and picks the comma
# in a tab- or semicolon-separated file that has decimal commas and labels such as "Smith, J".
def delimited_rows(path: Path, encoding: str | None = None) -> Delimited:
    """Open a text file, plain or gzipped. The file may be a pipe."""
    lines = _lines(path)
    comments, head = sample(lines, str)
    lines = itertools.chain(comments, head, lines)
    if head and _NAMES_FROM_R.fullmatch(head[0]):
        # `write.table` puts a backslash before a quotation mark in a cell, and may leave a cell empty.
        lines = (line.replace('\\"', '""') for line in lines)
        return Delimited(" ", _parse(path, lines, " ", padded=False), row_names=True)
    separator = _separator(head)
    if separator == " ":
        lines = map(str.strip, lines)
    row_names = separator != "," or all(line.startswith('"') for line in head if line.strip())
    return Delimited(separator, _parse(path, lines, separator, padded=True), row_names)


def _lines(path: Path) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    where = str(path)
    try:
        with opener(path, "rb") as raw:
            buffer = io.BufferedReader(raw, SAMPLE_BYTES)
            file = io.TextIOWrapper(buffer, _encoding(path, buffer.peek()))
            while line := file.readline(LIMITS["line"].most + 1):
                check_limit("line", len(line), where)
                if "\0" in line:
                    raise InputError(f"{path} {NOT_TEXT}")
                yield line
    except UnicodeError as error:
        raise InputError(f"{path} {NOT_TEXT}") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged, or not a gzip file: {error}.") from error


def _encoding(path: Path, start: bytes) -> str:
    if len(start) == SAMPLE_BYTES:  # The sample must not end inside a character.
        start = start[: next((i for i in range(SAMPLE_BYTES, 0, -2) if start[i - 2 : i].isascii()), 0)]
    # A table is not prose, so no encoding is ruled out for the look of its text.
    matches = from_bytes(
        start, cp_isolation=list(ENCODINGS), threshold=float("inf"), preemptive_behaviour=False
    )
    possible = {name for match in matches for name in match.could_be_from_charset}
    if not possible:
        raise InputError(f"{path} {NOT_TEXT}")
    return next(codec for name, codec in ENCODINGS.items() if name in possible)


def _separator(head: list[str]) -> str:
    """Choose the separator that splits the lines most evenly. Spaces count only where no other one does."""
    lines = [line for line in "x".join("".join(head).split('"')[::2]).split("\n") if line.strip()]
    even = {one: _most_alike(line.count(one) for line in lines if one in line) for one in SEPARATORS}
    best = max(even, key=even.__getitem__)
    spaced = _most_alike(count for line in lines if (count := len(line.split())) > 2)
    return " " if 2 * even[best] < len(lines) <= spaced + 1 and spaced and best not in lines[0] else best


def _most_alike(counts: Iterable[int]) -> int:
    return max(Counter(counts).values(), default=0)


def _parse(path: Path, lines: Iterable[str], separator: str, padded: bool) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), LIMITS["line"].most))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the quotation marks there.") from error
