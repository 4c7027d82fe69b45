"""The selector interface: how the scores of candidates become a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._interfaces.fit import Fit, fit_mixture, mixture_of
from kinlasso._interfaces.job import Job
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
        """Weigh every candidate and λ for every target.

        Parameters
        ----------
        job : Job
            The fit that the user has asked for.
        trials : sequence of Trial
            The held-out losses of the candidates on the targets.

        Returns
        -------
        array of shape (steps, targets)
            A row for each step of each trial, in order. Each column sums to 1.
        """

    def select(self, job: Job, trials: Sequence[Trial]) -> Fit:
        """Make the model: by default, the weighted mean of the candidates, fitted to all rows.

        Parameters
        ----------
        job : Job
            The fit that the user has asked for.
        trials : sequence of Trial
            The held-out losses of the candidates on the targets.

        Returns
        -------
        Fit
            The models of the targets.
        """
        weights, shape = self.weights(job, trials), (sum(len(t.curve) for t in trials), len(job.targets))
        if np.shape(weights) != shape or not np.allclose(weights.sum(axis=0), 1):
            raise InputError(
                f"{type(self).__name__}.weights must have the shape {shape} and sum to 1 by column."
            )
        return fit_mixture(job, mixture_of(trials, weights))

    def judges(self, job: Job) -> Ints:
        """Name the tasks whose scores should count.

        Parameters
        ----------
        job : Job
            The fit that the user has asked for.

        Returns
        -------
        array of int
            The targets, by default. If there are more, the search scores and selects for them all, and
            keeps the targets' models.
        """
        return job.targets
