"""The data-shared Lasso on small, wide data, as one ordinary Lasso on an augmented design."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from kinlasso.plugin import Candidate, Floats, Ints, JointStage, Path, Problem, Tasks
from kinlasso_plugins.mechanisms.data_shared import DataShared
from kinlasso_plugins.penalties import L1

MOST_ROWS, MOST_CELLS = 1000, 2**20
"""Beyond these sizes of X, the support is too large to factor, or the copies take too much memory."""


@dataclass(frozen=True)
class Augmented(JointStage):
    """Solve the problem of the mechanism `DataShared` for u and the v_t, with a copy of X for each.

    Block descent on W needs many passes where coefficients outnumber rows. A Lasso takes Newton steps.
    """

    def fit(self, candidate: Candidate, data: Tasks, lambdas: Floats, start: Path | None) -> Path:
        problem, setup = candidate.problem(data), candidate.setup
        first = None if start is None else start.coef[-1]
        if not _suits(candidate, problem):
            return setup.solve(problem, lambdas, first)
        ratios = np.r_[1.0, problem.penalty.ratios]
        lasso = Problem.plain(
            data.cached(_with_copies, problem.tasks), problem.loss, L1(), problem.tasks, shared=True
        )
        weights = np.outer(ratios, problem.weights[0]).reshape(1, -1)
        lasso = lasso.changed(weights=weights, fit_intercept=problem.fit_intercept)
        path = setup.solve(lasso, lambdas, None if first is None else _split(first, ratios))
        parts = path.coef.reshape(len(lambdas), len(ratios), 1, -1)
        return replace(path, coef=parts[:, :1] + parts[:, 1:])


def _suits(candidate: Any, problem: Problem) -> bool:
    """Tell whether the data is small and wide, and nothing but the penalty acts on the sums u + v_t."""
    rows, setup = len(problem.data.y), candidate.setup
    if rows > min(MOST_ROWS, problem.centre.size) or rows * problem.data.n_features > MOST_CELLS:
        return False
    if [*map(type, candidate.mechanisms)] != [DataShared] or problem.transform:
        return False
    is_constrained = problem.nonnegative or setup.bounds is not None or setup.relax
    is_even = problem.weights.all() and (problem.weights == problem.weights[0]).all()
    return bool(is_even and not (is_constrained or problem.centre.any()))


def _with_copies(data: Tasks, tasks: Ints) -> Tasks:
    """Return the data with X for u, and then for each task a copy that is 0 in the other tasks' rows."""
    X = sparse.csr_array(data.X[data.rows])
    own = sparse.block_diag([X[data.span(task)] for task in range(data.n_tasks)], format="csc")
    columns = np.add.outer(tasks * data.n_features, np.arange(data.n_features)).ravel()
    X = sparse.csr_array(sparse.hstack([X, own[:, columns]], format="csr"))
    return replace(
        data, X=X, rows=np.arange(X.shape[0]), groups=np.arange(X.shape[1] + 1), whole=None, kept=None
    )


def _split(coef: Floats, ratios: Floats) -> Floats:
    """Return the u and v_t of least penalty. That u is a weighted median of 0 and the w_t."""
    points = np.r_[np.zeros_like(coef[:1]), coef]
    common = np.quantile(points, 0.5, axis=0, weights=ratios, method="inverted_cdf")
    return np.concatenate([common[None], coef - common]).reshape(1, 1, -1)
