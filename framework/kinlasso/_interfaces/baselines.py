"""The part of a model that takes the place of its intercepts: baseline hazards, or thresholds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._interfaces.part import Part


@dataclass(frozen=True, eq=False)
class Baselines(Part):
    """What the link "hazard" or "cumulative" needs besides the linear predictor.

    Parameters
    ----------
    by_task : tuple of ndarray
        An entry for each task, and then one for the pool. Under the link "cumulative", it holds the rising
        thresholds between the classes. Under "hazard", it has a row of event times and a row of log
        cumulative hazards, with a last step to NaN just past the follow-up.
    late_entry : bool, default False
        Whether the hazards were estimated from start times too.
    """

    name = "baselines"

    by_task: tuple[Floats, ...]
    late_entry: bool = False

    @staticmethod
    def ended(hazard: Floats, follow_up: float) -> Floats:
        """Give a cumulative hazard its last step.

        Parameters
        ----------
        hazard : ndarray of shape (2, n_times)
            The event times and the log cumulative hazards.
        follow_up : float
            The last time at which anyone was observed.

        Returns
        -------
        ndarray of shape (2, n_times + 1)
            An entry of `by_task`.
        """
        # A time may be a little off after a file has held it.
        return np.asarray(np.c_[hazard, [np.nextafter(follow_up * (1 + 1e-12), np.inf), np.nan]])

    @property
    def follow_up(self) -> Floats:
        """The time up to which each hazard holds, to twelve digits."""
        return np.array([np.nextafter(times[-1], 0) / (1 + 1e-12) for times, _ in self.by_task])

    @property
    def event_times(self) -> Floats:
        """The times at which the pool's hazard rises."""
        return self.by_task[-1][0, :-1]

    def survival(self, eta: Floats, task: Ints, times: Floats) -> Floats:
        """Compute survival curves from the hazards.

        Parameters
        ----------
        eta : ndarray of shape (n_rows, 1)
            The log relative hazards.
        task : ndarray of shape (n_rows,)
            Each row's index into `by_task`.
        times : ndarray of shape (n_times,)
            The times.

        Returns
        -------
        ndarray of shape (n_rows, n_times)
            The probability of no event up to each time, or NaN past the follow-up.
        """
        levels = [np.r_[-np.inf, level][np.searchsorted(at, times, "right")] for at, level in self.by_task]
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(-np.exp(np.array(levels)[task] + eta)))

    def agrees_with(self, model: Any) -> bool:
        shapes = {own.shape if model.classes else own.shape[:-1] for own in self.by_task}
        wanted = len(model.classes) - 1 if model.classes else 2
        return len(self.by_task) == len(model.tasks) + 1 and shapes == {(wanted,)}

    def with_tasks(self, copied: Ints) -> Self:
        return replace(self, by_task=tuple(self.by_task[t] for t in (*copied, -1)))
