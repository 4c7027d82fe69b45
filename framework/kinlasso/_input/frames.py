"""A uniform view of any data frame, and the selection of rows and columns from any X."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, Protocol, cast

import narwhals as nw
import numpy as np
import scipy.sparse
from narwhals.dependencies import is_pandas_dataframe, is_pyarrow_table
from numpy.typing import NDArray

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import FILTERS, InputError, first_few, nearest, quoted, warn_about_data
from kinlasso._input.cells import Cells
from kinlasso._input.labels import Label, as_label, places
from kinlasso._input.values import as_array


class Labelled(Protocol):
    """A frame, or the schema that was learnt from one."""

    @property
    def named(self) -> bool:
        """Whether the columns have the user's names, rather than none or pandas' default 0, 1, 2, …."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns' labels as text, the default ones too. It is empty if only their order is known."""

    @property
    def other_labels(self) -> tuple[str, ...]:
        """Those of `labels` that were not strings."""


class Frame:
    """A data frame's columns by position.

    pandas is asked directly about its number columns: narwhals visits them one by one, which costs more
    than a fit when there are thousands.
    """

    def __init__(self, native: Any) -> None:
        self.native = native
        self._pandas = is_pandas_dataframe(native)
        given = native.columns.tolist() if self._pandas else self._frame.columns
        self.keys = tuple(map(column_key, given))
        """Each column's label as a string or a number."""
        self.labels = tuple(map(str, self.keys))
        self.other_labels = tuple(
            label for label, own in zip(self.labels, given, strict=True) if not isinstance(own, str)
        )
        if len(set(self.labels)) < len(self.other_labels) == len(given):
            # Frames of default labels that were joined side by side have only their order.
            self.keys, self.labels, self.other_labels = tuple(range(len(given))), (), ()
        self.named = self.keys != tuple(range(len(given)))
        self.columns = self.labels if self.named else default_names(len(given))
        check_distinct(self.columns)
        self._cells: dict[int, Cells] = {}

    @classmethod
    def of(cls, X: Any) -> "Frame | None":
        """Return the view of X, or None if X is not a data frame."""
        if isinstance(X, Frame):
            return X
        if is_pandas_dataframe(X):
            return cls(X)
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        return cls(frame.to_native()) if isinstance(frame, nw.DataFrame) else None

    def __len__(self) -> int:
        return len(self.native)

    def check_not_empty(self) -> None:
        if not len(self) or not self.columns:
            raise InputError(
                f"X has {len(self)} rows and {len(self.columns)} columns, but needs some of each."
            )

    @cached_property
    def _frame(self) -> "nw.DataFrame[Any]":
        return cast("nw.DataFrame[Any]", nw.from_native(self.native, eager_only=True))

    @cached_property
    def numeric(self) -> list[bool]:
        """Whether each column is stored as numbers or booleans."""
        if self._pandas:
            with FILTERS:
                return [dtype.kind in "fiub" for dtype in self.native.dtypes]
        return [dtype.is_numeric() or dtype == nw.Boolean for dtype in self._frame.schema.dtypes()]

    def numbers(self, positions: Sequence[int]) -> Floats:
        """Return numeric columns as a matrix, with NaN where empty. It may be a view of the user's data."""
        if not positions:
            return np.empty((len(self), 0))
        if self._pandas:
            whole = list(positions) == list(range(len(self.columns)))
            block = self.native if whole else self.native.iloc[:, positions]
            return np.asarray(block.to_numpy(np.float64, na_value=np.nan))
        if is_pyarrow_table(self.native):  # Arrow refuses to round an integer above 2⁵³.
            return np.array([self.values(j) for j in positions], np.float64).T
        return np.asarray(self._frame.select(nw.nth(positions).cast(nw.Float64)).to_numpy())

    def series(self, position: int) -> "nw.Series[Any]":
        if self._pandas:
            return cast("nw.Series[Any]", nw.from_native(self.native.iloc[:, position], series_only=True))
        return self._frame.get_column(self.columns[position])

    def values(self, position: int) -> NDArray[Any]:
        """Return one column in the form that `as_array` gives."""
        return as_array(self.column(position))

    def cells(self, position: int) -> Cells:
        """Return one column as text. It is parsed once, however often it is read."""
        if position not in self._cells:
            self._cells[position] = Cells.of(self.values(position))
        return self._cells[position]

    def as_numbers(self, position: int, name: str) -> Floats:
        """Return a column of text as numbers, and refuse a stray word. `name` is for the message."""
        cells = self.cells(position)
        if len(rows := cells.strays):
            raise InputError(
                f"Column {name!r} holds numbers, but row {rows[0]} (counting from 0) has "
                f"{quoted(cells.words[cells.codes[rows[0]]])}. Correct or empty that cell, "
                "or fit with the column made categorical."
            )
        return cells.numbers

    def holds(
        self, position: int, rows: Bools | bool = True
    ) -> Literal["numbers", "text", "dates", "objects"]:
        """Tell what a column is meant to hold, judging by some rows. Numbers may have stray words."""
        if self.numeric[position]:
            return "numbers"
        dtype = self.series(position).dtype
        if dtype.is_nested() or dtype == nw.Binary:
            return "objects"
        if dtype in (nw.Categorical, nw.Enum):
            return "text"
        cells = self.cells(position).within(rows)
        if (dtype.is_temporal() and dtype != nw.Duration) or cells.are_dates():
            return "dates"
        return "numbers" if cells.are_numbers() else "text"

    def column(self, position: int) -> Any:
        return self.native.iloc[:, position] if self._pandas else self.series(position).to_native()

    def replaced(self, columns: Mapping[int, Floats]) -> "Frame":
        """Return a copy with other numbers in some columns."""
        if self._pandas:
            native = self.native.copy(deep=False)
            for j, values in columns.items():
                native.isetitem(j, values)
        else:
            backend = self._frame.implementation
            series = [nw.new_series(self.columns[j], own, backend=backend) for j, own in columns.items()]
            native = self._frame.with_columns(series).to_native()
        copy = Frame(native)
        copy._cells = {j: cells for j, cells in self._cells.items() if j not in columns}
        return copy

    def labelled(self, key: Any) -> int | None:
        """Return the position of the column whose label is `key` and is no string, if there is one."""
        label = str(column_key(key))
        return self.labels.index(label) if label in self.other_labels else None

    def without(self, position: int) -> Any:
        if self._pandas:
            return self.native.iloc[:, np.delete(np.arange(len(self.columns)), position)]
        return self._frame.drop(self.columns[position]).to_native()

    def only(self, positions: list[int]) -> Any:
        if self._pandas:
            return self.native.iloc[:, positions]
        return self._frame.select(nw.nth(positions)).to_native()

    def rows(self, indices: Ints) -> Any:
        return self.native.iloc[indices] if self._pandas else self._frame[indices].to_native()


