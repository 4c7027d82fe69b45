"""What a model remembers of the table that it was fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._errors import quiet
from kinlasso._input.labels import Label, places
from kinlasso._input.matrices import column_range
from kinlasso._input.observations import Observations, WeightKind
from kinlasso._input.schema import Schema
from kinlasso._interfaces.part import Part
from kinlasso._model.fingerprint import Fingerprint, Keys, row_keys

_FIRST_ROWS = 8
"""Most features of a task vary within this many rows, and the others alone are read to the end."""
_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Training(Part):
    """Facts about the training rows. The tasks are the model's, and the features its schema's."""

    name = "training"

    outcome_names: tuple[str, ...]
    """The names of y's columns, or nothing if it had none."""
    events: tuple[int, ...] | None
    """Each task's number of rows with an event, or in the second of two classes."""
    filled: dict[str, int]
    """The number of empty cells that were filled, for each column that had any."""
    left_out_rows: dict[str, int]
    """The number of rows that were not used, by the reason."""
    low: Floats
    """Each feature's least value, rounded down so that it is no person's own."""
    high: Floats
    """Each feature's greatest value, rounded up."""
    measured: Bools
    """Whether any cell was not empty, as tasks × features."""
    varied: Bools
    """Whether the cells that were not empty had more than one value, as tasks × features."""
    outcome_moments: Floats
    """The number of observations, then the mean and the standard deviation of each column of encoded y."""
    mean: Floats
    """Each feature's mean over the observations, without weights."""
    grouped: bool = False
    """Whether the caller gave groups, or a column became them. Copies of rows do not count."""
    groups_column: str | None = None
    """The identifier among the features that became the groups, if one did."""
    weight_kind: WeightKind | None = None
    """This is None if the rows had no weights or the model is too old to know."""
    fingerprint: Fingerprint | None = None
    """The sketch of the tasks' rows, unless they were few or often alike."""
    panel_fingerprint: Fingerprint | None = None
    """The same for a table that has only the columns that the model uses."""

    @classmethod
    def of(
        cls,
        seen: Observations,
        schema: Schema,
        targets: tuple[Label, ...],
        lenders: tuple[Label, ...],
        used: Ints,
        panel: Bools | None = None,
    ) -> Self:
        """Describe all observations that `fit` had, of which it trained on the rows `used` of X.

        `panel` marks the features that new rows must have, if those are not all.
        """
        with quiet():
            X, empty = schema.encode(seen.X)
        number = np.array(places(seen.tasks, targets + lenders))[seen.task]
        own = seen.select(number < len(targets))
        events, measured, varied = _by_task(own, X, empty, places(targets, own.tasks))
        unused = len(np.unique(seen.row)) - len(used)
        low, high = rounded_outward(*column_range(X if len(used) == X.shape[0] else X[used]))
        facts = cls(
            outcome_names=seen.outcome_names,
            events=events,
            filled={} if empty is None else dict(schema.count_cells(empty[used])),
            left_out_rows=dict(seen.left_out_rows) | ({"task that is no source": unused} if unused else {}),
            low=low,
            high=high,
            measured=measured,
            varied=varied,
            outcome_moments=np.r_[len(seen.y), seen.y.mean(axis=0), seen.y.std(axis=0)],
            mean=np.bincount(seen.row, minlength=X.shape[0]) @ X / len(seen.row),
            grouped=seen.groups_given or seen.groups_column is not None,
            groups_column=seen.groups_column,
            weight_kind=seen.weight_kind,
        )
        facts = replace(facts, fingerprint=Fingerprint.of(*facts.keys_and_outcomes(X, own), own.unit))
        if panel is None or panel.all():
            return facts
        sketch = Fingerprint.of(*facts.keys_and_outcomes(X, own, panel), own.unit)
        return replace(facts, panel_fingerprint=sketch)

    def extended(
        self, seen: Observations, X: Matrix, empty: Bools | None, new: Sequence[int], order: Sequence[int]
    ) -> Self:
        """Append the facts of the `new` tasks of some observations, and put all tasks in an `order`."""
        events, measured, varied = _by_task(seen, X, empty, new)
        both = (*(self.events or ()), *(events or ()))
        return replace(
            self,
            events=self.events and tuple(both[t] for t in order),
            measured=np.r_[self.measured, measured][list(order)],
            varied=np.r_[self.varied, varied][list(order)],
        )

    def agrees_with(self, model: Any) -> bool:
        tasks, _, features = model.coef.shape
        return (
            self.measured.shape == self.varied.shape == (tasks, features)
            and self.low.shape == self.high.shape == self.mean.shape == (features,)
            and (self.events is None or len(self.events) == tasks)
        )

    def keys_and_outcomes(
        self, X: Matrix, seen: Observations, panel: Bools | bool = True
    ) -> tuple[Keys, Floats]:
        """Return the observations as a fingerprint takes them: hashed, and with y as one standard score."""
        mean, deviation = self.outcome_moments[1:].reshape(2, -1)[:, :2]  # A start time does not count.
        scores = (seen.y[:, :2] - mean) / np.where(deviation > 1e-12 * abs(mean), deviation, np.inf)
        high = np.where(panel, self.high, self.low)  # A feature without a range does not enter the keys.
        return row_keys(X, self.low, high, seen.row, seen.task, seen.tasks), scores.sum(axis=1)


