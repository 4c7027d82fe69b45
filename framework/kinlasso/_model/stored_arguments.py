"""An estimator's constructor arguments as JSON values, for the model file."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from kinlasso._input.feature_groups import from_series
from kinlasso._input.frames import column_key
from kinlasso._input.labels import as_label
from kinlasso._input.values import as_scalar
from kinlasso._interfaces.registry import HOOKS, registry
from kinlasso._model.model import Model


def to_stored(arguments: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """Encode arguments, plugins by name. What JSON cannot hold, such as a splitter, is left out."""
    named = {kind: registry().name(kind, arguments[kind]) for kind in HOOKS.keys() & arguments.keys()}
    values = {**arguments, **named}
    for name in ("feature_groups", "penalty_weights"):
        values[name] = from_series(name, values[name], model.encoder)
    if not isinstance(arguments["penalty"], str):
        values["penalty"] = model.penalty
    tuners = {type(entry.value): entry.name for entry in registry().entries("tuner")}
    values["tuner"] = tuners.get(type(arguments["tuner"]), values["tuner"])
    if "family" in arguments:
        values["family"] = model.family
    lent = model.pretrained_coef
    if lent is None and not isinstance(arguments["pretrained"], Mapping | None):  # This is an older pickle.
        lent = model.pooled_coef
    if lent is not None:
        pairs = zip(model.encoder.names, lent.T, strict=True)
        values["pretrained"] = {name: coef for name, coef in pairs if coef.any()}
    for name in ("cv", "random_state"):
        if not isinstance(values[name], Integral | None):
            del values[name]
    return {name: _packed(value) for name, value in values.items()}


def from_stored(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _unpacked(value) for name, value in stored.items()}


def _packed(value: Any) -> Any:
    """JSON has no integer keys and no infinity, so those get a tag."""
    value = as_scalar(value)
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Mapping):
        return {"pairs": [[_packed(_key(key)), _packed(item)] for key, item in value.items()]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, str | int | float | None):
        return value
    return [_packed(item) for item in value] if np.iterable(value) else _packed(as_label(value))


def _key(key: Any) -> Any:
    """A tuple would come back as a list, which cannot be a key."""
    return column_key(key) if isinstance(key, tuple) else key


def _unpacked(value: Any) -> Any:
    if isinstance(value, dict):
        return float(value["float"]) if "float" in value else dict(_unpacked(value["pairs"]))
    return [_unpacked(item) for item in value] if isinstance(value, list) else value
