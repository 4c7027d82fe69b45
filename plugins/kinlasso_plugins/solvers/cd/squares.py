"""A weighted least-squares problem, held in the form that suits its shape, and the kernel that solves it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Ints, Matrix, Penalty, Tasks, traits
from kinlasso_plugins.solvers.cd import columns
from kinlasso_plugins.solvers.cd.descent_path import descent_path
from kinlasso_plugins.solvers.cd.gram_path import gram_path
from kinlasso_plugins.solvers.cd.moments import accumulate, accumulate_sparse
from kinlasso_plugins.solvers.cd.rows import Sample, Sparse, rows_of
from kinlasso_plugins.solvers.cd.terms import Terms
from kinlasso_plugins.solvers.cd.wide_path import wide_path

SMALL = 2**18
"""Numbers (2 MB) that are always worth keeping."""
MOST_SLOTS = 2040
"""The side of the largest matrix to factor. Rows a power of two apart would compete for the cache."""


class Request(NamedTuple):
    """What every path kernel is asked. A team is one fit, or all of them if the penalty couples tasks."""

    scale: Floats
    """Each fit's loss weight."""
    terms: Terms
    lambdas: Floats
    start: Floats
    """Fits × features."""
    unit: Floats
    """For each team, what its error is relative to."""
    tol: Floats
    """For each team."""
    max_iter: int


def sample_of(data: Tasks, tasks: Ints, *, shared: bool, centred: bool) -> Sample:
    """The observations of some tasks, with weights that sum to 1 in each model, and y less the offset."""
    counts, sizes = np.diff(data.bounds)[tasks], data.sizes[tasks]
    bounds = np.concatenate([[0], np.cumsum(counts)])
    chosen = np.arange(bounds[-1]) + np.repeat(data.bounds[tasks] - bounds[:-1], counts)
    weight = data.weight[chosen] / (sizes.sum() if shared else np.repeat(sizes, counts))
    response = data.y[chosen, 0] - data.offset[0, chosen]
    return Sample(
        data.rows[chosen], bounds, weight[None], response[None], len(tasks) if shared else 1, centred
    )


def suits_gram(X: Matrix, observations: int, fits: int, tall: int = 4) -> bool:
    """Whether Gram matrices of all features are small, or each fit has `tall` observations per feature.

    At 4, the matrices of five folds together are no larger than X.
    """
    p = X.shape[1]
    if sparse.issparse(X):
        return bool(fits * p * p <= SMALL and observations * p * p <= 2**27)
    return bool(fits * p * p <= SMALL or (p <= MOST_SLOTS and tall * fits * p <= observations))


class Squares:
    """The sums of squares of a `Sample`, with the intercepts eliminated."""

    def __init__(self, X: Matrix, sample: Sample) -> None:
        strata, outputs, p = len(sample.bounds) - 1, len(sample.weight), X.shape[1]
        fits = strata // sample.strata * outputs
        self.has_gram = p == 1 or suits_gram(X, outputs * len(sample.rows), fits)
        self._X = X if self.has_gram or sparse.issparse(X) else np.ascontiguousarray(X)
        self._rows, self._sample = rows_of(self._X), sample
        self._columns: columns.Columns | None = None
        self._eigenvalues: dict[bytes, Floats] = {}

        means = np.zeros((strata, outputs, p + 1))
        self._products = products = np.zeros((fits, p + 1 if self.has_gram else 2, p + 1))
        if isinstance(self._rows, Sparse) and not self.has_gram:
            accumulate_sparse(self._rows, sample, means, products)
        else:
            accumulate(self._rows, sample, means, products)
        diagonal = np.diagonal(products, axis1=1, axis2=2) if self.has_gram else products[:, 0]
        self.mean_x, self.mean_y = means[..., :p], means[..., p]
        self.curvature: Floats = diagonal[:, :p]
        self.null: Floats = diagonal[:, p] / 2
        """Each fit's loss at coefficients of zero."""
        self.cross: Floats = products[:, -1, :p]
        """Minus the gradient there."""

    def intercept(self, coef: Floats) -> Floats:
        """… × strata × outputs, for coefficients … × models × outputs × features."""
        return self.mean_y - np.einsum("...j,...j->...", coef, self.mean_x)  # type: ignore[no-any-return]

    def path(self, penalty: Penalty, blocks: Ints, request: Request) -> tuple[Floats, Floats]:
        """The coefficients, lambdas × fits × features, and the errors, lambdas × teams."""
        steps, teams = len(request.lambdas), len(request.unit)
        coef, errors = np.empty((steps, *request.start.shape)), np.empty((steps, teams))
        separable = traits(penalty).separable and teams == len(request.start)
        if separable and self.has_gram:
            gram_path(penalty, self._products, *request, coef, errors)
            return coef, errors

        curvature = np.ascontiguousarray(request.scale[:, None] * self.curvature)
        if separable and not isinstance(self._rows, Sparse):
            # A Lasso's support is no larger than the number of rows. Other penalties may run out of slots.
            longest = int(np.diff(self._sample.bounds[:: self._sample.strata]).max())
            slots = min(curvature.shape[1], 2 * longest + 40, MOST_SLOTS)
            if wide_path(penalty, self._rows, self._sample, curvature, slots, *request, coef, errors):
                return coef, errors

        key = blocks.tobytes()
        if key not in self._eigenvalues:
            self._eigenvalues[key] = np.full((len(curvature), len(blocks) - 1), -1.0)
        null = (request.scale * self.null).reshape(teams, -1).sum(axis=1)
        bends, convex = (self._eigenvalues[key], curvature.reshape(teams, -1)), traits(penalty).convex
        request = request._replace(terms=request.terms.by_team(teams), start=request.start.reshape(teams, -1))
        arguments = (*bends, null, convex, *request, coef.reshape(steps, teams, -1), errors)
        descent_path(penalty, self._by_columns(), blocks, *arguments)
        return coef, errors

    def _by_columns(self) -> columns.Columns:
        if self._columns is not None:
            return self._columns
        if self.has_gram:
            found = columns.from_gram(self._products)
        else:
            found = columns.from_rows(self._X, self._sample, self.mean_x, self.mean_y)
        if self.has_gram or len(found.values) <= 2 * SMALL:  # Every fold would keep a copy of a large X.
            self._columns = found
        return found
