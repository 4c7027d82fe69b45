"""A model's curves and pairs in the forms in which they are tested, and the price of having chosen them."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import interpolate

from kinlasso._analysis.effects.result import Effects
from kinlasso._data.arrays import Floats
from kinlasso._input.filler import plain_form
from kinlasso._input.learning import resolve_terms, training_cells
from kinlasso._input.observations import Observations
from kinlasso._input.schema import Schema
from kinlasso._interfaces.term import Basis, Knots, Levels, Line, Product
from kinlasso._model.shapes import forms

CONFIRMED = 0.05
"""A term that the fit chose is kept if its p-value, corrected for that choice, is at most this."""
FEWEST_CANDIDATES = 10
"""The choice raises a column's chance of a false finding by at most one part in this many."""


class Extended(Knots):
    """Features whose first and last pieces go on beyond the knots, so that they can make a straight line."""

    def evaluate(self, values: Mapping[str, Floats]) -> Floats:
        return np.asarray(interpolate.make_interp_spline(self.knots, self.table, k=1)(values[self.column]))


class Spline(Extended):
    """A feature for each knot, whose coefficient is the curve's value there, as a level's would be."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.column}={knot:.15g}" for knot in self.knots)


@dataclass(frozen=True)
class Choices:
    """The terms that a fit chose by looking at y."""

    candidates: dict[str, int]
    """For each, the number of terms of its kind that might have been chosen."""
    dropped: dict[str, float] = field(default_factory=dict)
    """Those that the tests did not confirm, each with its `p_bends`."""

    @classmethod
    def of(cls, schema: Schema, terms: Any) -> "Choices":
        """Take the curves and pairs of a schema that the argument `terms` does not fix."""
        fixed = [*map(set, resolve_terms(terms, schema))]
        return cls(
            {
                name_of(basis): max(math.comb(len(schema.columns), len(basis.columns)), FEWEST_CANDIDATES)
                for basis in schema.bases
                if (_is_curve(basis) or len(basis.columns) > 1) and set(basis.columns) not in fixed
            }
        )

    def corrected(self, term: str, p: float, p_differs: float, p_bends: float) -> Floats:
        """Apply Bonferroni's factor to a term's tests, as far as chance could have led to its choice."""
        tests = np.array([p, p_differs, self.dropped.get(term, p_bends)])
        factor = self.candidates.get(term, 1)
        evidence = p if np.isnan(p_bends) else p_bends
        return np.asarray(np.maximum(tests, factor * np.fmin(tests, evidence)).clip(max=1))

    def narrowed(self, found: Effects) -> "Choices":
        """Drop the unconfirmed pairs or, if there is none, curves. A needless pair can hide a real curve."""
        column, bends = found.by_feature["column"], found.by_feature["p_bends"]
        confirmed = column[np.where(np.isin(column, found._pairs), found.by_feature["p"], bends) <= CONFIRMED]
        if not (weak := [name for name in self.candidates if name not in confirmed]):
            return self
        weak = [name for name in weak if name in found._pairs] or weak
        return Choices(
            {name: count for name, count in self.candidates.items() if name not in weak},
            self.dropped | {name: bends[column == name][0] for name in weak},
        )


def name_of(basis: Basis) -> str:
    return ":".join(basis.columns)


def term_names(schema: Schema) -> NDArray[np.object_]:
    """Return each feature's column or, as `first:second`, its pair."""
    first, second = np.array(schema.columns, dtype=object)[np.array([schema.origins, schema.partners])]
    return np.asarray(np.where(first == second, first, first + ":" + second))


def testable(schema: Schema, descriptors: Collection[str]) -> Schema:
    """Put a descriptor last in its pairs, and drop logarithms, which few rows tell from the curves."""
    bases = (
        Product(one.second, one.first)
        if isinstance(one, Product) and one.first.column in descriptors
        else one
        for one in schema.bases
        if not (isinstance(one, Knots) and one.label == "log")
    )
    return replace(schema, bases=tuple(bases))


def with_products(schema: Schema, seen: Observations) -> Schema:
    """Give each number in a pair its line, besides the cosines of its ranks.

    Those only come close to a plain product, and a pair with a correlated column would be found in the rest.
    """

    def side(form: Line | Levels | Knots) -> Line | Levels | Knots:
        if not (isinstance(form, Knots) and form.label.endswith("rank")):
            return form
        if len(form.knots) <= 1 + form.table.shape[1]:  # The cosines make any function of so few knots.
            return form
        x = schema.values(training_cells(schema, seen.X), [form.column])[form.column][seen.row]
        x, root = x[~np.isnan(x)], np.sqrt(seen.weight[~np.isnan(x)] / seen.weight.sum())
        line = (form.knots - form.knots[0]) / np.ptp(form.knots)
        wide = Extended(form.column, form.knots, np.c_[np.ones(len(line)), form.table, line], form.label)
        features = root[:, None] * wide.evaluate({form.column: x})
        rest = line - wide.table[:, :-1] @ np.linalg.lstsq(features[:, :-1], features[:, -1])[0]
        return replace(wide, table=np.c_[form.table - root @ features[:, 1:-1] / (root @ root), rest])

    bases = (Product(*map(side, forms(one))) if isinstance(one, Product) else one for one in schema.bases)
    return replace(schema, bases=tuple(bases))


def moves_a_slope(basis: Basis, descriptors: Collection[str]) -> bool:
    """Tell whether a basis pairs a descriptor with a column that varies within the tasks."""
    return len({name in descriptors for name in basis.columns}) > 1


def as_tested(schema: Schema, descriptors: Collection[str], dropped: Collection[str]) -> tuple[Basis, ...]:
    """Make each curve a spline, and each pair that moves a slope the product of its columns' own features."""
    bases = [basis for basis in schema.bases if name_of(basis) not in dropped]
    splines = {
        one.column: Spline(one.column, one.knots, np.eye(len(one.knots)))
        for one in bases
        if isinstance(one, Knots) and _is_curve(one)
    }

    def own(name: str) -> Line | Levels | Knots:
        return splines.get(name) or plain_form(name, schema.levels)

    moving = dict.fromkeys(basis.columns for basis in bases if moves_a_slope(basis, descriptors))
    return (
        *(form for name, spline in splines.items() for form in (Line(name), spline)),
        *(basis for basis in bases if name_of(basis) not in splines and basis.columns not in moving),
        *(Product(own(first), own(second)) for first, second in moving),
    )


def reordered(basis: Any, levels: Mapping[str, tuple[str, ...]]) -> Any:
    """Return a basis whose text columns have their levels in another order."""
    if isinstance(basis, Product):
        return Product(reordered(basis.first, levels), reordered(basis.second, levels))
    if not isinstance(basis, Levels):
        return basis
    order = [basis.levels.index(level) for level in levels[basis.column]]
    return replace(
        basis, levels=levels[basis.column], table=None if basis.table is None else basis.table[order]
    )


def _is_curve(basis: Basis) -> bool:
    return isinstance(basis, Knots) and basis.label == "curve" and len(basis.knots) > 2
