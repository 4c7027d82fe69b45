"""The variables whose moments are taken, and the affine maps between two sets of them.

A site or a partition cannot know the others' levels or means. So where it leaves cells empty, it puts any
value, and adds a variable that marks them. The features of any schema are then affine in these variables.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Floats
from kinlasso._data.sample import Sample
from kinlasso._errors import InputError
from kinlasso._input.limits import check_limit
from kinlasso._input.matrices import check_finite
from kinlasso._input.schema import Schema
from kinlasso._input.spelling import find_spelt

RESPONSE, BASE = -2, -1
"""Two columns follow a sample's variables: y and the offset, or the working response and the predictor."""
Kind: TypeAlias = Literal["number", "level", "hole"]


class Variable(NamedTuple):
    """A column's number, the indicator of one of its levels, or the indicator of its empty cells."""

    column: str
    kind: Kind
    level: str = ""

    @property
    def hole(self) -> "Variable":
        return Variable(self.column, "hole")

    def __str__(self) -> str:
        return self.column + {"number": "", "level": f"={self.level}", "hole": " is empty"}[self.kind]


class Filled(NamedTuple):
    """What moments tell of the cells that are not empty, as samples × variables."""

    share: Floats
    mean: Floats
    spread: Floats
    """The standard deviation, which is exactly 0 if the cells are all alike."""


@dataclass(frozen=True, eq=False)
class Variables:
    columns: tuple[str, ...]
    """The input's columns. One without any variable is empty in every row, or was left out."""
    named: bool
    fills: dict[Variable, float]
    """The variables in order, each with the value that it takes where its column is empty."""

    @classmethod
    def of(cls, schema: Schema) -> Self:
        """Return the features of a schema of lines and levels."""
        variables = [
            Variable(column, "number") if level is None else Variable(column, "level", level)
            for column in schema.columns
            for level in (_spelt_alike(schema.levels[column]) if column in schema.levels else (None,))
        ]
        fills = np.zeros(len(variables)) if schema.fill is None else schema.fill
        return cls(schema.columns, schema.named, dict(zip(variables, fills.tolist(), strict=True)))

    def __len__(self) -> int:
        return len(self.fills)

    @cached_property
    def places(self) -> dict[Variable, int]:
        return {variable: j for j, variable in enumerate(self.fills)}

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Whether each column with any value holds numbers or levels."""
        return {variable.column: variable.kind for variable in self.fills if variable.kind != "hole"}

    def check_agrees(self, other: "Variables", here: str, there: str) -> None:
        """Refuse two sets whose columns cannot be matched. `here` and `there` say whose they are."""
        if self.named != other.named or (not self.named and len(self.columns) != len(other.columns)):
            raise InputError(
                f"The columns of {here} and of {there} cannot be matched. They need names on both sides, or"
                " else the same number and order."
            )
        for column in self.kinds.keys() & other.kinds.keys():
            if self.kinds[column] != other.kinds[column]:
                numbers, text = (here, there) if self.kinds[column] == "number" else (there, here)
                raise InputError(
                    f"Column {column!r} holds numbers in {numbers}, but text in {text}. Correct it or, if it"
                    " holds categories, make it categorical everywhere, on the command line with --text."
                )

    def filled(self, samples: Sequence[Sample], some: "Variables | None" = None) -> Filled:
        """Describe the filled cells of some variables or of all, by regressing each on its mark of holes."""
        wanted = list((some or self).fills)
        own, fill = [self.places[one] for one in wanted], np.array([self.fills[one] for one in wanted])
        hole = np.array([self.places.get(one.hole, -1) for one in wanted], np.intp)
        found = []
        for sample in samples:
            empty, squares = np.where(hole < 0, 0, sample.mean[hole]), sample.norms**2
            share = np.where(empty < 1 - 1e-12, 1 - empty, 0)
            divisor, of_holes = np.where(share, share, np.inf), np.where(hole < 0, 0, squares[hole])
            within = squares[own] - sample.scatter[own, hole] ** 2 / np.where(of_holes, of_holes, np.inf)
            variance = np.where(within > 1e-9 * squares[own], within, 0) / sample.mass / divisor
            found.append([share, fill + (sample.mean[own] - fill) / divisor, np.sqrt(variance)])
        return Filled(*np.swapaxes(found, 0, 1))

    def levels(self, column: str) -> list[Variable]:
        return [one for one in self.fills if one.column == column and one.kind == "level"]

    def spelt_as(self, other: "Variables") -> "Variables":
        """Return these variables with the other's spelling of each level that it has in just one."""
        renamed: dict[Variable, Variable] = {}
        for column in {one.column for one in self.fills.keys() - other.fills.keys() if one.kind == "level"}:
            mine, theirs = self.levels(column), other.levels(column)
            found = find_spelt([one.level for one in mine], [one.level for one in theirs])
            for one, k in zip(mine, found, strict=True):
                if k is not None and found.count(k) == 1:
                    renamed[one] = theirs[k]
        return replace(self, fills={renamed.get(one, one): fill for one, fill in self.fills.items()})

    def aligned(self, features: Floats, target: "Variables") -> Floats:
        """Return the target's features of some rows, with NaN in the empty cells and in absent columns."""
        found = np.full((len(features), len(target)), np.nan)
        for column, kind in self.kinds.items() & target.kinds.items():
            if kind == "number":
                number = Variable(column, "number")
                found[:, target.places[number]] = features[:, self.places[number]]
                continue
            mine, theirs = self.levels(column), target.levels(column)
            spelt = find_spelt([one.level for one in mine], [one.level for one in theirs])
            same = np.array([[k == own for k in range(len(theirs))] for own in spelt], np.float64)
            own = features[:, [self.places[one] for one in mine]]
            found[:, [target.places[one] for one in theirs]] = own @ same
        return found

    def union(self, other: "Variables") -> "Variables":
        """Return variables in which the rows of both can be expressed."""
        alone = sorted(self.kinds.keys() ^ other.kinds.keys())
        fills = self.fills | other.fills | self.fills | {Variable(column, "hole"): 1.0 for column in alone}
        check_limit("summarised features", len(fills))
        return Variables(tuple(dict.fromkeys(self.columns + other.columns)), self.named, fills)

    def map_to(self, target: "Variables") -> tuple[Floats, Floats]:
        """Return A and b, such that a row z of these variables is A·z + b in those of `target`."""
        A, b = np.zeros((len(target), len(self))), np.zeros(len(target))
        new_levels: dict[str, list[int]] = {column: [] for column in self.kinds}
        for variable, j in self.places.items():
            if variable.kind == "level" and variable not in target.places:
                new_levels[variable.column].append(j)
        for k, (variable, fill) in enumerate(target.fills.items()):
            if variable.column not in self.kinds:
                b[k] = fill
                continue
            own = variable.kind != "hole" and variable in self.places
            if own:
                A[k, self.places[variable]] = 1
            if (hole := self.places.get(variable.hole)) is not None:
                A[k, hole] = fill - (self.fills[variable] if own else 0)
            if variable.kind == "level":  # A level that the target lacks is taken as the average one.
                A[k, new_levels[variable.column]] = fill
        return A, b


