"""Splits a text file into numbered rows of cells."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import chardet

from kinlasso._errors import InputError, warn_about_data
from kinlasso._input.limits import LIMITS, check_limit
from kinlasso._input.tables.header import Row, peek

SEPARATORS = "\t;|,"
"""In a tie the earlier wins, because commas also occur inside numbers and names."""

ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1256"),
    *("cp932", "cp949", "gb18030", "big5hkscs"),
]
"""What spreadsheets write, but for Baltic, Hebrew, Thai and Vietnamese, as western text passes for those."""

SAMPLE_BYTES = 2**23

COMPRESSED: dict[str, Callable[[Path, str], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_GEO_COMMENT = re.compile(r'"?[!^](annotation|database|dataset|platform|sample|series|subset)(_| =)', re.I)

_NAMES_FROM_R = re.compile(r'"[^"]*"( "[^"]*")+\s*')


def delimited_rows(path: Path, encoding: str | None = None) -> tuple[str, Iterator[Row], bool]:
    """Return the separator and the rows of a text file or a pipe, and whether they may have R's row names.

    Between bare commas, an extra cell in each row may instead be half a number.
    """
    lines: Iterator[str] = ("\n" if _GEO_COMMENT.match(line) else line for line in _lines(path, encoding))
    comments, head = peek(lines, lambda line: line.startswith("#") or line.isspace())
    lines = itertools.chain(comments, head, lines)
    if head and _NAMES_FROM_R.fullmatch(head[0]):
        # `write.table` puts a backslash before a quotation mark in a cell, and may leave a cell empty.
        lines = (line.replace('\\"', '""') for line in lines)
        return " ", _parse(path, lines, " ", padded=False), True
    separator = _separator(head)
    if separator == " ":
        lines = map(str.strip, lines)
    row_names = separator != "," or all(line.startswith('"') for line in head if line.strip())
    return separator, _parse(path, lines, separator, padded=True), row_names


def opened(path: Path) -> Any:
    """Open a file of bytes, which are unpacked if its extension names a compression."""
    return COMPRESSED.get(path.suffix.lower(), open)(path, "rb")


def unpacked(path: Path) -> Path:
    """Return a file's name without the extension of its compression."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def _lines(path: Path, encoding: str | None) -> Iterator[str]:
    where = str(path)
    with opened(path) as raw:
        try:
            file = _as_text(path, io.BufferedReader(raw, SAMPLE_BYTES), encoding)
            while line := file.readline(LIMITS["line"].most + 1):
                check_limit("line", len(line), where)
                if "\0" in line:
                    raise InputError(f"{path} has a NUL character, in {line[:40]!r}. Text has none.")
                yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise InputError(
                f"{path} has bytes that are not {file.encoding}. Name its encoding, as in --encoding cp1252, "
                "or save it as 'CSV UTF-8'."
            ) from error
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{path} is damaged, or not what its extension says: {error}.") from error


def _as_text(path: Path, buffer: io.BufferedReader, encoding: str | None) -> io.TextIOWrapper:
    if encoding is None:
        words = _words(buffer.peek())
        encoding = chardet.detect(words, include_encodings=ENCODINGS, compat_names=False)["encoding"]
        if encoding is None:
            raise InputError(
                f"{path} holds binary data, and its extension names no format that kinlasso reads. If it is "
                "a workbook or compressed, give it its extension, such as .xlsx or .gz. Otherwise save it "
                "as CSV."
            )
        if not encoding.startswith("utf"):
            warn_about_data(f"Read {path} as {encoding}. If its letters look wrong, give --encoding.")
    try:
        return io.TextIOWrapper(buffer, encoding)
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is unknown. Give a name such as utf-8 or cp1250.") from error


def _words(start: bytes) -> bytes:
    """Return each word of the header and of the lines beyond ASCII once, or nothing if there is no such line.

    chardet is made for prose, and a table's numbers and repeated labels mislead it.
    """
    if b"\0" in start:  # A word of UTF-16 does not end at a byte.
        return start
    lines = start.splitlines()
    telling = [line for line in lines if not line.isascii()]
    text = b" ".join(telling and lines[:1] + telling)
    return b" ".join(dict.fromkeys(re.findall(rb"[@-\xff]+", text)))


def _separator(head: list[str]) -> str:
    """Choose the separator that splits the lines most evenly. Spaces count only where no other one does.

    Titles and rows of the wrong length must not sway the choice, so that they can be named afterwards.
    """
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
