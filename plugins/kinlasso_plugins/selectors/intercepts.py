"""Intercepts that borrow from each other. A free one costs a task of n rows about 1/n of its error."""

import numpy as np
from scipy.special import softmax

from kinlasso.plugin import Fit, Floats, Job
from kinlasso_plugins.selectors.noise import Noise

MOST_ROWS = 4
"""The shrinkage of a task of n rows is at most 4/(n + 4), so that a level of its own survives."""


def shrunk_intercepts(job: Job, fit: Fit, noise: Noise) -> Floats:
    """Return intercepts that shrink the targets' predictions for the average row toward each other.

    These levels are taken as normal, with a flat prior on their mean and on their deviation τ.
    """
    data, targets = job.data, job.targets
    if not job.setup.fit_intercept or len(targets) < 3:  # With fewer, τ has no posterior.
        return fit.intercept
    average_row = np.bincount(data.rows, data.weight / data.weight.sum(), data.X.shape[0]) @ data.X
    level = fit.intercept + fit.coef @ average_row
    sizes, dispersion = data.sizes[targets], noise.dispersion[targets]
    # A task with a large error is more often an exception than a vague copy of the others.
    dispersion = np.minimum(dispersion, np.average(dispersion, weights=sizes))
    variance = dispersion / (noise.curvature[targets] * sizes)

    tau = np.sqrt(variance.mean()) * np.geomspace(0.05, 1e4, 64)[:, None]
    precision = 1 / (variance + tau**2)
    total = precision.sum(axis=1, keepdims=True)
    pull = np.minimum(variance * precision, MOST_ROWS / (sizes + MOST_ROWS))
    shifts = []
    for output in level.T:
        apart = (precision / total) @ output[:, None] - output
        evidence = (np.log(precision) - precision * apart**2).sum(axis=1) / 2 - np.log(total[:, 0]) / 2
        shifts.append(softmax(evidence + np.log(tau[:, 0])) @ (pull * apart))
    return np.asarray(fit.intercept + np.transpose(shifts))
