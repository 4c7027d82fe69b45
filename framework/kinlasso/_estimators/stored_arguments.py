"""An estimator's constructor arguments as JSON values, for the model file."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from kinlasso._input.feature_groups import from_series
from kinlasso._input.frames import column_key
from kinlasso._input.labels import as_label
from kinlasso._input.task_order import Declared
from kinlasso._input.values import as_scalar
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.findings import Lent
from kinlasso._interfaces.parameters import parts, settable
from kinlasso._interfaces.registry import HOOKS, registry
from kinlasso._interfaces.traits import traits
from kinlasso._model.model import Model


def to_stored(arguments: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """Encode arguments, plugins by name. What JSON cannot hold, such as a splitter, is left out."""
    values = {**arguments, **_plugin_names(arguments, model)}
    if fields := _changed_fields(arguments["family"]) | _changed_fields(arguments["penalty"]):
        values["params"] = fields | dict(arguments["params"] or {})
    for name in "feature_groups", "penalty_weights":
        values[name] = from_series(name, values[name], model.schema)
    if lent := model.parts.get(Lent):
        pairs = zip(model.schema.names, lent.coef.T, strict=True)
        values["pretrained"] = {name: coef for name, coef in pairs if coef.any()}
    if isinstance(values["task_order"], Declared):  # The model has it as a part.
        values["task_order"] = None
    for name in "cv", "random_state":
        if not isinstance(values[name], Integral | str | None):
            del values[name]
    stored = {name: _as_json(value) for name, value in values.items() if name != "terms"}
    return stored | {"terms": _term_names(arguments["terms"])}


def _plugin_names(arguments: Mapping[str, Any], model: Model) -> dict[str, str]:
    """Name the plugins that were given as objects. A family, a penalty and a tuner go by their type."""
    tuners = {type(entry.value): entry.name for entry in registry().entries("tuner")}
    by_type = {
        "family": model.link.name,
        "penalty": model.penalty,
        "tuner": tuners.get(type(arguments["tuner"])),
    }
    return {
        kind: by_type.get(kind) or registry().name(kind, arguments[kind])
        for kind in HOOKS.keys() & arguments.keys()
        if not isinstance(arguments[kind], str | None)
    }


def _changed_fields(plugin: Any) -> dict[str, float]:
    """Return the fields of a loss or a penalty that its name would lose, such as Tweedie's power."""
    plugin = plugin.loss if isinstance(plugin, Family) else plugin
    if not hasattr(plugin, "_fields"):
        return {}
    tuned = {name for part in parts(plugin) for name in traits(part).hyperparameters}
    defaults = {name: value for part in parts(plugin) for name, value in part._field_defaults.items()}
    given = ((name, value) for name, value in settable(plugin).items() if isinstance(value, Real))
    return {name: value for name, value in given if name not in tuned and value != defaults.get(name)}


def _term_names(terms: Any) -> Any:
    """Name each term. A tuple stays one here, since it stands for a pair of columns."""
    if not isinstance(terms, Mapping):
        return terms
    return {
        tuple(map(_key, key)) if isinstance(key, tuple) else _key(key): registry().name("term", term)
        for key, term in terms.items()
    }


def _key(key: Any) -> Any:
    """A tuple is the label of a pandas column with several levels."""
    return _as_json(column_key(key) if isinstance(key, tuple) else key)


def _as_json(value: Any) -> Any:
    """Turn arrays and series into lists, and dates into labels."""
    value = as_scalar(value)
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Mapping):
        return {_key(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, str | int | float | None):
        return value
    return [_as_json(item) for item in value] if np.iterable(value) else _as_json(as_label(value))
