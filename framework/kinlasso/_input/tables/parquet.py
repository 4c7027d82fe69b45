"""Reads Parquet files, whose columns have types already."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from kinlasso._errors import InputError
from kinlasso._input.cells import as_text
from kinlasso._input.limits import check_limit
from kinlasso._input.tables.table import BATCH_CELLS, Kind, Table, as_labels


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        path.open("rb").close()  # This reports a missing file as usual, and keeps polars from URLs.
        with _reading(path):
            self._scan = pl.scan_parquet(path.absolute(), glob=False)
            # pandas stores an index that is not 0, 1, 2, … as a column.
            stored = [name for name in self._scan.collect_schema() if not name.startswith("__index_level_")]
            self._length: int = self._scan.select(pl.len()).collect().item()
        super().__init__(path, list(map(as_text, stored)))
        self._stored = dict(zip(self.columns, stored, strict=True))
        self._start = 0
        if not self._length:
            raise InputError(f"{path} has no rows.")

    def read(self, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        check_limit("cells", self._length * len(kinds), str(self.path))
        return self._slice(kinds, 0, self._length)

    def batches(self, kinds: Mapping[str, Kind]) -> Iterator[pl.DataFrame]:
        # Batches are larger than for text, because each one unpacks a whole row group.
        rows = max(8 * BATCH_CELLS // len(self.columns), 1)
        return (self._slice(kinds, start, rows) for start in range(0, self._length, rows))

    def place(self, row: int) -> str:
        return f"{self.path}, row {self._start + row} (counting from 0)"

    def _slice(self, kinds: Mapping[str, Kind], start: int, length: int) -> pl.DataFrame:
        self._start = start
        with _reading(self.path):
            wanted = pl.selectors.by_name([self._stored[name] for name in kinds])
            frame = self._scan.select(wanted).slice(start, length).collect()
            columns = [frame[self._stored[name]].alias(name) for name in kinds]
            return pl.DataFrame([_labels(one) if kinds[one.name] == "label" else one for one in columns])


def _labels(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = column.cast(pl.String)
    return text.str.to_titlecase() if column.dtype == pl.Boolean else as_labels(text)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {str(error).splitlines()[0]}") from error
