"""The selector interface: how the scores of candidates become a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.mixture import fit_mixture
from kinlasso._interfaces.trial import Trial


class Selector(ABC):
    """A rule that turns the scores of candidates into a model, by giving each candidate and λ a weight.

    It is the selector that honours `job.one_se`.

    Attributes
    ----------
    each_task : bool
        Whether it chooses for each task on its own, so that a path must go on while any task gains.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import Selector
    >>> class BestThree(Selector):
    ...     def weights(self, job, trials):
    ...         loss = np.concatenate([trial.curve for trial in trials])
    ...         best = loss <= np.sort(loss)[:3].max()
    ...         return np.outer(best / best.sum(), np.ones(len(job.targets)))
    """

    each_task: bool = False

    @abstractmethod
    def weights(self, job: Job, trials: Sequence[Trial]) -> Floats:
        """Return weights with a row for each step of each trial, and a column for each target.

        The trials have the candidates' held-out losses on the targets, from all folds, and
        `job.scorer.held_out(trials, task)` gives the predictions behind them. Each column sums to 1.
        """

    def select(self, job: Job, trials: Sequence[Trial]) -> Fit:
        """Make the targets' models: by default, the weighted mean of the candidates, fitted to all rows."""
        ends = np.cumsum([len(trial.curve) for trial in trials]).tolist()
        weights, shape = self.weights(job, trials), (ends[-1], len(job.targets))
        if np.shape(weights) != shape or not np.allclose(weights.sum(axis=0), 1):
            raise InputError(
                f"{type(self).__name__}.weights must have the shape {shape} and sum to 1 by column."
            )
        by_trial = zip(trials, np.split(weights, ends[:-1]), strict=True)
        return fit_mixture(job, [(trial.candidate, own) for trial, own in by_trial])

    def judges(self, job: Job) -> Ints:
        """Return the tasks whose scores count. Models of those that are no targets are dropped."""
        return job.targets
