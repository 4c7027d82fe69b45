"""The checks that keep a summary from giving single rows away."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from scipy import stats

from kinlasso._data.arrays import Bools, Floats
from kinlasso._errors import InputError, counted, first_few, warn_about_data
from kinlasso._input.labels import Label
from kinlasso._summaries.terms import Term, Terms

_MOST_FAULTS = 12
_OTHERS = "the outcome", "the offset"
_MANY_LEVELS = 20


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

    def enforce(self, terms: Terms, tasks: dict[Label, tuple[Floats, Floats]]) -> None:
        """Refuse, with every reason, unless each task's terms, outcome and offset may be summarised."""
        faults = [
            f"In {task!r}, {fault}"
            for task, (values, others) in tasks.items()
            for fault in self._faults(list(terms.fills), values, others)
        ]
        if len(faults) > _MOST_FAULTS:
            faults[_MOST_FAULTS:] = [f"There are {len(faults) - _MOST_FAULTS:,} more such faults."]
        if faults:
            raise InputError(
                "This summary could give rows away, so it was not made.\n- "
                + "\n- ".join(faults)
                + "\nIf your rules allow it, lower min_count (--min-count) or rows_per_feature"
                " (--rows-per-feature). The file records that."
            )
        for column, levels in Counter(term.column for term in terms.fills if term.kind == "level").items():
            if levels > _MANY_LEVELS:
                warn_about_data(
                    f"Column {column!r} has {levels:,} levels. The summary names each, and gives the means of"
                    " its rows. If the levels are people, drop the column."
                )

    def _faults(self, terms: list[Term], values: Floats, others: Floats) -> Iterator[str]:
        rows, least = len(values), self.min_count
        if rows < least:
            yield f"there is a total of only {counted(rows, 'row')}. Leave the task out, or merge it."
            return
        varying = np.ptp(values, axis=0) > 0
        if rows < self.rows_per_feature * varying.sum():
            yield (
                f"{varying.sum():,} features vary in {rows:,} rows, which allow"
                f" {int(rows / self.rows_per_feature):,}. Drop columns, or share a model (pretrained)."
            )
        odd = [name for name, column in zip(_OTHERS, others.T, strict=True) if 0 < _apart(column) < least]
        for name in odd:
            yield f"{name} differs from its usual value in fewer than {least} rows. Merge the task."
        holes = {term.column: values[:, j] > 0 for j, term in enumerate(terms) if term.kind == "hole"}
        rare = [
            term
            for j, term in enumerate(terms)
            if 0 < _apart(values[~holes[term.column], j] if _is_holed(term, holes) else values[:, j]) < least
        ]
        for kind, fault, advice in (
            ("level", "have, or lack, the level", "Merge rare levels, or drop the column."),
            ("number", "differ from the usual value in", "Drop the column."),
            ("hole", "are empty, or filled, in", "Fill those cells, drop their rows, or drop the column."),
        ):
            names = [repr(str(t) if kind == "level" else t.column) for t in rare if t.kind == kind]
            if names:
                yield f"fewer than {least} rows {fault} {first_few(names, 20)}. {advice}"
        if least > 1 and not (rare or odd) and rows > 2 * (varying.sum() + 2):
            names = [*(repr(term.column) for term in terms), *_OTHERS]
            if columns := _singling_out(names, np.c_[values, others]):
                yield f"the columns {first_few(columns, 20)} together single out one row. Drop one of them."


def _is_holed(term: Term, holes: dict[str, Bools]) -> bool:
    return term.kind == "number" and term.column in holes


def _apart(values: Floats) -> int:
    """Count the rows that differ from the commonest value."""
    return len(values) - int(np.unique(values, return_counts=True)[1].max(initial=0))


def _singling_out(names: list[str], values: Floats) -> list[str]:
    """Return the columns of a linear combination that is 0 in all rows but one, whose leverage is then 1."""
    if not len(varying := np.flatnonzero(np.ptp(values, axis=0))):
        return []
    left, sizes, right = np.linalg.svd(stats.zscore(values[:, varying]), full_matrices=False)
    spanned = sizes > 1e-8 * sizes[0]
    leverage = 1 / len(values) + (left[:, spanned] ** 2).sum(axis=1)
    if leverage.max() < 1 - 1e-8:
        return []
    parts = abs((left[leverage.argmax(), spanned] / sizes[spanned]) @ right[spanned])
    return list(dict.fromkeys(names[j] for j in varying[parts > 1e-4 * parts.max()]))
