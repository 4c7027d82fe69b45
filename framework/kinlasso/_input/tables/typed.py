"""Converts a column that has a type already to the kind that is asked for."""

import polars as pl

from kinlasso._input.tables.table import Kind, as_labels


def as_kind(column: pl.Series, kind: Kind) -> pl.Series:
    """Return the column as labels if they are asked for, and otherwise as it is. A duration is in days."""
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 86_400e6
    return _labels(column) if kind == "label" else column


def _labels(column: pl.Series) -> pl.Series:
    """Spell each value as a text file would, with a date for a timestamp at midnight."""
    if column.dtype.is_float():
        # In single precision, the shortest spelling of a large whole number has other digits.
        column = column.fill_nan(None)
        whole = column.cast(pl.Float64).cast(pl.String)
        return whole.zip_with(whole.str.ends_with(".0"), column.cast(pl.String)).str.strip_suffix(".0")
    if column.dtype == pl.Datetime:
        text = pl.Series(column.name, [value and str(value) for value in column], dtype=pl.String)
        return text.str.strip_suffix(" 00:00:00")
    text = column.cast(pl.String)
    if column.dtype.is_integer():
        return text
    return text.str.to_titlecase() if column.dtype == pl.Boolean else as_labels(text)
