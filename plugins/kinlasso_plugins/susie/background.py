"""What is integrated out before single effects are weighed: intercepts, forced features and small effects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse

from kinlasso.plugin import Floats, Tasks
from kinlasso_plugins.susie.single_effect import Information

COMPONENTS, MOST_CELLS = 256, 2e7
"""The small effects act through so many principal components, or as many as fit in so many cells."""


def principal_axes(data: Tasks, scale: Floats, centred: bool) -> Floats:
    """Return V, features × components, such that X·V has the leading components of X·diag(scale).

    They are found by subspace iteration, which never centres or densifies X.
    """
    (rows, features), used = data.X.shape, np.flatnonzero(scale)
    count = int(max(min(COMPONENTS, MOST_CELLS / max(rows, features, features * data.n_tasks / 10)), 1))
    X, shares = data.X, data.weight / data.sizes[data.task]
    averaging = sparse.csr_array((shares * centred, (data.task, data.rows)), (data.n_tasks, rows))
    gathering = sparse.csr_array((data.weight, (data.rows, np.arange(len(data.rows)))), (rows, len(shares)))
    axes, turned = np.zeros((features, min(count, len(used)))), np.random.default_rng(0).normal
    image = turned(size=(len(used), axes.shape[1]))
    for _ in range(3 if count < len(used) else 1):
        basis = linalg.qr(image, mode="economic")[0]
        axes[used] = scale[used, None] * basis
        Z = X @ axes
        image = ((gathering @ (Z[data.rows] - (averaging @ Z)[data.task])).T @ X * scale).T[used]
    variances, rotation = np.linalg.eigh(basis.T @ image)
    return np.asarray(axes @ rotation[:, variances > 1e-9 * variances.max(initial=0)][:, ::-1])


class _Layer(NamedTuple):
    """Columns with normal coefficients. They take factor·factorᵀ from the precision within each span."""

    columns: Floats
    axes: Floats | None
    """The features' coefficients that make each column, or None for an intercept."""
    spans: Sequence[slice]
    roots: Floats
    """Within each span, a square root of the coefficients' posterior covariance."""
    factor: Floats


class Precision:
    """The inverse covariance of the working response: that of the noise, less a layer for each adjustment.

    Layers with coefficients for each task must be added before those that the tasks share.
    """

    def __init__(self, data: Tasks, weight: Floats) -> None:
        self.data, self.weight = data, weight
        self.spans = [data.span(task) for task in range(data.n_tasks)]
        self._own, self._shared = list[_Layer](), list[_Layer]()
        self.log_determinant = 0.0
        """What the layers whose variance is learnt have added to that of the covariance."""

    def __matmul__(self, values: Floats) -> Floats:
        product: Floats = (self.weight * values.T).T
        for layer in (*self._own, *self._shared):
            for span in layer.spans:
                product[span] -= layer.factor[span] @ (layer.factor[span].T @ values[span])
        return product

    def add(
        self,
        columns: Floats,
        axes: Floats | None,
        variance: float,
        shared: bool,
        residual: Floats | None = None,
    ) -> None:
        """Integrate out coefficients of a prior `variance`, or of the likeliest up to it for a `residual`."""
        if not columns.size:
            return
        spans, weighted = [slice(None)] if shared else self.spans, self @ columns
        values, vectors = np.linalg.eigh([columns[span].T @ weighted[span] for span in spans])
        values = values.clip(1e-300)
        if residual is not None:
            scores = np.einsum("tij,ti->tj", vectors, [residual[span] @ weighted[span] for span in spans])
            if not (variance := _likeliest_variance(values, scores, variance)):
                return
            self.log_determinant += np.log1p(variance * values).sum()
        roots = vectors / np.sqrt(values + 1 / variance)[:, None]
        factor = np.concatenate([weighted[span] @ root for span, root in zip(spans, roots, strict=True)])
        (self._shared if shared else self._own).append(_Layer(columns, axes, spans, roots, factor))

    def fit(self, residual: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the layers' posterior mean as tasks × features, their fit, and the shared layers' fit."""
        coef, left = np.zeros((self.data.n_tasks, self.data.n_features)), residual.copy()
        shared = np.zeros(len(residual))
        for done, layer in enumerate(reversed([*self._own, *self._shared])):
            means = []
            for span, root in zip(layer.spans, layer.roots, strict=True):
                means.append(root @ (left[span] @ layer.factor[span]))
                left[span] -= layer.columns[span] @ means[-1]
            coef += 0 if layer.axes is None else means @ layer.axes.T
            shared = residual - left if done < len(self._shared) else shared
        return coef, residual - left, shared

    def spent(self) -> Floats:
        """Return the degrees of freedom that the layers take from each task."""
        squares = sum(np.vecdot(layer.factor, layer.factor) for layer in (*self._own, *self._shared))
        return self.data.sum_by_task(squares / self.weight)

    def information(self, spread: Floats) -> Information:
        """Return the information on the features' coefficients. `spread` has their variances within tasks."""
        data, empty = self.data, np.empty((len(self.weight), 0))
        own, shared = (
            np.hstack([empty, *(one.factor for one in some)]) for some in (self._own, self._shared)
        )
        by_row = np.zeros((data.X.shape[0], shared.shape[1]))
        np.add.at(by_row, data.rows, shared)
        overall = by_row.T @ data.X
        diagonal, common, lost = np.zeros((3, data.n_tasks, data.n_features))
        for task, span in enumerate(self.spans):
            X = data.X[data.rows[span]]
            explained, part = own[span].T @ X, shared[span].T @ X
            diagonal[task] = self.weight[span] @ (X * X) - np.einsum("kj,kj->j", explained, explained)
            common[task], lost[task] = np.einsum("kj,kj->j", part, overall), np.einsum("kj,kj->j", part, part)
        common /= np.linalg.norm(overall, axis=0).clip(1e-150)
        plain = np.outer(data.sum_by_task(self.weight), spread)
        return Information(diagonal.clip(0), common, (diagonal - lost).clip(0), plain)


def _likeliest_variance(information: Floats, scores: Floats, most: float) -> float:
    """Maximise the marginal likelihood of independent coefficients over their variance, from 0 to `most`."""

    def deviance(log_share: float) -> float:
        variance = most * np.exp(log_share)
        return float(np.sum(np.log1p(variance * information) - scores**2 / (information + 1 / variance)))

    best = optimize.minimize_scalar(deviance, bounds=(-12, 0), method="bounded")
    return float(most * np.exp(best.x)) if best.fun < 0 else 0.0
