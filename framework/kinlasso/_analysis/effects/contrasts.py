"""The features as the effects refer to them: centred within tasks, and against a reference level or knot."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._analysis.effects.result import CURVE, REFERENCE
from kinlasso._analysis.effects.terms import Spline, reordered, term_names
from kinlasso._data.arrays import Bools, Floats, Ints, dense
from kinlasso._errors import InputError, first_few, nearest
from kinlasso._input.observations import Observations
from kinlasso._input.schema import Schema
from kinlasso._input.spelling import find_spelt
from kinlasso._interfaces.likelihood import Likelihood
from kinlasso._interfaces.term import Product
from kinlasso._model import POOLED, Model

MOST_CELLS = 50_000_000
MOST_SIDE = 5_000
"""No square matrix that is inverted may have more rows than this."""


@dataclass(frozen=True, eq=False)
class Contrasts:
    """A dense matrix with a row for each observation and a column for each of the schema's features."""

    schema: Schema
    X: Floats
    """It is in units of `scale`, and 0 where a feature has no part in a task."""
    scale: Floats
    """Each feature's standard deviation within the tasks or, for a descriptor, between them."""
    means: Floats
    """Each task's mean of each feature, in units of `scale`."""
    reference: Ints
    """For each level of a text column and each knot of a curve, the feature of its reference, or else −1."""
    knot: Floats
    """Each feature's knot, or NaN."""
    parts: list[slice]
    """Each task's observations."""
    sizes: Floats
    """Each task's weight."""
    measured: Floats
    """For each task and feature, the weight of the observations whose cell was not filled."""
    empty: Bools
    """Which cells of X were filled."""
    lacked: Ints
    fills: Floats
    """The `lacked` features, which some task never measured, in the observations of such tasks."""
    step: Floats
    """The rise in each feature for which its effect is printed and drawn, in the data's units."""
    describes: Bools
    moves_slope: Bools
    """Whether each feature is of descriptors alone, and whether it is of a descriptor and another column."""
    notes: NDArray[np.object_]
    """For each task and feature, why there can be no estimate, or ""."""
    filled: tuple[str, ...]
    """The columns that had empty cells, the emptiest first."""
    misfilled: tuple[str, ...] = ()
    """The columns whose empty rows were left out."""

    @classmethod
    def of(cls, seen: Observations, like: Schema, descriptors: Collection[str], weights: Any) -> "Contrasts":
        """Encode the rows with the terms of `like`. Any penalty `weights` are a mapping by feature."""
        schema = replace(seen, like=like).learn_schema()
        excluded = np.isin(schema.names, [name for name in weights or () if np.isinf(weights[name])])
        schema = seen.with_filler(schema, ~excluded) if excluded.any() else schema
        X, measured = _encoded(seen, schema)
        parts = [slice(*ends) for ends in pairwise(np.searchsorted(seen.task, range(len(seen.tasks) + 1)))]
        reference, knot = _references(schema)
        first, second = np.isin(schema.columns, [*descriptors])[np.array([schema.origins, schema.partners])]
        sizes = np.array([seen.weight[rows] @ measured[rows] for rows in parts])
        means = np.array([np.average(X[rows], 0, seen.weight[rows]) for rows in parts])
        gap = _least_gap(X, measured)

        notes = np.array([_notes(X[rows], measured[rows], reference) for rows in parts])
        notes[:, first | second] = "constant"
        notes[:, excluded] = "excluded"
        notes[:, schema.is_line & np.isin(schema.origins, schema.origins[np.isfinite(knot)])] = CURVE
        notes[:, reference[reference >= 0]] = REFERENCE
        X -= means[seen.task]
        lacked = np.flatnonzero((notes == "unmeasured").any(axis=0))
        fills = X[:, lacked] * (notes[:, lacked] == "unmeasured")[seen.task]
        X *= np.isin(notes, ["", "no reference"])[seen.task]
        redundant = _redundant(X, schema)
        X[:, redundant], notes[:, redundant] = 0, "collinear"

        scale = np.sqrt(np.average(X**2, axis=0, weights=seen.weight))
        scale = np.where(first & second, means.std(axis=0), scale)
        scale[scale == 0] = 1
        step = np.where((reference >= 0) | (notes[0] == CURVE), 1, _step(scale, gap))
        for values in scale, step:
            _scale_moving_pairs(values, schema, first != second)
        return cls(
            schema,
            X / scale,
            scale,
            means / scale,
            reference,
            knot,
            parts,
            np.bincount(seen.task, seen.weight).astype(float),
            sizes,
            ~measured,
            lacked,
            fills / scale[lacked],
            step,
            first & second,
            first != second,
            notes,
            tuple(name for name, _ in schema.count_cells(~measured).most_common()),
        )

    @cached_property
    def terms(self) -> dict[str, Ints]:
        """The features of each column and of each pair."""
        names = term_names(self.schema)
        starts = np.flatnonzero(np.r_[True, names[1:] != names[:-1]])
        return dict(zip(names[starts], np.split(np.arange(len(names)), starts[1:]), strict=True))

    @property
    def in_use(self) -> Bools:
        return ~np.isin(self.notes[0], [REFERENCE, CURVE, "excluded"])

    def separating(self, task: int, likelihood: Likelihood) -> Bools:
        """Mark a task's features that separate its outcomes, or whose reference level does."""
        X, levels = self.X[self.parts[task]].copy(), np.flatnonzero(self.reference >= 0)
        np.add.at(X.T, self.reference[levels], (X * self.scale).T[levels])  # The other levels mirror it.
        found = likelihood.separating(X)
        found[levels] |= found[self.reference[levels]]
        return np.asarray(found & (self.notes[task] == ""))

    def coefficients(self, model: Model, numbers: Ints) -> Floats:
        """Return the coefficients of a model's tasks on these features. It may lack some tasks and levels."""
        own = np.where((numbers == POOLED)[:, None], model.pooled_coef[0], model.coef[numbers, 0])
        place = {name: j for j, name in enumerate(model.schema.names)}
        coef = np.pad(own, [(0, 0), (0, 1)])[:, [place.get(name, -1) for name in self.schema.names]]
        for spline, knots in self.schema.blocks:
            if isinstance(spline, Spline):
                coef[:, knots] = sum(
                    own[:, features] @ basis.evaluate({spline.column: spline.knots}).T
                    for basis, features in model.schema.blocks
                    if basis.columns == spline.columns
                )
        return np.asarray((coef - np.where(self.reference < 0, 0, coef[:, self.reference])) * self.scale)


