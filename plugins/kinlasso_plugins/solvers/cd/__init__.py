"""Coordinate descent, with exact steps on the support and proximal Newton around it.

| Problem | Kernel |
|---|---|
| a separable penalty; few features, or many rows | `gram_path` |
| a separable penalty; wide and dense | `wide_path` |
| a block penalty, a large sparse X, or a support too large to factor | `descent_path` |
| any loss but least squares | `newton`, which hands those a least-squares model at each step |
| classes, under a separable penalty | `newton`, with the model of `classes` |
"""

import numpy as np

from kinlasso.plugin import Floats, Ints, Path, Problem, Solver, Tasks, traits
from kinlasso_plugins.solvers.blocks import uneven_weights
from kinlasso_plugins.solvers.cd.newton import newton_path
from kinlasso_plugins.solvers.cd.squares import PathArguments, Squares
from kinlasso_plugins.solvers.linalg.rows import sample_of
from kinlasso_plugins.solvers.optimality.coordinates import has_gap
from kinlasso_plugins.solvers.optimality.normaliser import normaliser
from kinlasso_plugins.solvers.optimality.regulariser import regulariser_of


class CoordinateDescent(Solver):
    """Coordinate descent with working sets and exact steps on the support: any penalty, any loss."""

    priority = 100

    def refusal(self, problem: Problem) -> str | None:
        return uneven_weights(problem)

    def solve(
        self, problem: Problem, lambdas: Floats, start: Floats | None, tol: float, max_iter: int
    ) -> Path:
        # Copies, since a kernel is compiled anew for every layout of an array.
        lambdas = np.array(lambdas, dtype=np.float64)
        first = np.array(problem.centre if start is None else start, dtype=np.float64, order="C")
        method = _least_squares_path if traits(problem.loss).least_squares else newton_path
        return method(problem, lambdas, first.reshape(-1, problem.data.n_features), float(tol), int(max_iter))


def _squares(data: Tasks, tasks: Ints, shared: bool, centred: bool) -> Squares:
    return Squares(data.X, sample_of(data, tasks, shared=shared, centred=centred))


def _least_squares_path(problem: Problem, lambdas: Floats, start: Floats, tol: float, max_iter: int) -> Path:
    squares = problem.data.cached(_squares, problem.tasks, problem.shared, bool(problem.fit_intercept))
    reg, scale = regulariser_of(problem), np.array(problem.loss_weight, dtype=np.float64)
    unit = normaliser(problem, reg, squares.null, of_gap=has_gap(type(problem.penalty)))
    arguments = PathArguments(scale, reg, lambdas, start, unit, np.full(len(unit), tol), max_iter)
    coef, errors = squares.path(problem.penalty, problem.blocks, arguments)
    coef = coef.reshape(len(lambdas), *problem.centre.shape)
    return Path(coef, squares.intercept(coef), errors.max(axis=1))
