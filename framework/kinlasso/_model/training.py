"""What a model remembers of the table that it was fitted to."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._errors import quiet
from kinlasso._input.features import Encoder
from kinlasso._input.labels import Label, places
from kinlasso._input.observations import Observations
from kinlasso._model.fingerprint import Fingerprint, Keys, row_keys

_FIRST_ROWS = 8
"""Most features of a task vary within this many rows, and the others alone are read to the end."""


@dataclass(frozen=True, eq=False)
class Training:
    """Facts about the training rows. The tasks are the model's, and the features its encoder's."""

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
    weight_kind: str | None = None
    """Either "sampling" or "counts", or None if the rows had no weights or the model is too old to know."""
    follow_up: tuple[float, ...] | None = None
    """For survival, each task's last observed time, then the pool's. NaN means that it is not known."""
    fingerprint: Fingerprint | None = None
    """The sketch of the tasks' rows, unless they were few or often alike."""
    panel_fingerprint: Fingerprint | None = None
    """The same for a table that has only the columns that the model uses."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(without_products(state) if "feature_moments" in state else state)

    @classmethod
    def of(
        cls,
        seen: Observations,
        encoder: Encoder,
        targets: tuple[Label, ...],
        lenders: tuple[Label, ...],
        used: Ints,
        panel: Bools | None = None,
    ) -> Self:
        """Describe all observations that `fit` had, of which it trained on the rows `used` of X.

        `panel` marks the features that new rows must have, if those are not all.
        """
        X, empty = encode_quietly(encoder, seen)
        number = np.array(places(seen.tasks, targets + lenders))[seen.task]
        own = np.split(seen.row[np.argsort(number, kind="stable")], np.bincount(number).cumsum())
        measured, varied = zip(*(variation(X, empty, rows) for rows in own[: len(targets)]), strict=True)
        unused = len(np.unique(seen.row)) - len(used)
        events = event_counts(seen)
        follow_up = None
        if seen.outcome == "survival":
            last = np.zeros(len(targets + lenders))
            np.maximum.at(last, number, seen.y[:, 0])
            follow_up = (*last[: len(targets)].tolist(), float(seen.y[np.isin(seen.row, used), 0].max()))
        facts = cls(
            seen.outcome_names,
            events and tuple(events[t] for t in places(targets, seen.tasks) if t is not None),
            {} if empty is None else dict(encoder.count_cells(empty[used])),
            dict(seen.left_out_rows) | ({"task that is no source": unused} if unused else {}),
            *rounded_outward(*column_range(X if len(used) == X.shape[0] else X[used])),
            np.array(measured),
            np.array(varied),
            np.r_[len(seen.y), seen.y.mean(axis=0), seen.y.std(axis=0)],
            np.bincount(seen.row, minlength=X.shape[0]) @ X / len(seen.row),
            seen.groups_given or seen.groups_column is not None,
            seen.groups_column,
            seen.weight_kind,
            follow_up,
        )
        rows = seen.select(number < len(targets))
        unit = rows.row if rows.groups is None else rows.groups[rows.row]
        facts = replace(facts, fingerprint=Fingerprint.of(*facts.keys_and_outcomes(X, rows), unit))
        if panel is None or panel.all():
            return facts
        return replace(
            facts, panel_fingerprint=Fingerprint.of(*facts.keys_and_outcomes(X, rows, panel), unit)
        )

    def keys_and_outcomes(
        self, X: Matrix, seen: Observations, panel: Bools | bool = True
    ) -> tuple[Keys, Floats]:
        """Return the observations as a fingerprint takes them: hashed, and with y as one standard score."""
        mean, deviation = self.outcome_moments[1:].reshape(2, -1)[:, :2]  # A start time does not count.
        score = ((seen.y[:, :2] - mean) / np.where(deviation > 1e-12 * abs(mean), deviation, np.inf)).sum(
            axis=1
        )
        return row_keys(
            X, self.low, np.where(panel, self.high, self.low), seen.row, seen.task, seen.tasks
        ), score


def without_products(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert the fields of format 2, whose exact ranges and products with y could give rows away."""
    fields = dict(fields)
    fields["mean"] = fields.pop("feature_moments")[0].copy()
    fields["low"], fields["high"] = rounded_outward(fields["low"], fields["high"])
    return fields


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


def encode_quietly(
    encoder: Encoder, seen: Observations, needed: Bools | None = None
) -> tuple[Matrix, Bools | None]:
    """Return the features and their empty cells, without the warnings that the user has had or will get."""
    with quiet():
        return encoder.encode(seen.X, needed=needed)


def event_counts(seen: Observations) -> tuple[int, ...] | None:
    """Return each task's number of events or positive cases, or None if the outcome has no such thing."""
    if seen.outcome not in ("binary", "survival"):
        return None
    happened = seen.y[:, int(seen.outcome == "survival")] > 0
    return tuple(np.bincount(seen.task[happened], minlength=len(seen.tasks)).tolist())


def variation(X: Matrix, empty: Bools | None, rows: Ints) -> tuple[Bools, Bools]:
    """Return which features were measured in some rows, and which of them took several values there."""
    everywhere = np.ones(X.shape[1], bool)
    if sparse.issparse(X):
        return everywhere, np.less(*column_range(X[rows]))

    def extremes(rows: Ints, features: Ints) -> tuple[Floats, Floats]:
        at = np.ix_(rows, features)
        cells = X[at] if empty is None else np.where(empty[at], np.nan, X[at])
        return np.fmin.reduce(cells), np.fmax.reduce(cells)

    low, high = extremes(rows[:_FIRST_ROWS], np.flatnonzero(everywhere))
    undecided = np.flatnonzero(~(low < high))
    low[undecided], high[undecided] = extremes(rows, undecided)
    return ~np.isnan(low), low < high


def column_range(X: Matrix) -> tuple[Floats, Floats]:
    """Return each column's least and greatest value."""
    if sparse.issparse(X):
        X = X.tocsc()
        return X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()
    return X.min(axis=0), X.max(axis=0)
