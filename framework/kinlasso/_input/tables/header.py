"""Finds the header among the numbered rows of a text file or a sheet."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from kinlasso._errors import first_few, quoted, warn_about_data
from kinlasso._input.cells import DASHES, MISSING, Cells, as_text
from kinlasso._input.tables.subheadings import count_subheadings, with_subheadings
from kinlasso._input.tables.table import NoRows

SAMPLE_ROWS = 60
"""The separator and the header are detected from this many rows."""

MOST_COMMENTS = 10_000

CBIOPORTAL_MISSING = [
    *("[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Not Reported]"),
    *("[Unknown]", "[Discrepancy]", "[Pending]"),
]

T = TypeVar("T")


class Row(NamedTuple):
    line: int
    cells: list[str]


def split_header(
    path: Path, rows: Iterable[Row], row_names: bool, na: Sequence[str] = ()
) -> tuple[list[str], list[str], Iterator[Row]]:
    """Return the header, the codes for a missing value that go with it, and the rows that are not empty.

    The header is the first row about as wide as the data, comments apart. It may lack one name, as an index
    does. If `row_names`, it may lack that cell altogether, as R writes it.
    """
    rows = (row for row in rows if any(map(str.strip, row.cells)))
    comments, head = peek(rows, lambda row: row.cells[0].startswith("#"))
    if not head:
        raise NoRows(f"{path} is empty.")
    lower = sorted(map(_filled, head[len(head) // 2 :]))
    width = lower[3 * len(lower) // 4]  # The upper quartile ignores overlong rows and empty cells.
    head = comments + head
    wide = [i for i, row in enumerate(head) if _is_wide(row, width)]
    at = wide[0] if wide[0] >= len(comments) else _among_comments(head, wide, len(comments))
    missing = CBIOPORTAL_MISSING * (at > wide[0])
    if at >= len(comments) + 2 and _share_the_names(head[at - 2 :], width):
        at -= 2
    elif at > len(comments) and _needs_the_row_above(head[at - 1], head[at]):
        at -= 1
    if any(not row.cells[0].startswith("#") for row in head[:at]):
        warn_about_data(f"Took line {head[at].line} of {path} as the header, and skipped what is above it.")
    names, below = list(map(as_text, head[at].cells)), head[at + 1 :]
    if row_names and _lacks_first_cell(names, below):
        names.insert(0, "")
    if count := count_subheadings(names, [row.cells for row in below], [*na, *missing]):
        first, last = below[0], below[count - 1]
        lines = f"line {first.line}" if count == 1 else f"lines {first.line} to {last.line}"
        examples = first_few(map(quoted, filter(str.strip, first.cells)), 3)
        warn_about_data(f"Skipped {lines} of {path} as part of the header: {examples}.")
        names, below = with_subheadings(names, first.cells), below[count:]
    while not names[-1]:
        names.pop()
    return names, missing, itertools.chain(below, rows)


def peek(rows: Iterator[T], is_comment: Callable[[T], bool]) -> tuple[list[T], list[T]]:
    """Take the leading comments, and `SAMPLE_ROWS` more rows. If all look like comments, none is."""
    comments: list[T] = []
    for row in itertools.islice(rows, MOST_COMMENTS):
        if not is_comment(row):
            return comments, [row, *itertools.islice(rows, SAMPLE_ROWS - 1)]
        comments.append(row)
    return [], comments


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _is_wide(row: Row, width: int) -> bool:
    if width == 2 and len(row.cells) == 2 and row.cells[1].strip():  # The first column may be an index.
        return True
    return _filled(row) >= max(width - 1, min(width, 2))


def _share_the_names(rows: list[Row], width: int) -> bool:
    """Tell whether the first two rows name the columns between them, as merged cells do, above the data."""
    upper, *below = (row.cells for row in rows)
    named = sum(bool((a + b).strip()) for a, b in itertools.zip_longest(upper, below[0], fillvalue=""))
    return named >= width and count_subheadings(list(map(as_text, upper)), below, ()) == 1


def _needs_the_row_above(above: Row, row: Row) -> bool:
    """Tell whether a row's names repeat, and the headings above, such as Before and After, set them apart."""
    names = list(filter(None, map(as_text, row.cells)))
    joined = list(filter(None, with_subheadings(list(map(as_text, above.cells)), row.cells)))
    return len(set(names)) < len(names) and len(set(joined)) == len(joined) and _filled(above) > 1


def _among_comments(head: list[Row], wide: list[int], comments: int) -> int:
    """Choose between the wide rows that start with # and the first that does not.

    The header is the last of them with words above the columns of numbers, since a first name such as #id
    is followed by data. Without such columns, only several rows with # are taken for comments.
    """
    candidates = [i for i in wide if i < comments] + [i for i in wide if i >= comments][:1]
    body = [row.cells for row in head[candidates[-1] + 1 :]]
    numeric = [j for j, column in enumerate(zip(*body, strict=False)) if Cells.of(column).are_numbers()]
    if not numeric:
        return candidates[-1] if len(candidates) > 2 else candidates[0]
    for at in reversed(candidates):
        if 2 * sum(_is_word(cell) for j in numeric for cell in head[at].cells[j : j + 1]) > len(numeric):
            return at
    return candidates[0]


def _is_word(cell: str) -> bool:
    return cell.strip().lower() not in MISSING | DASHES and not Cells.of([cell]).are_numbers()


def _lacks_first_cell(names: list[str], below: list[Row]) -> bool:
    """Tell whether most rows are one cell longer than the header, and start with a name of their own."""
    longer = [row.cells for row in below if len(row.cells) == len(names) + 1]
    if not all(names) or not any(cells[-1].strip() for cells in longer):  # A separator may end each line.
        return False
    return 2 * len({cells[0] for cells in longer}) > len(below)
