"""Every form of `cv`, as masks over the observations."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError
from kinlasso._input.frames import Frame
from kinlasso._input.observations import Observations
from kinlasso._input.order import check_order, is_forward

_FORWARD_FOLDS = 5
_FIRST_SHARE = 0.5
"""The share of the rows on which the first forward fold trains. Fewer would tune for too small a table."""


def split(
    seen: Observations, cv: Any, random_state: int, targets: Ints | None = None
) -> list[tuple[Bools, Bools]]:
    """Return training and validation masks. They divide no row's outcomes, and only forward ones a group."""
    if is_forward(cv):
        return split_forward(seen, targets)[::-1]  # A criterion that takes one split gets the latest.
    if isinstance(cv, Integral):
        index, fold = np.argsort(task := _as_read(seen), kind="stable"), np.empty(len(seen.y), np.intp)
        fold[index] = _stratified_folds(replace(seen.select(index), task=task[index]), int(cv), random_state)
        return [(fold != k, fold == k) for k in range(fold.max() + 1)]
    if isinstance(cv, str) and cv == "tasks":
        raise InputError(
            "cv cannot be 'tasks' in a fit: each task's model is tuned on held-out rows of that task. To"
            " learn what a new task can expect, give it to compare. Here, give a number of folds."
        )
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            f"cv must be a number of folds, 'forward', a splitter or a list of splits, not {cv!r}."
        )
    masks = []
    for number, pair in enumerate(_splitter_splits(cv, seen) if hasattr(cv, "split") else cv, start=1):
        train, valid = _masks(pair, seen.n_rows, number)
        if (train & valid).any():
            raise InputError(f"Split {number} of cv has row {np.argmax(train & valid)} on both sides.")
        train = _without_divided_groups(seen, train, valid, number)
        masks.append((train[seen.row], valid[seen.row]))
    if not masks:
        raise InputError("cv gave no splits. If it is a generator that has been used up, make it a list.")
    return masks


def _as_read(seen: Observations) -> Ints:
    """Number each observation's task in a way that does not depend on the tasks' order."""
    return seen.task if seen.read_as is None else seen.read_as[seen.task]


def _without_divided_groups(seen: Observations, train: Bools, valid: Bools, number: int) -> Bools:
    """Refuse a split that divides the user's groups, and do not train on copies of rows that are held out."""
    if seen.groups is None:
        return train
    divided = train & np.isin(seen.groups, seen.groups[valid])
    if divided.any() and (seen.groups_given or seen.groups_column):
        way_out = f" If {seen.groups_column!r} names no groups, name it in as_is."
        raise InputError(
            f"Split {number} of cv divides one of the groups. Use a number of folds, or GroupKFold."
            + way_out * bool(seen.groups_column)
        )
    return np.asarray(train & ~divided)


def split_forward(
    seen: Observations, targets: Ints | None, nested: bool = False
) -> list[tuple[Bools, Bools]]:
    """Cut the later rows into periods, and test each on a fit to all rows before it.

    The periods share the targets' rows evenly, as far as whole times allow. If the splits are `nested`, each
    leaves enough of the past to be split again.
    """
    check_order("forward", seen.time)
    assert seen.time is not None
    time = seen.time[seen.row]
    own = np.full(len(time), True) if targets is None else np.isin(seen.task, targets)
    times, counts = np.unique(time[own], return_counts=True)
    whose = "rows" if own.all() else "targets' rows"
    if len(times) < 2 + nested:
        needed = "three different times to fit, tune and test" if nested else "two different times"
        raise InputError(
            f"cv='forward' needs {needed}, but the {whose} have {len(times)}. Give a number of folds"
            f"{', or fit the earlier rows and evaluate the later ones' * (len(times) > 1)}."
        )
    first = max(int(np.searchsorted(times, _first_informative(seen, time), "right")), 1) + nested
    if first >= len(times):
        raise InputError(
            f"cv='forward' has nothing to learn from: until the last {whose}, y has one value or no event."
        )
    before = (np.cumsum(counts) - counts)[first:] / counts.sum()
    wanted = np.linspace(max(_FIRST_SHARE, before[0]), 1, _FORWARD_FOLDS, endpoint=False)
    starts = first + np.unique([abs(before - share).argmin() for share in wanted])
    masks = []
    for start, last in zip(times[starts], times[[*starts[1:] - 1, -1]], strict=True):
        train, valid = time < start, (start <= time) & (time <= last)
        if seen.copies is not None:
            train &= ~np.isin(copies := seen.copies[seen.row], copies[valid])
        if train.any():
            masks.append((train, valid))
    if not masks:
        raise InputError("cv='forward' has nothing to learn from: the later rows are copies of the earlier.")
    return masks


