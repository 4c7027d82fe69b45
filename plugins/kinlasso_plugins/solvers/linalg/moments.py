"""Weighted means, variances and Gram matrices, taken about each stratum's own mean.

Sums are taken about a stratum's first row. A huge mean then cancels nothing, and a column that is
constant in the stratum gives exact zeros.
"""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, kernel
from kinlasso_plugins.solvers.linalg.blas import add_products
from kinlasso_plugins.solvers.linalg.rows import Dense, Sample, Sparse, read_row
from kinlasso_plugins.solvers.linalg.vectors import add, allocation_free

CHUNK = 256
"""A product of this many rows reaches BLAS's full speed and still stays in the cache."""


class NullModel(NamedTuple):
    """The mean loss with all coefficients zero and the intercepts fitted, before any loss weight."""

    value: Floats
    """Each model has one value."""
    gradient: Floats
    """The gradient is fits × features."""
    curvature: Floats
    """This is roughly the Hessian's diagonal, fits × features. It is exactly 0 for a constant column."""


class Moments:
    """The sums of squares of a `Sample` on p features, with the intercepts eliminated.

    `products` is as `accumulate` fills it: with whole Gram matrices if `gram`.
    """

    def __init__(self, X: Dense | Sparse, sample: Sample, p: int, *, gram: bool) -> None:
        strata, outputs = len(sample.bounds) - 1, len(sample.weight)
        gram = gram or p == 1  # `accumulate` takes any square `products` for Gram matrices.
        means = np.zeros((strata, outputs, p + 1))
        self.products = products = np.zeros((strata // sample.strata * outputs, p + 1 if gram else 2, p + 1))
        if isinstance(X, Sparse) and not gram:
            accumulate_sparse(X, sample, means, products)
        else:
            accumulate(X, sample, means, products)
        diagonal = np.diagonal(products, axis1=1, axis2=2) if gram else products[:, 0]
        self.mean_x, self.mean_y = means[..., :p], means[..., p]
        # A response that varies only by rounding is constant, and no gap could be small relative to that.
        rounding = 1e-28 * np.square(self.mean_y).reshape(-1, sample.strata, outputs).max(axis=1).ravel()
        value = np.where(diagonal[:, p] > rounding, diagonal[:, p] / 2, 0.0)
        self.null = NullModel(value, -products[:, -1, :p], diagonal[:, :p])


@allocation_free
def _shift(line: Floats, origin: Floats, root: float, total: Floats) -> None:
    for j in range(len(line)):
        line[j] = root * (line[j] - origin[j])
        total[j] += root * line[j]


@kernel
def accumulate(X: Dense | Sparse, sample: Sample, means: Floats, products: Floats) -> None:
    """Fill the zeroed `means` (strata × outputs × (p + 1)) and `products` (fits × ? × (p + 1)).

    Column p is the response. With p + 1 rows per fit, `products` gets Gram matrices; with 2, only their
    diagonals and their last rows.
    """
    strata, outputs, width = means.shape
    p, full = width - 1, products.shape[1] == width
    panel = np.empty((CHUNK if full else 1, width))
    origin = np.empty((1, width))[0]
    for index in range(strata * outputs):
        stratum, output = divmod(index, outputs)
        out, mean = products[stratum // sample.strata * outputs + output], means[stratum, output]
        first, last = sample.bounds[stratum], sample.bounds[stratum + 1]
        mass, filled = 0.0, 0
        for i in range(first, last):
            line = panel[filled]
            read_row(X, sample.rows[i], line[:p])
            line[p] = sample.response[output, i]
            if i == first:
                for j in range(width):
                    origin[j] = line[j] if sample.centred else 0.0
            _shift(line, origin, math.sqrt(sample.weight[output, i]), mean)
            mass += sample.weight[output, i]
            if not full:
                for j in range(width):
                    out[0, j] += line[j] * line[j]
                add(out[1], line[p], line)
            elif (filled := filled + 1) == CHUNK or i == last - 1:
                add_products(out, panel, filled, width)
                filled = 0
        share = 1 / mass if sample.centred and mass > 0 else 0.0
        _centre(out, mean, share, full)
        for j in range(width):
            mean[j] = origin[j] + share * mean[j] if share > 0 else 0.0
    for fit in range(len(products) if full else 0):
        for j in range(width):
            for k in range(j):
                products[fit, k, j] = products[fit, j, k]


@allocation_free
def _centre(products: Floats, total: Floats, share: float, full: bool) -> None:
    for j in range(len(total)):
        if full:
            add(products[j, : j + 1], -share * total[j], total)
        else:
            products[0, j] -= share * total[j] * total[j]
            products[1, j] -= share * total[j] * total[-1]


@kernel
def accumulate_sparse(X: Sparse, sample: Sample, means: Floats, products: Floats) -> None:
    """Do as `accumulate` with 2 rows per fit, in time proportional to the number of stored entries."""
    strata, outputs, width = means.shape
    sums = np.empty((2, width))
    for index in range(strata * outputs):
        stratum, output = divmod(index, outputs)
        out, mean = products[stratum // sample.strata * outputs + output], means[stratum, output]
        first, mass, origin = sample.bounds[stratum], 0.0, 0.0
        for j in range(width):
            sums[0, j] = sums[1, j] = 0.0
        for i in range(first, sample.bounds[stratum + 1]):
            origin = sample.response[output, first] if sample.centred else 0.0
            weight, y, row = sample.weight[output, i], sample.response[output, i] - origin, sample.rows[i]
            indices, values = X.indices[X.starts[row] :], X.values[X.starts[row] : X.starts[row + 1]]
            for k in range(len(values)):
                mean[indices[k]] += weight * values[k]
                sums[0, indices[k]] += weight * values[k] * values[k]
                sums[1, indices[k]] += weight * values[k] * y
            mean[-1], sums[0, -1], mass = mean[-1] + weight * y, sums[0, -1] + weight * y * y, mass + weight
        share = 1 / mass if sample.centred and mass > 0 else 0.0
        for j in range(width):
            spread = sums[0, j] - share * mean[j] ** 2
            if spread > 1e-12 * sums[0, j]:  # Anything less is a constant's rounding.
                out[0, j] += spread
                out[1, j] += sums[1, j] - share * mean[j] * mean[-1]
            mean[j] *= share
        mean[-1] += origin
