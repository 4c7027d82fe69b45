"""A weighted least-squares problem of several tasks, reduced to few rows with independent errors.

Within a task, rows are centred and then rotated by the eigenvectors of X·diag(e)·Xᵀ. A task keeps at most
min(rows, features) of them, and the task's own effects v ~ N(0, b·diag(e)) add b times an eigenvalue to each
one's variance and nothing to their covariances. So the variances can change without a new factorisation.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Ints, Matrix


class Reduced(NamedTuple):
    """The rotated rows of all tasks, one task after another, and then each task's mean row."""

    X: Floats
    y: Floats
    task: Ints
    """The task of each rotated row. The mean rows, if there are intercepts, are the rest."""
    eigenvalues: Floats
    residual: Floats
    """Each task's sum of squares that no coefficients can explain."""
    mass: Floats
    """Each task's total weight."""


class Scatter:
    """One task's weighted rows about their means, as a Gram matrix if that is smaller."""

    def __init__(self, X: Matrix, y: Floats, weight: Floats, centred: bool) -> None:
        self.mass, root = weight.sum(), np.sqrt(weight)
        share = weight / self.mass * centred
        self.mean_x, self.mean_y = share @ X, share @ y
        self._y, self._tall = root * (y - self.mean_y), X.shape[0] > X.shape[1]
        self.squares = float(self._y @ self._y)
        if sparse.issparse(X) and self._tall:
            gram = (X.T @ (X * weight[:, None])).toarray()
            self._X, self._y = gram - self.mass * np.outer(self.mean_x, self.mean_x), (root * self._y) @ X
            self._rounding = gram.diagonal()
            return
        self._X = np.asarray(X - self.mean_x)
        self._X *= root[:, None]
        self._rounding = 1e-8 * self.mass * self.mean_x**2
        if self._tall:
            self._X, self._y = self._X.T @ self._X, self._y @ self._X

    def rotated(self, relevance: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the rotated X and y, and the eigenvalues, for the task's effects' relative variances."""
        root = np.sqrt(relevance)
        scaled = self._X * root
        values, axes = np.linalg.eigh(scaled * root[:, None] if self._tall else scaled @ scaled.T)
        kept = values > max(1e-11 * values[-1], 1e-14 * self._rounding @ relevance)
        values, axes = values[kept], axes[:, kept].T
        if not self._tall:
            return axes @ self._X, axes @ self._y, values
        return np.sqrt(values)[:, None] * axes / root, axes @ (root * self._y) / np.sqrt(values), values


def reduce(scatters: list[Scatter], relevance: Floats, intercepts: bool) -> Reduced:
    """Rotate the rows of every task, and stack them."""
    X, y, values = zip(*(scatter.rotated(relevance) for scatter in scatters), strict=True)
    means = scatters if intercepts else []
    return Reduced(
        np.vstack([*X, *(scatter.mean_x for scatter in means)]),
        np.hstack([*y, *(scatter.mean_y for scatter in means)]),
        np.repeat(np.arange(len(scatters)), list(map(len, y))),
        np.concatenate(values),
        np.maximum([scatter.squares - own @ own for scatter, own in zip(scatters, y, strict=True)], 0),
        np.array([scatter.mass for scatter in scatters]),
    )
