"""All that a fit needs to know of some rows, whether they are a site's or a partition's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from kinlasso._data.arrays import Floats, Ints, Label
from kinlasso._input.observations import WeightKind
from kinlasso._summaries.moments import Moments, merged
from kinlasso._summaries.variables import Variables


@dataclass(frozen=True, eq=False, kw_only=True)
class Facts:
    """How the rows were read. A summary's file holds these fields under their names."""

    has_tasks: bool
    has_offset: bool
    whole_weights: bool
    """Whether all weights are whole numbers, and so may count rows."""
    left_out_rows: dict[str, int]
    empty_cells: dict[str, int]
    """The number of empty cells in each column that has any, and that has some value too."""
    grouped: bool = False
    groups_column: str | None = None
    weight_kind: WeightKind | None = None
    as_is: tuple[str, ...] = ()
    codes: tuple[tuple[str, float], ...] = ()
    """This and `as_is` are as in `Schema`, so that the model reads new rows as these were read."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Notes:
    """What is known of a task besides its moments. The file holds these fields with the task."""

    deviance: float = 0.0
    baseline: list[list[float]] | None = None
    follow_up: float | None = None
    """This and the two above are those of the round's `Approximation`."""
    independent_rows: int | None = None
    """Where a site's people have several rows, the number of independent rows that the task's are worth."""
    withheld: tuple[str, ...] = ()
    """What the site's limits held back, in words."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduction(Facts):
    plain: Moments
    """The moments of the variables, the outcome and the offset, under the rows' weights."""
    working: Moments | None = None
    """In a round, the moments of the deviance's quadratic approximation."""
    notes: dict[Label, Notes]
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The least and the greatest value of each numeric column. A site keeps these to itself."""

    @classmethod
    def of(
        cls,
        variables: Variables,
        tasks: Sequence[Label],
        folds: int,
        cell: Ints,
        columns: Floats,
        weight: Floats,
        **facts: Any,
    ) -> Self:
        """Reduce rows as `Moments.of` does, and count their empty cells."""
        holes = {one.column: j for one, j in variables.places.items() if one.kind == "hole"}
        return cls(
            plain=Moments.of(variables, tasks, folds, cell, columns, weight),
            notes=dict.fromkeys(tasks, Notes()),
            empty_cells={column: int(np.count_nonzero(columns[:, j])) for column, j in holes.items()},
            **facts,
        )

    def over_folds(self) -> Self:
        return replace(
            self, plain=self.plain.over_folds(), working=self.working and self.working.over_folds()
        )

    def normalised(self) -> Self:
        """Bring the weights to a mean of 1."""
        return self.reweighted(self.plain.rows.sum() / self.plain.mass.sum())

    def reweighted(self, factor: float) -> Self:
        return replace(
            self,
            plain=self.plain.reweighted(factor),
            working=self.working and self.working.reweighted(factor),
            notes={task: replace(own, deviance=factor * own.deviance) for task, own in self.notes.items()},
        )


def combined(parts: Sequence[Reduction]) -> Reduction:
    """Return the reduction of all the parts' rows. Where parts share a task, they note only its deviance."""
    plain = merged([part.plain for part in parts])
    left_out, empty, notes = Counter[str](), Counter[str](), dict.fromkeys(plain.tasks, Notes())
    ranges: dict[str, tuple[float, float]] = {}
    for part in parts:
        left_out.update(part.left_out_rows)
        empty.update(part.empty_cells)
        lacking = plain.variables.kinds.keys() - part.plain.variables.kinds.keys()
        empty.update(dict.fromkeys(lacking, int(part.plain.rows.sum())))
        for task, own in part.notes.items():
            notes[task] = replace(own, deviance=own.deviance + notes[task].deviance)
        for column, ends in part.ranges.items():
            ranges[column] = min(*ends, *ranges.get(column, ())), max(*ends, *ranges.get(column, ()))
    working = [part.working for part in parts if part.working]
    return Reduction(
        plain=plain,
        working=merged(working) if working else None,
        notes=notes,
        ranges=ranges,
        has_tasks=any(part.has_tasks for part in parts),
        has_offset=parts[0].has_offset,
        whole_weights=all(part.whole_weights for part in parts),
        left_out_rows=dict(left_out),
        empty_cells=dict(empty),
        grouped=any(part.grouped for part in parts),
        groups_column=next((part.groups_column for part in parts if part.groups_column), None),
        weight_kind=next((part.weight_kind for part in parts if part.weight_kind), None),
        as_is=tuple(sorted({name for part in parts for name in part.as_is})),
        codes=tuple(sorted({pair for part in parts for pair in part.codes})),
    )
