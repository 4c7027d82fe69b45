"""The arguments of `fit`, validated and brought to one form: a list of observations."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._errors import InputError, counted, warn_about_data
from kinlasso._input.frames import Frame, count_rows, take_column
from kinlasso._input.labels import Label, Layout, as_vector, factorise
from kinlasso._input.learning import learn_schema
from kinlasso._input.limits import check_limit
from kinlasso._input.matrices import as_matrix, check_finite
from kinlasso._input.numbers import as_numbers, refuse
from kinlasso._input.outcomes import (
    Columns,
    encode_y,
    event_class,
    is_table,
    refuse_counts,
    refuse_missing,
    refuse_one_class,
    y_columns,
)
from kinlasso._input.schema import Schema
from kinlasso._input.spelling import respelt
from kinlasso._input.survival import refuse_event_as_feature, refuse_survival_as_tasks, with_event
from kinlasso._input.suspects.copies import find_copies, joined
from kinlasso._input.suspects.outcomes import refuse_codes, screen_outcomes
from kinlasso._input.suspects.screening import AsIs, Screen, Screening
from kinlasso._input.values import as_array
from kinlasso._interfaces.traits import Outcome

WeightKind: TypeAlias = Literal["sampling", "counts"]
ONLY_TASK = "all"
"""The label of the one task of a fit without `task`."""


@dataclass(frozen=True, eq=False)
class StandIns:
    """What a fit must know of the real rows, when it gets encoded rows that only share their moments."""

    encoder: Schema
    deviation: Floats
    """Each feature's standard deviation."""
    outcome: Outcome
    """Unless this is "real", the rows' least squares approximate another family's deviance."""
    classes: tuple[Label, ...] | None


@dataclass(frozen=True, eq=False)
class Observations:
    """Observed outcomes of positive weight, each of one task and one row of X."""

    X: Any
    """The features as the user gave them, without the task column, and with suspect cells emptied."""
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
    weight_kind: WeightKind | None = None
    """This is None if there were no weights. Sampling weights have a mean of 1."""
    event: Label | None = None
    """Of two classes, the one that outputs describe."""
    groups_given: bool = False
    groups_column: str | None = None
    """The identifier in X that became the groups. Without it or given ones, groups only join copies."""
    screening: Screening | None = None
    terms: Any = None
    """The user's `terms`."""
    like: Schema | None = None
    """A schema whose terms, order of levels and left-out columns hold for these rows too."""

    def learn_schema(self) -> Schema:
        return learn_schema(self.X, self.row_weight, self.screening, terms=self.terms, like=self.like)

    learn_encoder = learn_schema

    def encoded(self, schema: Schema) -> Matrix:
        """Return the features of all rows, and count the cells that were filled in the observed ones."""
        X, _ = schema.encode(self.X, rows=np.unique(self.row))
        check_finite(X, lambda: schema.names, squares=True)
        return X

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
    weight_kind: WeightKind | None = None,
    as_is: Any = None,
    event_value: Any = None,
    terms: Any = None,
    least_squares: bool = True,
    lone_class: bool = False,
) -> Observations:
    """Validate the arguments of `fit`. The classes in y decide between "binary" and "classes".

    The rules about suspect data apply to tables, and not to arrays. Unless the loss is `least_squares`, a
    real y may hold far values. A single class is an error, unless `lone_class`.
    """
    task_name = task_column if isinstance(task_column, str) else _name(task, "task")
    X, task = split_task(X, task, task_column)
    n_rows, frame, outcome_names = count_rows(X), Frame.of(X), _names(y)
    as_is = AsIs.of(as_is, frame, (task_name, "task", "y", "sample_weight", "offset", *outcome_names))
    tasks: tuple[Label, ...]
    tasks, codes = (ONLY_TASK,), np.zeros(n_rows, np.intp)
    if task is not None:
        labels = as_vector(task, "task", n_rows)
        ruled = any(map(is_table, (X, y, task))) and task_name not in as_is and "task" not in as_is
        tasks, codes = factorise(respelt(labels, task_name) if ruled else labels)

    columns = _outcome_columns(X, y, outcome, as_is, event_value)
    if is_table(X) or is_table(y):
        columns = screen_outcomes(y, columns, outcome, as_is, codes + 1, least_squares=least_squares)
    classes, values = encode_y(columns, outcome)
    if classes and "y" not in as_is:
        refuse_counts(columns, classes, values)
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
    kind = weight_kind_of(sample_weight, weight_kind, outcome)
    found = Observations(
        X, n_rows, layout, outcome, tasks, classes, row, codes[row, column], values,
        scaled(weight[row], kind), offset=None, groups=None if groups is None else as_groups(groups, n_rows),
        outcome_names=outcome_names, left_out_rows=tuple(pair for pair in left_out.items() if pair[1]),
        weight_kind=kind, event=event_class(classes, y, event_value) if classes else None,
        groups_given=groups is not None, terms=terms,
    )  # fmt: skip
    if offset is not None:
        found = replace(found, offset=as_offset(offset, (*observed.shape, found.n_outputs))[row, column])
    if is_table(X):
        refuse_codes({"sample_weight": weight[row] if kind else None, "offset": found.offset}, as_is)
    return _screened(found, as_is).select(np.lexsort((found.y[:, 0], found.task)))


