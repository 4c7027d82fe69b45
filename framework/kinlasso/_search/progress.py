"""Progress reports from a long fit to whoever started it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listen(listener: Listener | None) -> Iterator[None]:
    """Within the block, call `listener(description, done, total)`; None silences an inner step."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(description: str, done: int, total: int) -> None:
    """Report that `done` of `total` steps are finished. Only the command line shows this."""
    if listener := _listener.get():
        listener(description, done, total)
