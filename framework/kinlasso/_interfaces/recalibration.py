"""The facet of a family that adapts one task's linear predictor to new rows."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from kinlasso._data.arrays import Floats
from kinlasso._interfaces.measures import HeldOut


class Update(NamedTuple):
    """A task's linear predictor η, without its offset, is to become shift + slope·η.

    Attributes
    ----------
    shift : ndarray of shape (n_outputs,)
        The shift of each output.
    slope : float
        The slope.
    lacking : str
        What the rows lack, so that the shift is a rough guess, as in "have no event". It is usually empty.
    baseline : ndarray or None
        The task's new entry of `HeldOut.baselines`, if it has one. This absorbs the shift.
    own_baseline : bool
        Whether that baseline was estimated anew, rather than shifted.
    """

    shift: Floats
    slope: float
    lacking: str = ""
    baseline: Floats | None = None
    own_baseline: bool = False


Recalibrator: TypeAlias = Callable[[HeldOut, float | None], Update]
"""A function that finds the `Update` for one task's rows.

Its second argument is the number of independent rows that these are worth, if groups or sampling weights
make that fewer than there are, and otherwise None.
"""
