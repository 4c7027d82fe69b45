"""The weighted means and scatter matrices of rows, by task and fold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg

from kinlasso._data.arrays import Floats, Ints, Label
from kinlasso._data.sample import Sample, deviations
from kinlasso._input.limits import check_limit
from kinlasso._summaries.variables import Variable, Variables

RESPONSE, BASE = -2, -1
"""The last two columns are y and the offset or, in a round, the working response and the predictor."""


class Filled(NamedTuple):
    """What moments tell of the cells that are not empty, as tasks × variables."""

    share: Floats
    mean: Floats
    spread: Floats
    """The standard deviation, which is exactly 0 if the cells are all alike."""


@dataclass(frozen=True, eq=False)
class Moments:
    """Each array starts with the axes tasks × folds."""

    variables: Variables
    tasks: tuple[Label, ...]
    rows: Ints
    mass: Floats
    """The sum of the weights."""
    mean: Floats
    scatter: Floats
    """The weighted sums of products of the deviations from the mean."""

    @classmethod
    def empty(cls, variables: Variables, tasks: Sequence[Label], folds: int) -> Self:
        shape, width = (len(tasks), folds), len(variables) + 2
        check_limit("tasks", len(tasks))
        check_limit("moments", len(tasks) * folds * width**2)
        arrays = np.zeros(shape), np.zeros((*shape, width)), np.zeros((*shape, width, width))
        return cls(variables, tuple(tasks), np.zeros(shape, np.intp), *arrays)

    @classmethod
    def of(
        cls,
        variables: Variables,
        tasks: Sequence[Label],
        folds: int,
        cell: Ints,
        values: Floats,
        weight: Floats,
    ) -> Self:
        """Reduce rows of variables, response and base. A row's cell is task·folds + fold."""
        found = cls.empty(variables, tasks, folds)
        order = np.argsort(cell.astype(np.min_scalar_type(-found.rows.size - 1)), kind="stable")
        bounds = np.searchsorted(cell[order], np.arange(found.rows.size + 1))
        for number in np.flatnonzero(np.diff(bounds)):
            own = order[bounds[number] : bounds[number + 1]]
            at, sample = divmod(number, folds), Sample.of(values.take(own, axis=0), weight[own])
            found.rows[at], found.mass[at], found.mean[at], found.scatter[at] = sample
        return found

    @classmethod
    def of_samples(cls, variables: Variables, tasks: Sequence[Label], samples: Sequence[Sample]) -> Self:
        """Make one fold of each task's sample."""
        return cls(variables, tuple(tasks), *(np.array(own)[:, None] for own in zip(*samples, strict=True)))

    def sample(self, task: int, fold: int = 0) -> Sample:
        at = task, fold
        return Sample(int(self.rows[at]), float(self.mass[at]), self.mean[at], self.scatter[at])

    def filled(self) -> Filled:
        """Describe each task's filled cells, by regressing each variable on the mark of its holes."""
        own, places = self.over_folds(), self.variables.places
        mean, scatter = own.mean[:, 0], own.scatter[:, 0]
        squares = np.array([deviations(own.sample(t)) ** 2 for t in range(len(own.tasks))])
        share, within = np.ones_like(mean), squares.copy()
        for variable, j in places.items():
            if (hole := places.get(variable.hole)) is not None:
                share[:, j] = np.where(mean[:, hole] < 1 - 1e-12, 1 - mean[:, hole], 0)
                within[:, j] -= scatter[:, j, hole] ** 2 / np.where(
                    squares[:, hole], squares[:, hole], np.inf
                )
        fills, divisor = np.r_[list(self.variables.fills.values()), 0, 0], np.where(share, share, np.inf)
        variance = np.where(within > 1e-9 * squares, within, 0) / own.mass / divisor
        return Filled(share, fills + (mean - fills) / divisor, np.sqrt(variance))

    def expressed(self, variables: Variables) -> Self:
        """Return the moments that the same rows have in other variables."""
        return self._mapped(variables, *self.variables.map_to(variables))

    def renamed(self, levels: Mapping[Variable, Variable]) -> Self:
        """Return the moments with the rows of some levels counted in others."""
        variables = replace(
            self.variables, fills={t: fill for t, fill in self.variables.fills.items() if t not in levels}
        )
        places = [variables.places[levels.get(variable, variable)] for variable in self.variables.fills]
        return self._mapped(variables, np.eye(len(variables))[:, places], np.zeros(len(variables)))

    def _mapped(self, variables: Variables, A: Floats, b: Floats) -> Self:
        if np.array_equal(A, np.eye(len(self.variables))):
            return replace(self, variables=variables)
        check_limit("moments", self.rows.size * (len(variables) + 2) ** 2)
        A = linalg.block_diag(A, np.eye(2))
        return replace(
            self, variables=variables, mean=self.mean @ A.T + np.r_[b, 0, 0], scatter=A @ self.scatter @ A.T
        )

    def reweighted(self, factor: float) -> Self:
        return replace(self, mass=factor * self.mass, scatter=factor * self.scatter)

    def _rearranged(self, tasks: Sequence[Label], how: Callable[[Any], Any]) -> "Moments":
        """Apply a function that acts on the first two axes to every array."""
        return Moments(
            self.variables, tuple(tasks), *map(how, (self.rows, self.mass, self.mean, self.scatter))
        )

    def select(self, tasks: Sequence[int] | Ints) -> "Moments":
        return self._rearranged([self.tasks[t] for t in tasks], itemgetter(tasks))

    def over_folds(self) -> "Moments":
        """Return each task's moments as one fold."""
        if self.rows.shape[1] == 1:
            return self
        total = Moments.empty(self.variables, self.tasks, 1)
        for fold in range(self.rows.shape[1]):
            total._add(slice(None), self._rearranged(self.tasks, itemgetter(np.s_[:, [fold]])))
        return total

    def overall(self) -> "Moments":
        """Return the moments of all rows, as one fold of one task."""
        return self.over_folds()._rearranged([0], lambda array: array.swapaxes(0, 1)).over_folds()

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
    variables = parts[0].variables
    for part in parts[1:]:
        variables = variables.union(part.variables)
    tasks = sorted({task for part in parts for task in part.tasks}, key=lambda v: (isinstance(v, str), v))
    total = Moments.empty(variables, tasks, parts[0].rows.shape[1])
    place = {task: t for t, task in enumerate(tasks)}
    for part in parts:
        own = slice(None) if part.tasks == total.tasks else [place[task] for task in part.tasks]
        total._add(own, part.expressed(variables))
    return total
