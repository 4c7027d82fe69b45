"""A Dask frame, which `fit` reduces partition by partition, and other functions gather into memory."""

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from kinlasso._errors import InputError, nearest, warn, with_warnings
from kinlasso._input.labels import Label, as_vector, factorise
from kinlasso._input.task_order import Declared
from kinlasso._summaries.batches import FIRST_ROWS, Batch, sum_of

_T = TypeVar("_T")
_Answer = tuple[_T | None, dict[str, Warning]]
_BRANCHES = 8


def is_dask_frame(X: Any) -> bool:
    return _has_partitions(X) and X.ndim == 2


def _is_dask(given: Any) -> bool:
    return hasattr(type(given), "to_delayed")


def _has_partitions(given: Any) -> bool:
    """Tell a Dask frame or series from a Dask array, and from all else."""
    return _is_dask(given) and hasattr(type(given), "map_partitions")


def gathered(X: Any, *columns: Any) -> tuple[Any, ...]:
    """Return X and the other arguments about its rows, with those of Dask brought into memory.

    They are computed once and together, since a frame's rows can come in another order each time. Beside a
    Dask frame, the name of a column stands for that column, which then leaves X.
    """
    given = [X, *columns]
    if not (lazy := {k: one for k, one in enumerate(given) if _is_dask(one)}):
        return tuple(given)
    # Unoptimised, a frame and its series share their tasks.
    parts = {k: one.to_delayed(optimize_graph=False) for k, one in lazy.items() if _has_partitions(one)}
    for k, one in importlib.import_module("dask").compute(lazy | parts)[0].items():
        given[k] = importlib.import_module("pandas").concat(one) if k in parts else one
    if not is_dask_frame(X):
        return tuple(given)
    frame, *others = given
    names = {one for one in others if isinstance(one, str) and one in frame.columns}
    others = [frame[one] if isinstance(one, str) and one in names else one for one in others]
    return frame.drop(columns=list(names)), *others


class DaskFrame:
    def __init__(self, X: Any, **roles: Any) -> None:
        """Take y and the other arguments of `fit`, each as a Dask series or as the name of a column of X."""
        self._frame, self._columns, self._series = X, dict[str, str](), dict[str, Any]()
        for role, given in roles.items():
            if isinstance(given, str):
                if given not in X.columns:
                    raise InputError(f"X has no column {given!r} for {role}.{nearest(given, X.columns)}")
                self._columns[role] = given
            elif _has_partitions(given) and given.ndim == 1:
                if given.npartitions != X.npartitions:
                    raise InputError(f"X has {X.npartitions} partitions, but {role} has {given.npartitions}.")
                self._series[role] = given
            elif given is not None or role == "y":
                raise InputError(f"X is a Dask frame, so {role} must be a Dask series or a column's name.")
        name = getattr(roles["y"], "name", roles["y"])
        self.outcome_names: tuple[str, ...] = (name,) if isinstance(name, str) else ()
        self._told = set[str]()
        task = X[self._columns["task"]] if "task" in self._columns else self._series.get("task")
        is_known = task is not None and getattr(task.dtype, "ordered", False) and task.cat.known
        self.task_order = Declared(task.dtype.categories if task is not None and is_known else ())

    def first_rows(self) -> Batch:
        pandas, dask = map(importlib.import_module, ("pandas", "dask"))
        heads: list[Any] = []
        for own in zip(*self._delayed(), strict=True):
            heads.append(dask.compute(*(one.head(FIRST_ROWS) for one in own)))
            if sum(len(frame) for frame, *_ in heads) >= FIRST_ROWS:
                break
        whole = (pandas.concat(parts).head(FIRST_ROWS) for parts in zip(*heads, strict=True))
        return _reduced(lambda batch: batch, self._columns, tuple(self._series), 0, *whole)

    def reduce(
        self, about: str, of_batch: Callable[[Batch], _T | None], add: Callable[[_T, _T], _T]
    ) -> _T | None:
        from dask.delayed import delayed

        frames, *series = self._delayed()
        of_partition = partial(with_warnings, _reduced, of_batch, self._columns, tuple(self._series))
        reduced = delayed(of_partition, pure=False)
        level = [reduced(number, *own) for number, own in enumerate(zip(frames, *series, strict=True))]
        while len(level) > 1:
            starts = range(0, len(level), _BRANCHES)
            level = [delayed(partial(_added, add))(*level[k : k + _BRANCHES]) for k in starts]
        answer: _Answer[_T] = level[0].compute()
        total, messages = answer
        for text, message in messages.items():
            if text not in self._told:  # Each pass gives the same warnings.
                self._told.add(text)
                warn(message)
        return total

    def labels(self, tasks: tuple[Label, ...]) -> Sequence[Label]:
        return tasks

    def _delayed(self) -> list[Any]:
        # Unoptimised, the frame and its series share their tasks and partitions. Joining them could shuffle.
        return [
            one.to_delayed(optimize_graph=not self._series) for one in (self._frame, *self._series.values())
        ]


def _added(add: Callable[[_T, _T], _T], *answers: _Answer[_T]) -> _Answer[_T]:
    messages = {text: message for _, own in answers for text, message in own.items()}
    return sum_of(add, (result for result, _ in answers)), messages


def _reduced(
    of_batch: Callable[[Batch], _T],
    columns: dict[str, str],
    roles: tuple[str, ...],
    number: int,
    frame: Any,
    *series: Any,
) -> _T:
    given = dict(zip(roles, series, strict=True))
    for role, values in given.items():
        if not values.index.equals(frame.index):
            raise InputError(
                f"In partition {number}, X and {role} have different rows. Take both from one frame."
            )
    given |= {role: frame[name] for role, name in columns.items()}
    for role in given.keys() & {"task", "groups"}:
        given[role] = factorise(as_vector(given[role], role, len(frame)))
    return of_batch(Batch(f"partition {number}", frame.drop(columns=list({*columns.values()})), **given))
