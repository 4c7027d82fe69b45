"""The arguments that refer to features by name or by position: groups and penalty weights."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_like_series

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, nearest
from kinlasso._input.features import Encoder
from kinlasso._input.labels import factorise


def group_features(setting: Any, encoder: Encoder) -> dict[str, list[int]]:
    """Return each group's encoded features by its name. A text column's ungrouped levels form a group."""
    finder = _Finder(encoder, "feature_groups")
    groups: dict[str, list[int]] = defaultdict(list)
    setting = from_series("feature_groups", setting)
    if isinstance(setting, Mapping):
        for name, members in setting.items():
            several = isinstance(members, Iterable) and not isinstance(members, str)
            found = [j for member in (members if several else [members]) for j in finder.features(member)]
            groups[str(name)] = list(dict.fromkeys(found))
    elif setting is not None:
        labels, codes = factorise(finder.per_feature(np.array(setting, dtype=object)))
        for j in np.flatnonzero(codes >= 0)[np.argsort(codes[codes >= 0], kind="stable")]:
            groups[str(labels[codes[j]])].append(int(j))
    grouped = {j for members in groups.values() for j in members}
    for column in encoder.levels:
        if rest := [j for j in finder.features(column) if j not in grouped]:
            groups[f"{column} (column)" if column in groups else column] = rest
    return {name: members for name, members in groups.items() if members}


def weigh_features(setting: Any, encoder: Encoder) -> Floats:
    """Return each encoded feature's penalty weight, from a number per column or a mapping by name."""
    finder = _Finder(encoder, "penalty_weights")
    setting = from_series("penalty_weights", setting)
    given = np.array(list(setting.values()) if isinstance(setting, Mapping) else setting)
    if given.dtype.kind not in "fiub" or not (given >= 0).all():
        raise InputError("penalty_weights must be numbers from 0 (never penalised) to infinity (never in).")
    if not isinstance(setting, Mapping):
        return np.asarray(finder.per_feature(given), dtype=np.float64)
    weights = np.ones(len(encoder.names))
    for name, weight in setting.items():
        weights[finder.features(name)] = weight
    return weights


def check_one_per_feature(name: str, values: Any, n_features: int) -> None:
    """Raise an `InputError` unless the argument `name` has exactly one value for each feature."""
    if (shape := np.asarray(values, dtype=object).shape) != (n_features,):
        raise InputError(f"{name} needs a value for each of {n_features} features, not shape {shape}.")


def from_series(name: str, setting: Any) -> Any:
    """Convert a pandas series whose index names features to a mapping. Return anything else unchanged."""
    if not is_pandas_like_series(setting) or setting.index.dtype.kind in "iu":
        return setting
    if name == "feature_groups":
        return {group: list(part.index) for group, part in setting.groupby(setting.to_numpy())}
    return dict(setting.items())


class _Finder:
    """A finder looks up the encoded features that an argument refers to."""

    def __init__(self, encoder: Encoder, setting: str) -> None:
        self._encoder, self._setting = encoder, setting
        self._by_name: dict[str, list[int]] = {}

    def features(self, key: Any) -> list[int]:
        encoder = self._encoder
        if not self._by_name:
            self._by_name = {column: [] for column in encoder.columns}
            for j, (name, origin) in enumerate(zip(encoder.names, encoder.origins, strict=True)):
                self._by_name[name] = [j]
                if name != encoder.columns[origin]:
                    self._by_name[encoder.columns[origin]].append(j)
        if isinstance(key, Integral) and 0 <= int(key) < len(encoder.columns):
            key = encoder.columns[int(key)]
        if key not in self._by_name:
            raise InputError(
                f"{self._setting} names the unknown feature {key!r}.{nearest(key, self._by_name)}"
            )
        return self._by_name[key]

    def per_feature(self, values: Any) -> Any:
        columns = len(self._encoder.columns)
        if values.shape == (columns,):
            return values[self._encoder.origins]
        if values.shape != (len(self._encoder.names),):
            check_one_per_feature(self._setting, values, columns)
        return values
