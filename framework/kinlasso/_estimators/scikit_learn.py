"""What scikit-learn's searches and selectors need of an estimator, beyond `fit` and `predict`."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._input.feature_groups import from_series
from kinlasso._input.frames import default_names

_MAPPINGS = "params", "penalty_weights", "class_weight"


def with_entries(current: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes for `set_params`, with each one like `params__kappa` folded into a new mapping."""
    whole = {key: value for key, value in changes.items() if "__" not in key}
    for key, value in changes.items():
        name, _, entry = key.partition("__")
        if key in whole:
            continue
        before = whole.get(name, current.get(name))
        if name not in current or hasattr(before, "set_params"):
            whole[key] = value
            continue
        if name not in _MAPPINGS:
            raise InputError(
                f"{key} cannot be set on its own. Set {name} whole or, for a hyperparameter, params__{entry}."
            )
        before = {} if before is None else from_series(name, before)
        if not isinstance(before, Mapping):
            raise InputError(f"To set {key}, {name} must be a mapping or None, not {before!r}.")
        whole[name] = {k: v for k, v in before.items() if str(k) != entry} | {entry: value}
    return whole


def column_importances(fitted: Any) -> Floats:
    """Return for each column of X the sum of |coefficient| over its features, the tasks and the classes.

    A pair counts for both its columns. The task's column gets just more than the largest, so that a selector
    keeps it. Infinity would spoil the selectors' default threshold, which is the mean.
    """
    schema, by_feature = fitted._model.schema, abs(fitted._model.coef).sum(axis=(0, 1))
    sizes = np.bincount(schema.origins, by_feature, len(schema.columns))
    sizes += np.bincount(schema.partners, by_feature * (schema.partners != schema.origins), len(sizes))
    if fitted.task_column is None:
        return np.asarray(sizes, np.float64)
    return np.insert(sizes, _task_position(fitted), (1 + 1e-9) * sizes.max() or 1.0)


def _task_position(fitted: Any) -> int:
    if fitted._task_position is not None:
        return int(fitted._task_position)
    schema, key, width = fitted._model.schema, fitted.task_column, fitted.n_features_in_
    names = fitted._columns or getattr(fitted, "feature_names_in_", ())
    if len(names) == width:
        features = schema.columns if schema.named else np.arange(width - 1).astype(str)
        return int(np.isin(names, features).argmin())
    return default_names(width).index(key) if isinstance(key, str) else int(range(width)[key])


class Coefficients:
    """The attribute `coef_`, for which scikit-learn's selectors get `feature_importances_` where they must.

    `SelectFromModel` and `RFE` prefer `coef_`, and take its second axis as the columns of X. A task's column,
    terms and classes each break that, and a selector then fails or keeps the wrong columns in silence. An
    estimator has no way to tell them so, and hence this looks at who is asking.
    """

    def __get__(self, fitted: Any, owner: type | None = None) -> Any:
        if fitted is None:
            return self
        if "coef_" not in vars(fitted):
            raise AttributeError(f"{type(fitted).__name__!r} object has no attribute 'coef_'")
        coef = vars(fitted)["coef_"]
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("sklearn.feature_selection."):
            return coef
        schema = fitted._model.schema
        aligned = coef.ndim == 2 and fitted.task_column is None and schema.names == schema.columns
        return coef if aligned else column_importances(fitted)

    def __set__(self, fitted: Any, coef: Floats) -> None:
        vars(fitted)["coef_"] = coef
