"""CSV that a spreadsheet opens without running any of it."""

import re

INTERCEPT = "(intercept)"
"""The feature under which a table of coefficients lists the intercept, as glmnet's do."""

_FORMULA = re.compile(r"(?!-[\d.]+$)[-=+@\t\r].", re.DOTALL)


def escaped(label: object) -> str:
    """A label as a cell, with an apostrophe before it if a spreadsheet would take it for a formula."""
    text = str(label)
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
