"""The weighted means and scatter matrices of rows by task and fold, which is all that least squares sees."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Self

import numpy as np
from scipy import linalg

from kinlasso._data.arrays import Floats, Ints
from kinlasso._input.labels import Label
from kinlasso._input.limits import check_limit
from kinlasso._summaries.terms import Term, Terms

RESPONSE, BASE = -2, -1
"""Two columns follow the terms: y and the offset or, in a round, the working response and the predictor."""


@dataclass(frozen=True, eq=False)
class Moments:
    """Each array starts with the axes tasks × folds."""

    terms: Terms
    tasks: tuple[Label, ...]
    rows: Ints
    mass: Floats
    """The sum of the weights."""
    mean: Floats
    scatter: Floats
    """The weighted sums of products of the deviations from the mean."""

    @classmethod
    def empty(cls, terms: Terms, tasks: Sequence[Label], folds: int) -> Self:
        shape, width = (len(tasks), folds), len(terms) + 2
        check_limit("tasks", len(tasks))
        check_limit("moments", len(tasks) * folds * width**2)
        arrays = np.zeros(shape), np.zeros((*shape, width)), np.zeros((*shape, width, width))
        return cls(terms, tuple(tasks), np.zeros(shape, np.intp), *arrays)

    @classmethod
    def of(
        cls, terms: Terms, tasks: Sequence[Label], folds: int, cell: Ints, values: Floats, weight: Floats
    ) -> Self:
        """Reduce rows of terms, response and base. A row's cell is task·folds + fold."""
        found, weighted = cls.empty(terms, tasks, folds), bool((weight != 1).any())
        order = np.argsort(cell.astype(np.min_scalar_type(-found.rows.size - 1)), kind="stable")
        bounds = np.searchsorted(cell[order], np.arange(found.rows.size + 1))
        for number in np.flatnonzero(np.diff(bounds)):
            own, at = order[bounds[number] : bounds[number + 1]], divmod(number, folds)
            # Less its first row, a constant column is exactly 0, and no large mean cancels the scatter.
            apart, weights = values.take(own, axis=0), weight[own]
            apart -= values[own[0]]
            found.rows[at], found.mass[at] = len(own), weights.sum()
            centre = weights @ apart / found.mass[at]
            if weighted:
                apart *= np.sqrt(weights)[:, None]
            found.mean[at] = values[own[0]] + centre
            found.scatter[at] = apart.T @ apart - found.mass[at] * np.outer(centre, centre)
        return found

    def expressed(self, terms: Terms) -> Self:
        """Return the moments that the same rows have in other terms."""
        return self._mapped(terms, *self.terms.map_to(terms))

    def renamed(self, levels: Mapping[Term, Term]) -> Self:
        """Return the moments with the rows of some levels counted in others."""
        terms = replace(
            self.terms, fills={t: fill for t, fill in self.terms.fills.items() if t not in levels}
        )
        places = [terms.places[levels.get(term, term)] for term in self.terms.fills]
        return self._mapped(terms, np.eye(len(terms))[:, places], np.zeros(len(terms)))

    def _mapped(self, terms: Terms, A: Floats, b: Floats) -> Self:
        if np.array_equal(A, np.eye(len(self.terms))):
            return replace(self, terms=terms)
        check_limit("moments", self.rows.size * (len(terms) + 2) ** 2)
        A = linalg.block_diag(A, np.eye(2))
        return replace(
            self, terms=terms, mean=self.mean @ A.T + np.r_[b, 0, 0], scatter=A @ self.scatter @ A.T
        )

    def reweighted(self, factor: float) -> Self:
        return replace(self, mass=factor * self.mass, scatter=factor * self.scatter)

    def rearranged(self, tasks: Sequence[Label], how: Callable[[Any], Any]) -> "Moments":
        """Apply a function that acts on the first two axes to every array."""
        return Moments(self.terms, tuple(tasks), *map(how, (self.rows, self.mass, self.mean, self.scatter)))

    def select(self, tasks: Sequence[int] | Ints) -> "Moments":
        return self.rearranged([self.tasks[t] for t in tasks], itemgetter(tasks))

    def over_folds(self) -> "Moments":
        """Return each task's moments as one fold."""
        if self.rows.shape[1] == 1:
            return self
        total = Moments.empty(self.terms, self.tasks, 1)
        for fold in range(self.rows.shape[1]):
            total._add(slice(None), self.rearranged(self.tasks, itemgetter(np.s_[:, [fold]])))
        return total

    def _add(self, tasks: slice | list[int], other: "Moments") -> None:
        """Add rows in place, by the formula of Chan, Golub and LeVeque."""
        mass = self.mass[tasks] + other.mass
        share = np.divide(other.mass, mass, out=np.zeros_like(mass), where=mass > 0)
        apart = other.mean - self.mean[tasks]
        between = (apart * (self.mass[tasks] * share)[..., None])[..., None] * apart[..., None, :]
        self.scatter[tasks] += np.add(between, other.scatter, out=between)
        self.mean[tasks] += share[..., None] * apart
        self.rows[tasks] += other.rows
        self.mass[tasks] = mass


def merged(parts: Sequence[Moments]) -> Moments:
    """Return the moments of the rows of all parts, with the tasks in sorted order."""
    terms = parts[0].terms
    for part in parts[1:]:
        terms = terms.union(part.terms)
    tasks = sorted({task for part in parts for task in part.tasks}, key=lambda v: (isinstance(v, str), v))
    total = Moments.empty(terms, tasks, parts[0].rows.shape[1])
    place = {task: t for t, task in enumerate(tasks)}
    for part in parts:
        own = slice(None) if part.tasks == total.tasks else [place[task] for task in part.tasks]
        total._add(own, part.expressed(terms))
    return total
