"""The search for a linear combination of columns that isolates a few people.

A site sends the products of some vectors with its rows. If a combination of those vectors is 0 outside a few
people, the same combination of the products is the sum of those people's rows.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from kinlasso._data.arrays import Floats, Ints

NEARLY_ALL = 0.99
"""A vector isolates the people who hold this share of its sum of squares."""
_DEPENDENT = 1e-10
_MOST_STARTS = 100


class Isolation(NamedTuple):
    vector: int
    """The first vector that isolates the people, in combination with those before it."""
    people: Ints
    exact: bool
    """Whether the combination is 0 in all other rows. If not, these are outliers."""


def find_isolation(vectors: Floats, person: Ints, most: int) -> Isolation | None:
    """Look for `most` people or fewer whom a combination of the columns of `vectors` isolates.

    With U an orthonormal basis, those are people whose rows of U have a singular value of nearly 1. The
    search finds any one or two rows. Larger sets it grows greedily, since to try them all is NP-hard.
    """
    basis, independent = _orthonormal(vectors)
    leverage = np.bincount(person, (basis**2).sum(axis=1)).astype(np.float64)
    order = np.argsort(-leverage.round(9), kind="stable")
    if leverage[order[:most]].sum() < NEARLY_ALL:
        return None
    # One of any m isolated people has a leverage of at least 1/m.
    pairs, sets = (int((leverage >= NEARLY_ALL / size).sum()) for size in (min(most, 2), most))
    for start in order[: max(pairs, min(sets, _MOST_STARTS))].tolist():
        if people := _grown(basis, person, leverage, [start], most):
            own = basis[np.isin(person, people)]
            first = bisect_left(range(len(independent)), True, key=lambda j: _isolated(own[:, : j + 1]))
            exact = np.linalg.norm(own, 2) > 1 - _DEPENDENT
            return Isolation(independent[first], _needed(basis[:, : first + 1], person, people), bool(exact))
    return None


def _orthonormal(vectors: Floats) -> tuple[Floats, list[int]]:
    """Return the Gram–Schmidt basis of some columns, and which of them add to those before."""
    sizes = np.linalg.norm(vectors, axis=0)
    outer, triangle = np.linalg.qr(vectors / np.where(sizes > 0, sizes, 1))
    inner, independent = np.zeros((len(triangle), len(triangle))), list[int]()
    for j, column in enumerate(triangle.T):
        found = inner[: len(independent)]
        for _ in range(2):  # The second pass removes the rounding of the first.
            column = column - found @ column @ found
        if (size := np.linalg.norm(column)) > _DEPENDENT:
            inner[len(independent)] = column / size
            independent.append(j)
    return outer @ inner[: len(independent)].T, independent


def _isolated(rows: Floats) -> bool:
    return bool(len(rows) and np.linalg.norm(rows, 2) ** 2 >= NEARLY_ALL)


def _grown(basis: Floats, person: Ints, leverage: Floats, people: list[int], most: int) -> list[int] | None:
    """Add the person whose leverage would rise most without the others, until they are isolated."""
    room = (NEARLY_ALL - leverage / np.bincount(person).clip(1)).clip(1e-9)
    while not _isolated(own := basis[np.isin(person, people)]):
        if len(people) == most:
            return None
        _, values, directions = np.linalg.svd(own, full_matrices=False)
        rise = np.bincount(person, (basis @ directions.T) ** 2 @ (values**2 / (NEARLY_ALL - values**2)))
        rise[people] = -np.inf
        for other in np.flatnonzero(leverage + rise >= NEARLY_ALL).tolist():
            if _isolated(basis[np.isin(person, [*people, other])]):
                return [*people, other]
        people = [*people, int(np.argmax(rise / room))]
    return people


def _needed(basis: Floats, person: Ints, people: list[int]) -> Ints:
    """Drop those of some isolated people without whom the others still are."""
    for one in people[::-1]:
        others = [other for other in people if other != one]
        people = others if _isolated(basis[np.isin(person, others)]) else people
    return np.array(people)
