"""One reading of a partitioned table, which reduces each batch to moments by task and fold."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints, Label
from kinlasso._data.sample import Sample
from kinlasso._errors import InputError, first_few, quiet
from kinlasso._input.filler import Filler
from kinlasso._input.frames import Frame
from kinlasso._input.labels import as_vector, factorise
from kinlasso._input.learning import learn_schema
from kinlasso._input.limits import check_limit
from kinlasso._input.matrices import has_finite_norm
from kinlasso._input.observations import ONLY_TASK, Observations, as_offset, as_weights
from kinlasso._input.outcomes import read_numbers
from kinlasso._input.schema import Schema
from kinlasso._input.spelling import find_spelt
from kinlasso._interfaces.family import Family
from kinlasso._summaries.batches import Batch, Partitions
from kinlasso._summaries.filling import filled, with_filler
from kinlasso._summaries.folds import hashed_folds
from kinlasso._summaries.reduction import ReducedTask, Reduction, by_cell, check_size, combined
from kinlasso._summaries.rounds import Start
from kinlasso._summaries.suspects import OUTCOME, Corrections
from kinlasso._summaries.variables import BASE, RESPONSE, Variables, as_variables, dense_features

SAMPLED_ROWS, _LEAST_SAMPLED = 50_000, 200
"""The fill is learnt from about this many rows, with at least so many of each task."""
_REASONS = "empty outcome", "empty task", "weight of zero"
_Named = tuple[str, Reduction]
"""The reduction of some batches, with the name of the first."""


@dataclass(frozen=True, eq=False)
class Pass:
    """A pass is sent to the workers, and holds no rows. With a start, it makes a round."""

    family: Family
    classes: tuple[Label, ...] | None
    folds: int
    seed: int
    corrections: Corrections
    start: Start | None = None
    schema: Schema | None = None
    """The schema of the whole table, whose filler fills each batch."""

    def over(self, table: Partitions, about: str) -> Reduction:
        if (total := table.reduce(about, self._named, _added)) is None or not total[1].tasks:
            raise InputError("No row is left: each has an empty y, an empty task or a weight of zero.")
        found = total[1]
        tasks = dict(zip(table.labels(tuple(found.tasks)), found.tasks.values(), strict=True))
        if len(tasks) < len(found.tasks):
            raise InputError(f"One task is spelt in two ways, among {first_few(found.tasks, 10)}.")
        codes = tuple((name, code) for name, own in self.corrections.codes.items() for code in own if name)
        as_is = tuple(name for name in found.variables.columns if name in self.corrections.as_is)
        return combined([replace(found, tasks=tasks, codes=codes, as_is=as_is, outcome=table.outcome_names)])

    def observations(self, batch: Batch) -> Observations:
        """Return the rows of a corrected batch that have an outcome, a task and a weight."""
        n_rows, y = len(batch.y), self._outcome(as_vector(batch.y, "y", len(batch.y)))
        weight = as_weights(batch.sample_weight, n_rows)
        tasks, task = batch.task or ((ONLY_TASK,), np.zeros(n_rows, np.intp))
        reason = np.select([np.isnan(y), task < 0, weight == 0], [1, 2, 3])
        row, counts = np.flatnonzero(reason == 0), np.bincount(reason)[1:].tolist()
        groups = batch.groups and np.where(batch.groups[1] < 0, n_rows + np.arange(n_rows), batch.groups[1])
        self.family.check(y[row, None], row)
        return Observations(
            X=batch.X,
            n_rows=n_rows,
            layout="long" if batch.task else "single",
            family=self.family,
            tasks=tasks,
            classes=self.classes,
            row=row,
            task=task[row],
            y=y[row, None],
            weight=weight[row],
            offset=None if batch.offset is None else as_offset(batch.offset, (n_rows, 1, 1))[row, 0],
            groups=groups,
            groups_given=batch.groups is not None,
            groups_column=self.corrections.groups_column,
            left_out_rows=tuple((why, n) for why, n in zip(_REASONS, counts, strict=False) if n),
        )

    def _outcome(self, y: Any) -> Floats:
        if self.classes is None:
            return read_numbers(self.family, {0: y}, new_rows=True)[:, 0, 0]
        labels, codes = factorise(y)
        return np.array([*find_spelt(labels, self.classes), np.nan], np.float64)[codes]

    def filling(self, table: Partitions, found: Reduction, schema: Schema, usable: Bools) -> Self:
        """Return a pass that fills empty cells. It learns how from the distinct rows of the lowest hashes."""
        sizes = np.array([task.whole.rows for task in found.tasks.values()])
        quotas = np.maximum(np.ceil(sizes * SAMPLED_ROWS / sizes.sum()), _LEAST_SAMPLED)
        of_batch = partial(self._sample, Variables.of(schema), tasks := tuple(found.tasks), quotas)
        rows = table.reduce("Sampling", of_batch, partial(_lowest, quotas))
        assert rows is not None
        features, (weight, copies) = np.where(rows == np.inf, np.nan, rows)[:, 2:-2], rows.T[-2:]
        if not found.weights_count:
            weight = weight * (copies.sum() / weight.sum())
        task, copies = (tasks, rows[:, 0].astype(np.intp)), weight if found.weights_count else copies
        return replace(self, schema=with_filler(schema, features, weight, copies, task, usable))

    def _sample(
        self, target: Variables, tasks: tuple[Label, ...], quotas: Floats, batch: Batch
    ) -> Floats | None:
        if not len(batch.y):
            return None
        with quiet():
            schema, features = _features(seen := self.observations(self.corrections.applied(batch)))
        own, task = Variables.of(schema), Filler(tasks, ()).numbers(seen.tasks)[seen.task]
        hashes = hashed_folds(map(str, own.fills), features, seen.y[:, 0], None, 2**32, self.seed)
        features = np.nan_to_num(own.aligned(features, target), nan=np.inf) + 0.0
        return _lowest(quotas, np.c_[task, hashes, features, seen.weight, np.ones(len(task))][task >= 0])

    def _named(self, batch: Batch) -> _Named | None:
        try:
            return (batch.name, self._reduction(self.corrections.applied(batch))) if len(batch.y) else None
        except InputError as error:
            raise InputError(f"In {batch.name}: {error}") from error

    def _reduction(self, batch: Batch) -> Reduction:
        seen = self.observations(batch)
        schema, features = _features(seen)
        y, groups = seen.y[:, 0], batch.groups and (batch.groups[0], batch.groups[1][seen.row])
        fold = hashed_folds(map(str, Variables.of(schema).fills), features, y, groups, self.folds, self.seed)
        if self.schema:
            features = Variables.of(schema).aligned(features, Variables.of(self.schema))
            schema, features = self.schema, filled(self.schema, features, (seen.tasks, seen.task))
        variables, values = as_variables(schema, features)
        tasks = self._tasks(seen, variables, values, fold)
        ranges = _ranges(Variables.of(schema), features)
        if len(y) and not self.classes:
            ranges[OUTCOME] = y.min(), y.max()
        return replace(Reduction.of(seen, variables, values, tasks), ranges=ranges)

    def _tasks(
        self, seen: Observations, variables: Variables, values: Floats, fold: Ints
    ) -> dict[Label, ReducedTask]:
        """Reduce the tasks that have rows."""
        n_tasks, y, offset = len(seen.tasks), seen.y[:, 0], seen.first_offset
        check_size(n_tasks, self.folds, len(variables))
        columns, cell = np.empty((len(y), len(variables) + 2)), seen.task * self.folds + fold
        columns[:, :RESPONSE], columns[:, RESPONSE], columns[:, BASE] = values, y, offset
        plain = by_cell(columns, seen.weight, cell, n_tasks * self.folds)
        working, deviance = list[Sample](), np.zeros(n_tasks)
        if self.start and (rounds := self.family.rounds):
            coef, intercept = self.start.expressed(variables, seen.tasks)
            eta = np.einsum("ij,ij->i", values, coef[seen.task]) + intercept[seen.task]
            step, curvature, by_row = rounds.steps(y, eta + offset)
            columns[:, RESPONSE], columns[:, BASE] = eta + step, eta
            working = by_cell(columns, seen.weight * curvature, cell, len(plain))
            np.add.at(deviance, seen.task, seen.weight * by_row)
        tasks = {}
        for t in np.flatnonzero(np.bincount(seen.task)):
            own = slice(t * self.folds, (t + 1) * self.folds)
            task = ReducedTask(plain=tuple(plain[own]), working=tuple(working[own]), deviance=deviance[t])
            tasks[seen.tasks[t]] = task
        return tasks


def _features(seen: Observations) -> tuple[Schema, Floats]:
    """Return a batch's own schema, and the features of its observations, with NaN in the empty cells."""
    frame, rows = Frame(seen.X), seen.row if len(seen.row) < seen.n_rows else slice(None)
    if all(frame.numeric):  # Nothing needs learning unless a cell is empty.
        check_limit("summarised features", len(frame.columns))
        if has_finite_norm(numbers := frame.numbers(range(len(frame.columns)))):
            return Schema(frame.columns, frame.named, {}, None), numbers[rows]
    schema = learn_schema(frame, seen.row_weight, whole=False)
    return schema, dense_features(schema, frame)[rows]


def _lowest(quotas: Floats, *samples: Floats) -> Floats:
    """Keep the rows of each task's lowest hashes, and add up equal ones.

    A row holds its task, its hash, its features with ∞ for an empty cell, its weight and its copies.
    """
    rows = np.vstack(samples)
    task, hashes = rows.T[:2].astype(np.int64)
    keys, key = np.unique(task << 32 | hashes, return_inverse=True)
    rows = rows[key - np.searchsorted(keys, task << 32) < quotas[task]]
    distinct, which = np.unique(rows[:, :-2], axis=0, return_inverse=True)
    return np.column_stack([distinct, *(np.bincount(which, own) for own in rows.T[-2:])])


def _ranges(variables: Variables, features: Floats) -> dict[str, tuple[float, float]]:
    lows, highs = (extreme.reduce(features, initial=np.nan) for extreme in (np.fmin, np.fmax))
    ends = zip(variables.fills, lows, highs, strict=True)
    return {one.column: (low, high) for one, low, high in ends if one.kind == "number" and low <= high}


def _added(one: _Named, other: _Named) -> _Named:
    one[1].variables.check_agrees(other[1].variables, f"{one[0]} or a part read with it", other[0])
    return one[0], combined([one[1], other[1]])
