"""How a family turns the folds' held-out errors into an interval for each prediction."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from kinlasso._data.arrays import Floats, Ints
from kinlasso._interfaces.measures import HeldOut
from kinlasso._interfaces.part import Part, Parts


@dataclass(frozen=True, eq=False)
class Validation:
    """What the folds of a fit have shown of its errors, in the user's units.

    Parameters
    ----------
    rows : HeldOut
        The folds' validation rows with their predictions. `task` numbers the model's tasks, of which some may
        have no row here.
    sizes : array of shape (tasks,)
        Each task's number of training rows.
    scales : array of shape (tasks,)
        The unit of y in which the fit found each task comparable with the others.
    optimism : float
        The factor by which the loss on new rows may exceed that on `rows`, which also chose the model.
    departures : array of shape (rows,)
        Each row's linear predictor under its task's model, less that under the pooled one. It is NaN for a
        task that says nothing of new ones: one in other units, or one that the user chose as a target.
    descriptors : int
        The number of the pooled model's coefficients that were fitted to the tasks' levels.
    untested : HeldOut or None
        The training rows of the tasks that the folds hardly tested, as forward ones may not, with the model's
        own predictions. New rows will err no less.
    """

    rows: HeldOut
    sizes: Ints
    scales: Floats
    optimism: float
    departures: Floats
    descriptors: int
    untested: HeldOut | None = None


class Intervals(ABC):
    """Prediction intervals for one kind of outcome. What they have learnt is a part of the model."""

    @abstractmethod
    def learn(self, validation: Validation) -> Part:
        """Summarise the errors without keeping any row's, or raise an `InputError` that says why not."""

    @abstractmethod
    def bounds(self, parts: Parts, eta: Floats, task: Ints, level: float, variance: Floats) -> Floats:
        """Return the ends of each row's interval, rows × 2, or raise an `InputError` that says why not.

        `eta` includes the offset, and `variance` is what a row's empty cells leave unknown of it. The `task`
        −1 is one that the fit never saw.
        """

    @abstractmethod
    def recalibrated(self, parts: Parts, task: int, rows: HeldOut, n_fitted: int) -> Part | None:
        """Renew the part for a task, after `n_fitted` parameters of its predictor were fitted to `rows`."""
