"""Forward selection of the features that best imitate some models, by a pivoted Cholesky factorisation.

With Σ the covariance of the features within tasks, weighted by the loss's curvature, the models w̄_t are
replaced by the w_t on a growing set of features that minimise D = ½·Σ_t s_t·(w_t − w̄_t)ᵀ·Σ·(w_t − w̄_t), where
s_t is the task's share of Σ. That is the rise in the mean loss if the w̄_t are the truth.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.evaluation import linear_predictors
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.problem import Path
from kinlasso._interfaces.smooth import losses
from kinlasso._interfaces.traits import traits

MOST_GRAM = 1500
"""Up to this many features, Σ is formed whole. Beyond it, a column is computed when its feature enters."""
_CELLS = 2**18


class ForwardSelection:
    """The projections of the targets' models, a path of length one, on nested sets of input columns.

    A feature group or a text column enters whole, and forced features enter first. The selection ends at `most`
    input columns, or once D has fallen to `enough`.
    """

    def __init__(self, job: Job, data: Tasks, model: Path, most: float, enough: float) -> None:
        self.model, self._intercepts = model, job.setup.fit_intercept
        block = np.repeat(np.arange(len(data.groups) - 1), np.diff(data.groups))
        self.features = np.flatnonzero(model.coef.any(axis=(0, 1, 2)))
        """Only the features that some model uses can enter."""
        columns = self.features if job.columns is None else job.columns[self.features]
        block = np.unique(block[self.features], return_inverse=True)[1]
        forced = np.zeros(len(block), bool)
        if job.setup.penalty_weights is not None:
            forced = job.setup.penalty_weights[self.features] == 0

        column, variance, product, self._means, share = _covariance(job, data, model, self.features)
        target = model.coef[0][..., self.features].reshape(-1, len(self.features))
        weight, residual = share.repeat(data.n_outputs), product(target)
        distance, floor = weight @ np.vecdot(target, residual) / 2, 1e-9 * variance
        factor = np.empty((min(len(block), 64), len(block)))
        self._order: list[int] = []
        self._scores: list[Floats] = []
        self.sizes: list[int] = [0]
        """The number of input columns after each step."""
        self._counts, self._entered = [0], [np.zeros(len(block), bool)]
        # Each block's cost is its number of input columns. Text levels share one.
        cost = np.bincount(np.unique(np.c_[block, columns], axis=0)[:, 0]) if len(block) else block
        waiting, is_forced, chosen = np.ones(len(cost), bool), np.bincount(block, forced) > 0, set()
        while (waiting := waiting & (self.sizes[-1] + cost <= most)).any():
            gain = np.divide(weight @ residual**2, variance, out=np.zeros(len(block)), where=variance > floor)
            merit = np.where(waiting, np.where(is_forced, np.inf, np.bincount(block, gain) / cost), -1)
            best = int(merit.argmax())
            if not is_forced[best] and (distance <= enough or merit[best] <= 0):
                break
            waiting[best] = False
            for j in (members := np.flatnonzero(block == best)).tolist():
                if variance[j] > floor[j]:
                    k, root = len(self._order), np.sqrt(variance[j])
                    factor = factor if k < len(factor) else np.vstack([factor, np.empty_like(factor)])
                    factor[k] = (column(j) - factor[:k, j] @ factor[:k]) / root
                    score = residual[:, j] / root
                    residual -= np.outer(score, factor[k])
                    variance = variance - factor[k] ** 2
                    distance -= weight @ score**2 / 2
                    self._order.append(j)
                    self._scores.append(score)
            chosen.update(columns[members].tolist())
            if is_forced[best] and len(self.sizes) > 1 or is_forced[best] and not self.sizes[-1]:
                self.sizes.pop(), self._counts.pop()  # No panel lacks a forced feature.
            self.sizes.append(len(chosen))
            self._counts.append(len(self._order))
        self._factor = factor[: len(self._order), self._order]

    def at(self, size: int) -> Path:
        """Return the projection on the largest selected set of at most `size` input columns."""
        count = self._counts[max(int(np.searchsorted(self.sizes, size, side="right")) - 1, 0)]
        coef = np.zeros_like(self.model.coef)
        if count:
            found = linalg.solve_triangular(self._factor[:count, :count], self._scores[:count], check_finite=False)
            coef[0][..., self.features[self._order[:count]]] = found.T.reshape(*coef.shape[1:3], count)
        # A task's mean prediction stays as it was.
        shift = np.einsum("tkj,tj->tk", (self.model.coef - coef)[0][..., self.features], self._means)
        return Path(coef, self.model.intercept + self._intercepts * shift, self.model.gap)


def curvature(job: Job, data: Tasks, model: Path) -> Floats:
    """Return the loss's weighted curvature in each observation. Other tasks get the targets' mean."""
    found = losses(job.setup.loss, data, linear_predictors(data, model, job.targets)[0]).curvature.mean(axis=0)
    own = np.isin(data.task, job.targets)
    typical = found[own].sum() / (data.weight[own].sum() or 1) or 1.0
    return np.where(own, found + 0.01 * typical * data.weight, typical * data.weight * np.isin(data.task, job.pool))


def _covariance(
    job: Job, data: Tasks, model: Path, features: Ints
) -> tuple[Callable[[int], Floats], Floats, Callable[[Floats], Floats], Floats, Floats]:
    """Return Σ as its columns, its diagonal and its product, and the targets' means and shares of it."""
    X = data.X if len(features) == data.n_features else data.X[:, features]
    weight = curvature(job, data, model) / (data.sizes[job.targets].sum() or 1)
    mass, by_row = data.sum_by_task(weight), np.bincount(data.rows, weight, X.shape[0])
    averaging = sparse.csr_array((weight / mass[data.task].clip(1e-300), (data.task, data.rows)), (len(mass), X.shape[0]))
    means = averaging @ X * (job.setup.fit_intercept or traits(job.setup.loss).outcome == "survival")
    means = means.toarray() if sparse.issparse(means) else means
    norms = X.power(2).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
    trace = np.maximum(data.sum_by_task(weight * norms[data.rows]) - mass * np.vecdot(means, means), 0)
    share, scaled = trace[job.targets] / (trace.sum() or 1), means * mass[:, None]
    squares = by_row @ X.power(2) if sparse.issparse(X) else np.einsum("i,ij,ij->j", by_row, X, X)
    variance = squares - np.einsum("tj,tj->j", scaled, means)
    variance[variance < 1e-12 * squares] = 0

    def product(rows: Floats) -> Floats:
        return np.asarray(((X @ rows.T).T * by_row) @ X - (rows @ means.T) @ scaled)

    gram = None
    if len(features) <= MOST_GRAM:
        gram, step = -means.T @ scaled, max(_CELLS // max(len(features), 1), 256)
        for first in range(0, X.shape[0], step):
            part = X[first : first + step] * np.sqrt(by_row[first : first + step, None])
            gram += part.T @ part
    some = np.unique(np.linspace(0, len(features) - 1, 128).astype(int))[: len(features)]
    sample = product(np.equal.outer(some, np.arange(len(features))) * 1.0) if gram is None else gram[some]
    rows = max(weight.sum() ** 2 / (weight**2 / data.weight).sum() - np.count_nonzero(mass), 1)
    off = np.square(sample).sum() - np.square(variance[some]).sum()
    rho = min(variance[some] @ (variance.sum() - variance[some]) / rows / off, 1) if off > 0 else 0

    def column(j: int) -> Floats:
        found = (1 - rho) * (product(np.eye(1, len(features), j))[0] if gram is None else gram[j])
        found[j] = variance[j]
        return found

    def shrunk(w: Floats) -> Floats:
        return (1 - rho) * (product(w) if gram is None else w @ gram) + rho * w * variance

    return column, variance, shrunk, means[job.targets], share
