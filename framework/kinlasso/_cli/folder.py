"""`kinlasso fit FOLDER`: the files are reduced one by one, here or on the workers of a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from kinlasso._cli.cluster import connect, map_on
from kinlasso._cli.columns import Columns
from kinlasso._cli.messages import say
from kinlasso._cli.options import Options, as_is_setting
from kinlasso._cli.outcome import choose_family
from kinlasso._cli.request import Request
from kinlasso._errors import InputError, quiet
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._input.labels import Label, factorise
from kinlasso._input.outcomes import family_for
from kinlasso._input.suspects.screening import AsIs
from kinlasso._input.tables.folder import PartTable, list_parts
from kinlasso._input.tables.table import NoRows, as_integers
from kinlasso._search.progress import report_progress
from kinlasso._summaries.batches import FIRST_ROWS, Batch, Coded, sum_of
from kinlasso._summaries.partitions import distinct_outcomes

_T = TypeVar("_T")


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
    with connect(scheduler) if scheduler else nullcontext() as client:
        folder = Folder(options, client)
        table, columns, frame = folder.first
        if len(columns.roles.y) > 1:
            raise InputError("A folder takes one --y.")
        if len(folder.paths) > 1 and not options.task:
            say("The files are fitted as one task. --task-from file makes each file a task.")
        y = frame[columns.roles.y[0]]
        # A few rows can prove that y has many numbers, but not that it has two classes.
        has_many = y.dtype.is_numeric() and y.filter(y >= 0).n_unique() > 3
        if options.family in (None, "binomial") and not has_many:
            y = pl.Series(distinct_outcomes(folder, AsIs.of(as_is_setting(options, table.get))), strict=False)
        family = choose_family(options, y)
        request = Request.of(options, family, family_for(family, y).has_classes, columns.roles, table.get)
        return request, request.estimator(strategy=strategy)._fit_partitions(folder)


class _Rows(NamedTuple):
    """Some rows of one file."""

    table: PartTable
    columns: Columns
    frame: pl.DataFrame

    def batch(self, complete: bool = True) -> Batch:
        """Return the rows by their roles. If `complete`, an empty weight or offset is refused."""
        table, roles, frame = self.table, self.columns.roles, self.frame
        labels = (_coded(frame[name]) if name else None for name in (roles.task, roles.groups))
        numbers = (frame[name] if name else None for name in (roles.weight, roles.offset))
        numbers = (table.require(own) if complete and own is not None else own for own in numbers)
        return Batch(str(table.path), self.columns.X(frame), frame[roles.y[0]], *labels, *numbers)


class Folder:
    """A folder's files as `Partitions`. If there is a Dask client, its workers read them."""

    def __init__(self, options: Options, client: Any) -> None:
        self._read = partial(_read, options, options.data.absolute())
        self._map = partial(map_on, client) if client else map
        self.paths = list_parts(options.data.absolute())
        if (first := next(self._all_rows(), None)) is None:
            raise InputError(f"{options.data} has no rows.")
        self.first = first._replace(frame=first.frame.head(FIRST_ROWS))
        self.outcome_names = first.columns.roles.y
        self.task_order = first.columns.task_order(first.table)

    def first_rows(self) -> Batch:
        frames: list[pl.DataFrame] = []
        with quiet():  # The files are read again, and their messages come then.
            for rows in self._all_rows():
                frames.append(rows.frame.head(FIRST_ROWS - sum(map(len, frames))))
                if sum(map(len, frames)) == FIRST_ROWS:
                    break
        # Categories have no common type with numbers.
        if any(frame.schema != frames[0].schema for frame in frames):
            frames = [frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String}) for frame in frames]
        return self.first._replace(frame=pl.concat(frames, how="diagonal_relaxed")).batch(complete=False)

    def reduce(
        self, about: str, of_batch: Callable[[Batch], _T | None], add: Callable[[_T, _T], _T]
    ) -> _T | None:
        total, of_file = None, partial(_reduce_file, self._read, of_batch, add)
        report_progress(f"{about}: files", 0, len(self.paths))
        for done, result in enumerate(self._map(of_file, self.paths), start=1):
            total = sum_of(add, [total, result])
            report_progress(f"{about}: files", done, len(self.paths))
        return total

    def labels(self, tasks: tuple[Label, ...]) -> Sequence[Label]:
        return as_integers(pl.Series(tasks, dtype=pl.String)).to_list()

    def _all_rows(self) -> Iterator[_Rows]:
        return (rows for path in self.paths for rows in self._read(path))


def _read(options: Options, folder: Path, path: Path) -> Iterator[_Rows]:
    with suppress(NoRows):
        table = PartTable(folder, path, **options.how)
        columns = Columns.of(options, table)
        for frame in table.batches(columns.kinds):
            yield _Rows(table, columns, columns.typed(frame))


def _reduce_file(read: Any, of_batch: Any, add: Any, path: Path) -> Any:
    return sum_of(add, (of_batch(rows.batch()) for rows in read(path)))


def _coded(labels: pl.Series) -> Coded:
    """Do as `factorise` does, without a Python object for each row."""
    distinct = factorise(labels.drop_nulls().unique().to_numpy())[0]
    codes = labels.cast(pl.Enum(list(map(str, distinct)))).to_physical().cast(pl.Int64).fill_null(-1)
    return distinct, np.asarray(codes)
