"""Candidates, folds, and the criterion interface: how good a candidate is."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.evaluation import linear_predictors, task_losses
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.problem import Path, Problem
from kinlasso._interfaces.setup import Setup


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate(ABC):
    """A recipe with every hyperparameter set but λ, which runs along a path. It holds no data."""

    setup: Setup
    params: Params
    tasks: Ints
    """The tasks that it fits, in rising order."""
    lambdas: Floats
    """The longest path worth walking, falling. A search stops where the loss has clearly turned up."""
    unit: Floats | float = 1.0
    """What `lambdas` is multiplied by for each of `tasks`, to give the λ that users see."""
    direct: bool = False
    """Whether the rows shape the fit through `problem` alone, with no earlier stage."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex, init=False, repr=False)
    """Names this candidate in a `Tasks.memo`, in any process."""

    @abstractmethod
    def problem(self, data: Tasks) -> Problem:
        """The problem to solve on some training rows. Any earlier stage must see these rows only."""

    def parts(self, count: int) -> Sequence["Candidate"]:
        """Up to `count` candidates that divide `tasks`, in order, if tasks can be fitted apart."""
        return [self]

    def fit(self, data: Tasks, lambdas: Floats, start: Path | None = None) -> Path:
        """The solutions at some of `lambdas`, going on from the last of `start`."""
        return self.setup.solve(self.problem(data), lambdas, None if start is None else start.coef[-1])


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows to fit on, and rows to judge by."""

    train: Tasks
    valid: Tasks
    loss: Loss
    both: Tasks | None = None
    """Their union, where a row's loss depends on the other rows, as in a Cox model's risk sets."""
    grouped: bool = False
    """Whether some observations may only be held out together: a group's rows, or one row's outcomes."""

    def losses(self, path: Path, tasks: Ints) -> Floats:
        """Lambdas × all tasks: the weighted sum of the loss on `valid`, for a path fitted to `tasks`."""

        def on(data: Tasks) -> Floats:
            return task_losses(self.loss, data, linear_predictors(data, path, tasks))

        return on(self.valid) if self.both is None else np.maximum(on(self.both) - on(self.train), 0)


class Criterion(ABC):
    """Estimates a candidate's loss on new rows, a fold at a time. The folds' spread is its error bar."""

    def folds(self, data: Tasks, splits: Sequence[Fold], direct: bool) -> Sequence[Fold]:
        """The folds to score, given the user's splits and whether the candidates are `direct`."""
        return splits

    @abstractmethod
    def score(
        self, candidate: Candidate, fold: Fold, lambdas: Floats, start: Path | None
    ) -> tuple[Floats, Path | None]:
        """The losses, shaped as `Fold.losses` gives them, and the path, to be the next call's `start`."""
