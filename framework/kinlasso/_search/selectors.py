"""The selectors that choose one candidate and one λ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.selector import Selector
from kinlasso._interfaces.trial import Trial, first_least


@dataclass(frozen=True, kw_only=True)
class Best(Selector):
    """Choose the candidate and the λ with the least held-out loss. Ties go to the earlier one.

    Parameters
    ----------
    each_task : bool, default False
        Whether each task chooses by its own rows. Otherwise all tasks get the same choice.
    one_se : bool, default False
        Whether to move to the largest λ whose loss is within one standard error of the least. The
        estimators' argument of that name also turns this on.

    Examples
    --------
    >>> from kinlasso.plugin import Best, Recipe
    >>> Recipe("One sparse Lasso for each task.", selector=Best(each_task=True, one_se=True)).each_task
    True
    """

    each_task: bool = False
    one_se: bool = False

    def weights(self, job: Job, trials: Sequence[Trial]) -> Floats:
        # Means, since a criterion may score the candidates of different strategies on different rows.
        losses = np.concatenate([trial.curve for trial in trials])[:, None].repeat(len(job.targets), axis=1)
        if self.each_task:  # A task with no held-out row follows the others.
            own = np.concatenate([trial.by_task for trial in trials])
            losses = np.where(trials[0].sizes.sum(axis=0) > 0, own, losses)
        best = first_least(losses)
        if self.one_se or job.one_se:
            starts = np.cumsum([0, *(len(trial.curve) for trial in trials)])
            for task, winner in enumerate(np.searchsorted(starts, best, side="right") - 1):
                step, judge = best[task] - starts[winner], task if self.each_task else None
                best[task] = starts[winner] + trials[winner].within_one_se(step, judge)
        return np.equal.outer(np.arange(len(losses)), best).astype(np.float64)
