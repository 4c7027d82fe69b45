"""All that a fit needs to know of some rows, whether they are a site's or a partition's."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, Self

import numpy as np
from scipy import linalg

from kinlasso._data.arrays import Floats, Ints, Label
from kinlasso._data.sample import Sample
from kinlasso._input.limits import check_limit
from kinlasso._input.observations import Observations, WeightKind
from kinlasso._input.roles import Roles
from kinlasso._interfaces.family import Family
from kinlasso._summaries.variables import Variables

_OF_ANY_PART = "outcome", "late_entry", "has_tasks", "grouped", "groups_column", "weight_kind"
"""These facts hold for a whole table if any of its parts has them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Facts:
    """What the rows are of, and how they were read. A summary's file holds these fields under their names."""

    family: str
    loss: str = ""
    """The family's loss with the values of its fields, if it has any."""
    round: int = 1
    start: str = ""
    """The digest of the model at which a site made this round."""
    outcome: tuple[str, ...]
    classes: tuple[Label, ...] | None
    event: Label | None = None
    late_entry: bool
    min_count: int = 1
    rows_per_feature: float = 0.0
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
    roles: Roles = field(default_factory=Roles)


@dataclass(frozen=True, eq=False, kw_only=True)
class TaskFacts:
    """What is known of a task besides its moments. The file holds these fields with the task."""

    deviance: float | None = None
    baseline: list[list[float]] | None = None
    follow_up: float | None = None
    """This and the two above are those of the round's `Approximation`."""
    independent_rows: int | None = None
    """Where a site's people have several rows, the number of independent rows that the task's are worth."""
    withheld: tuple[str, ...] = ()
    """What the site's limits held back, in words."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ReducedTask(TaskFacts):
    """A task's samples, one for each fold. A site sends a single fold."""

    plain: tuple[Sample, ...]
    """The moments of the variables, the outcome and the offset, under the rows' weights."""
    working: tuple[Sample, ...] = ()
    """In a round, those of the variables, the working response and the predictor, under the curvature."""

    @cached_property
    def whole(self) -> Sample:
        return total(self.plain)

    def changed(self, change: Callable[[Sample], Sample]) -> Self:
        return replace(self, plain=tuple(map(change, self.plain)), working=tuple(map(change, self.working)))

    def mapped(self, A: Floats, b: Floats) -> Self:
        """Return the task with its variables z replaced by A·z + b."""
        if np.array_equal(A, np.eye(A.shape[1])):
            return self
        return self.changed(partial(Sample.mapped, A=linalg.block_diag(A, np.eye(2)), b=np.r_[b, 0, 0]))

    def __add__(self, other: Self) -> Self:
        plain, working = map(add, self.plain, other.plain), map(add, self.working, other.working)
        deviance = (self.deviance or 0.0) + (other.deviance or 0.0)
        return replace(self, plain=tuple(plain), working=tuple(working), deviance=deviance)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduction(Facts):
    variables: Variables
    tasks: dict[Label, ReducedTask]
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The least and the greatest value of each numeric column. A site keeps these to itself."""

    @classmethod
    def of(
        cls, seen: Observations, variables: Variables, values: Floats, tasks: dict[Label, ReducedTask]
    ) -> Self:
        """Describe observations, of which some tasks and the values of their variables have been made."""
        holes = {one.column: j for one, j in variables.places.items() if one.kind == "hole"}
        return cls(
            variables=variables,
            tasks=tasks,
            family=seen.family.name,
            loss=loss_text(seen.family),
            outcome=seen.outcome_names,
            classes=seen.classes,
            event=seen.event,
            late_entry=seen.y.shape[1] == 3,
            has_tasks=seen.layout == "long",
            has_offset=seen.offset is not None,
            whole_weights=seen.weight_kind != "sampling" and not (seen.weight % 1).any(),
            left_out_rows=dict(seen.left_out_rows),
            empty_cells={column: int(np.count_nonzero(values[:, j])) for column, j in holes.items()},
            grouped=seen.groups_given or seen.groups_column is not None,
            groups_column=seen.groups_column,
            weight_kind=seen.weight_kind,
        )

    @cached_property
    def whole(self) -> Sample:
        return total(task.whole for task in self.tasks.values())

    @property
    def weights_count(self) -> bool:
        """Whether a row's weight is the number of its copies."""
        return self.whole_weights and self.weight_kind == "counts"

    def reweighted(self, factor: float) -> Self:
        def scaled(own: Sample) -> Sample:
            return replace(own, mass=factor * own.mass, scatter=factor * own.scatter)

        tasks = {
            label: replace(task.changed(scaled), deviance=task.deviance and factor * task.deviance)
            for label, task in self.tasks.items()
        }
        return replace(self, tasks=tasks)


def total(samples: Iterable[Sample]) -> Sample:
    return reduce(add, samples)


def loss_text(family: Family) -> str:
    return repr(family.loss) if len(family.loss) else ""


def check_size(n_tasks: int, n_folds: int, n_variables: int) -> None:
    check_limit("tasks", n_tasks)
    check_limit("moments", n_tasks * n_folds * (n_variables + 2) ** 2)


def by_cell(columns: Floats, weight: Floats, cell: Ints, n_cells: int) -> list[Sample]:
    """Return the sample of the rows in each cell."""
    order = np.argsort(cell.astype(np.min_scalar_type(-n_cells - 1)), kind="stable")
    cells = np.split(order, np.bincount(cell, minlength=n_cells).cumsum()[:-1])
    return [Sample.of(columns.take(own, axis=0), weight[own]) for own in cells]


def combined(parts: Sequence[Reduction]) -> Reduction:
    """Return the reduction of all the parts' rows, with the tasks in sorted order."""
    variables = reduce(Variables.union, (part.variables for part in parts))
    folds = {label: len(task.plain) for part in parts for label, task in part.tasks.items()}
    check_size(len(folds), max(folds.values(), default=1), len(variables))
    tasks, ranges = dict[Label, ReducedTask](), dict[str, tuple[float, float]]()
    left_out, empty = Counter[str](), Counter[str]()
    for part in parts:
        A, b = part.variables.map_to(variables)
        for label, task in part.tasks.items():
            tasks[label] = tasks[label] + task.mapped(A, b) if label in tasks else task.mapped(A, b)
        for column, ends in part.ranges.items():
            ranges[column] = min(*ends, *ranges.get(column, ())), max(*ends, *ranges.get(column, ()))
        left_out.update(part.left_out_rows)
        empty.update(part.empty_cells)
        for column in variables.kinds.keys() - part.variables.kinds.keys():
            empty[column] += sum(task.whole.rows for task in part.tasks.values())

    def first(name: str) -> Any:
        return next((own for part in parts if (own := getattr(part, name))), getattr(parts[0], name))

    return replace(
        parts[0],
        variables=variables,
        tasks={label: tasks[label] for label in sorted(tasks, key=lambda one: (isinstance(one, str), one))},
        ranges=ranges,
        left_out_rows=dict(left_out),
        empty_cells=dict(empty),
        whole_weights=all(part.whole_weights for part in parts),
        as_is=tuple(sorted({name for part in parts for name in part.as_is})),
        codes=tuple(sorted({pair for part in parts for pair in part.codes})),
        **{name: first(name) for name in _OF_ANY_PART},
    )