def column_key(label: Any) -> Label:
    """Return a column's label as a string or a number. A list stands for a tuple, as JSON has no tuples."""
    if isinstance(label, tuple | list):
        return str(tuple(part.item() if isinstance(part, np.generic) else part for part in label))
    key = label if isinstance(label, str) else as_label(label)
    return str(label) if key is None else key


def match_labels(fitted: Labelled, given: Labelled) -> list[int | None] | None:
    """Return where each fitted column is among the given ones, or None if they are matched in order.

    That is so if they share no label, and one side has no names, or strings at fit meet none. It is also so,
    with a warning, if one side has the default labels and the other a rising run such as 1, 2, 3.
    """
    if not (fitted.labels and given.labels and (fitted.named or given.named)):
        return None
    index = {label: j for j, label in enumerate(given.labels)}
    found = [index.get(label) for label in fitted.labels]
    if None in found and (fitted.other_labels or given.other_labels):
        alike = places(fitted.labels, given.keys if isinstance(given, Frame) else given.labels)
        counts = Counter(alike)
        found = [k if counts[k] == 1 else j for j, k in zip(found, alike, strict=True)]
    nameless = not fitted.other_labels and given.other_labels == given.labels
    unrelated = nameless or not (fitted.named and given.named)
    if unrelated and None in found and any(j is not None for j in found) and _renumbered(fitted, given):
        warn_about_data(
            f"The columns were labelled {first_few(fitted.labels)} at fit and are {first_few(given.labels)}"
            " here, so they are matched in order. To confirm that, give both the same labels."
        )
        return None
    return None if unrelated and all(j is None for j in found) else found


