"""The limit of BLAS to one thread, which fits that run at the same time share."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limit, _fits = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS on one thread. That holds for the whole process, so the last fit to end restores it."""
    global _fits
    with _lock:
        if not _fits:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _fits += 1
    try:
        yield
    finally:
        with _lock:
            _fits -= 1
            if not _fits:
                _limit.close()
