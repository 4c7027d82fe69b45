"""The columns whose moments are taken, and the affine maps between two sets of them.

A part of a table cannot know the other parts' levels or means. So it fills its empty cells as it likes, and
adds a column that marks them. Any other encoding of the same rows is then an affine function of these terms.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._input.features import Encoder, check_finite, has_finite_norm
from kinlasso._input.frames import Frame
from kinlasso._input.limits import check_limit
from kinlasso._input.spelling import find_spelt


class Term(NamedTuple):
    """A column's number, the indicator of one of its levels, or the indicator of its empty cells."""

    column: str
    kind: Literal["number", "level", "hole"]
    level: str = ""

    def __str__(self) -> str:
        return self.column + {"number": "", "level": f"={self.level}", "hole": " is empty"}[self.kind]


@dataclass(frozen=True, eq=False)
class Terms:
    columns: tuple[str, ...]
    """The input's columns. One without any term is empty in every row, or was left out."""
    named: bool
    fills: dict[Term, float]
    """The terms in order, each with the value that it takes where its column is empty."""

    @classmethod
    def of(cls, encoder: Encoder) -> Self:
        """Return the features of an encoder as terms."""
        terms = [
            Term(column, "number") if level is None else Term(column, "level", level)
            for column in encoder.columns
            for level in (_spelt_alike(encoder.levels[column]) if column in encoder.levels else (None,))
        ]
        fills = np.zeros(len(terms)) if encoder.fill is None else encoder.fill
        return cls(encoder.columns, encoder.named, dict(zip(terms, fills.tolist(), strict=True)))

    def __len__(self) -> int:
        return len(self.fills)

    @cached_property
    def places(self) -> dict[Term, int]:
        return {term: j for j, term in enumerate(self.fills)}

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Whether each column with any value holds numbers or levels."""
        return {term.column: term.kind for term in self.fills if term.kind != "hole"}

    def check_agrees(self, other: "Terms", here: str, there: str) -> None:
        """Refuse two sets of terms whose columns cannot be matched. `here` and `there` say whose they are."""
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

    def spelt_as(self, other: "Terms") -> "Terms":
        """Return these terms with the other's spelling of each level that it has in just one."""
        renamed: dict[Term, Term] = {}
        for column in {
            term.column for term in self.fills.keys() - other.fills.keys() if term.kind == "level"
        }:
            mine, theirs = (
                [term for term in own.fills if term.column == column and term.kind == "level"]
                for own in (self, other)
            )
            found = find_spelt([term.level for term in mine], [term.level for term in theirs])
            renamed |= {
                a: theirs[k]
                for a, k in zip(mine, found, strict=True)
                if k is not None and found.count(k) == 1
            }
        return replace(self, fills={renamed.get(term, term): fill for term, fill in self.fills.items()})

    def union(self, other: "Terms") -> "Terms":
        """Return terms in which the rows of both can be expressed."""
        alone = sorted(self.kinds.keys() ^ other.kinds.keys())
        fills = self.fills | other.fills | self.fills | {Term(column, "hole"): 1.0 for column in alone}
        check_limit("summarised features", len(fills))
        return Terms(tuple(dict.fromkeys(self.columns + other.columns)), self.named, fills)

    def map_to(self, target: "Terms") -> tuple[Floats, Floats]:
        """Return A and b, such that a row z of these terms is A·z + b in those of `target`."""
        A, b = np.zeros((len(target), len(self))), np.zeros(len(target))
        new_levels: dict[str, list[int]] = {column: [] for column in self.kinds}
        for term, j in self.places.items():
            if term.kind == "level" and term not in target.places:
                new_levels[term.column].append(j)
        for k, (term, fill) in enumerate(target.fills.items()):
            if term.column not in self.kinds:
                b[k] = fill
                continue
            own = term.kind != "hole" and term in self.places
            if own:
                A[k, self.places[term]] = 1
            if (hole := self.places.get(Term(term.column, "hole"))) is not None:
                A[k, hole] = fill - (self.fills[term] if own else 0)
            if term.kind == "level":  # A level that the target lacks is taken as the average one.
                A[k, new_levels[term.column]] = fill
        return A, b


def _spelt_alike(levels: tuple[str, ...]) -> tuple[str, ...]:
    """Write the code 1.0 as 1. pandas writes it so in just those files in which the column has a hole."""
    plain = tuple(re.sub(r"^(-?\d+)\.0$", r"\1", level) for level in levels)
    return plain if len(set(plain)) == len(plain) else levels


def read_features(X: Any, weight: Floats) -> tuple[Encoder, Floats]:
    """Encode a part of a table. Empty cells are NaN."""
    frame = Frame.of(X)
    if frame is not None and all(frame.numeric):  # Nothing needs learning unless a cell is empty.
        check_limit("summarised features", len(frame.columns))
        if has_finite_norm(numbers := frame.numbers(range(len(frame.columns)))):
            return Encoder(frame.columns, frame.named, {}, None), numbers
    encoder = Encoder.learn(X, weight, whole=False)
    return encoder, dense_features(encoder, X)


def dense_features(encoder: Encoder, X: Any) -> Floats:
    """Encode X as an array in which empty cells are NaN."""
    check_limit("summarised features", len(encoder.names))
    matrix = encoder.with_holes(X)
    if sparse.issparse(matrix):
        check_limit("cells", matrix.shape[0] * matrix.shape[1])
        matrix = matrix.toarray()
    check_finite(np.where(np.isnan(matrix), 0, matrix), lambda: encoder.names, squares=True)
    return np.asarray(matrix)


def as_terms(encoder: Encoder, features: Floats) -> tuple[Terms, Floats]:
    """Return the terms of features whose empty cells are NaN, and their values in each row."""
    terms = Terms.of(encoder)
    if encoder.fill is None:
        return terms, features
    empty = np.isnan(features)
    fills = {term: fill * (term.kind == "number") for term, fill in terms.fills.items()}
    holed = empty.sum(axis=0)
    present = holed < len(empty)
    holes = {Term(term.column, "hole"): j for term, j in terms.places.items() if present[j] and holed[j]}
    values = np.where(empty, list(fills.values()), features)[:, present]
    kept = {term: fill for (term, fill), has in zip(fills.items(), present, strict=True) if has}
    terms = Terms(terms.columns, terms.named, kept | dict.fromkeys(holes, 1.0))
    return terms, np.hstack([values, empty[:, list(holes.values())]])
