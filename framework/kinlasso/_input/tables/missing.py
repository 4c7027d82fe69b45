"""Finds the cells that hold one of the user's own codes for a missing value."""

from collections.abc import Iterable

import polars as pl

from kinlasso._input.cells import as_text
from kinlasso._input.tables.table import as_kind


class MissingCodes:
    """Words match in any case, and numbers by value, so that -9999 also finds -9999.0."""

    def __init__(self, codes: Iterable[str]) -> None:
        self.words = [as_text(code).lower() for code in codes]
        numbers = pl.Series(self.words, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
        # Data that was once in single precision holds -99.9 as -99.90000152587891.
        widened = numbers.cast(pl.Float32).cast(pl.Float64)
        self.numbers = pl.concat([numbers, widened.filter((widened % 1 > 0) & (widened != numbers))])

    def found_in(self, column: pl.Series) -> pl.Series:
        """Return a mask of the cells that hold a code, in a column of any type."""
        if column.dtype == pl.Duration:
            column = as_kind(column, "number")
        if not self.words or column.dtype.is_nested() or column.dtype == pl.Binary:
            return pl.repeat(False, len(column), eager=True)
        if column.dtype.is_numeric():
            stored = self.numbers.cast(column.dtype) if column.dtype.is_float() else self.numbers
            return column.cast(pl.Float64).is_in(stored.cast(pl.Float64).implode()).fill_null(False)
        text = column.cast(pl.String).str.strip_chars().str.normalize("NFC").str.to_lowercase()
        return text.is_in(self.words).fill_null(False) | self.found_in(text.cast(pl.Float64, strict=False))

    def emptied(self, column: pl.Series) -> pl.Series:
        if not self.words:
            return column
        return pl.select(pl.when(~self.found_in(column)).then(column)).to_series().alias(column.name)
