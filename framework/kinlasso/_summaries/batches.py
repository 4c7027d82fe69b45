"""A table that is read a batch at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeVar

from kinlasso._data.arrays import Ints
from kinlasso._input.labels import Label
from kinlasso._input.task_order import Declared

FIRST_ROWS = 10_000
"""This many rows show which columns are identifiers."""
_T = TypeVar("_T")
Coded = tuple[tuple[Label, ...], Ints]
"""Distinct labels, and each row's index among them, or −1 if it has none."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of the table, as `fit` takes them."""

    name: str
    X: Any
    y: Any
    task: Coded | None = None
    groups: Coded | None = None
    sample_weight: Any = None
    offset: Any = None


class Partitions(Protocol):
    outcome_names: tuple[str, ...]
    task_order: Declared

    def first_rows(self) -> Batch:
        """Return up to `FIRST_ROWS` rows, from as many batches as that takes."""

    def reduce(
        self, about: str, of_batch: Callable[[Batch], _T | None], add: Callable[[_T, _T], _T]
    ) -> _T | None:
        """Apply a function to each batch, and add up the results that are not None."""

    def labels(self, tasks: tuple[Label, ...]) -> Sequence[Label]:
        """Return the tasks' final labels, which can depend on all of them."""


def sum_of(add: Callable[[_T, _T], _T], results: Iterable[_T | None]) -> _T | None:
    """Add up the results that are not None, as they arrive."""
    found = (result for result in results if result is not None)
    return None if (first := next(found, None)) is None else reduce(add, found, first)
