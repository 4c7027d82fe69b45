"""The errors and warnings that a user can act on."""

import difflib
import re
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the data or the settings. The command line prints it and exits with 2."""


class DataWarning(UserWarning):
    """Rows, cells or columns were left out or filled in."""


def nearest(name: object, known: Iterable[object]) -> str:
    """A sentence that suggests the known name closest to a wrong one, or nothing if none is known."""
    by_text = {str(other).casefold(): other for other in known}
    text = str(name).casefold()
    wider = [other for other in by_text if text in re.split(r"[\W_]+", other)]
    closest = difflib.get_close_matches(text, wider or by_text, n=1, cutoff=0)
    return f" The nearest is {by_text[closest[0]]!r}." if closest else ""
