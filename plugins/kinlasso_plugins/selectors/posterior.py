"""Model averaging by tempered held-out likelihoods, with a prior that the tasks share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from kinlasso.plugin import Best, Floats, Ints, Job, Selector, Trial
from kinlasso_plugins.selectors.noise import negative_log_likelihood

TEMPERING = 0.25
"""The power of each likelihood. Folds share training rows, so held-out likelihoods overstate the evidence."""
UNIFORM_SHARE = 0.25
"""The share of the prior that is uniform, so that an unusual task can depart from the others' choice."""
NEGLIGIBLE = 0.02
"""A weight below this share of the task's largest is dropped: it would add features and little else."""


@dataclass(frozen=True)
class Posterior(Selector):
    """Average the candidates and their λ by posterior weights.

    With S_kt the negative log-likelihood of option k on the held-out rows of task t, the weight is
    proportional to π_k·exp(−S_kt/4). The prior π is three parts softmax(−Σ_t S_kt/4) and one part uniform.
    So a small task follows the others, and a large one can depart. A target's sources join in the prior.
    With `one_se` or a fixed `lambda_task`, it chooses as `Best` does.

    Examples
    --------
    >>> from kinlasso.plugin import Average
    >>> from kinlasso_plugins.selectors import Posterior
    >>> blend = Average("Offset or the group Lasso.", ["offset", "group-lasso"], selector=Posterior())
    """

    def judges(self, job: Job) -> Ints:
        return job.pool if job.choose_sources and _averages(job) else job.targets

    def weights(self, job: Job, trials: Sequence[Trial]) -> Floats:
        if not _averages(job):
            return Best().weights(job, trials)
        losses, sizes = np.concatenate([trial.by_task for trial in trials]), trials[0].sizes.sum(axis=0)
        scores = TEMPERING * negative_log_likelihood(trials[0].candidate.setup.loss, losses, sizes)
        prior = (1 - UNIFORM_SHARE) * softmax(-scores.sum(axis=1)) + UNIFORM_SHARE / len(scores)
        weights = softmax(np.log(prior)[:, None] - scores, axis=0)
        weights[weights < NEGLIGIBLE * weights.max(axis=0)] = 0
        return np.asarray(weights / weights.sum(axis=0))


def _averages(job: Job) -> bool:
    return not job.one_se and "lambda_task" not in job.fixed
