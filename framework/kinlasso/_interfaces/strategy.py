"""The strategy and tuner interfaces: which candidates there are, and which of them to try."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.fit import Fit, fit_mixture, one_step
from kinlasso._interfaces.hyperparameters import Params, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.trial import Trial, first_least


class Strategy(ABC):
    """A way to fit related tasks, as a tuner sees it. To write one, declare a `Recipe`.

    Attributes
    ----------
    about : str
        One line for users.
    penalty : str
        The name of the penalty to use unless the user names one.
    joint : bool
        Whether the tasks are fitted together, so that none can have hyperparameters of its own.
    each_task : bool
        Whether it chooses for each task on its own, so that a path must go on while any task gains.
    projected : bool
        Whether the search keeps only as many features as held-out rows support, which may be none. An
        average of several members is also projected to the fewest features that cost next to nothing.
    """

    about: str = ""
    penalty: str = "l1"
    joint: bool = False
    each_task: bool = False
    projected: bool = False

    def prepare(self, job: Job) -> tuple["Strategy", Job]:
        """Refuse a job with an `InputError`, or settle what precedes the search, such as the sources.

        Parameters
        ----------
        job : Job
            The fit that the user has asked for.

        Returns
        -------
        strategy : Strategy
            The strategy to tune, which may be another.
        job : Job
            The job to tune it on.
        """
        return self, job

    @abstractmethod
    def hyperparameters(self) -> set[str]:
        """Name the hyperparameters that the user may fix, besides those of the penalty and the loss.

        Returns
        -------
        set of str
            The names.
        """

    def constants(self) -> Params:
        """Give the values that define the strategy, which the user may repeat but not change.

        Returns
        -------
        mapping from str to float
            The values, by name.
        """
        return {}

    @abstractmethod
    def spaces(self, job: Job) -> Sequence[Space]:
        """List the regions to search.

        Parameters
        ----------
        job : Job
            The prepared job.

        Returns
        -------
        sequence of Space
            The regions, with `job.fixed` applied. `lambda_task` is in them only if it is fixed.
        """

    @abstractmethod
    def candidate(self, job: Job, params: Params) -> Candidate:
        """Describe the fit at one point of a space, without fitting or scoring anything.

        Parameters
        ----------
        job : Job
            The prepared job.
        params : mapping from str to float
            The point.

        Returns
        -------
        Candidate
            What `job.scorer.score` takes.
        """

    def conclude(self, job: Job, trials: Sequence[Trial]) -> Fit:
        """Make the model that the scores speak for: by default, the best candidate and λ for all tasks.

        Parameters
        ----------
        job : Job
            The prepared job.
        trials : sequence of Trial
            The scores of the candidates that the tuner has tried.

        Returns
        -------
        Fit
            The models of the targets.
        """
        best = trials[int(first_least(np.array([trial.curve.min() for trial in trials])))]
        return self.refit(job, best.candidate, best.best_step(job.one_se)).changed(trials=trials)

    def refit(self, job: Job, candidate: Candidate, step: int) -> Fit:
        """Fit one candidate to all rows, at one step of its path.

        Parameters
        ----------
        job : Job
            The prepared job.
        candidate : Candidate
            One of this strategy's candidates.
        step : int
            An index into its `lambdas`.

        Returns
        -------
        Fit
            The models of the targets.
        """
        return fit_mixture(job, one_step(job, candidate, step))


class Tuner(ABC):
    """A rule for which candidates to try.

    Attributes
    ----------
    runs_study : bool
        Whether it judges each candidate alone and keeps the best. The strategy sees it as `job.in_study`.

    Examples
    --------
    >>> from kinlasso.plugin import Range, Tuner
    >>> class LastValues(Tuner):
    ...     def tune(self, strategy, job):
    ...         space = strategy.spaces(job)[0]
    ...         point = {k: v.grid[-1] if isinstance(v, Range) else v for k, v in space.items()}
    ...         trials = job.scorer.score([strategy.candidate(job, point)], job.targets)
    ...         return strategy.conclude(job, trials)
    """

    runs_study: ClassVar[bool] = False

    @abstractmethod
    def tune(self, strategy: Strategy, job: Job) -> Fit:
        """Score candidates from `strategy.spaces` with `job.scorer`, and let the strategy conclude.

        Parameters
        ----------
        strategy : Strategy
            The prepared strategy.
        job : Job
            The prepared job.

        Returns
        -------
        Fit
            The models of the targets.
        """
