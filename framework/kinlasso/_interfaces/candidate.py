"""A candidate: a way to fit the tasks, with every hyperparameter set but λ."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.problem import Path, Problem
from kinlasso._interfaces.setup import Setup

SEGMENT = 10
"""The number of values of λ that are solved at once, which bounds the memory that a path takes."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate(ABC):
    """A way to fit the tasks, with every hyperparameter set but λ, which runs along a path.

    It holds no data, and makes its problem from whatever training rows it is given. So it cannot see a
    validation row, and it is cheap to send to a worker. A `Recipe` makes its own candidates.

    Parameters
    ----------
    setup : Setup
        The loss, the penalty and the solvers.
    params : mapping from str to float
        The hyperparameters that users see.
    tasks : array of int
        The tasks that it fits, in rising order.
    lambdas : array of float
        The longest path worth solving, in falling order. The search may stop before its end.
    unit : float or array of float, default 1
        What `lambdas` is multiplied by in each of `tasks`, to give the λ that users see.
    direct : bool, default False
        Whether the rows shape the fit through `problem` alone, with no earlier stage.
    """

    setup: Setup
    params: Params
    tasks: Ints
    lambdas: Floats
    unit: Floats | float = 1.0
    direct: bool = False

    @abstractmethod
    def problem(self, data: Tasks) -> Problem:
        """Make the problem of `tasks` on some training rows. Any earlier stage must see these rows only."""

    def fit(self, data: Tasks, lambdas: Floats, start: Path | None = None) -> Path:
        """Solve the problem on some training rows, at consecutive values of the path.

        `start` has the solutions before them, of which the last is the warm start.
        """
        return self.setup.solve(self.problem(data), lambdas, None if start is None else start.coef[-1])

    def parts(self, count: int) -> Sequence["Candidate"]:
        """Divide `tasks`, in order, among at most `count` candidates that can be fitted side by side."""
        return [self]

    def _average(self, data: Tasks, weights: Floats) -> Path:
        """Return the sum of the solutions times `weights`, lambdas × tasks, as a path of length one."""
        steps, path, parts = self._steps_to_solve(np.flatnonzero(weights.any(axis=1))), None, []
        for some in np.split(steps, range(SEGMENT, len(steps), SEGMENT)):
            path = self.fit(data, self.lambdas[some], path)
            parts.append(averaged(path, weights[some]))
        every = Path.joined(parts)
        return averaged(every, np.ones((len(parts), weights.shape[1])))

    def _steps_to_solve(self, steps: Ints) -> Ints:
        """Return the steps of the path that must be solved to reach some of them."""
        return np.arange(steps[-1] + 1)

    def _params_at(self, step: int, place: int) -> Params:
        """Return the hyperparameters that users see for `tasks[place]` at one step of the path."""
        unit = np.broadcast_to(self.unit, self.tasks.shape)[place]
        return {**self.params, "lambda_task": float(self.lambdas[step] * unit)}

    def _report(self, fit: Any, data: Tasks, coef: Floats) -> Any:
        """Add to a `Fit` what this candidate has learnt besides `coef`, its coefficients on all rows."""
        return fit


def averaged(path: Path, weights: Floats) -> Path:
    """Return a path's first solutions summed by `weights`, lambdas × tasks, as a path of length one."""
    steps = np.flatnonzero(weights.any(axis=1))
    coef = np.einsum("lt,ltkj->tkj", weights[steps], path.coef[steps])
    intercept = np.einsum("lt,ltk->tk", weights[steps], path.intercept[steps])
    return Path(coef[None], intercept[None], path.gap[steps].max(initial=0, keepdims=True))
