"""The outer folds of a comparison, and what a method's fit to one of them leaves."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from kinlasso._analysis.comparison import OutOfFold
from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError
from kinlasso._input.arguments import Arguments
from kinlasso._input.observations import Observations
from kinlasso._input.order import is_forward
from kinlasso._input.splits import split, split_by_task, split_forward
from kinlasso._input.training import targets_and_pool, task_scale
from kinlasso._interfaces.families import as_family
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.measures import Measures
from kinlasso._model.held_out import held_out


@dataclass(frozen=True, eq=False)
class FoldFit:
    """One method's predictions of one fold, as plain data. The arrays are as in `HeldOut` and `OutOfFold`."""

    eta: np.ndarray
    featureless: np.ndarray
    baseline: np.ndarray
    baselines: tuple[np.ndarray, ...] = ()
    interval: np.ndarray | None = None
    shapes: int = 0
    columns: float = np.nan
    seconds: float = np.nan
    warnings: tuple[tuple[str, str, str, int], ...] = ()
    """Each warning's category and text, and the file and the line that issued it."""


class OuterFolds:
    """Splits of `seen`, which is `observed` with the classes' weights. Only the targets are tested."""

    splits: list[tuple[Bools, Bools]]
    inner: Observations
    """The observations as a fit within a fold takes them."""
    tested: Ints
    """The observations that are tested, one fold after another."""

    def __init__(
        self, observed: Observations, seen: Observations, cv: Any, repeats: int, arguments: Arguments
    ) -> None:
        if not isinstance(repeats, Integral) or repeats < 1:
            raise InputError(f"repeats must be a positive whole number, not {repeats!r}.")
        if repeats > 1 and not isinstance(cv, Integral):
            raise InputError("repeats shuffles the rows anew, so cv must be a number of folds.")
        targets = targets_and_pool(seen.tasks, arguments)[0]
        if is_forward(cv):
            splits = split_forward(seen, targets, nested=True)
        elif isinstance(cv, str) and cv == "tasks":
            splits = split_by_task(seen)
        else:
            splits = [pair for k in range(repeats) for pair in split(seen, cv, arguments.seed + k)]
        of_target = np.isin(seen.task, targets)
        self.splits = [(train, test & of_target) for train, test in splits if (test & of_target).any()]
        if not self.splits:
            raise InputError("cv holds out no row of a target.")
        # Tuning must divide each task's rows, which groups of whole tasks would forbid.
        self.inner = replace(seen, groups=None) if _groups_hold_tasks(seen) else seen
        self.tested = np.concatenate([np.flatnonzero(test) for _, test in self.splits])
        self.share_tested: float = len(self.tested) / of_target.sum()
        self._observed: Observations = replace(observed.select(self.tested), groups=self.inner.groups)
        self._scale: Floats = task_scale(seen, arguments)[seen.task[self.tested]]
        self._measures: Measures = measures_under(seen.family, arguments.params)

    @property
    def share_of_new_tasks(self) -> float:
        """The share of the tested observations whose task their fold was not trained on."""
        task = self.inner.task
        new = [~np.isin(task[test], task[train]) for train, test in self.splits]
        return float(np.concatenate(new).mean())

    @property
    def test_over_train(self) -> float:
        """The number of tested observations over that of training ones, in the tasks that are ever tested.

        If most are of new tasks, which are predicted from the others, then all tasks count.
        """
        own = np.isin(self.inner.task, self.inner.task[self.tested]) | (self.share_of_new_tasks > 0.5)
        return len(self.tested) / max(sum(int((train & own).sum()) for train, _ in self.splits), 1)

    def joined(self, fits: list[FoldFit]) -> OutOfFold:
        """Put one method's predictions of all folds beside the outcomes."""
        baselines: list[Floats] = []
        baseline: list[Ints] = []
        for fit in fits:
            baseline.append(len(baselines) + fit.baseline)
            baselines += fit.baselines
        eta = np.concatenate([fit.eta for fit in fits])
        rows = held_out(self._observed, eta, tuple(baselines), np.concatenate(baseline))
        rows = replace(rows, fold=np.repeat(np.arange(len(fits)), [len(fit.eta) for fit in fits]))
        if len(ends := [fit.interval for fit in fits if fit.interval is not None]) == len(fits):
            rows = replace(rows, interval=np.concatenate(ends))
        levels = np.concatenate([fit.featureless for fit in fits]) + rows.offset
        # Another library's probabilities of ordered classes follow no thresholds.
        is_free = rows.classes and self.inner.family.has_baseline and not baselines
        measures = as_family("multinomial").measures if is_free else self._measures
        shapes = float(np.median([fit.shapes for fit in fits]))
        costs = np.array([(fit.columns, fit.seconds) for fit in fits])
        return OutOfFold(
            replace(rows, scale=self._scale), measures, self._observed.row, levels, shapes, costs
        )


def measures_under(family: Family, params: Any) -> Measures:
    """Return a family's measures, with the fields of its loss that `params` sets, such as Tweedie's power."""
    return family.with_params(params or {}).measures


def _groups_hold_tasks(seen: Observations) -> bool:
    """Tell whether each of several tasks lies within one group."""
    if seen.groups is None or len(seen.tasks) < 2:
        return False
    return np.array_equal(seen.unit, seen.unit[np.searchsorted(seen.task, seen.task)])
