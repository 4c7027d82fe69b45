"""Far outliers in y, moved in to where a robust loss has the same gradient.

Beyond its threshold, Huber's gradient does not depend on y, so neither does the solution. But the loss's
value does, and tolerances, noise estimates and held-out scores are all relative to that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._input.arguments import Arguments
from kinlasso._input.observations import Observations
from kinlasso._input.training import robust_scale, targets_and_pool, task_medians, task_scale, tasks_in_use
from kinlasso._interfaces.evaluation import linear_predictors
from kinlasso._interfaces.families import as_family
from kinlasso._interfaces.findings import Scales
from kinlasso._interfaces.loss import Loss, derivatives
from kinlasso._interfaces.problem import Path, Problem
from kinlasso._interfaces.smooth import losses
from kinlasso._model.held_out import places_in, predictors
from kinlasso._model.model import POOLED, Model

REACH = 10
"""A y is first clipped this many robust deviations from its task's median, then as many times farther."""
STORED_REACH = 100
"""A stored study cannot be run again on a y that is clipped farther out, so it starts from this reach."""


@dataclass(frozen=True, eq=False)
class Clipping:
    """The observations as given, and how far each y may lie from its `centre`, the median plus the offset."""

    given: Observations
    arguments: Arguments
    centre: Floats
    reach: Floats

    @classmethod
    def of(cls, seen: Observations, arguments: Arguments) -> "Clipping":
        """Clip as far in as leaves the gradient at the tasks' medians as it is."""
        family, y = seen.family, seen.y[:, 0] - seen.first_offset
        centre, spread = np.zeros(len(y)), np.full(len(y), np.inf)
        for task in tasks_in_use(seen.tasks, arguments):
            own = slice(*np.searchsorted(seen.task, [task, task + 1]))
            centre[own], spread[own] = family.clipping(y[own], seen.weight[own])
        reach = (STORED_REACH if _is_stored(arguments) else REACH) * spread
        clipping = cls(seen, arguments, seen.y[:, 0] - y + centre, reach)
        return clipping._widened(clipping.centre[clipping._clipped], np.ones(len(seen.tasks)))

    @cached_property
    def seen(self) -> Observations:
        """The observations to fit."""
        y = self.given.y.copy()
        y[self._clipped, 0] = self._values(self._clipped, self.reach[self._clipped])
        return replace(self.given, y=y)

    def widened(self, model: Model) -> "Clipping | None":
        """Return a wider clipping if a model of `seen` comes so near a clipped y that it matters."""
        seen, rows = self.given, self._clipped
        if not len(rows):
            return None
        numbers, eta = places_in(model, seen), predictors(model, seen)[:, 0]
        # A task that only lends has no intercept in the model.
        level = task_medians(seen.y[:, 0] - seen.first_offset - eta, seen.task, seen.weight) * (
            numbers == POOLED
        )
        eta = eta + level[seen.task] + seen.first_offset
        rescaled = model.parts[Scales].by_task if Scales in model.parts else {}
        noise = np.array([rescaled[task].noise if task in rescaled else 1.0 for task in seen.tasks])
        wider = self._widened(eta[rows], noise)
        if np.array_equal(wider.reach, self.reach):
            return None
        if _is_stored(self.arguments):
            raise InputError(
                f"The model predicts a y that lies over {STORED_REACH} robust deviations from its task's"
                " median, so that is no outlier, but the stored study has scored it as one. Tune without"
                " storage, or transform y and the features so that they are less skewed."
            )
        return wider

    @cached_property
    def _clipped(self) -> Ints:
        return np.flatnonzero(abs(self.given.y[:, 0] - self.centre) > self.reach)

    def _values(self, rows: Ints | int, reach: Floats | float) -> Floats:
        return np.asarray(
            np.clip(self.given.y[rows, 0], self.centre[rows] - reach, self.centre[rows] + reach)
        )

    def _widened(self, eta: Floats, noise: Floats) -> "Clipping":
        """Widen each clipped row's reach until, at its predictor, the gradient is that of its true y."""
        if not len(eta):
            return self
        reach, scale = self.reach.copy(), task_scale(self.seen, self.arguments)
        fixed, units = self._losses(scale), (scale * noise)[self.given.task]
        for row, at in zip(self._clipped.tolist(), eta, strict=True):
            while any(
                derivatives(loss, float(self._values(row, reach[row]) / units[row]), at / units[row])[0]
                != derivatives(loss, self.given.y[row, 0] / units[row], at / units[row])[0]
                for loss in fixed
            ):
                reach[row] *= REACH
        return replace(self, reach=reach)

    def _losses(self, scale: Floats) -> list[Loss]:
        """Return the loss as the fit has it, for each set of hyperparameters that the user fixes."""
        seen, arguments = self.seen, self.arguments
        used = np.isin(seen.task, tasks_in_use(seen.tasks, arguments))
        y = (seen.y[:, 0] - seen.first_offset) / scale[seen.task]
        y_scale = robust_scale(y[used], seen.task[used], seen.weight[used])
        setup = arguments.setup(seen.family, None, y_scale, None)
        targets = targets_and_pool(seen.tasks, arguments)[0]
        fixed = arguments.fixed(arguments.plugin("strategy"), setup, seen.tasks, targets)
        return [setup.with_params(params).loss for params, _ in fixed]


def ever_less_clipped(problem: Problem) -> Iterator[Problem]:
    """Yield one task's problem with y clipped farther and farther out, and at last as it is."""
    data = problem.data
    centre, spread = as_family(problem.loss).clipping(data.y[:, 0], data.weight)
    reach = REACH * spread
    while reach < abs(data.y[:, 0] - centre).max():
        yield problem.changed(data=replace(data, y=data.y.clip(centre - reach, centre + reach)))
        reach *= REACH
    yield problem


def solves_both(path: Path, clipped: Problem, problem: Problem) -> bool:
    """Tell whether the gradients along a clipped problem's path are those of the problem itself."""
    loss = problem.loss
    return clipped is problem or all(
        np.array_equal(losses(loss, clipped.data, eta).gradient, losses(loss, problem.data, eta).gradient)
        for eta in linear_predictors(problem.data, path, problem.tasks)
    )


def _is_stored(arguments: Arguments) -> bool:
    return getattr(arguments.plugin("tuner"), "storage", None) is not None
