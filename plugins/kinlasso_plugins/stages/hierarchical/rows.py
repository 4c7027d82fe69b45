"""A weighted least-squares problem of several tasks, reduced to few rows with independent errors.

Within a task, rows are centred and then rotated by the eigenvectors of X·diag(e)·Xᵀ. A task keeps at most
min(rows, features) of them, and the task's own effects v ~ N(0, b·diag(e)) add b times an eigenvalue to each
one's variance and nothing to their covariances. So the variances can change without a new factorisation.

Tasks of one size are stacked in batches, so that many small tasks cost no more than their arithmetic.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Ints, Matrix, Tasks, dense

BATCH_CELLS = 2**16
"""The most cells of a batch's square matrices or tall rows, which then fit the processor's cache."""


class Batch(NamedTuple):
    """Tasks with equally many observations."""

    tasks: Ints
    """Their places among the tasks that are fitted."""
    observations: Ints
    """Tasks × rows."""
    X: Matrix
    """Tasks × rows × features, or the sparse rows of one task that has more rows than features."""
    origin: Floats
    """Tasks × features: what has been subtracted from X, so that its products lose no digits."""

    @property
    def is_tall(self) -> bool:
        return bool(self.X.shape[-2] > self.X.shape[-1])

    def predictor(self, coef: Floats) -> Floats:
        """Return X·w as outputs × tasks × rows, for all fitted tasks' coefficients."""
        if sparse.issparse(self.X):
            return np.asarray(self.X @ coef[self.tasks[0]].T).T[:, None]
        own = coef[self.tasks].mT
        return np.asarray(self.X @ own + self.origin[:, None] @ own).transpose(2, 0, 1)


