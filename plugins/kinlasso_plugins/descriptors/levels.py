"""The tasks' levels under one common model, as normal estimates that a regression can take."""

from dataclasses import replace

import numpy as np

from kinlasso.plugin import (
    Floats,
    Ints,
    Loss,
    Tasks,
    bare_predictor,
    best_intercepts,
    information,
    losses,
    sums_by,
    traits,
)
from kinlasso_plugins.descriptors.regression import Regression

MOST_STEPS, SETTLED = 30, 1e-3
"""The steps of penalised quasi-likelihood end once no level moves by `SETTLED`, on the link's scale."""


class TaskLevels:
    """What some tasks add to the linear predictor of the model `coef`, and their descriptors Z.

    Where each task has a baseline, its level is measured against one baseline for all.
    """

    def __init__(self, loss: Loss, data: Tasks, tasks: Ints, coef: Floats, Z: Floats) -> None:
        data = data.subset(np.isin(data.task, tasks))
        eta, order = bare_predictor(data, coef[None], tasks), np.argsort(data.y[:, 0], kind="stable")
        self._levels = best_intercepts(loss, data, eta)[tasks]
        self._loss, self._Z, self._eta = loss, Z, (eta + data.offset)[:, order]
        self._task = np.searchsorted(tasks, data.task[order])
        self._merged = replace(data, bounds=data.bounds[[0, -1]], y=data.y[order], weight=data.weight[order])

    def regression(self, forced: list[int], chosen: list[int], bounds: Floats) -> Regression:
        """Expand the loss around the levels' posterior means under a regression on some descriptors.

        A task with few events then counts for as much as its expected events, and not its observed ones.
        """
        for _ in range(0 if traits(self._loss).in_units_of_y else MOST_STEPS):
            step = self._expanded().solve(forced, chosen, bounds)[1] - self._levels
            # The curvature is only the diagonal, on which several outputs would overshoot.
            self._levels += step.clip(-1, 1) / min(step.shape[1], 2)
            if abs(step - step.mean(axis=0)).max() < SETTLED:
                break
        return self._expanded()

    def _expanded(self) -> Regression:
        eta = self._eta + self._levels[self._task].T
        gradient, curvature, dispersion = expansion(self._loss, self._merged, eta)
        slope, bend = sums_by(self._task, gradient.T), sums_by(self._task, curvature.T)
        bend = bend.clip(1e-9 * bend.max() or 1e-9)
        return Regression(self._levels - slope / bend, dispersion / bend, self._Z)


def expansion(loss: Loss, data: Tasks, eta: Floats) -> tuple[Floats, Floats, float]:
    """Return the loss's gradient and curvature at a linear predictor, and the dispersion there."""
    kind, found = traits(loss), losses(loss, data, eta)
    _, gradient, curvature = found
    if kind.in_units_of_y:  # A robust loss has its curvature in a few rows, by chance.
        curvature = data.weight[None] * (information(loss, data, found).sum() / data.weight.sum() or 1)
    dispersion = (gradient**2 / data.weight).sum() / curvature.sum() if kind.has_dispersion else 1.0
    return gradient, curvature, max(dispersion, 1e-100)
