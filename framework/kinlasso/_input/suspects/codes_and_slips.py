"""The codes for a missing value and the slips of the finger that were found in a table."""

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, counted, first_few, quoted, warn_about_data
from kinlasso._input.suspects.cells import (
    could_be_code,
    find_codes,
    find_doubtful_codes,
    find_slips,
    implausible,
)

Values = tuple[float, ...]


class CodesAndSlips:
    """Finds the codes and the slips of one column after another, and reports them all at the end."""

    def __init__(self, n_columns: int) -> None:
        self._n_columns = n_columns
        self._codes: list[str] = []
        self._slips: dict[str, Values] = {}
        self._doubtful: dict[str, float] = {}

    def add(self, name: str, values: Floats, counts: Ints) -> tuple[Values, Values]:
        """Return the codes and the slips of a column, given its distinct values and their counts."""
        coded = find_codes(values, counts, self._n_columns)
        self._note_codes(name, values[coded], counts[coded])
        rest, counts = values[~coded], counts[~coded]
        for code in rest[find_doubtful_codes(rest, counts)]:
            self._doubtful[f"{code:g} in {quoted(name)}"] = code
        slips = rest[find_slips(rest, counts, self._n_columns)] if len(rest) else rest
        self._slips[name] = tuple(slips.tolist())
        return tuple(values[coded].tolist()), self._slips[name]

    def add_cells(self, name: str, cells: Floats, task: Ints, units_from: int = 4) -> tuple[Values, Values]:
        """Do as `add` does, given each cell and its task.

        If far values fill a task, and are at least `units_from`, they show its units and are no slips.
        """
        codes, slips = self.add(name, *np.unique(cells[np.isfinite(cells)], return_counts=True))
        far, sizes = (np.bincount(task, mask) for mask in (np.isin(cells, slips), abs(cells) > 0))
        if ((far >= units_from) & (2 * far > sizes)).any():
            self._slips[name] = ()
        return codes, self._slips[name]

    def add_new_cells(self, name: str, cells: Floats, low: float, high: float) -> Values:
        """Return the codes among new cells, however few, and note their slips. Their usual range is given."""
        values, counts = np.unique(cells[implausible(cells, low, high)], return_counts=True)
        coded = could_be_code(values)
        self._note_codes(name, values[coded], counts[coded])
        self._slips[name] = self._slips.get(name) or tuple(values[~coded].tolist())
        return tuple(values[coded].tolist())

    def refuse_slips(self) -> None:
        """Refuse an outcome with slips. Unlike a feature's cell, it cannot be filled in."""
        if slips := self._listed_slips():
            raise InputError(
                f"The outcome has values so far from all others that they would decide a least-squares fit:"
                f" {slips}. Correct or empty them, or choose a family that expects them, such as 'huber' or"
                " 'gamma'. If they are meant, name the outcome in as_is."
            )

    def tell(self, slips: bool = True) -> None:
        way_out = "as_is keeps a column."
        if self._codes:
            warn_about_data(
                f"Took as empty these codes for a missing value: {first_few(self._codes)}. {way_out}"
            )
        if slips and (listed := self._listed_slips()):
            warn_about_data(f"Took as empty these cells, which are far from all others: {listed}. {way_out}")
        if self._doubtful:
            flags = " ".join(f"--na {code:g}" for code in dict.fromkeys(self._doubtful.values()))
            warn_about_data(
                f"Took these as numbers: {first_few(self._doubtful)}. If they are codes for a missing value,"
                f" empty those cells, or on the command line give {flags}."
            )

    def _note_codes(self, name: str, codes: Floats, counts: Ints) -> None:
        for code, count in zip(codes, counts, strict=True):
            self._codes.append(f"{code:.10g} in {quoted(name)} ({counted(count, 'cell')})")

    def _listed_slips(self) -> str:
        return first_few(f"{value:g} in {quoted(name)}" for name, own in self._slips.items() for value in own)
