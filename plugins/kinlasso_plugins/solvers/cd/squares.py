"""A weighted least-squares problem, held in the form that suits its shape, and the kernel that solves it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Ints, Matrix, Penalty, traits
from kinlasso_plugins.solvers.cd import columns
from kinlasso_plugins.solvers.cd.descent_path import descent_path
from kinlasso_plugins.solvers.cd.gram_path import gram_path
from kinlasso_plugins.solvers.cd.wide_path import wide_path
from kinlasso_plugins.solvers.linalg.moments import Moments
from kinlasso_plugins.solvers.linalg.rows import Sample, Sparse, rows_of
from kinlasso_plugins.solvers.optimality.regulariser import Regulariser

SMALL = 2**18
"""An array of this many numbers (2 MB) is always worth keeping."""
MOST_SLOTS = 2040
"""No matrix with a longer side is factored. Rows a power of two apart would compete for the cache."""


class PathArguments(NamedTuple):
    """The arguments of every path kernel. A subproblem is one fit, or all if the penalty couples tasks."""

    scale: Floats
    """Each fit has this loss weight."""
    reg: Regulariser
    lambdas: Floats
    start: Floats
    """The start is fits × features."""
    unit: Floats
    """Each subproblem's error is divided by this normaliser."""
    tol: Floats
    """Each subproblem has its own tolerance."""
    max_iter: int


def suits_gram(X: Matrix, observations: int, fits: int, tall: int = 4) -> bool:
    """Say whether the Gram matrices are small, or each fit has `tall` observations per feature.

    At 4, the matrices of five folds together are no larger than X.
    """
    p = X.shape[1]
    if sparse.issparse(X):
        return bool(fits * p * p <= SMALL and observations * p * p <= 2**27)
    return bool(fits * p * p <= SMALL or (p <= MOST_SLOTS and tall * fits * p <= observations))


class Squares(Moments):
    """The least-squares problem of a `Sample`, with Gram matrices if its shape suits them."""

    def __init__(self, X: Matrix, sample: Sample) -> None:
        outputs = len(sample.weight)
        fits = (len(sample.bounds) - 1) // sample.strata * outputs
        self.has_gram = X.shape[1] == 1 or suits_gram(X, outputs * len(sample.rows), fits)
        self._X = X if self.has_gram or sparse.issparse(X) else np.ascontiguousarray(X)
        self._rows, self._sample = rows_of(self._X), sample
        self._columns: columns.Columns | None = None
        self._eigenvalues: dict[bytes, Floats] = {}
        super().__init__(self._rows, sample, self._X.shape[1], gram=self.has_gram)

    def intercept(self, coef: Floats) -> Floats:
        """Return the intercepts, … × strata × outputs, for coefficients … × models × outputs × features."""
        return self.mean_y - np.einsum("...j,...j->...", coef, self.mean_x)  # type: ignore[no-any-return]

    def path(self, penalty: Penalty, blocks: Ints, arguments: PathArguments) -> tuple[Floats, Floats]:
        """Return the coefficients, lambdas × fits × features, and the errors, lambdas × subproblems."""
        steps, subproblems = len(arguments.lambdas), len(arguments.unit)
        coef, errors = np.empty((steps, *arguments.start.shape)), np.empty((steps, subproblems))
        separable = traits(penalty).separable and subproblems == len(arguments.start)
        if separable and self.has_gram:
            gram_path(penalty, self.products, *arguments, coef, errors)
            return coef, errors

        curvature = np.ascontiguousarray(arguments.scale[:, None] * self.null.curvature)
        if separable and not isinstance(self._rows, Sparse):
            # A Lasso's support is no larger than the number of rows. Other penalties may run out of slots.
            longest = int(np.diff(self._sample.bounds[:: self._sample.strata]).max())
            slots = min(curvature.shape[1], 2 * longest + 40, MOST_SLOTS)
            if wide_path(penalty, self._rows, self._sample, curvature, slots, *arguments, coef, errors):
                return coef, errors

        key = blocks.tobytes()
        if key not in self._eigenvalues:
            self._eigenvalues[key] = np.full((len(curvature), len(blocks) - 1), -1.0)
        null = (arguments.scale * self.null.value).reshape(subproblems, -1).sum(axis=1)
        shape, convex = (subproblems, -1), traits(penalty).convex
        reg, start = arguments.reg.by_subproblem(subproblems), arguments.start.reshape(shape)
        arguments = arguments._replace(reg=reg, start=start)
        curvatures = self._eigenvalues[key], curvature.reshape(shape)
        rest = (*curvatures, null, convex, *arguments, coef.reshape(steps, *shape), errors)
        descent_path(penalty, self._by_columns(), blocks, *rest)
        return coef, errors

    def _by_columns(self) -> columns.Columns:
        if self._columns is not None:
            return self._columns
        if self.has_gram:
            found = columns.from_gram(self.products)
        else:
            found = columns.from_rows(self._X, self._sample, self.mean_x, self.mean_y)
        if self.has_gram or len(found.values) <= 2 * SMALL:  # Every fold would keep a copy of a large X.
            self._columns = found
        return found
