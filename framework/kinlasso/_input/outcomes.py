"""Encoding of y as the numbers that a loss takes."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, first_few, nearest, quiet, warn
from kinlasso._input.cells import Cells, folded
from kinlasso._input.frames import Frame
from kinlasso._input.labels import Label, as_vector, factorise
from kinlasso._input.limits import check_limit
from kinlasso._input.numbers import as_numbers, refuse
from kinlasso._input.spelling import find_spelt
from kinlasso._input.survival import encode_survival
from kinlasso._input.suspects.cells import find_codes
from kinlasso._input.values import as_array, as_records, declared_order, marks_holes
from kinlasso._interfaces.traits import Outcome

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


def y_columns(y: Any, n_rows: int | None) -> Columns:
    """Return the columns of y by name, or by position if it has no names."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise InputError("y is a sparse matrix. Pass it as a dense array.")
    columns: dict[Any, Any]
    if (frame := Frame.of(y)) is not None:
        columns = {key: frame.values(j) for j, key in enumerate(frame.keys)}
    elif (array := as_array(y)).dtype.names:
        # As in scikit-survival, whose records put the event, a boolean, before the time.
        fields: list[str] = sorted(array.dtype.names, key=lambda field: array[field].dtype.kind == "b")
        columns = {field: array[field] for field in fields}
    else:
        columns = dict(enumerate(array.T if array.ndim == 2 else [array]))
    if len(columns) == 1 and (frame is not None or array.ndim == 2):
        message = "A column-vector y was passed when a 1d array was expected, and is taken as one."
        warn(DataConversionWarning(message), stacklevel=2)
    if not columns:
        raise InputError("y has no columns.")
    return {
        name: as_vector(column, "y", len(np.atleast_1d(column)) if n_rows is None else n_rows)
        for name, column in columns.items()
    }


def as_y(columns: Columns) -> Any:
    """Return a y that has these columns."""
    if len(columns) == 1 or list(columns) == list(range(len(columns))):
        return next(iter(columns.values())) if len(columns) == 1 else np.column_stack(list(columns.values()))
    return as_records(columns)


def is_table(values: Any) -> bool:
    """Tell whether this is a data frame or a series, in which an empty cell is not a mistake."""
    return marks_holes(values) or Frame.of(values) is not None


def looks_categorical(columns: Columns) -> bool:
    """Tell whether y evidently holds classes, because it has just two values or mostly words."""
    cells = Cells.of(np.concatenate([column.astype(object) for column in columns.values()]))
    if (2 * len(cells.strays) > cells.filled.sum() and not cells.are_numbers()) or len(cells.words) == 2:
        return True
    values, counts = np.unique(cells.numbers[~np.isnan(cells.numbers)], return_counts=True)
    return not len(cells.strays) and np.sum(~(find_codes(values, counts) & (values < 0))) == 2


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
    order = declared_order(y if (frame := Frame.of(y)) is None else frame.column(0))
    if declared := [k for k in find_spelt(order, classes) if k is not None]:
        return classes[declared[-1]]
    first, second = (bool(_NO_EVENT.fullmatch(folded(str(label)))) for label in classes)
    return classes[0 if second and not first else 1]


def are_proportions(y: Any) -> bool:
    """Tell whether a y for the family "binomial" is meant as proportions, rather than as labels."""
    with quiet(DataConversionWarning):
        columns = y_columns(y, None)
    numbers = Cells.of(np.concatenate([column.astype(object) for column in columns.values()])).numbers
    return bool(((numbers > 0) & (numbers < 1)).any()) or not looks_categorical(columns)


def refuse_missing(y: Floats) -> None:
    """Raise an `InputError` that names the first row of an encoded y with an outcome missing."""
    refuse(np.asarray(np.isnan(y).any(axis=(1, 2))), np.broadcast_to(np.nan, len(y)), "y contains NaN")


def refuse_one_class(classes: tuple[Label, ...]) -> None:
    if len(classes) < 2:
        raise InputError(f"y holds only one class, {classes[0]!r}, and a classifier needs two.")


def encode_y(columns: Columns, outcome: Outcome) -> tuple[tuple[Label, ...] | None, Floats]:
    """Return the classes, if the outcome has any, and y as rows × outcomes × the loss's columns.

    A class is encoded as its index, and what was not observed as NaN.
    """
    if outcome not in ("binary", "classes"):
        y = encode_numbers(columns, outcome)
        if outcome == "proportion" and not ((y > 0).any() and (y < 1).any()):
            raise InputError("A binomial model needs both successes and failures, but y lacks one of them.")
        return None, y
    values = np.column_stack(list(columns.values()))
    classes, codes = factorise(values.ravel())
    fractions = any(isinstance(label, float) for label in classes)
    if fractions and not any(isinstance(value, Decimal) for value in values.flat):
        shares = all(not isinstance(label, str) and 0 <= label <= 1 for label in classes)
        advice = USE_BINOMIAL if shares else "Use TransferRegressor."
        raise InputError(f"Unknown label type: y is continuous, not classes. {advice}")
    check_limit("levels", len(classes), "y")
    check_limit("class cells", len(classes) * len(codes), "y")
    return classes, np.where(codes < 0, np.nan, codes).reshape(*values.shape, 1)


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


def encode_numbers(columns: Columns, outcome: Outcome) -> Floats:
    """Return y as rows × outcomes × the loss's columns, with NaN for what was not observed."""
    if outcome == "survival":
        return encode_survival(columns)[:, None, :]
    titles = ["y" if len(columns) == 1 else f"y's column {name!r}" for name in columns]
    y = np.column_stack([as_numbers(*pair) for pair in zip(columns.values(), titles, strict=True)])
    for column, title in zip(y.T, titles, strict=True):
        if outcome == "count":
            refuse(column < 0, column, f"Counts cannot be negative, but in {title}")
        if outcome == "proportion":
            advice = (
                "Divide the successes by the trials, and give the trials as sample_weight."
                ' For numbered classes, use family="multinomial".'
            )
            refuse((column < 0) | (column > 1), column, f"Proportions go from 0 to 1, but in {title}", advice)
    return y[:, :, None]
