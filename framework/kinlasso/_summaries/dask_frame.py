"""A Dask frame as partitions. Dask's current scheduler reduces them where they are."""

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from kinlasso._errors import InputError, nearest
from kinlasso._input.labels import Label, as_vector, factorise
from kinlasso._summaries.parts import FIRST_ROWS, Part, sum_of

_T = TypeVar("_T")
_BRANCHES = 8


def is_dask_frame(X: Any) -> bool:
    return hasattr(type(X), "to_delayed") and hasattr(X, "columns")


class DaskFrame:
    def __init__(self, X: Any, **roles: Any) -> None:
        """Take y and the other arguments of `fit`, each as a Dask series or as the name of a column of X."""
        self._frame, self._columns, self._series = X, dict[str, str](), dict[str, Any]()
        for role, given in roles.items():
            if isinstance(given, str):
                if given not in X.columns:
                    raise InputError(f"X has no column {given!r} for {role}.{nearest(given, X.columns)}")
                self._columns[role] = given
            elif hasattr(given, "to_delayed") and hasattr(given, "name") and given.ndim == 1:
                if given.npartitions != X.npartitions:
                    raise InputError(f"X has {X.npartitions} partitions, but {role} has {given.npartitions}.")
                self._series[role] = given
            elif given is not None or role == "y":
                raise InputError(f"X is a Dask frame, so {role} must be a Dask series or a column's name.")
        name = getattr(roles["y"], "name", roles["y"])
        self.outcome_names: tuple[str, ...] = (name,) if isinstance(name, str) else ()

    def first_rows(self) -> Part:
        pandas, dask = map(importlib.import_module, ("pandas", "dask"))
        heads: list[Any] = []
        for own in zip(*self._delayed(), strict=True):
            heads.append(dask.compute(*(one.head(FIRST_ROWS) for one in own)))
            if sum(len(frame) for frame, *_ in heads) >= FIRST_ROWS:
                break
        whole = (pandas.concat(parts).head(FIRST_ROWS) for parts in zip(*heads, strict=True))
        return _reduced(lambda part: part, self._columns, tuple(self._series), 0, *whole)

    def reduce(
        self, about: str, of_part: Callable[[Part], _T | None], add: Callable[[_T, _T], _T]
    ) -> _T | None:
        from dask.delayed import delayed

        frames, *series = self._delayed()
        reduced = delayed(partial(_reduced, of_part, self._columns, tuple(self._series)), pure=False)
        level = [reduced(number, *own) for number, own in enumerate(zip(frames, *series, strict=True))]
        while len(level) > 1:
            starts = range(0, len(level), _BRANCHES)
            level = [delayed(partial(sum_of, add))(*level[k : k + _BRANCHES]) for k in starts]
        return level[0].compute()  # type: ignore[no-any-return]

    def labels(self, tasks: tuple[Label, ...]) -> Sequence[Label]:
        return tasks

    def _delayed(self) -> list[Any]:
        # Unoptimised, the frame and its series share their tasks and partitions. Joining them could shuffle.
        return [
            one.to_delayed(optimize_graph=not self._series) for one in (self._frame, *self._series.values())
        ]


def _reduced(
    of_part: Callable[[Part], _T],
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
    return of_part(Part(f"partition {number}", frame.drop(columns=list({*columns.values()})), **given))