def _renumbered(*sides: Labelled) -> bool:
    """Tell whether both sides have as many columns, with rising integer labels, as if one was dropped."""
    numbers = [[int(label) for label in side.other_labels if label.isdecimal()] for side in sides]
    sizes = {*map(len, numbers), *(len(side.labels) for side in sides)}
    return len(sizes) == 1 and all(own == sorted(own) for own in numbers)


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


def check_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InputError(f"{count} columns are named {name!r}. Give each its own name.")


def count_rows(X: Any) -> int:
    if (frame := Frame.of(X)) is not None:
        return len(frame)
    sparse = scipy.sparse.issparse(X)
    shape = X.shape if sparse else np.shape(X if isinstance(X, list | tuple) else np.asarray(X))
    if len(shape) != 2:
        raise InputError(f"X must be rows × features, but has shape {shape}. Reshape your data.")
    return int(shape[0])


def take_rows(X: Any, indices: Any) -> Any:
    """Select the rows of X by positions or by a mask. A frame stays a frame, and sparse stays sparse."""
    indices = np.asarray(indices)
    indices = np.flatnonzero(indices) if indices.dtype == bool else indices.astype(np.intp)
    if (frame := Frame.of(X)) is not None:
        return frame.rows(indices)
    return (scipy.sparse.csr_array(X) if scipy.sparse.issparse(X) else _as_array(X))[indices]


class Position(int):
    """A column's position, which is never taken for a label."""


def key_as_at_fit(X: Any, key: Any, position: int | None) -> Any:
    """Return a key for `take_column` that means in X what `key` meant at fit.

    `position` is what `Frame.labelled` gave then. It finds the column if X has no labels.
    """
    if position is None:
        return Position(int(key)) if isinstance(key, Integral) else key
    frame = Frame.of(X)
    labelled = frame is not None and (frame.named or frame.labelled(key) is not None)
    return str(column_key(key)) if labelled else Position(position)


def take_column(X: Any, key: Any) -> tuple[Any, Any]:
    """Return X without a column, and that column. An integer that is no label is a position."""
    if (frame := Frame.of(X)) is not None:
        position = None if isinstance(key, Position) else frame.labelled(key)
        position = _position(key, frame.columns) if position is None else position
        return frame.without(position), frame.column(position)
    sparse = scipy.sparse.issparse(X)
    X = scipy.sparse.csr_array(X) if sparse else _as_array(X)
    if X.ndim != 2:
        raise InputError(f"X must be rows × columns to hold the column {key!r}, but has shape {X.shape}.")
    if not isinstance(key, Integral):
        raise InputError(f"X has no column names, so give the position of {key!r}, or pass a data frame.")
    position = _position(key, default_names(X.shape[1]))
    values = X[:, [position]].toarray().ravel() if sparse else X[:, position]
    rest = X[:, np.delete(np.arange(X.shape[1]), position)]
    return rest, values.astype(object) if values.dtype.kind in "US" else values


def _as_array(X: Any) -> NDArray[Any]:
    array = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    # One label in a list of rows would turn all its numbers into text.
    return np.asarray(X, object) if array.dtype.kind in "US" else array


def _position(key: Any, columns: Sequence[str]) -> int:
    if not isinstance(key, Integral):
        if (name := str(column_key(key))) not in columns:
            raise InputError(f"There is no column {key!r}.{nearest(key, columns)}")
        return columns.index(name)
    if not -len(columns) <= int(key) < len(columns):
        raise InputError(f"There is no column {key}: X has {len(columns)} columns.")
    return int(key) % len(columns)
