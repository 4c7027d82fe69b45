"""Whether held-out rows show that features predict, by more than the search could have found in noise."""

import math

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._interfaces.evaluation import linear_predictors
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.smooth import losses
from kinlasso._interfaces.traits import traits

PER_DOUBLING = 2.0
"""A panel of k columns must gain this times log₂(k + 1) in held-out log-likelihood."""


def supported(job: Job, fit: Fit, sizes: Ints, loss: Floats) -> Bools:
    """Mark the panels up to the largest that beats the first by more than chance.

    `loss` has each panel's held-out loss, summed over the targets. The first panel has only the unpenalised
    features. A pretrained model, or sources that predict, are evidence that the targets need not repeat.
    """
    needed = PER_DOUBLING * np.log2(sizes - sizes[0] + 1) * _design_effect(job, fit)
    if job.pretrained is not None or _gain_of_sources(job, fit) > needed[-1]:
        return np.ones(len(sizes), dtype=bool)
    rows = sum(fold.valid.sizes[job.targets].sum() for fold in job.scorer.folds[False])
    clear = _gain(job, loss[0], loss + fit.optimism, rows) > needed
    return np.arange(len(sizes)) <= np.flatnonzero(clear).max(initial=0)


def _gain(job: Job, null: float, loss: Floats, rows: float) -> Floats:
    """Return the logarithm of the likelihood ratio. An unknown dispersion is profiled out."""
    if traits(job.setup.loss).outcome not in ("real", "count"):
        return null - loss
    return np.asarray(rows / 2 * np.log((null + 1e-300) / np.maximum(loss, 1e-12 * null + 1e-300)))


def _gain_of_sources(job: Job, fit: Fit) -> float:
    """Return what the pooled model gains on the pool's rows, if any task only lends."""
    if (trial := fit.pooled_trial) is None or np.isin(job.pool, job.targets).all():
        return -math.inf
    loss = trial.by_task.sum(axis=1)
    return float(_gain(job, loss[0], loss, trial.sizes.sum()).max())


def _design_effect(job: Job, fit: Fit) -> float:
    """Return the factor by which groups and sampling weights inflate the variance of a held-out gain."""
    if job.units is None:
        return 1.0
    together = apart = 0.0
    for fold, model in zip(job.scorer.folds[False], fit.folds, strict=True):
        valid = fold.valid
        eta = linear_predictors(valid, model, job.targets)[0]
        means = np.array([valid.sum_by_task(valid.weight * output) for output in eta - valid.offset])
        signal = eta - valid.offset - (means / valid.sizes.clip(1e-300))[:, valid.task]
        score = (losses(fold.loss, valid, eta).gradient * signal).sum(axis=0)
        score *= np.isin(valid.task, job.targets)
        together += np.square(np.bincount(job.units[valid.kept], score)).sum()
        apart += score**2 @ (1 / valid.weight)
    return max(together / (apart or 1), 1.0)
