"""A smooth curve, as a table of values at a column's quantiles."""

from dataclasses import dataclass, replace

import numpy as np

from kinlasso.plugin import Basis, Column, Floats, InputError, Knots, Line, Term

_DECAY = 1.5
"""The kth cosine is divided by k to this power, so that a penalty prefers smooth curves."""


@dataclass(frozen=True)
class Curve(Term):
    """A line and a smooth curve around it, which is linear between knots at the quantiles.

    The curve's features are cos(kπu)/k^1.5 at the knots, where u is a knot's mid-rank in (0, 1), so skew and
    outliers do them no harm. They are centred, freed of the line between the outer knots, and scaled to a
    total variance of 1. Beyond those knots, only the line goes on. A column with fewer than three distinct
    knots gets just its line.

    Parameters
    ----------
    knots : int, default 9
        The number of quantiles, evenly spaced from 1% to 99%. Equal ones count once.
    cosines : int, default 6
        The most features that the curve has besides the line.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import Column
    >>> from kinlasso_plugins.terms import Curve
    >>> line, curve = Curve(knots=5).learn(Column("age", np.arange(20.0, 81), np.ones(61)))
    >>> curve.knots.tolist(), curve.names
    ([20.0, 35.0, 50.0, 65.0, 80.0], ('age (curve 1)', 'age (curve 2)', 'age (curve 3)'))
    """

    knots: int = 9
    cosines: int = 6

    def __post_init__(self) -> None:
        if self.knots < 3 or self.cosines < 1:
            raise InputError(f"A curve needs at least 3 knots and 1 cosine, which {self} lacks.")

    def learn(self, *columns: Column) -> list[Basis]:
        (column,) = columns
        values, share = column.values, column.weight / column.weight.sum()
        curve = cosines_of_ranks(column, self.knots, self.cosines)
        if curve is None or len(curve.knots) < 3:
            return [Line(column.name)]
        return [Line(column.name), _without_line(curve, values, share)]


def cosines_of_ranks(column: Column, n_knots: int, most: int) -> Knots | None:
    """Tabulate the damped cosines at a column's quantiles, or return None if those are all equal."""
    order = np.argsort(column.values)
    values, below = column.values[order], np.r_[0, np.cumsum(column.weight[order])] / column.weight.sum()
    # The margin keeps rounding from moving a quantile that falls exactly between two rows.
    knots = np.unique(values[np.searchsorted(below[1:], np.linspace(0.01, 0.99, n_knots) - 1e-12)])
    if len(knots) < 2:
        return None
    ranks = (below[np.searchsorted(values, knots)] + below[np.searchsorted(values, knots, "right")]) / 2
    k = np.arange(1, min(most, len(knots) - 1) + 1)
    return Knots(column.name, _rounded(knots), np.cos(np.pi * np.outer(ranks, k)) / k**_DECAY)


def _rounded(knots: Floats) -> Floats:
    """Drop the digits that move a knot by under 5% of the way to the next, so it is no person's own value."""
    gaps = np.diff(knots)
    room = np.minimum(np.r_[gaps, np.inf], np.r_[np.inf, gaps])
    digits = -np.floor(np.log10(room / 10)).astype(int)
    return np.array([round(knot, n) for knot, n in zip(knots.tolist(), digits.tolist(), strict=True)])


def _without_line(curve: Knots, values: Floats, share: Floats) -> Knots:
    """Remove the mean and the line from the features, and rotate them to be uncorrelated."""
    knots = curve.knots
    root = _root_of_gram(knots, values, share)
    line = np.column_stack([np.ones(len(knots)), (knots - knots[0]) / np.ptp(knots)])
    table = curve.table - line @ np.linalg.lstsq(root @ line, root @ curve.table)[0]
    _, sizes, axes = np.linalg.svd(root @ table, full_matrices=False)
    kept = min(len(sizes), len(knots) - 2)  # The mean and the line have taken two of the knots' dimensions.
    table = table @ axes[:kept].T / np.linalg.norm(sizes[:kept])
    return replace(curve, table=table * np.where(table[-1] < 0, -1, 1))


def _root_of_gram(knots: Floats, values: Floats, share: Floats) -> Floats:
    """Return R such that the features of a table T have the weighted Gram matrix (RT)ᵀ(RT).

    Each row mixes two neighbouring knots, so the Gram matrix of the knots is tridiagonal.
    """
    size = len(knots)
    place = np.interp(values, knots, np.arange(size))
    left = np.minimum(place.astype(np.intp), size - 2)
    right = place - left
    diagonal = np.bincount(left, share * (1 - right) ** 2, size) + np.bincount(
        left + 1, share * right**2, size
    )
    beside = np.bincount(left, share * right * (1 - right), size - 1)
    sizes, axes = np.linalg.eigh(np.diag(diagonal) + np.diag(beside, -1))
    return np.asarray(np.sqrt(sizes.clip(0))[:, None] * axes.T)
