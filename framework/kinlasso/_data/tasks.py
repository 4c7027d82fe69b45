"""The data as every plugin sees it: validated, standardised and immutable."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints, Label, Matrix, dense
from kinlasso._data.cache import Cache

_T = TypeVar("_T")


@dataclass(frozen=True, eq=False)
class Tasks:
    """The observations of several tasks, sorted by task and then by the first column of y.

    Observations point to their rows of X, so folds and outcomes share one X and never copy it. The
    features of task t are `X[rows[span(t)]]`, and its outcomes are `y[span(t)]`.

    Parameters
    ----------
    X : array or sparse CSR array of shape (rows, features)
        The standardised features of all tasks and folds.
    rows : array of shape (observations,)
        Each observation's row of X.
    bounds : array of shape (tasks + 1,)
        Task t owns the observations `bounds[t]:bounds[t + 1]`, which may be none in a fold.
    y : array of shape (observations, columns)
        The outcomes, in the form that the loss takes.
    weight : array of shape (observations,)
        Positive weights. A weight of 2 counts as two rows.
    offset : array of shape (outputs, observations)
        A known term that is added to the linear predictor.
    groups : array of shape (groups + 1,)
        Feature group g owns the columns `groups[g]:groups[g + 1]`. Groups that overlap have copies.
    whole, kept : Tasks and array of bool, optional
        The data of which this is a subset, and which of its observations are in it.
    for_tuning : bool
        Whether these are a fold's training rows. Fits to them only rank candidates, and may be rougher.
    labels, group_names : tuple, optional
        The user's names of the tasks and of the feature groups. A fit always gives them.
    ordered : bool, default False
        Whether the order of the tasks has a meaning: the user declared it, or the labels' numbers give it.
    own_scales : bool, default False
        Whether each task's y has been divided by its own deviation, so that their levels do not compare.
    """

    X: Matrix
    rows: Ints
    bounds: Ints
    y: Floats
    weight: Floats
    offset: Floats
    groups: Ints
    whole: "Tasks | None" = None
    kept: Bools | None = None
    for_tuning: bool = field(default=False, kw_only=True)
    labels: tuple[Label, ...] = field(default=(), kw_only=True)
    group_names: tuple[str, ...] = field(default=(), kw_only=True)
    ordered: bool = field(default=False, kw_only=True)
    own_scales: bool = field(default=False, kw_only=True)
    _cache: Cache = field(default_factory=Cache, init=False, repr=False)

    @property
    def n_tasks(self) -> int:
        """The number of tasks, those without observations included."""
        return len(self.bounds) - 1

    @property
    def n_features(self) -> int:
        """The number of columns of X."""
        return int(self.X.shape[1])

    @property
    def n_outputs(self) -> int:
        """The number of linear predictors of an observation: one, or one for each class."""
        return len(self.offset)

    @cached_property
    def task(self) -> Ints:
        """The task of each observation."""
        return np.repeat(np.arange(self.n_tasks), np.diff(self.bounds))

    @cached_property
    def sizes(self) -> Floats:
        """The total weight of each task."""
        return self.sum_by_task(self.weight)

    @cached_property
    def descriptors(self) -> Bools:
        """Which features describe the tasks: each is constant within every task, and differs between some.

        A fold has those of the whole data.
        """
        if self.whole is not None:
            return self.whole.descriptors
        filled = np.flatnonzero(np.diff(self.bounds))
        first, last = self.rows[self.bounds[filled]], self.rows[self.bounds[filled + 1] - 1]
        # Two rows of each task rule out nearly all features, so few columns are read whole.
        found = _differ(self.X, first[1:], first[:-1]) & ~_differ(self.X, first, last)
        if found.any():
            found[found] = ~_differ(self.X[:, found], self.rows, self.rows[self.bounds[self.task]])
        return found

    @cached_property
    def descriptions(self) -> Floats:
        """Each task's standardised values of the `descriptors`, even in a fold where it has no rows."""
        if self.whole is not None:
            return self.whole.descriptions
        values = self._averaging() @ self.X[:, self.descriptors]
        return dense(values)

    @cached_property
    def key(self) -> bytes:
        """A digest that tells the subsets of one whole apart, in any process."""
        return b"" if self.kept is None else hashlib.sha256(np.packbits(self.kept).data).digest()

    def sum_by_task(self, values: Floats) -> Floats:
        """Sum one number for each observation within the tasks, without multiplying by the weights."""
        return np.bincount(self.task, values, self.n_tasks).astype(np.float64)

    def span(self, task: int) -> slice:
        """Locate the observations of one task in `rows`, `y` and `weight`."""
        return slice(self.bounds[task], self.bounds[task + 1])

    def subset(self, kept: Bools) -> "Tasks":
        """Take the observations of a mask, on the same X. Tasks keep their numbers."""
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

    def variances(self) -> tuple[Floats, Floats]:
        """Return each feature's weighted variance about the tasks' own means, and about the overall mean."""
        X, share = self.X, self.sizes / self.sizes.sum()
        averaging = self._averaging()
        means, by_row = averaging @ X, share @ averaging
        squares = by_row @ X.power(2) if sparse.issparse(X) else np.einsum("i,ij,ij->j", by_row, X, X)
        return squares - share @ (means * means), squares - (share @ means) ** 2

    def spreads(self) -> Floats:
        """Return the root of each task's mean variance over the features. Standardised data is near 1."""
        X, means = self.X, self._averaging() @ self.X
        squares = self._averaging() @ (X.power(2).sum(axis=1) if sparse.issparse(X) else np.vecdot(X, X))
        variance = squares - (means * means).sum(axis=1)
        return np.sqrt(np.where(variance > 1e-14 * squares, variance, 0) / self.n_features)

    def _averaging(self) -> Matrix:
        """Return the matrix, tasks × rows of X, that takes each task's weighted mean."""
        shares = self.weight / self.sizes[self.task]
        return sparse.csr_array((shares, (self.task, self.rows)), (self.n_tasks, self.X.shape[0]))

    def cached(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Return `function(self, *arguments)`, computed once for each value of the arguments.

        It serves what many problems share, such as the Gram matrices of a fold. The function is a module's,
        and its result must not be changed. Numbers, arrays, tuples, mappings and frozen dataclasses count by
        value, and all else by identity.
        """
        return self._cache.get((function, arguments), lambda: function(self, *arguments))


def _differ(X: Matrix, some: Ints, others: Ints) -> Bools:
    """Mark the columns in which any of some rows differs from its partner among the others."""
    return np.asarray((X[some] != X[others]).sum(axis=0) > 0)
