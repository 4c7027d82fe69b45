"""What a model remembers of the table that it was fitted to."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._errors import DataWarning
from kinlasso._input.features import Encoder
from kinlasso._input.labels import Label, places
from kinlasso._input.observations import Observations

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
    """Each feature's least value."""
    high: Floats
    """Each feature's greatest value."""
    measured: Bools
    """Whether any cell was not empty, as tasks × features."""
    varied: Bools
    """Whether the cells that were not empty had more than one value, as tasks × features."""
    outcome_moments: Floats
    """The number of observations, then the mean and the standard deviation of each column of encoded y."""
    feature_moments: Floats
    """Each feature's mean, and its mean product with a function of y and the task, as 2 × features."""
    grouped: bool = False
    """Whether the caller gave groups, or a column became them. Copies of rows do not count."""
    groups_column: str | None = None
    """The identifier among the features that became the groups, if one did."""
    weight_kind: str | None = None
    """Either "sampling" or "counts", or None if the rows had no weights or the model is too old to know."""

    @classmethod
    def of(
        cls,
        seen: Observations,
        encoder: Encoder,
        targets: tuple[Label, ...],
        lenders: tuple[Label, ...],
        used: Ints,
    ) -> Self:
        """Describe all observations that `fit` had, of which it trained on the rows `used` of X."""
        X, empty = encode_quietly(encoder, seen)
        number = np.array(places(seen.tasks, targets + lenders))[seen.task]
        own = np.split(seen.row[np.argsort(number, kind="stable")], np.bincount(number).cumsum())
        measured, varied = zip(*(variation(X, empty, rows) for rows in own[: len(targets)]), strict=True)
        unused = len(np.unique(seen.row)) - len(used)
        events = event_counts(seen)
        return cls(
            seen.outcome_names,
            events and tuple(events[t] for t in places(targets, seen.tasks) if t is not None),
            {} if empty is None else dict(encoder.count_cells(empty[used])),
            dict(seen.left_out_rows) | ({"task that is no source": unused} if unused else {}),
            *column_range(X if len(used) == X.shape[0] else X[used]),
            np.array(measured),
            np.array(varied),
            *moments(X, seen.row, number, seen.y),
            seen.groups is not None,
        )


def encode_quietly(encoder: Encoder, seen: Observations) -> tuple[Matrix, Bools | None]:
    """Return the features and their empty cells, without the warnings that the user has had or will get."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return encoder.encode(seen.X)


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


def moments(X: Matrix, row: Ints, task: Ints, y: Floats) -> tuple[Floats, Floats]:
    """Return the moments of y and of the features, which tell a table from others in any order of rows.

    The products with the cosine change if rows trade their outcomes or their tasks, which no mean does.
    """
    mean, deviation = y.mean(axis=0), y.std(axis=0)
    varies = np.ptp(y, axis=0) > 0
    phase = task + (y - mean)[:, varies] @ (1 / deviation[varies])
    shares = (np.bincount(row, factor, X.shape[0]) / len(row) for factor in (None, np.cos(phase + 1)))
    return np.r_[len(y), mean, deviation], np.array([share @ X for share in shares])


def column_range(X: Matrix) -> tuple[Floats, Floats]:
    """Return each column's least and greatest value."""
    if sparse.issparse(X):
        X = X.tocsc()
        return X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()
    return X.min(axis=0), X.max(axis=0)
