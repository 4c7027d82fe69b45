"""The part of a model that takes the place of its intercepts: baseline hazards, or thresholds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._interfaces.part import Part


@dataclass(frozen=True, eq=False)
class Baselines(Part):
    """What the link "hazard" or "cumulative" needs besides the linear predictor.

    `by_task` has an entry for each task, and then one for the pool. Under "cumulative", it holds the rising
    thresholds θ, with P(class ≤ k) = expit(θ_k − η). Under "hazard", it has a row of event times and a row of
    log cumulative hazards, with a last step to NaN just past the follow-up. `late_entry` tells whether the
    hazards were estimated from start times too.
    """

    name = "baselines"

    by_task: tuple[Floats, ...]
    late_entry: bool = False

    @staticmethod
    def ended(hazard: Floats, follow_up: float) -> Floats:
        """Give a cumulative hazard its last step, after the last time at which anyone was observed."""
        # A time may be a little off after a file has held it.
        return np.asarray(np.c_[hazard, [np.nextafter(follow_up * (1 + 1e-12), np.inf), np.nan]])

    @staticmethod
    def at(hazard: Floats, times: Floats) -> Floats:
        """Return a log cumulative hazard up to and including each of some times."""
        return np.asarray(np.r_[-np.inf, hazard[1]][np.searchsorted(hazard[0], times, "right")])

    @property
    def follow_up(self) -> Floats:
        """The time up to which each hazard holds, to twelve digits."""
        return np.array([np.nextafter(times[-1], 0) / (1 + 1e-12) for times, _ in self.by_task])

    @property
    def event_times(self) -> Floats:
        """The times at which the pool's hazard rises."""
        return self.by_task[-1][0, :-1]

    def survival(self, eta: Floats, task: Ints, times: Floats) -> Floats:
        """Return the probability of no event up to each time, rows × times. It is NaN past the follow-up."""
        levels = np.array([self.at(hazard, times) for hazard in self.by_task])
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(-np.exp(levels[task] + eta)))

    def agrees_with(self, model: Any) -> bool:
        shapes = {own.shape if model.classes else own.shape[:-1] for own in self.by_task}
        wanted = len(model.classes) - 1 if model.classes else 2
        return len(self.by_task) == len(model.tasks) + 1 and shapes == {(wanted,)}

    def with_tasks(self, copied: Ints) -> Self:
        return replace(self, by_task=tuple(self.by_task[t] for t in (*copied, -1)))
