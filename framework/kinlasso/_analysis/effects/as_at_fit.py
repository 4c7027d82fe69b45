"""A table read as a fitted model read its own, so that the effects are those of the same model."""

from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from kinlasso._analysis.refitting import Estimator
from kinlasso._errors import InputError, first_few, warn_about_data
from kinlasso._input.cells import Cells, as_text
from kinlasso._input.features import Encoder
from kinlasso._input.frames import Frame, match_labels
from kinlasso._input.observations import Observations
from kinlasso._input.suspects.screening import AsIs
from kinlasso._model.roles import events_as_at_fit


def observe_as_at_fit(
    fitted: Estimator,
    again: Estimator,
    X: Any,
    y: Any,
    task: Any,
    sample_weight: Any,
    offset: Any,
    groups: Any,
) -> Observations:
    """Validate the rows for `again`, which has the model's settings. X may hold the other arguments."""
    model, encoder = fitted._model, fitted._model.encoder
    sample_weight, groups = fitted._design(X, sample_weight, groups)
    X, task, offset = fitted._parts(X, task, offset)
    for name, needed, given in ("task", model.needs_task, task), ("offset", model.needs_offset, offset):
        if needed and given is None:
            raise InputError(
                f"This model was fitted with each row's {name}, and its effects would change without it."
                f" Pass {name}=."
            )
    if (frame := Frame.of(X)) is not None:
        roles = {
            *fitted._roles.get("y", ()),
            *(one for one in fitted._roles.values() if isinstance(one, str)),
        }
        frame = _in_order(_without_left_out(frame, encoder), encoder, roles)
        X = _without_codes(Frame(_with_text(frame, encoder)), encoder)
    y = events_as_at_fit(fitted._roles, y)
    seen = again._observe(
        X, y, task=task, sample_weight=sample_weight, offset=offset, groups=groups, task_column=None,
        **_settings(fitted),
    )  # fmt: skip
    width = len(frame.columns) if (frame := Frame.of(seen.X)) else seen.X.shape[1]
    if width != len(encoder.columns):
        raise InputError(f"X has {width:,} columns, but the model has {len(encoder.columns):,}.")
    seen = replace(seen, like=encoder)
    if seen.screening is None:
        return seen
    left_out = [name for name, levels in encoder.levels.items() if not levels]
    identifiers = (*seen.screening.identifiers, *left_out)
    return replace(seen, screening=replace(seen.screening, identifiers=identifiers))


def _settings(fitted: Estimator) -> dict[str, Any]:
    """Return the settings that the fit took from its table, which this one may not show."""
    model, as_is, settings = fitted._model, AsIs.of(fitted.as_is), dict[str, Any]()
    if fitted.event_value is None and model.outcome == "binary" and model.classes:
        settings["event_value"] = model.classes[model.event_class]
    if as_is.names:  # The task has lost its name, and positions have moved with it.
        outcomes = model.training.outcome_names if model.training else ()
        others = {"task": ("task", fitted.task_column, fitted._roles.get("task")), "y": ("y", *outcomes)}
        named = [role for role, names in others.items() if any(name in as_is for name in names)]
        settings["as_is"] = [*model.encoder.as_is, *named]
    return settings


def _without_left_out(frame: Frame, encoder: Encoder) -> Frame:
    """Put zeros in place of the columns that the model left out, whether or not the frame has them."""
    left_out = [name for name, levels in encoder.levels.items() if not levels]
    if not left_out or not (encoder.named and frame.named) or encoder.other_labels:
        return frame
    return Frame(nw.from_native(frame.native).with_columns(nw.lit(0).alias(n) for n in left_out).to_native())


def _in_order(frame: Frame, encoder: Encoder, roles: set[str]) -> Frame:
    """Keep the model's columns in its order, by which its settings may refer to them."""
    if (found := match_labels(encoder, frame)) is None:
        return frame
    pairs = zip(encoder.columns, found, strict=True)
    if absent := [name for name, at in pairs if at is None and encoder.levels.get(name) != ()]:
        raise InputError(f"X lacks columns that the model has: {first_few(map(repr, absent))}.")
    kept = [at for at in found if at is not None]
    if further := {frame.columns[at] for at in set(range(len(frame.columns))).difference(kept)} - roles:
        warn_about_data(
            f"Left out columns that the model does not have: {first_few(map(repr, sorted(further)))}."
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


def _without_codes(frame: Frame, encoder: Encoder) -> Any:
    """Empty the model's codes for a missing value, even if these rows hold too few to give them away."""
    emptied = {}
    for j, name in enumerate(frame.columns):
        if codes := [code for column, code in encoder.codes if column == name]:
            numbers = Cells.of(frame.values(j)).numbers
            emptied[j] = np.where(np.isin(numbers, codes), np.nan, numbers)
    return frame.replaced(emptied) if emptied else frame.native
