"""A uniform view of any data frame, and the selection of rows and columns from any X."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import narwhals as nw
import numpy as np
import scipy.sparse
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import NDArray

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, nearest


class Frame:
    """A data frame's columns by position.

    pandas is asked directly about its number columns: narwhals visits them one by one, which costs more
    than a fit when there are thousands.
    """

    def __init__(self, native: Any) -> None:
        self.native = native
        self._pandas = is_pandas_dataframe(native)
        labels = native.columns.tolist() if self._pandas else self._frame.columns
        self.named = any(isinstance(label, str) for label in labels)
        self.columns = tuple(map(str, labels)) if self.named else default_names(len(labels))
        check_distinct(self.columns)

    @classmethod
    def of(cls, X: Any) -> "Frame | None":
        """Return the view of X, or None if X is not a data frame."""
        if is_pandas_dataframe(X):
            return cls(X)
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        return cls(frame.to_native()) if isinstance(frame, nw.DataFrame) else None

    def __len__(self) -> int:
        return len(self.native)

    @cached_property
    def _frame(self) -> "nw.DataFrame[Any]":
        return cast("nw.DataFrame[Any]", nw.from_native(self.native, eager_only=True))

    @cached_property
    def numeric(self) -> list[bool]:
        """Whether each column is stored as numbers or booleans."""
        if self._pandas:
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
        return np.asarray(self._frame.select(nw.nth(positions).cast(nw.Float64)).to_numpy())

    def series(self, position: int) -> "nw.Series[Any]":
        if self._pandas:
            return cast("nw.Series[Any]", nw.from_native(self.native.iloc[:, position], series_only=True))
        return self._frame.get_column(self.columns[position])

    def values(self, position: int) -> list[object]:
        """Return one column as Python objects, with None where it is empty."""
        series = self.series(position)
        empty = series.is_null().to_list()
        return [None if null else value for value, null in zip(series.to_list(), empty, strict=True)]

    def without(self, position: int) -> Any:
        if self._pandas:
            return self.native.drop(columns=self.native.columns[position])
        return self._frame.drop(self.columns[position]).to_native()

    def rows(self, indices: Ints) -> Any:
        return self.native.iloc[indices] if self._pandas else self._frame[indices].to_native()


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


def check_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InputError(f"{count} columns are named {name!r}. Give each its own name.")


def take_rows(X: Any, indices: Any) -> Any:
    """Select the rows of X by positions or by a mask. A frame stays a frame, and sparse stays sparse."""
    indices = np.asarray(indices)
    indices = np.flatnonzero(indices) if indices.dtype == bool else indices.astype(np.intp)
    if (frame := Frame.of(X)) is not None:
        return frame.rows(indices)
    return (scipy.sparse.csr_array(X) if scipy.sparse.issparse(X) else _as_array(X))[indices]


def take_column(X: Any, key: str | int) -> tuple[Any, NDArray[Any]]:
    """Return X without the column of that name or position, and that column, with None where empty."""
    if (frame := Frame.of(X)) is not None:
        position = _position(key, frame.columns)
        series = frame.series(position)
        # Missing values would turn integer labels into floats.
        if frame.numeric[position] and (series.dtype.is_float() or not series.null_count()):
            return frame.without(position), np.asarray(series.to_numpy())
        return frame.without(position), np.fromiter(frame.values(position), object, len(frame))
    sparse = scipy.sparse.issparse(X)
    X = scipy.sparse.csr_array(X) if sparse else _as_array(X)
    if X.ndim != 2:
        raise InputError(f"X must be rows × columns to hold the column {key!r}, but has shape {X.shape}.")
    if isinstance(key, str):
        raise InputError(f"X has no column names, so give the position of {key!r}, or pass a data frame.")
    position = _position(key, default_names(X.shape[1]))
    values = X[:, [position]].toarray().ravel() if sparse else X[:, position]
    rest = X[:, np.delete(np.arange(X.shape[1]), position)]
    return rest, values.astype(object) if values.dtype.kind in "US" else values


def _as_array(X: Any) -> NDArray[Any]:
    array = np.asarray(X)
    # One label in a list of rows would turn all its numbers into text.
    return np.asarray(X, object) if array.dtype.kind in "US" else array


def _position(key: str | int, columns: Sequence[str]) -> int:
    if isinstance(key, str):
        if key not in columns:
            raise InputError(f"There is no column {key!r}.{nearest(key, columns)}")
        return columns.index(key)
    if not -len(columns) <= key < len(columns):
        raise InputError(f"There is no column {key}: X has {len(columns)} columns.")
    return key % len(columns)
