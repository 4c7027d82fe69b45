"""Lets whoever started a long fit hear how far it is."""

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
    """Tell the listener, if there is one."""
    if listener := _listener.get():
        listener(description, done, total)
