"""Converts a column that has a type already to the kind that is asked for."""

import polars as pl

from kinlasso._input.tables.table import Kind, as_labels


def as_kind(column: pl.Series, kind: Kind) -> pl.Series:
    if kind == "label":
        return _labels(column)
    return _days(column) if kind == "number" and column.dtype == pl.Duration else column


def _labels(column: pl.Series) -> pl.Series:
    """Spell each value as a text file would, with a date for a timestamp at midnight."""
    if column.dtype == pl.Duration:
        column = _days(column)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Datetime:
        text = pl.Series(column.name, [value and str(value) for value in column], dtype=pl.String)
        return text.str.strip_suffix(" 00:00:00")
    text = column.cast(pl.String)
    return text.str.to_titlecase() if column.dtype == pl.Boolean else as_labels(text)


def _days(durations: pl.Series) -> pl.Series:
    return durations.dt.total_microseconds() / 86_400e6
