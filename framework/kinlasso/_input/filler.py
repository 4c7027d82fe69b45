"""The distribution of an empty cell, given its row's other cells and its task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from kinlasso._data.arrays import Floats, Ints, Label
from kinlasso._input.labels import places
from kinlasso._interfaces.term import Basis, Knots, Levels, Line, Product

TaskOfRows: TypeAlias = tuple[Sequence[Label], Ints]
"""The labels of some tasks, and each row's index among them, or −1 if it has no task."""
LevelsOf: TypeAlias = Mapping[str, tuple[str, ...]]

_JITTER = 1e-6
"""This is added to the diagonal of a correlation matrix, which a text column's indicators make singular."""
_CELLS = 2**21


class Guess(NamedTuple):
    """One column's mean and deviation in each row, as rows × variables. A known cell has no deviation."""

    mean: Floats
    deviation: Floats
    shape: Floats


@dataclass(frozen=True, eq=False)
class Normal:
    """Some columns as jointly normal variables, of which a number is one and each level of a text is one."""

    names: tuple[str, ...]
    columns: tuple[str, ...]
    """Each variable's column."""
    means: Floats
    """There is a row for each task, and a last one for all tasks together."""
    covariance: Floats
    """The covariance within tasks."""
    shape: Floats
    """Equally likely values of each standardised variable, over which a curve is averaged."""

    def __post_init__(self) -> None:
        sizes = len(self.columns), len(self.shape), *self.means.shape[1:], *self.covariance.shape
        if sizes != (len(self.names),) * 5 or not np.isfinite(np.r_[self.means, self.covariance]).all():
            raise ValueError("its fill is incomplete")

    def covariance_of(self, pooled: bool) -> Floats:
        """Return the covariance within a task. If the task is not known, add that of the tasks' means."""
        apart = self.means[:-1] - self.means[-1]
        return np.asarray(self.covariance + pooled * apart.T @ apart / max(len(apart), 1))

    def guesses(self, values: Mapping[str, Floats], levels: LevelsOf, task: Ints) -> dict[str, Guess]:
        """Complete the columns' `values`, given each row's index into `means`."""
        forms = [plain_form(name, levels) for name in values]
        found = {
            name: own for form in forms for name, own in zip(form.names, form.evaluate(values).T, strict=True)
        }
        variables = np.column_stack([found[name] for name in self.names])
        apart, variance = variables - self.means[task], np.zeros_like(variables)
        for pooled in False, True:
            rows = (task < 0) == pooled
            apart[rows], variance[rows], _ = condition(apart[rows], self.covariance_of(pooled))
        mean = np.where(np.isnan(variables), self.means[task] + apart, variables)
        own = {form.column: list(map(self.names.index, form.names)) for form in forms}
        return {name: Guess(mean[:, j], variance[:, j] ** 0.5, self.shape[j]) for name, j in own.items()}


@dataclass(frozen=True, eq=False)
class Filler:
    """Blocks of columns, within each of which the cells of a row predict each other."""

    tasks: tuple[Label, ...]
    normals: tuple[Normal, ...]

    def __post_init__(self) -> None:
        if any(len(normal.means) != len(self.tasks) + 1 for normal in self.normals):
            raise ValueError("its fill does not fit its tasks")

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for normal in self.normals for name in normal.columns))

    def numbers(self, labels: Sequence[Label]) -> Ints:
        """Return each task's row of the means, which is −1 for an unknown one, and then −1 for no task."""
        return np.array([-1 if k is None else k for k in (*places(labels, self.tasks), None)])

    def with_means(self, task: Label, means: Mapping[str, float]) -> "Filler":
        """Return a copy in which a task, which may be new, has other means of some variables."""
        tasks = self.tasks if task in self.tasks else (*self.tasks, task)
        normals = [replace(normal, means=normal.means[self.numbers(tasks)]) for normal in self.normals]
        for normal in normals:
            own = normal.means[tasks.index(task)]
            own[:] = list(map(means.get, normal.names, own))
        return Filler(tasks, tuple(normals))

    def regressions(self, task: Label | None) -> Iterator[tuple[tuple[str, ...], Floats, Floats]]:
        """Yield each block's variables, with the intercepts and slopes that fill each from the other columns.

        In a row with several empty cells, their equations hold together. None stands for a new task.
        """
        number = self.numbers([] if task is None else [task])[0]
        for normal in self.normals:
            covariance, mean = normal.covariance_of(number < 0), normal.means[number]
            slopes = np.zeros_like(covariance)
            for name in set(normal.columns):
                own = np.equal(normal.columns, name)
                slopes[own] = condition(np.where(own, np.nan, np.eye(len(own))), covariance)[0].T[own]
            yield normal.names, mean - slopes @ mean, slopes


def condition(apart: Floats, covariance: Floats, weight: Floats | None = None) -> tuple[Floats, ...]:
    """Replace each NaN in centred rows by its conditional mean, −P_mm⁻¹·P_mo·x_o for the precision P.

    Also return each cell's conditional variance, and the rows' conditional covariances summed by `weight`.
    """
    deviation, missing = np.sqrt(covariance.diagonal()), np.isnan(apart)
    scale = np.where(deviation > 0, deviation, 1)
    precision = np.linalg.inv(covariance / scale / scale[:, None] + _JITTER * np.eye(len(scale)))
    pull = -np.where(missing, 0, apart / scale) @ precision
    mean, variance, total = np.zeros_like(apart), np.zeros_like(apart), np.zeros(covariance.size)
    counts = missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]):  # Rows that lack equally many cells are solved together.
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count**2 // _CELLS):
            at = rows[:, None], np.nonzero(missing[rows])[1].reshape(-1, count)
            changes = np.r_[True, np.diff(at[1], axis=0).any(axis=1)]  # A site's rows often lack the same.
            patterns, which = at[1][changes], changes.cumsum() - 1
            pairs = patterns[:, :, None] * len(scale) + patterns[:, None]
            inverse = np.linalg.inv(precision.ravel()[pairs])
            mean[at] = np.einsum("ijk,ik->ij", inverse[which], pull[at])
            variance[at] = np.einsum("ijj->ij", inverse)[which]
            if weight is not None:
                inverse *= np.bincount(which, weight[rows])[:, None, None]
                total += np.bincount(pairs.ravel(), inverse.ravel(), len(total))
    summed = total.reshape(covariance.shape) * deviation * deviation[:, None]
    return np.where(missing, mean * deviation, apart), variance * deviation**2, summed


def expected(form: Basis, guesses: Mapping[str, Guess], values: Mapping[str, Floats]) -> Floats:
    """Return the mean of a form's features over the guesses. Columns without one have their `values`."""
    if isinstance(form, Product):
        first, second = expected(form.first, guesses, values), expected(form.second, guesses, values)
        return (first[:, :, None] * second[:, None]).reshape(len(first), -1)
    if form.column not in guesses:
        return form.evaluate(values)
    mean, deviation, shape = guesses[form.column]
    match form:
        case Knots():
            points = (mean + deviation * shape).T
            return np.asarray(sum(form.evaluate({form.column: own}) for own in points) / len(points))
        case Levels(table=table) if table is not None:
            return mean @ table
    return mean


def plain_form(column: str, levels: LevelsOf) -> Line | Levels:
    """Return the form that gives a column's variables, which are also its features if it has no term."""
    return Levels(column, levels[column]) if column in levels else Line(column)
