"""The rules about suspect data, for y."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._input.cells import Cells
from kinlasso._input.labels import Label
from kinlasso._input.spelling import respelt
from kinlasso._input.suspects.cells import find_codes
from kinlasso._input.suspects.codes_and_slips import CodesAndSlips
from kinlasso._input.suspects.screening import AsIs
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.traits import traits


def screen_y(
    family: Family,
    y: Any,
    columns: dict[Label, NDArray[Any]],
    as_is: AsIs,
    task: Ints | None = None,
    usual: tuple[float, float] | None = None,
) -> dict[Label, NDArray[Any]]:
    """Return the `columns` of y with their codes emptied, and each class spelt in one way.

    A slip in y is refused under least squares, where it would decide the fit. Other losses expect far values.
    For new rows, which may be too few to tell by themselves, `usual` is the range of the training y.
    """
    suspects, screened = CodesAndSlips(len(columns)), dict(columns)
    for key, values in columns.items():
        name = str((getattr(y, "name", None) or "y") if list(columns) == [0] else key)
        if name in as_is or "y" in as_is or values.dtype.kind in "bcM":
            continue
        if values.dtype.kind in "fiu":
            numbers = values.astype(np.float64)
        elif len((text := Cells.of(values.tolist())).strays):
            screened[key] = respelt(values, name) if family.has_classes else values
            continue
        else:
            numbers = text.numbers
        # A class may be numbered 99.
        cells = np.where(numbers >= 99, np.nan, numbers) if family.has_classes else numbers
        codes, _ = suspects.add_cells(
            name, cells, np.zeros(len(cells), np.intp) if task is None else task, units_from=2
        )
        if usual is not None:
            codes += suspects.add_new_cells(name, np.where(np.isin(cells, codes), np.nan, cells), *usual)
        if family.is_censored and np.isin(cells, [code for code in codes if code > 0]).mean() > 0.2:
            raise InputError(
                f"Many rows have {max(codes):g} in {name!r}. If it means that the event never came, give the"
                " time at which they were last seen. If it means unknown, empty those cells. If it is a time,"
                " name the outcome in as_is."
            )
        if codes:
            screened[key] = values.astype(values.dtype if values.dtype.kind == "f" else object)
            screened[key][np.isin(numbers, codes)] = None
    if traits(family.loss).least_squares:
        suspects.refuse_slips()
    suspects.tell(slips=False)
    return screened


def refuse_codes(arguments: dict[str, Floats | None], as_is: AsIs) -> None:
    """Refuse a code for a missing value among the weights or the offsets, which nothing can fill in."""
    for name, given in arguments.items():
        if given is not None and name not in as_is:
            values, counts = np.unique(given, return_counts=True)
            if len(codes := values[find_codes(values, counts)]):
                raise InputError(
                    f"{name} holds {codes[0]:g}, which looks like a code for a missing value. Leave out those"
                    f" rows or, if it is meant, name {name!r} in as_is."
                )
