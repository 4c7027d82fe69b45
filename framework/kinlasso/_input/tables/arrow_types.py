"""Converts the types of Parquet that polars leaves as they are stored: periods, intervals and bytes."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from kinlasso._errors import InputError
from kinlasso._input.tables.table import Kind

_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")

_UNITS = {"Y": "Y", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
_UNITS |= {"A": "Y", "H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
"""NumPy's unit for each frequency of pandas, in its names since version 2.2 and before."""


def as_plain(column: pl.Series, pandas_type: str, kind: Kind) -> pl.Series:
    """Return a column in one of polars' own types. `pandas_type` is pandas' note, such as `period[M]`."""
    dtype: Any = column.dtype
    if hasattr(dtype, "ext_name"):  # Older versions of polars drop an extension type.
        column = column.ext.storage()
        if dtype.ext_name() == "pandas.period":
            pandas_type = f"period[{json.loads(dtype.ext_metadata())['freq']}]"
        elif dtype.ext_name() == "pandas.interval":
            pandas_type = f"interval[{json.loads(dtype.ext_metadata())['closed']}]"
    if (period := re.fullmatch(r"period\[\d*(\w+)-?(\w*)\]", pandas_type)) and column.dtype.is_integer():
        return _periods(column, period[1], period[2], kind)
    if pandas_type.startswith("interval") and column.dtype == pl.Struct:
        return _intervals(column, pandas_type.removesuffix("]"), kind)
    return _spelt(column, _of_bytes) if column.dtype == pl.Binary else column


def _periods(column: pl.Series, frequency: str, anchor: str, kind: Kind) -> pl.Series:
    """Return dates, or labels as pandas spells them. pandas stores the number of periods since 1970."""
    if frequency not in {*_UNITS, "Q", "W", "B"}:
        raise InputError(f"Column {column.name!r} holds periods of the unknown frequency {frequency!r}.")

    def start(count: int) -> np.datetime64:
        if frequency == "Q":
            return np.datetime64(3 * count, "M")
        if frequency == "W":
            return np.datetime64(7 * count + _WEEKDAYS.index(anchor or "SUN") - 10, "D")
        if frequency == "B":
            return np.busday_offset(date(1970, 1, 1), count)
        return np.array(count, f"M8[{_UNITS[frequency]}]")[()]  # type: ignore[return-value]

    def day(count: int) -> str:
        return str(start(count).astype("M8[D]"))

    def label(count: int) -> str:
        if frequency == "Q":
            return f"{1970 + count // 4}Q{count % 4 + 1}"
        if frequency == "W":
            return f"{start(count)}/{start(count) + np.timedelta64(6, 'D')}"
        return str(start(count)).replace("T", " ") + ":00" * (frequency in ("h", "H"))

    return _spelt(column, label) if kind == "label" else _spelt(column, day).str.to_date("%F", strict=False)


def _intervals(column: pl.Series, pandas_type: str, kind: Kind) -> pl.Series:
    """Return categories such as `(0, 5]`. An interval of dates is a date, except as a label."""
    left = column.struct.field("left").alias(column.name)
    if kind != "label" and left.dtype == pl.Datetime:
        return left
    opening = "[" if pandas_type.endswith(("left", "both")) else "("
    closing = ")" if pandas_type.endswith(("left", "neither")) else "]"
    ends = zip(left, column.struct.field("right"), strict=True)
    words = [None if low is None else f"{opening}{low}, {high}{closing}" for low, high in ends]
    return pl.Series(column.name, words, pl.Categorical)


def _of_bytes(value: bytes) -> str:
    """Spell bytes as the text that they hold, or else as a UUID, or else in hexadecimal."""
    with suppress(UnicodeDecodeError):
        if (text := value.decode()).isprintable():
            return text
    return str(UUID(bytes=value)) if len(value) == 16 else f"0x{value.hex()}"


def _spelt(column: pl.Series, spell: Callable[[Any], str]) -> pl.Series:
    words = {value: spell(value) for value in column.drop_nulls().unique()}
    return pl.Series(column.name, list(map(words.get, column)), pl.String)
