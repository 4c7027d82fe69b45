"""Reads a table with features in rows and samples in columns, and joins a table of the samples to it."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, counted, warn_about_data
from kinlasso._input.tables import open_table
from kinlasso._input.tables.samples import Samples, listing, match_samples
from kinlasso._input.tables.table import Kind, Table, as_kind

UNNAMED = "(row names)"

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
        samples = Samples.named(path, names)
    else:
        samples = match_samples(data, open_table(rows, unnamed=UNNAMED, **how), UNNAMED)
        frame = _read_matched(data, samples)
    features = _names(path, frame.drop(samples.names))
    return TransposedTable(path, samples, *_merged(path, features, _values(data, frame, samples)))


class TransposedTable(Table):
    def __init__(self, path: Path, samples: Samples, features: Sequence[str], values: Floats) -> None:
        """`values` is features × samples."""
        if clash := set(features) & set(samples.columns):
            raise InputError(
                f"{min(clash)!r} names both a row of {path} and a column of the samples. Rename one."
            )
        super().__init__(path, [*samples.columns, *features])
        self.row_names = samples.row_names
        self._samples, self._values = samples, dict(zip(features, values, strict=True))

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
        warn_about_data(f"Left out {listing(others, 'sample')} of {data.path}, not found in {samples.path}.")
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


def _values(data: Table, frame: pl.DataFrame, samples: Samples) -> Floats:
    for name in samples.names:
        if not (frame[name].dtype.is_numeric() or frame[name].dtype == pl.Boolean):
            raise InputError(
                f"Column {name!r} of {data.path} does not hold numbers. With --transpose, the columns that "
                "describe the features come first, and text about the samples goes in the table for --rows."
            )
    return np.column_stack([frame[name].cast(pl.Float64).to_numpy() for name in samples.names])


def _merged(path: Path, names: pl.Series, values: Floats) -> tuple[list[str], Floats]:
    """Drop the rows without a name, and average those of one name, which does not depend on their order."""
    named = (names.is_not_null() & (names != "NA")).to_numpy()
    if count := int((~named).sum()):
        warn_about_data(f"Left out {counted(count, 'row')} of {path} without a name in {names.name!r}.")
    labels, values = names.filter(named).to_list(), values[named]
    counts = Counter(labels)
    if not (repeated := [name for name, count in counts.items() if count > 1]):
        return labels, values
    warn_about_data(f"Averaged the rows that share a name in {path}, for {listing(repeated, 'feature')}.")
    position = {name: j for j, name in enumerate(counts)}
    at = [position[name] for name in labels]
    sums, filled = np.zeros((2, len(counts), values.shape[1]))
    np.add.at(sums, at, np.where(np.isnan(values), 0, values))
    np.add.at(filled, at, ~np.isnan(values))
    return list(counts), sums / np.where(filled > 0, filled, np.nan)
