"""`kinlasso fit FOLDER`: the files are reduced one by one, here or on the workers of a Dask cluster."""

import importlib
import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from kinlasso import __version__
from kinlasso._cli.columns import Columns
from kinlasso._cli.messages import say
from kinlasso._cli.options import Options, as_is_setting
from kinlasso._cli.outcome import choose_family
from kinlasso._cli.request import Request, read_settings
from kinlasso._errors import InputError, quiet, warn, with_warnings
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._input.labels import Label, factorise
from kinlasso._input.suspects.screening import AsIs
from kinlasso._input.tables.folder import PartTable, list_parts
from kinlasso._input.tables.table import NoRows, as_integers
from kinlasso._search.progress import report_progress
from kinlasso._summaries.batches import FIRST_ROWS, Batch, Coded, sum_of
from kinlasso._summaries.partitions import distinct_outcomes

_T = TypeVar("_T")
_PATIENCE = 60
"""The seconds to wait for a cluster's first worker."""


def fit_folder(
    options: Options, strategy: str, scheduler: str | None
) -> tuple[Request, TransferRegressor | TransferClassifier]:
    if options.event:
        raise InputError(
            "Cox's risk sets span the files. Run `kinlasso summarize` on each task's rows instead."
        )
    for flag in ("rows", "sheet", "transpose"):
        if getattr(options, flag):
            raise InputError(f"--{flag} does not go with a folder.")
    with ExitStack() as stack:
        folder = Folder(options, scheduler and stack.enter_context(_connect(scheduler)))
        table, columns, frame = folder.first
        if len(columns.roles.y) > 1:
            raise InputError("A folder takes one --y.")
        if len(folder.paths) > 1 and not options.task:
            say("The files are fitted as one task. --task-from file makes each file a task.")
        y = frame[columns.roles.y[0]]
        # A few rows can prove that y has many numbers, but not that it has two classes.
        if options.family in (None, "binomial") and not (
            y.dtype.is_numeric() and y.filter(y >= 0).n_unique() > 3
        ):
            y = pl.Series(distinct_outcomes(folder, AsIs.of(as_is_setting(options, table.get))), strict=False)
        family = choose_family(options, y)
        request = Request(
            {"y": y}, read_settings(options, table.get, set(), family, y), family, columns.roles
        )
        return request, request.estimator(strategy=strategy)._fit_partitions(folder)


class Folder:
    def __init__(self, options: Options, client: Any) -> None:
        self._reader, self._client = _Reader(options, options.data.absolute()), client
        self.paths = list_parts(self._reader.folder)
        first = next((batch for path in self.paths for batch in self._reader.batches(path)), None)
        if first is None:
            raise InputError(f"{options.data} has no rows.")
        self.first = *first[:2], first[2].head(FIRST_ROWS)
        self.outcome_names = first[1].roles.y

    def first_rows(self) -> Batch:
        frames, (table, columns, _) = list[pl.DataFrame](), self.first
        with quiet():  # The files are read again, and their messages come then.
            for *_, frame in (batch for path in self.paths for batch in self._reader.batches(path)):
                frames.append(frame.head(FIRST_ROWS - sum(map(len, frames))))
                if sum(map(len, frames)) == FIRST_ROWS:
                    break
        if any(
            frame.schema != frames[0].schema for frame in frames
        ):  # Categories have no common type with numbers.
            frames = [frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String}) for frame in frames]
        return _batch(table, columns, pl.concat(frames, how="diagonal_relaxed"), complete=False)

    def reduce(
        self, about: str, of_batch: Callable[[Batch], _T | None], add: Callable[[_T, _T], _T]
    ) -> _T | None:
        total = None
        report_progress(f"{about}: files", 0, len(self.paths))
        for done, result in enumerate(self._each(of_batch, add), start=1):
            total = sum_of(add, total, result)
            report_progress(f"{about}: files", done, len(self.paths))
        return total

    def labels(self, tasks: tuple[Label, ...]) -> Sequence[Label]:
        return as_integers(pl.Series(tasks, dtype=pl.String)).to_list()

    def _each(
        self, of_batch: Callable[[Batch], _T | None], add: Callable[[_T, _T], _T]
    ) -> Iterator[_T | None]:
        """Yield the files' results in the files' order, so that no sum depends on which worker is faster."""
        reduce = partial(self._reader.reduce, of_batch=of_batch, add=add)
        if not self._client:
            yield from map(reduce, self.paths)
            return
        try:
            # Dask repeats lost work, and releases a result once its future has left the queue.
            futures = deque(self._client.submit(with_warnings, reduce, p, pure=False) for p in self.paths)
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


@dataclass(frozen=True)
class _Reader:
    options: Options
    folder: Path

    def batches(self, path: Path) -> Iterator[tuple[PartTable, Columns, pl.DataFrame]]:
        with suppress(NoRows):
            table = PartTable(
                self.folder, path, self.options.decimal, self.options.na or (), self.options.encoding
            )
            columns = Columns.of(self.options, table)
            for frame in table.batches(columns.kinds):
                yield table, columns, columns.typed(frame)

    def reduce(
        self, path: Path, of_batch: Callable[[Batch], _T | None], add: Callable[[_T, _T], _T]
    ) -> _T | None:
        total = None
        for table, columns, frame in self.batches(path):
            total = sum_of(add, total, of_batch(_batch(table, columns, frame)))
        return total


def _batch(table: PartTable, columns: Columns, frame: pl.DataFrame, complete: bool = True) -> Batch:
    """Return rows by their roles. If they must be `complete`, an empty weight or offset is refused."""
    roles = columns.roles
    labels = (_coded(frame[name]) if name else None for name in (roles.task, roles.groups))
    numbers = (frame[name] if name else None for name in (roles.weight, roles.offset))
    numbers = (table.require(own) if complete and own is not None else own for own in numbers)
    return Batch(str(table.path), columns.X(frame), frame[roles.y[0]], *labels, *numbers)


def _coded(labels: pl.Series) -> Coded:
    """Do as `factorise` does, without a Python object for each row."""
    distinct = factorise(labels.drop_nulls().unique().to_numpy())[0]
    codes = labels.cast(pl.Enum(list(map(str, distinct)))).to_physical().cast(pl.Int64).fill_null(-1)
    return distinct, np.asarray(codes)


@contextmanager
def _connect(address: str) -> Iterator[Any]:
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
