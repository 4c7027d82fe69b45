"""How noisy each task is, which puts tasks of any size, scale and family on one footing."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kinlasso.plugin import Floats, Ints, Job, Loss, Setup, Smooth, Tasks, information, profile, traits

PRIOR_ROWS = 3
"""A task's dispersion is drawn toward that of all tasks, as if by this many rows."""


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of every task of the data. One row's gradient has the variance dispersion·curvature."""

    loss: Loss
    sizes: Floats
    curvature: Floats
    """The loss's mean second derivative, with intercepts alone."""
    dispersion: Floats
    """The mean deviance; 1 where the family fixes it."""

    @staticmethod
    def at_null(data: Tasks, setup: Setup) -> "Noise":
        """Estimate the noise from a model of intercepts alone."""
        return data.cached(_at_null, setup)

    def held_out(self, tasks: Ints, losses: Floats, sizes: Floats) -> Self:
        """Take the dispersion of some tasks from their held-out losses, summed over `sizes` rows."""
        dispersion = self.dispersion.copy()
        if losses.any():
            dispersion[tasks] = _dispersion(self.loss, losses, sizes)
        return replace(self, dispersion=dispersion)

    @property
    def gradient_error(self) -> Floats:
        """The standard error of the mean loss's gradient in a standardised feature: σ/√n."""
        return np.sqrt(self.dispersion * self.curvature / self.sizes)


def negative_log_likelihood(loss: Loss, losses: Floats, sizes: Floats) -> Floats:
    """Convert summed losses, options × tasks. An unknown dispersion is integrated out, with its units."""
    if not traits(loss).has_dispersion:
        return losses
    typical = losses.sum(axis=1).min() / max(sizes.sum(), 1)
    return np.asarray((sizes + PRIOR_ROWS) / 2 * np.log(losses + PRIOR_ROWS * typical + np.finfo(float).tiny))


def typical_curvature(job: Job) -> float:
    """Return the loss's second derivative in a typical coefficient at zero: the unit of a quadratic penalty.

    It is 1 for least squares on standardised features, whatever the units of y.
    """
    return job.data.cached(_typical_curvature, job.setup, job.pool)


def _typical_curvature(data: Tasks, setup: Setup, tasks: Ints) -> float:
    smooth = Smooth.of(setup.problem(data, tasks))
    null, data = profile(smooth, np.zeros(smooth.problem.centre.shape)).losses, smooth.data
    by_row = information(setup.loss, data, null).sum() / data.weight.sum()
    return float(by_row * data.variances()[1].mean()) or 1.0


def _at_null(data: Tasks, setup: Setup) -> Noise:
    problem = setup.problem(data, np.arange(data.n_tasks), shared=True)
    null = profile(Smooth.of(problem), problem.centre).losses
    curvature = _moderated(data.sum_by_task(information(setup.loss, data, null)), data.sizes)
    return Noise(setup.loss, data.sizes, curvature, _dispersion(setup.loss, null.total, data.sizes))


def _dispersion(loss: Loss, losses: Floats, sizes: Floats) -> Floats:
    return _moderated(2 * losses, sizes) if traits(loss).has_dispersion else np.ones(len(sizes))


def _moderated(sums: Floats, sizes: Floats) -> Floats:
    """Return each task's mean, shrunk toward the overall mean. It is positive even if y is constant."""
    return np.asarray((sums + PRIOR_ROWS * (sums.sum() / sizes.sum() or 1.0)) / (sizes + PRIOR_ROWS))
