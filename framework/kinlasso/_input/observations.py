"""A table's rows as a list of observations, which is the one form in which all later steps take them."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints, Label, Matrix
from kinlasso._errors import InputError, counted, quiet, warn_about_data
from kinlasso._input.cells import as_numbers, refuse
from kinlasso._input.classes import event_class, refuse_one_class
from kinlasso._input.filler import TaskOfRows
from kinlasso._input.filling import learn_filler
from kinlasso._input.frames import Frame, count_rows, take_column
from kinlasso._input.labels import Layout, as_vector, factorise
from kinlasso._input.learning import learn_schema, training_cells
from kinlasso._input.limits import check_limit
from kinlasso._input.matrices import as_matrix, check_finite
from kinlasso._input.order import Order
from kinlasso._input.outcomes import Outcomes, is_table, read_y, refuse_missing
from kinlasso._input.schema import Schema
from kinlasso._input.spelling import respelt
from kinlasso._input.suspects.copies import with_copies_joined
from kinlasso._input.suspects.outcomes import refuse_codes
from kinlasso._input.suspects.screening import AsIs, Screen, Screening
from kinlasso._input.task_order import Declared, OrderedBy, arrange
from kinlasso._input.values import as_array, declared_order
from kinlasso._interfaces.family import Family

WeightKind: TypeAlias = Literal["sampling", "counts"]
ONLY_TASK = "all"
"""The label of the one task of a fit without `task`."""


@dataclass(frozen=True, eq=False)
class StandIns:
    """What a fit must know of the real rows, when it gets encoded rows that only share their moments."""

    schema: Schema
    deviation: Floats
    """Each feature's standard deviation."""
    family: Family
    """The real rows' family, whose deviance the least squares of the stand-ins may only approximate."""
    classes: tuple[Label, ...] | None


@dataclass(frozen=True, eq=False)
class Observations:
    """Observed outcomes of positive weight, each of one task and one row of X."""

    X: Any
    """The user's features, without the task column. A table is a `Frame`, with its suspect cells emptied."""
    n_rows: int
    layout: Layout
    family: Family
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
    time: Floats | None = None
    """For each row of X, a number that rises with its time, if the folds are forward."""
    copies: Ints | None = None
    """For each row of X, a number that only its copies share. It is kept beside `time`, if there are any."""
    ordered_by: OrderedBy = None
    read_as: Ints | None = None
    """Each task's place before it was `arranged`. Folds go by this, so that no order changes them."""

    @property
    def n_outputs(self) -> int:
        return self.family.n_outputs(len(self.classes or ()))

    @property
    def row_weight(self) -> Floats:
        """For each row of X, the total weight of its observations."""
        return np.bincount(self.row, self.weight, self.n_rows).astype(np.float64)

    @property
    def first_offset(self) -> Floats:
        """The offset of the first output, which is the only one of most families, or zeros."""
        return np.zeros(len(self.y)) if self.offset is None else self.offset[:, 0]

    @property
    def unit(self) -> Ints:
        """Each observation's group or else its row. Those of one unit err together."""
        return self.row if self.groups is None else self.groups[self.row]

    @property
    def shares_units(self) -> bool:
        """Whether observations can have the same `unit`."""
        return self.groups is not None or self.layout == "wide"

    def select(self, index: Bools | Ints) -> Self:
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
            read_as=None if self.read_as is None else self.read_as[present],
        )

    def arranged(self, task_order: Any) -> Self:
        """Put the tasks in their order, and sort the observations by task and y. Columns of y never move."""
        seen = self.select(np.lexsort((self.y[:, 0], self.task)))
        if seen.layout == "single":
            return seen
        order, ordered_by = arrange(seen.tasks, task_order)
        if seen.layout == "wide":
            in_order = order == sorted(order)
            if not (in_order or task_order is None or isinstance(task_order, Declared)):
                raise InputError("task_order must be that of y's columns, which are the tasks. Move those.")
            return replace(seen, ordered_by=ordered_by if in_order else None)
        tasks, task = tuple(seen.tasks[t] for t in order), np.argsort(order)[seen.task]
        seen = replace(seen, tasks=tasks, task=task, ordered_by=ordered_by, read_as=np.array(order))
        return seen.select(np.argsort(task, kind="stable"))

    @property
    def task_of_rows(self) -> TaskOfRows:
        """Each row's task, for the filling of its cells. A row with several outcomes has none."""
        index = np.full(self.n_rows, -1)
        if self.layout != "long":
            return (), index
        index[self.row] = self.task
        return self.tasks, index

    def learn_schema(self) -> Schema:
        schema = learn_schema(self.X, self.row_weight, self.screening, terms=self.terms, like=self.like)
        return self.with_filler(schema)

    def with_filler(self, schema: Schema, usable: Bools | slice = slice(None)) -> Schema:
        """Let the columns of the `usable` features fill each other's empty cells, if there are any."""
        if schema.fill is None or not np.isnan(cells := training_cells(schema, self.X)).any():
            return replace(schema, filler=None)
        columns = [schema.columns[j] for j in np.unique(schema.origins[usable])]
        filler = learn_filler(schema, cells, self.row_weight, self.task_of_rows, columns, stored=False)
        return replace(schema, filler=filler)

    def encode(self, schema: Schema) -> tuple[Matrix, Bools | None]:
        """Return the features of all rows and which were filled. A warning counts those of observed rows."""
        X, empty = schema.encode(self.X, rows=np.unique(self.row), task=self.task_of_rows)
        check_finite(X, lambda: schema.names, squares=True)
        return X, empty

    def encoded(self, schema: Schema) -> Matrix:
        return self.encode(schema)[0]


