"""The input columns behind a job's features, for a strategy that chooses terms."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from kinlasso._data.arrays import Floats, Ints
from kinlasso._interfaces.term import Basis, Column


class Inputs(ABC):
    """The user's columns in each observation of `job.data`, from which `Job.widened` makes more features.

    Attributes
    ----------
    names : tuple of str
        The names of the columns, to which `job.columns` points.
    open : array of int
        The columns whose terms the user has left open.
    most : {"curves", "pairs"} or None
        The most that the user wants tried, if `terms` says so.
    """

    names: tuple[str, ...]
    open: Ints
    most: str | None

    @abstractmethod
    def column(self, place: int) -> Column:
        """Return one column in the user's units, with NaN where a cell is empty."""

    @abstractmethod
    def features(self, bases: Sequence[Basis]) -> Floats:
        """Evaluate forms as a model would, with empty cells filled, as observations × features."""
