"""What all table formats share: their interface, the kinds of column, and codes for a missing value."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

import polars as pl

from kinlasso._errors import InputError, nearest
from kinlasso._input.cells import as_text, folded
from kinlasso._input.frames import check_distinct
from kinlasso._input.limits import check_limit

Kind: TypeAlias = Literal["any", "number", "label"]
"""A column is read with an inferred type, as numbers, or as labels, among which only "" is missing."""

BATCH_CELLS = 250_000
"""A streamed file is read about this many cells at a time."""


class NoRows(InputError):
    """A file has no rows, which is no mistake in one part of a larger table."""


class Table(ABC):
    """A file with named columns, whose rows can be read once."""

    row_names: tuple[str, ...] = ()
    """The columns that only name the rows, such as a pandas index, and so are not features."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        check_limit("table columns", len(columns), str(path))
        check_distinct(columns)
        self.path, self.columns = path, tuple(columns)

    @abstractmethod
    def read(self, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        """Read all rows of the given columns, except a last row of totals."""

    def batches(self, kinds: Mapping[str, Kind]) -> Iterator[pl.DataFrame]:
        """Yield every row of the given columns. A format that can be streamed yields several frames."""
        yield self.read(kinds)

    def training_batches(self, kinds: Mapping[str, Kind]) -> Iterator[pl.DataFrame]:
        """Yield batches for a fit, which leave out a last row of totals, as `read` does."""
        return self.batches(kinds)

    @abstractmethod
    def place(self, row: int) -> str:
        """Say where a row of the latest frame is in the file, for a message."""

    def hold(self) -> None:  # noqa: B027
        """Keep the rows in memory if need be, so that they can be read more than once."""

    def declared_order(self, name: str) -> list[str]:
        """Return a column's labels in the order that the file declares, if it does, once it has been read."""
        return []

    def get(self, name: str) -> str | None:
        """Return the column of that name, or else the only one that differs just in case or spacing."""
        alike = self._alike.get(folded(name), [])
        return name if name in alike else alike[0] if len(alike) == 1 else None

    def find(self, name: str, purpose: str) -> str:
        """Return what `get` does, or raise an error. `purpose` completes "has no column 'x' …"."""
        if (column := self.get(name)) is None:
            first = ", ".join(map(repr, self.columns[:6])) + ", …" * (len(self.columns) > 6)
            raise InputError(
                f"{self.path} has no column {name!r} {purpose}.{nearest(name, self.columns)} "
                f"Its header is {first}"
            )
        return column

    def require(self, column: pl.Series, advice: str = "") -> pl.Series:
        """Return a column of the latest frame, or raise an error that names its first empty cell."""
        if (empty := is_empty(column)).any():
            raise InputError(f"{self.place(empty.arg_true()[0])}: column {column.name!r} is empty.{advice}")
        return column

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for column in self.columns:
            alike.setdefault(folded(column), []).append(column)
        return alike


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


def as_integers(labels: pl.Series) -> pl.Series:
    """Convert labels to integers if all are written as such, so that 10 sorts after 9 and 007 stays."""
    if all(re.fullmatch(r"(0|-?[1-9][0-9]{0,17})(\.0)?", label) for label in labels.drop_nulls().unique()):
        return labels.str.strip_suffix(".0").cast(pl.Int64)
    return labels


def is_empty(column: pl.Series) -> pl.Series:
    """Return a mask of the cells that are null or NaN."""
    return (column.fill_nan(None) if column.dtype.is_float() else column).is_null()


def as_kind(column: pl.Series, kind: Kind) -> pl.Series:
    """Return the column as labels if they are asked for, and otherwise as it is. A duration is in days."""
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 86_400e6
    return as_labels(column) if kind == "label" else column


def as_labels(column: pl.Series) -> pl.Series:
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
    if column.dtype == pl.Boolean:
        return text.str.to_titlecase()
    return text.str.strip_chars().str.normalize("NFC").replace("", None)
