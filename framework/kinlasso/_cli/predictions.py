"""A file's predictions, a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlasso._cli.columns import Columns, given_roles
from kinlasso._cli.files import open_data
from kinlasso._cli.new_rows import as_at_fit, remembered_roles
from kinlasso._cli.options import PredictOptions, listed
from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._errors import InputError, recorded, warn, warn_about_data
from kinlasso._estimators import TransferClassifier, TransferRegressor
from kinlasso._input.roles import Roles
from kinlasso._input.schema import CellsFilled
from kinlasso._input.tables import Table
from kinlasso._input.tables.stacked import StackedTable
from kinlasso._input.tables.table import as_labels
from kinlasso._interfaces.baselines import Baselines
from kinlasso._model import Model
from kinlasso._model.intervals import prediction_intervals
from kinlasso._model.prediction import predictors
from kinlasso._model.unusual import Unusual, can_check_values, describe, warn_of_unusual
from kinlasso._printing import escaped


@dataclass(frozen=True, eq=False)
class FilePredictor:
    """A model with the options of `predict`. It adds up the warnings of all batches."""

    fitted: TransferRegressor | TransferClassifier
    options: PredictOptions
    keep: list[str]
    times: list[float]
    strict: bool
    level: float | None
    _unusual: dict[str | None, Unusual] = field(default_factory=dict)
    _filled: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        if self.times and (Baselines not in self.model.parts or self.model.classes):
            raise InputError(
                f"--time is for survival models, and this one's family is {self.model.link.name}."
            )
        if self.level is not None:  # A model without intervals is refused before any row is read.
            prediction_intervals(
                self.model, self.model.family, np.empty((0, 1)), np.arange(0), None, self.level
            )
        if self.strict and not can_check_values(self.model):
            raise InputError(
                "This model is too old to know its features' values, which --strict needs. Fit it again."
            )

    @property
    def model(self) -> Model:
        return self.fitted._model

    def batches(self, data: Path) -> Iterator[pl.DataFrame]:
        """Yield frames of the kept columns and the predictions."""
        model = self.model
        options, task_at_fit = as_at_fit(self.options, model.schema.roles, data)
        matrix, table = open_data([data], options, len(model.schema.columns), task_at_fit)
        if table is not None:
            yield from self._of_table(table, matrix)
        elif model.needs_task or model.needs_offset or self.keep:
            raise InputError("An npz file holds only features. Give the other columns with --rows FILE.")
        else:
            yield pl.DataFrame(self._predict(None, matrix, None, None))
        if self._filled:
            warn(CellsFilled(self._filled))
        warn_of_unusual(list(self._unusual.values()))

    def _of_table(self, table: Table, matrix: Matrix | None) -> Iterator[pl.DataFrame]:
        """Predict for a table's rows. `matrix`, if given, holds their features."""
        roles = self._roles(table)
        keep = [table.find(name, "for --keep") for name in listed(self.keep, table.get)]
        columns = Columns.for_model(self.model, roles, table, matrix is None, keep)
        for frame in table.batches(columns.kinds) if matrix is None else [columns.read(table, matrix)]:
            task = self._tasks(table, frame, roles.task)
            offset = table.require(frame[roles.offset]) if roles.offset else None
            source, X = (table, columns.X(frame)) if matrix is None else (None, matrix)
            found = self._predict(source, X, task, offset)
            kept = {escaped(name): _escaped(frame[name]) for name in keep}
            if clash := kept.keys() & found.keys():
                raise InputError(f"--keep {clash.pop()} would give the output two columns of that name.")
            yield pl.DataFrame(kept | found)

    def _roles(self, table: Table) -> Roles:
        """Find the columns of the task and the offset, which by default have those names."""
        model, given = self.model, given_roles(self.options, remembered_roles(self.fitted))
        name = table.task if isinstance(table, StackedTable) else given.task or "task"
        task, offset = table.get(name) if model.layout == "long" else None, None
        if model.needs_task and not self.options.name:
            task = table.find(name, "to name each row's task (give --task, or --name for all)")
        if model.needs_offset or given.offset:
            offset = table.find(given.offset or "offset", "for the offset (--offset names another)")
        return Roles(task=task, offset=offset)

    def _tasks(self, table: Table, frame: pl.DataFrame, column: str | None) -> pl.Series | None:
        if self.options.name:
            labels = pl.repeat(self.options.name, len(frame), eager=True)
        elif column:
            labels = as_labels(frame[column])
        else:
            return None
        if self.fitted.unknown_task != "pooled":
            table.require(labels, " With --unknown-task pooled such a row gets the pooled model.")
        whole = all(isinstance(task, int) for task in self.model.tasks)
        return labels.str.strip_suffix(".0") if whole else labels

    def _predict(self, table: Table | None, X: Any, task: Any, offset: Any) -> dict[str, Any]:
        """Return the columns of predictions. `table` is the one that held X, if any did."""
        model, note = self.model, partial(self._note, table)
        with recorded(CellsFilled) as caught:
            eta, numbers, empty = predictors(
                model, X, task, offset, self.fitted.unknown_task, "the model", note
            )
        for one in caught:
            self._filled.update(one.message.args[0])
        suffixes = [f"_{task}" for task in model.tasks] if model.layout == "wide" else [""]
        return {
            name: column
            for k, suffix in enumerate(suffixes)
            for name, column in self._columns(eta[:, k], numbers[:, k], empty, suffix)
        }

    def _note(self, table: Table | None, found: list[Unusual]) -> None:
        """Add a batch's unusual rows to the earlier ones, or refuse them."""
        for one in found:
            if earlier := self._unusual.get(one.column):
                self._unusual[one.column] = earlier._replace(rows=earlier.rows + one.rows)
            else:
                self._unusual[one.column] = one._replace(place=table.place(one.first)) if table else one
        if found and self.strict:
            raise InputError(f"{describe(self._unusual.values())} --strict refuses such rows.")

    def _columns(
        self, eta: Floats, task: Ints, empty: Bools | None, suffix: str
    ) -> Iterator[tuple[str, Any]]:
        means = self.model.mean(eta, task)
        if classes := self.model.classes:
            yield f"prediction{suffix}", pl.Series(list(map(escaped, classes))).gather(means.argmax(axis=1))
            yield from ((f"probability{suffix}_{label}", means[:, k]) for k, label in enumerate(classes))
            return
        yield f"prediction{suffix}", means
        if self.level is not None:
            ends = prediction_intervals(self.model, self.model.family, eta, task, empty, self.level)
            yield from zip((f"low{suffix}", f"high{suffix}"), ends.T, strict=True)
        if self.times:
            survival = self.model.parts[Baselines].survival(eta, task, np.array(self.times))
            if np.isnan(survival).any():
                warn_about_data("Survival is left empty at times past the follow-up of a row's task.")
            for time, chance in zip(self.times, survival.T, strict=True):
                yield f"survival_{time:.15g}", pl.Series(chance, nan_to_null=True)


def _escaped(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric():
        return column.fill_nan(None) if column.dtype.is_float() else column
    return pl.Series([None if cell is None else escaped(cell) for cell in column], dtype=pl.String)