def batches(data: Tasks, tasks: Ints, X: Matrix, centred: bool) -> Iterator[Batch]:
    """Gather some tasks' rows of X, which holds the usable columns of `data.X`."""
    counts, p = np.diff(data.bounds)[tasks], X.shape[1]
    for count in np.unique(counts):
        equal, stays_sparse = np.flatnonzero(counts == count), sparse.issparse(X) and count > p
        most = 1 if stays_sparse else max(BATCH_CELLS // (count * min(count, p)), 1)
        for places in np.split(equal, range(most, len(equal), most)):
            observations = data.bounds[tasks[places], None] + np.arange(count)
            own, origin = X[data.rows[observations.ravel()]], np.zeros((len(places), p))
            if not stays_sparse:
                own = dense(own).reshape(len(places), count, p)
                weight = data.weight[observations]
                origin = centred * (weight[:, None] @ own)[:, 0] / weight.sum(axis=1, keepdims=True)
                own -= origin[:, None]
            yield Batch(places, observations, own, origin)


class Products:
    """The inner products of the rows under one relevance, which serve every linearisation and class."""

    def __init__(self, batches: Sequence[Batch], shared: Floats, own: Floats) -> None:
        self.own = own
        self.within = [None if one.is_tall else _squared(one.X * np.sqrt(own)) for one in batches]
        """X·diag(e)·Xᵀ in each task of a batch that is not tall."""
        self.between = None
        """X·diag(d)·Xᵀ if the data is wide. Each batch's rows are followed by its origins."""
        rows = sum(one.observations.size + len(one.tasks) for one in batches)
        if rows < 1.3 * len(shared) and not any(one.is_tall for one in batches):
            X = np.concatenate(
                [part.reshape(-1, len(own)) for one in batches for part in (one.X, one.origin)]
            )
            self.between = _squared(np.multiply(X, np.sqrt(shared), out=X))


def _squared(X: Floats) -> Floats:
    return np.asarray(X @ X.mT)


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
    kernel: Floats | None
    """X·diag(d)·Xᵀ, if the data is wide."""

    def stacked(self, *arrays: Floats) -> Iterator[tuple[Ints, list[Floats]]]:
        """Yield each batch's tasks, and its part of some matrices as tasks × rows × columns."""
        for tasks, span in self.blocks:
            shape = len(tasks), (span.stop - span.start) // len(tasks)
            yield tasks, [array[span].reshape(*shape, array.shape[1]) for array in arrays]


class Scatter:
    """A batch's weighted rows about their tasks' means, as Gram matrices if it is tall."""

    def __init__(self, batch: Batch, y: Floats, weight: Floats, centred: bool) -> None:
        X, y, weight = batch.X, y[batch.observations], weight[batch.observations]
        self.batch, self.mass, root = batch, weight.sum(axis=1), np.sqrt(weight)
        self.share = share = weight * (centred / self.mass[:, None])
        self.mean_y = np.vecdot(share, y)
        self._y = root * (y - self.mean_y[:, None])
        self.squares = np.vecdot(self._y, self._y)
        if sparse.issparse(X):
            gram, self.mean_x = (X.T @ (X * weight.T)).toarray(), share @ X
            self._gram, self._y = (gram - self.mass * self.mean_x.T * self.mean_x)[None], (root * self._y) @ X
            self._rounding = gram.diagonal()[None]
            return
        shift = share[:, None] @ X
        self.mean_x = batch.origin + shift[:, 0]
        self._rounding = self.mass[:, None] * (1e-8 * self.mean_x**2 + shift[:, 0] ** 2)
        if batch.is_tall:
            X = X - shift
            X *= root[..., None]
            self._gram, self._y = X.mT @ X, (self._y[:, None] @ X)[:, 0]
        else:
            self._weighting = root[..., None] * (np.eye(X.shape[1]) - share[:, None])

    def rotated(self, relevance: Floats, products: Floats | None) -> tuple[Floats, Floats, Floats]:
        """Return the rotated X and y, and the eigenvalues, for the tasks' effects' relative variances.

        If the batch is not tall, the first is the matrix that rotates its X. A task of lower rank than others
        in its batch has rows of zeros, which change no posterior.
        """
        root = np.sqrt(relevance)
        values, axes = np.linalg.eigh(
            self._gram * np.outer(root, root)
            if products is None
            else self._weighting @ products @ self._weighting.mT
        )
        kept = values > np.maximum(1e-11 * values[:, -1], 1e-14 * self._rounding @ relevance)[:, None]
        first = np.count_nonzero(~kept.any(axis=0))  # The eigenvalues rise.
        values, axes = (values * kept)[:, first:], (axes.mT * kept[..., None])[:, first:]
        if products is not None:
            return axes @ self._weighting, np.vecdot(axes, self._y[:, None]), values
        lengths = np.sqrt(values)
        y = np.vecdot(axes, (root * self._y)[:, None]) / np.where(values > 0, lengths, 1)
        return lengths[..., None] * axes / root, y, values


def reduce(scatters: list[Scatter], products: Products, intercepts: bool) -> Reduced:
    """Rotate the rows of every task, and stack them."""
    pairs = zip(scatters, products.within, strict=True)
    turns, y, values = zip(*(one.rotated(products.own, within) for one, within in pairs), strict=True)
    tasks = [one.batch.tasks for one in scatters]
    order, ends = np.argsort(np.concatenate(tasks)), np.cumsum([0, *(own.size for own in y)]).tolist()
    parts = zip(*((one.mean_x, one.mean_y, one.squares, one.mass) for one in scatters), strict=True)
    mean_x, mean_y, squares, mass = (np.concatenate(part)[order] for part in parts)
    task = np.concatenate([own.repeat(rows.shape[1]) for own, rows in zip(tasks, y, strict=True)])
    rotated, means = np.concatenate(y, axis=None), slice(None if intercepts else 0)
    spans = list(map(slice, ends[:-1], ends[1:]))

    X = np.empty((len(rotated) + len(order[means]), len(products.own)))
    X[len(rotated) :] = mean_x[means]
    for one, turn, span in zip(scatters, turns, spans, strict=True):
        place = X[span].reshape(*turn.shape[:2], X.shape[1])
        if one.batch.is_tall:
            place[:] = turn
        else:
            np.matmul(turn, one.batch.X, out=place)

    kernel = products.between
    if kernel is not None:
        kernel = _turned(
            scatters, turns, order[means], _turned(scatters, turns, order[means], kernel).T.copy()
        )
    return Reduced(
        X,
        np.concatenate([rotated, mean_y[means]]),
        task,
        np.concatenate(values, axis=None),
        np.maximum(squares - np.bincount(task, rotated**2, len(order)), 0),
        mass,
        list(zip(tasks, spans, strict=True)),
        kernel,
    )


def _turned(scatters: list[Scatter], turns: Sequence[Floats], means: Ints, matrix: Floats) -> Floats:
    """Rotate and average the rows of a matrix as those of X, and keep some tasks' mean rows."""
    within, between, width = [], [], matrix.shape[1]
    for one, turn in zip(scatters, turns, strict=True):
        own, origin, matrix = np.split(matrix, [one.share.size, one.share.size + len(turn)])
        own = own.reshape(*one.share.shape, width)
        within.append((turn @ own).reshape(-1, width))
        between.append(origin + (one.share[:, None] @ own)[:, 0])
    return np.concatenate([*within, np.concatenate(between)[means]])
