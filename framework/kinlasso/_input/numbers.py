"""A column as numbers, and the error that names its first wrong row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._input.cells import Cells


def as_numbers(values: NDArray[Any], name: str) -> Floats:
    """Return a column as float64, with NaN where it is empty."""
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported, but {name} is complex.")
    if values.dtype.kind in "fiub":
        numbers = values.astype(np.float64)
    else:
        cells = Cells.of(values.tolist())
        if values.dtype.kind == "M" or cells.are_dates():
            raise InputError(
                f"{name} must hold numbers, but holds dates. Subtract the date from which time counts, such"
                " as that of diagnosis: a duration is read in days."
            )
        if len(cells.strays):
            row = cells.strays[0]
            raise InputError(
                f"{name} must hold numbers, but row {row} (counting from 0) has {values[row]!r}."
            )
        numbers = cells.numbers
    refuse(np.isinf(numbers), numbers, f"{name} contains infinity")
    return numbers


def refuse(wrong: NDArray[np.bool_], values: NDArray[Any], fault: str, advice: str = "") -> None:
    """Raise an error that names the first wrong row, if there is one."""
    if wrong.any():
        row = int(np.argmax(wrong))
        raise InputError(f"{fault}: row {row} (counting from 0) has {values[row]:g}. {advice}".rstrip())