def rounded_outward(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Widen ranges to multiples of 1, 2 or 5 times a power of ten, a step of a tenth to a quarter of each."""
    wide = high > low
    quarter = np.where(wide, high / 4 - low / 4, 1).clip(1e-300)
    digits = np.floor(np.log10(quarter))
    leading = quarter / 10**digits
    step = np.select([leading >= 5, leading >= 2], [5, 2], 1)

    def rounded(values: Floats, direction: np.ufunc) -> Floats:
        # Dividing by a power of ten gives the nearest float to 0.3, which multiplying by 0.1 does not.
        up, down = 10 ** digits.clip(min=0), 10 ** -digits.clip(max=0)
        return np.where(wide, direction(values * down / up / step) * step * up / down, values)

    return rounded(low, np.floor), rounded(high, np.ceil)


def event_counts(seen: Observations) -> Ints | None:
    """Return each task's number of events or positive cases, or None if the outcome has no such thing."""
    happened = seen.family.events(seen.y)
    return None if happened is None else np.bincount(seen.task[happened], minlength=len(seen.tasks))


def _by_task(
    seen: Observations, X: Matrix, empty: Bools | None, tasks: Sequence[Any]
) -> tuple[tuple[int, ...] | None, Bools, Bools]:
    """Return the `events`, `measured` and `varied` of the tasks with some numbers."""
    order = np.argsort(seen.task, kind="stable")
    present, starts = np.unique(seen.task[order], return_index=True)
    own, events = np.searchsorted(present, tasks), event_counts(seen)
    measured, varied = _variation(X, empty, seen.row[order], starts)
    return None if events is None else tuple(events[list(tasks)].tolist()), measured[own], varied[own]


def _variation(X: Matrix, empty: Bools | None, rows: Ints, starts: Ints) -> tuple[Bools, Bools]:
    """Return which features each run of `rows` has measured, and which of them took several values there."""
    if sparse.issparse(X):
        varied = np.array([np.less(*column_range(X[own])) for own in np.split(rows, starts[1:])])
        return np.ones_like(varied), varied

    def extremes(rows: Ints, starts: Ints, features: Ints) -> tuple[Floats, Floats]:
        at = np.ix_(rows, features)
        cells = X[at] if empty is None else np.where(empty[at], np.nan, X[at])
        return np.fmin.reduceat(cells, starts), np.fmax.reduceat(cells, starts)

    rank = np.arange(len(rows)) - starts.repeat(np.diff(starts, append=len(rows)))
    early = rank < _FIRST_ROWS
    low, high = extremes(rows[early], np.flatnonzero(rank[early] == 0), np.arange(X.shape[1]))
    undecided = np.flatnonzero(~(low < high).all(axis=0))
    for some in np.array_split(undecided, 1 + len(undecided) * len(rows) // _CELLS):
        low[:, some], high[:, some] = extremes(rows, starts, some)
    return ~np.isnan(low), low < high
