"""The criterion interface: how good a candidate is on rows that it has not seen."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.evaluation import linear_predictors, task_losses
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.problem import Path


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of the observations into training rows and validation rows.

    Parameters
    ----------
    train, valid : Tasks
        The rows to fit on, and the rows to judge by.
    loss : Loss
        The loss by which they are judged.
    both : Tasks, optional
        Their union, where a row's loss depends on other rows, as in the risk sets of a Cox model. The
        validation loss is then the loss on `both` less that on `train`.
    grouped : bool, default False
        Whether some observations may only be held out together: a group's rows, or one row's outcomes.
    """

    train: Tasks
    valid: Tasks
    loss: Loss
    both: Tasks | None = None
    grouped: bool = False

    def losses(self, path: Path, tasks: Ints) -> Floats:
        """Return the weighted sums of the validation loss, lambdas × all tasks, of a path for `tasks`."""

        def on(data: Tasks) -> Floats:
            return task_losses(self.loss, data, linear_predictors(data, path, tasks))

        return on(self.valid) if self.both is None else np.maximum(on(self.both) - on(self.train), 0)


class Criterion(ABC):
    """An estimate of a candidate's loss on new rows, made a fold at a time.

    The spread between the folds gives its standard error.
    """

    def folds(self, data: Tasks, splits: Sequence[Fold], direct: bool) -> Sequence[Fold]:
        """Choose the folds to score. By default they are the `splits` of `data` that `cv` describes.

        `direct` tells whether they are for candidates without an earlier stage.
        """
        return splits

    @abstractmethod
    def score(
        self, candidate: Candidate, fold: Fold, lambdas: Floats, start: Path | None
    ) -> tuple[Floats, Path | None]:
        """Score a candidate on one of `folds`, at some consecutive values of its path.

        Return the weighted sums of the loss, lambdas × all tasks, and the solutions if there are any. Those
        become the `start` of the call for the next values.
        """
