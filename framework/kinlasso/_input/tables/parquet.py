"""Reads Parquet files, whose columns have types already."""

import importlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from kinlasso._errors import InputError, warn_about_data
from kinlasso._input.cells import as_text
from kinlasso._input.limits import check_limit
from kinlasso._input.tables.arrow_types import as_plain
from kinlasso._input.tables.table import BATCH_CELLS, Kind, MissingCodes, NoRows, Table, as_kind
from kinlasso._input.values import declared_order


class ParquetTable(Table):
    def __init__(self, path: Path, na: Sequence[str], unnamed: str) -> None:
        path.open("rb").close()  # This reports a missing file as usual, and keeps polars from URLs.
        with _reading(path):
            self._scan = pl.scan_parquet(path.absolute(), glob=False)
            self._length: int = self._scan.select(pl.len()).collect().item()
            index, self._categorical, self._pandas_types = _pandas_columns(path)
            for name, steps in index.items():
                if steps and len(steps) == self._length:
                    numbers = steps.start + steps.step * pl.col(name).cast(pl.Int64)
                    self._scan = self._scan.with_row_index(name).with_columns(numbers.alias(name))
            stored = sorted(self._scan.collect_schema(), key=lambda name: name not in index)
        # pandas stores an index that is not 0, 1, 2, … as a column, under this name if it has none.
        names = {name: as_text(name) for name in stored if not name.startswith("__index_level_")}
        if unnamed and "__index_level_0__" in stored:
            names = {"__index_level_0__": unnamed} | names
        if not names:
            raise InputError(f"{path} has no columns.")
        super().__init__(path, list(names.values()))
        self.row_names = tuple(names[name] for name in index if name in names)
        self._stored = {name: own for own, name in names.items()}
        self._missing = MissingCodes(na)
        self._start = 0
        if not self._length:
            raise NoRows(f"{path} has no rows.")

    def read(self, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        check_limit("cells", self._length * len(kinds), str(self.path))
        return self._slice(kinds, 0, self._length)

    def batches(self, kinds: Mapping[str, Kind]) -> Iterator[pl.DataFrame]:
        # Batches are larger than for text, because each one unpacks a whole row group.
        return self._slices(kinds, 8 * BATCH_CELLS)

    def training_batches(self, kinds: Mapping[str, Kind]) -> Iterator[pl.DataFrame]:
        return self._slices(kinds, 48 * BATCH_CELLS)  # No text is written, so there is room for more.

    def _slices(self, kinds: Mapping[str, Kind], cells: int) -> Iterator[pl.DataFrame]:
        rows = max(cells // len(self.columns), 1)
        return (self._slice(kinds, start, rows) for start in range(0, self._length, rows))

    def place(self, row: int) -> str:
        return f"{self.path}, row {self._start + row} (counting from 0)"

    def declared_order(self, name: str) -> list[str]:
        if self._categorical.get(stored := self._stored[name]):
            return _declared_order(self.path, stored)
        return declared_order(pl.Series(dtype=self._scan.collect_schema()[stored]))

    def _slice(self, kinds: Mapping[str, Kind], start: int, length: int) -> pl.DataFrame:
        self._start = start
        with _reading(self.path):
            wanted = pl.selectors.by_name([self._stored[name] for name in kinds])
            frame = self._scan.select(wanted).slice(start, length).collect()
            return pl.DataFrame(
                [self._column(frame[self._stored[name]], kind).alias(name) for name, kind in kinds.items()]
            )

    def _column(self, column: pl.Series, kind: Kind) -> pl.Series:
        column = self._missing.emptied(as_plain(column, self._pandas_types.get(column.name, ""), kind))
        if kind == "any" and column.name in self._categorical:
            order = _declared_order(self.path, column.name) if self._categorical[column.name] else []
            return as_kind(column, "label").cast(pl.Enum(order) if order else pl.Categorical)
        return as_kind(column, kind)


def _declared_order(path: Path, name: str) -> list[str]:
    """Return the categories of an ordered Categorical. Polars drops their order, so this takes pyarrow."""
    try:
        parquet = importlib.import_module("pyarrow.parquet")
    except ImportError:
        warn_about_data(
            f"Took the categories of {name!r} in sorted order. To read their own, install pyarrow."
        )
        return []
    file = parquet.ParquetFile(path)
    order = declared_order(file.read_row_group(0, [name])[name]) if file.num_row_groups else []
    return list(dict.fromkeys(filter(None, map(as_text, order))))


def _pandas_columns(path: Path) -> tuple[dict[str, range | None], dict[str, bool], dict[str, str]]:
    """Return what pandas noted: its index, whether each categorical column is ordered, and all types.

    An index of evenly spaced integers is not stored, so it comes with its range.
    """
    try:
        notes = json.loads(pl.read_parquet_metadata(path.absolute())["pandas"])
        index: dict[str, range | None] = {}
        for one in notes["index_columns"]:
            if isinstance(one, str):
                index[one] = None
            elif one["name"] is not None and all(one["name"] != other["name"] for other in notes["columns"]):
                index[str(one["name"])] = range(one["start"], one["stop"], one["step"])
        categorical = (one for one in notes["columns"] if one["pandas_type"] == "categorical")
        ordered = {one["field_name"]: bool(one["metadata"]["ordered"]) for one in categorical}
        return index, ordered, {one.get("field_name"): str(one.get("numpy_type")) for one in notes["columns"]}
    except (LookupError, TypeError, ValueError):
        return {}, {}, {}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {str(error).splitlines()[0]}") from error
