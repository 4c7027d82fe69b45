"""The curves and pairs that a job's columns could have, evaluated on a sample of its rows."""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Basis, Column, Floats, Inputs, Ints, Job, Knots, Levels, Product
from kinlasso_plugins.terms import Curve
from kinlasso_plugins.terms.pair import margin

SAMPLE = 4_000, 30_000
"""The screening reads a tenth of the rows, within these limits, and at least ten for each task."""
MOST_CURVES, MOST_PAIRED, MOST_DESCRIPTORS = 24, 10, 4
"""The numbers of leading columns that are offered a curve and pairs, and of descriptors that join those."""

LONG_TAIL = 3
"""A tail is long if its outer knot is this many interquartile ranges from the median. A normal's is 1.7."""


class Offer(NamedTuple):
    """A curve or a pair of some input columns, with its features in the sample."""

    columns: tuple[int, ...]
    bases: tuple[Basis, ...]
    features: Floats


class Offers:
    """Learns each form once for all folds, which it may since no form depends on y."""

    def __init__(self, job: Job, inputs: Inputs) -> None:
        data, self._inputs = job.data, inputs
        pooled = np.flatnonzero(np.isin(data.task, job.pool))
        size = min(len(pooled), max(int(np.clip(len(pooled) / 10, *SAMPLE)), 10 * len(job.pool)))
        self.sample: Ints = pooled[np.arange(size) * len(pooled) // size]
        """Evenly spaced observations, which are thus stratified by task and by y."""
        columns = job.columns_of(np.arange(data.n_features))[:, 0]
        barred = columns[:0] if (weights := job.setup.penalty_weights) is None else columns[np.isinf(weights)]
        self._open = np.setdiff1d(inputs.open, barred)
        self.share = MOST_CURVES / max(len(self._open), MOST_CURVES)
        """The share of the open columns that get an offer."""
        self._describes = np.bincount(columns, ~data.descriptors, len(inputs.names)) == 0
        self._column, self._pair = cache(self._sampled_column), cache(self._learn_pair)
        self._curves, self._margin = cache(self._learn_curves), cache(self._learn_margin)

    def among(self, promise: Floats) -> list[Offer]:
        """List the offers for the open columns that promise most."""
        ranked = self._open[np.argsort(-promise[self._open], kind="stable")]
        varying, describing = ranked[~self._describes[ranked]], ranked[self._describes[ranked]]
        offers = [offer for j in varying[:MOST_CURVES].tolist() for offer in self._curves(j)]
        if self._inputs.most == "curves":
            return offers
        paired = np.sort(np.r_[varying[:MOST_PAIRED], describing[:MOST_DESCRIPTORS]]).tolist()
        pairs = combinations([j for j in paired if self._margin(j)], 2)
        return offers + [
            self._pair(j, k) for j, k in pairs if not (self._describes[j] and self._describes[k])
        ]

    def _learn_pair(self, j: int, k: int) -> Offer:
        (first, left), (second, right) = filter(None, map(self._margin, (j, k)))
        return Offer((j, k), (Product(first, second),), (left.T[:, None] * right.T).reshape(-1, len(left)).T)

    def _learn_curves(self, j: int) -> list[Offer]:
        column, values = self._column(j)
        if column.levels or not len(column.values):
            return []
        curve = Curve().learn(column)[-1]
        if not isinstance(curve, Knots):
            return []
        bases = curve, *_logarithm(column, curve.knots)
        return [Offer((j,), bases, np.concatenate([_features(basis, values).T for basis in bases]).T)]

    def _learn_margin(self, j: int) -> tuple[Knots | Levels, Floats] | None:
        column, values = self._column(j)
        form = margin(column) if len(column.values) else None
        return None if form is None else (form, _features(form, values))

    def _sampled_column(self, j: int) -> tuple[Column, Floats]:
        """Return the sample of a column without its empty cells, and its values with them."""
        column = self._inputs.column(j)
        values, weight = column.values[self.sample], column.weight[self.sample]
        known = ~np.isnan(values)
        return column._replace(values=values[known], weight=weight[known]), values


def _features(form: Basis, values: Floats) -> Floats:
    """Evaluate a form of one column, with 0 for empty cells. Features are contiguous, for fast products."""
    features = np.asfortranarray(form.evaluate({form.columns[0]: values}))
    features[np.isnan(values)] = 0
    return features


def _logarithm(column: Column, knots: Floats) -> list[Knots]:
    """Return a feature that is logarithmic along any long tail, with knots that double their way to its end.

    A curve is flat beyond its knots and has no line of its own. So without this feature, the slope that suits
    the bulk of the rows would go on through the tail.
    """
    low, median, high = np.interp([0.25, 0.5, 0.75], np.linspace(0, 1, len(knots)), knots)
    ends, extremes = knots[[0, -1]] - median, np.array([column.values.min(), column.values.max()]) - median
    if not (long := abs(ends) > LONG_TAIL * (high - low)).any():
        return []
    for end, extreme in zip(ends[long], extremes[long], strict=True):
        knots = np.union1d(knots, median + end * 2 ** np.arange(1, np.log2(extreme / end) + 1))
    table, share = np.arcsinh(2 * (knots - median) / (high - low)), column.weight / column.weight.sum()
    feature = np.interp(column.values, knots, table)
    mean = share @ feature
    return [
        Knots(column.name, knots, (table[:, None] - mean) / np.sqrt(share @ (feature - mean) ** 2), "log")
    ]
