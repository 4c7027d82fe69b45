"""What the solvers on whole arrays share: the smooth part of the objective, and the loop over a path."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import TypeAlias

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Path, Point, Problem, Smooth, profile, traits
from kinlasso_plugins.solvers.blocks import Blocks
from kinlasso_plugins.solvers.cd import CoordinateDescent

Iterates: TypeAlias = Callable[[Blocks, Point], Iterator[Point]]
"""An algorithm takes a penalty and a start, and yields feasible points that tend to the solution."""

_PASSES_PER_CHECK = 5


class Objective:
    """A problem with its intercepts always at their best. Results hold a number per model."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.smooth = problem, Smooth.of(problem)
        self.zero = self.at(np.zeros(problem.centre.shape))

    def at(self, coef: Floats) -> Point:
        """Evaluate the smooth part at some coefficients."""
        return profile(self.smooth, coef)

    def joint(self, per_model: Floats) -> Floats:
        """Return each model's number, or their sum for all if the penalty couples them."""
        coupled = traits(self.problem.penalty).couples_tasks
        return np.full_like(per_model, per_model.sum()) if coupled else per_model

    def dot(self, a: Floats, b: Floats) -> Floats:
        """Return the `joint` inner product of two arrays shaped like the coefficients."""
        return self.joint(np.einsum("mkj,mkj->m", a, b))

    @cached_property
    def step(self) -> Floats:
        """Guess 1 over the smooth part's curvature, from the feature with the largest mean square."""
        data, X = self.smooth.data, self.problem.data.X
        squares = np.bincount(X.indices, X.data**2) if sparse.issparse(X) else np.einsum("ij,ij->j", X, X)
        by_row = np.maximum(self.zero.losses.curvature.max(axis=0), data.weight / 4)
        curvature = squares.max(initial=0) / X.shape[0] * self.smooth.by_model(data.sum_by_task(by_row))
        curvature += self.problem.pull.max(axis=1)
        if traits(self.problem.penalty).couples_tasks:
            curvature[:] = curvature.max()
        return 1 / np.where(curvature > 0, curvature, 1)

    def follow(
        self, iterates: Iterates, lambdas: Floats, start: Floats | None, tol: float, max_iter: int
    ) -> Path:
        """Run a method at each λ in turn, as `Solver.solve` describes."""
        problem, shape = self.problem, self.problem.centre.shape
        point = self.at(self._unmoved(start, 1.0).coef[0])
        path = Path(
            np.empty((len(lambdas), *shape)),
            np.empty((len(lambdas), len(problem.tasks), shape[1])),
            np.empty(len(lambdas)),
        )
        for i, lam in enumerate(lambdas):
            blocks = Blocks(problem, lam)
            points, passes = iterates(blocks, point), 0
            while (checked := self._unmoved(point.coef, lam)).gap[0] > tol and passes < max_iter:
                *_, point = islice(points, min(_PASSES_PER_CHECK, max_iter - passes))
                passes += _PASSES_PER_CHECK
            if not np.allclose(checked.coef[0], point.coef, rtol=1e-12, atol=0):
                point = self.at(checked.coef[0])  # The error leaves out the isolated coefficients.
            path.coef[i], path.intercept[i] = point.coef, point.intercept[problem.tasks]
            path.gap[i] = checked.gap[0]
        return path

    def _unmoved(self, coef: Floats | None, lam: float) -> Path:
        """Make coefficients feasible, settle the isolated ones, and find their error, without a pass."""
        return CoordinateDescent().solve(self.problem, np.array([lam]), coef, 0.0, 0)
