"""The arguments of `fit`, validated and brought to one form: a list of observations."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError, counted, warn_about_data
from kinlasso._input.frames import Frame, take_column
from kinlasso._input.labels import Label, Layout, as_vector, factorise
from kinlasso._input.limits import check_limit
from kinlasso._input.numbers import as_numbers, refuse
from kinlasso._input.outcomes import Columns, encode_y, is_table, refuse_missing, refuse_one_class, y_columns
from kinlasso._input.survival import warn_if_event_is_feature
from kinlasso._input.values import as_array
from kinlasso._interfaces.traits import Outcome

if TYPE_CHECKING:
    from kinlasso._input.features import Encoder

ONLY_TASK = "all"
"""The label of the one task of a fit without `task`."""


@dataclass(frozen=True, eq=False)
class StandIns:
    """What a fit must know of the real rows, when it gets encoded rows that only share their moments."""

    encoder: "Encoder"
    deviation: Floats
    """Each feature's standard deviation."""
    outcome: Outcome
    """Unless this is "real", the rows' least squares approximate another family's deviance."""
    classes: tuple[Label, ...] | None


@dataclass(frozen=True, eq=False)
class Observations:
    """Observed outcomes of positive weight, each of one task and one row of X."""

    X: Any
    """The features as the user gave them, without the task column."""
    n_rows: int
    layout: Layout
    outcome: Outcome
    tasks: tuple[Label, ...]
    classes: tuple[Label, ...] | None
    row: Ints
    task: Ints
    y: Floats
    """A row per observation holds its number, the index of its class, or its time, event and any start."""
    weight: Floats
    offset: Floats | None
    """The offset has a row per observation and a column per output."""
    groups: Ints | None
    """For each row of X, the number of the group that no fold may split."""
    outcome_names: tuple[str, ...] = ()
    """The names of y's columns, if it had any."""
    left_out_rows: tuple[tuple[str, int], ...] = ()
    """Each reason for which rows of X have no observation, with their number."""
    stand_ins: StandIns | None = None

    @property
    def n_outputs(self) -> int:
        return len(self.classes) if self.classes and self.outcome == "classes" else 1

    @property
    def row_weight(self) -> Floats:
        """For each row of X, the total weight of its observations."""
        return np.bincount(self.row, self.weight, self.n_rows).astype(np.float64)

    def select(self, index: Bools | Ints) -> "Observations":
        """Select observations in the order of `index`, and drop the tasks that are left with none."""
        present, task = np.unique(self.task[index], return_inverse=True)
        return replace(
            self,
            tasks=tuple(self.tasks[t] for t in present),
            row=self.row[index],
            task=task,
            y=self.y[index],
            weight=self.weight[index],
            offset=None if self.offset is None else self.offset[index],
        )


