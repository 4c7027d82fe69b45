"""Finds the cells that hold one of the user's own codes for a missing value."""

from collections.abc import Iterable

import polars as pl

from kinlasso._input.cells import as_text
from kinlasso._input.tables.typed import as_kind


class MissingCodes:
    """Words match in any case, and numbers by value, so that -9999 also finds -9999.0."""

    def __init__(self, codes: Iterable[str]) -> None:
        self.words = [as_text(code).lower() for code in codes]
        self.numbers = pl.Series(self.words, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()

    def found_in(self, column: pl.Series) -> pl.Series:
        """Return a mask of the cells that hold a code, in a column of any type."""
        if column.dtype == pl.Duration:
            column = as_kind(column, "number")
        if not self.words or column.dtype.is_nested() or column.dtype == pl.Binary:
            return pl.repeat(False, len(column), eager=True)
        if column.dtype.is_numeric():
            dtype = pl.Float32 if column.dtype == pl.Float32 else pl.Float64
            return column.cast(dtype).is_in(self.numbers.cast(dtype).implode()).fill_null(False)
        text = column.cast(pl.String).str.strip_chars().str.normalize("NFC").str.to_lowercase()
        return text.is_in(self.words).fill_null(False) | self.found_in(text.cast(pl.Float64, strict=False))

    def emptied(self, column: pl.Series) -> pl.Series:
        if not self.words:
            return column
        return pl.select(pl.when(~self.found_in(column)).then(column)).to_series().alias(column.name)
