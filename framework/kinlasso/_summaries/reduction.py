"""All that a fit needs to know of some rows, whether they are a site's or a partition's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._input.arguments import resolve
from kinlasso._input.labels import Label
from kinlasso._input.observations import WeightKind
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.traits import Outcome
from kinlasso._summaries.moments import Moments, merged
from kinlasso._summaries.stand_ins import Sample, spectrum

OUTCOMES: dict[str, Outcome] = {
    "gaussian": "real",
    "logistic": "binary",
    "binomial": "proportion",
    "poisson": "count",
    "cox": "survival",
    "cox-efron": "survival",
}
ONLY_MEANS = "all but its means"


def family_name(family: Any) -> str:
    """Return the name of a family that can be fitted from moments."""
    resolve("loss", family)
    if (name := registry().name("loss", family)) not in OUTCOMES:
        raise InputError(f"The family {name!r} needs the rows. Moments serve for {', '.join(OUTCOMES)}.")
    return name


@dataclass(frozen=True, eq=False)
class Reduction:
    plain: Moments
    """The moments of the terms, y and the offset, under the rows' weights. For survival, y is the event."""
    has_tasks: bool
    has_offset: bool
    whole_weights: bool
    """Whether all weights are whole numbers, and so count rows."""
    left_out_rows: dict[str, int]
    empty_cells: dict[str, int]
    """The number of empty cells in each column that has any, and that has some value too."""
    working: Moments | None = None
    """Unless the family is Gaussian: the moments of the log likelihood's quadratic approximation."""
    deviance: dict[Label, float] = field(default_factory=dict)
    """Each task's deviance at the point of that approximation."""
    baselines: dict[Label, Floats] = field(default_factory=dict)
    """For survival: times, and the log cumulative hazard there of a row with the task's mean predictor."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The least and the greatest value of each numeric column. A site keeps these to itself."""
    independent_rows: dict[Label, int] = field(default_factory=dict)
    """Where a site's people have several rows, the number of independent rows that a task's are worth."""
    withheld: dict[Label, list[str]] = field(default_factory=dict)
    """For a site's task, what the limits held back, in words."""
    follow_up: dict[Label, float] = field(default_factory=dict)
    """For survival, the time up to which each task's baseline holds."""
    grouped: bool = False
    groups_column: str | None = None
    weight_kind: WeightKind | None = None
    as_is: tuple[str, ...] = ()
    codes: tuple[tuple[str, float], ...] = ()
    """This and `as_is` are as in `Encoder`, so that the model reads new rows as these were read."""

    def reweighted(self, factor: float) -> "Reduction":
        return replace(
            self,
            plain=self.plain.reweighted(factor),
            working=self.working and self.working.reweighted(factor),
            deviance={task: factor * own for task, own in self.deviance.items()},
        )

    def withholds(self, task: Label, column: str) -> bool:
        """Tell whether a task withheld a column, or some of its levels."""
        words = {ONLY_MEANS, repr(column), f"some levels of {column!r}"}
        return not words.isdisjoint(self.withheld.get(task, ()))

    def as_independent(self, task: Label, sample: Sample) -> Sample:
        """Take moments as those of fewer and heavier rows, so that simulated folds keep people whole."""
        if (rows := self.independent_rows.get(task)) is None:
            return sample
        rank = len(spectrum(sample, sample.rows - 1)[1])
        return sample._replace(rows=max(rows, rank + 1))


def combined(parts: Sequence[Reduction]) -> Reduction:
    """Return the reduction of all the parts' rows."""
    plain = merged([part.plain for part in parts])
    left_out, empty, deviance = Counter[str](), Counter[str](), dict.fromkeys(plain.tasks, 0.0)
    ranges: dict[str, tuple[float, float]] = {}
    for part in parts:
        left_out.update(part.left_out_rows)
        empty.update(part.empty_cells)
        lacking = plain.terms.kinds.keys() - part.plain.terms.kinds.keys()
        empty.update(dict.fromkeys(lacking, int(part.plain.rows.sum())))
        for task, own in part.deviance.items():
            deviance[task] += own
        for column, ends in part.ranges.items():
            ranges[column] = min(*ends, *ranges.get(column, ())), max(*ends, *ranges.get(column, ()))
    working = [part.working for part in parts if part.working]
    return replace(
        parts[0],
        plain=plain,
        has_tasks=any(part.has_tasks for part in parts),
        whole_weights=all(part.whole_weights for part in parts),
        left_out_rows=dict(left_out),
        empty_cells=dict(empty),
        working=merged(working) if working else None,
        deviance=deviance,
        baselines={task: own for part in parts for task, own in part.baselines.items()},
        ranges=ranges,
        follow_up={task: own for part in parts for task, own in part.follow_up.items()},
        grouped=any(part.grouped for part in parts),
        groups_column=next((part.groups_column for part in parts if part.groups_column), None),
        weight_kind=next((part.weight_kind for part in parts if part.weight_kind), None),
        as_is=tuple(sorted({name for part in parts for name in part.as_is})),
        codes=tuple(sorted({pair for part in parts for pair in part.codes})),
        independent_rows={task: own for part in parts for task, own in part.independent_rows.items()},
        withheld={task: own for part in parts for task, own in part.withheld.items()},
    )
