"""Rows on which a prediction cannot be trusted: far outside the training range, or mostly empty."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix, dense
from kinlasso._errors import UnusualRowWarning, counted, first_few, quoted, warn
from kinlasso._input.matrices import column_range
from kinlasso._input.suspects.cells import implausible
from kinlasso._model.model import POOLED, Model

WIDTHS = 2
"""A value is far out if it lies this many widths of the training range beyond it, or more on a long tail."""
DEVIATIONS = 15
"""Without a range, it is far out at this many deviations from the mean, as it would be in normal rows."""
LOG_DEVIATIONS = 4.5
"""A positive feature may reach this far on a logarithmic scale. One log-normal value in 300,000 does."""
_MOST = 5


class Unusual(NamedTuple):
    """The rows that have one fault, and what the first of them shows."""

    column: str | None
    """The column that is out of range or ignored, or None for mostly empty rows."""
    first: int
    rows: int
    text: str
    place: str = ""
    """Where the first row is, if it came from a file."""


def find_unusual(model: Model, X: Matrix, empty: Bools | None, task: Ints) -> list[Unusual]:
    """Check encoded rows in the features that the model uses. `task` has their numbers, rows × outcomes."""
    used = np.asarray(model.coef.any(axis=(0, 1)))
    if (task == POOLED).any():
        used |= model.pooled_coef.any(axis=0)
    return [*_far_out(model, X, empty, _lines(model, used)), *_mostly_empty(model, X, empty, task, used)]


def find_implausible(
    model: Model, X: Floats, empty: Bools | None, rows: Ints | slice
) -> tuple[Bools, list[Unusual]]:
    """Mark among rows × columns the cells of some rows that are codes or slips by their training range."""
    schema, found = model.schema, list[Unusual]()
    marked = np.zeros((len(X), len(schema.columns)), bool)
    if schema.fill is None:
        return marked, found
    ends = np.array([schema.fill - 3 * model.feature_scale, schema.fill + 3 * model.feature_scale])
    if training := model.training:  # A model of summaries may know no ranges.
        ends = np.where(np.isnan(training.low), ends, (training.low, training.high))
    (low, high), judged = ends, np.arange(len(X))[rows]
    read = model.needed
    if schema.filler:
        read |= schema.features_of(np.isin(schema.columns, schema.filler.columns))
    for j in np.flatnonzero(_lines(model, read) & ((X.min(axis=0) < low) | (X.max(axis=0) > high))):
        own = judged if empty is None else judged[~empty[judged, j]]
        name, wrong = schema.names[j], own[implausible(X[own, j], low[j], high[j])]
        if name not in schema.as_is and len(wrong):
            text = f"{quoted(name)} is {X[wrong[0], j]:g}, far outside its training range of {low[j]:g} to"
            found.append(Unusual(name, int(wrong[0]), len(wrong), f"{text} {high[j]:g}, and taken as empty"))
            marked[wrong, schema.origins[j]] = True
    return marked, found


def unmeasured(model: Model) -> Bools:
    """Mark among tasks × columns those that a task never had. The last row is for `POOLED`."""
    schema = model.schema
    lacked = np.zeros((len(model.tasks) + 1, len(schema.columns)), bool)
    if schema.filler and not model.measured.all():
        columns, first = np.unique(schema.origins, return_index=True)
        lacked[:-1, columns] = ~model.measured[:, first]
        lacked &= np.isin(schema.columns, schema.filler.columns)
    return lacked


def find_unmeasured(model: Model, empty: Bools | None, task: Ints) -> tuple[Bools, list[Unusual]]:
    """Mark among rows × columns the values for which their task's intercept already stands."""
    schema, lacked, found = model.schema, unmeasured(model), list[Unusual]()
    for j in np.flatnonzero(lacked.any(axis=0) & schema.columns_of(model.needed)):
        given = True if empty is None else ~empty[:, schema.origins.searchsorted(j)]
        if len(rows := np.flatnonzero(lacked[task, j] & given)):
            name, label = schema.columns[j], quoted(model.tasks[task[rows[0]]])
            text = f"{quoted(name)} is ignored, since the task {label} never measured it in training"
            found.append(Unusual(name, int(rows[0]), len(rows), f"{text}. Recalibrate the task to use it"))
    return lacked[task] if lacked.any() else np.zeros((1, 1), bool), found


def _lines(model: Model, features: Bools) -> Bools:
    """Mark the features that hold the numbers on which some features depend."""
    return model.schema.is_line & model.schema.columns_of(features)[model.schema.origins]


def describe(found: Iterable[Unusual]) -> str:
    """Return a sentence for each of the first faults."""
    sentences = []
    for _, first, rows, text, place in sorted(found, key=lambda one: one.column is not None):
        others = f" The same goes for {counted(rows - 1, 'more row')}." if rows > 1 else ""
        sentences.append(f"In {place or f'row {first} (counting from 0)'}, {text}.{others}")
    if len(sentences) > _MOST:
        sentences[_MOST:] = [f"Values are far out in {counted(len(sentences) - _MOST, 'more column')}."]
    return " ".join(sentences)


