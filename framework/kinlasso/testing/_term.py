"""The rules for terms."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from hypothesis import strategies as st

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._interfaces.term import Basis, Column, Term
from kinlasso.testing._rules import agree, require, unchanged, verify

_LEVELS = "a", "b", "c", "d"


def check_term(term: Term, *, examples: int = 30) -> None:
    """Check that a term gives finite features of its own columns, and counts a weight as that many rows.

    A term may refuse a column of few rows or values with an `InputError`.
    """
    require(isinstance(term, Term), f"{term!r} is not an instance of a Term.")
    require(
        len(term.takes) in (1, 2) and set(term.takes) <= {"numbers", "levels", "any"},
        f"takes must be a tuple of one or two of 'numbers', 'levels' and 'any', not {term.takes!r}.",
    )
    is_text = st.tuples(
        *(st.booleans() if kind == "any" else st.just(kind == "levels") for kind in term.takes)
    )
    cases = {"term": term, "is_text": is_text, "seed": st.integers(0, 99)}
    verify(_copes_with_little, examples=examples, rows=st.integers(1, 8), distinct=st.integers(1, 4), **cases)
    rows, distinct = st.sampled_from([60, 200]), st.sampled_from([1000, 12])
    verify(_gives_features, _counts_weights_as_rows, examples=examples, rows=rows, distinct=distinct, **cases)


def _gives_features(term: Term, is_text: Sequence[bool], rows: int, distinct: int, seed: int) -> None:
    """A term leaves its columns as they are, and returns forms of them whose features have distinct names."""
    columns = _columns(is_text, rows, distinct, seed)
    with unchanged(**{column.name: column._asdict() for column in columns}):
        bases = term.learn(*columns)
    is_list = isinstance(bases, Sequence) and bases and all(isinstance(basis, Basis) for basis in bases)
    require(is_list, f"it returns {bases!r}, which is no list of Line, Levels, Knots or Product.")
    for basis in bases:
        require(set(basis.columns) == {one.name for one in columns}, f"a form depends on {basis.columns}.")
    names = [name for basis in bases for name in basis.names]
    require(len(set(names)) == len(names), f"they are named {names}. Give each form its own label.")
    require(np.isfinite(_features(bases, columns)).all(), "some features are not finite.")


def _copes_with_little(term: Term, is_text: Sequence[bool], rows: int, distinct: int, seed: int) -> None:
    """A column may have few rows or one value. A term gives features for it, or raises an InputError."""
    with suppress(InputError):
        _gives_features(term, is_text, rows, distinct, seed)


def _counts_weights_as_rows(term: Term, is_text: Sequence[bool], rows: int, distinct: int, seed: int) -> None:
    """The order of the rows does not matter, and a row is the same as two copies of half its weight."""
    columns = _columns(is_text, rows, distinct, seed)
    first = columns[0].values
    copies = np.where(first > np.median(first), 2, 1)
    expected = _features(term.learn(*columns), columns)

    def changed(index: Ints, share: Floats) -> list[Column]:
        return [one._replace(values=one.values[index], weight=(one.weight * share)[index]) for one in columns]

    others = {
        "a second call": columns,
        "the rows reversed": changed(np.arange(rows)[::-1], np.ones(rows)),
        "the copies": changed(np.arange(rows).repeat(copies), 1 / copies),
    }
    for name, other in others.items():
        found = _features(term.learn(*other), columns)
        # A rotation of the features, as by the signs of an SVD, leaves these products as they are.
        require(agree(found @ found.T, expected @ expected.T, 1e-6), f"with {name} it gives other features.")


def _columns(is_text: Sequence[bool], rows: int, distinct: int, seed: int) -> list[Column]:
    """Draw columns of skewed numbers or of levels, with at most `distinct` values, and unequal weights."""
    generator, columns = np.random.default_rng(seed), []
    weight = generator.choice([0.5, 1.0, 2.0], rows)
    for name, text in zip("uv", is_text, strict=False):
        levels = _LEVELS[:distinct] if text else ()
        pool = np.arange(float(len(levels))) if text else 10 * generator.lognormal(size=distinct) - 5
        columns.append(Column(name, generator.choice(pool, rows), weight, levels))
    return columns


def _features(bases: Sequence[Basis], columns: Sequence[Column]) -> Floats:
    return np.hstack([basis.evaluate({one.name: one.values for one in columns}) for basis in bases])
