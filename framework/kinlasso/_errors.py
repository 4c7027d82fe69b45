"""The errors and warnings that a user can act on, and the phrases that their messages share."""

import difflib
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

_T = TypeVar("_T")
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


class Recorded(NamedTuple):
    message: Warning
    origin: tuple[str, int]
    """The file and the line that issued it."""


# `warnings.catch_warnings` changes the whole process, and threads that use it undo each other's changes.
_recorders: ContextVar[tuple[tuple[type[Warning], list[Recorded]], ...]] = ContextVar("recorders", default=())
FILTERS = threading.RLock()
"""This is held around a library's call that uses `catch_warnings` all the same."""


def warn(message: Warning, stacklevel: int = 1) -> None:
    """Issue a warning as `warnings.warn` does, unless this thread has asked that it be `recorded`."""
    for category, caught in _recorders.get():
        if isinstance(message, category):
            caller = sys._getframe(stacklevel)
            caught.append(Recorded(message, (caller.f_code.co_filename, caller.f_lineno)))
            return
    warnings.warn(message, stacklevel=stacklevel + 1)


def warn_about_data(message: str) -> None:
    """Tell the user what was done about their data. Fits to many folds tell it once."""
    warn(DataWarning(message), stacklevel=2)


@contextmanager
def recorded(category: type[Warning] = Warning) -> Iterator[list[Recorded]]:
    """Collect the warnings of one category that this thread gives to `warn`, in place of showing them."""
    caught: list[Recorded] = []
    token = _recorders.set(((category, caught), *_recorders.get()))
    try:
        yield caught
    finally:
        _recorders.reset(token)


def with_warnings(function: Callable[..., _T], *arguments: Any) -> tuple[_T, dict[str, Warning]]:
    """Return a call's result, and its warnings by their text, for a worker to send to the user's process."""
    with recorded() as caught:
        result = function(*arguments)
    return result, {str(one.message): one.message for one in caught}


def quiet(category: type[Warning] = DataWarning) -> AbstractContextManager[object]:
    """Drop this thread's warnings of one category."""
    return recorded(category)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