def warn_of_unusual(found: list[Unusual]) -> None:
    if found:
        warn(UnusualRowWarning(describe(found)), stacklevel=2)


def _limits(model: Model) -> Floats:
    """Return each feature's least and greatest plausible value.

    New rows of a skewed feature often pass its training range. So where one end is r times as far from the
    mean as the other, the margin at that end grows by √r. It also grows below 100 rows, whose range says
    less. A constant feature has no limits, and one whose range is not known is judged by its deviation.
    """
    if (training := model.training) is None:
        return _limits_by_deviation(model)
    low, high, mean = training.low, training.high, training.mean
    width = np.where(high > low, high - low, np.inf)
    above = ((mean - low) / width).clip(1e-9, 1 - 1e-9)
    skew = np.sqrt((1 - above) / above)
    margin = WIDTHS * width * max(1, np.sqrt(100 / training.outcome_moments[0]))
    limits = low - margin * np.maximum(1, 1 / skew), high + margin * np.maximum(1, skew)
    return np.where(np.isnan(low), _limits_by_deviation(model), limits)


def _limits_by_deviation(model: Model) -> Floats:
    """Judge by the mean and the deviation alone. A positive feature may be log-normal, or a rare flag."""
    mean, deviation = _centre(model), np.where(model.feature_scale > 0, model.feature_scale, np.inf)
    least, greatest = mean - DEVIATIONS * deviation, mean + DEVIATIONS * deviation
    positive = mean > 3 * deviation / np.sqrt(model.rows.sum())
    variance = np.log1p((deviation[positive] / mean[positive]) ** 2)
    tail = mean[positive] * np.exp(LOG_DEVIATIONS * np.sqrt(variance) - variance / 2)
    greatest[positive] = np.maximum(greatest[positive], tail)
    is_flag = np.isclose(deviation**2, mean * (1 - mean), rtol=0.05, atol=0)
    return np.array([least, np.where(is_flag, np.maximum(greatest, 1), greatest)])


def _centre(model: Model) -> Floats:
    """Return each feature's training mean, or NaN if the model has not kept it."""
    mean = model.training.mean if model.training else model.schema.fill
    return np.full(len(model.feature_scale), np.nan) if mean is None else mean


def can_check_values(model: Model) -> bool:
    """Tell whether a model knows where its features lay. An older model of an array does not."""
    return not np.isnan(_centre(model)).all()


def _far_out(model: Model, X: Matrix, empty: Bools | None, lines: Bools) -> Iterator[Unusual]:
    X = X if empty is None else np.where(empty, _centre(model), X)  # Only given values are judged.
    ends = np.zeros((2, len(lines)))
    if lines.any():
        # Picking columns copies them, which pays only if they are few.
        few = lines.mean() < 0.2
        ends[:, lines] = column_range(X[:, lines]) if few else np.array(column_range(X))[:, lines]
    least, greatest = _limits(model)
    for j in np.flatnonzero(lines & ((ends[0] < least) | (ends[1] > greatest))):
        values = dense(X[:, [j]])[:, 0]
        rows, name = np.flatnonzero((values < least[j]) | (values > greatest[j])), model.schema.names[j]
        if (training := model.training) and not np.isnan(training.low[j]):
            usual = f"outside its training range of {training.low[j]:g} to {training.high[j]:g}"
        else:
            usual = f"from its training mean of {_centre(model)[j]:.3g} ± {model.feature_scale[j]:.3g}"
        yield Unusual(name, int(rows[0]), len(rows), f"{quoted(name)} is {values[rows[0]]:g}, far {usual}")


def _mostly_empty(model: Model, X: Matrix, empty: Bools | None, task: Ints, used: Bools) -> Iterator[Unusual]:
    """Find rows that lack over half of the columns in use. Those that a task never had do not count."""
    schema = model.schema
    if schema.fill is None or (empty is None and not schema.levels):
        return
    columns, first = np.unique(schema.origins[used], return_index=True)
    features = np.flatnonzero(used)[first]
    expected = np.r_[model.measured[:, features], [np.ones(len(features), bool)]]
    expected = expected[task[:, 0]] if task.shape[1] == 1 else expected[:-1].any(axis=0, keepdims=True)
    blank = np.zeros((X.shape[0], len(features)), bool) if empty is None else empty[:, features]
    # A new level is filled like an empty cell, with a share where a known level has 0 or 1.
    is_text, new = schema.is_level[features], np.zeros_like(blank)
    new[:, is_text] = (X[:, features[is_text]] % 1 != 0) & ~blank[:, is_text]
    lacking, wanted = (blank | new) & expected, np.broadcast_to(expected.sum(axis=1), len(blank))
    if len(rows := np.flatnonzero(2 * lacking.sum(axis=1) > wanted)):
        names = [quoted(schema.columns[j]) for j in columns[lacking[rows[0]]]]
        total = counted(int(wanted[rows[0]]), "column")
        what = "mostly empty or of new levels" if new[rows[0]].any() else "mostly empty"
        text = f"the cells are {what}, in {len(names):,} of {total} that the model uses: {first_few(names)}"
        yield Unusual(None, int(rows[0]), len(rows), text)
