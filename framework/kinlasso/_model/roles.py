"""A data frame as the command line would read it, for a model that knows its table's roles and codes."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from kinlasso._errors import InputError
from kinlasso._input.cells import as_text
from kinlasso._input.frames import Frame, take_column
from kinlasso._input.outcomes import y_columns
from kinlasso._input.survival import with_event
from kinlasso._model.model import Model


def by_roles(model: Model, roles: Mapping[str, Any], X: Any, task: Any, offset: Any) -> tuple[Any, Any, Any]:
    """Return the features, the task and the offset. Those that the caller gave take precedence over X's."""
    if roles.get("na") and model.encoder.named:
        X = _without_codes(X, roles["na"], model.encoder.columns, roles.get("offset"))
    if not roles or (frame := Frame.of(X)) is None or not frame.named:
        return X, task, offset

    def find(role: str, given: Any, needed: bool) -> Any:
        if given is not None or (name := roles.get(role)) is None:
            return given
        if name in frame.columns:
            return take_column(frame.native, name)[1]
        if needed:
            raise InputError(
                f"This model needs each row's {role}. Keep the column {name!r} in X, or pass {role}=."
            )
        return None

    X = frame.native
    if not model.encoder.named:  # Its features are matched by position, so no other column may stay.
        for name in frame.columns:
            if name in roles.values() or name in roles.get("y", ()):
                X = take_column(X, name)[0]
    return X, find("task", task, model.needs_task), find("offset", offset, model.needs_offset)


def design_as_at_fit(
    model: Model, roles: Mapping[str, Any], X: Any, sample_weight: Any, groups: Any
) -> tuple[Any, Any]:
    """Return the weights and the groups of the rows that a model is applied to.

    If the fit had either and the caller gives none, they are taken from their column of X, or else refused:
    estimates would be of another population, and intervals too short. `groups=False` says there are none.
    """
    training, frame = model.training, Frame.of(X)

    def column(name: str | None, what: str, none: str) -> Any:
        if frame is None or name is None or name not in frame.columns:
            keep = f", or keep the column {name!r} in X" if name else ""
            raise InputError(
                f"This model was fitted with {what}. Give them here too{keep}. If there are none, {none}."
            )
        return frame.column(frame.columns.index(name))

    if sample_weight is None and (roles.get("weight") or (training and training.weight_kind)):
        sample_weight = column(roles.get("weight"), "weights", "pass sample_weight=1")
    if groups is None and (roles.get("groups") or (training and training.grouped)):
        name = roles.get("groups") or (training.groups_column if training else None)
        groups = column(name, "groups", "pass groups=False")
    return sample_weight, None if groups is False else groups


def events_as_at_fit(roles: Mapping[str, Any], y: Any) -> Any:
    """If y has the status column that the command line read by `--event-value`, read it in that way."""
    frame = Frame.of(y) if roles.get("event") and roles.get("event_value") else None
    if frame is None or roles["event"] not in frame.columns:
        return y
    return with_event(y_columns(y, None), roles["event_value"], status=roles["event"], new_rows=True)


def _without_codes(X: Any, na: Sequence[str], features: Sequence[str], offset: str | None) -> Any:
    """Return X with its codes for a missing value emptied. An array that holds any becomes a frame."""
    import polars as pl

    from kinlasso._input.tables.missing import MissingCodes

    codes = MissingCodes(na)
    if (frame := Frame.of(X)) is None:
        array = np.asarray(X)
        if array.shape[1:] != (len(features),) or not np.isin(array, codes.numbers).any():
            return X
        frame = Frame(pl.DataFrame(array, list(features), orient="row"))
    used, emptied = {*features, offset}, []
    for j, name in enumerate(frame.columns):
        if name in used or not frame.named:
            values = frame.values(j)
            column = pl.Series(values if values.dtype.kind in "fiub" else list(map(as_text, values)))
            if (found := codes.found_in(column)).any():
                own, cells = frame.series(j), column.scatter(found.arg_true(), None).to_list()
                emptied.append(nw.new_series(own.name, cells, backend=own.implementation))
    return nw.from_native(frame.native).with_columns(*emptied).to_native() if emptied else X
