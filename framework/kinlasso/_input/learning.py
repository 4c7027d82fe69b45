"""The learning of a schema from training rows: each column's levels, its term, and the means that fill it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError, nearest, quiet, warn_about_data
from kinlasso._input.cells import as_number, as_text
from kinlasso._input.filler import plain_form
from kinlasso._input.frames import Frame, check_distinct, default_names
from kinlasso._input.limits import check_limit
from kinlasso._input.matrices import as_matrix, check_finite
from kinlasso._input.schema import Schema
from kinlasso._input.spelling import find_spelt, merged, tell_merged
from kinlasso._input.suspects.screening import Screening
from kinlasso._input.values import declared_order
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.term import Basis, Column, Levels, Line, Term

Terms = dict[tuple[str, ...], Term]
"""Terms by the names of their columns."""


def learn_schema(
    X: Any,
    weight: Floats | None = None,
    screening: Screening | None = None,
    *,
    terms: Any = None,
    like: Schema | None = None,
    whole: bool = True,
) -> Schema:
    """Learn from the rows of X whose weight is positive, and heed what the `screening` of X found.

    `like` is a schema of the same columns, whose bases, order of levels and left-out columns are kept. Unless
    X is the `whole` table, nothing is said of its columns, and no spellings are merged.
    """
    if (frame := Frame.of(X)) is None:
        return _of_array(as_matrix(X), weight, terms, like)
    frame.check_not_empty()
    weight = np.ones(len(frame)) if weight is None else np.asarray(weight, np.float64)
    screening = screening or Screening()
    table = like or frame
    schema = Schema(table.columns, table.named, {}, np.empty(0), table.other_labels, as_is=screening.as_is)
    chosen = {} if like else resolve_terms(terms, schema)
    levels = _all_levels(frame, weight, screening, chosen, like, whole)
    codes = [(name, code) for name, own in screening.codes.items() if levels.get(name) != () for code in own]
    schema = replace(schema, levels=levels, codes=tuple(codes))
    check_limit("columns", len(schema.origins))
    if whole and not len(schema.origins):
        raise InputError("No column is left to use as a feature.")

    cells = training_cells(schema, frame)
    schema = replace(schema, bases=like.bases if like else _bases(schema, chosen, cells, weight))
    if schema.blocks:
        check_distinct(schema.names)
    return replace(schema, fill=_feature_means(schema, cells, weight))


def training_cells(schema: Schema, X: Any) -> Floats:
    """Read the cells of the dense X from which a schema was learnt."""
    if (frame := Frame.of(X)) is None:
        return np.asarray(as_matrix(X))
    with quiet():  # Only rows without weight have new levels.
        return schema.cells(frame, {j: j for j in np.unique(schema.origins).tolist()})


def with_bases(schema: Schema, bases: Sequence[Basis], cells: Floats, weight: Floats) -> Schema:
    """Add features to a schema. A column keeps its line or its levels beside them."""
    has_own = {basis.columns for basis in schema.bases}
    given = {basis.names for basis in bases}
    names = dict.fromkeys(b.columns[0] for b in bases if len(b.columns) == 1 and b.columns not in has_own)
    defaults = [plain_form(name, schema.levels) for name in names]
    schema = replace(schema, bases=(*schema.bases, *(b for b in defaults if b.names not in given), *bases))
    check_distinct(schema.names)
    return schema if schema.fill is None else replace(schema, fill=_feature_means(schema, cells, weight))


def with_curves(schema: Schema, cells: Floats, weight: Floats) -> Schema:
    """Give a curve to each column of numbers that has values enough."""
    curve = registry().resolve("term", "curve")
    terms: Terms = {(name,): curve for name in schema.columns if name not in schema.levels}
    return with_bases(schema, _bases(schema, terms, cells, weight), cells, weight)


def _of_array(X: Any, weight: Floats | None, terms: Any, like: Schema | None) -> Schema:
    schema = Schema(default_names(X.shape[1]), False, {}, None)
    if like:
        return replace(like, fill=None) if like.bases else schema
    if not (chosen := resolve_terms(terms, schema)):
        return schema
    if sparse.issparse(X):
        raise InputError("terms needs a dense X or a data frame, since a term's features are not sparse.")
    check_finite(X, lambda: schema.columns)
    return replace(schema, bases=_bases(schema, chosen, X, np.ones(len(X)) if weight is None else weight))


def _all_levels(
    frame: Frame, weight: Floats, screening: Screening, terms: Terms, like: Schema | None, whole: bool
) -> dict[str, tuple[str, ...]]:
    """Return the levels of each column that does not hold numbers, and none for one that is left out."""
    known = like.levels if like else {}
    pinned = {name for basis in (like.bases if like else ()) for name in basis.columns}
    kinds = (pair for columns, term in terms.items() for pair in zip(columns, term.takes, strict=True))
    as_labels = {*known, *(name for name, kind in kinds if kind == "levels")}
    identifiers = set(screening.identifiers)
    levels: dict[str, tuple[str, ...]] = {}
    for j, name in enumerate((like or frame).columns):
        if name in pinned or known.get(name) == ():
            levels |= {name: known[name]} if name in known else {}
        elif name in identifiers:
            levels[name] = ()
        elif name in as_labels or not frame.numeric[j]:
            as_is = name in screening.as_is
            found = _levels(frame, j, weight, as_labels=name in as_labels, whole=whole, as_is=as_is)
            if found is not None:
                declared = [] if as_is else map(as_text, declared_order(frame.column(j)))
                levels[name] = _in_order(found, known.get(name) or tuple(declared))
    return levels


def _levels(
    frame: Frame, position: int, weight: Floats, *, as_labels: bool, whole: bool, as_is: bool
) -> list[str] | None:
    """Return a column's levels in sorted order: none if it is left out, and None if it holds numbers."""
    name, content = frame.columns[position], frame.holds(position, weight > 0)
    if content == "objects":
        dtype = frame.series(position).dtype
        raise InputError(f"Column {name!r} holds {dtype}, which is neither numbers nor text. Drop it.")
    cells = frame.cells(position)
    totals = np.bincount(cells.codes[cells.filled], weight[cells.filled], len(cells.words))
    shares = {word: total for word, total in zip(cells.words, totals, strict=True) if total}
    if not shares or (content == "dates" and not as_labels):
        dates = "it holds dates or times. To use it, derive a number or a category"
        if whole:
            warn_about_data(f"Left out column {name!r}: {dates if shares else 'it is empty'}.")
        return []
    if content == "numbers" and not as_labels:
        return None
    spellings = merged(shares) if whole and not as_is else {word: word for word in shares}
    tell_merged(name, spellings)
    levels = sorted(set(spellings.values()))
    if frame.numeric[position]:
        levels.sort(key=as_number)
    check_limit("levels", len(levels), f"Column {name!r}")
    return levels


