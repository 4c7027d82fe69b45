"""The smooth part of a problem, which is its loss and its ridge term, evaluated on whole arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.loss import Loss, stratum_derivatives, stratum_value
from kinlasso._interfaces.problem import Problem
from kinlasso._interfaces.traits import traits
from kinlasso._jit.kernel import kernel


class Losses(NamedTuple):
    """Each task's weighted sum of the loss, and its derivatives, which are outputs × observations."""

    total: Floats
    gradient: Floats
    curvature: Floats


def losses(loss: Loss, data: Tasks, eta: Floats) -> Losses:
    """Evaluate the loss at `eta`, outputs × observations, to which no intercept or offset is added.

    The result has each task's weighted `total`, and the weighted `gradient` and `curvature`, which are shaped
    like `eta`. The curvature is the diagonal of the Hessian.
    """
    if traits(loss).least_squares:
        residual = eta - data.y[:, 0]
        gradient = data.weight * residual
        return Losses(data.sum_by_task(gradient[0] * residual[0]) / 2, gradient, data.weight[None])
    found = Losses(np.zeros(data.n_tasks), np.empty(eta.shape), np.empty(eta.shape))
    sum_losses(
        loss, data.y, np.ascontiguousarray(eta)[None], data.weight, data.bounds, found.total[None], *found[1:]
    )
    return found


def information(loss: Loss, data: Tasks, found: Losses) -> Floats:
    """Return each observation's Fisher information about the linear predictor, given the result of `losses`.

    It is a unit of scale, in which a row of weight 2 counts exactly as two rows: the curvature, averaged over
    the outputs. Where a baseline is profiled out, that is not linear in a row's weight, so the event or else
    the squared score stands in. A piecewise linear loss has its curvature in a few rows, by chance, so each
    task's squared scores over its deviance stand in, as they could for least squares.
    """
    if traits(loss).piecewise_linear:
        squares = data.sum_by_task(found.gradient[0] ** 2 / data.weight)
        return np.asarray(data.weight * (squares / (2 * found.total).clip(1e-300))[data.task])
    if traits(loss).outcome == "survival":
        return data.weight * data.y[:, 1]
    if traits(loss).has_baseline:
        return np.asarray(found.gradient[0] ** 2 / data.weight)
    return np.asarray(found.curvature.mean(axis=0))


@kernel
def sum_losses(
    loss: Loss,
    y: Floats,
    etas: Floats,
    weight: Floats,
    bounds: Ints,
    totals: Floats,
    first: Floats,
    second: Floats,
) -> None:
    """Fill `totals`, lambdas × tasks, and the derivatives unless their arrays are empty."""
    for task in range(len(bounds) - 1):
        own = slice(bounds[task], bounds[task + 1])
        for step in range(len(etas) if own.start < own.stop else 0):
            totals[step, task] = stratum_value(loss, y[own], etas[step, :, own], weight[own])
            if len(first):
                stratum_derivatives(
                    loss, y[own], etas[step, :, own], weight[own], first[:, own], second[:, own]
                )


@dataclass(frozen=True, eq=False)
class Smooth:
    """The smooth part of a problem, with its design as a linear operator that never copies all of X.

    Attributes
    ----------
    problem : Problem
        The problem.
    data : Tasks
        The observations of the problem's tasks alone.
    model : ndarray of shape (n_observations,)
        The index of each observation's model.
    share : ndarray of shape (n_models,)
        Each model's `loss_weight` divided by the total weight of its observations. This factor turns a sum of
        losses into the model's term of the objective.
    """

    problem: Problem
    data: Tasks
    model: Ints
    share: Floats

    @staticmethod
    def of(problem: Problem) -> "Smooth":
        """Make the smooth part of a problem."""
        data, models = problem.data, len(problem.weights)
        if len(problem.tasks) < data.n_tasks:
            data = data.subset(np.isin(data.task, problem.tasks))
        model = np.zeros_like(data.task) if problem.shared else np.searchsorted(problem.tasks, data.task)
        sizes = np.bincount(model, data.weight, models)
        return Smooth(problem, data, model, problem.loss_weight / np.where(sizes > 0, sizes, 1))

    def predictor(self, coef: Floats) -> Floats:
        """Return X·w, outputs × observations, for coefficients that are models × outputs × features."""
        X, rows = self.data.X, self.data.rows
        eta = np.zeros(self.data.offset.shape)
        if not coef.any():
            return eta
        if self._at_once:
            every = X @ coef.reshape(-1, X.shape[1]).T
            return np.ascontiguousarray(every.reshape(-1, *coef.shape[:2])[rows, self.model].T)
        for model, span in self._chunks():
            eta[:, span] = (X[rows[span]] @ coef[model].T).T
        return eta

    def adjoint(self, z: Floats) -> Floats:
        """Turn derivatives z in the linear predictor into a gradient: each model's `share` times its Xᵀz."""
        X, rows, shape = self.data.X, self.data.rows, self.problem.centre.shape
        if self._at_once:
            cells = self.model * X.shape[0] + rows
            spread = [np.bincount(cells, one, shape[0] * X.shape[0]).reshape(shape[0], -1) for one in z]
            sums = (np.stack(spread, axis=1).reshape(-1, X.shape[0]) @ X).reshape(shape)
        else:
            sums = np.zeros(shape)
            for model, span in self._chunks():
                sums[model] += z[:, span] @ X[rows[span]]
        return np.ascontiguousarray(sums * self.share[:, None, None])

    def by_model(self, per_task: Floats) -> Floats:
        """Turn a sum of losses for every task of the data into each model's term of the objective."""
        own = per_task[self.problem.tasks]
        return self.share * (own.sum() if self.problem.shared else own)

    def pull(self, coef: Floats) -> tuple[Floats, Floats]:
        """Return each model's ridge term, ½·Σ_j pull_j·(w_j − anchor_j)², and its gradient."""
        apart = coef - self.problem.anchor
        gradient = self.problem.pull[:, None] * apart
        return (gradient * apart).sum(axis=(1, 2)) / 2, gradient

    @property
    def _at_once(self) -> bool:
        """Whether applying every model to every row, in one product, beats gathering each model's rows."""
        return bool(len(self.share) * self.data.X.shape[0] <= 8 * len(self.model))

    def _chunks(self) -> list[tuple[int, slice]]:
        """Split each model's observations into slices whose rows take little memory to gather."""
        edges = np.searchsorted(self.model, np.arange(len(self.share) + 1))
        length = max(2**20 // self.data.n_features, 64)
        return [
            (model, slice(start, min(start + length, edges[model + 1])))
            for model in range(len(self.share))
            for start in range(edges[model], edges[model + 1], length)
        ]
