"""The user's y, screened and read by its family."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError, quiet, warn
from kinlasso._input.cells import Cells, as_numbers, as_text, folded, refuse
from kinlasso._input.classes import Columns, find_classes, learn_classes, refuse_counts
from kinlasso._input.frames import Frame, count_rows
from kinlasso._input.labels import Label, as_vector
from kinlasso._input.suspects.cells import find_codes
from kinlasso._input.suspects.outcomes import screen_y
from kinlasso._input.suspects.screening import AsIs
from kinlasso._input.values import as_array, as_records, marks_holes
from kinlasso._interfaces.families import as_family
from kinlasso._interfaces.family import Family, OutcomeColumn


class Outcomes(NamedTuple):
    """y as its family has read it."""

    names: tuple[Label, ...]
    """The names or the positions of the columns that it had."""
    values: Floats
    """The shape is rows × outcomes × columns, with NaN for what was not observed. A class is its index."""
    classes: tuple[Label, ...] | None


def read_y(
    family: Family, y: Any, X: Any, as_is: AsIs, task: Ints | None = None, event_value: Any = None
) -> Outcomes:
    """Read the y of a fit. If y or X is a table, the rules about suspect data apply.

    `task` numbers each row's task from 0 up, so that a task in other units does not pass for slips.
    """
    columns = y_columns(y, count_rows(X))
    if event_value is not None and not family.has_classes:
        columns = mark_events(family, columns, [event_value])
    if "y" not in as_is:
        family.refuse_mistakes(*_columns_to_check(columns, y, X, as_is))
    if is_table(X) or is_table(y):
        columns = screen_y(family, y, columns, as_is, task)
    if not family.has_classes:
        return Outcomes(tuple(columns), read_numbers(family, columns), None)
    classes, values = learn_classes(family, columns, y)
    if "y" not in as_is:
        refuse_counts(columns, classes, values)
    return Outcomes(tuple(columns), values, classes)


def read_new_y(family: Family, columns: Columns, classes: Sequence[Label] | None) -> Floats:
    """Return `Outcomes.values` for the rows that a fitted model is judged on, which may lack a class."""
    return find_classes(columns, classes) if classes else read_numbers(family, columns, new_rows=True)


def read_numbers(family: Family, columns: Columns, *, new_rows: bool = False) -> Floats:
    """Return `Outcomes.values` for a family without classes."""
    return family.read(_outcome_columns(columns), new_rows)


def mark_events(
    family: Family,
    columns: Columns,
    labels: Sequence[Any],
    *,
    status: Label | None = None,
    new_rows: bool = False,
) -> Columns:
    """Replace the status by a last column, "event", which is 1 where the status is among `labels`.

    Unless `status` names that column, the family finds it. Without labels, it must hold 0 and 1.
    """
    candidates = [column for column in _outcome_columns(columns) if status in (None, column.name)]
    found, event = family.find_events(candidates, list(map(as_text, labels)), new_rows)
    times: Columns = {str(name): own for name, own in columns.items() if name != candidates[found].name}
    return times | {"event": event}


def family_for(choice: Any, y: Any = None) -> Family:
    """Return the family that a name, a loss or a family stands for, given y.

    A family for proportions that can also fit labels, as "binomial" can, does so unless y holds proportions.
    """
    family = as_family(choice)
    for_labels = None if family.has_classes else family.for_classes(2)
    return for_labels if for_labels and (y is None or not are_proportions(y)) else family


class _Column(OutcomeColumn):
    """A column whose cells are fetched and parsed when they are first needed."""

    def __init__(self, name: Label, title: str, fetch: Callable[[], NDArray[Any]]) -> None:
        self.name, self.title, self._fetch = name, title, fetch

    def numbers(self) -> Floats:
        return self._numbers

    @property
    def is_text(self) -> bool:
        return self._fetch().dtype.kind not in "fiub" and len(self._cells.strays) > 0

    @property
    def words(self) -> list[str]:
        return sorted(self._cells.words)

    @property
    def filled(self) -> Bools:
        return self._cells.filled

    def matches(self, label: str) -> Bools:
        spelt = self._cells.matching(lambda word: folded(word) == folded(label))
        return np.asarray(spelt | (self._cells.numbers == Cells.of([label]).numbers))

    @cached_property
    def _numbers(self) -> Floats:
        return as_numbers(self._fetch(), self.title)

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of(self._fetch().tolist())


def _outcome_columns(columns: Columns) -> list[OutcomeColumn]:
    title = "y" if len(columns) == 1 else "y's column {!r}"
    return [_Column(name, title.format(name), partial(columns.__getitem__, name)) for name in columns]


def _columns_to_check(columns: Columns, y: Any, X: Any, as_is: AsIs) -> tuple[list[OutcomeColumn], ...]:
    """Return the columns of y that `as_is` does not name and, if y is one named column, those of X."""
    if list(columns) == [0] and isinstance(name := getattr(y, "name", None), str):
        columns = {name: columns[0]}
    own, frame = [column for column in _outcome_columns(columns) if column.name not in as_is], Frame.of(X)
    if frame is None or not (len(columns) == len(own) == 1 and isinstance(own[0].name, str)):
        return own, []
    named = [(j, name) for j, name in enumerate(frame.columns) if name not in as_is]
    return own, [_Column(name, repr(name), partial(frame.values, j)) for j, name in named]


def y_columns(y: Any, n_rows: int | None) -> Columns:
    """Return the columns of y by name, or by position if it has no names."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise InputError("y is a sparse matrix. Pass it as a dense array.")
    columns: dict[Any, Any]
    if (frame := Frame.of(y)) is not None:
        columns = {key: frame.values(j) for j, key in enumerate(frame.keys)}
    elif (array := as_array(y)).dtype.names:
        # As in scikit-survival, whose records put the event, a boolean, before the time.
        fields: list[str] = sorted(array.dtype.names, key=lambda field: array[field].dtype.kind == "b")
        columns = {field: array[field] for field in fields}
    else:
        columns = dict(enumerate(array.T if array.ndim == 2 else [array]))
    if len(columns) == 1 and (frame is not None or array.ndim == 2):
        message = "A column-vector y was passed when a 1d array was expected, and is taken as one."
        warn(DataConversionWarning(message), stacklevel=2)
    if not columns:
        raise InputError("y has no columns.")
    return {
        name: as_vector(column, "y", len(np.atleast_1d(column)) if n_rows is None else n_rows)
        for name, column in columns.items()
    }


