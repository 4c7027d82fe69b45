"""How noisy each task is, which puts tasks of any size, scale and family on one footing."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kinlasso.plugin import Floats, Ints, Job, Loss, Setup, Smooth, information, profile, traits

PRIOR_ROWS = 3
"""A task's dispersion is drawn toward that of all tasks, as if by this many rows."""


@dataclass(frozen=True, eq=False)
class Noise:
    """For every task of the data. One row's gradient has the variance dispersion·curvature."""

    loss: Loss
    sizes: Floats
    curvature: Floats
    """The loss's mean second derivative, with intercepts alone."""
    dispersion: Floats
    """The mean deviance; 1 where the family fixes it."""

    @classmethod
    def at_null(cls, job: Job, setup: Setup) -> "Noise":
        """By a model of intercepts alone."""

        def make() -> Noise:
            data = job.data
            problem = setup.problem(data, np.arange(data.n_tasks), shared=True)
            null = profile(Smooth.of(problem), problem.centre).losses
            curvature = _moderated(data.sum_by_task(information(setup.loss, data, null)), data.sizes)
            return cls(setup.loss, data.sizes, curvature, _dispersion(setup.loss, null.total, data.sizes))

        return job.data.memo(("noise", repr(setup.loss)), make)

    def held_out(self, tasks: Ints, losses: Floats, sizes: Floats) -> Self:
        """With the dispersion of some tasks taken from their held-out losses, summed over `sizes` rows."""
        dispersion = self.dispersion.copy()
        if losses.any():
            dispersion[tasks] = _dispersion(self.loss, losses, sizes)
        return replace(self, dispersion=dispersion)

    @property
    def gradient_error(self) -> Floats:
        """The standard error of the mean loss's gradient in a standardised feature: σ/√n."""
        return np.sqrt(self.dispersion * self.curvature / self.sizes)


def negative_log_likelihood(loss: Loss, losses: Floats, sizes: Floats) -> Floats:
    """From summed losses, options × tasks. An unknown dispersion is integrated out, and its units with it."""
    if not _has_dispersion(loss):
        return losses
    typical = losses.sum(axis=1).min() / max(sizes.sum(), 1)
    return np.asarray((sizes + PRIOR_ROWS) / 2 * np.log(losses + PRIOR_ROWS * typical + np.finfo(float).tiny))


def _has_dispersion(loss: Loss) -> bool:
    return traits(loss).outcome in ("real", "count")


def _dispersion(loss: Loss, losses: Floats, sizes: Floats) -> Floats:
    return _moderated(2 * losses, sizes) if _has_dispersion(loss) else np.ones(len(sizes))


def _moderated(sums: Floats, sizes: Floats) -> Floats:
    """Each task's mean, drawn toward the overall mean. It is positive even if y is constant."""
    return np.asarray((sums + PRIOR_ROWS * (sums.sum() / sizes.sum() or 1.0)) / (sizes + PRIOR_ROWS))
