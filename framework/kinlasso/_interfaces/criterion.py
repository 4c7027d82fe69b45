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
        """Compute the validation loss along a path.

        Parameters
        ----------
        path : Path
            Solutions on the training rows.
        tasks : array of int
            The tasks to which the path was fitted.

        Returns
        -------
        array of shape (lambdas, all tasks)
            The weighted sums of the loss.
        """

        def on(data: Tasks) -> Floats:
            return task_losses(self.loss, data, linear_predictors(data, path, tasks))

        return on(self.valid) if self.both is None else np.maximum(on(self.both) - on(self.train), 0)


class Criterion(ABC):
    """An estimate of a candidate's loss on new rows, made a fold at a time.

    The spread between the folds gives its standard error.

    Examples
    --------
    >>> from kinlasso.plugin import Criterion
    >>> class FirstTwoFolds(Criterion):
    ...     def folds(self, data, splits, direct):
    ...         return splits[:2]
    ...
    ...     def score(self, candidate, fold, lambdas, start):
    ...         path = candidate.fit(fold.train, lambdas, start)
    ...         return fold.losses(path, candidate.tasks), path
    """

    def folds(self, data: Tasks, splits: Sequence[Fold], direct: bool) -> Sequence[Fold]:
        """Choose the folds to score.

        Parameters
        ----------
        data : Tasks
            All rows.
        splits : sequence of Fold
            The splits that the user's `cv` describes.
        direct : bool
            Whether the folds are for candidates without an earlier stage.

        Returns
        -------
        sequence of Fold
            By default, the splits as they are.
        """
        return splits

    @abstractmethod
    def score(
        self, candidate: Candidate, fold: Fold, lambdas: Floats, start: Path | None
    ) -> tuple[Floats, Path | None]:
        """Score a candidate on one fold, along a part of its path.

        Parameters
        ----------
        candidate : Candidate
            What is scored.
        fold : Fold
            One of `folds`.
        lambdas : array of float
            Some consecutive values of the candidate's path.
        start : Path or None
            The path that the call for the values before them returned.

        Returns
        -------
        losses : array of shape (lambdas, all tasks)
            The weighted sums of the loss.
        path : Path or None
            The solutions, if there are any.
        """