def _first_informative(seen: Observations, time: Floats) -> float:
    """Return the time by which y has had two values and, if it has events, one of those."""
    y, events = seen.y[:, 0], seen.family.events(seen.y)
    needed = [y != y[time.argmin()], *([] if events is None else [events])]
    return float(max(time[rows].min(initial=np.inf) for rows in needed))


def split_by_task(seen: Observations) -> list[tuple[Bools, Bools]]:
    """Hold out each task whole. Rows that share a group with it are not trained on."""
    if seen.layout == "wide" or len(seen.tasks) < 2:
        raise InputError(
            "cv='tasks' holds out the rows of one task at a time, so it needs task labels, and at least two."
        )
    unit = seen.unit
    masks = [(~np.isin(unit, unit[seen.task == t]), seen.task == t) for t in range(len(seen.tasks))]
    for label, (train, _) in zip(seen.tasks, masks, strict=True):
        if not train.any():
            raise InputError(
                f"Every group has rows in the task {label!r}, so none is left to train on when it is held"
                " out. Use a number of folds, or smaller groups."
            )
    return masks


def _stratified_folds(seen: Observations, n_folds: int, random_state: int) -> Ints:
    """Assign observations to folds, shuffling rows or groups and stratifying by task and class or event."""
    if n_folds < 2:
        raise InputError(f"cv must be at least 2, not {n_folds}.")
    _, first, unit = np.unique(seen.unit, return_index=True, return_inverse=True)
    if len(first) < 2:
        what = "1 sample" if seen.groups is None else "1 group"
        raise InputError(f"Tuning needs rows to hold out, but there is only {what}.")
    # A row's random key depends on its rank in its task, so other tasks do not change how this one is split.
    task = seen.task[first]
    place = np.argsort(np.argsort(task, kind="stable")) - np.searchsorted(np.sort(task), task)
    key = np.random.default_rng(random_state).random(len(first))[place]
    order = np.lexsort((key, seen.family.strata(seen.y, unit), task))
    fold = np.empty(len(first), np.intp)
    fold[order] = np.arange(len(first)) % n_folds
    return fold[unit]


def _splitter_splits(splitter: Any, seen: Observations) -> list[Any]:
    """Return a splitter's splits. A stratified splitter gets the classes, or else the tasks."""
    stratify = seen.classes is None and "Stratified" in type(splitter).__name__
    y = np.zeros(seen.n_rows)
    y[seen.row] = _as_read(seen) if stratify else seen.y[:, 0]
    by_group = seen.groups_given or "Group" in type(splitter).__name__
    X = seen.X.native if isinstance(seen.X, Frame) else seen.X
    try:
        return list(splitter.split(X, y, seen.groups if by_group else None))
    except ValueError as error:
        raise InputError(f"cv could not split the rows: {error}") from error


def _masks(pair: Any, n_rows: int, number: int) -> Bools:
    masks = np.zeros((2, n_rows), dtype=bool)
    try:
        for mask, rows in zip(masks, pair, strict=True):
            mask[np.asarray(rows) if len(rows) else []] = True
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"Split {number} of cv is not a pair of lists of X's {n_rows} rows: {error}"
        ) from error
    return masks
