"""What solvers on whole arrays share: when to stop, and the walk along a path."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import TypeAlias

import numpy as np
from scipy import sparse

from kinlasso.plugin import (
    Floats,
    Ints,
    Loss,
    Path,
    Point,
    Problem,
    Smooth,
    conjugate,
    dual_norm,
    kernel,
    lambda_max,
    profile,
    stratum_conjugate,
    traits,
)
from kinlasso_plugins.solvers.blocks import Blocks

Iterates: TypeAlias = Callable[[Blocks, Point], Iterator[Point]]
"""A method: from a penalty and a start, feasible points without end that tend to the solution."""

_PASSES_PER_CHECK = 5
_ROUNDING = 1e-15
_TINY = 1e-100


class Objective:
    """A problem with its intercepts always at their best. Results hold a number per model."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.smooth = problem, Smooth.of(problem)
        self.zero = self.at(np.zeros(problem.centre.shape))

    def at(self, coef: Floats) -> Point:
        """The smooth part at some coefficients."""
        return profile(self.smooth, coef)

    def joint(self, per_model: Floats) -> Floats:
        """Each model's number, or their sum for all if the penalty couples them."""
        coupled = traits(self.problem.penalty).couples_tasks
        return np.full_like(per_model, per_model.sum()) if coupled else per_model

    def dot(self, a: Floats, b: Floats) -> Floats:
        """The `joint` inner product of two arrays shaped like the coefficients."""
        return self.joint(np.einsum("mkj,mkj->m", a, b))

    @cached_property
    def step(self) -> Floats:
        """A guess at 1 over the smooth part's curvature, from that along the widest feature."""
        data = self.smooth.data
        bend = np.maximum(self.zero.losses.curvature.max(axis=0), data.weight / 4)
        curvature = self._widest**2 * self._total(bend) + self.problem.pull.max(axis=1)
        if traits(self.problem.penalty).couples_tasks:
            curvature[:] = curvature.max()
        return 1 / np.where(curvature > 0, curvature, 1)

    def follow(
        self, iterates: Iterates, lambdas: Floats, start: Floats | None, tol: float, max_iter: int
    ) -> Path:
        """Run a method at each λ in turn, as `Solver.solve` describes."""
        problem = self.problem
        coef = np.where(
            problem.weights[:, None] < np.inf, problem.centre if start is None else start, problem.centre
        )
        point = self.at(np.maximum(coef, 0) if problem.nonnegative else coef)
        path = Path(
            np.empty((len(lambdas), *coef.shape)),
            np.empty((len(lambdas), len(problem.tasks), coef.shape[1])),
            np.empty(len(lambdas)),
        )
        for i, lam in enumerate(lambdas):
            blocks = Blocks(problem, lam)
            points, passes = iterates(blocks, point), 0
            while (error := self.error(blocks, point).max()) > tol and passes < max_iter:
                *_, point = islice(points, min(_PASSES_PER_CHECK, max_iter - passes))
                passes += _PASSES_PER_CHECK
            path.coef[i], path.intercept[i], path.gap[i] = point.coef, point.intercept[problem.tasks], error
        return path

    def error(self, blocks: Blocks, point: Point) -> Floats:
        """What `tol` bounds, less what rounding explains: in a task of one row, that is all there is."""
        problem, weight = self.problem, self.smooth.data.weight
        real = traits(problem.loss).outcome == "real"
        size = abs(point.eta) + abs(point.intercept[self.smooth.data.task].T) + (not real)
        noise = _ROUNDING * size * (point.losses.curvature + weight)  # Of the loss's derivatives.
        # Rescaling cannot make a dual point feasible for an unpenalised block or a bound off the centre.
        if (
            self._has_conjugates
            and blocks.penalises_all
            and not (problem.nonnegative and problem.centre.any())
        ):
            noise *= (abs(point.losses.gradient) + noise) / weight if real else 1
            error = self._duality_gap(blocks, point) - self.joint(self._total(noise.sum(axis=0)))
            unit = self.joint(self.zero.value) + blocks.value(self.zero.coef)
        else:
            step = self.step / 64
            slack = (
                self._widest * self._total(noise.sum(axis=0))
                + _ROUNDING * abs(point.coef).max(axis=(1, 2)) / step
            )
            error, unit = blocks.distance(point.coef, point.gradient, step) - self.joint(slack), self._slope
        return np.maximum(error, 0) / (unit + _TINY)

    def _total(self, per_observation: Floats) -> Floats:
        return self.smooth.by_model(self.smooth.data.sum_by_task(per_observation))

    @cached_property
    def _widest(self) -> float:
        """The largest root mean square of a feature."""
        X = self.problem.data.X
        squares = np.bincount(X.indices, X.data**2) if sparse.issparse(X) else np.einsum("ij,ij->j", X, X)
        return float(np.sqrt(squares.max(initial=0) / X.shape[0]))

    @cached_property
    def _has_conjugates(self) -> bool:
        penalty, loss = self.problem.penalty, self.problem.loss
        defined = conjugate.defined_for(penalty) and dual_norm.defined_for(penalty)
        return (
            traits(penalty).convex and traits(loss).convex and defined and stratum_conjugate.defined_for(loss)
        )

    @cached_property
    def _slope(self) -> Floats:
        """λmax, or where that is nothing, as when no feature is penalised, the steepest slope at zero."""
        largest, steepest = lambda_max(self.problem), abs(self.zero.gradient).max(axis=(1, 2))
        slope = np.where(largest > 1e-6 * steepest, largest, steepest)
        return np.where(slope > 0, slope, 1.0)

    def _duality_gap(self, blocks: Blocks, point: Point) -> Floats:
        """The dual point is the loss's derivatives, shrunk until the penalty's conjugate is finite."""
        smooth, data, z = self.smooth, self.smooth.data, -point.gradient
        if self.problem.nonnegative:
            z[(point.coef == 0) & (z < 0)] = 0
        scale = blocks.dual_scale(z)
        if traits(self.problem.loss).least_squares:
            gap = (1 - scale) ** 2 * point.value
        else:
            dual, conjugates = scale[smooth.model] * point.losses.gradient, np.zeros(data.n_tasks)
            _conjugates(self.problem.loss, data.y, dual, data.weight, data.bounds, conjugates)
            per_task = point.losses.total + conjugates - data.sum_by_task((dual * point.eta).sum(axis=0))
            gap = smooth.by_model(per_task) + (1 - scale) ** 2 * smooth.pull(point.coef)[0]
        return self.joint(gap) + blocks.gap(point.coef, scale[:, None, None] * z)


@kernel
def _conjugates(loss: Loss, y: Floats, z: Floats, weight: Floats, bounds: Ints, total: Floats) -> None:
    for task in range(len(total)):
        a, b = bounds[task], bounds[task + 1]
        if a < b:
            total[task] = stratum_conjugate(loss, y[a:b], z[:, a:b], weight[a:b])