def _outcome_columns(X: Any, y: Any, outcome: Outcome, as_is: AsIs, event_value: Any) -> Columns:
    """Return y's columns. Survival data is refused under any other family, which would ignore censoring."""
    columns = y_columns(y, count_rows(X))
    if outcome == "survival":
        return columns if event_value is None else y_columns(with_event(columns, [event_value]), None)
    if event_value is not None and outcome not in ("binary", "classes"):
        raise InputError("event_value is for two classes or for survival, but y is neither here.")
    if "y" not in as_is:
        refuse_survival_as_tasks({name: column for name, column in columns.items() if name not in as_is})
        names, frame = _names(y), Frame.of(X)
        if outcome in ("real", "count") and len(names) == 1 and names[0] not in as_is and frame is not None:
            refuse_event_as_feature(names[0], frame, as_is)
    return columns


def _screened(seen: Observations, as_is: AsIs) -> Observations:
    """Apply the rules about X's columns, and put the rows that belong together in groups."""
    seen, screen = _grouped(seen, as_is)
    if screen is None:
        return seen
    screen.tell_identifiers()
    screen.empty_cells(seen.tasks)
    X = screen.frame.replaced(screen.emptied) if screen.emptied else screen.frame
    return replace(seen, X=X, screening=screen.screening)


def with_groups_found(seen: Observations, as_is: Any) -> Observations:
    """Group new rows as `fit` would: by an identifier in X unless they have groups, and with their copies."""
    return _grouped(seen, AsIs.of(as_is))[0]


def _grouped(seen: Observations, as_is: AsIs) -> tuple[Observations, Screen | None]:
    if (frame := Frame.of(seen.X)) is None:
        return seen if as_is.everything else _with_copies_grouped(seen, as_matrix(seen.X)), None
    rows, first = np.unique(seen.row, return_index=True)
    screen = Screen(frame, as_is, rows, seen.task[first] * (seen.layout != "wide"))
    if (j := screen.find_identifiers(find_groups=seen.groups is None)) is not None:
        groups = as_groups(screen.matrix[:, j], seen.n_rows)
        seen = replace(seen, groups=groups, groups_column=frame.columns[j])
    if as_is.everything:
        return seen, screen
    # A table that was appended twice may have a column of text that says from which load each row is.
    forms = (
        (screen.features * ~screen.is_text, screen.features) if screen.is_text.any() else (screen.features,)
    )
    return _with_copies_grouped(seen, *forms), screen


def _with_copies_grouped(seen: Observations, *forms: Matrix) -> Observations:
    """Put in one group the copies of a row that chance cannot explain, in the first form of X with any."""
    rows, place = np.unique(seen.row, return_inverse=True)
    y = np.full((len(rows), len(seen.tasks) if seen.layout == "wide" else 1, seen.y.shape[1]), np.nan)
    y[place, seen.task if seen.layout == "wide" else 0] = seen.y
    found = (find_copies(X, rows, y.reshape(len(rows), -1)) for X in forms)
    if (copies := next((own for own in found if own is not None), None)) is None:
        return seen
    before = np.arange(seen.n_rows) if seen.groups is None else seen.groups
    groups = joined(before, rows, copies)
    if len(np.unique(groups)) == len(np.unique(before)):
        return seen
    extra = counted(len(rows) - len(np.unique(copies)), "row")
    warn_about_data(f"Copies of a row are kept in one group, so that they count as one. They add {extra}.")
    return replace(seen, groups=groups)


def split_task(X: Any, task: Any, task_column: str | int | None) -> tuple[Any, Any]:
    """Return X without its task column, and the task labels from that column or from `task`."""
    if task_column is None:
        return X, task
    if task is not None:
        raise InputError(
            f"The task is in X's column {task_column!r} already. Give it there or as task=, not both."
        )
    return take_column(X, task_column)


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


def weight_kind_of(sample_weight: Any, chosen: WeightKind | None, outcome: Outcome) -> WeightKind | None:
    """Return the kind of the weights, or None if there are none. Binomial trials always count."""
    if chosen not in (None, "sampling", "counts"):
        raise InputError(f"weight_kind must be 'sampling' or 'counts', not {chosen!r}.")
    return None if sample_weight is None else "counts" if outcome == "proportion" else chosen or "sampling"


def scaled(weight: Floats, kind: WeightKind | None) -> Floats:
    """Keep whole weights that count rows, and bring others to a mean of 1, as their scale means nothing."""
    return weight if kind == "counts" and not (weight % 1).any() else weight / weight.mean()


def as_groups(groups: Any, n_rows: int) -> Ints:
    labels, codes = factorise(as_vector(groups, "groups", n_rows))
    return np.where(codes < 0, len(labels) + np.arange(n_rows), codes)  # A row in no group is on its own.


def _name(column: Any, default: str) -> str:
    return name if isinstance(name := getattr(column, "name", None), str) and name else default


def _names(y: Any) -> tuple[str, ...]:
    """Return the names of y's columns, if all have one."""
    frame, fields = Frame.of(y), getattr(getattr(y, "dtype", None), "names", None)
    names = frame.keys if frame is not None else fields or (_name(y, ""),)
    return tuple(map(str, names)) if all(isinstance(name, str) and name for name in names) else ()


def _warn_left_out(count: int, what: str) -> None:
    if count:
        warn_about_data(f"Left out {counted(count, 'row')} with an empty {what}.")
