"""Coordinate descent, with exact steps on the active set and proximal Newton around it."""

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Path, Problem, Solver, traits
from kinlasso_plugins.solvers.cd.coordinates import has_gap
from kinlasso_plugins.solvers.cd.squares import SMALL, Squares, sample_of
from kinlasso_plugins.solvers.cd.terms import terms_of


class CoordinateDescent(Solver):
    """Coordinate descent with working sets and exact steps on the support: any penalty, any loss."""

    priority = 100

    def refusal(self, problem: Problem) -> str | None:
        if not (traits(problem.loss).least_squares and traits(problem.penalty).separable):
            return "it needs least squares and a separable penalty"
        if sparse.issparse(problem.data.X) and len(problem.centre) * problem.data.n_features**2 > SMALL:
            return "it needs a dense X, or few features"
        return None

    def solve(
        self, problem: Problem, lambdas: Floats, start: Floats | None, tol: float, max_iter: int
    ) -> Path:
        data, terms = problem.data, terms_of(problem)
        key = "cd", problem.tasks.tobytes(), problem.shared, problem.fit_intercept
        squares = data.memo(key, lambda: Squares(data, sample_of(problem)))
        scale = np.array(problem.loss_weight, dtype=float)
        first = terms.centre if start is None else np.array(start, order="C").reshape(terms.centre.shape)
        if has_gap(type(problem.penalty)):
            unit = scale * squares.null + 0.5 * np.einsum(
                "fj,fj,fj->f", terms.pull, terms.anchor, terms.anchor
            )
        else:
            unit = np.abs(scale[:, None] * squares.cross + terms.pull * terms.anchor).max(axis=1)
        unit[unit <= 0] = 1e-6
        coef, errors = squares.path(
            problem.penalty,
            scale,
            terms,
            np.array(lambdas, dtype=float),
            first,
            unit,
            float(tol),
            int(max_iter),
        )
        coef = coef.reshape(len(lambdas), *problem.centre.shape)
        return Path(
            coef, squares.mean_y - np.einsum("lmkj,mkj->lmk", coef, squares.mean_x), errors.max(axis=1)
        )
