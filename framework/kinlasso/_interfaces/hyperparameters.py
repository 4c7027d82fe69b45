"""How a plugin declares what may be tuned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from kinlasso._errors import InputError


@dataclass(frozen=True)
class Range:
    """The values at which tuners may try a hyperparameter.

    Parameters
    ----------
    grid : tuple of float
        The values that the grid tuner tries.
    low, high : float, optional
        The interval that samplers and optimisers search. They also try the grid's values outside it, such as
        0 or infinity. Without an interval, they try only the grid's values.
    log : bool
        Whether the interval is searched on a logarithmic scale.

    Examples
    --------
    >>> from kinlasso.plugin import Range
    >>> span = Range((0, 0.1, 1), low=0.01, high=10, log=True)
    >>> span.isolated
    (0,)
    >>> span.discrete()
    Range(grid=(0, 0.1, 1), low=None, high=None, log=False)
    """

    grid: tuple[float, ...]
    low: float | None = None
    high: float | None = None
    log: bool = False

    @property
    def isolated(self) -> tuple[float, ...]:
        """The grid's values that lie outside the interval, or all of them if there is no interval."""
        if self.low is None or self.high is None:
            return self.grid
        return tuple(value for value in self.grid if not self.low <= value <= self.high)

    def discrete(self) -> Self:
        """Drop the interval, so that every tuner tries only the grid's values."""
        return type(self)(self.grid)


Params: TypeAlias = Mapping[str, float]
"""A mapping from each hyperparameter's name to its value."""

Space: TypeAlias = Mapping[str, Range | float]
"""A mapping from each hyperparameter's name to the `Range` to search, or to its fixed value."""


def check_ranges(owner: str, ranges: Mapping[str, Any], *others: type) -> None:
    """Raise an `InputError` unless all of a plugin's hyperparameters have a `Range`, or one of `others`."""
    if not isinstance(ranges, Mapping):
        raise InputError(f"The hyperparameters of {owner} must map each name to a Range, not be {ranges!r}.")
    for name, span in ranges.items():
        if not isinstance(span, (Range, *others)):
            hint = f"Range({tuple(span)})" if isinstance(span, list | tuple) else "Range((0, 0.5, 1))"
            raise InputError(f"{owner} gives {name} the values {span!r}. Write a Range, such as {hint}.")
