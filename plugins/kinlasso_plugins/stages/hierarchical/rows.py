"""A weighted least-squares problem of several tasks, reduced to few rows with independent errors.

Within a task, rows are centred and then rotated by the eigenvectors of X·diag(e)·Xᵀ. A task keeps at most
min(rows, features) of them, and the task's own effects v ~ N(0, b·diag(e)) add b times an eigenvalue to each
one's variance and nothing to their covariances. So the variances can change without a new factorisation.

Tasks of one size are stacked in batches, so that many small tasks cost no more than their arithmetic.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Ints, Matrix, Tasks

BATCH_CELLS = 2**16
"""The most cells of X in a batch of several tasks, which then fits the processor's cache."""


class Batch(NamedTuple):
    """Tasks with equally many observations."""

    tasks: Ints
    """Their places among the tasks that are fitted."""
    observations: Ints
    """Tasks × rows."""
    X: Matrix
    """Tasks × rows × features, or the sparse rows of one task that has more rows than features."""

    def predictor(self, coef: Floats) -> Floats:
        """Return X·w as outputs × tasks × rows, for all fitted tasks' coefficients."""
        if sparse.issparse(self.X):
            return np.asarray(self.X @ coef[self.tasks[0]].T).T[:, None]
        return np.asarray(self.X @ coef[self.tasks].mT).transpose(2, 0, 1)


def batches(data: Tasks, tasks: Ints, X: Matrix) -> Iterator[Batch]:
    """Gather some tasks' rows of X, which holds the usable columns of `data.X`."""
    counts, p = np.diff(data.bounds)[tasks], X.shape[1]
    for count in np.unique(counts):
        equal, stays_sparse = np.flatnonzero(counts == count), sparse.issparse(X) and count > p
        most = 1 if stays_sparse else max(BATCH_CELLS // (count * p), 1)
        for places in np.split(equal, range(most, len(equal), most)):
            observations = data.bounds[tasks[places], None] + np.arange(count)
            own = X[data.rows[observations.ravel()]]
            if not stays_sparse:
                own = (own.toarray() if sparse.issparse(own) else own).reshape(len(places), count, p)
            yield Batch(places, observations, own)


class Reduced(NamedTuple):
    """The rotated rows of all tasks, one batch after another, and then each task's mean row."""

    X: Floats
    y: Floats
    task: Ints
    """The task of each rotated row. The mean rows, if there are intercepts, are the rest."""
    eigenvalues: Floats
    residual: Floats
    """Each task's sum of squares that no coefficients can explain."""
    mass: Floats
    """Each task's total weight."""
    blocks: list[tuple[Ints, slice]]
    """The tasks of each batch and their rows, of which they have equally many."""

    def stacked(self, *arrays: Floats) -> Iterator[tuple[Ints, list[Floats]]]:
        """Yield each batch's tasks, and its part of some matrices as tasks × rows × columns."""
        for tasks, span in self.blocks:
            shape = len(tasks), (span.stop - span.start) // len(tasks)
            yield tasks, [array[span].reshape(*shape, array.shape[1]) for array in arrays]


class Scatter:
    """A batch's weighted rows about their tasks' means, as Gram matrices if those are smaller."""

    def __init__(self, batch: Batch, y: Floats, weight: Floats, centred: bool) -> None:
        X, y, weight = batch.X, y[batch.observations], weight[batch.observations]
        self.tasks, self.mass, root = batch.tasks, weight.sum(axis=1), np.sqrt(weight)
        share = weight * (centred / self.mass[:, None])
        self.mean_y = np.vecdot(share, y)
        self._y, self._tall = root * (y - self.mean_y[:, None]), X.shape[-2] > X.shape[-1]
        self.squares = np.vecdot(self._y, self._y)
        if sparse.issparse(X):
            gram, self.mean_x = (X.T @ (X * weight.T)).toarray(), share @ X
            self._X, self._y = (gram - self.mass * self.mean_x.T * self.mean_x)[None], (root * self._y) @ X
            self._rounding = gram.diagonal()[None]
            return
        self.mean_x = (share[:, None] @ X)[:, 0]
        self._X = X - self.mean_x[:, None]
        self._X *= root[..., None]
        self._rounding = 1e-8 * self.mass[:, None] * self.mean_x**2
        if self._tall:
            self._X, self._y = self._X.mT @ self._X, (self._y[:, None] @ self._X)[:, 0]

    def rotated(self, relevance: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the rotated X and y, and the eigenvalues, for the tasks' effects' relative variances.

        A task of lower rank than others in its batch has rows of zeros, which change no posterior.
        """
        root = np.sqrt(relevance)
        scaled = self._X * root
        values, axes = np.linalg.eigh(scaled * root[:, None] if self._tall else scaled @ scaled.mT)
        kept = values > np.maximum(1e-11 * values[:, -1], 1e-14 * self._rounding @ relevance)[:, None]
        first = np.count_nonzero(~kept.any(axis=0))  # The eigenvalues rise.
        values, axes = (values * kept)[:, first:], (axes.mT * kept[..., None])[:, first:]
        if not self._tall:
            return axes @ self._X, np.vecdot(axes, self._y[:, None]), values
        lengths = np.sqrt(values)
        y = np.vecdot(axes, (root * self._y)[:, None]) / np.where(values > 0, lengths, 1)
        return lengths[..., None] * axes / root, y, values


def reduce(scatters: list[Scatter], relevance: Floats, intercepts: bool) -> Reduced:
    """Rotate the rows of every task, and stack them."""
    X, y, values = zip(*(scatter.rotated(relevance) for scatter in scatters), strict=True)
    tasks = [scatter.tasks for scatter in scatters]
    order, ends = np.argsort(np.concatenate(tasks)), np.cumsum([0, *(own.size for own in y)]).tolist()
    parts = zip(*((one.mean_x, one.mean_y, one.squares, one.mass) for one in scatters), strict=True)
    mean_x, mean_y, squares, mass = (np.concatenate(part)[order] for part in parts)
    task = np.concatenate([own.repeat(rows.shape[1]) for own, rows in zip(tasks, y, strict=True)])
    rotated, means = np.concatenate(y, axis=None), slice(None if intercepts else 0)
    return Reduced(
        np.concatenate([*(own.reshape(-1, len(relevance)) for own in X), mean_x[means]]),
        np.concatenate([rotated, mean_y[means]]),
        task,
        np.concatenate(values, axis=None),
        np.maximum(squares - np.bincount(task, rotated**2, len(order)), 0),
        mass,
        list(zip(tasks, map(slice, ends[:-1], ends[1:]), strict=True)),
    )
