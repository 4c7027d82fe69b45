"""The covariance of the features within tasks, by which the distance between two models is measured."""

from functools import cached_property

import numpy as np
from scipy import sparse

from kinlasso.plugin import (
    Floats,
    Ints,
    Job,
    Matrix,
    Path,
    Tasks,
    dense,
    information,
    linear_predictors,
    losses,
    traits,
)

MOST_GRAM = 1500
"""Σ is formed whole up to this many features, or if it is smaller than X. Otherwise a column at a time."""
_CELLS, _TINY = 2**18, 1e-300


class Covariance:
    """Σ of some features, weighted by the loss's curvature at a model and shrunk toward its diagonal.

    The shrinkage is of Ledoit and Wolf's kind: the sampling variance of the entries off the diagonal, over
    their sum of squares. Without it, as many features as rows would seem to imitate any model exactly.
    """

    def __init__(self, job: Job, data: Tasks, model: Path, features: Ints) -> None:
        self._X = X = data.X if len(features) == data.n_features else data.X[:, features]
        weight = curvature(job, data, model) / (data.sizes[job.targets].sum() or 1)
        self._mass, self._by_row = data.sum_by_task(weight), np.bincount(data.rows, weight, X.shape[0])
        cells = weight / self._mass[data.task].clip(_TINY), (data.task, data.rows)
        centred = job.setup.fit_intercept or traits(job.setup.loss).has_baseline
        self.means: Floats = centred * dense(sparse.csr_array(cells, (data.n_tasks, X.shape[0])) @ X)
        """The weighted mean of each feature in each task."""

        squares = (
            self._by_row @ X.power(2) if sparse.issparse(X) else np.einsum("i,ij,ij->j", self._by_row, X, X)
        )
        variance = squares - self._mass @ self.means**2
        self.diagonal: Floats = np.where(variance > 1e-12 * squares, variance, 0)
        norms = X.power(2).sum(axis=1) if sparse.issparse(X) else np.vecdot(X, X)
        traces = data.sum_by_task(weight * norms[data.rows]) - self._mass * np.vecdot(self.means, self.means)
        self.shares: Floats = traces.clip(0) / traces.clip(0).sum().clip(_TINY)
        """Each task's share of Σ."""

        self._gram = self._whole() if len(features) ** 2 <= max(MOST_GRAM**2, X.size) else None
        some = np.unique(np.linspace(0, len(features) - 1, 128).astype(np.intp))
        own, rows = self.diagonal[some], weight.sum() ** 2 / (weight**2 / data.weight).sum().clip(_TINY)
        noise = own @ (self.diagonal.sum() - own) / max(rows - np.count_nonzero(self._mass), 1)
        signal = np.square(self._sample_rows(some)).sum() - own @ own
        self._shrinkage = noise / signal if signal > noise else 1.0

    def times(self, coef: Floats) -> Floats:
        """Multiply rows of coefficients by Σ."""
        return (1 - self._shrinkage) * self._sample_times(coef) + self._shrinkage * coef * self.diagonal

    def column(self, j: int) -> Floats:
        """Return one column of Σ."""
        column: Floats = (1 - self._shrinkage) * self._sample_rows(np.array([j]))[0]
        column[j] = self.diagonal[j]
        return column

    def _sample_rows(self, some: Ints) -> Floats:
        if self._gram is not None:
            return self._gram[some]
        between = (self.means.T[some] * self._mass) @ self.means
        if not sparse.issparse(self._X):
            return np.asarray((self._X[:, some].T * self._by_row) @ self._X - between)
        by_column, columns = self._transposed, np.zeros((self._X.shape[0], len(some)))
        for place, entries in enumerate(map(slice, by_column.indptr[some], by_column.indptr[some + 1])):
            columns[by_column.indices[entries], place] = by_column.data[entries]
        return np.asarray((by_column @ (columns * self._by_row[:, None])).T - between)

    @cached_property
    def _transposed(self) -> Matrix:
        return self._X.T.tocsr()

    def _sample_times(self, coef: Floats) -> Floats:
        if self._gram is not None:
            return coef @ self._gram
        between = (coef @ self.means.T * self._mass) @ self.means
        return np.asarray(((self._X @ coef.T).T * self._by_row) @ self._X - between)

    def _whole(self) -> Floats:
        gram, step = -self.means.T * self._mass @ self.means, max(_CELLS // len(self.diagonal), 256)
        for first in range(0, self._X.shape[0], step):
            part = self._X[first : first + step] * np.sqrt(self._by_row[first : first + step, None])
            gram += part.T @ part
        return np.asarray(gram)


def curvature(job: Job, data: Tasks, model: Path) -> Floats:
    """Return the loss's weighted curvature in each observation. A source's rows get the targets' mean."""
    loss, eta = job.setup.loss, linear_predictors(data, model, job.targets)[0]
    found = information(loss, data, losses(loss, data, eta))
    is_target, lends = np.isin(data.task, job.targets), np.isin(data.task, job.pool)
    typical = (found[is_target].sum() / (data.weight[is_target].sum() or 1) or 1.0) * data.weight
    # The floor keeps the mean of a task whose rows all lie in a flat part of the loss.
    return np.where(is_target, np.maximum(found, typical / 100), typical * lends)
