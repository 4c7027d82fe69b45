"""The columns of a site's table that tell its people apart, although the site has not said so.

A fit loses little by taking such a column for a feature, but a summary would give people away. So these rules
act on less evidence than those for identifiers.
"""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import stats

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import warn_about_data
from kinlasso._input.observations import Observations
from kinlasso._input.schema import Schema
from kinlasso._input.suspects import identifiers

_FEW_VALUES, _MANY_VALUES, _ENOUGH_VALUES = 5, 20, 60
_FEW_VISITS, _MANY_VISITS = 10, 30
_LEAST_REPEATS = 10
_NEARLY_FIXED = 0.05
"""A number is nearly fixed by a column if no more than this share of its variance is left.

Among ranks, k values leave a further 1/k² unless there are ties.
"""
_SMOOTH = 0.3
"""A number follows a column's order if less of its variance than this lies between neighbouring values."""
_NUMBER = r"(\d[\d,]*(?:\.\d+)?)"
_RANGE = re.compile(rf"\D*{_NUMBER}[^\d,.]*(?:[-–—_]|to|, |;|\.\.)\D*{_NUMBER}\D*")
_BOUND = re.compile(r"[<>≤≥+]|\b(under|over|below|above|less|more|up to)\b", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class _Column:
    """A column of text or of whole numbers."""

    name: str
    is_text: bool
    values: list[str]
    code: Ints
    """The place of each row's value, or −1 if it is empty."""
    ranks: Floats
    """The ranks of the table's numbers, rows × columns."""

    @property
    def visits(self) -> float:
        return float((self.code >= 0).sum() / len(self.values))

    def has_digits(self, least: int) -> bool:
        """Tell whether all values are long numbers. Amounts are often round, or differ in length."""
        if not all(re.search(rf"\d{{{least}}}", value) for value in self.values):
            return False
        rounded = sum(value[-1] in "05" or value.endswith("99") for value in self.values)
        return self.is_text or (len({*map(len, self.values)}) == 1 and rounded <= 0.75 * len(self.values))

    @cached_property
    def _by_value(self) -> tuple[Floats, Ints]:
        """The ranks in the rows of the first values, in their order, and where each value starts."""
        rows = np.flatnonzero((self.code >= 0) & (self.code < _ENOUGH_VALUES))
        rows = rows[np.argsort(self.code[rows], kind="stable")]
        return self.ranks[rows], np.flatnonzero(np.diff(self.code[rows], prepend=-1))

    @cached_property
    def has_a_trait(self) -> bool:
        """Whether a value's rows nearly share a number, such as the age, that no curve explains."""
        ranks, starts = self._by_value
        cells, sums = (np.add.reduceat(np.nan_to_num(own), starts) for own in (1.0 * ~np.isnan(ranks), ranks))
        means, squares, n = sums / cells.clip(1), np.nansum(ranks**2, axis=0), cells.sum(axis=0).clip(1)
        repeats = n - (cells > 0).sum(axis=0)
        within = (squares - (means * sums).sum(axis=0)) / repeats.clip(1)
        total = squares / n - (sums.sum(axis=0) / n) ** 2
        telling = (repeats >= _LEAST_REPEATS) & (2 * cells.max(axis=0, initial=0) < n)
        fixed = np.flatnonzero(telling & (within < (_NEARLY_FIXED + len(starts) ** -2) * total))
        return any(_is_erratic(means[cells[:, j] > 0, j]) for j in fixed)

    @property
    def _ends(self) -> tuple[Floats, Floats]:
        """The least and the greatest rank of each number, for each value."""
        return np.fmin.reduceat(*self._by_value), np.fmax.reduceat(*self._by_value)

    @property
    def cuts_a_number(self) -> bool:
        """Whether the values stand for ranges of a number, as `obese` does for the body mass index."""
        low, high = self._ends
        apart = (np.sort(high, axis=0)[:-1] < np.sort(low, axis=0)[1:]).all(axis=0)
        return bool((apart & ((low < high).mean(axis=0) > 0.5)).any())

    @property
    def fixes_a_number(self) -> bool:
        """Whether all of a value's rows share a number, in which most values differ."""
        low, high = self._ends
        fixed = low[:, ~(low < high).any(axis=0)]
        return any(len(np.unique(own[~np.isnan(own)])) > max(len(low) / 2, 3) for own in fixed.T)

    @cached_property
    def is_named(self) -> bool:
        """Whether its name says that it holds people. A bare `patient` or `student` may hold a status."""
        if not identifiers.names_a_person(self.name):
            return False
        if identifiers.numbers_a_person(self.name) or self.has_digits(3):
            return True
        return len(self.values) > 2 and (self.visits < _FEW_VISITS or self.has_a_trait)

    @cached_property
    def is_evident(self) -> bool:
        """Whether its values show that it holds people with several rows each, whatever its name."""
        if not 1.5 <= self.visits < _MANY_VISITS or identifiers.names_a_time_or_place(self.name):
            return False
        if len(self.values) > 2 and self.has_digits(5):
            return True
        enough = len(self.values) >= _FEW_VALUES or identifiers.names_an_id(self.name)
        return enough and self.has_a_trait and not self.cuts_a_number

    @property
    def is_suspect(self) -> bool:
        """Whether it is text whose levels could be people, or as well counties or diagnoses."""
        if not self.is_text:
            return False
        if self.is_evident or (self.visits < _FEW_VISITS and self.has_a_trait):
            return True
        small = self.visits < _MANY_VISITS and (len(self.values) > _MANY_VALUES or self.has_digits(3))
        return len(self.values) >= _FEW_VALUES and (small or self.fixes_a_number)


def protect_people(
    seen: Observations, schema: Schema, features: Floats, kept: Container[str]
) -> Observations:
    """Empty the features that may name people, but for the `kept`, and return the rows grouped by person."""
    columns = [own for own in _columns(schema, features) if own.name not in kept]
    named, groups = [own for own in columns if own.is_named], None
    if not seen.groups_given and not identifiers.names_a_person(seen.groups_column or ""):
        found = [own for own in named if own.visits > 1]
        if not found and seen.groups_column is None:
            found = [c for c in columns if c.is_evident and identifiers.can_be_groups(c.code, seen.task)]
        groups = max(found, key=lambda own: (len(own.values), own.is_text, own.has_digits(4)), default=None)
    if groups:
        person = np.arange(seen.n_rows) + len(groups.values)
        person[seen.row] = np.where(groups.code < 0, person[seen.row], groups.code)
        seen = replace(seen, groups=person, groups_column=groups.name)
    for own in columns:
        # A short number that tells people apart may be a measurement, such as the height.
        labels = own.is_named or (own is groups and (own.is_text or own.has_digits(4)))
        if labels := labels or (not seen.groups_given and own.is_suspect):
            features[:, schema.origins == schema.columns.index(own.name)] = np.nan
        if own is groups:
            warn_about_data(
                f"Took {own.name!r} as the groups{', and not as a feature' * labels}: its {len(own.values):,}"
                " values seem to be people. If they are not, name it in as_is (--as-is)."
            )
        elif labels:
            warn_about_data(
                f"Withheld column {own.name!r}, whose {len(own.values):,} levels may be people. If they are,"
                " give it as groups (--groups). If they are not, name it in as_is (--as-is)."
            )
    return seen


def _columns(schema: Schema, features: Floats) -> Iterator[_Column]:
    ranks = stats.rankdata(features[:, ~schema.is_level], axis=0, nan_policy="omit")
    for j, name in enumerate(schema.columns):
        block = features[:, schema.origins == j]
        if not block.size or not (filled := ~np.isnan(block[:, 0])).any():
            continue
        if levels := list(schema.levels.get(name, ())):
            if not _are_bands(levels):
                yield _Column(name, True, levels, np.where(filled, block.argmax(axis=1), -1), ranks)
        elif not (block[filled] % 1).any():
            code = np.full(len(block), -1)
            values, code[filled] = np.unique(block[filled, 0], return_inverse=True)
            yield _Column(name, False, [f"{value:.0f}" for value in values], code, ranks)


def _are_bands(levels: list[str]) -> bool:
    """Tell whether most levels are ranges or bounds, such as `5000-7500` and `15000+`.

    Record numbers such as `2019-48211` would overlap as ranges, whereas bands mostly adjoin.
    """
    found = filter(None, map(_RANGE.fullmatch, (re.sub(r",(?!\d{3}\b)", ";", level) for level in levels)))
    ranges = sorted(tuple(float(end.replace(",", "")) for end in own.groups()) for own in found)
    adjoining = sum(a[0] < a[1] and abs(b[0] - a[1]) <= 1 for a, b in pairwise(ranges))
    bounds = sum(bool(_BOUND.search(level) and re.search(r"\d", level)) for level in levels)
    return (len(ranges) if 3 * adjoining >= len(ranges) - 1 else 0) + bounds > len(levels) / 2


def _is_erratic(series: Floats) -> bool:
    """Tell whether a series takes many values, and follows no curve."""
    steps, varied = np.diff(series), len(np.unique(series)) > np.clip(len(series) / 2, 2, 10)
    return bool(varied and steps.min() < 0 < steps.max() and np.mean(steps**2) / 2 > _SMOOTH * series.var())
