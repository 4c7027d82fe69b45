"""The shares of two models in their average, from how well each mix of them predicts held-out rows."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from kinlasso.plugin import Fit, Floats, Job, Path, Selector, Trial
from kinlasso_plugins.selectors.noise import negative_log_likelihood

MIXES = np.linspace(0, 1, 11)
TEMPERING = 1.0


def posterior_shares(job: Job, fits: Sequence[Fit]) -> Floats:
    """Return the posterior mean of two fits' shares, from a uniform prior. Without evidence they are equal."""
    losses, sizes, mixes = 0.0, 0.0, np.c_[1 - MIXES, MIXES]
    for fold, *pair in zip(job.scorer.folds[False], *(fit.folds for fit in fits), strict=True):
        both = Path.joined(pair)
        mixed = Path(np.tensordot(mixes, both.coef, 1), np.tensordot(mixes, both.intercept, 1), 0 * MIXES)
        losses, sizes = losses + fold.losses(mixed, job.targets), sizes + fold.valid.sizes
    scores = negative_log_likelihood(job.setup.loss, losses[:, job.targets], sizes[job.targets])
    return softmax(-TEMPERING * scores.sum(axis=1)) @ mixes


class CommonPosterior(Selector):
    """Average the candidates by their tempered held-out likelihoods, with the same weights in all tasks."""

    def weights(self, job: Job, trials: Sequence[Trial]) -> Floats:
        losses, sizes = np.concatenate([trial.by_task for trial in trials]), trials[0].sizes.sum(axis=0)
        scores = negative_log_likelihood(job.setup.loss, losses, sizes).sum(axis=1)
        return np.outer(softmax(-T2 * scores), np.ones(len(job.targets)))
T2 = 0.25