def as_y(columns: Columns) -> Any:
    """Return a y that has these columns."""
    if len(columns) == 1:
        return next(iter(columns.values()))
    if list(columns) == list(range(len(columns))):
        return np.column_stack(list(columns.values()))
    return as_records(columns)


def is_table(values: Any) -> bool:
    """Tell whether this is a data frame or a series, in which an empty cell is not a mistake."""
    return marks_holes(values) or Frame.of(values) is not None


def looks_categorical(columns: Columns) -> bool:
    """Tell whether y evidently holds classes, because it has just two values or mostly words."""
    cells = Cells.of(np.concatenate([column.astype(object) for column in columns.values()]))
    if (2 * len(cells.strays) > cells.filled.sum() and not cells.are_numbers()) or len(cells.words) == 2:
        return True
    values, counts = np.unique(cells.numbers[~np.isnan(cells.numbers)], return_counts=True)
    return not len(cells.strays) and np.sum(~(find_codes(values, counts) & (values < 0))) == 2


def are_proportions(y: Any) -> bool:
    """Tell whether a y for the family "binomial" is meant as proportions, rather than as labels."""
    with quiet(DataConversionWarning):
        columns = y_columns(y, None)
    numbers = Cells.of(np.concatenate([column.astype(object) for column in columns.values()])).numbers
    return bool(((numbers > 0) & (numbers < 1)).any()) or not looks_categorical(columns)


def refuse_missing(y: Floats) -> None:
    """Raise an `InputError` that names the first row of an encoded y with an outcome missing."""
    refuse(np.asarray(np.isnan(y).any(axis=(1, 2))), np.broadcast_to(np.nan, len(y)), "y contains NaN")
