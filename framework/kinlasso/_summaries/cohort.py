"""One task's rows at a site."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._interfaces.traits import Outcome
from kinlasso._model.likelihood import Likelihood
from kinlasso._summaries.reduction import OUTCOMES


@dataclass(frozen=True, eq=False)
class Cohort:
    """The rows are in the order of y's first column, and empty cells of the features are NaN."""

    family: str
    features: Floats
    y: Floats
    weight: Floats
    offset: Floats
    person: Ints
    """Each row's group, or its own number if there are no groups."""

    @property
    def kind(self) -> Outcome:
        return OUTCOMES[self.family]

    @property
    def outcome(self) -> Floats:
        """The outcome or, for survival, the event."""
        return self.y[:, int(self.kind == "survival")]

    @property
    def counts(self) -> bool:
        """Whether the link is the logarithm."""
        return self.kind in ("count", "survival")

    @property
    def informative(self) -> bool:
        """Whether the likelihood has a finite intercept."""
        return bool(self.outcome.any() and (self.counts or self.kind == "real" or self.outcome.min() < 1))

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.kind, self.y, self.weight, self.offset, self.family == "cox-efron", True)

    @cached_property
    def _members(self) -> sparse.csr_array:
        """People × rows, with a 1 for each of a person's rows."""
        number = np.unique(self.person, return_inverse=True)[1]
        return sparse.csr_array((np.ones(len(number)), (number, np.arange(len(number)))))

    @property
    def n_people(self) -> int:
        return int(self._members.shape[0])

    def by_person(self, values: Floats | Bools) -> Floats:
        """Add up each person's rows."""
        return np.asarray(self._members @ values)

    def count(self, marked: Bools) -> Ints:
        """Count the people who have a marked row, in each column of marks."""
        return np.asarray(np.count_nonzero(self.by_person(marked), axis=0))

    def select(self, rows: Bools | Ints) -> Self:
        names = "features", "y", "weight", "offset", "person"
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def in_order(self, columns: list[int]) -> Self:
        """Return a copy in which the values alone decide the order of the rows and the people's numbers."""
        rows = self.select(np.lexsort((*self.features.T[columns], self.offset, self.weight, *self.y.T[::-1])))
        _, first, person = np.unique(rows.person, return_index=True, return_inverse=True)
        return replace(rows, person=first[person])

    def filled(self) -> Floats:
        """Return the features less their means, with 0 in the empty cells and in constant columns."""
        apart = self.features - np.fmin.reduce(self.features)
        known, apart = ~np.isnan(apart), np.nan_to_num(apart)
        return np.asarray(known * (apart - apart.sum(axis=0) / known.sum(axis=0).clip(1)))

    def independent_rows(self) -> int:
        """Return the number of rows over the design effect, by which groups raise the scores' variance.

        It is an average over the features, in which the larger effects count for more.
        """
        if self.n_people == len(self.y) or not self.informative:
            return self.n_people
        scores = self.likelihood.around(np.zeros(len(self.y))).residual[:, None] * self.filled()
        if not (varies := scores.any(axis=0)).any():
            return self.n_people
        effect = (self.by_person(scores[:, varies]) ** 2).sum(axis=0) / (scores[:, varies] ** 2).sum(axis=0)
        rows = len(self.y) * effect.sum() / max(effect @ effect, 1e-300)
        return round(float(np.clip(rows, self.n_people, len(self.y))))
