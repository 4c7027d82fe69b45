"""Tables for a terminal, a notebook or a spreadsheet, in which the user's text stays text."""

import csv
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

INTERCEPT = "(intercept)"
"""A table of coefficients lists the intercept under this name, as glmnet does."""
BASELINE = "(baseline at"
"""The names of the steps of a baseline hazard start like this."""

_FORMULA = re.compile(r"(?!-[\d.]+$)[-=+@\t\r].", re.DOTALL)
_UNBOUNDED = 10**6


class Printed(ABC):
    """A result says what its table and its sentences are, and this lays them out."""

    @abstractmethod
    def _layout(self) -> tuple[list[list[str]], str, list[str]]:
        """Return the rows with the header first, each column's side as in `aligned`, and the sentences."""

    def __str__(self) -> str:
        rows, sides, sentences = self._layout()
        return "\n".join([*aligned(rows, sides), "", *map(printable, sentences)])

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        (header, *rows), sides, sentences = self._layout()
        styles = [f'style="text-align: {"left" if side == "<" else "right"}"' for side in sides]

        def line(cells: list[str], tag: str) -> str:
            pairs = zip(cells, styles, strict=True)
            return f"<tr>{''.join(f'<{tag} {style}>{escape(cell)}</{tag}>' for cell, style in pairs)}</tr>"

        table = f"<table>{line(header, 'th')}{''.join(line(row, 'td') for row in rows)}</table>"
        return table + "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)


def aligned(rows: Iterable[Sequence[object]], sides: str, width: int | None = None) -> list[str]:
    """Return the lines of a text table. `sides` aligns each column to the left ("<") or the right (">").

    Cells are plain text, never markup. Each row takes one line, unless its last cell wraps at `width`.
    """
    columns = [Column(justify="left" if side == "<" else "right", no_wrap=True) for side in sides]
    columns[-1].no_wrap = False
    table = Table(*columns, box=None, show_header=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # rich takes the size from the environment unless it is given both a width and a height.
    console = Console(file=io.StringIO(), width=width or _UNBOUNDED, height=_UNBOUNDED, force_jupyter=False)
    lines = console.render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def printable(text: object) -> str:
    """Escape the control characters in text from a user's file, so that it cannot drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def escaped(label: object) -> str:
    """Return a label as text, with an apostrophe before it if a spreadsheet would take it for a formula."""
    text = str(label)
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def as_csv(columns: Mapping[str, Iterable[object]]) -> str:
    """Write a table as CSV, without a last line end. Text is escaped, and None and NaN are empty cells."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    for row in (columns, *zip(*columns.values(), strict=True)):
        cells = (cell if cell == cell else None for cell in row)
        writer.writerow(escaped(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue().removesuffix("\n")
