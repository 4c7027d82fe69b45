"""A quadratic model stored by columns, for descent that takes one coordinate or block at a time.

Each fit has a *state*, linear in its step δ, from which the change in a partial derivative is cheap. From a
Gram matrix, the state is that change itself. From columns of X and a diagonal Hessian H it is H·X·δ, and its
scaled sum in each stratum, which stands in for centring the columns.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Ints, Matrix
from kinlasso_plugins.solvers.linalg.rows import Sample
from kinlasso_plugins.solvers.linalg.vectors import add, allocation_free, dot, gathered_dot, vectorised

GRAM, DENSE, SPARSE = range(3)
_NO_INDICES = np.empty(0, np.uint32)


class Columns(NamedTuple):
    """The columns of all models, in which feature j of model m is column m·p + j."""

    form: int
    values: Floats
    starts: Ints
    """Each column begins at this place in `values`."""
    indices: Any
    """In the sparse form, each value has this place among its model's observations."""


class Fit(NamedTuple):
    """One fit's part of the model."""

    first: int
    """This is the number of its first column."""
    scale: float
    metric: Floats
    """This is the diagonal of H."""
    means: Floats
    """The means are features × strata, weighted by H, and times the root of the stratum's total."""
    state: Floats
    sums: Floats


def from_gram(products: Floats) -> Columns:
    """Build the columns from Gram matrices whose last row and column are the response's."""
    models, width, _ = products.shape
    starts = (np.arange(models)[:, None] * width + np.arange(width - 1)).ravel() * width
    return Columns(GRAM, products.ravel(), starts, _NO_INDICES)


def from_rows(X: Matrix, sample: Sample, means: Floats) -> Columns:
    """Copy the sample's rows of X. Dense columns lose their strata's `means`, so that none can blur them."""
    p, ends = X.shape[1], sample.bounds[:: sample.strata]
    spans = list(map(slice, ends[:-1], ends[1:]))
    if sparse.issparse(X):
        parts = [X[sample.rows[span]].tocsc() for span in spans]
        indices = np.concatenate([part.indices for part in parts], dtype=np.uint32, casting="unsafe")
        starts = np.cumsum(np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]), dtype=np.intp)
        return Columns(SPARSE, np.concatenate([part.data for part in parts]), starts, indices)
    values, chunk = np.empty(p * ends[-1]), max(2**16 // p, 32)
    stratum = np.repeat(np.arange(len(means)), np.diff(sample.bounds))
    for span in spans:
        table = values[p * span.start : p * span.stop].reshape(p, -1)
        for first in range(span.start, span.stop, chunk):
            some = slice(first, min(first + chunk, span.stop))
            centred = X[sample.rows[some]] - means[stratum[some]]
            table[:, first - span.start : some.stop - span.start] = centred.T
    starts = p * ends[:-1, None] + np.diff(ends)[:, None] * np.arange(p)
    return Columns(DENSE, values, starts.ravel(), _NO_INDICES)


@allocation_free
def prepare(columns: Columns, fit: Fit, j: int, bounds: Ints, factors: Floats) -> float:
    """Find the means of a feature, and return its curvature. `factors` are the strata's totals to the −½."""
    first, means = columns.starts[fit.first + j], fit.means[j]
    if columns.form == GRAM:
        return float(fit.scale * columns.values[first + j])
    squares, stratum, means[:] = 0.0, 0, 0.0
    count = len(fit.state) if columns.form == DENSE else columns.starts[fit.first + j + 1] - first
    for entry in range(count):
        i = entry if columns.form == DENSE else int(columns.indices[first + entry])
        x = columns.values[first + entry]
        while i >= bounds[stratum + 1] - bounds[0]:
            stratum += 1
        squares += fit.metric[i] * x * x
        if len(means):
            means[stratum] += fit.metric[i] * x * factors[stratum]
    return max(squares - dot(means, means), 1e-12 * squares)


@allocation_free
def derivative(columns: Columns, fit: Fit, j: int) -> float:
    """Return how much the step has changed the partial derivative in a feature."""
    if columns.form == GRAM:
        return float(fit.state[j])
    first, centring = columns.starts[fit.first + j], dot(fit.sums, fit.means[j])
    if columns.form == DENSE:
        return dot(fit.state, columns.values[first:]) - centring
    span = slice(first, columns.starts[fit.first + j + 1])
    return gathered_dot(columns.values[span], columns.indices[span], fit.state) - centring


@vectorised
def move(columns: Columns, fit: Fit, j: int, change: float) -> None:
    """Update the state for a change in one coefficient."""
    first, state, metric = columns.starts[fit.first + j], fit.state, fit.metric
    values = columns.values[first:]
    if columns.form == GRAM:
        add(state, fit.scale * change, values)
        return
    add(fit.sums, change, fit.means[j])
    if columns.form == DENSE:
        for i in range(len(state)):
            state[i] += change * metric[i] * values[i]
        return
    indices = columns.indices[first : columns.starts[fit.first + j + 1]]
    for i in range(len(indices)):
        state[indices[i]] += change * metric[indices[i]] * values[i]


@vectorised
def squared_length(fit: Fit) -> float:
    """Return δᵀXᵀHXδ for centred columns of X."""
    result = -dot(fit.sums, fit.sums)
    for i in range(len(fit.state)):
        result += fit.state[i] * fit.state[i] / fit.metric[i]
    return result
