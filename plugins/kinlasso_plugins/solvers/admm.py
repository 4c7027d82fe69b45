"""The alternating direction method of multipliers, splitting least squares from the penalty."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from kinlasso.plugin import Floats, Path, Point, Problem, Solver, traits
from kinlasso_plugins.solvers.blocks import Blocks, uneven_weights
from kinlasso_plugins.solvers.linalg.moments import moments_of
from kinlasso_plugins.solvers.linalg.rows import sample_of
from kinlasso_plugins.solvers.objective import Objective

_MOST_ENTRIES = 2**25
_RELAXATION = 1.6


@dataclass(frozen=True)
class Admm(Solver):
    """ADMM, for least squares with a convex penalty. Collinear features slow it little."""

    priority = -2
    slices_parameters = True

    def refusal(self, problem: Problem) -> str | None:
        if not traits(problem.loss).least_squares:
            return "it needs the least-squares loss"
        if not traits(problem.penalty).convex:
            return "it needs a convex penalty"
        if len(problem.weights) * problem.data.n_features**2 > _MOST_ENTRIES:
            return f"its features × features matrices, one per model, would exceed {_MOST_ENTRIES >> 17} MiB"
        return uneven_weights(problem)

    def solve(
        self, problem: Problem, lambdas: Floats, start: Floats | None, tol: float, max_iter: int
    ) -> Path:
        objective = Objective(problem)
        return objective.follow(_Splitting(objective), lambdas, start, tol, max_iter)


class _Splitting:
    """x minimises the smooth part and z the penalty, and the multiplier joins them with strength ρ."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        # With eigenvectors in place of a Cholesky factor, ρ can change at no cost.
        curvatures, self.axes = np.linalg.eigh(_hessians(objective.problem))
        self.curvatures = np.maximum(curvatures, 0)[:, None]
        self.typical = self.rho = 1 / objective.step

    def __call__(self, blocks: Blocks, z: Point) -> Iterator[Point]:
        multiplier = -z.gradient
        for passes in count(1):
            rho = self.rho[:, None, None]
            # As a Newton step from z, so that rounding in the Hessian cannot move the fixed point.
            move = -((z.gradient + multiplier) @ self.axes / (self.curvatures + rho)) @ self.axes.mT
            x, relaxed, last = z.coef + move, z.coef + _RELAXATION * move, z.coef
            z = self.objective.at(blocks.prox(relaxed + multiplier / rho, 1 / self.rho))
            multiplier = multiplier + rho * (relaxed - z.coef)
            if passes % 10 == 0 and passes <= 1000:  # Convergence needs ρ to stop changing.
                self._balance(x, z.coef, last, multiplier)
            yield z

    def _balance(self, x: Floats, z: Floats, last: Floats, multiplier: Floats) -> None:
        """Move ρ toward where the primal and the dual residual are equal, each relative to its variable."""
        dot = self.objective.dot
        primal = dot(x - z, x - z) * dot(multiplier, multiplier)
        dual = self.rho**2 * dot(z - last, z - last) * np.maximum(dot(x, x), dot(z, z))
        ratio = np.divide(primal, dual, out=np.where(primal > 0, np.inf, 1.0), where=dual > 0)
        self.rho = np.clip(self.rho * np.clip(ratio**0.25, 0.2, 5), 1e-6 * self.typical, 1e2 * self.typical)


def _hessians(problem: Problem) -> Floats:
    """Return the Hessians, models × features × features, with each task centred if it has an intercept."""
    sample = sample_of(
        problem.data, problem.tasks, shared=problem.shared, centred=bool(problem.fit_intercept)
    )
    gram = moments_of(problem.data.X, sample, gram=True).products[:, :-1, :-1]
    ridge = problem.pull[:, None] * np.eye(gram.shape[1])
    return np.asarray(problem.loss_weight[:, None, None] * gram + ridge)
