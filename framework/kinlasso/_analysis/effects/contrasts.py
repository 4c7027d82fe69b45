"""The features as the effects refer to them: centred within tasks, and text against a reference level."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kinlasso._analysis.effects.result import REFERENCE
from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError, first_few, nearest
from kinlasso._input.feature_groups import weigh_features
from kinlasso._input.matrices import check_finite
from kinlasso._input.observations import Observations
from kinlasso._input.schema import Schema
from kinlasso._input.spelling import find_spelt
from kinlasso._interfaces.likelihood import Likelihood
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
    """Each feature's standard deviation within the tasks."""
    reference: Ints
    """For each level of a text column, the feature of its reference level. For a number, it is −1."""
    parts: list[slice]
    """Each task's observations."""
    measured: Floats
    """For each task and feature, the weight of the observations whose cell was not filled."""
    indicator: Bools
    """Whether each feature is only ever 0 or 1."""
    notes: NDArray[np.object_]
    """For each task and feature, why there can be no estimate, or ""."""
    filled: tuple[str, ...]
    """The columns that had empty cells, the emptiest first."""

    @classmethod
    def of(cls, seen: Observations, learnt: Schema, penalty_weights: Any, references: Any) -> "Contrasts":
        """Encode the rows, with each text column's first level as its reference unless another is chosen."""
        _check_schema(seen, learnt)
        schema = _with_references(learnt, references)
        X, empty = schema.encode(seen.X, rows=np.unique(seen.row))
        check_finite(X, lambda: schema.names, squares=True)
        X = X[seen.row].toarray() if sparse.issparse(X) else X[seen.row]
        measured = np.ones(X.shape, bool) if empty is None else ~empty[seen.row]
        reference = np.where(schema.is_level, np.searchsorted(schema.origins, schema.origins), -1)
        parts = [slice(*ends) for ends in pairwise(np.searchsorted(seen.task, range(len(seen.tasks) + 1)))]

        sizes = np.array([seen.weight[rows] @ measured[rows] for rows in parts])
        indicator = np.asarray(((X == 0) | (X == 1) | ~measured).all(axis=0))
        notes = np.full((len(parts), X.shape[1]), "", dtype=object)
        for note, rows in zip(notes, parts, strict=True):
            note[schema.is_level & ~(X[rows] * measured[rows]).any(axis=0)[reference]] = "no reference"
            X[rows] = _centred(X[rows], measured[rows], seen.weight[rows])
            note[~X[rows].any(axis=0)] = "constant"
            note[~measured[rows].any(axis=0)] = "unmeasured"
        if penalty_weights is not None:
            excluded = np.isinf(weigh_features(penalty_weights, learnt))
            notes[:, np.isin(schema.names, np.array(learnt.names)[excluded])] = "excluded"
        notes[:, reference[schema.is_level]] = REFERENCE
        X[:, np.isin(notes[0], [REFERENCE, "excluded"])] = 0
        scale = np.sqrt(np.average(X**2, axis=0, weights=seen.weight))
        scale[scale == 0] = 1
        filled = tuple(name for name, _ in schema.count_cells(~measured).most_common())
        return cls(schema, X / scale, scale, reference, parts, sizes, indicator, notes, filled)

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
        coef = self.matched(own, model)
        return np.asarray((coef - np.where(self.reference < 0, 0, coef[:, self.reference])) * self.scale)

    def matched(self, values: Floats, model: Model) -> Floats:
        """Rearrange rows with a value for each of a model's features, and give 0 to those that it lacks."""
        place = {name: j for j, name in enumerate(model.schema.names)}
        return np.pad(values, [(0, 0), (0, 1)])[:, [place.get(name, -1) for name in self.schema.names]]


def _with_references(schema: Schema, references: Any) -> Schema:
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
    if schema.fill is None:
        return schema
    moved, fill = replace(schema, levels=ordered), dict(zip(schema.names, schema.fill, strict=True))
    return replace(moved, fill=np.array([fill[name] for name in moved.names]))


def _centred(X: Floats, measured: Bools, weight: Floats) -> Floats:
    """Centre the measured cells, and put the others at their mean, where they say nothing of a slope."""
    X = (X - X[measured.argmax(axis=0), np.arange(X.shape[1])]) * measured  # Exactly 0 if it is constant.
    totals = weight @ measured
    return np.asarray((X - weight @ X / np.where(totals > 0, totals, 1)) * measured)


def _check_schema(seen: Observations, schema: Schema) -> None:
    if pairs := [":".join(basis.columns) for basis in schema.bases if len(basis.columns) > 1]:
        raise InputError(
            f"Effects are of one column at a time, but the model has a term of two: {first_few(pairs)}. Take"
            " it out of terms, or give the product as a column of its own."
        )
    rows, features = len(seen.row), len(schema.names)
    if rows * features > MOST_CELLS or min(rows, features) > MOST_SIDE:
        raise InputError(
            f"{rows:,} rows of {features:,} features are too many for intervals, which need a dense matrix of"
            f" at most {MOST_CELLS:,} cells, with at most {MOST_SIDE:,} on its shorter side. Keep fewer"
            " features, chosen without looking at y."
        )
    levels = max([1, *(len(levels) - 1 for levels in schema.levels.values())])
    if len(seen.tasks) * levels > MOST_SIDE:
        raise InputError(
            f"A column has {len(seen.tasks) * levels:,} effects (tasks × levels), and at most {MOST_SIDE:,}"
            " can be tested together. Merge rare levels or small tasks."
        )
