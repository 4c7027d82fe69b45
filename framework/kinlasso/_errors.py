"""The errors and warnings that a user can act on, and the phrases that their messages share."""

import difflib
import re
import warnings
from collections.abc import Iterable

_LONGEST = 200
"""A message shows this many characters of a name or a cell."""


class InputError(ValueError):
    """The data or the settings contain a mistake, which the message names.

    It is a `ValueError`. The command line prints the message and exits with the code 2.
    """


class DataWarning(UserWarning):
    """Rows, cells or columns were left out or filled in, or the data cannot determine a coefficient."""


class UnusualRowWarning(DataWarning):
    """A row to predict is mostly empty, or has a value far outside the training range.

    To refuse such rows, call `warnings.simplefilter("error", kinlasso.UnusualRowWarning)`.
    """


def warn_about_data(message: str) -> None:
    """Issue a `DataWarning`."""
    warnings.warn(message, DataWarning, stacklevel=3)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def quoted(value: object) -> str:
    """Return a value as Python writes it, with long text cut short."""
    long = isinstance(value, str) and len(value) > _LONGEST
    return repr(f"{str(value)[:_LONGEST]}…" if long else value)


def first_few(items: Iterable[object], most: int = 5) -> str:
    """Return the first items and a count of the others, such as "a, b and 3 more"."""
    words = list(map(str, items))
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def nearest(name: object, known: Iterable[object]) -> str:
    """Return a sentence that suggests the known name closest to a wrong one, or "" if none is known."""
    by_text = {str(other)[:_LONGEST].casefold(): other for other in known}
    text = str(name)[:_LONGEST].casefold()
    wider = [other for other in by_text if text in re.split(r"[\W_]+", other)]
    closest = difflib.get_close_matches(text, wider or by_text, n=1, cutoff=0)
    return f" The nearest is {quoted(by_text[closest[0]])}." if closest else ""