def _spelt_alike(levels: tuple[str, ...]) -> tuple[str, ...]:
    """Write the code 1.0 as 1. pandas writes it so in just those files in which the column has a hole."""
    plain = tuple(re.sub(r"^(-?\d+)\.0$", r"\1", level) for level in levels)
    return plain if len(set(plain)) == len(plain) else levels


def dense_features(schema: Schema, X: Any) -> Floats:
    """Encode X as an array in which empty cells are NaN."""
    check_limit("summarised features", len(schema.names))
    matrix = schema.with_holes(X)
    if sparse.issparse(matrix):
        check_limit("cells", matrix.shape[0] * matrix.shape[1])
        matrix = matrix.toarray()
    check_finite(np.where(np.isnan(matrix), 0, matrix), lambda: schema.names, squares=True)
    return np.asarray(matrix)


def as_variables(schema: Schema, features: Floats) -> tuple[Variables, Floats]:
    """Return the variables of features whose empty cells are NaN, and their values in each row."""
    own = Variables.of(schema)
    if schema.fill is None:
        return own, features
    empty = np.isnan(features)
    fills = {one: fill * (one.kind == "number") for one, fill in own.fills.items()}
    values = np.where(empty, list(fills.values()), features)
    kept = {one: j for one, j in own.places.items() if not empty[:, j].all()}
    holes = {one.hole: j for one, j in kept.items() if empty[:, j].any()}
    found = replace(own, fills={one: fills[one] for one in kept} | dict.fromkeys(holes, 1.0))
    return found, np.hstack([values[:, list(kept.values())], empty[:, list(holes.values())]])
