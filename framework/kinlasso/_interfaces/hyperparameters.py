"""How a plugin declares what may be tuned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias


@dataclass(frozen=True)
class Range:
    """Where to look for a hyperparameter.

    The grid tuner tries `grid`. Samplers and optimisers draw from `low` to `high`, on a log scale if
    `log`, and also try the grid's values outside that interval, such as 0 or infinity. Without an
    interval, the grid's values are the only ones.
    """

    grid: tuple[float, ...]
    low: float | None = None
    high: float | None = None
    log: bool = False

    @property
    def isolated(self) -> tuple[float, ...]:
        """The values that the interval does not reach."""
        if self.low is None or self.high is None:
            return self.grid
        return tuple(value for value in self.grid if not self.low <= value <= self.high)

    def discrete(self) -> Self:
        """The grid alone."""
        return type(self)(self.grid)


Params: TypeAlias = Mapping[str, float]
"""A value for each hyperparameter, by name."""

Space: TypeAlias = Mapping[str, Range | float]
"""For each hyperparameter, where to search or the value at which it is fixed."""
