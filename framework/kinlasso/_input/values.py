"""Values from any container as a NumPy array, with one form for empty cells, durations and dates."""

import datetime
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow
from numpy.typing import NDArray

from kinlasso._data.arrays import Bools

_PLAIN = frozenset({str, int, float, bool, type(None)})


def as_array(values: Any) -> NDArray[Any]:
    """Return a list, an array or a series as an array of the same shape.

    Empty cells are None or NaN, durations are numbers of days, and dates are ISO text.
    """
    if isinstance(values, np.ma.MaskedArray):
        empty = np.ma.getmaskarray(values)
        return values.data if values.dtype.names else _with_holes(as_array(values.data[~empty]), empty)
    if (series := _as_series(values)) is not None:
        return _of_series(series)
    # NumPy would turn a list of numbers and words into words.
    return _converted(np.array(values, dtype=object if isinstance(values, list | tuple) else None, copy=None))


def as_records(columns: Mapping[Any, NDArray[Any]]) -> NDArray[Any]:
    """Return named columns as one structured array."""
    length = len(next(iter(columns.values())))
    records = np.empty(length, [(str(name), column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        records[str(name)] = column
    return records


def marks_holes(values: Any) -> bool:
    """Tell whether a container has its own mark for an empty cell, so that one is no mistake."""
    return isinstance(values, np.ma.MaskedArray) or _as_series(values) is not None


def declared_order(values: Any) -> list[Any]:
    """Return the categories of an ordered Categorical or an Enum, and nothing for any other column."""
    if (series := _as_series(values)) is None:
        return []
    if not isinstance(series, nw.Series):
        return list(series.cat.categories) if getattr(series.dtype, "ordered", False) else []
    if isinstance(series.dtype, nw.Enum):
        return list(series.dtype.categories)
    native = series.to_native()
    ordered = getattr(getattr(native, "type", None), "ordered", False)  # An Arrow dictionary can be.
    return native.combine_chunks().dictionary.to_pylist() if ordered else []


def as_scalar(value: Any) -> Any:
    """Convert one value as `as_array` does."""
    if type(value) in _PLAIN:
        return value
    pandas, arrow = get_pandas(), get_pyarrow()
    if value is np.ma.masked or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    if arrow and isinstance(value, arrow.Scalar):
        return as_scalar(value.as_py())
    if isinstance(value, Decimal):
        return None if value.is_nan() else value
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(days=1)
    if isinstance(value, np.timedelta64):
        return None if np.isnat(value) else float(_days(value))
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else _iso(value)
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.isoformat(" ")
    return _iso(np.datetime64(value.isoformat())) if isinstance(value, datetime.date) else value


def _iso(moment: np.datetime64) -> str:
    """Spell a moment without what is zero at its end: 2020-01-31, or 2020-01-31 08:30:00."""
    day, _, time = str(np.datetime_as_string(moment, "ns")).partition("T")
    time = time.rstrip("0").removesuffix(".")
    return day if time == "00:00:00" else f"{day} {time}"


def _days(durations: Any) -> Any:
    """Convert NumPy's durations to days. A year has 365.2425 of them, and a month a twelfth of that."""
    unit = np.datetime_data(durations.dtype)[0]
    common = "s" if unit in ("Y", "M") else "ns" if unit in ("ps", "fs", "as") else None
    return (durations.astype(f"m8[{common}]") if common else durations) / np.timedelta64(1, "D")


def _as_series(values: Any) -> Any:
    """Return a column of any frame library as a series of pandas or narwhals, and anything else as None."""
    pandas, arrow = get_pandas(), get_pyarrow()
    if pandas and isinstance(values, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return pandas.Series(values.to_flat_index() if isinstance(values, pandas.Index) else values)
    values = arrow.chunked_array([values]) if arrow and isinstance(values, arrow.Array) else values
    series = nw.from_native(values, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def _of_series(series: Any) -> NDArray[Any]:
    """Convert the filled cells apart from the empty ones, which would turn integers into floats."""
    if not isinstance(series, nw.Series):
        if isinstance(series.dtype, np.dtype):
            return _converted(series.to_numpy())
        empty = series.isna().to_numpy(bool)
        return _with_holes(_converted(np.asarray(series[~empty] if empty.any() else series)), empty)
    filled = series.drop_nulls()
    # NumPy has no time zones and no integers of 128 bits.
    if getattr(series.dtype, "time_zone", None) or series.dtype in (nw.Int128, nw.UInt128, nw.Time):
        array = np.array(filled.to_list(), dtype=object)
    else:
        array = np.asarray(filled.to_native())
    return _with_holes(_converted(array), series.is_null().to_numpy())


def _converted(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "m":
        return np.asarray(_days(array))
    if array.dtype.kind == "M":
        distinct, codes = np.unique(array, return_inverse=True)
        return np.array(list(map(as_scalar, distinct)), dtype=object)[codes.ravel()].reshape(array.shape)
    if array.dtype.kind == "T":
        array = array.astype(object)
    if array.dtype != object or _PLAIN.issuperset(map(type, array.flat)):
        return array
    return np.fromiter(map(as_scalar, array.flat), object, array.size).reshape(array.shape)


def _with_holes(filled: NDArray[Any], empty: Bools) -> NDArray[Any]:
    if not empty.any():
        return filled.reshape(empty.shape) if filled.size == empty.size else filled
    floats = filled.dtype.kind == "f"
    array = np.full(empty.shape, np.nan, filled.dtype) if floats else np.full(empty.shape, None)
    array[~empty] = filled
    return array
