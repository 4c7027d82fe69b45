"""The data as every part sees it: validated, standardised and immutable."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix

_T = TypeVar("_T")


class _Memo:
    """Values computed once, even under threads. A copy in another process starts empty."""

    def __init__(self) -> None:
        self.values: dict[Hashable, Any] = {}
        self.locks: dict[Hashable, threading.Lock] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Memo, ()


@dataclass(frozen=True, eq=False)
class Tasks:
    """Observations of several tasks, sorted by task and then by the first column of y.

    Observations point to their rows of X, so folds and outcomes share one X and never copy it.
    """

    X: Matrix
    """Rows × features: a contiguous array in either order, or a sparse CSR array."""
    rows: Ints
    """Each observation's row of X."""
    bounds: Ints
    """Task t owns the observations `bounds[t]:bounds[t + 1]`, which may be none in a fold."""
    y: Floats
    """Observations × columns, in the form that the loss takes."""
    weight: Floats
    """Positive. A weight of 2 counts as two rows."""
    offset: Floats
    """Outputs × observations, added to the linear predictor."""
    groups: Ints
    """Feature group g owns the columns `groups[g]:groups[g + 1]`. Groups that overlap have copies."""
    whole: "Tasks | None" = None
    """What this is a subset of, so that a fold's sums can be the whole's less the rest."""
    kept: Bools | None = None
    """Which observations of `whole` are in this subset."""
    _memo: _Memo = field(default_factory=_Memo, init=False, repr=False)

    @property
    def n_tasks(self) -> int:
        return len(self.bounds) - 1

    @property
    def n_features(self) -> int:
        return int(self.X.shape[1])

    @property
    def n_outputs(self) -> int:
        """Linear predictors per observation: one, or one per class."""
        return len(self.offset)

    @cached_property
    def task(self) -> Ints:
        """Each observation's task."""
        return np.repeat(np.arange(self.n_tasks), np.diff(self.bounds))

    @cached_property
    def sizes(self) -> Floats:
        """Each task's total weight."""
        return self.sum_by_task(self.weight)

    @cached_property
    def key(self) -> bytes:
        """Tells the subsets of one whole apart, in any process."""
        return b"" if self.kept is None else hashlib.sha256(np.packbits(self.kept).data).digest()

    def sum_by_task(self, values: Floats) -> Floats:
        """Each task's sum of one number per observation."""
        return np.bincount(self.task, values, self.n_tasks).astype(np.float64)

    def span(self, task: int) -> slice:
        """The observations of one task."""
        return slice(self.bounds[task], self.bounds[task + 1])

    def subset(self, kept: Bools) -> "Tasks":
        """The observations in a mask. Tasks keep their numbers."""
        return replace(
            self,
            rows=self.rows[kept],
            bounds=np.concatenate([[0], np.cumsum(kept)])[self.bounds],
            y=self.y[kept],
            weight=self.weight[kept],
            offset=np.ascontiguousarray(self.offset[:, kept]),
            whole=self,
            kept=kept,
        )

    def memo(self, key: Hashable, compute: Callable[[], _T]) -> _T:
        """`compute()`, kept with this data: for what many problems share, such as Gram matrices."""
        if key not in self._memo.values:
            with self._memo.locks.setdefault(key, threading.Lock()):
                if key not in self._memo.values:
                    self._memo.values[key] = compute()
        return cast(_T, self._memo.values[key])
