"""The learning of a filler from training rows, by EM. See docs/methods/empty-cells.md."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy

from kinlasso._data.arrays import Floats, Ints
from kinlasso._input.filler import Filler, Normal, TaskOfRows, condition, plain_form
from kinlasso._input.schema import Schema

ROWS_PER_VARIABLE, BLOCK_SIZES = 10, (20, 100)
"""A block has one variable for this many rows, within these limits."""
FEWEST_CELLS = 3
"""A model keeps no mean of fewer values, which would give their rows away."""
_CLUSTERED, _POINTS, _STEPS, _TOLERANCE = 2000, 16, 200, 1e-4


class _Rows(NamedTuple):
    task: Ints
    weight: Floats
    copies: Floats
    """The number of rows that each stands for."""
    members: sparse.csr_array
    """The indicators of tasks × rows."""

    def means(self, X: Floats) -> tuple[Floats, Floats]:
        """Return each task's mean of the known cells, which is exact if they are equal, and their weight."""
        known, origin = ~np.isnan(X), np.zeros((self.members.shape[0], X.shape[1]))
        rows, variables = np.nonzero(known)
        origin[self.task[rows], variables] = X[known]
        sizes = self.members @ (self.weight[:, None] * known)
        sums = self.members @ (self.weight[:, None] * np.where(known, X - origin[self.task], 0))
        return origin + _ratio(sums, sizes), sizes


def learn_filler(
    schema: Schema, cells: Floats, weight: Floats, task: TaskOfRows, columns: Sequence[str], *, stored: bool
) -> Filler | None:
    """Learn how some columns predict each other.

    A filler to be `stored` in a model covers complete columns too, and hides the means of tiny tasks.
    """

    def read(name: str) -> Floats:
        return plain_form(name, schema.levels).evaluate(schema.values(cells, [name]))

    return filler_of_variables(schema, read, weight, task, columns, stored=stored)


def filler_of_variables(
    schema: Schema,
    read: Callable[[str], Floats],
    weight: Floats,
    task: TaskOfRows,
    columns: Sequence[str],
    *,
    stored: bool,
    copies: Floats | None = None,
) -> Filler | None:
    """Learn from each column's variables, in rows that stand for some `copies`, or for whole weights."""
    if copies is None:
        copies = np.ones_like(weight) if (weight % 1).any() else weight
    used, (labels, index) = np.flatnonzero(weight > 0), task
    used = used[np.argsort(index[used], kind="stable")]
    index, weight = index[used].clip(0), weight[used]
    members = sparse.csr_array((np.ones(len(used)), (index, np.arange(len(used)))))
    rows = _Rows(index, weight, copies[used], members)
    size = int(np.clip(rows.copies.sum() / ROWS_PER_VARIABLE, *BLOCK_SIZES))
    variables = {}
    for name in columns:
        if len(schema.levels.get(name, ())) <= size:
            own = read(name)[used]
            variables[name] = np.where(abs(own) < 1e150, own, np.nan)  # The fit refuses larger numbers.
    normals = tuple(
        _normal(schema, {name: variables[name] for name in block}, rows, len(labels), stored)
        for block in _blocks(variables, rows, size)
        if stored or any(np.isnan(variables[name]).any() for name in block)
    )
    return Filler(tuple(labels), normals) if normals else None


def _blocks(variables: dict[str, Floats], rows: _Rows, size: int) -> Iterator[list[str]]:
    """Divide the columns into blocks of at most `size` variables, and keep correlated ones together."""
    columns = list(variables)
    for first in range(0, len(columns), _CLUSTERED):
        names = columns[first : first + _CLUSTERED]
        widths = np.array([variables[name].shape[1] for name in names])
        if widths.sum() <= size:
            yield names
            continue
        X, starts = np.hstack([variables[name] for name in names]), widths.cumsum() - widths
        X = np.nan_to_num(X - rows.means(X)[0][rows.task]) * np.sqrt(rows.weight)[:, None]
        X = _ratio(X, np.linalg.norm(X, axis=0))
        near = np.maximum.reduceat(np.maximum.reduceat(abs(X.T @ X), starts), starts, axis=1)
        tree = hierarchy.linkage((1 - near[np.triu_indices(len(names), 1)]).clip(0).round(9), "average")
        block: list[int] = []
        branches = [hierarchy.to_tree(tree)]
        while branches:
            branch = branches.pop()
            if branch.count > size or widths[leaves := branch.pre_order()].sum() > size:
                branches += branch.left, branch.right
            elif widths[block + leaves].sum() > size:
                yield [names[j] for j in sorted(block)]
                block = leaves
            else:
                block += leaves
        yield [names[j] for j in sorted(block)]


