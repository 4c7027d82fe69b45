"""A data frame as the command line would read it, for a model that knows its table's roles and codes."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from kinlasso._errors import InputError
from kinlasso._input.cells import as_text
from kinlasso._input.frames import Frame, take_column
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
