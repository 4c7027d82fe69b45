"""The limits on what a site sends, and the withholding by which a task comes within them.

A task sends the products of its rows with these vectors, each times the rows' weights: 1, the offset, the
outcome and the terms. In a round it sends functions of the products with its slices, and with its own
fitted means, too. No combination of all those vectors may isolate fewer than `min_count` people.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from kinlasso._data.arrays import Bools, Floats
from kinlasso._errors import InputError, counted, first_few
from kinlasso._input.labels import Label
from kinlasso._summaries.cohort import Cohort
from kinlasso._summaries.isolation import Isolation, find_isolation
from kinlasso._summaries.reduction import ONLY_MEANS
from kinlasso._summaries.slices import Slices
from kinlasso._summaries.terms import Term, Terms

_CONSTANT, _OFFSET, _OUTCOME, _EXPOSURE, _TERMS = range(5)
"""The places of the vectors that are searched."""
_FEW_OUTLIERS = 0.05
"""To leave out a smaller share of the rows than this costs less than to withhold a column."""
_SMALL_COUNT = 9


@dataclass(frozen=True)
class Limits:
    """The defaults are DataSHIELD's."""

    min_count: int = 3
    rows_per_feature: float = 3.0

    def __post_init__(self) -> None:
        if not isinstance(self.min_count, Integral) or self.min_count < 1:
            raise InputError(f"min_count must be a whole number of at least 1, not {self.min_count!r}.")
        if not isinstance(self.rows_per_feature, Real) or not 0 <= self.rows_per_feature < np.inf:
            raise InputError(f"rows_per_feature must be at least 0, not {self.rows_per_feature!r}.")

    @property
    def lowered(self) -> bool:
        return self.min_count < Limits.min_count or self.rows_per_feature < Limits.rows_per_feature