def _normal(schema: Schema, variables: dict[str, Floats], rows: _Rows, n_tasks: int, stored: bool) -> Normal:
    X = np.hstack(list(variables.values()))
    columns = tuple(name for name, own in variables.items() for _ in own.T)
    means, covariance = _moments(X, np.equal.outer(columns, columns), rows, FEWEST_CELLS * stored)
    curved = {name for basis in schema.bases for name in basis.columns}
    shape = [
        _shape(own, rows) if name in curved or np.isnan(own).any() else np.zeros(_POINTS)
        for name, own in zip(columns, (X - means[rows.task]).T, strict=True)
    ]
    names = tuple(one for name in variables for one in plain_form(name, schema.levels).names)
    return Normal(names, columns, means[-n_tasks - 1 :], covariance, np.array(shape))


def _moments(X: Floats, same_column: Floats, rows: _Rows, fewest: int) -> tuple[Floats, Floats]:
    """Return each task's means, the common ones, and the covariance within tasks.

    A task with under the `fewest` cells of a variable gets its common mean.
    """
    own, sizes = rows.means(X)
    counts = rows.members @ (rows.copies[:, None] * ~np.isnan(X))
    within = rows.weight @ np.nan_to_num(X - own[rows.task]) ** 2
    trust = _trust(own, sizes, within, same_column)
    describes = (same_column @ within == 0) & (counts > 1).any(axis=0)
    # This keeps the slopes on a column that few rows have from fitting noise.
    shrink = 1 / (1 + len(within) ** 2 / counts.sum(axis=0).clip(1) / rows.copies.sum())
    shrink = np.where(same_column, 1, np.outer(shrink, shrink))

    covariance, total = np.diag(_ratio(within, sizes.sum(axis=0))), rows.weight.sum()
    found, found_sizes = own, sizes
    for _ in range(_STEPS):
        origin = found[found_sizes.argmax(axis=0), np.arange(len(within))]
        centre = origin + _ratio((found_sizes * (found - origin)).sum(axis=0), found_sizes.sum(axis=0))
        means = np.where(describes & (sizes > 0), own, centre + trust * (found - centre))
        apart, _, unseen = condition(X - means[rows.task], covariance, rows.weight)
        before, covariance = covariance, shrink * (apart.T * rows.weight @ apart + unseen) / total
        found_sizes = np.outer(rows.members @ rows.weight, np.ones(len(within)))
        earlier, found = found, means + rows.members @ (rows.weight[:, None] * apart) / found_sizes
        scale = np.sqrt(covariance.diagonal())
        change = _ratio(np.r_[_ratio(covariance - before, scale[:, None]), found - earlier], scale)
        if not np.isnan(X).any() or abs(change).max() < _TOLERANCE:
            break
    return np.vstack([np.where(describes | (counts >= fewest), means, centre), centre]), covariance


def _trust(means: Floats, sizes: Floats, within: Floats, same_column: Floats) -> Floats:
    """Return the share of each task's departure from the common mean that is kept, by a one-way analysis.

    The levels of a column have one share, so that their means still sum to 1.
    """
    rows, tasks = sizes.sum(axis=0), np.count_nonzero(sizes, axis=0)
    between = (sizes * (means - _ratio((sizes * means).sum(axis=0), rows)) ** 2).sum(axis=0)
    noise = _ratio(same_column @ within, rows - tasks)
    signal = _ratio(same_column @ between - (tasks - 1) * noise, rows - _ratio((sizes**2).sum(axis=0), rows))
    return _ratio(sizes * signal.clip(0), sizes * signal.clip(0) + noise)


def _shape(apart: Floats, rows: _Rows) -> Floats:
    """Return the standardised means of equal slices of the sorted values. Few values have fewer slices."""
    order = np.argsort(apart)[: np.isfinite(apart).sum()]
    values, weight, slices = apart[order], rows.weight[order], _POINTS
    while slices > 1 and rows.copies[order].sum() < slices * FEWEST_CELLS:
        slices //= 2
    edges = np.linspace(0, weight.sum(), slices + 1)
    sums = np.diff(np.interp(edges, np.r_[0, weight.cumsum()], np.r_[0, (weight * values).cumsum()]))
    return np.repeat(_ratio(sums - sums.mean(), sums.std()), _POINTS // slices)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """Divide, and return 0 where the divisor is not positive."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))
