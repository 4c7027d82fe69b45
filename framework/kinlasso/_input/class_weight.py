"""The classifier's `class_weight`, as a factor of each observation's weight."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, first_few
from kinlasso._input.labels import Label, places
from kinlasso._input.observations import Observations


def weigh_classes(seen: Observations, class_weight: Any) -> Observations:
    """Multiply the weights by their classes' factors, and keep their total.

    The total is the sample size behind noise levels and posteriors, and to stress a class adds no rows.
    """
    if class_weight is None:
        return seen
    assert seen.classes is not None
    own = seen.y[:, 0].astype(np.intp)
    if isinstance(class_weight, Mapping):
        factors = _factors(class_weight, seen.classes)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        factors = 1 / np.bincount(own, seen.weight)
    else:
        raise InputError(
            f"class_weight must be 'balanced' or a mapping from class to weight, not {class_weight!r}."
        )
    weight = seen.weight * (factors / factors.max())[own]
    return replace(seen, weight=weight * (seen.weight.sum() / weight.sum()))


def _factors(given: Mapping[Any, Any], classes: tuple[Label, ...]) -> Floats:
    factors, found = np.ones(len(classes)), places(given, classes)
    for place, (label, factor) in zip(found, given.items(), strict=True):
        if not (isinstance(factor, Real) and 0 < float(factor) < math.inf):
            raise InputError(
                f"class_weight must be a positive number for the class {label!r}, not {factor!r}."
                " To leave a class out, give its rows a sample_weight of 0."
            )
        if place is not None:
            factors[place] = factor
        elif len(set(found) - {None}) < len(classes):  # If all are named, these rows merely lack a class.
            raise InputError(
                f"class_weight names the class {label!r}, but y has {first_few(map(repr, classes))}."
            )
    return factors
