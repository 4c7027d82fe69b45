"""Approximate leave-one-out: the leave-one-out loss from a single fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from kinlasso.plugin import (
    Candidate,
    Floats,
    Fold,
    InputError,
    Ints,
    Path,
    Problem,
    Tasks,
    linear_predictors,
    losses,
    prox,
    task_losses,
    traits,
)
from kinlasso_plugins.criteria.held_out import CrossValidation


class ApproximateLeaveOneOut(CrossValidation):
    """Approximate leave-one-out where a fit is one problem, as in the pooled stage; elsewhere `cv`.

    Without row i, one Newton step on the active features and the intercepts moves its linear predictor
    by g_i·q_i/(1 − c_i·q_i). Here g and c are the loss's derivatives, and q_i = x_iᵀH⁻¹x_i for the
    Hessian H. For least squares this divides the residual by 1 − H_ii. It cannot follow a feature
    into or out of the pooled support, so a second stage is cross-validated instead. So are grouped
    rows, since the rest of its group would give a row away.
    """

    def folds(self, data: Tasks, splits: Sequence[Fold], direct: bool) -> Sequence[Fold]:
        # The splits only deal the rows into parts, whose spread gives the error bar.
        return [replace(split, train=data) if direct and not split.grouped else split for split in splits]

    def score(
        self, candidate: Candidate, fold: Fold, lambdas: Floats, start: Path | None
    ) -> tuple[Floats, Path | None]:
        if not candidate.direct or fold.grouped:
            return super().score(candidate, fold, lambdas, start)
        key = "leave-one-out", candidate.token, lambdas.tobytes()
        eta, path = fold.train.memo(key, lambda: _left_out(candidate, fold.train, lambdas, start))
        return task_losses(fold.loss, fold.valid, np.ascontiguousarray(eta[:, :, fold.valid.kept])), path


def _left_out(candidate: Candidate, data: Tasks, lambdas: Floats, start: Path | None) -> tuple[Floats, Path]:
    """The path, and each observation's linear predictor as if it had been left out."""
    problem = candidate.problem(data)
    if not (traits(problem.loss).separable and traits(problem.penalty).separable) or candidate.setup.relax:
        raise InputError(
            "The criterion 'alo' needs a loss that is a sum over rows with one linear predictor, a penalty"
            " that is a sum over features, and no relaxed fit. Use 'cv'."
        )
    path = candidate.fit(data, lambdas, start)
    eta = linear_predictors(data, path, problem.tasks)
    members = [problem.tasks] if problem.shared else problem.tasks[:, None]
    for step, lam in enumerate(lambdas):
        _, (gradient,), (curvature,) = losses(problem.loss, data, eta[step])
        for model, tasks in enumerate(members):
            own = np.flatnonzero(np.isin(data.task, tasks))
            q = _leverage(problem, model, own, curvature[own], path.coef[step, model, 0], lam)
            eta[step, 0, own] += gradient[own] * q / np.maximum(1 - curvature[own] * q, 1e-6)
    return eta, path


def _leverage(problem: Problem, model: int, own: Ints, curvature: Floats, w: Floats, lam: float) -> Floats:
    """x_iᵀH⁻¹x_i for one model's observations, with the intercepts eliminated from H."""
    data, v = problem.data, w - problem.centre[model, 0]
    active = np.flatnonzero((v != 0) & ~(problem.nonnegative & (w == 0)))
    X = (
        data.X[data.rows[own]][:, active]
        if sparse.issparse(data.X)
        else data.X[np.ix_(data.rows[own], active)]
    )
    gram = X.T @ (X * curvature[:, None])
    hessian = gram.toarray() if sparse.issparse(gram) else gram
    _, stratum = np.unique(data.task[own], return_inverse=True)
    mass = np.maximum(np.bincount(stratum, curvature), np.finfo(float).tiny)
    shares = sparse.csr_array((curvature / mass[stratum], (stratum, np.arange(len(own)))))
    means = shares @ X * problem.fit_intercept
    means = means.toarray() if sparse.issparse(means) else means

    bends = [_bend(problem, v[j], lam * problem.weights[model, j]) + problem.pull[model, j] for j in active]
    ridge = data.weight[own].sum() * np.array(bends) + 1e-9 * hessian.diagonal().max(initial=0)
    root = linalg.cholesky(hessian - means.T @ (means * mass[:, None]) + np.diag(ridge), lower=True)
    inverse = linalg.solve_triangular(root, np.eye(len(active)), lower=True).T
    projected_means = means @ inverse
    q = problem.fit_intercept / mass[stratum]
    for part in np.array_split(np.arange(len(own)), 1 + len(own) // 2000):  # Bounds the dense product.
        q[part] += np.sum((X[part] @ inverse - projected_means[stratum[part]]) ** 2, axis=1)
    return np.asarray(q)


def _bend(problem: Problem, v: float, lam: float) -> float:
    """The penalty's second derivative at v ≠ 0, where positive, from the slope of its prox."""
    step = 1e-3 * abs(v) / (lam or 1.0)
    near, far = (prox(problem.penalty, v * factor, step, lam) for factor in (1.0, 1.01))
    return max((0.01 * v / (far - near) - 1) / step, 0.0) if far != near else 0.0
