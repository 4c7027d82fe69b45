"""Weighted means, variances and Gram matrices, taken about each stratum's own mean.

Sums are taken about a stratum's first row. A huge mean then cancels nothing, and a column that is
constant in the stratum gives exact zeros.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Matrix, by_reference, kernel
from kinlasso_plugins.solvers.linalg.blas import add_products
from kinlasso_plugins.solvers.linalg.rows import Rows, Sample, read_row, rows_of
from kinlasso_plugins.solvers.linalg.vectors import add, allocation_free

CHUNK = 256
"""A product of this many rows reaches BLAS's full speed and still stays in the cache."""


class Moments(NamedTuple):
    """The moments of p features and, as column p, of the response y − offset."""

    means: Floats
    """The means are strata × (p + 1). They are 0 if the sample is not centred."""
    products: Floats
    """Each model has its mean products about those means: a Gram matrix, or its diagonal and last row."""

    @property
    def diagonal(self) -> Floats:
        whole = self.products.shape[1] == self.products.shape[2]
        return np.diagonal(self.products, axis1=1, axis2=2) if whole else self.products[:, 0]


def moments_of(X: Matrix, sample: Sample, *, gram: bool) -> Moments:
    """Compute a sample's moments, with whole Gram matrices if `gram`."""
    strata, width = len(sample.share), X.shape[1] + 1
    gram = gram or width == 2
    found = Moments(
        np.zeros((strata, width)), np.zeros((strata // sample.strata, width if gram else 2, width))
    )
    if sparse.issparse(X) and not gram:
        _accumulate_sparse(rows_of(X), sample, *found)
    else:
        _accumulate(rows_of(X), sample, *found, np.empty((CHUNK if gram else 1, width)), np.empty(width))
    return found


@allocation_free
def _shift(line: Floats, origin: Floats, root: float, total: Floats) -> None:
    for j in range(len(line)):
        line[j] = root * (line[j] - origin[j])
        total[j] += root * line[j]


@allocation_free
def _add_squares(total: Floats, line: Floats) -> None:
    for j in range(len(line)):
        total[j] += line[j] * line[j]


@kernel
def _accumulate(
    rows: Rows, observed: Sample, means: Floats, products: Floats, panel: Floats, origin: Floats
) -> None:
    X, sample = by_reference(rows), by_reference(observed)
    width = means.shape[1]
    p, full = width - 1, products.shape[1] == width
    for stratum in range(len(means)):
        out, mean = products[stratum // sample.strata], means[stratum]
        first, last = sample.bounds[stratum], sample.bounds[stratum + 1]
        mass, filled = 0.0, 0
        for i in range(first, last):
            line, weight = panel[filled], sample.share[stratum] * sample.weight[i]
            read_row(X, sample.rows[i], line[:p])
            line[p], mass = sample.y[i, 0] - sample.offset[0, i], mass + weight
            for j in range(width if i == first else 0):
                origin[j] = line[j] if sample.centred else 0.0
            _shift(line, origin, math.sqrt(weight), mean)
            if not full:
                _add_squares(out[0], line)
                add(out[1], line[p], line)
            elif (filled := filled + 1) == CHUNK or i == last - 1:
                add_products(out, panel, filled)
                filled = 0
        share = 1 / mass if sample.centred and mass > 0 else 0.0
        for j in range(width):
            if full:
                add(out[j, : j + 1], -share * mean[j], mean)
            else:
                out[0, j] -= share * mean[j] * mean[j]
                out[1, j] -= share * mean[j] * mean[p]
        for j in range(width):
            mean[j] = origin[j] + share * mean[j] if share > 0 else 0.0
    for model in range(len(products) if full else 0):
        for j in range(width):
            for k in range(j):
                products[model, k, j] = products[model, j, k]


@kernel
def _accumulate_sparse(X: Rows, sample: Sample, means: Floats, products: Floats) -> None:
    """Take time in proportion to the number of stored entries."""
    for stratum in range(len(means)):
        out, mean, sums = products[stratum // sample.strata], means[stratum], np.zeros(products.shape[1:])
        first, mass, origin = sample.bounds[stratum], 0.0, 0.0
        for i in range(first, sample.bounds[stratum + 1]):
            origin = sample.y[first, 0] - sample.offset[0, first] if sample.centred else 0.0
            weight = sample.share[stratum] * sample.weight[i]
            y = sample.y[i, 0] - sample.offset[0, i] - origin
            for k in range(X.starts[sample.rows[i]], X.starts[sample.rows[i] + 1]):
                mean[X.indices[k]] += weight * X.values[k]
                sums[0, X.indices[k]] += weight * X.values[k] * X.values[k]
                sums[1, X.indices[k]] += weight * X.values[k] * y
            mean[-1], sums[0, -1], mass = mean[-1] + weight * y, sums[0, -1] + weight * y * y, mass + weight
        share = 1 / mass if sample.centred and mass > 0 else 0.0
        for j in range(len(mean)):
            spread = sums[0, j] - share * mean[j] ** 2
            if spread > 1e-12 * sums[0, j]:  # Anything less is a constant's rounding.
                out[0, j] += spread
                out[1, j] += sums[1, j] - share * mean[j] * mean[-1]
            mean[j] *= share
        mean[-1] += origin
