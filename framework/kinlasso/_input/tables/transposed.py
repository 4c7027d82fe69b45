"""Reads a table with features in rows and samples in columns, and joins a table of the samples to it."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, counted, first_few, warn_about_data
from kinlasso._input.tables import open_table
from kinlasso._input.tables.table import Kind, Table, as_kind

UNNAMED, SAMPLE = "(row names)", "sample"

ANNOTATION = re.compile(
    r"(entrez|hugo|ensembl|gene|probe|locus|transcript)[ _.]?(gene)?[ _.]?(id|symbol|name)?"
    r"|id|chr|chrom|chromosome|start|end|pos|position|strand|length|gweight",
    re.IGNORECASE,
)
"""Columns of these names describe the features, even if they hold numbers."""


def open_transposed(path: Path, rows: Path | None, sheet: str | None = None, **how: Any) -> Table:
    """Return a table with a row for each sample in `path`: the columns of `rows`, then the features.

    `how` goes to `open_table`, and `sheet` is one of `path`. Without `rows`, the first column is "sample".
    """
    data = open_table(path, sheet=sheet, unnamed=UNNAMED, **how)
    if rows is None:
        frame, names = _read_all(data)
        samples = Samples(path, names, {SAMPLE: SAMPLE}, (SAMPLE,))
    else:
        samples = _match_samples(data, open_table(rows, unnamed=UNNAMED, **how))
        frame = _read_matched(data, samples)
    return TransposedTable(path, samples, _features(data, frame, samples.names))


@dataclass(frozen=True, eq=False)
class Samples:
    """The samples in the order of the transposed table, and the row of `table` that describes each."""

    path: Path
    names: list[str]
    columns: dict[str, str]
    """The columns on offer, each with its name in `table`."""
    row_names: tuple[str, ...]
    table: Table | None = None
    rows: Sequence[int] = ()

    def read(self, kinds: Mapping[str, Kind]) -> dict[str, pl.Series]:
        if self.table is None or not kinds:
            return {name: pl.Series(name, self.names) for name in kinds}
        frame = self.table.read({self.columns[name]: kind for name, kind in kinds.items()})
        return {name: frame[self.columns[name]].gather(list(self.rows)).alias(name) for name in kinds}

    def place(self, row: int) -> str:
        where = self.path if self.table is None else self.table.place(self.rows[row])
        return f"{where}, sample {self.names[row]!r}"


class TransposedTable(Table):
    def __init__(self, path: Path, samples: Samples, features: Mapping[str, Floats]) -> None:
        if clash := set(features) & set(samples.columns):
            raise InputError(
                f"{min(clash)!r} names both a row of {path} and a column of the samples. Rename one."
            )
        super().__init__(path, [*samples.columns, *features])
        self.row_names = samples.row_names
        self._samples, self._values = samples, features

    def read(self, kinds: Mapping[str, Kind]) -> pl.DataFrame:
        own = self._samples.read({name: kind for name, kind in kinds.items() if name not in self._values})
        return pl.DataFrame(
            [
                own[name] if name in own else as_kind(pl.Series(name, self._values[name]), kind)
                for name, kind in kinds.items()
            ]
        )

    def place(self, row: int) -> str:
        return self._samples.place(row)


def _match_samples(data: Table, table: Table) -> Samples:
    """Find the column of `table` that names most columns of `data`."""
    table.hold()
    labels = table.read(dict.fromkeys(table.columns, "label"))
    matches = {column.name: _matches(data.columns, column.to_list()) for column in labels}
    key = max(matches, key=lambda name: (len(matches[name]), name != UNNAMED))
    if not (found := matches[key]):
        raise InputError(
            f"No column of {table.path} holds the names of the samples in {data.path}, such as "
            f"{data.columns[-1]!r}. Add one, or spell them alike."
        )
    keys = [name for name, other in matches.items() if other == found]
    rivals = (name for name in matches if len(matches[name]) == len(found) and name not in keys)
    if rival := next(rivals, None):
        raise InputError(
            f"Columns {key!r} and {rival!r} of {table.path} both hold the names of the samples, in "
            "different rows. Remove the one that does not name the row's own sample."
        )
    for name, (_, *more) in found.items():
        if more:
            raise InputError(f"{table.place(more[0])}: sample {name!r} has a row already. Keep one of them.")
    rows = [first for first, *_ in found.values()]
    if others := sorted(set(range(len(labels))) - set(rows)):
        absent = _listing([name or "" for name in labels[key].gather(others)], "sample")
        warn_about_data(f"Left out {absent} of {table.path}, not found in {data.path}.")
    columns = {name: name for name in table.columns if name != UNNAMED}
    if key == UNNAMED:
        columns = {UNNAMED if SAMPLE in columns else SAMPLE: UNNAMED} | columns
    row_names = tuple(name for name, own in columns.items() if own in (*keys, *table.row_names))
    return Samples(table.path, list(found), columns, row_names, table, rows)


def _listing(names: Sequence[str], noun: str) -> str:
    """Count some names and give the first few, for a message."""
    return f"{counted(len(names), noun)} ({first_few(map(repr, names), 3)})"


def _matches(names: Sequence[str], labels: Sequence[str | None]) -> dict[str, list[int]]:
    """Return the rows that hold each name: as it is written or, failing that, as R would rewrite both."""
    rows: dict[str, list[int]] = {}
    for row, label in enumerate(labels):
        if label is not None:
            rows.setdefault(label, []).append(row)
    unused, rewritten = set(names) - rows.keys(), dict[str, list[str]]()
    for label in rows.keys() - set(names):
        rewritten.setdefault(_as_in_r(label), []).append(label)
    wanted: dict[str, list[str]] = {}
    for name in unused:
        wanted.setdefault(_as_in_r(name), []).append(name)
    for key, (name, *alike) in wanted.items():
        if not alike and len(rewritten.get(key, ())) == 1:
            rows[name] = rows[rewritten[key][0]]
    return {name: rows[name] for name in names if name in rows}


def _as_in_r(name: str) -> str:
    """Rewrite a name as R's `make.names` does: TCGA-01 becomes TCGA.01, and 7 becomes X7."""
    return re.sub(r"\W", ".", name if name[0].isalpha() or name[0] == "." else f"X{name}")


