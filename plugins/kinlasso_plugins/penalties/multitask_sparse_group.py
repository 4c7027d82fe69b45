"""The multi-task sparse-group Lasso of Liu and others (2018).

Its rows and columns overlap, so neither its prox nor its dual norm has a closed form. It has no
`conjugate`: the dual norm is an upper bound, at times too loose for a duality gap to close.
"""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Bounds, Floats, Range, compiled, declare, dual_norm, prox, value
from kinlasso_plugins.penalties.rows import row_dual_norm, row_prox, row_value


@declare(
    convex=True,
    couples_tasks=True,
    hyperparameters={"multitask_ratio": Range((0.3, 0.7), 0.05, 0.95)},
    bounds={"multitask_ratio": Bounds(0, 1)},
)
class MultiTaskSparseGroup(NamedTuple):
    """The multi-task sparse-group Lasso, which selects features for all tasks and groups for each task.

    Its registered name is "multitask-sparse-group". With a row of W for each task or class, and a column for
    each of a group's p features,

        P(W; λ) = λ·(multitask_ratio·Σ_j ‖W[:, j]‖₂ + (1 − multitask_ratio)·√p·Σ_t ‖W[t, :]‖₂)

    Parameters
    ----------
    multitask_ratio : float, default 0.5
        The weight of the multi-task term, from 0 (the group Lasso) to 1 (the multi-task Lasso).

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import value
    >>> from kinlasso_plugins.penalties import MultiTaskSparseGroup
    >>> value(MultiTaskSparseGroup(multitask_ratio=0.5), np.array([[3.0], [4.0]]), 1.0)
    6.0
    """

    multitask_ratio: float = 0.5


@compiled
def _parts(penalty: MultiTaskSparseGroup, size: int, lam: float) -> tuple[float, float]:
    """Return the weight of a row's norm, and that of a column's."""
    return lam * (1 - penalty.multitask_ratio) * math.sqrt(size), lam * penalty.multitask_ratio


@value.register(MultiTaskSparseGroup)
def _value(penalty: MultiTaskSparseGroup, w: Floats, lam: float) -> float:
    on_row, on_column = _parts(penalty, w.shape[1], lam)
    return row_value(w, 0.0, on_row) + row_value(w.T, 0.0, on_column)


@prox.register(MultiTaskSparseGroup)
def _prox(penalty: MultiTaskSparseGroup, x: Floats, step: float, lam: float) -> Floats:
    return _shrink(x, *_parts(penalty, x.shape[1], step * lam))


@dual_norm.register(MultiTaskSparseGroup)
def _dual_norm(penalty: MultiTaskSparseGroup, z: Floats) -> float:
    on_row, on_column = _parts(penalty, z.shape[1], 1.0)
    if on_row == 0:
        return row_dual_norm(z.T, 0.0, on_column)
    return row_dual_norm(z, 0.0, on_row) if on_column == 0 else _best_split(z, on_row, on_column)


@compiled
def _shrink(x: Floats, on_row: float, on_column: float) -> Floats:
    """Compute the prox by Dykstra's algorithm with momentum, alternating the rows' and the columns' prox."""
    rows, columns = x.shape
    cut, point, turned = np.zeros((rows, columns)), x.copy(), np.empty((columns, rows))
    tolerance, run = 1e-14 * row_value(point, 0.0, 1.0), 0
    for _ in range(5000):
        w = row_prox(point, 0.0, on_row)
        for i in range(rows):
            for j in range(columns):
                turned[j, i] = w[i, j] + x[i, j] - point[i, j]
        other = row_prox(turned, 0.0, on_column)
        change = progress = 0.0
        for i in range(rows):
            for j in range(columns):
                new = turned[j, i] - other[j, i]
                change = max(change, abs(w[i, j] - other[j, i]))
                progress += (w[i, j] - other[j, i]) * (new - cut[i, j])
                point[i, j], cut[i, j] = x[i, j] - new - run / (run + 3) * (new - cut[i, j]), new
                if other[j, i] == 0:
                    w[i, j] = 0.0
        if change <= tolerance:
            break
        run = run + 1 if progress > 0 else 0
    return w


@compiled
def _best_split(z: Floats, on_row: float, on_column: float) -> float:
    """Compute the dual norm by a power iteration on the row and column norms of the maximising w.

    The dual norm is the least λ for which z = U + V, where the rows of U have norms of at most λ·on_row and
    the columns of V at most λ·on_column. Each iteration gives such a split, whose λ is the largest ratio of
    a new norm to the old one, so the result is never too small.
    """
    rows, columns = z.shape
    norms, squares = np.ones(rows + columns), np.zeros(rows + columns)
    upper = 0.0
    for _ in range(5000):
        gain = cost = upper = 0.0
        for i in range(rows):
            for j in range(columns):
                w = z[i, j] / (on_row / norms[i] + on_column / norms[rows + j])
                gain += w * z[i, j]
                squares[i] += w * w
                squares[rows + j] += w * w
        for k in range(rows + columns):
            cost += math.sqrt(squares[k]) * (on_row if k < rows else on_column)
            upper = max(upper, math.sqrt(squares[k]) / norms[k])
        if upper * cost <= gain * (1 + 1e-12):
            break
        for k in range(rows + columns):
            norms[k], squares[k] = max(math.sqrt(squares[k]) / cost, 1e-60), 0.0
    return upper
