"""A column of the user's table, as a family sees it while it reads y."""

from abc import ABC, abstractmethod

from kinlasso._data.arrays import Bools, Floats
from kinlasso._errors import InputError, first_few


class OutcomeColumn(ABC):
    """A column of y, or a feature that may belong to y, from any kind of table or array.

    Attributes
    ----------
    name : str or int
        Its name or, if it has none, its position.
    title : str
        What a message calls it, such as "y's column 'cost'".
    """

    name: str | int | float
    title: str

    @abstractmethod
    def numbers(self) -> Floats:
        """Read the column as numbers, and raise an `InputError` that names the first row without one.

        Returns
        -------
        ndarray of shape (n_rows,)
            The numbers, with NaN where a cell is empty. Durations are in days.
        """

    @property
    @abstractmethod
    def is_text(self) -> bool:
        """Whether some cell holds something other than a number."""

    @property
    @abstractmethod
    def words(self) -> list[str]:
        """The distinct values of the cells that are not empty, as sorted text."""

    @property
    def listed(self) -> str:
        """The first few `words`, for a message."""
        return first_few(map(repr, self.words) if self.is_text else self.words)

    @property
    @abstractmethod
    def filled(self) -> Bools:
        """Which cells are not empty."""

    @abstractmethod
    def matches(self, label: str) -> Bools:
        """Find a value, in any spelling.

        Parameters
        ----------
        label : str
            The value, as text.

        Returns
        -------
        ndarray of shape (n_rows,)
            Which cells hold it.
        """

    def refuse(self, wrong: Bools, fault: str, advice: str = "") -> None:
        """Raise an `InputError` that names the first wrong row and its number, if there is one.

        Parameters
        ----------
        wrong : ndarray of shape (n_rows,)
            Which rows are wrong.
        fault : str
            The start of the message, such as "A time cannot be negative".
        advice : str, optional
            A sentence for its end.
        """
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"{fault}: row {row} (counting from 0) has {self.numbers()[row]:g}. {advice}".rstrip()
            )
