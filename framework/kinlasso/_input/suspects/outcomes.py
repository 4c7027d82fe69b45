"""The rules about suspect data, for y."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._data.arrays import Ints
from kinlasso._input.cells import Cells
from kinlasso._input.labels import Label
from kinlasso._input.spelling import respelt
from kinlasso._input.suspects.findings import Findings
from kinlasso._input.suspects.screening import AsIs
from kinlasso._interfaces.traits import Outcome


def screen_outcomes(
    y: Any,
    columns: dict[Label, NDArray[Any]],
    outcome: Outcome,
    as_is: AsIs,
    task: Ints,
    *,
    least_squares: bool,
) -> dict[Label, NDArray[Any]]:
    """Return the `columns` of y with their codes emptied, and each class spelt in one way.

    A slip in y is refused under least squares, where it would decide the fit. Other losses expect far values.
    """
    findings, screened = Findings(len(columns)), dict(columns)
    classes = outcome in ("binary", "classes")
    for key, values in columns.items():
        name = str((getattr(y, "name", None) or "y") if list(columns) == [0] else key)
        if name in as_is or "y" in as_is or values.dtype.kind in "bcM":
            continue
        if values.dtype.kind in "fiu":
            numbers = values.astype(np.float64)
        elif len((cells := Cells.of(values.tolist())).strays):
            screened[key] = respelt(values, name) if classes else values
            continue
        else:
            numbers = cells.numbers
        # A class may well be numbered 99.
        codes, _ = findings.add_cells(
            name, np.where(numbers >= 99, np.nan, numbers) if classes else numbers, task
        )
        if codes:
            screened[key] = values.astype(values.dtype if values.dtype.kind == "f" else object)
            screened[key][np.isin(numbers, codes)] = None
    if least_squares and outcome == "real":
        findings.refuse_slips()
    findings.tell(slips=False)
    return screened