class RowTasks(NamedTuple):
    """The task of each cell of y."""

    layout: Layout
    labels: tuple[Label, ...]
    places: Ints
    """Indices into `labels`, or −1 where the task is empty. They broadcast to rows × outcomes."""


def observe(
    X: Any,
    y: Any,
    *,
    family: Family,
    task: Any = None,
    task_column: str | int | None = None,
    task_order: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    order: Any = None,
    weight_kind: WeightKind | None = None,
    as_is: Any = None,
    event_value: Any = None,
    terms: Any = None,
    like: Schema | None = None,
    lone_class: bool = False,
) -> Observations:
    """Validate the arguments of `fit`, and sort the observations by task and y.

    The rules about suspect data apply to tables, and not to arrays. The number of classes may change the
    family. A single class is an error, unless `lone_class`.
    """
    task_name = task_column if isinstance(task_column, str) else _name(task, "task")
    table, (X, task) = X, split_task(X, task, task_column)
    frame, outcome_names = Frame.of(X), _names(y)
    X = X if frame is None else frame
    roles = "task", "y", "sample_weight", "offset", "order"
    as_is = AsIs.of(as_is, frame, (task_name, *roles, *outcome_names))

    merge = any(map(is_table, (X, y, task))) and task_name not in as_is and "task" not in as_is
    tasks = _labelled_tasks(task, count_rows(X), task_name, merge)
    outcomes = read_y(family, y, X, as_is, tasks.places[:, 0] + 1, event_value)
    if outcomes.values.shape[1] > 1:
        tasks = _column_tasks(outcomes, tasks)
    elif not (is_table(X) or is_table(y)):
        refuse_missing(outcomes.values)
    check_limit("tasks", len(tasks.labels))

    seen, column = collect(X, family, outcomes, tasks, sample_weight, weight_kind, groups)
    if seen.classes:
        seen = _with_present_classes(seen, y, event_value, lone_class)
    seen.family.check(seen.y, seen.row)
    if offset is not None:
        shape = *outcomes.values.shape[:2], seen.n_outputs
        seen = replace(seen, offset=as_offset(offset, shape)[seen.row, column])
    if frame is not None:
        weight = None if sample_weight is None else as_weights(sample_weight, seen.n_rows)[seen.row]
        refuse_codes({"sample_weight": weight, "offset": seen.offset}, as_is)
    when = None if order is None else Order.of(order, table, seen.n_rows, np.unique(seen.row), as_is)
    seen = replace(seen, time=when.time) if when else seen
    seen, screen = _grouped(replace(seen, outcome_names=outcome_names, terms=terms, like=like), as_is)
    if screen is not None:
        screen.tell_identifiers()
        screen.empty_cells(seen.tasks)
        X = screen.frame.replaced(screen.emptied) if screen.emptied else X
        screening = screen.screening
        if when and when.label_column and when.label_column not in as_is.names:
            screening = replace(screening, identifiers=(*screening.identifiers, when.label_column))
        seen = replace(seen, X=X, screening=screening)
    return seen.arranged(Declared(declared_order(task)) if task_order is None else task_order)


