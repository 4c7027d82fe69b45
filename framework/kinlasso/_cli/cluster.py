"""The Dask cluster whose workers read a folder's files."""

import importlib
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from kinlasso import __version__
from kinlasso._errors import InputError, warn, with_warnings

_T = TypeVar("_T")
_PATIENCE = 60
"""The seconds to wait for a cluster's first worker."""


def map_on(client: Any, function: Callable[[Path], _T], paths: Iterable[Path]) -> Iterator[_T]:
    """Yield the results in the files' order, so that no sum depends on which worker is faster."""
    try:
        # Dask repeats lost work, and releases a result once its future has left the queue.
        futures = deque(client.submit(with_warnings, function, path, pure=False) for path in paths)
        while futures:
            result, messages = futures.popleft().result()
            for message in messages.values():
                warn(message)
            yield result
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"Each worker must see the folder under the same path. {error}") from error
    except Exception as error:
        raise InputError(f"The cluster failed with {type(error).__name__}: {error}") from error


@contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'kinlasso[dask]'.") from None
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL):  # It logs the errors that it also raises.
        try:
            client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
        with client:
            try:
                client.wait_for_workers(1, _PATIENCE)
            except TimeoutError:
                raise InputError(f"The Dask scheduler at {address} has no worker.") from None
            _check_workers(client)
            yield client


def _check_workers(client: Any) -> None:
    """Refuse workers that lack this version. One that cannot unpickle its task would die of it."""
    # A lambda is pickled by value, so a worker needs no kinlasso to run it.
    versions = client.run(lambda: importlib.import_module("kinlasso").__version__, on_error="return")
    for address, found in versions.items():
        if isinstance(found, str | ImportError) and found != __version__:
            has = found if isinstance(found, str) else "none"
            raise InputError(f"The worker at {address} needs kinlasso {__version__}, but has {has}.")
