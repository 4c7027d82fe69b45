"""A user's table, taken apart as the fit took its own: by the roles and the codes that the schema knows."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from kinlasso._data.arrays import Label
from kinlasso._errors import InputError, first_few, quiet, warn_about_data
from kinlasso._input.cells import as_text
from kinlasso._input.classes import Columns
from kinlasso._input.frames import Frame, match_labels, take_column
from kinlasso._input.outcomes import mark_events
from kinlasso._input.schema import Schema
from kinlasso._interfaces.part import Part
from kinlasso._model.model import Model


@dataclass(frozen=True)
class OrderColumn(Part):
    """The column that gave each row's time to forward folds."""

    name = "order"

    column: str


@dataclass(frozen=True)
class TaskOrder(Part):
    """The declared order of all tasks, which later fits to their rows follow."""

    name = "task_order"

    labels: tuple[Label, ...]


def features_task_offset(model: Model, X: Any, task: Any, offset: Any) -> tuple[Any, Any, Any]:
    """Return the features, the task and the offset. Those that the caller gave take precedence over X's."""
    schema, roles = model.schema, model.schema.roles
    if roles.na and schema.named:
        X = _without_codes(X, schema)
    if not roles.columns or (frame := Frame.of(X)) is None or not frame.named:
        return X, task, offset

    def find(role: str, name: str | None, given: Any, needed: bool) -> Any:
        if given is not None or name is None:
            return given
        if name in frame.columns:
            return take_column(frame, name)[1]
        if needed:
            raise InputError(
                f"This model needs each row's {role}. Keep the column {name!r} in X, or pass {role}=."
            )
        return None

    task = find("task", roles.task, task, model.needs_task)
    offset = find("offset", roles.offset, offset, model.needs_offset)
    if schema.named:
        return X, task, offset
    # The features are matched by position, so no other column may stay.
    return frame.only([j for j, name in enumerate(frame.columns) if name not in roles.columns]), task, offset


def weights_and_groups(model: Model, X: Any, sample_weight: Any, groups: Any) -> tuple[Any, Any]:
    """Return the weights and the groups of the rows that a model is applied to.

    If the fit had either and the caller gives none, they are taken from their column of X, or else refused:
    estimates would be of another population, and intervals too short. `groups=False` says there are none.
    """
    roles, training, frame = model.schema.roles, model.training, Frame.of(X)

    def column(name: str | None, what: str, none: str) -> Any:
        if frame is None or name is None or name not in frame.columns:
            keep = f", or keep the column {name!r} in X" if name else ""
            raise InputError(
                f"This model was fitted with {what}. Give them here too{keep}. If there are none, {none}."
            )
        return frame.column(frame.columns.index(name))

    if sample_weight is None and (roles.weight or (training and training.weight_kind)):
        sample_weight = column(roles.weight, "weights", "pass sample_weight=1")
    if groups is None and (roles.groups or (training and training.grouped)):
        name = roles.groups or (training.groups_column if training else None)
        groups = column(name, "groups", "pass groups=False")
    return sample_weight, None if groups is False else groups


def with_events(model: Model, columns: Columns) -> Columns:
    """If y has the status column that the command line read by `--event-value`, read it in that way."""
    roles = model.schema.roles
    if not roles.event_value or roles.event not in columns:
        return columns
    return mark_events(model.family, columns, roles.event_value, status=roles.event, new_rows=True)


def own_table(schema: Schema, frame: Frame) -> Any:
    """Return a table to fit again: a schema's columns in its order, each of its type and without its codes.

    Columns that the schema left out hold zeros, so that settings find the others at their positions.
    """
    import polars as pl

    positions = schema.match(frame)
    if match_labels(schema, frame) is not None:
        known = {frame.columns[at] for at in positions.values()} | schema.roles.columns | set(schema.left_out)
        if further := sorted(set(frame.columns) - known):
            warn_about_data(
                f"Left out columns that the model does not have: {first_few(map(repr, further))}."
            )
    with quiet():  # A new level is no fault here.
        cells = schema.cells(frame, positions)
    columns = {name: pl.Series(cells[:, j]) for j, name in enumerate(schema.columns)}
    for j, at in positions.items():
        if (name := schema.columns[j]) in schema.levels:
            text = frame.cells(at).within(~np.isnan(cells[:, j]))
            columns[name] = pl.Series([*text.words, None], dtype=pl.Categorical)[text.codes]
    return pl.DataFrame(columns)


def _without_codes(X: Any, schema: Schema) -> Any:
    """Return X with the codes of `--na` emptied. An array that holds any becomes a frame."""
    import polars as pl

    from kinlasso._input.tables.table import MissingCodes

    codes = MissingCodes(schema.roles.na)
    if (frame := Frame.of(X)) is None:
        array = np.asarray(X)
        if array.shape[1:] != (len(schema.columns),) or not np.isin(array, codes.numbers).any():
            return X
        frame = Frame(pl.DataFrame(array, list(schema.columns), orient="row"))
    used, emptied = {*schema.columns, schema.roles.offset}, []
    for j, name in enumerate(frame.columns):
        if name in used or not frame.named:
            values = frame.values(j)
            column = pl.Series(values if values.dtype.kind in "fiub" else list(map(as_text, values)))
            if (found := codes.found_in(column)).any():
                own, cells = frame.series(j), column.scatter(found.arg_true(), None).to_list()
                emptied.append(nw.new_series(own.name, cells, backend=own.implementation))
    return nw.from_native(frame.native).with_columns(*emptied).to_native() if emptied else X
