"""A candidate with its scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.problem import Path


@dataclass(frozen=True, eq=False)
class Trial:
    """The held-out losses of one candidate, as far along its path as the search went.

    Parameters
    ----------
    candidate : Candidate
        What was scored.
    losses : array of shape (folds, lambdas, scored tasks)
        The weighted sums of the loss on the validation rows.
    sizes : array of shape (folds, scored tasks)
        The weight of the rows behind each sum.
    paths : tuple of Path, optional
        The solutions of each fold, if they were asked for.
    partial : bool, default False
        Whether only the first few folds were scored. Its losses then compare only with those of such trials.
    """

    candidate: Candidate
    losses: Floats
    sizes: Floats
    paths: tuple[Path | None, ...] = ()
    partial: bool = False

    @cached_property
    def by_task(self) -> Floats:
        """The losses summed over the folds, of shape (lambdas, scored tasks)."""
        return np.asarray(self.losses.sum(axis=0))

    @cached_property
    def curve(self) -> Floats:
        """The mean held-out deviance at each λ; for least squares, the mean squared error."""
        return np.asarray(2 * self.by_task.sum(axis=1) / max(self.sizes.sum(), np.finfo(float).tiny))

    def standard_error(self, task: int | None = None) -> Floats:
        """Estimate the mean deviance's standard error at each λ from the folds' spread, or NaN with one.

        `task` is a place among the scored tasks. By default all of them count.
        """
        part = slice(None) if task is None else slice(task, task + 1)
        sizes = self.sizes[:, part].sum(axis=1)
        seen = sizes > 0
        if seen.sum() < 2:
            return np.full(len(self.curve), np.nan)
        means = 2 * self.losses[seen, :, part].sum(axis=2) / sizes[seen, None]
        share = sizes[seen] / sizes.sum()
        return np.asarray(np.sqrt(share @ (means - share @ means) ** 2 / (seen.sum() - 1)))

    def best_step(self, one_se: bool = False) -> int:
        """Return the step with the least loss or, with `one_se`, the first within one standard error."""
        best = int(first_least(self.curve))
        return self.within_one_se(best) if one_se else best

    def within_one_se(self, step: int, task: int | None = None) -> int:
        """Return the first step whose loss, overall or in one task, is within a standard error of `step`."""
        if len(self.losses) < 2:
            raise InputError("one_se needs an error bar, so a criterion with at least two folds.")
        error = self.standard_error(task)[step]
        if np.isnan(error):
            return step
        curve = self.curve if task is None else 2 * self.by_task[:, task] / self.sizes[:, task].sum()
        return int(np.argmax(curve <= curve[step] + error))


def first_least(losses: Floats) -> Ints:
    """Return the argmin over the first axis, taking the earliest of values that differ by rounding alone."""
    return np.asarray(np.argmax(losses <= losses.min(axis=0) * (1 + 1e-9) + np.finfo(float).tiny, axis=0))
