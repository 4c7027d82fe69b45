"""One reading of a partitioned table, which reduces each batch to moments by task and fold."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, first_few
from kinlasso._input.frames import Frame
from kinlasso._input.labels import as_vector, factorise
from kinlasso._input.learning import learn_schema
from kinlasso._input.limits import check_limit
from kinlasso._input.matrices import has_finite_norm
from kinlasso._input.observations import ONLY_TASK, Observations, as_offset, as_weights
from kinlasso._input.outcomes import read_numbers
from kinlasso._input.schema import Schema
from kinlasso._input.spelling import find_spelt
from kinlasso._interfaces.rounds import Rounds
from kinlasso._summaries.batches import Batch, Partitions
from kinlasso._summaries.coordinator import Target
from kinlasso._summaries.moments import BASE, RESPONSE, Moments
from kinlasso._summaries.reduction import Notes, Reduction, combined
from kinlasso._summaries.start import Start
from kinlasso._summaries.suspects import OUTCOME, Corrections
from kinlasso._summaries.variables import Variables, as_variables, dense_features

_Named = tuple[str, Reduction]
"""The reduction of some batches, with the name of the first."""


@dataclass(frozen=True, eq=False)
class Pass:
    """A pass is sent to the workers, and holds no rows. With a start, it makes a round."""

    target: Target
    folds: int
    seed: int
    corrections: Corrections
    rounds: Rounds | None = None
    start: Start | None = None

    def over(self, table: Partitions, about: str) -> Reduction:
        if (total := table.reduce(about, self._named, _added)) is None or not total[1].plain.tasks:
            raise InputError("No row is left: each has an empty y, an empty task or a weight of zero.")
        found, corrections = total[1], self.corrections
        tasks, number = factorise(np.array(table.labels(found.plain.tasks), object))
        if len(tasks) < len(number):
            raise InputError(f"One task is spelt in two ways, among {first_few(found.plain.tasks, 10)}.")
        order = np.argsort(number)
        return replace(
            found,
            codes=tuple((name, code) for name, own in corrections.codes.items() for code in own if name),
            as_is=tuple(name for name in found.plain.variables.columns if name in corrections.as_is),
            groups_column=corrections.groups_column,
            plain=replace(found.plain.select(order), tasks=tasks),
            working=found.working and replace(found.working.select(order), tasks=tasks),
            notes={new: found.notes[found.plain.tasks[t]] for new, t in zip(tasks, order, strict=True)},
        )

    def observations(self, batch: Batch) -> Observations:
        """Return the rows of a corrected batch that have an outcome, a task and a weight."""
        n_rows, family = len(batch.y), self.target.family
        y, weight = self._outcome(as_vector(batch.y, "y", n_rows)), as_weights(batch.sample_weight, n_rows)
        tasks, task = batch.task or ((ONLY_TASK,), np.zeros(n_rows, np.intp))
        reason = np.select([np.isnan(y), task < 0, weight == 0], [1, 2, 3])
        counts = np.bincount(reason, minlength=4)[1:].tolist()
        left_out = zip(("empty outcome", "empty task", "weight of zero"), counts, strict=True)
        row = np.flatnonzero(reason == 0)
        family.check(y[row, None], row)
        present = np.bincount(task[row], minlength=len(tasks)) > 0
        return Observations(
            X=batch.X,
            n_rows=n_rows,
            layout="long" if batch.task else "single",
            family=family,
            tasks=tuple(compress(tasks, present)),
            classes=self.target.classes,
            row=row,
            task=(present.cumsum() - 1)[task[row]],
            y=y[row, None],
            weight=weight[row],
            offset=None if batch.offset is None else as_offset(batch.offset, (n_rows, 1, 1))[row, 0],
            groups=batch.groups
            and np.where(batch.groups[1] < 0, n_rows + np.arange(n_rows), batch.groups[1]),
            left_out_rows=tuple(pair for pair in left_out if pair[1]),
        )

    def _outcome(self, y: Any) -> Floats:
        if self.target.classes is None:
            return read_numbers(self.target.family, {0: y}, new_rows=True)[:, 0, 0]
        labels, codes = factorise(y)
        return np.array([*find_spelt(labels, self.target.classes), np.nan], np.float64)[codes]

    def _named(self, batch: Batch) -> _Named | None:
        try:
            return (batch.name, self._reduction(self.corrections.applied(batch))) if len(batch.y) else None
        except InputError as error:
            raise InputError(f"In {batch.name}: {error}") from error

    def _reduction(self, batch: Batch) -> Reduction:
        seen = self.observations(batch)
        schema, features = _features(seen)
        y, offset = seen.y[:, 0], np.zeros(len(seen.y)) if seen.offset is None else seen.offset[:, 0]
        names = Variables.of(schema)
        hashes = _row_hashes(list(map(str, names.fills)), features, y)
        if batch.groups:
            of_group = np.array([*(_hash(str(label)) for label in batch.groups[0]), 0], np.uint64)
            group = batch.groups[1][seen.row]
            hashes = np.where(group < 0, hashes, of_group[group])
        cell = seen.task * self.folds + _fold(hashes, self.folds, self.seed)
        variables, values = as_variables(schema, features)
        columns = np.empty((len(y), len(variables) + 2))
        columns[:, :RESPONSE], columns[:, RESPONSE], columns[:, BASE] = values, y, offset
        found = Reduction.of(
            variables,
            seen.tasks,
            self.folds,
            cell,
            columns,
            seen.weight,
            has_tasks=batch.task is not None,
            has_offset=batch.offset is not None,
            whole_weights=not (seen.weight % 1).any(),
            left_out_rows=dict(seen.left_out_rows),
            grouped=batch.groups is not None,
            ranges=_ranges(names, features)
            | ({OUTCOME: (y.min(), y.max())} if len(y) and not seen.classes else {}),
        )
        if not (self.rounds and self.start):
            return found
        coef, intercept = self.start.expressed(variables, seen.tasks)
        eta = np.einsum("ij,ij->i", values, coef[seen.task]) + intercept[seen.task]
        step, curvature, deviance = self.rounds.steps(y, eta + offset)
        columns[:, RESPONSE], columns[:, BASE] = eta + step, eta
        deviances = np.bincount(seen.task, seen.weight * deviance).tolist()
        return replace(
            found,
            working=Moments.of(variables, seen.tasks, self.folds, cell, columns, seen.weight * curvature),
            notes={task: Notes(deviance=own) for task, own in zip(seen.tasks, deviances, strict=True)},
        )


def _features(seen: Observations) -> tuple[Schema, Floats]:
    """Return a batch's own schema, and the features of its observations, with NaN in the empty cells."""
    frame, rows = Frame(seen.X), seen.row if len(seen.row) < seen.n_rows else slice(None)
    if all(frame.numeric):  # Nothing needs learning unless a cell is empty.
        check_limit("summarised features", len(frame.columns))
        if has_finite_norm(numbers := frame.numbers(range(len(frame.columns)))):
            return Schema(frame.columns, frame.named, {}, None), numbers[rows]
    schema = learn_schema(frame, seen.row_weight, whole=False)
    return schema, dense_features(schema, frame)[rows]


