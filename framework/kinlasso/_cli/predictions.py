"""A file's predictions, a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from kinlasso._cli.files import check_same_rows
from kinlasso._data.arrays import Floats, Ints, Matrix
from kinlasso._errors import InputError, recorded, warn, warn_about_data
from kinlasso._input.features import CellsFilled
from kinlasso._input.tables import Kind, Table
from kinlasso._input.tables.output import escaped
from kinlasso._model import Model
from kinlasso._model.prediction import model_mean, needed_features, predictors
from kinlasso._model.unusual import Unusual, describe


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model, and the names of the columns that are not its features."""

    model: Model
    task: str | None
    offset: str | None
    keep: list[str]
    times: list[float]
    unknown_task: str
    strict: bool = False
    name: str | None = None
    """The task of all rows, if no column has it."""
    unusual: dict[str | None, Unusual] = field(default_factory=dict)
    """The faults of all batches so far, by column."""

    def batches(self, matrix: Matrix | None, table: Table | None) -> Iterator[pl.DataFrame]:
        """Yield frames of the kept columns and the predictions. `matrix`, if given, holds the features."""
        if self.times and self.model.outcome != "survival":
            raise InputError(
                f"--time is for survival models, and this one's family is {self.model.link.name}."
            )
        if table is None:
            if self.model.needs_task or self.model.needs_offset or self.keep:
                raise InputError("An npz file holds only features. Give the other columns with --rows FILE.")
            yield pl.DataFrame(self._predict(None, matrix, None, None))
            return
        task = table.get(self.task or "task") if self.model.layout == "long" else None
        if self.model.needs_task and not self.name:
            task = table.find(self.task or "task", "to name each row's task (give --task, or --name for all)")
        offset = None
        if self.model.needs_offset or self.offset:
            offset = table.find(self.offset or "offset", "for the offset (--offset names another)")
        keep = [table.find(name, "for --keep") for name in self.keep]
        features = self._features(table, {task, offset, *keep, *table.row_names}) if matrix is None else {}
        kinds: dict[str, Kind] = {name: "label" for name in (task, *keep) if name}
        kinds |= {offset: "number"} if offset else {}
        kinds |= {
            at: "label" if name in self.model.encoder.levels else "number" for name, at in features.items()
        }

        for frame in (
            table.batches(kinds) if matrix is None else [table.read(kinds or {table.columns[0]: "label"})]
        ):
            if (X := matrix) is None:
                X = pl.DataFrame([frame[at].alias(name) for name, at in features.items()])
            else:
                check_same_rows(matrix, table, len(frame))
            given = pl.repeat(self.name, len(frame), eager=True) if self.name else task and frame[task]
            labels = self._tasks(table, given) if isinstance(given, pl.Series) else None
            found = self._predict(
                table if matrix is None else None, X, labels, table.require(frame[offset]) if offset else None
            )
            kept = {escaped(name): _escaped(frame[name]) for name in keep}
            if clash := kept.keys() & found.keys():
                raise InputError(f"--keep {clash.pop()} would give the output two columns of that name.")
            yield pl.DataFrame(kept | found)

    def _features(self, table: Table, others: set[str | None]) -> dict[str, str]:
        """Match the model's columns to the table's by name, or in order if it was fitted to an array."""
        encoder = self.model.encoder
        used = [name for name in encoder.columns if encoder.levels.get(name) != ()]
        if encoder.named and encoder.fill is not None:
            needed = {encoder.columns[j] for j in encoder.origins[needed_features(self.model)]}
            used = [name for name in used if name in needed or table.get(name)] or used[:1]
        if encoder.named or all(map(table.get, used)):
            return {name: table.find(name, "to give the model") for name in used}
        if encoder.labels and all(map(table.get, encoder.labels)):
            return {
                name: table.find(label, "")
                for name, label in zip(encoder.columns, encoder.labels, strict=True)
            }
        rest = [name for name in table.columns if name not in others]
        if len(rest) != len(encoder.columns):
            raise InputError(
                f"The model was fitted to {len(encoder.columns):,} columns without names, which are matched "
                f"in order, but {table.path} has {len(rest):,} features."
            )
        return dict(zip(encoder.columns, rest, strict=True))

    def _tasks(self, table: Table, labels: pl.Series) -> pl.Series:
        if self.unknown_task != "pooled":
            table.require(labels, " With --unknown-task pooled such a row gets the pooled model.")
        whole = all(isinstance(task, int) for task in self.model.tasks)
        return labels.str.strip_suffix(".0") if whole else labels

    def _predict(
        self, table: Table | None, X: Any, task: pl.Series | None, offset: pl.Series | None
    ) -> dict[str, Any]:
        note = partial(self._note, table)
        eta, numbers = predictors(self.model, X, task, offset, self.unknown_task, "the model", note)
        suffixes = [f"_{task}" for task in self.model.tasks] if self.model.layout == "wide" else [""]
        return {
            name: column
            for k, suffix in enumerate(suffixes)
            for name, column in self._columns(eta[:, k], numbers[:, k], suffix)
        }

    def _note(self, table: Table | None, found: list[Unusual]) -> None:
        """Add a batch's unusual rows to the earlier ones, or refuse them. `table` held the features."""
        for one in found:
            if earlier := self.unusual.get(one.column):
                self.unusual[one.column] = earlier._replace(rows=earlier.rows + one.rows)
            else:
                self.unusual[one.column] = one._replace(place=table.place(one.first)) if table else one
        if found and self.strict:
            raise InputError(f"{describe(self.unusual.values())} --strict refuses such rows.")

    def _columns(self, eta: Floats, task: Ints, suffix: str) -> Iterator[tuple[str, Any]]:
        means = model_mean(self.model, eta)
        if classes := self.model.classes:
            yield f"prediction{suffix}", pl.Series(list(map(escaped, classes))).gather(means.argmax(axis=1))
            yield from ((f"probability{suffix}_{label}", means[:, k]) for k, label in enumerate(classes))
            return
        yield f"prediction{suffix}", means
        if self.times:
            survival = self.model.survival(eta, task, np.array(self.times))
            if np.isnan(survival).any():
                warn_about_data("Survival is left empty at times past the follow-up of a row's task.")
            for time, chance in zip(self.times, survival.T, strict=True):
                yield f"survival_{time:.15g}", pl.Series(chance, nan_to_null=True)


def _escaped(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric():
        return column.fill_nan(None) if column.dtype.is_float() else column
    return pl.Series([None if cell is None else escaped(cell) for cell in column], dtype=pl.String)


@contextmanager
def adding_up_filled_cells() -> Iterator[None]:
    """Warn once at the end about all filled cells, rather than once for each batch."""
    total: Counter[str] = Counter()
    with recorded(CellsFilled) as caught:
        yield
    for one in caught:
        total.update(one.message.args[0])
    if total:
        warn(CellsFilled(total))
