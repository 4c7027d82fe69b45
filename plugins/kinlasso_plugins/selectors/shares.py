"""The shares of two models in their average, from how well each mixture predicts the held-out rows."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from kinlasso.plugin import Fit, Floats, Job, Path
from kinlasso_plugins.selectors.noise import negative_log_likelihood

MIXES = np.linspace(0, 1, 11)
"""The shares of the second model that are scored."""


def posterior_shares(job: Job, fits: Sequence[Fit]) -> Floats:
    """Return the posterior mean of two fits' shares under a uniform prior, which is ½ without evidence."""
    mixes, targets = np.c_[1 - MIXES, MIXES], job.targets
    losses, sizes = np.zeros((len(MIXES), len(targets))), np.zeros(len(targets))
    for fold, *pair in zip(job.scorer.folds[False], *(fit.folds for fit in fits), strict=True):
        both = Path.joined(pair)
        mixed = Path(np.tensordot(mixes, both.coef, 1), np.tensordot(mixes, both.intercept, 1), 0 * MIXES)
        losses += fold.losses(mixed, targets)[:, targets]
        sizes += fold.valid.sizes[targets]
    scores = negative_log_likelihood(job.setup.loss, losses, sizes).sum(axis=1)
    # Folds share training rows, so the likelihood is tempered.
    return np.asarray(softmax(-scores / 2) @ mixes)
