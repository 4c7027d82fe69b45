"""The strategy and tuner interfaces: which candidates there are, and which of them to try."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.fit import Fit, check_fit
from kinlasso._interfaces.hyperparameters import Params, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.mixture import fit_folds, fit_mixture
from kinlasso._interfaces.penalty import Penalty
from kinlasso._interfaces.trial import Trial, first_least


class Strategy(ABC):
    """A way to fit related tasks. To write one, declare a `Recipe`, or put a `Wrapper` around another.

    The search calls `prepare`, and then `fit` on the result. A tuner uses the other methods.

    Attributes
    ----------
    about : str
        One line for users.
    penalty : str or Penalty
        The penalty to use unless the user names one.
    joint : bool
        Whether the tasks are fitted together, so that none can have hyperparameters of its own.
    each_task : bool
        Whether it chooses for each task on its own, so that a path must go on while any task gains.
    projected : bool
        Whether it asks to be wrapped in `Projected`, which keeps the features that held-out rows support.
    chooses_terms : bool
        Whether it adds curves and pairs by `Job.widened`. Otherwise `terms="curves"` curves every column.
    takes_pretrained : bool
        Whether it heeds `job.pretrained`. Otherwise a pretrained model is refused.
    """

    about: str = ""
    penalty: str | Penalty = "l1"
    joint: bool = False
    each_task: bool = False
    projected: bool = False
    chooses_terms: bool = False
    takes_pretrained: ClassVar[bool] = False

    @property
    def innermost(self) -> "Strategy":
        """The strategy inside all wrappers, which is this one unless it is a `Wrapper`."""
        return self

    def prepare(self, job: Job) -> tuple["Strategy", Job]:
        """Refuse a job with an `InputError`, or settle what precedes the search, such as the sources.

        It returns the strategy to fit, which may be another, and the job that all later methods receive.
        """
        return self, job

    def fit(self, job: Job, tuner: "Tuner") -> Fit:
        """Make the targets' models, and the folds' if the job is `with_folds`. By default the tuner does."""
        fit = tuner.tune(self, job)
        check_fit(fit, job)
        if any(trial.partial for trial in fit.trials):
            raise InputError(
                f"{type(self).__name__} has concluded from trials that lack some folds, whose losses do not"
                " compare. Keep only job.scorer.finalists(trials, job.targets)."
            )
        # A strategy with nothing to tune makes no folds, unless it must be weighed against others.
        validated = fit.trials or fit.pooled_trial or job.has_rivals
        return fit_folds(job, fit) if job.with_folds and validated else fit

    @abstractmethod
    def hyperparameters(self) -> set[str]:
        """Name the hyperparameters that the user may fix, besides those of the penalty and the loss."""

    def constants(self) -> Params:
        """Return the values that define the strategy, which the user may repeat but not change."""
        return {}

    @abstractmethod
    def spaces(self, job: Job) -> Sequence[Space]:
        """List the regions to search, with `job.fixed` applied. They have `lambda_task` only if fixed."""

    @abstractmethod
    def candidate(self, job: Job, params: Params) -> Candidate:
        """Describe the fit at one point of a space, after tuning the stages that it stands on."""

    def conclude(self, job: Job, trials: Sequence[Trial]) -> Fit:
        """Make the targets' models from the tuner's trials: by default, at the best candidate and λ.

        Only the `job.scorer.finalists` may compete, since a partial trial may have had the easier folds.
        """
        trials = job.scorer.finalists(trials, job.targets, self.each_task)
        best = trials[int(first_least(np.array([trial.curve.min() for trial in trials])))]
        return self.refit(job, best.candidate, best.best_step(job.one_se)).changed(trials=trials)

    def refit(self, job: Job, candidate: Candidate, step: int) -> Fit:
        """Fit one of this strategy's candidates to all rows, at `candidate.lambdas[step]`."""
        weights = np.outer(np.arange(step + 1) == step, np.ones(len(job.targets)))
        return fit_mixture(job, [(candidate, weights)])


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
        """Score candidates from the strategy's `spaces` with `job.scorer`, and let it `conclude`."""
