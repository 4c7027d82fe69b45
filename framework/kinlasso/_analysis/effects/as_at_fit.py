"""A table read as a fitted model read its own, so that the effects are those of the same model."""

from typing import Any

import narwhals as nw

from kinlasso._analysis.refitting import Estimator, warn_if_ungrouped
from kinlasso._errors import InputError, first_few
from kinlasso._input.cells import as_text
from kinlasso._input.features import Encoder
from kinlasso._input.frames import Frame, match_labels


def as_at_fit(fitted: Estimator, X: Any, task: Any, offset: Any, groups: Any) -> tuple[Any, Any, Any, Any]:
    """Return the features, the task, the offset and the groups. X may hold the columns of all four."""
    model, roles = fitted._model, fitted._roles
    X, task, offset = fitted._parts(X, task, offset)
    for name, needed, given in ("task", model.needs_task, task), ("offset", model.needs_offset, offset):
        if needed and given is None:
            raise InputError(
                f"This model was fitted with each row's {name}, and its effects would change without it."
                f" Pass {name}=."
            )
    if (frame := Frame.of(X)) is not None:
        if groups is None and roles.get("groups") in frame.columns:
            groups = frame.values(frame.columns.index(roles["groups"]))
        others = {*roles.get("y", ()), *(name for name in roles.values() if isinstance(name, str))}
        X = _with_text(_in_order(frame, model.encoder, others), model.encoder)
    warn_if_ungrouped(model, groups)
    return X, task, offset, groups


def check_width(fitted: Encoder, given: Encoder) -> None:
    if not (fitted.named and given.named) and len(fitted.columns) != len(given.columns):
        raise InputError(f"X has {len(given.columns):,} columns, but the model has {len(fitted.columns):,}.")


def _in_order(frame: Frame, encoder: Encoder, others: set[str]) -> Frame:
    """Put the columns in the model's order, by which its settings may refer to them.

    Further features are refused, since each effect depends on all that it is adjusted for.
    """
    if (found := match_labels(encoder, frame)) is None:
        return frame
    pairs = zip(encoder.columns, found, strict=True)
    absent = [name for name, at in pairs if at is None and encoder.levels.get(name) != ()]
    kept = [at for at in found if at is not None]
    further = {frame.columns[at] for at in set(range(len(frame.columns))).difference(kept)} - others
    if odd := sorted({*absent, *further}):
        raise InputError(
            f"X must have the model's columns, but only one of the two has {first_few(map(repr, odd))}."
        )
    return Frame(frame.only(kept))


def _with_text(frame: Frame, encoder: Encoder) -> Any:
    """Make categories of the columns that the model took as text, even if they hold numbers."""
    text = []
    for j, name in enumerate(frame.columns):
        if encoder.levels.get(name) and (own := frame.series(j)).dtype not in (nw.Categorical, nw.Enum):
            cells = list(map(as_text, frame.values(j)))
            text.append(nw.new_series(own.name, cells, nw.Categorical(), backend=own.implementation))
    return nw.from_native(frame.native).with_columns(*text).to_native() if text else frame.native
