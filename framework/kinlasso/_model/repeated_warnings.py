"""The warnings of many fits to parts of the same data, each kind told once."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from kinlasso._errors import Recorded, recorded, warn


class RepeatedWarnings:
    """Holds back warnings. Those that come from the same line of code are of one kind."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[str, int], list[tuple[str | None, Warning]]] = defaultdict(list)

    @contextmanager
    def of(self, strategy: str | None) -> Iterator[list[Recorded]]:
        """Collect the warnings of one strategy's fit to one fold or, for None, those about all rows."""
        with recorded() as caught:
            yield caught
        for one in caught:
            self._kinds[one.origin].append((strategy, one.message))
            if strategy is None:
                warn(one.message, stacklevel=4)

    def warn(self, doing: str = "comparing") -> None:
        """Issue the first warning of each kind that only the folds gave, with the strategies that gave it."""
        for found in self._kinds.values():
            strategies, first = dict.fromkeys(strategy for strategy, _ in found), found[0][1]
            if None not in strategies:
                kind = next(k for k in type(first).__mro__ if "__str__" not in vars(k))
                where = ", ".join(map(repr, strategies))
                warn(kind(f"While {doing} {where}, on a part of the rows: {first}"), stacklevel=3)
