"""The limits on what a site sends, and the withholding by which a task comes within them.

A task sends the products of its rows with these vectors, each times the rows' weights: 1, the offset, the
outcome and the variables. In a round it sends functions of the products with a few more, which its family's
`Rounds` put to the same test. No combination of all those vectors may isolate fewer than `min_count` people.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Label
from kinlasso._errors import InputError, counted
from kinlasso._input.schema import Schema
from kinlasso._interfaces.rounds import Cohort, Rounds
from kinlasso._summaries.filling import filled, with_filler
from kinlasso._summaries.isolation import Isolation, find_isolation
from kinlasso._summaries.variables import Variable, Variables
from kinlasso._summaries.withheld import account

_CONSTANT, _OFFSET, _OUTCOME, _REQUIRED, _VARIABLES = range(5)
"""The places of the vectors that are searched."""
_FEW_OUTLIERS = 0.05
"""To leave out a smaller share of the rows than this costs less than to withhold a column."""
_SMALL_COUNT = 9
_CELLS_PER_VARIABLE = 10
"""With this many known cells for each variable, a fill's own error is a tenth of what it cannot know."""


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


class Guard:
    """One task's rows, from which as much is withheld as the limits need.

    Nothing here depends on the coordinator's model, so every round withholds the same.
    """

    def __init__(
        self, task: Label, rows: Cohort, variables: Variables, limits: Limits, rounds: Rounds | None
    ) -> None:
        self.task, self.limits, self.rounds = task, limits, rounds
        self._is_censored = rows.y.shape[1] > 1
        self._variables, self._place = list(variables.fills), variables.places
        self._columns: dict[str, list[int]] = defaultdict(list)
        for variable, j in sorted(variables.places.items()):
            self._columns[variable.column].append(j)
        self._withheld: set[Variable] = set()
        """A column's number stands for the whole column, even if it holds text."""
        self._only_means = False
        self.rows = _in_order(rows, [j for own in self._columns.values() for j in own])
        self._unmarked = np.zeros(self.rows.features.shape, bool)
        """The cells that `complete` fills although they hold a value, such as those that `_fill` hid."""
        self._withhold_scarce()
        while not self._passes():
            pass

    def complete(self, schema: Schema) -> Counter[str]:
        """Fill the partly empty columns from what is left of the rows, and count the cells by column.

        That takes in hidden cells, if enough people have one, but does not count them. The filled columns are
        other vectors than those that have passed. If they single anyone out, the rows stay as they were.
        """
        rows, task = self.rows, ((self.task,), np.zeros(len(self.rows), np.intp))
        features = np.where(
            self._unmarked & (rows.count(self._unmarked) >= self.limits.min_count), np.nan, rows.features
        )
        known = np.count_nonzero(~np.isnan(features), axis=0) > 0
        if np.isnan(features[:, known]).any():
            schema = with_filler(schema, features, rows.weight, None, task, known)
            features = filled(schema, features, task)
            self.rows = replace(rows, features=np.where(np.isnan(features), rows.features, features))
            if self.limits.min_count > 1 and self._singled_out(self._ranked()):
                self.rows = rows
        return schema.count_cells(np.isnan(rows.features) & ~np.isnan(self.rows.features))

    def account(self, name_levels: bool) -> tuple[str, ...]:
        """Say what is withheld. A rare level's name is for the site's eyes alone."""
        return account(self._withheld, self._only_means, name_levels)

    def isolates(self, vectors: Floats) -> int | None:
        """Return the first of some further vectors that singles out a few people, or None if none does."""
        ranked = self._ranked()
        found = self._isolation(ranked, vectors)
        return None if found is None else max(found.vector - _REQUIRED - len(ranked), 0)

    def _passes(self) -> bool:
        """Check the limits, and withhold something if one is broken."""
        least = self.limits.min_count
        if (people := self.rows.n_people) < least:
            noun = "row" if people == len(self.rows) else "group"
            raise InputError(
                f"The task {self.task!r} has only {counted(people, noun)} that can be summarised, and a"
                f" summary needs {least}. Leave the task out or merge it. If your rules allow it, lower"
                " min_count (--min-count); the file records that."
            )
        if self._only_means:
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
        if found := self._singled_out(ranked):
            self._withhold_for(found, ranked)
        return not found

    def _singled_out(self, ranked: list[Variable]) -> Isolation | None:
        """Search the vectors that every round sends."""
        found = self._isolation(ranked, self.rows.weight[:, None])
        if not found and self.rounds and (required := self.rounds.required_sums(self.rows)) is not None:
            return self._isolation(ranked, required[:, None])
        return found

    def _isolation(self, ranked: list[Variable], more: Floats) -> Isolation | None:
        """Search with further vectors, of which the first comes before the variables and the rest after."""
        rows, features = self.rows, self.rows.centred
        first = [np.ones(len(rows)), *(own - np.median(own) for own in (rows.offset, rows.outcome))]
        sent = [self._empty(v.column) if v.kind == "hole" else features[:, self._place[v]] for v in ranked]
        weighted = rows.weight[:, None] * np.column_stack([*first, *sent])
        vectors = np.hstack([weighted[:, :_REQUIRED], more[:, :1], weighted[:, _REQUIRED:], more[:, 1:]])
        return find_isolation(vectors, rows.person, self.limits.min_count - 1)

    def _ranked(self) -> list[Variable]:
        """List the variables that vary, with the rarer ones later, and the marks of empty cells last.

        Common variables go by their names, so that sites with too many columns all withhold the same.
        """
        apart = self.rows.count(_unusual(self.rows.features))
        counts = {
            variable: int(count) for variable, count in zip(self._variables, apart, strict=True) if count
        }
        for column in self._columns:
            if 0 < (empty := self._empty(column)).sum() < len(empty):
                counts[Variable(column, "hole")] = int(min(empty.sum(), (~empty).sum()))

        common = self.rows.n_people // 4 + 1
        return sorted(
            counts, key=lambda variable: (variable.kind == "hole", -min(counts[variable], common), variable)
        )

    def _withhold_scarce(self) -> None:
        """Withhold the mostly empty columns whose fill the coordinator learns better from the other tasks."""
        needed = _CELLS_PER_VARIABLE * _unusual(self.rows.features).any(axis=0).sum()
        for column in self._columns:
            if np.count_nonzero(~self._empty(column)) < min(len(self.rows) / 2, needed):
                self._flatten(column)

    def _withhold_rare(self, column: str) -> None:
        """Withhold the levels, the values and the empty cells that few people have."""
        rows, least, own = self.rows, self.limits.min_count, self._columns[column]
        if self._is_text(column):
            for j in own:
                if 0 < rows.count(holders := rows.features[:, j] == 1) < least:
                    rows.features[np.ix_(holders, own)] = np.nan
                    self._withheld.add(self._variables[j])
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
                counts = self.rows.count(cells := np.c_[marks, ~marks] & ~empty[:, None])
                if (thin := (counts > 0) & (counts < self.limits.min_count)).any():
                    self._fill(column)
                    # A fill that learnt from those few would give their values to all the level.
                    self._unmarked[cells[:, thin].any(axis=1), j] = self._unmarked[:, j].any()

    def _withhold_thin_amount(self, ranked: list[Variable]) -> bool:
        """Look for an amount, such as a dose that is mostly 0, that few people of some level have at all.

        Its sum in that level is theirs. If many others have it, leave their rows out. Otherwise withhold the
        rarer of the two variables, and never the outcome.
        """
        rows, least = self.rows, self.limits.min_count
        values = np.column_stack([rows.features, rows.outcome])
        unusual = _unusual(values)
        others = np.where(unusual, values, np.nan)
        binary = ~(np.fmin.reduce(others) < np.fmax.reduce(others))
        variables: list[Variable | None] = [*self._variables, None]
        marks = {variables[j]: unusual[:, j] for j in np.flatnonzero(binary)}
        marks |= {variable: self._empty(variable.column) for variable in ranked if variable.kind == "hole"}
        rank = {variable: k for k, variable in enumerate([None, *ranked])}
        amounts = np.flatnonzero(_are_amounts(values, unusual) & ~binary)
        for j in sorted(amounts, key=lambda j: -rank[variables[j]]):
            for variable in sorted(marks.keys() & rank.keys(), key=rank.__getitem__):
                cells = np.c_[marks[variable], ~marks[variable]] & unusual[:, [j]]
                if not (theirs := cells[:, rows.count(cells) < least].any(axis=1)).any():
                    continue
                if variables[j] and variable and theirs.sum() < _FEW_OUTLIERS * unusual[:, j].sum():
                    self._leave_out(theirs)
                elif rarer := max(variables[j], variable, key=rank.__getitem__):
                    self._withhold(rarer)
                return True
        return False

    def _withhold_excess(self) -> None:
        """Withhold columns until each variable that varies has its share of people."""
        ranked = self._ranked()
        while len(ranked) * self.limits.rows_per_feature > self.rows.n_people:
            last = next(
                variable for variable in ranked[::-1] if variable.kind != "hole" or ranked[0].kind == "hole"
            )
            if last.kind == "level" and sum(t.column == last.column for t in ranked) > 3:
                self._merge(last)
                ranked.remove(last)
            else:
                self._flatten(last.column)
                ranked = [variable for variable in ranked if variable.column != last.column]

    def _withhold_for(self, found: Isolation, ranked: list[Variable]) -> None:
        theirs = np.isin(self.rows.person, found.people)
        if found.vector >= _VARIABLES and not found.exact and theirs.mean() < _FEW_OUTLIERS:
            self._leave_out(theirs)
        elif found.vector >= _VARIABLES:
            self._withhold(ranked[found.vector - _VARIABLES])
        elif found.vector != _OUTCOME or self._are_censored(theirs):
            self._leave_out(theirs)  # Their weight, offset or censoring sets them apart.
        else:
            self._withhold_outcome()

    def _leave_out(self, theirs: Bools) -> None:
        self.rows, self._unmarked = self.rows[~theirs], self._unmarked[~theirs]

    def _withhold(self, variable: Variable) -> None:
        if variable.kind == "hole":
            self._fill(variable.column)
        elif variable.kind == "level":
            self._merge(variable)
        else:
            self._flatten(variable.column)

    def _are_censored(self, theirs: Bools) -> bool:
        """Tell whether a task of censored times keeps enough events without some rows."""
        events = self.rows.count((self.rows.outcome > 0) & ~theirs)
        return self._is_censored and bool(events >= self.limits.min_count)

    def _withhold_outcome(self) -> None:
        """Keep only the task's means, from which it gets an intercept of its own and the others' slopes."""
        for column in self._columns:
            self._flatten(column)
        rows, ones = self.rows, np.ones(len(self.rows))
        multiplies = self.rounds and not self.rounds.is_bounded
        offset = np.average(np.exp(rows.offset) if multiplies else rows.offset, weights=rows.weight)
        y = rows.y if self._is_censored else np.average(rows.y, 0, rows.weight) * ones[:, None]
        self.rows = replace(rows, y=y, offset=ones * (np.log(offset) if multiplies else offset))
        self._only_means = True

    def _flatten(self, column: str) -> None:
        """Give every row the column's trimmed mean, which keeps the intercept right, or else nothing."""
        rows, own, trim = self.rows, self._columns[column], self.limits.min_count - 1
        if not (filled := ~self._empty(column)).any():
            return
        cells = rows.members @ filled
        means = (rows.members @ np.nan_to_num(rows.features[:, own]))[cells > 0] / cells[cells > 0, None]
        middle = np.sort(means, axis=0)[trim : len(means) - trim]
        if len(middle) <= trim or filled.mean() < 0.5:  # The coordinator then fills it from the others.
            rows.features[:, own] = np.nan
        elif self._is_text(column):
            rows.features[:, own] = means.mean(axis=0)
        else:
            usual = middle[~_unusual(middle)]  # If few others are left, the mean would give their sum.
            few = len(middle) - len(usual) <= trim < len(usual)
            rows.features[:, own] = usual[0] if few else middle.mean(axis=0)
        self._unmarked[:, own] = False
        self._withheld.add(Variable(column, "number"))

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
        self._unmarked[np.flatnonzero(empty)[:, None], own] = True
        self._withheld.add(Variable(column, "hole"))

    def _merge(self, level: Variable) -> None:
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
        self._withheld.add(self._variables[j])

    def _is_text(self, column: str) -> bool:
        return self._variables[self._columns[column][0]].kind == "level"

    def _empty(self, column: str) -> Bools:
        return np.isnan(self.rows.features[:, self._columns[column][0]])


def _in_order(rows: Cohort, columns: list[int]) -> Cohort:
    """Return a copy in which the values alone decide the order of the rows and the people's numbers."""
    rows = rows[np.lexsort((*rows.features.T[columns], rows.offset, rows.weight, *rows.y.T[::-1]))]
    _, first, person = np.unique(rows.person, return_index=True, return_inverse=True)
    return replace(rows, person=first[person])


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