def descriptors_of(seen: Observations, schema: Schema) -> list[str]:
    """Return the columns that are constant within every task, and differ between some."""
    X, measured = _encoded(seen, schema)
    X, starts = np.where(measured, X, np.nan), np.searchsorted(seen.task, range(len(seen.tasks)))
    low, high = np.fmin.reduceat(X, starts), np.fmax.reduceat(X, starts)
    within, at_all = (high > low).any(axis=0), np.fmax.reduce(high) > np.fmin.reduce(low)
    own = schema.origins == schema.partners
    return list(compress(schema.columns, schema.columns_of(own & at_all) & ~schema.columns_of(own & within)))


def with_references(schema: Schema, references: Any) -> Schema:
    """Move each chosen level to the front of its column, where the reference is."""
    if not isinstance(references, Mapping):
        raise InputError(f"reference must map columns to levels, and not be {references!r}.")
    ordered = dict(schema.levels)
    text = [schema.columns[j] for j in np.unique(schema.origins[schema.is_level])]
    for column, level in references.items():
        if column not in text:
            hint = nearest(column, text)
            raise InputError(f"{column!r} is not a text column of X, so it has no reference level.{hint}")
        levels = ordered[column]
        if (k := find_spelt([level], levels)[0]) is None:
            raise InputError(f"{column!r} has no level {level!r}, only {first_few(map(repr, levels))}.")
        ordered[column] = levels[k], *levels[:k], *levels[k + 1 :]
    return replace(schema, levels=ordered, bases=tuple(reordered(basis, ordered) for basis in schema.bases))