def _read_all(data: Table) -> tuple[pl.DataFrame, list[str]]:
    """Return the cells, and the names of the samples: the columns that follow the annotations."""
    known = [data.columns[0], *itertools.takewhile(ANNOTATION.fullmatch, data.columns[1:])]
    frame = data.read({name: "label" if name in known else "any" for name in data.columns})
    names = list(itertools.dropwhile(lambda name: not frame[name].dtype.is_numeric(), data.columns))
    if not names:
        raise InputError(f"{data.path} has no column of numbers. --transpose needs one for each sample.")
    return frame, names


def _read_matched(data: Table, samples: Samples) -> pl.DataFrame:
    """Return the cells of the samples and of the columns before them, and count the other samples."""
    leading = data.columns[: data.columns.index(samples.names[0])]
    kinds: dict[str, Kind] = dict.fromkeys(leading, "label")
    frame = data.read(kinds | dict.fromkeys(samples.names, "number"))
    used = {*samples.names, *leading[:1], *(name for name in leading if _is_text(frame[name]))}
    if others := [name for name in data.columns if name not in used and not ANNOTATION.fullmatch(name)]:
        warn_about_data(f"Left out {_listing(others, 'sample')} of {data.path}, not found in {samples.path}.")
    return frame


def _is_text(labels: pl.Series) -> bool:
    return 2 * labels.cast(pl.Float64, strict=False).count() < labels.count()


def _names(path: Path, annotations: pl.DataFrame) -> pl.Series:
    """Return the features' names: the first column of text, or else a first column of whole numbers."""
    for column in annotations:
        if _is_text(labels := as_kind(column, "label")):
            return labels
    if not annotations.width or annotations.to_series().str.contains(r"^-?\d*[.,]\d+$").any():
        raise InputError(f"{path} has no names for its rows. --transpose needs them in the first column.")
    return annotations.to_series()


def _features(data: Table, frame: pl.DataFrame, samples: list[str]) -> dict[str, Floats]:
    """Return each feature's values. Rows without a name are dropped, and those of one name averaged."""
    path, names = data.path, _names(data.path, frame.drop(samples))
    for name in samples:
        if not (frame[name].dtype.is_numeric() or frame[name].dtype == pl.Boolean):
            raise InputError(
                f"Column {name!r} of {path} does not hold numbers. With --transpose, the columns that "
                "describe the features come first, and text about the samples goes in the table for --rows."
            )
    values = np.column_stack([frame[name].cast(pl.Float64).to_numpy() for name in samples])
    rows: dict[str | None, list[int]] = {}
    for row, name in enumerate(names.replace("NA", None)):
        rows.setdefault(name, []).append(row)
    if count := len(rows.pop(None, ())):
        warn_about_data(f"Left out {counted(count, 'row')} of {path} without a name in {names.name!r}.")
    features = {str(name): values[own[0]] for name, own in rows.items()}
    if repeated := [name for name in features if len(rows[name]) > 1]:
        warn_about_data(
            f"Averaged the rows that share a name in {path}, for {_listing(repeated, 'feature')}."
        )
    for name in repeated:
        features[name] = (
            np.ma.masked_array(own := values[rows[name]], np.isnan(own)).mean(axis=0).filled(np.nan)
        )
    return features