class Screen:
    """One task's rows, from which as much is withheld as the limits need.

    Nothing here depends on the coordinator's model, so every round withholds the same.
    """

    def __init__(self, task: Label, rows: Cohort, terms: Terms, limits: Limits) -> None:
        self.rows = rows.in_order([j for _, j in sorted(terms.places.items())])
        self.slices: Slices | None = None
        self.withheld: set[Term] = set()
        """A column's number stands for the whole column, even if it holds text."""
        self.outcome_withheld = False
        self._task, self._limits, self._terms, self._place = task, limits, list(terms.fills), terms.places
        self._columns: dict[str, list[int]] = defaultdict(list)
        for term, j in sorted(terms.places.items()):
            self._columns[term.column].append(j)
        while not self._passes():
            pass
        if limits.min_count > 1 and rows.kind != "real":
            self.slices = self._safe_slices(self.slices or Slices.of(self.rows))

    def account(self, name_levels: bool) -> list[str]:
        """Say what is withheld. A rare level's name is for the site's eyes alone."""
        if self.outcome_withheld:
            return [ONLY_MEANS]
        whole = {term.column for term in self.withheld if term.kind == "number"}
        words = [
            f"the empty cells of {term.column!r}"
            if term.kind == "hole"
            else f"the level {str(term)!r}"
            if name_levels
            else f"some levels of {term.column!r}"
            for term in sorted(self.withheld)
            if term.column not in whole
        ]
        return [*map(repr, sorted(whole)), *dict.fromkeys(words)]

    def _passes(self) -> bool:
        """Check the limits, and withhold something if one is broken."""
        least, self.slices = self._limits.min_count, None
        if (people := self.rows.n_people) < least:
            noun = "row" if people == len(self.rows.y) else "group"
            raise InputError(
                f"The task {self._task!r} has only {counted(people, noun)} that can be summarised, and a"
                f" summary needs {least}. Leave the task out or merge it. If your rules allow it, lower"
                " min_count (--min-count); the file records that."
            )
        if self.outcome_withheld:
            return True
        if least > 1:
            for column in self._columns:
                self._withhold_rare(column)
            self._withhold_thin_cells()
        self._withhold_excess()
        if least == 1:
            return True
        ranked = self._ranked()
        if self._withhold_thin_amount(ranked):
            return False
        found = self._isolation(ranked, self.rows.weight)
        if not found and self.rows.kind != "real":
            self.slices = Slices.of(self.rows)
            found = self._isolation(ranked, self.slices.exposure) if self.rows.counts else None
        if found:
            self._withhold_for(found, ranked)
        return not found

    def _safe_slices(self, slices: Slices) -> Slices:
        """Anchor and cut one slice of all rows, as far as that isolates no one either."""
        ranked, least = self._ranked(), self._limits.min_count
        anchored = replace(slices, anchored=True)
        if not (anchored.too_small(least).any() or self._isolation(ranked, anchored.summed)):
            slices = anchored
        slices = slices.cut(least)
        while len(slices.cuts) and (found := self._isolation(ranked, slices.summed, slices.vectors())):
            slices = slices.without(max(found.vector - _TERMS - len(ranked), 0) // 2)
        return slices

    def _isolation(self, terms: list[Term], exposure: Floats, more: Floats | None = None) -> Isolation | None:
        rows, features = self.rows, self.rows.filled()
        weight, n = rows.weight, len(rows.y)
        vectors = [
            weight,
            *(weight * (own - np.median(own)) for own in (rows.offset, rows.outcome)),
            exposure,
        ]
        for term in terms:
            hole = term.kind == "hole"
            vectors.append(weight * (self._empty(term.column) if hole else features[:, self._place[term]]))
        if more is not None:
            vectors += list(more.reshape(n, -1).T)
        return find_isolation(np.column_stack(vectors), rows.person, self._limits.min_count - 1)

    def _ranked(self) -> list[Term]:
        """List the terms that vary, with the rarer ones later, and the marks of empty cells last.

        Common terms go by their names, so that sites with too many columns all withhold the same.
        """
        apart = self.rows.count(_unusual(self.rows.features))
        counts = {term: int(count) for term, count in zip(self._terms, apart, strict=True) if count}
        for column in self._columns:
            if 0 < (empty := self._empty(column)).sum() < len(empty):
                counts[Term(column, "hole")] = int(min(empty.sum(), (~empty).sum()))

        common = self.rows.n_people // 4 + 1
        return sorted(counts, key=lambda term: (term.kind == "hole", -min(counts[term], common), term))

    def _withhold_rare(self, column: str) -> None:
        """Withhold the levels, the values and the empty cells that few people have."""
        rows, least, own = self.rows, self._limits.min_count, self._columns[column]
        if self._is_text(column):
            for j in own:
                if 0 < rows.count(holders := rows.features[:, j] == 1) < least:
                    rows.features[np.ix_(holders, own)] = np.nan
                    self.withheld.add(self._terms[j])
        elif 0 < rows.count(_unusual(rows.features[:, own]))[0] < least:
            self._flatten(column)
        if 0 < rows.count(~self._empty(column)) < least:
            self._flatten(column)
        elif 0 < rows.count(self._empty(column)) < least:
            self._fill(column)

    def _withhold_thin_cells(self) -> None:
        """Hide a number's empty cells where they show that its mean in some level is that of few people."""
        values = np.column_stack([self.rows.features, self.rows.outcome])
        low, high = values == np.fmin.reduce(values), values == np.fmax.reduce(values)
        binary = (low | high | np.isnan(values)).all(axis=0)
        for column, (j, *_) in self._columns.items():
            if not binary[j] and (empty := self._empty(column)).any():
                marks = np.column_stack([low[:, binary], high[:, binary], np.isnan(self.rows.features)])
                counts = self.rows.count(np.c_[marks, ~marks] & ~empty[:, None])
                if ((counts > 0) & (counts < self._limits.min_count)).any():
                    self._fill(column)

    def _withhold_thin_amount(self, ranked: list[Term]) -> bool:
        """Look for an amount, such as a dose that is mostly 0, that few people of some level have at all.

        Its sum in that level is theirs. If many others have it, leave their rows out. Otherwise withhold the
        rarer of the two terms, and never the outcome.
        """
        rows, least = self.rows, self._limits.min_count
        values = np.column_stack([rows.features, rows.outcome])
        unusual = _unusual(values)
        others = np.where(unusual, values, np.nan)
        binary = ~(np.fmin.reduce(others) < np.fmax.reduce(others))
        terms: list[Term | None] = [*self._terms, None]
        marks = {terms[j]: unusual[:, j] for j in np.flatnonzero(binary)}
        marks |= {term: self._empty(term.column) for term in ranked if term.kind == "hole"}
        rank = {term: k for k, term in enumerate([None, *ranked])}
        amounts = np.flatnonzero(_are_amounts(values, unusual) & ~binary)
        for j in sorted(amounts, key=lambda j: -rank[terms[j]]):
            for term in sorted(marks.keys() & rank.keys(), key=rank.__getitem__):
                cells = np.c_[marks[term], ~marks[term]] & unusual[:, [j]]
                if not (theirs := cells[:, rows.count(cells) < least].any(axis=1)).any():
                    continue
                if terms[j] and term and theirs.sum() < _FEW_OUTLIERS * unusual[:, j].sum():
                    self.rows = rows.select(~theirs)
                elif rarer := max(terms[j], term, key=rank.__getitem__):
                    self._withhold(rarer)
                return True
        return False

    def _withhold_excess(self) -> None:
        """Withhold columns until each term that varies has its share of people."""
        ranked = self._ranked()
        while len(ranked) * self._limits.rows_per_feature > self.rows.n_people:
            last = next(term for term in ranked[::-1] if term.kind != "hole" or ranked[0].kind == "hole")
            if last.kind == "level" and sum(t.column == last.column for t in ranked) > 3:
                self._merge(last)
                ranked.remove(last)
            else:
                self._flatten(last.column)
                ranked = [term for term in ranked if term.column != last.column]

    def _withhold_for(self, found: Isolation, ranked: list[Term]) -> None:
        theirs = np.isin(self.rows.person, found.people)
        if found.vector >= _TERMS and not found.exact and theirs.mean() < _FEW_OUTLIERS:
            self.rows = self.rows.select(~theirs)
        elif found.vector >= _TERMS:
            self._withhold(ranked[found.vector - _TERMS])
        elif found.vector != _OUTCOME or self._are_censored(theirs):
            self.rows = self.rows.select(~theirs)  # Their weight, offset or censoring sets them apart.
        else:
            self._withhold_outcome()

    def _withhold(self, term: Term) -> None:
        if term.kind == "hole":
            self._fill(term.column)
        elif term.kind == "level":
            self._merge(term)
        else:
            self._flatten(term.column)

    def _are_censored(self, theirs: Bools) -> bool:
        """Tell whether a survival task keeps enough events without some rows."""
        failed = self.rows.outcome > 0
        return self.rows.kind == "survival" and bool(
            self.rows.count(failed & ~theirs) >= self._limits.min_count
        )

    def _withhold_outcome(self) -> None:
        """Keep only the task's means, from which it gets an intercept of its own and the others' slopes."""
        for column in self._columns:
            self._flatten(column)
        rows, ones = self.rows, np.ones(len(self.rows.y))
        offset = np.average(np.exp(rows.offset) if rows.counts else rows.offset, weights=rows.weight)
        y = rows.y if rows.kind == "survival" else np.average(rows.y, 0, rows.weight) * ones[:, None]
        self.rows = replace(rows, y=y, offset=ones * (np.log(offset) if rows.counts else offset))
        self.outcome_withheld = True

    def _flatten(self, column: str) -> None:
        """Give every row the column's trimmed mean, which keeps the intercept right, or else nothing."""
        rows, own, trim = self.rows, self._columns[column], self._limits.min_count - 1
        if not (filled := ~self._empty(column)).any():
            return
        cells = rows.by_person(filled)
        means = rows.by_person(np.nan_to_num(rows.features[:, own]))[cells > 0] / cells[cells > 0, None]
        middle = np.sort(means, axis=0)[trim : len(means) - trim]
        if len(middle) <= trim:
            rows.features[:, own] = np.nan
        elif self._is_text(column):
            rows.features[:, own] = means.mean(axis=0)
        else:
            usual = middle[~_unusual(middle)]  # If few others are left, the mean would give their sum.
            few = len(middle) - len(usual) <= trim < len(usual)
            rows.features[:, own] = usual[0] if few else middle.mean(axis=0)
        self.withheld.add(Term(column, "number"))

    def _fill(self, column: str) -> None:
        """Give empty cells a value that others have. A mean would stand out in sums of whole numbers."""
        features, own, empty = self.rows.features, self._columns[column], self._empty(column)
        if empty.mean() > 0.5:
            self._flatten(column)
            return
        cells = features[:, own][~empty]
        if self._is_text(column):
            features[np.flatnonzero(empty)[:, None], own] = np.eye(len(own))[cells.sum(axis=0).argmax()]
        else:
            features[empty, own[0]] = np.quantile(cells, 0.5, method="lower")
        self.withheld.add(Term(column, "hole"))

    def _merge(self, level: Term) -> None:
        """Count a level's rows with the commonest level. If it is the commonest, do so with the rarest."""
        features, own = self.rows.features, self._columns[level.column]
        sizes = np.nansum(features[:, own], axis=0)
        if np.count_nonzero(sizes) <= 2:
            self._flatten(level.column)
            return
        rarest, *_, commonest = (own[k] for k in np.argsort(sizes, kind="stable") if sizes[k])
        j = rarest if self._place[level] == commonest else self._place[level]
        features[:, commonest] += features[:, j]
        features[:, j] *= 0
        self.withheld.add(self._terms[j])

    def _is_text(self, column: str) -> bool:
        return self._terms[self._columns[column][0]].kind == "level"

    def _empty(self, column: str) -> Bools:
        return np.isnan(self.rows.features[:, self._columns[column][0]])


def list_withheld(accounts: dict[Label, list[str]], most: int = 12) -> str:
    """Join the first few tasks' accounts of what they withhold."""
    listed = [f"in {task!r}, {first_few(own, most)}" for task, own in accounts.items()]
    return "; ".join(listed[:most]) + (
        f"; and more in {counted(more, 'task')}" if (more := len(listed[most:])) else ""
    )


def _are_amounts(values: Floats, unusual: Bools) -> Bools:
    """Mark the columns that mostly have one usual value, and otherwise hold more than a small count."""
    apart = values - np.fmin.reduce(values)
    graded = ((apart % 1 > 0) | (apart > _SMALL_COUNT)).any(axis=0)
    return np.asarray(graded & (2 * unusual.sum(axis=0) < (~np.isnan(values)).sum(axis=0)))


def _unusual(features: Floats) -> Bools:
    """Mark the cells that are filled with other than their column's commonest value."""
    marked = ~np.isnan(features)
    for j in np.flatnonzero(marked.any(axis=0)):
        values, counts = np.unique(features[marked[:, j], j], return_counts=True)
        marked[:, j] &= features[:, j] != values[counts.argmax()]
    return marked
