"""A y of labels, as the indices of its classes."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, first_few, nearest
from kinlasso._input.cells import folded
from kinlasso._input.frames import Frame
from kinlasso._input.labels import Label, factorise
from kinlasso._input.limits import check_limit
from kinlasso._input.spelling import find_spelt
from kinlasso._input.values import declared_order
from kinlasso._interfaces.family import Family

Columns = dict[Label, NDArray[Any]]

USE_BINOMIAL = (
    'For successes out of trials, use TransferRegressor with family="binomial": y is the proportion of'
    " successes, and sample_weight the number of trials."
)
_COUNTS = re.compile(r"(n_?)?(success(es)?|failures|wins|losses|trials|cases|controls)", re.IGNORECASE)
_NO_EVENT = re.compile(
    r"controls?|ctrl|healthy|normal|benign|alive|living|surviv(ed|or)|negative|none|(no|not|non)([ _-].*)?"
)
"""A class with such a name is what the other is compared with."""


def learn_classes(family: Family, columns: Columns, y: Any) -> tuple[tuple[Label, ...], Floats]:
    """Return the classes in the family's order, and their indices as rows × outcomes × 1, or NaN if empty."""
    values = np.column_stack(list(columns.values()))
    classes, codes = factorise(values.ravel())
    fractions = any(isinstance(label, float) for label in classes)
    if fractions and not any(isinstance(value, Decimal) for value in values.flat):
        shares = all(not isinstance(label, str) and 0 <= label <= 1 for label in classes)
        advice = USE_BINOMIAL if shares else "Use TransferRegressor."
        raise InputError(f"Unknown label type: y is continuous, not classes. {advice}")
    check_limit("levels", len(classes), "y")
    check_limit("class cells", len(classes) * len(codes), "y")
    order = family.order_classes(classes, _declared(y, classes))
    places = np.r_[np.argsort(order), np.nan]
    return tuple(classes[k] for k in order), places[codes].reshape(*values.shape, 1)


def find_classes(columns: Columns, classes: Sequence[Label]) -> Floats:
    """Return the indices of new rows' labels among a model's classes, as rows × outcomes × 1."""
    encoded = []
    for labels, codes in map(factorise, columns.values()):
        if None in (found := find_spelt(labels, classes)):
            new = labels[found.index(None)]
            raise InputError(
                f"y holds the class {new!r}, but the model has only {first_few(map(repr, classes))}."
                f"{nearest(new, classes)} Give those rows one of the model's classes, or leave them out."
            )
        encoded.append(np.array([*found, np.nan], dtype=np.float64)[codes])
    return np.column_stack(encoded)[:, :, None]


def event_class(classes: tuple[Label, ...], y: Any, event_value: Any) -> Label | None:
    """Choose the class that outputs describe, of two: by `event_value`, a declared order, or its name."""
    if event_value is not None:
        if len(classes) > 2:
            raise InputError(f"event_value chooses one of two classes, but y has {len(classes):,}.")
        if (k := find_spelt([event_value], classes)[0]) is None and len(classes) == 2:
            raise InputError(
                f"event_value is {event_value!r}, but y has {first_few(map(repr, classes))}."
                f"{nearest(event_value, classes)}"
            )
        return None if k is None else classes[k]
    if len(classes) != 2:
        return None
    if declared := _declared(y, classes):
        return classes[declared[-1]]
    first, second = (bool(_NO_EVENT.fullmatch(folded(str(label)))) for label in classes)
    return classes[0 if second and not first else 1]


def refuse_one_class(classes: tuple[Label, ...]) -> None:
    if len(classes) < 2:
        raise InputError(f"y holds only one class, {classes[0]!r}, and a classifier needs two.")


def refuse_counts(columns: Columns, classes: tuple[Label, ...], y: Floats) -> None:
    """Refuse two columns of classes that may be R's successes and failures, or successes and trials."""
    if len(columns) != 2 or len(classes) <= 2 or not all(isinstance(k, int) and k >= 0 for k in classes):
        return
    pairs = np.array(classes)[y[~np.isnan(y).any(axis=(1, 2)), :, 0].astype(np.intp)]
    totals = np.unique(pairs.sum(axis=1))
    if len(totals) == 1 and len(np.unique(pairs[:, 0])) > 2:
        raise InputError(
            f"y's two columns add up to {totals[0]} in every row, so they are counts, not classes."
            f" {USE_BINOMIAL}"
        )
    named = any(_COUNTS.fullmatch(str(name)) for name in columns)
    if named or len(classes) > 5 or (len(pairs) and (pairs[:, 0] <= pairs[:, 1]).all()):
        raise InputError(
            f"y's two columns look like counts. {USE_BINOMIAL} For two tasks with a class for each number,"
            " name 'y' in as_is."
        )


def _declared(y: Any, classes: Sequence[Label]) -> list[int]:
    """Return the indices of the classes in the order that y's type declares, if it declares any."""
    order = declared_order(y if (frame := Frame.of(y)) is None else frame.column(0))
    return list(dict.fromkeys(k for k in find_spelt(order, classes) if k is not None))
