"""The choices that every problem of one fit shares."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._interfaces.hyperparameters import Params, Range
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.penalty import NonNegative, Penalty
from kinlasso._interfaces.problem import Path, Problem, Solver
from kinlasso._interfaces.traits import check_fields, traits

RELAXED = 1e-6
"""The share of λ that a relaxed fit keeps, so that it stays finite and unique on too few rows."""


@dataclass(frozen=True, eq=False)
class Setup:
    """Makes and solves problems. It holds no data, so it is cheap to send to a worker."""

    loss: Loss
    penalty: Penalty
    solvers: Mapping[str, Solver]
    """By name, in order of preference."""
    tol: float = 1e-6
    max_iter: int = 10_000
    fit_intercept: bool = True
    nonnegative: bool = False
    relax: bool = False
    penalty_weights: Floats | None = None
    y_scale: float = 1.0
    ridge: float = 0.0
    """Adds ½·ridge·‖w‖² to every problem."""

    @property
    def key(self) -> Hashable:
        """Tells apart, in a `Tasks.memo`, the setups of one fit."""
        weights = None if self.penalty_weights is None else self.penalty_weights.tobytes()
        return repr((self.penalty, self.loss)), self.nonnegative, self.ridge, weights

    @property
    def hyperparameters(self) -> dict[str, Range]:
        """Those of the penalty and the loss."""
        return {**traits(self.penalty).hyperparameters, **traits(self.loss).hyperparameters}

    @property
    def fields(self) -> dict[str, float]:
        """The fields of the penalty and the loss that `params` may fix, with their values."""
        return {k: v for k, v in (self.penalty._asdict() | self.loss._asdict()).items() if k != "y_scale"}

    def with_penalty(self, penalty: Penalty) -> Self:
        """A copy with another penalty, which may be `NonNegative`."""
        nonnegative = isinstance(penalty, NonNegative)
        changed = replace(self, penalty=penalty.penalty if nonnegative else penalty, nonnegative=nonnegative)
        return changed.with_params({})

    def with_params(self, params: Params) -> Self:
        """A copy whose penalty and loss take their fields from `params`."""
        values = {**params, "y_scale": self.y_scale}
        return replace(self, penalty=_filled(self.penalty, values), loss=_filled(self.loss, values))

    def problem(self, data: Tasks, tasks: Ints, *, shared: bool = False) -> Problem:
        """The problem of some tasks before any mechanism, with a model each or one for all."""
        settings = {"fit_intercept": self.fit_intercept, "nonnegative": self.nonnegative}
        problem = Problem.plain(data, self.loss, self.penalty, tasks, shared=shared, **settings)
        if self.ridge:
            problem = problem.changed(pull=np.broadcast_to(self.ridge, problem.pull.shape))
        if self.penalty_weights is None:
            return problem
        if np.any(
            self.penalty_weights != self.penalty_weights[problem.blocks[:-1]].repeat(np.diff(problem.blocks))
        ):
            raise InputError("With a group penalty, the features of a group must have equal penalty_weights.")
        return problem.changed(weights=np.broadcast_to(self.penalty_weights, problem.weights.shape))

    def solver(self, problem: Problem) -> Solver:
        """The first solver that takes the problem."""
        reasons = []
        for name, solver in self.solvers.items():
            if (reason := solver.refusal(problem)) is None:
                return solver
            reasons.append(f"The solver {name!r} does not fit: {reason}.")
        raise InputError(" ".join(reasons) or "No solver is installed.")

    def solve(self, problem: Problem, lambdas: Floats, start: Floats | None = None) -> Path:
        """The problem's path. If `relax`, each solution is fitted again on its support, unshrunk."""
        solver = self.solver(problem)
        path = solver.solve(problem, lambdas, start, self.tol, self.max_iter)
        if not self.relax:
            return path
        refits = []
        for lam, coef in zip(lambdas, path.coef, strict=True):
            free = problem.support(coef - problem.centre) | (problem.weights == 0)
            confined = problem.changed(weights=np.where(free, problem.weights, np.inf))
            refits.append(solver.solve(confined, np.array([RELAXED * lam]), coef, self.tol, self.max_iter))
        return Path.joined(refits)


def _filled(value: Any, params: Params) -> Any:
    filled = value._replace(**{name: float(params[name]) for name in value._fields if name in params})
    check_fields(filled)
    return filled
