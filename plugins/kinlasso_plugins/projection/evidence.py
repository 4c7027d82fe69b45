"""Whether held-out rows show that features predict, by more than the search could have found in noise."""

import math

import numpy as np

from kinlasso.plugin import Bools, Fit, Floats, Ints, Job, losses, means_by, traits

ODDS = 30
"""Each column of a panel needs this held-out likelihood ratio: k columns need 30·k."""
_TINY = 1e-300


def supported(job: Job, fit: Fit, sizes: Ints, loss: Floats) -> Bools:
    """Mark the panels whose size the held-out rows support, given each one's loss summed over the targets.

    The first panel has only the unpenalised features, and the evidence is the best panel's gain over it. A
    pretrained model, or sources that predict, are evidence that the targets need not repeat.
    """
    if job.pretrained is not None:
        return np.ones(len(sizes), dtype=bool)
    rows = fit.held_out_losses(job)[1].sum()
    gain = _gain(job, 2 * loss[0] / rows, 2 * (loss.min() + fit.optimism) / rows, rows)
    if (trial := fit.pooled_trial) and not np.isin(job.pool, job.targets).all():
        gain = max(gain, _gain(job, trial.curve[0], trial.curve.min(), trial.sizes.sum()))
    needed = np.log(np.maximum(ODDS * (sizes - sizes[0]), 1))
    return np.asarray(needed <= max(gain / _design_effect(job, fit) - _choice_of_sources(job), 0))


def held_out_gain(job: Job, before: Fit, after: Fit) -> float:
    """Return the held-out log-likelihood ratio of two fits, discounted for groups and sampling weights."""
    (first, rows), (second, _) = before.held_out_losses(job), after.held_out_losses(job)
    total = rows.sum() or 1.0
    return _gain(job, 2 * first.sum() / total, 2 * second.sum() / total, total) / _design_effect(job, after)


def _choice_of_sources(job: Job) -> float:
    """Return the logarithm of the number of pools like those chosen. The held-out rows helped to choose."""
    offered = job.data.n_tasks - len(job.targets)
    counts = [len(pool) - len(job.targets) for pool, _ in job.pools]
    return math.log(sum(math.comb(offered, count) for count in counts) or 1)


def _gain(job: Job, null: float, deviance: float, rows: float) -> float:
    """Return the log-likelihood ratio of two mean deviances. An unknown dispersion is profiled out."""
    if not traits(job.setup.loss).has_dispersion:
        return rows / 2 * (null - deviance)
    return rows / 2 * math.log(max(null, _TINY) / max(deviance, 1e-12 * null, _TINY))


def _design_effect(job: Job, fit: Fit) -> float:
    """Return the factor by which groups and sampling weights inflate the variance of a held-out gain."""
    weight = job.data.weight[np.isin(job.data.task, job.targets)]
    kish = 1.0 if job.weights_count else float(weight @ weight / weight.sum())
    if job.units is None:
        return kish
    together = apart = 0.0
    for fold, eta in zip(job.scorer.folds[False], fit.held_out_predictions(job), strict=True):
        valid, signal = fold.valid, eta - fold.valid.offset
        signal -= means_by(valid.task, signal.T, valid.weight)[valid.task].T
        score = (losses(fold.loss, valid, eta).gradient * signal).sum(axis=0)
        score *= np.isin(valid.task, job.targets)
        together += np.square(np.bincount(job.units[valid.kept], score)).sum()
        apart += score @ score
    return kish * max(together / (apart or 1), 1.0)
