"""Encoding of y as the numbers that a loss takes."""

import warnings
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._input.cells import Cells
from kinlasso._input.frames import Frame
from kinlasso._input.labels import Label, as_vector, factorise
from kinlasso._input.limits import check_limit
from kinlasso._interfaces.traits import Outcome

Columns = dict[Label, NDArray[Any]]


def y_columns(y: Any, n_rows: int) -> Columns:
    """Return the columns of y by name, or by position if it has no names."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise InputError("y is a sparse matrix. Pass it as a dense array.")
    columns: dict[Any, Any]
    if (frame := Frame.of(y)) is not None:
        names = frame.columns if frame.named else range(len(frame.columns))
        columns = {name: frame.series(j).to_native() for j, name in enumerate(names)}
    elif is_table(y):
        columns = {0: y}
    elif (array := np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)).dtype.names:
        # As in scikit-survival, whose records put the event, a boolean, before the time.
        fields: list[str] = sorted(array.dtype.names, key=lambda field: array[field].dtype.kind == "b")
        columns = {field: array[field] for field in fields}
    else:
        columns = dict(enumerate(array.T if array.ndim == 2 else [array]))
    if len(columns) == 1 and np.asarray(y).ndim == 2:
        message = "A column-vector y was passed when a 1d array was expected, and is taken as one."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    if not columns:
        raise InputError("y has no columns.")
    return {name: as_vector(column, "y", n_rows) for name, column in columns.items()}


def is_table(values: Any) -> bool:
    """Tell whether this is a data frame or a series, in which an empty cell is not a mistake."""
    return isinstance(nw.from_native(values, allow_series=True, pass_through=True), nw.DataFrame | nw.Series)


def looks_categorical(columns: Columns) -> bool:
    """Tell whether y evidently holds classes, because it has just two values or mostly words."""
    cells = Cells.of(np.concatenate([column.astype(object) for column in columns.values()]))
    return len(cells.words) == 2 or 2 * len(cells.strays) > cells.filled.sum()


def as_numbers(values: NDArray[Any], name: str) -> Floats:
    """Return a column as float64, with NaN where it is empty."""
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported, but {name} is complex.")
    if values.dtype.kind in "fiub":
        numbers = values.astype(np.float64)
    else:
        cells = Cells.of(values.tolist())
        if len(cells.strays):
            row = cells.strays[0]
            raise InputError(
                f"{name} must hold numbers, but row {row} (counting from 0) has {values[row]!r}."
            )
        numbers = cells.numbers
    refuse(np.isinf(numbers), numbers, f"{name} contains infinity")
    return numbers


def refuse(wrong: NDArray[np.bool_], values: NDArray[Any], fault: str) -> None:
    """Raise an error that names the first wrong row, if there is one."""
    if wrong.any():
        row = int(np.argmax(wrong))
        raise InputError(f"{fault}: row {row} (counting from 0) has {values[row]:g}.")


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
        return None, encode_numbers(columns, outcome)
    values = np.column_stack(list(columns.values()))
    classes, codes = factorise(values.ravel())
    if any(isinstance(label, float) for label in classes):
        raise InputError("Unknown label type: y is continuous, not classes. Use TransferRegressor.")
    check_limit("levels", len(classes), "y")
    return classes, np.where(codes < 0, np.nan, codes).reshape(*values.shape, 1)


def encode_numbers(columns: Columns, outcome: Outcome) -> Floats:
    """Return y as rows × outcomes × the loss's columns, with NaN for what was not observed."""
    titles = ["y" if len(columns) == 1 else f"y's column {name!r}" for name in columns]
    y = np.column_stack([as_numbers(*pair) for pair in zip(columns.values(), titles, strict=True)])
    if outcome == "survival":
        if y.shape[1] != 2:
            raise InputError(f"A survival model needs y as two columns, time and event, not {y.shape[1]}.")
        time, event = y.T
        refuse(
            ~np.isin(event, (0, 1)) & ~np.isnan(event), event, "The event, y's second column, must be 0 or 1"
        )
        refuse(time < 0, time, "A time cannot be negative")
        if not (event == 1).any():
            raise InputError("A survival model needs at least one event, but every row is censored.")
        return y[:, None, :]
    if outcome == "count":
        for column, title in zip(y.T, titles, strict=True):
            refuse(column < 0, column, f"Counts cannot be negative, but in {title}")
    return y[:, :, None]
