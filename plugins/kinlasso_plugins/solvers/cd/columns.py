"""A least-squares problem stored by columns, for descent that takes one coordinate or block at a time.

Each fit has a *state*, linear in its coefficients, from which a partial derivative is cheap:

- from a Gram matrix, minus the gradient itself;
- from dense columns, which are centred and weighted, the residual;
- from sparse columns, which cannot be centred, the residual and then its scaled sum in each stratum.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Ints, Matrix
from kinlasso_plugins.solvers.linalg.rows import Sample
from kinlasso_plugins.solvers.linalg.vectors import add, allocation_free, dot, gathered_dot, scattered_add

GRAM, DENSE, SPARSE = range(3)
_NO_INDICES, _NO_MEANS = np.empty(0, np.uint32), np.empty((0, 0))


class Columns(NamedTuple):
    """The columns of all fits, in which feature j of fit f is column f·p + j."""

    form: int
    values: Floats
    starts: Ints
    """Each column begins at this place in `values`."""
    indices: Any
    """In the sparse form, each value has this place in its fit's state."""
    means: Floats
    """The sparse form keeps the means, columns × strata, each times the root of the stratum's weight."""
    origin: Floats
    """These are the states of all fits, one after the other, at coefficients of zero."""
    edges: Ints
    """Each fit's state begins at this place in `origin`."""


def from_gram(products: Floats) -> Columns:
    """Build the columns from Gram matrices whose last row and column are the response's."""
    fits, width, _ = products.shape
    starts = (np.arange(fits)[:, None] * width + np.arange(width - 1)).ravel() * width
    origin, edges = products[:, -1, :-1].flatten(), np.arange(fits + 1) * (width - 1)
    return Columns(GRAM, products.ravel(), starts, _NO_INDICES, _NO_MEANS, origin, edges)


def from_rows(X: Matrix, sample: Sample, mean_x: Floats, mean_y: Floats) -> Columns:
    """Build the columns from X and the means of each stratum and output. This copies the sample's rows."""
    (strata, outputs, p), own = mean_x.shape, sample.strata
    stratum, root = np.repeat(np.arange(strata), np.diff(sample.bounds)), np.sqrt(sample.weight)
    residual = root * (sample.response - mean_y[stratum].T)
    ends = sample.bounds[::own]
    fits = [(m, k, slice(ends[m], ends[m + 1])) for m in range(len(ends) - 1) for k in range(outputs)]
    extra = own if sparse.issparse(X) else 0
    states = [np.append(residual[k, span], np.zeros(extra)) for _, k, span in fits]
    origin, edges = np.concatenate(states), np.cumsum([0, *map(len, states)])

    if sparse.issparse(X):
        parts = [X[sample.rows[span]].tocsc() for _, _, span in fits]
        for part, (_, k, span) in zip(parts, fits, strict=True):
            part.data *= root[k, span][part.indices]
        values = np.concatenate([part.data for part in parts])
        indices = np.concatenate([part.indices for part in parts], dtype=np.uint32, casting="unsafe")
        starts = np.cumsum(np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]), dtype=np.intp)
        mass = np.stack([np.bincount(stratum, weight, strata) for weight in sample.weight], axis=1)
        means = (np.sqrt(mass)[..., None] * mean_x).reshape(-1, own, outputs, p).transpose(0, 2, 3, 1)
        return Columns(
            SPARSE, values, starts, indices, np.array(means.reshape(-1, own), order="C"), origin, edges
        )

    values, chunk = np.empty(p * len(origin)), max(2**16 // p, 32)
    for fit, (_, k, span) in enumerate(fits):
        table = values[p * edges[fit] : p * edges[fit + 1]].reshape(p, -1)
        for first in range(span.start, span.stop, chunk):
            some = slice(first, min(first + chunk, span.stop))
            block = (X[sample.rows[some]] - mean_x[stratum[some], k]) * root[k, some, None]
            table[:, first - span.start : some.stop - span.start] = block.T
    starts = (p * edges[:-1, None] + np.diff(edges)[:, None] * np.arange(p)).ravel()
    return Columns(DENSE, values, starts, _NO_INDICES, _NO_MEANS, origin, edges)


@allocation_free
def partial_derivative(columns: Columns, column: int, j: int, state: Floats) -> float:
    """Return the partial derivative in a column, which is its fit's feature j."""
    if columns.form == GRAM:
        return float(-state[j])
    first = columns.starts[column]
    if columns.form == DENSE:
        return -dot(state, columns.values[first:])
    means, last = columns.means[column], columns.starts[column + 1]
    total = -gathered_dot(columns.values[first:last], columns.indices[first:last], state)
    for stratum in range(len(means)):
        total += means[stratum] * state[len(state) - len(means) + stratum]
    return total


@allocation_free
def move(columns: Columns, column: int, change: float, state: Floats) -> None:
    """Update a state for a change in one coefficient."""
    first = columns.starts[column]
    if columns.form != SPARSE:
        add(state, -change, columns.values[first:])
        return
    means, last = columns.means[column], columns.starts[column + 1]
    scattered_add(state, columns.indices[first:last], -change, columns.values[first:last])
    for stratum in range(len(means)):
        state[len(state) - len(means) + stratum] -= change * means[stratum]


@allocation_free
def explained(columns: Columns, fit: int, state: Floats, centre: Floats, v: Floats) -> float:
    """Return how far a fit's loss at centre + v is below its loss at zero."""
    origin, total = columns.origin[columns.edges[fit] :], 0.0
    if columns.form == GRAM:
        for j in range(len(state)):
            total += (centre[j] + v[j]) * (origin[j] + state[j])
    else:
        sums = state[len(state) - columns.means.shape[1] :]
        total = dot(origin[: len(state)], origin) - dot(state, state) + 2 * dot(sums, sums)
    return total / 2
