"""Reads tables whose cells arrive as text: delimited files and spreadsheets."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError, counted, warn_about_data
from kinlasso._input.cells import BEYOND_LIMIT, DASHES, MISSING, SPREADSHEET_ERRORS, TRUTHS, Cells, folded
from kinlasso._input.limits import check_limit
from kinlasso._input.tables.header import Row, split_header
from kinlasso._input.tables.notations import parse_days, parse_numbers
from kinlasso._input.tables.table import BATCH_CELLS, Kind, MissingCodes, NoRows, Table, as_labels

TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}
TOTALS |= {"summe", "gesamt", "totale", "totaal", "合计"}


class TextTable(Table):
    """A table of text cells, held in one row-major series so that a wide table is as fast as a tall one."""

    def __init__(
        self,
        path: Path,
        rows: Iterable[Row],
        decimal: str | None,
        likely_decimal: str | None,
        na: Sequence[str] = (),
        unnamed: str = "",
        row_names: bool = False,
    ) -> None:
        """If `decimal` is None, the mark is inferred. `likely_decimal` decides where no cell has a comma."""
        self._rows: Iterable[Row]
        names, codes, self._rows = split_header(path, rows, row_names, na)
        self._header = [names[0] or unnamed, *names[1:]]
        self._missing = MissingCodes([*na, *codes])
        self._decimal, self._likely_decimal = decimal, likely_decimal
        self._lines: Ints = np.empty(0, np.intp)
        super().__init__(path, [name for name in self._header if name])
        if "" in self._header:
            warn_about_data(f"Left out column {self._header.index('') + 1} of {path}, which has no name.")

    def read(self, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        parts, count = [], 0
        for part in self._raw_batches(kinds, self._without_totals(iter(self._rows))):
            parts.append(part)
            check_limit("cells", count := count + len(part[1]), str(self.path))
        lines, cells = zip(*parts, strict=True)
        return self._frame(kinds, np.concatenate(lines), pl.concat(cells, rechunk=True))

    def batches(self, kinds: Mapping[str, Kind]) -> Iterator[pl.DataFrame]:
        return (self._frame(kinds, *part) for part in self._raw_batches(kinds, iter(self._rows)))

    def training_batches(self, kinds: Mapping[str, Kind]) -> Iterator[pl.DataFrame]:
        rows = self._without_totals(iter(self._rows))
        return (self._frame(kinds, *part) for part in self._raw_batches(kinds, rows))

    def hold(self) -> None:
        self._rows = list(self._rows)

    def place(self, row: int) -> str:
        return f"{self.path}, line {self._lines[row]}"

    def _raw_batches(
        self, kinds: Mapping[str, Kind], rows: Iterator[Row]
    ) -> Iterator[tuple[Ints, pl.Series]]:
        """Yield the line numbers and the wanted cells, a batch at a time."""
        width, position = len(self._header), {name: j for j, name in enumerate(self._header)}
        wanted = np.array([position[name] for name in kinds], np.intp)
        rows = map(self._checked, rows)
        empty = True
        while batch := list(itertools.islice(rows, max(BATCH_CELLS // width, 1))):
            empty = False
            cells = pl.Series([cell for row in batch for cell in row.cells], dtype=pl.String)
            index = (np.arange(len(batch))[:, None] * width + wanted).ravel()
            yield np.array([row.line for row in batch]), cells.gather(index).str.strip_chars()
        if empty:
            raise NoRows(f"{self.path} has a header but no rows.")

    def _checked(self, row: Row) -> Row:
        width = len(self._header)
        if len(row.cells) < width or any(map(str.strip, row.cells[width:])):
            raise InputError(
                f"{self.path}, line {row.line}: {counted(len(row.cells), 'cell')} under a "
                f"header of {width}, starting with {row.cells[0][:40]!r}. Correct or remove that line."
            )
        del row.cells[width:]
        return row

    def _without_totals(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Yield the rows, without the last if it alone starts with a word such as Total."""
        seen: set[str] = set()
        if (last := next(rows, None)) is None:
            return
        for row in rows:
            if (word := _first_word(last)) in TOTALS:
                seen.add(word)
            yield last
            last = row
        if _first_word(last) in TOTALS - seen:
            warn_about_data(f"Left out line {last.line} of {self.path}, which holds totals.")
        else:
            yield last

    def _frame(self, kinds: Mapping[str, Kind], lines: Ints, cells: pl.Series) -> pl.DataFrame:
        self._lines = lines
        names = list(kinds)
        numeric = np.array([kind != "label" for kind in kinds.values()])
        if self._missing.words:
            cells = cells.set(cells.str.normalize("NFC").str.to_lowercase().is_in(self._missing.words), "")
        numbers = self._numbers(cells, names, numeric)
        if len(coded := np.flatnonzero(np.isin(numbers, self._missing.numbers.to_numpy()))):
            cells, numbers.flat[coded] = cells.scatter(coded, ""), np.nan
        unparsed = np.isnan(numbers) & numeric
        at = np.flatnonzero(unparsed)
        unparsed.flat[at] = ~cells.gather(at).str.to_lowercase().is_in(list(MISSING)).to_numpy()
        unparsed |= np.isinf(numbers)
        plain = numeric & ~unparsed.any(axis=0)
        return pl.DataFrame(
            [
                pl.Series(name, numbers[:, j])
                if plain[j]
                else self._column(
                    cells.gather_every(len(names), j).alias(name), kinds[name], numbers[:, j], unparsed[:, j]
                )
                for j, name in enumerate(names)
            ]
        )

    def _numbers(self, cells: pl.Series, names: Sequence[str], numeric: Bools) -> Floats:
        """Return rows × columns, NaN for other text. The first unambiguous batch fixes the decimal mark."""

        def parsed(decimal: str) -> Floats:
            return parse_numbers(cells, decimal).to_numpy(writable=True).reshape(-1, len(names))

        if self._decimal:
            return parsed(self._decimal)
        point = parsed(".")
        if self._likely_decimal and not cells.str.contains(",", literal=True).any():
            return point
        comma = parsed(",")
        as_point, as_comma = ~np.isnan(point) & numeric, ~np.isnan(comma) & numeric
        for_point, for_comma = (as_point & ~as_comma).sum(), (as_comma & ~as_point).sum()
        if for_point or for_comma:
            self._decimal = "," if for_comma > for_point else "."
        elif len(ambiguous := np.flatnonzero(as_point & (point != comma))):
            row, j = divmod(int(ambiguous[0]), len(names))
            raise InputError(
                f"{self.place(row)}: {cells[int(ambiguous[0])]!r} in column {names[j]!r} may be "
                f"{point[row, j]:g} or {comma[row, j]:g}. Give the decimal mark: --decimal . or --decimal ,"
            )
        return comma if self._decimal == "," else point

    def _column(self, text: pl.Series, kind: Kind, numbers: Floats, unparsed: Bools) -> pl.Series:
        """Convert a column of labels, or one in which some cells are not numbers."""
        if kind == "label":
            return self._labels(text)
        cells = Cells.of(text.to_list())
        if (days := parse_days(text)).count() == cells.filled.sum():
            return days
        if all(word.lower() in TRUTHS for word in cells.words):
            return pl.Series(text.name, cells.numbers, nan_to_null=True).cast(pl.Boolean)
        if kind == "any" and (cells.are_dates() or not cells.are_numbers()):
            words = self._labels(text).scatter(np.flatnonzero(~cells.filled), None)
            # The column is categorical, so that no subset of the rows can pass for numbers.
            return words if cells.are_dates() else words.cast(pl.Categorical)
        if len(invalid := np.flatnonzero(unparsed & ~cells.matching(DASHES.__contains__))):
            row = int(invalid[0])
            as_text = f", or if it holds categories, give --text {text.name}" if kind == "any" else ""
            advice = (
                f"Replace each result beyond a limit by a number, such as the limit or half of it{as_text}."
                if BEYOND_LIMIT.fullmatch(text[row])
                else f"Write it as a plain, finite number or leave it empty{as_text}. "
                "If it means missing, give it to --na."
            )
            raise InputError(
                f"{self.place(row)}: column {text.name!r} holds numbers, but has {text[row][:40]!r}. {advice}"
            )
        return pl.Series(text.name, numbers)

    def _labels(self, text: pl.Series) -> pl.Series:
        """Return labels, with a point for a decimal comma, so that a number is one label in any file."""
        text = text.set(text.str.to_lowercase().is_in(list(SPREADSHEET_ERRORS)), "")
        if (self._decimal or self._likely_decimal) == ".":
            return as_labels(text)
        return self._missing.emptied(as_labels(text).str.replace(r"^(-?\d+),(\d+)$", "${1}.${2}"))


def _first_word(row: Row) -> str:
    return folded(next(filter(str.strip, row.cells))).removesuffix(":")
