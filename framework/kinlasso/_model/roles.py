"""The task and the offset in a data frame, for a model that knows its table's columns by their roles."""

from collections.abc import Mapping
from typing import Any

from kinlasso._errors import InputError
from kinlasso._input.frames import Frame, take_column
from kinlasso._model.model import Model


def by_roles(model: Model, roles: Mapping[str, Any], X: Any, task: Any, offset: Any) -> tuple[Any, Any, Any]:
    """Return the features, the task and the offset. Those that the caller gave take precedence over X's."""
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
