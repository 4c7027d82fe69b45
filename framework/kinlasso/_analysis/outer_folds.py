"""The outer folds of a comparison, and a strategy's predictions of the observations that they hold out."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from kinlasso._analysis.comparison import OutOfFold
from kinlasso._analysis.refitting import task_numbers
from kinlasso._data.arrays import Bools, Floats
from kinlasso._data.partition import partition
from kinlasso._errors import InputError, quiet
from kinlasso._input.arguments import Arguments
from kinlasso._input.frames import take_rows
from kinlasso._input.observations import Observations
from kinlasso._input.splits import split, split_by_task
from kinlasso._input.training import roles, task_scale
from kinlasso._model import Model
from kinlasso._model.held_out import baselines_of, held_out, measures_of


class OuterFolds:
    """Splits of `seen`, which is `observed` with the classes' weights. Only the targets are tested."""

    def __init__(self, observed: Observations, seen: Observations, cv: Any, arguments: Arguments) -> None:
        of_target = np.isin(seen.task, roles(seen.tasks, arguments)[0])
        by_task = isinstance(cv, str) and cv == "tasks"
        splits = split_by_task(seen) if by_task else split(seen, cv, arguments.seed)
        self.splits = [(train, test & of_target) for train, test in splits if (test & of_target).any()]
        if not self.splits:
            raise InputError("cv holds out no row of a target.")
        # Tuning must divide each task's rows, which groups of whole tasks would forbid.
        self.inner = replace(seen, groups=None) if _groups_hold_tasks(seen) else seen
        self.tested = np.concatenate([np.flatnonzero(test) for _, test in self.splits])
        self._observed = replace(observed.select(self.tested), groups=self.inner.groups)
        self._scale = task_scale(seen, arguments)[seen.task[self.tested]]

    @property
    def hold_out_tasks(self) -> bool:
        """Whether no fold is tested on a task that it was trained on."""
        task = self.inner.task
        return not any(np.isin(task[test], task[train]).any() for train, test in self.splits)

    def predict(self, models: Iterable[Model]) -> OutOfFold:
        """Predict the tested observations of each split by its model."""
        eta, featureless, baseline, baselines = [], [], [], list[Floats]()
        for model, (train, test) in zip(models, self.splits, strict=True):
            task = self.inner.task[test]
            eta.append(self._linear_predictor(model, test))
            featureless.append(self._task_means(model, train)[task])
            baseline.append(len(baselines) + task_numbers(model, self.inner)[task] % (len(model.tasks) + 1))
            baselines += baselines_of(model)
        rows = held_out(self._observed, np.concatenate(eta), tuple(baselines), np.concatenate(baseline))
        rows = replace(rows, fold=np.repeat(np.arange(len(eta)), list(map(len, eta))), scale=self._scale)
        measures = measures_of(model, self.inner.family)
        return OutOfFold(rows, measures, self._observed.row, np.concatenate(featureless) + rows.offset)

    def _linear_predictor(self, model: Model, chosen: Bools) -> Floats:
        seen = self.inner
        with quiet():
            X = model.schema.transform(take_rows(seen.X, seen.row[chosen]))
        return model.linear_predictor(X, task_numbers(model, seen)[seen.task[chosen]])

    def _task_means(self, model: Model, train: Bools) -> Floats:
        """Return the mean predictor of each task's training rows, or of all for a task that has none."""
        eta, task, weight = (
            self._linear_predictor(model, train),
            self.inner.task[train],
            self.inner.weight[train],
        )
        means = np.tile(np.average(eta, axis=0, weights=weight), (len(self.inner.tasks), 1))
        for own in partition(task):
            means[task[own[0]]] = np.average(eta[own], axis=0, weights=weight[own])
        return means


def _groups_hold_tasks(seen: Observations) -> bool:
    """Tell whether each of several tasks lies within one group."""
    if seen.groups is None or len(seen.tasks) < 2:
        return False
    return np.array_equal(seen.unit, seen.unit[np.searchsorted(seen.task, seen.task)])
