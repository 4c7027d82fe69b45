"""Curves and pairs as a person reads them: each as one function, and not as the features of its basis."""

from itertools import product
from typing import NamedTuple

import numpy as np

from kinlasso._data.arrays import Bools, Floats
from kinlasso._input.schema import Schema
from kinlasso._interfaces.findings import largest
from kinlasso._interfaces.term import Basis, Knots, Levels, Line, Product
from kinlasso._model.model import Model


class Shape(NamedTuple):
    """All that one column adds to the linear predictor if it has a curve, or all that a pair adds."""

    columns: tuple[str, ...]
    bases: list[Basis]
    features: list[int]

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    def sizes(self, model: Model) -> Floats:
        """Return its standard deviation as tasks × outputs, taking its features to be uncorrelated."""
        return np.asarray(
            np.linalg.norm(model.coef[..., self.features] * model.feature_scale[self.features], axis=-1)
        )


def shapes(schema: Schema) -> list[Shape]:
    found: dict[frozenset[str], Shape] = {}
    for basis, features in schema.blocks:
        shape = found.setdefault(frozenset(basis.columns), Shape(basis.columns, [], []))
        shape.bases.append(basis)
        shape.features.extend(range(features.start, features.stop))
    shaped = schema.is_shaped
    return [shape for shape in found.values() if shaped[shape.features].any()]


def shapes_in_use(model: Model) -> list[Shape]:
    """Return the curves and pairs that are more than a line in some task, the largest first."""
    used = model.coef.any(axis=(0, 1)) & model.schema.is_shaped
    found = [shape for shape in shapes(model.schema) if used[shape.features].any()]
    return sorted(found, key=lambda shape: -np.linalg.norm(shape.sizes(model) / model.task_scale[:, None]))


def features_in_use(model: Model) -> Bools:
    """Mark the lines and levels in use, as tasks × features. A curve or a pair uses its columns' own."""
    used, schema = np.asarray(model.coef.any(axis=1)), model.schema
    shaped = schema.is_shaped
    if shaped.any():
        used = used | schema.features_of(np.array([schema.columns_of(own & shaped) for own in used]))
    return np.asarray(used & ~shaped)


def strongest(model: Model, task: int) -> list[tuple[str, str]]:
    """Name the three largest effects per deviation, of those that vary in a task.

    Each follows its sign, which is "~" for a curve or a pair, and empty if each class has its own.
    """
    coef, names = model.sign * model.coef[task] * model.varied[task], list(model.schema.names)
    sizes = abs(coef).max(axis=0) * model.feature_scale
    signs = np.where(len(coef) > 1, "", np.where(coef[0] > 0, "+", "-"))
    bent = model.schema.is_shaped & (sizes > 0)
    for shape in shapes(model.schema):
        if bent[shape.features].any():
            first, size = shape.features[0], np.linalg.norm(sizes[shape.features])
            sizes[shape.features] = 0
            sizes[first], signs[first], names[first] = size, "~", shape.name
    return [(str(signs[j]), names[j]) for j in largest(sizes, 3)[0]]


def forms(basis: Basis) -> tuple[Line | Levels | Knots, ...]:
    return (basis.first, basis.second) if isinstance(basis, Product) else (basis,)


def tabulated(basis: Basis) -> tuple[list[str], Floats, Floats]:
    """List each knot or level of a basis, or each two of a pair's.

    Return their names, their two knots or NaN, and their features, with 1 for a line's number.
    """
    names, knots, tables = zip(*map(_points, forms(basis)), strict=True)
    both = np.array([(*own, np.nan)[:2] for own in product(*knots)])
    return list(map(":".join, product(*names))), both, np.kron(*tables) if len(tables) > 1 else tables[0]


def _points(form: Line | Levels | Knots) -> tuple[list[str], list[float], Floats]:
    if isinstance(form, Knots):
        knots = form.knots.tolist()
        return [f"{form.column} ({form.label} at {knot:.15g})" for knot in knots], knots, form.table
    if isinstance(form, Levels) and form.table is not None:
        names = [f"{form.column} ({form.label} at {level})" for level in form.levels]
        return names, [np.nan] * len(names), form.table
    return list(form.names), [np.nan] * len(form.names), np.eye(len(form.names))
