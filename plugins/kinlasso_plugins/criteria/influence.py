"""How far each row's linear predictor moves when the row is left out, from the fit to all rows."""

import numpy as np
from scipy import linalg, sparse

from kinlasso.plugin import Floats, Ints, Matrix, Problem, dense, prox

ROWS_AT_ONCE = 1000
"""This bounds the dense products, which are this many rows × the features in play."""
NEAR = 50
"""The number of inactive features that may enter exceeds that of the active ones by this much."""


def shifts(problem: Problem, model: int, own: Ints, g: Floats, c: Floats, w: Floats, lam: float) -> Floats:
    """Return the shifts of one model's observations `own`, where the loss has the derivatives g and c.

    With H the Hessian in the intercepts and the active features, and q_i = x_iᵀH⁻¹x_i, one Newton step
    without row i moves its predictor by g_i·q_i/(1 − c_i·q_i). That step may carry an active feature
    across zero, or an inactive one's gradient across its threshold. Each such feature adds the change
    that it would make if it alone left or entered the active set.
    """
    data, total = problem.data, problem.data.weight[own].sum()
    v, scale = w - problem.centre[model, 0], lam * problem.weights[model]
    is_active = (v != 0) & ~(problem.nonnegative & (w == 0))
    active = np.flatnonzero(is_active)

    pull = total * problem.pull[model]
    slope = np.bincount(data.rows[own], g, data.X.shape[0]) @ data.X + pull * (w - problem.anchor[model, 0])
    free = np.flatnonzero(~is_active & (v == 0) & (scale > 0) & np.isfinite(scale))
    push = -slope[free] if problem.nonnegative else abs(slope[free])
    near = free[np.argsort(-push / scale[free], kind="stable")[: len(active) + NEAR]]
    threshold = total * np.array([_threshold(problem, one) for one in scale[near]])

    rows = _Centred(problem, own, c, np.r_[active, near])
    gram, k = rows.gram(), len(active)
    curvatures = total * np.array([_penalty_curvature(problem, v[j], scale[j]) for j in active])
    hessian = gram + np.diag(pull[np.r_[active, near]] + 1e-9 * (gram.diagonal().max(initial=0) or 1))
    inverse = linalg.solve(hessian[:k, :k] + np.diag(curvatures), np.eye(k), assume_a="pos")
    explained = inverse @ hessian[:k, k:]
    unexplained = hessian.diagonal()[k:] - np.sum(hessian[:k, k:] * explained, axis=0)
    has_kink = scale[active] > 0

    moved = np.empty(len(own))
    for part in np.array_split(np.arange(len(own)), 1 + len(own) // ROWS_AT_ONCE):
        X = rows.block(part)
        lever, rest = X[:, :k] @ inverse, X[:, k:] - X[:, :k] @ explained
        q = rows.intercept_leverage[part] + np.sum(lever * X[:, :k], axis=1)
        gain = 1 / np.maximum(1 - c[part] * q, 1e-6)
        force, lost = (g[part] * gain)[:, None], (c[part] * gain)[:, None]

        after = v[active] + force * lever
        crossed = after * (has_kink & (after * v[active] < 0))
        leaving = -crossed * lever / (inverse.diagonal() + lost * lever**2)
        pressure = force * rest - slope[near]
        excess = np.maximum(pressure - threshold, 0)
        if not problem.nonnegative:
            excess += np.minimum(pressure + threshold, 0)
        entering = excess * rest / np.maximum(unexplained - lost * rest**2, 1e-3 * hessian.diagonal()[k:])
        moved[part] = gain * (g[part] * q + leaving.sum(axis=1) + entering.sum(axis=1))
    return moved


class _Centred:
    """Some columns of X less each task's mean under the weights c, which eliminates the intercepts."""

    def __init__(self, problem: Problem, own: Ints, c: Floats, columns: Ints) -> None:
        X, rows = problem.data.X, problem.data.rows[own]
        self._X: Matrix = X[rows][:, columns] if sparse.issparse(X) else X[np.ix_(rows, columns)]
        self._c = c
        _, self._task = np.unique(problem.data.task[own], return_inverse=True)
        self._mass = np.maximum(np.bincount(self._task, c), np.finfo(float).tiny)
        shares = sparse.csr_array((c / self._mass[self._task], (self._task, np.arange(len(own)))))
        self._means = dense(shares @ self._X) * problem.fit_intercept
        self.intercept_leverage = problem.fit_intercept / self._mass[self._task]

    def gram(self) -> Floats:
        between = self._means.T @ (self._means * self._mass[:, None])
        return dense(self._X.T @ (self._X * self._c[:, None])) - between

    def block(self, part: Ints) -> Floats:
        return dense(self._X[part]) - self._means[self._task[part]]


def _threshold(problem: Problem, lam: float) -> float:
    """Estimate the penalty's slope just above 0, from how far a short prox step moves a small number."""
    step = 1e-6
    return float((2 * step * lam - prox(problem.penalty, 2 * step * lam, step, lam)) / step)


def _penalty_curvature(problem: Problem, v: float, lam: float) -> float:
    """Estimate the penalty's second derivative at v ≠ 0, where positive, from the slope of its prox."""
    step = 1e-3 * abs(v) / (lam or 1.0)
    near, far = (prox(problem.penalty, v * factor, step, lam) for factor in (1.0, 1.01))
    return max((0.01 * v / (far - near) - 1) / step, 0.0) if far != near else 0.0
