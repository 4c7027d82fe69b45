"""What the coordinator allows for where sites have withheld columns or levels.

A withheld feature hardly varies in the moments, but it does in the rows that the model will meet. A
coefficient that was fitted to that slight variation would be far too large for them.
"""

from dataclasses import replace

import numpy as np

from kinlasso._data.arrays import Bools, Floats
from kinlasso._summaries.encoding import overall, sample, varied
from kinlasso._summaries.moments import RESPONSE, Moments
from kinlasso._summaries.reduction import Reduction
from kinlasso._summaries.stand_ins import deviations
from kinlasso._summaries.terms import Term, Terms


class Withheld:
    """The features that are constant in a task's filled cells, where it withheld some of their column."""

    def __init__(self, found: Reduction, used: Terms) -> None:
        self._plain, self._used = found.plain.over_folds(), used
        tasks = found.plain.tasks
        self._varied = np.array(
            [varied(sample(self._plain, t), found.plain.terms, used) for t in range(len(tasks))]
        )
        touched = [[found.withholds(task, term.column) for term in used.fills] for task in tasks]
        self._hidden: Bools = np.array(touched) & ~self._varied

    def expressed(self, moments: Moments) -> Moments:
        """Return moments in the model's features. A column with a hidden one gets its task's mean in holes.

        With the mean of all tasks there, a hidden level would be a small multiple of the hole.
        """
        if not self._hidden.any():
            return moments.expressed(self._used)
        terms, mean, scatter = moments.terms, moments.mean.copy(), moments.scatter.copy()
        for t, hidden in enumerate(self._hidden):
            columns = {term.column for term, own in zip(self._used.fills, hidden, strict=True) if own}
            A, own = np.eye(len(terms) + 2), self._plain.mean[t, 0]
            for term, fill in self._used.fills.items():
                hole = terms.places.get(Term(term.column, "hole"))
                if term.column in columns and hole is not None and own[hole] < 1 - 1e-12:
                    j, before = terms.places[term], terms.fills[term]
                    A[j, hole] = before + (own[j] - before) / (1 - own[hole]) - fill
            mean[t], scatter[t] = mean[t] @ A.T, A @ scatter[t] @ A.T
        return replace(moments, mean=mean, scatter=scatter).expressed(self._used)

    def deviation(self, totals: Moments, tasks: list[int]) -> Floats:
        """Return each feature's deviation in some tasks, as if it varied where hidden as it does elsewhere.

        That of a feature which is hidden, and varies nowhere, is 0. It then gets no coefficient.
        """
        own, hidden, seen = totals.select(tasks), self._hidden[tasks], self._varied[tasks]
        total, mass = overall(own), own.mass[:, 0]
        within = (np.diagonal(own.scatter[:, 0], axis1=1, axis2=2)[:, :RESPONSE] * seen).sum(axis=0)
        missing = within * (mass @ hidden) / (mass @ seen).clip(1e-300)
        deviation = np.sqrt((deviations(total)[:RESPONSE] ** 2 + missing) / total.mass)
        return np.where(hidden.any(axis=0) & ~seen.any(axis=0), 0, deviation)