def _in_order(levels: list[str], order: tuple[str, ...]) -> tuple[str, ...]:
    ranked = dict.fromkeys([*find_spelt(order, levels), *range(len(levels))])
    return tuple(levels[k] for k in ranked if k is not None)


def resolve_terms(setting: Any, schema: Schema) -> Terms:
    """Return the terms that the argument `terms` fixes."""
    if isinstance(setting, str) and setting in ("lines", "curves", "pairs"):
        return {}
    if not isinstance(setting, Mapping | None):
        raise InputError(
            "terms must be 'lines', 'curves', 'pairs' or a mapping such as {'age': 'curve'}, not"
            f" {setting!r}."
        )
    found: Terms = {}
    for key, choice in (setting or {}).items():
        if not isinstance(term := registry().resolve("term", choice), Term):
            raise InputError(f"{choice!r} is neither a term nor the name of one.")
        is_pair = isinstance(key, tuple) and schema.column_named(key) is None
        columns = tuple(_column(one, schema) for one in (key if is_pair else [key]))
        if not len(set(columns)) == len(columns) == len(term.takes):
            wanted = "one column" if len(term.takes) == 1 else "a pair of different columns"
            raise InputError(f"The term {registry().name('term', choice)!r} takes {wanted}, not {key!r}.")
        if any(set(columns) == set(other) for other in found):
            raise InputError(f"terms has two entries for {key!r}.")
        found[columns] = term
    return found


def _column(key: Any, schema: Schema) -> str:
    if (name := schema.column_named(key)) is None:
        raise InputError(f"terms names the unknown column {key!r}.{nearest(key, schema.columns)}")
    return name


def _bases(schema: Schema, terms: Terms, cells: Floats, weight: Floats) -> tuple[Basis, ...]:
    return tuple(basis for pair in terms.items() for basis in _learn(schema, *pair, cells, weight))


def _learn(
    schema: Schema, names: tuple[str, ...], term: Term, cells: Floats, weight: Floats
) -> Iterator[Basis]:
    """Let one term learn, and check what it returns. A column's default needs no basis."""
    title = f"The term {registry().name('term', term)!r}"
    for name, kind in zip(names, term.takes, strict=True):
        if name in schema.left_out:
            raise InputError(f"terms names {name!r}, a column that is left out as an id, a date or empty.")
        if kind == "numbers" and name in schema.levels:
            raise InputError(f"{title} takes numbers, but {name!r} holds text.")
        if kind == "levels" and name not in schema.levels:
            raise InputError(f"{title} takes levels, which only a data frame can have.")
    values = schema.values(cells, names)
    rows = (weight > 0) & np.isfinite(list(values.values())).all(axis=0)
    if not rows.any():
        return
    columns = [Column(name, values[name][rows], weight[rows], schema.levels.get(name, ())) for name in names]
    bases = list(term.learn(*columns))
    if not bases or not all(isinstance(one, Basis) and set(one.columns) == set(names) for one in bases):
        raise InputError(f"{title} must return a list of Line, Levels, Knots or Product of its own columns.")
    is_default = isinstance(bases[0], Line) or (isinstance(bases[0], Levels) and bases[0].table is None)
    if len(bases) > 1 or not is_default:
        yield from bases


def _feature_means(schema: Schema, cells: Floats, weight: Floats) -> Floats:
    check_limit("cells", len(cells) * len(schema.origins))
    means = _means(cells, weight)[schema.origins]
    for basis, features in schema.blocks:
        means[features] = _means(basis.evaluate(schema.values(cells, basis.columns)), weight)
    return means


def _means(numbers: Floats, weight: Floats) -> Floats:
    """Return each column's weighted mean over its finite cells, or 0 if it has none."""
    finite = np.isfinite(numbers)
    if finite.all():
        totals = np.full(numbers.shape[1], weight.sum())
    else:
        numbers, totals = np.where(finite, numbers, 0.0), weight @ finite
    # Centred, so that a column with one value is filled with exactly that value and stays constant.
    origin = numbers[np.argmax(finite & (weight > 0)[:, None], axis=0), np.arange(numbers.shape[1])]
    means: Floats = origin + weight @ ((numbers - origin) * finite) / np.where(totals > 0, totals, 1.0)
    return means