def _encoded(seen: Observations, schema: Schema) -> tuple[Floats, Bools]:
    """Return the features of each observation, and which of them were measured."""
    _check_size(seen, schema)
    X, empty = seen.encode(schema)
    X = dense(X[seen.row])
    return X, np.ones(X.shape, bool) if empty is None else ~empty[seen.row]


def _references(schema: Schema) -> tuple[Ints, Floats]:
    """Return each feature's reference, which is the first level or the middle knot, and its knot."""
    reference = np.where(schema.is_level, np.searchsorted(schema.origins, schema.origins), -1)
    knot = np.full(len(reference), np.nan)
    for basis, features in schema.blocks:
        if isinstance(basis, Spline):
            reference[features], knot[features] = (features.start + features.stop) // 2, basis.knots
    return reference, knot


def _notes(X: Floats, measured: Bools, reference: Ints) -> NDArray[np.object_]:
    """Say why one task's measured cells cannot show a feature's effect."""
    notes, X = np.full(X.shape[1], "", dtype=object), np.where(measured, X, np.nan)
    notes[(reference >= 0) & (np.nansum(abs(X), axis=0)[reference] == 0)] = "no reference"
    notes[np.fmin.reduce(X) == np.fmax.reduce(X)] = "constant"
    notes[~measured.any(axis=0)] = "unmeasured"
    return notes


def _redundant(X: Floats, schema: Schema) -> Bools:
    """Mark the features of pairs that add nothing to their columns' own and to the pair's later ones."""
    found, first, second = np.zeros(X.shape[1], bool), schema.origins, schema.partners
    for j in np.flatnonzero(first != second):
        if (size := np.linalg.norm(X[:, j])) > 0:
            related = np.isin(first, [first[j], second[j]]) & np.isin(second, [first[j], second[j]])
            rest = X[:, related & ((first == second) | (np.arange(len(first)) > j))]
            rest = rest[:, rest.any(axis=0)] / np.linalg.norm(rest[:, rest.any(axis=0)], axis=0)
            found[j] = np.linalg.norm(X[:, j] - rest @ np.linalg.lstsq(rest, X[:, j])[0]) < 1e-6 * size
    return found


def _least_gap(X: Floats, measured: Bools) -> Floats:
    """Return the least difference between two measured values of each feature, or 0 if it has but one."""
    gaps = np.diff(np.sort(np.where(measured, X, np.nan), axis=0), axis=0)
    return np.asarray(np.nan_to_num(gaps.min(axis=0, where=gaps > 0, initial=np.inf), posinf=0))


def _step(deviation: Floats, gap: Floats) -> Floats:
    """Choose the largest of …, 0.5, 1, 5, 10, … within 1.5 deviations, but no less than values differ by."""
    power = 10 ** np.floor(np.log10(1.5 * deviation))
    step = np.maximum(np.where(5 * power <= 1.5 * deviation, 5 * power, power), gap)
    return np.array([float(f"{value:.3g}") for value in step])


def _scale_moving_pairs(scale: Floats, schema: Schema, moves_slope: Bools) -> None:
    """Give the product of a descriptor and another column the product of their scales."""
    own = dict(zip(schema.names, scale, strict=True))
    for pair, features in schema.blocks:
        if isinstance(pair, Product) and moves_slope[features.start]:
            first, second = ([own.get(name, 1) for name in side.names] for side in (pair.first, pair.second))
            scale[features] = np.outer(first, second).ravel()


def _check_size(seen: Observations, schema: Schema) -> None:
    rows, features = len(seen.row), len(schema.names)
    if rows * features > MOST_CELLS or min(rows, features) > MOST_SIDE:
        raise InputError(
            f"{rows:,} rows of {features:,} features are too many for intervals, which need a dense matrix of"
            f" at most {MOST_CELLS:,} cells, with at most {MOST_SIDE:,} on its shorter side. Keep fewer"
            " features, chosen without looking at y."
        )
    widest = len(seen.tasks) * (np.unique(term_names(schema), return_counts=True)[1].max() - 1)
    if widest > MOST_SIDE:
        raise InputError(
            f"A column has {widest:,} effects (tasks × levels or knots), and at most {MOST_SIDE:,} can be"
            " tested together. Merge rare levels or small tasks, or fit with terms='lines'."
        )
