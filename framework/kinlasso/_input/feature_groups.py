"""The arguments that refer to features by label or by position: groups, penalty weights and `forced`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_like_series

from kinlasso._data.arrays import Bools, Floats
from kinlasso._errors import InputError, counted, first_few, nearest
from kinlasso._input.labels import factorise
from kinlasso._input.schema import Schema
from kinlasso._input.values import as_array


def group_features(setting: Any, schema: Schema, forced: Bools | None = None) -> dict[str, list[int]]:
    """Return each group's encoded features by its name. A term's ungrouped features form a group.

    A forced feature leaves its groups, since a group has one penalty weight. A text column leaves them whole.
    """
    apart = set() if forced is None else set(np.flatnonzero(forced).tolist())
    groups: dict[str, list[int]] = defaultdict(list)
    setting = from_series("feature_groups", setting, schema)
    if isinstance(setting, Mapping):
        for name, members in setting.items():
            found = (features_named(key, schema, "feature_groups") for key in _keys(members, schema))
            groups[str(name)] = list(dict.fromkeys(j for features in found for j in features))
    elif setting is not None:
        labels, codes = factorise(_per_feature(as_array(setting), schema, "feature_groups"))
        for j in np.flatnonzero(codes >= 0)[np.argsort(codes[codes >= 0], kind="stable")]:
            groups[str(labels[codes[j]])].append(int(j))
    groups = {name: [j for j in members if j not in apart] for name, members in groups.items()}
    grouped = {j for members in groups.values() for j in members}
    for name, members in schema.term_features.items():
        if rest := [j for j in members if j not in grouped]:
            penalised = [j for j in rest if j not in apart]
            groups[f"{name} (column)" if name in groups else name] = penalised or rest
    return {name: members for name, members in groups.items() if members}


def weigh_features(setting: Any, schema: Schema) -> Floats:
    """Return each encoded feature's penalty weight, from a number per column or a mapping by name."""
    setting = from_series("penalty_weights", setting, schema)
    given = np.array(list(setting.values()) if isinstance(setting, Mapping) else setting)
    if given.dtype.kind not in "fiub" or not (given >= 0).all():
        raise InputError("penalty_weights must be numbers from 0 (never penalised) to infinity (never in).")
    if not isinstance(setting, Mapping):
        weights = np.asarray(_per_feature(given, schema, "penalty_weights"), dtype=np.float64)
    else:
        weights = np.ones(len(schema.names))
        for name, weight in setting.items():
            weights[features_named(name, schema, "penalty_weights")] = weight
    # A column that is kept out takes its pairs with it.
    allowed = schema.columns_of((schema.origins == schema.partners) & (weights < np.inf))
    return np.where(allowed[schema.origins] & allowed[schema.partners], weights, np.inf)


def features_named(key: Any, schema: Schema, argument: str) -> list[int]:
    """Return the encoded features that a label or a position in some argument stands for."""
    name = schema.column_named(key) or key
    if not isinstance(name, str) or name not in schema.features_by_name:
        hint = nearest(key, schema.features_by_name)
        raise InputError(f"{argument} names the unknown feature {key!r}.{hint}")
    return schema.features_by_name[name]


def find_forced(setting: Any, schema: Schema) -> Bools | None:
    """Mark the encoded features that `forced` names. Return None if it names none."""
    if setting is None:
        return None
    forced = np.zeros(len(schema.names), dtype=bool)
    for key in _keys(setting, schema):
        if not (found := features_named(key, schema, "forced")):
            raise InputError(f"forced names {key!r}, a column that is left out as an id, a date or empty.")
        forced[found] = True
    return forced if forced.any() else None


def penalty_weights(setting: Any, forced: Bools | None, schema: Schema) -> Floats | None:
    """Return each feature's penalty weight, with 0 for the forced ones, or None if nothing sets any."""
    weights = None if setting is None else weigh_features(setting, schema)
    if forced is None:
        return weights
    if weights is not None and len(clash := np.flatnonzero(forced & np.isinf(weights))):
        raise InputError(
            f"forced names {first_few(repr(schema.names[j]) for j in clash)}, which an infinite weight in"
            " penalty_weights keeps out. Choose one or the other."
        )
    return np.where(forced, 0.0, 1.0 if weights is None else weights)


def check_room(max_features: int | str | None, weights: Floats | None, schema: Schema) -> None:
    """Refuse a `max_features` below the number of columns that are unpenalised, and so always in."""
    if not isinstance(max_features, int):
        return
    if weights is not None and max_features < len(kept := np.flatnonzero(schema.columns_of(weights == 0))):
        raise InputError(
            f"max_features is {max_features}, but {counted(len(kept), 'column')} are forced or have a penalty"
            f" weight of 0: {first_few(repr(schema.columns[j]) for j in kept)}. Raise it, or force fewer."
        )


def check_one_per_feature(name: str, values: Any, n_features: int) -> None:
    """Raise an `InputError` unless the argument `name` has exactly one value for each feature."""
    if (shape := np.asarray(values, dtype=object).shape) != (n_features,):
        raise InputError(f"{name} needs a value for each of {n_features} features, not shape {shape}.")


def from_series(name: str, setting: Any, schema: Schema | None = None) -> Any:
    """Convert a pandas series whose index names features to a mapping. Return anything else unchanged."""
    if not is_pandas_like_series(setting):
        return setting
    if setting.index.dtype.kind in "iu":
        if schema is None:
            return setting
        index, columns = setting.index.tolist(), dict(zip(schema.labels, schema.columns, strict=False))
        known = [str(key) in columns for key in index]
        if not (all(known) or (any(known) and schema.named and index != list(range(len(index))))):
            return setting
        setting = setting.set_axis([columns.get(str(key), str(key)) for key in index])
    if name == "feature_groups":
        return {group: list(part.index) for group, part in setting.groupby(setting.to_numpy())}
    return dict(setting.items())


def _keys(given: Any, schema: Schema) -> Iterable[Any]:
    """Return the keys in an argument that gives one or several. A tuple may be one column's label."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    one = not several or (isinstance(given, tuple | list) and schema.column_labelled(given))
    return [given] if one else given


def _per_feature(values: Any, schema: Schema, argument: str) -> Any:
    """Spread a value for each column over its features, unless there is one for each feature already."""
    if values.shape == (len(schema.columns),):
        return values[schema.origins]
    if values.shape != (len(schema.names),):
        check_one_per_feature(argument, values, len(schema.columns))
    return values
