"""The user's bounds on coefficients: in the units of the fit, and as a last check of the model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._input.feature_groups import features_named
from kinlasso._input.schema import Schema
from kinlasso._input.training import TrainingSet


def bound_features(setting: Any, schema: Schema) -> Floats:
    """Return the lower and the upper bound of each encoded feature, from one pair or a mapping to pairs."""
    bounds = np.array([[-np.inf], [np.inf]]).repeat(len(schema.names), axis=1)
    for key, pair in setting.items() if isinstance(setting, Mapping) else [(None, setting)]:
        where = "" if key is None else f" for {key!r}"
        try:
            low, high = (
                float(end if given is None else given)
                for given, end in zip(pair, ("-inf", "inf"), strict=True)
            )
        except (TypeError, ValueError):
            raise InputError(
                f"bounds needs a pair (low, high){where}, such as (0, None), not {pair!r}."
            ) from None
        if not low <= 0 <= high:
            raise InputError(f"bounds must allow a coefficient of 0, but are {low:g} to {high:g}{where}.")
        bounds[:, slice(None) if key is None else features_named(key, schema, "bounds")] = [[low], [high]]
    shaped = np.isfinite(bounds).any(axis=0) & schema.is_shaped
    if shaped.any():
        raise InputError(
            f"{schema.names[shaped.argmax()]!r} is part of a curve or a pair, so it takes no bounds."
        )
    return bounds


def in_fit_units(bounds: Floats, training: TrainingSet) -> Floats:
    """Convert bounds to standardised columns and each task's scaled y, as 2 × tasks × columns."""
    source, factor = training.standardized.source, training.standardized.factor
    if training.data.n_outputs > 1:
        raise InputError("bounds need one coefficient for each feature, so at most two classes.")
    copied = (np.bincount(source, minlength=len(factor)) > 1) & np.isfinite(bounds).any(axis=0)
    if copied.any():
        name = training.schema.names[copied.argmax()]
        raise InputError(f"{name!r} is in several groups, so it cannot have bounds.")
    columns = bounds[:, source] / np.where(factor > 0, factor, 1)[source]
    return np.asarray(columns[:, None] / training.task_scale[:, None])


def within(bounds: Floats, coef: Floats, names: tuple[str, ...], strategy: str) -> Floats:
    """Return coefficients without the rounding that took them past a bound. Anything more is an error."""
    clipped = coef.clip(*bounds)
    outside = (abs(coef - clipped) > 1e-9 * abs(coef).max(initial=0)).any(axis=(0, 1))
    if outside.any():
        raise InputError(
            f"The strategy {strategy!r} with these settings does not keep {names[outside.argmax()]!r} within"
            " its bounds. 'auto' without max_features does, as do the two-stage strategies."
        )
    return np.asarray(clipped)
