"""The mechanism interface: how what was learnt elsewhere changes a task's problem."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from kinlasso._data.arrays import Floats
from kinlasso._interfaces.hyperparameters import Params, Range
from kinlasso._interfaces.problem import Problem


@dataclass(frozen=True, eq=False)
class Knowledge:
    """What was learnt elsewhere, on standardised features. A strategy fills in what it has."""

    pooled: Floats | None = None
    """u, the pooled stage's coefficients: outputs × features."""
    coef: Floats | None = None
    """W, every task's coefficients: tasks × outputs × features."""
    links: Floats | None = None
    """B: groups × giver × receiver."""


class Mechanism(ABC):
    """Maps a problem to another. Mechanisms compose, so each adds to what the problem already has."""

    hyperparameters: ClassVar[Mapping[str, Range]] = {}
    neutral: ClassVar[Params] = {}
    """Values of the hyperparameters, if there are any, at which it changes nothing."""

    @abstractmethod
    def apply(self, problem: Problem, known: Knowledge, params: Params) -> Problem:
        """The changed problem, made with `problem.changed(...)`. The arguments stay as they are."""
