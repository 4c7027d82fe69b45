"""What a site has withheld or lacks: in words, and as the coordinator allows for it.

A withheld feature hardly varies in the moments, but it does in the rows that the model will meet. A
coefficient that was fitted to that slight variation would be far too large for them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Label
from kinlasso._data.sample import Sample
from kinlasso._errors import counted, first_few
from kinlasso._input.schema import Schema
from kinlasso._summaries.filling import filling_map, with_filler
from kinlasso._summaries.reduction import Reduction, total
from kinlasso._summaries.stand_ins import of_folds
from kinlasso._summaries.variables import RESPONSE, Filled, Variable, Variables

_ONLY_MEANS, _SOME_LEVELS = "all but its means", "some levels of {!r}"
"""Files hold these words, and the coordinator reads them."""


def account(withheld: Collection[Variable], only_means: bool, name_levels: bool) -> tuple[str, ...]:
    """Put in words what a task withholds. A column's number stands for the whole column."""
    if only_means:
        return (_ONLY_MEANS,)
    whole = {one.column for one in withheld if one.kind == "number"}
    words = [repr(column) for column in sorted(whole)]
    for one in sorted(one for one in withheld if one.column not in whole):
        if one.kind == "hole":
            words.append(f"the empty cells of {one.column!r}")
        else:
            words.append(f"the level {str(one)!r}" if name_levels else _SOME_LEVELS.format(one.column))
    return tuple(dict.fromkeys(words))


def list_withheld(accounts: Mapping[Label, Sequence[str]], most: int = 12) -> str:
    """Join the first few tasks' accounts, or return nothing if no task withholds anything."""
    listed = [f"in {task!r}, {first_few(own, most)}" for task, own in accounts.items() if own]
    more = [f"and more in {counted(len(listed) - most, 'task')}"] if len(listed) > most else []
    return "; ".join(listed[:most] + more)


@dataclass(frozen=True, eq=False)
class Gaps:
    """What some tasks' moments do not show. Each array is of tasks × features.

    A feature is hidden in a task that withheld some of its column, and in whose filled cells it is constant.
    """

    found: Reduction
    schema: Schema
    cells: Filled
    hidden: Bools
    used: Bools
    """Whether the fit uses each task."""

    @classmethod
    def of(cls, found: Reduction, schema: Schema, used: list[Label]) -> Self:
        features, tasks = Variables.of(schema), found.tasks.values()
        cells = found.variables.filled([task.whole for task in tasks], features)
        words = [{_ONLY_MEANS, repr(one.column), _SOME_LEVELS.format(one.column)} for one in features.fills]
        touched = [[not own.isdisjoint(task.withheld) for own in words] for task in tasks]
        hidden = np.array(touched) & (cells.spread == 0)
        return cls(found, schema, cells, hidden, np.array([label in used for label in found.tasks]))

    def with_filler(self, usable: Bools) -> Schema:
        """Learn the filler from rows that have each task's moments, and that lack what it does not show."""
        lacking, varied = self.cells.share[self.used] == 0, self.cells.spread[self.used] > 0
        flat = ~self._by_column(~self.hidden[self.used]) & self._by_column(varied).any(axis=0) & ~lacking
        tasks = dict(compress(self._mapped(self.schema, self.cells.share > 0).tasks.items(), self.used))
        values, weight, task = of_folds([own.whole for own in tasks.values()], np.random.default_rng(0))
        values = np.where((lacking | flat)[task], np.nan, values[:, :RESPONSE])
        rows = np.array([own.whole.rows for own in tasks.values()])
        copies = weight if self.found.weights_count else (rows / np.bincount(task))[task]
        schema = with_filler(self.schema, values, weight, copies, (tuple(tasks), task), usable)
        filler = schema.filler
        for label, means, own in zip(tasks, self.cells.mean[self.used], flat, strict=True):
            if filler and own.any():  # A withheld column's mean is known all the same.
                filler = filler.with_means(label, dict(compress(zip(schema.names, means, strict=True), own)))
        return replace(schema, filler=filler)

    def in_features(self, schema: Schema) -> tuple[Reduction, Floats]:
        """Express the reduction in the features, as the schema fills them. Also return their deviations."""
        # With another mean in its holes, a hidden level would be a small multiple of their mark.
        found = self._mapped(schema, self._by_column(self.hidden) & (self.cells.share > 0))
        wholes = [task.whole for task in compress(found.tasks.values(), self.used)]
        return found, _deviation(wholes, self.hidden[self.used], self.cells.spread[self.used] > 0)

    def _mapped(self, schema: Schema, own_mean: Bools) -> Reduction:
        variables, lacking = self.found.variables, self.cells.share == 0
        fills = np.where(own_mean, self.cells.mean, np.nan)
        tasks = {
            label: task.mapped(*filling_map(variables, schema, label, lacking[t], fills[t]))
            for t, (label, task) in enumerate(self.found.tasks.items())
        }
        return replace(self.found, variables=Variables.of(schema), tasks=tasks)

    def _by_column(self, marked: Bools) -> Bools:
        """Mark all the features of a column of which any is marked."""
        return np.asarray(marked @ np.equal.outer(self.schema.origins, self.schema.origins))


def _deviation(tasks: list[Sample], hidden: Bools, varied: Bools) -> Floats:
    """Return each feature's deviation, as if it varied where it is hidden as it does elsewhere.

    That of a feature which is hidden, and varies nowhere, is 0. It then gets no coefficient.
    """
    whole, mass = total(tasks), np.array([own.mass for own in tasks])
    within = ([np.diag(own.scatter)[:RESPONSE] for own in tasks] * varied).sum(axis=0)
    missing = within * (mass @ hidden) / (mass @ varied).clip(1e-300)
    deviation = np.sqrt((whole.norms[:RESPONSE] ** 2 + missing) / whole.mass)
    return np.where(hidden.any(axis=0) & ~varied.any(axis=0), 0, deviation)
