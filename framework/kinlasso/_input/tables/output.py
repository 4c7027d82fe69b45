"""Escapes labels in CSV output, so that a spreadsheet does not run them as formulas."""

import csv
import re
from collections.abc import Iterable, Mapping
from typing import TextIO

INTERCEPT = "(intercept)"
"""A table of coefficients lists the intercept under this name, as glmnet does."""

_FORMULA = re.compile(r"(?!-[\d.]+$)[-=+@\t\r].", re.DOTALL)


def escaped(label: object) -> str:
    """Return a label as text, with an apostrophe before it if a spreadsheet would take it for a formula."""
    text = str(label)
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def write_columns(columns: Mapping[str, Iterable[object]], file: TextIO) -> None:
    """Write a table as CSV. Text is escaped, and None and NaN leave their cells empty."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(escaped, columns))
    for row in zip(*columns.values(), strict=True):
        writer.writerow(
            escaped(cell) if isinstance(cell, str) else cell if cell == cell else "" for cell in row
        )