def _ranges(variables: Variables, features: Floats) -> dict[str, tuple[float, float]]:
    lows, highs = (extreme.reduce(features, initial=np.nan) for extreme in (np.fmin, np.fmax))
    ends = zip(variables.fills, lows, highs, strict=True)
    return {one.column: (low, high) for one, low, high in ends if one.kind == "number" and low <= high}


def _added(one: _Named, other: _Named) -> _Named:
    one[1].plain.variables.check_agrees(
        other[1].plain.variables, f"{one[0]} or a part read with it", other[0]
    )
    return one[0], combined([one[1], other[1]])


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) | 1


def _row_hashes(names: Sequence[str], features: Floats, y: Floats) -> Any:
    """Hash each row's values. Zeros and holes add nothing, so neither levels nor order of columns count."""
    total = np.zeros(len(y), np.uint64)
    for name, column in zip(("", *names), (y, *features.T), strict=True):
        values = column + 0.0  # This is a copy, without negative zeros.
        values[np.isnan(values)] = 0
        bits = values.view(np.uint64)
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(_hash(name))
        total += bits
    return total


def _fold(hashes: Any, folds: int, seed: int) -> Ints:
    """Stir the hashes as SplitMix64 does, so that all their bits count."""
    hashes = hashes + np.uint64(_hash(str(seed)))
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((hashes >> np.uint64(32)) % np.uint64(folds), np.intp)