def collect(
    X: Any,
    family: Family,
    outcomes: Outcomes,
    tasks: RowTasks,
    sample_weight: Any,
    kind: WeightKind | None,
    groups: Any,
) -> tuple[Observations, Ints]:
    """Make an observation of each cell of y that has a value, a task and a weight. Also return its column."""
    n_rows, observed = len(outcomes.values), np.asarray(~np.isnan(outcomes.values).any(axis=2))
    task, weight = np.broadcast_to(tasks.places, observed.shape), as_weights(sample_weight, n_rows)
    has_y, has_task = observed.any(axis=1), (observed & (task >= 0)).any(axis=1)
    left_out = {
        "empty outcome": int((~has_y).sum()),
        "empty task": int((has_y & ~has_task).sum()),
        "weight of zero": int((has_task & (weight == 0)).sum()),
    }
    for what, reason in ("y", "empty outcome"), ("task", "empty task"):
        if left_out[reason]:
            warn_about_data(f"Left out {counted(left_out[reason], 'row')} with an empty {what}.")
    row, column = np.nonzero(observed & (task >= 0) & (weight > 0)[:, None])
    if not len(row):
        raise InputError("No row is left: each has an empty y, an empty task or a weight of zero.")
    kind = weight_kind_of(sample_weight, kind, family)
    seen = Observations(
        X,
        n_rows,
        tasks.layout,
        family,
        tasks.labels,
        outcomes.classes,
        row,
        task=task[row, column],
        y=outcomes.values[row, column],
        weight=scaled(weight[row], kind),
        weight_kind=kind,
        offset=None,
        groups=None if groups is None else as_groups(groups, n_rows),
        groups_given=groups is not None,
        left_out_rows=tuple(pair for pair in left_out.items() if pair[1]),
    )
    return seen, column


def _labelled_tasks(task: Any, n_rows: int, name: str, merge: bool) -> RowTasks:
    """Read the task labels. If asked, `merge` their spellings."""
    if task is None:
        return RowTasks("single", (ONLY_TASK,), np.zeros((n_rows, 1), np.intp))
    given = as_vector(task, "task", n_rows)
    labels, index = factorise(respelt(given, name) if merge else given)
    return RowTasks("long", labels, index[:, None])


def _column_tasks(outcomes: Outcomes, labelled: RowTasks) -> RowTasks:
    """Make a task of each column of y."""
    if labelled.layout != "single":
        raise InputError("Each of y's columns is a task already, so there can be no task labels as well.")
    if (empty := np.isnan(outcomes.values).any(axis=2).all(axis=0)).any():
        raise InputError(f"y's column {outcomes.names[int(empty.argmax())]!r} is empty.")
    return RowTasks("wide", outcomes.names, np.arange(len(outcomes.names)))


def _with_present_classes(seen: Observations, y: Any, event_value: Any, lone_class: bool) -> Observations:
    """Keep the classes that were observed, and choose the family and the event for them."""
    assert seen.classes is not None
    present, indices = np.unique(seen.y[:, 0].astype(np.intp), return_inverse=True)
    classes = tuple(seen.classes[k] for k in present)
    if not lone_class:
        refuse_one_class(classes)
    family = seen.family.for_classes(len(classes)) or seen.family
    event = event_class(classes, y, event_value)
    return replace(seen, family=family, classes=classes, y=indices[:, None].astype(np.float64), event=event)


def with_groups_found(seen: Observations, as_is: Any) -> Observations:
    """Group new rows as `fit` would: by an identifier in X unless they have groups, and with their copies."""
    return _grouped(seen, AsIs.of(as_is))[0]


def _grouped(seen: Observations, as_is: AsIs) -> tuple[Observations, Screen | None]:
    """Put the rows that belong together in groups. For a table, also return the screen of its columns."""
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
    without_text = [screen.features * ~screen.is_text] if screen.is_text.any() else []
    return _with_copies_grouped(seen, *without_text, screen.features), screen


def _with_copies_grouped(seen: Observations, *forms: Matrix) -> Observations:
    rows, place = np.unique(seen.row, return_inverse=True)
    y = np.full((len(rows), len(seen.tasks) if seen.layout == "wide" else 1, seen.y.shape[1]), np.nan)
    y[place, seen.task if seen.layout == "wide" else 0] = seen.y
    by_row = y.reshape(len(rows), -1)
    if seen.time is not None:  # Forward folds divide groups, and must still know the copies.
        with quiet():
            seen = replace(seen, copies=with_copies_joined(None, forms, rows, by_row))
    return replace(seen, groups=with_copies_joined(seen.groups, forms, rows, by_row))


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


def weight_kind_of(sample_weight: Any, chosen: WeightKind | None, family: Family) -> WeightKind | None:
    """Return the kind of the weights, or None if there are none. Binomial trials always count."""
    if chosen not in (None, "sampling", "counts"):
        raise InputError(f"weight_kind must be 'sampling' or 'counts', not {chosen!r}.")
    return None if sample_weight is None else "counts" if family.has_trials else chosen or "sampling"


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