def observe(
    X: Any,
    y: Any,
    *,
    outcome: Outcome,
    task: Any = None,
    task_column: str | int | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    lone_class: bool = False,
) -> Observations:
    """Validate the arguments of `fit`. The classes in y decide between "binary" and "classes".

    A single class is an error, unless `lone_class`.
    """
    X, task = split_task(X, task, task_column)
    n_rows = count_rows(X)
    columns = y_columns(y, n_rows)
    classes, values = encode_y(columns, outcome)
    if outcome in ("real", "count") and len(columns) == 1 and (frame := Frame.of(X)) is not None:
        warn_if_event_is_feature(
            name if isinstance(name := getattr(y, "name", None), str) else next(iter(columns)), frame
        )
    observed = np.asarray(~np.isnan(values).any(axis=2))

    layout: Layout = "wide" if values.shape[1] > 1 else "single" if task is None else "long"
    if layout == "wide":
        if task is not None:
            raise InputError("Each of y's columns is a task already, so there can be no task labels as well.")
        tasks, codes = tuple(columns), np.broadcast_to(np.arange(len(columns)), observed.shape)
        if not observed.any(axis=0).all():
            raise InputError(f"y's column {tasks[int(observed.any(axis=0).argmin())]!r} is empty.")
    else:
        if not (is_table(X) or is_table(y)):
            refuse_missing(values)
        tasks, codes = (ONLY_TASK,), np.zeros(n_rows, np.intp)
        if task is not None:
            tasks, codes = factorise(as_vector(task, "task", n_rows))
        codes = codes[:, None]
    check_limit("tasks", len(tasks))
    _warn_left_out(no_y := int((~observed.any(axis=1)).sum()), "y")
    _warn_left_out(no_task := int((observed & (codes < 0)).sum()), "task")

    weight = as_weights(sample_weight, n_rows)
    no_weight = int(((observed & (codes >= 0)).any(axis=1) & (weight == 0)).sum())
    left_out = {"empty outcome": no_y, "empty task": no_task, "weight of zero": no_weight}
    row, column = np.nonzero(observed & (codes >= 0) & (weight > 0)[:, None])
    if not len(row):
        raise InputError("No row is left: each has an empty y, an empty task or a weight of zero.")
    values = values[row, column]
    if classes is not None:
        present, values[:, 0] = np.unique(values[:, 0].astype(np.intp), return_inverse=True)
        classes = tuple(classes[k] for k in present)
        if not lone_class:
            refuse_one_class(classes)
        outcome = "binary" if len(classes) <= 2 else "classes"
    found = Observations(
        X, n_rows, layout, outcome, tasks, classes, row, codes[row, column], values, as_counts(weight[row]),
        offset=None, groups=None if groups is None else as_groups(groups, n_rows),
        outcome_names=_names(y, columns), left_out_rows=tuple(pair for pair in left_out.items() if pair[1]),
    )  # fmt: skip
    if offset is not None:
        found = replace(found, offset=as_offset(offset, (*observed.shape, found.n_outputs))[row, column])
    return found.select(np.lexsort((found.y[:, 0], found.task)))


def split_task(X: Any, task: Any, task_column: str | int | None) -> tuple[Any, Any]:
    """Return X without its task column, and the task labels from that column or from `task`."""
    if task_column is None:
        return X, task
    if task is not None:
        raise InputError(
            f"The task is in X's column {task_column!r} already. Give it there or as task=, not both."
        )
    return take_column(X, task_column)


def count_rows(X: Any) -> int:
    if (frame := Frame.of(X)) is not None:
        return len(frame)
    shape = X.shape if sparse.issparse(X) else np.shape(X if isinstance(X, list | tuple) else np.asarray(X))
    if len(shape) != 2:
        raise InputError(f"X must be rows × features, but has shape {shape}. Reshape your data.")
    return int(shape[0])


def as_offset(offset: Any, shape: tuple[int, ...]) -> Floats:
    """Return the offset as rows × outcomes × outputs, from a column or one per outcome or class."""
    n_rows, outcomes, outputs = shape
    given = as_array(offset)
    if given.shape not in ((n_rows,), (n_rows, 1), (n_rows, outcomes * outputs)):
        raise InputError(
            f"offset must have one number for each of X's {n_rows} rows, but has shape {given.shape}."
        )
    columns = [_complete(column, "offset") for column in given.reshape(n_rows, -1).T]
    return np.broadcast_to(np.column_stack(columns), (n_rows, outcomes * outputs)).reshape(shape)


def _complete(values: Any, name: str) -> Floats:
    numbers = as_numbers(values, name)
    refuse(np.isnan(numbers), numbers, f"{name} has an empty cell or NaN")
    return numbers


def as_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, 1.0 if sample_weight is None else sample_weight)
    weight = _complete(as_vector(sample_weight, "sample_weight", n_rows), "sample_weight")
    refuse(weight < 0, weight, "sample_weight cannot be negative")
    return weight


def as_counts(weight: Floats) -> Floats:
    """Keep whole numbers, which are frequency weights, and rescale other weights to a mean of 1."""
    return weight if np.array_equal(weight, np.round(weight)) else weight / weight.mean()


def as_groups(groups: Any, n_rows: int) -> Ints:
    labels, codes = factorise(as_vector(groups, "groups", n_rows))
    return np.where(codes < 0, len(labels) + np.arange(n_rows), codes)  # A row in no group is on its own.


def _names(y: Any, columns: Columns) -> tuple[str, ...]:
    names = [getattr(y, "name", None)] if list(columns) == [0] else list(columns)
    return tuple(map(str, names)) if all(isinstance(name, str) and name for name in names) else ()


def _warn_left_out(count: int, what: str) -> None:
    if count:
        warn_about_data(f"Left out {counted(count, 'row')} with an empty {what}.")
