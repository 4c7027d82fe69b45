"""An estimator's constructor arguments as JSON values, for the model file."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from kinlasso._input.feature_groups import from_series
from kinlasso._input.frames import column_key
from kinlasso._input.labels import as_label
from kinlasso._input.values import as_scalar
from kinlasso._interfaces.findings import Lent
from kinlasso._interfaces.registry import HOOKS, registry
from kinlasso._model.model import Model


def to_stored(arguments: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """Encode arguments, plugins by name. What JSON cannot hold, such as a splitter, is left out."""
    named = {kind: registry().name(kind, arguments[kind]) for kind in HOOKS.keys() & arguments.keys()}
    values = {**arguments, **named}
    for name in ("feature_groups", "penalty_weights"):
        values[name] = from_series(name, values[name], model.schema)
    if not isinstance(arguments["penalty"], str):
        values["penalty"] = model.penalty
    tuners = {type(entry.value): entry.name for entry in registry().entries("tuner")}
    values["tuner"] = tuners.get(type(arguments["tuner"]), values["tuner"])
    if arguments["family"] is not None:
        values["family"] = model.link.name
    if lent := model.parts.get(Lent):
        pairs = zip(model.schema.names, lent.coef.T, strict=True)
        values["pretrained"] = {name: coef for name, coef in pairs if coef.any()}
    for name in ("cv", "random_state"):
        if not isinstance(values[name], Integral | None):
            del values[name]
    return {name: _as_json(value) for name, value in values.items()}


def _as_json(value: Any) -> Any:
    """Turn arrays, series and dates into lists and labels."""
    value = as_scalar(value)
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Mapping):
        return {_as_json(_key(key)): _as_json(item) for key, item in value.items()}
    if isinstance(value, str | int | float | None):
        return value
    return [_as_json(item) for item in value] if np.iterable(value) else _as_json(as_label(value))


def _key(key: Any) -> Any:
    """A tuple would come back as a list, which cannot be a key."""
    return column_key(key) if isinstance(key, tuple) else key
