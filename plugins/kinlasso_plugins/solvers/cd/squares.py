"""A weighted least-squares problem, in the form that suits its shape."""

from functools import cached_property

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Penalty, Problem, Tasks
from kinlasso_plugins.solvers.cd.gram_path import gram_path
from kinlasso_plugins.solvers.cd.moments import accumulate
from kinlasso_plugins.solvers.cd.rows import Sample, rows_of
from kinlasso_plugins.solvers.cd.terms import Terms
from kinlasso_plugins.solvers.cd.wide_path import wide_path

SMALL = 2**18
"""Numbers (2 MB) that are always worth keeping."""
MOST_SLOTS = 2040
"""The side of the largest matrix to factor. Rows a power of two apart would compete for the cache."""


def observations(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The observations of the problem's tasks, and each task's bounds among them."""
    data, counts = problem.data, np.diff(problem.data.bounds)[problem.tasks]
    bounds = np.concatenate([[0], np.cumsum(counts)])
    return np.arange(bounds[-1]) + np.repeat(data.bounds[problem.tasks] - bounds[:-1], counts), bounds


def sample_of(problem: Problem) -> Sample:
    """The problem's observations, with weights that sum to 1 in each model and y less the offset."""
    data, (chosen, bounds) = problem.data, observations(problem)
    sizes = data.sizes[problem.tasks]
    weight = data.weight[chosen] / (sizes.sum() if problem.shared else np.repeat(sizes, np.diff(bounds)))
    response = data.y[chosen, 0] - data.offset[0, chosen]
    strata = len(sizes) if problem.shared else 1
    return Sample(
        data.rows[chosen], bounds, weight[None], response[None], strata, bool(problem.fit_intercept)
    )


class Squares:
    """The sums of squares of a `Sample`, with the intercepts eliminated."""

    def __init__(self, data: Tasks, sample: Sample) -> None:
        self.X, self.sample = rows_of(data), sample
        strata, outputs, p = len(sample.bounds) - 1, len(sample.weight), data.n_features
        fits, n = strata // sample.strata * outputs, len(sample.rows)
        small = fits * p * p <= SMALL
        self.has_gram = small or (not sparse.issparse(data.X) and p <= MOST_SLOTS and 2 * fits * p <= n)
        means = np.zeros((strata, outputs, p + 1))
        self.products = np.zeros((fits, p + 1 if self.has_gram or p == 1 else 2, p + 1))
        accumulate(self.X, sample, means, self.products)
        self.mean_x, self.mean_y = np.ascontiguousarray(means[..., :p]), means[..., p].copy()
        diagonal = np.diagonal(self.products, axis1=1, axis2=2) if self.has_gram else self.products[:, 0]
        self.curvature, self.null = np.ascontiguousarray(diagonal[:, :p]), diagonal[:, p] / 2
        self.cross = self.products[:, -1, :p]
        if not self.has_gram:
            self.X = rows_of(data, contiguous=True)

    @cached_property
    def slots(self) -> int:
        """The largest working set. A Lasso's support is no larger than the number of rows."""
        longest = int(np.diff(self.sample.bounds[:: self.sample.strata]).max())
        return min(self.curvature.shape[1], 2 * longest + 40, MOST_SLOTS)

    def path(
        self,
        penalty: Penalty,
        scale: Floats,
        terms: Terms,
        lambdas: Floats,
        start: Floats,
        unit: Floats,
        tol: float,
        max_iter: int,
    ) -> tuple[Floats, Floats]:
        """Coefficients (lambdas × fits × features) and errors (lambdas × fits), each fit's loss times `scale`."""
        coef, errors = np.empty((len(lambdas), *start.shape)), np.empty((len(lambdas), len(start)))
        common = scale, terms, lambdas, start, unit, tol, max_iter, coef, errors
        if self.has_gram:
            gram_path(penalty, self.products, *common)
        else:
            curvature = scale[:, None] * self.curvature
            assert wide_path(penalty, self.X, self.sample, curvature, self.slots, *common)
        return coef, errors
