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


class Offer(NamedTuple):
    """A curve or a pair of some input columns, with its features in the sample."""

    columns: tuple[int, ...]
    basis: Basis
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
        self._describes = np.bincount(columns, ~data.descriptors, len(inputs.names)) == 0
        self._curve, self._margin = cache(self._learn_curve), cache(self._learn_margin)

    def among(self, ranked: Ints) -> list[Offer]:
        """List the offers for columns in falling order of promise."""
        varying, describing = ranked[~self._describes[ranked]], ranked[self._describes[ranked]]
        offers = [offer for j in varying[:MOST_CURVES].tolist() if (offer := self._curve(j))]
        if self._inputs.most == "curves":
            return offers
        paired = np.sort(np.r_[varying[:MOST_PAIRED], describing[:MOST_DESCRIPTORS]]).tolist()
        margins = [(j, *found) for j in paired if (found := self._margin(j))]
        for (j, first, left), (k, second, right) in combinations(margins, 2):
            if not self._describes[[j, k]].all():
                products = (left[:, :, None] * right[:, None]).reshape(len(left), -1)
                offers.append(Offer((j, k), Product(first, second), products))
        return offers

    def _learn_curve(self, j: int) -> Offer | None:
        column, values = self._column(j)
        if column.levels or not len(column.values) or len(bases := Curve().learn(column)) < 2:
            return None
        return Offer((j,), bases[1], np.nan_to_num(bases[1].evaluate({column.name: values})))

    def _learn_margin(self, j: int) -> tuple[Knots | Levels, Floats] | None:
        column, values = self._column(j)
        form = margin(column) if len(column.values) else None
        return form and (form, np.nan_to_num(form.evaluate({column.name: values})))

    def _column(self, j: int) -> tuple[Column, Floats]:
        """Return the sample of a column without its empty cells, and its values with them."""
        column = self._inputs.column(j)
        values, weight = column.values[self.sample], column.weight[self.sample]
        known = ~np.isnan(values)
        return column._replace(values=values[known], weight=weight[known]), values
