"""Survival times as they are recorded: which column is which, and what each may hold."""

import difflib
import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinlasso._data.arrays import Bools, Floats
from kinlasso._errors import InputError, first_few
from kinlasso._input.cells import Cells, as_text, folded
from kinlasso._input.frames import Frame
from kinlasso._input.labels import Label
from kinlasso._input.numbers import as_numbers, refuse
from kinlasso._input.values import as_records
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.traits import traits

_WORDS = {
    "start": r"t?start|entry|enter|begin|t0",
    "stop": r"t?stop|exit|end|t1",
    "time": r"\w*times?|days?|weeks?|months?|years?|duration|followup|tte|aval",
    "censored": r"cens|censor(ed|ing)?|cnsr|alive",
    "event": r"events?|\w*status|fustat|dead|death|died|deceased|fail(ed|ure)?|relapsed?|observed|delta"
    r"|os|pfs|pfi|dfs|dfi|dss|efs|rfs",
}
"""The first role with a word in a column's name is the column's, so `time_to_event` is a time."""


def encode_survival(columns: Mapping[Label, NDArray[Any]], *, needs_event: bool = True) -> Floats:
    """Return the columns (stop time, event), and the start time as a third if y has one."""
    if len(columns) not in (2, 3):
        raise InputError(
            "A survival model needs y as two columns, time and event, or as three, start, stop and event."
            f" It has {len(columns)}."
        )
    *names, status = _in_order(columns)
    *start, stop = times = [as_numbers(columns[name], f"y's column {name!r}") for name in names]
    event = _as_events(columns[status], status)
    for time in times:
        refuse(time < 0, time, "A time cannot be negative")
    if start and (empty := start[0] >= stop).any():
        row = int(empty.argmax())
        raise InputError(
            f"A row must start before it stops, but row {row} (counting from 0) starts at {start[0][row]:g}"
            f" and stops at {stop[row]:g}. y's columns are start, stop and event, with both times on one"
            " clock. A row of no length is never at risk: drop it, or move its stop a little later."
        )
    if needs_event and not (event == 1).any():
        raise InputError("A survival model needs at least one event, but every row is censored.")
    return np.column_stack([stop, event, *start])


def check_late_entry(loss: Loss, y: Floats) -> None:
    """Refuse start times for a survival loss that would ignore them."""
    if traits(loss).outcome == "survival" and y.shape[1] > 2 and not traits(loss).late_entry:
        raise InputError(
            f"y has start times, but the loss {type(loss).__name__} does not declare the trait late_entry, so"
            " it would count every row as at risk from time 0. Use family='cox' or 'cox-efron'."
        )


def refuse_survival_as_tasks(columns: Mapping[Label, NDArray[Any]]) -> None:
    """Refuse columns of y that are about to become tasks, but are named like a time and its event."""
    times = [name for name in columns if _role(name) in ("stop", "time")]
    events = [name for name in columns if _role(name) in ("event", "censored")]
    if times and (events := [name for name in events if len(Cells.of(columns[name].tolist()).words) <= 3]):
        raise InputError(
            f"y's columns {times[0]!r} and {events[0]!r} look like a survival time and its event. For"
            f' survival, use TransferRegressor with family="cox". For two tasks, name {events[0]!r} in as_is.'
        )


def refuse_event_as_feature(time: Label, X: Frame, as_is: Container[str]) -> None:
    """Refuse to fit as a number a y that is named like a time, with a feature that is named like its event.

    Every word of the feature's name must speak of an event or be one of y's, so `smoking_status` is none.
    """
    if _role(time) not in ("stop", "time"):
        return
    for j, name in enumerate(X.columns):
        own = _words(name) - _words(time) - {"is", "vital"}
        named = own and all(_role(word) in ("event", "censored") for word in own)
        if named and name not in as_is and 2 <= len(Cells.of(X.values(j).tolist()).words) <= 3:
            raise InputError(
                f"{time!r} and {name!r} look like a survival time and its event. For survival, use"
                f' TransferRegressor with family="cox". If no time is censored, name {name!r} in as_is.'
            )


def with_event(
    columns: Mapping[Label, NDArray[Any]],
    labels: Sequence[Any],
    *,
    status: Label | None = None,
    new_rows: bool = False,
) -> Any:
    """Return a survival y as records, in which the event is 1 where the `status` is among `labels`."""
    if len(columns) not in (2, 3):
        encode_survival(columns)
    status = status or min(reversed(list(columns)), key=lambda name: _role(name) not in ("event", "censored"))
    cells = Cells.of(columns[status].tolist())
    event = find_events(cells, list(map(as_text, labels)), f"y's column {status!r}", new_rows)
    times = {name: values for name, values in columns.items() if name != status}
    return as_records(times | {"event": np.where(cells.filled, event, np.nan)})


def find_events(status: Cells, labels: Sequence[str], where: str, new_rows: bool) -> Bools:
    """Mark the rows whose status is one of `labels`, in any spelling.

    A label that no row has is a mistake at fit. `new_rows` may have no event, so there it is a mistake only
    if they seem to be coded in another way.
    """
    event = np.zeros(len(status.codes), bool)
    absent = []
    for label in labels:
        own = status.matching(lambda word: folded(word) == folded(label))  # noqa: B023
        event |= (own := own | (status.numbers == Cells.of([label]).numbers))
        absent += [] if own.any() else [label]
    if absent and not (new_rows and (event.any() or not _coded_otherwise(status, absent[0]))):
        raise InputError(
            f"event_value {absent[0]!r} is not in {where}, whose values are"
            f" {first_few(map(repr, sorted(status.words)))}."
        )
    return event


def _coded_otherwise(status: Cells, label: str) -> bool:
    """Tell whether a status has 0 and 1, numbers for words, another word for an event, or a misspelling."""
    words = [folded(word) for word in status.words]
    if status.are_numbers() != Cells.of([label]).are_numbers():
        return True
    if {0, 1} <= set(status.numbers):
        return True
    affirmed = [word for word in words if not re.match(r"(no|not|non)\b", word)]
    misspelt = not status.are_numbers() and difflib.get_close_matches(folded(label), affirmed, cutoff=0.75)
    return bool(misspelt) or any(_role(word) == "event" for word in affirmed)


def means_censored(name: Label) -> bool:
    """Tell whether a column's name suggests that its 1 is a censored row."""
    return _role(name) == "censored"


def _words(name: Label) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])", str(name))}


def _role(name: Label) -> str | None:
    words = _words(name)
    return next((role for role, own in _WORDS.items() if any(re.fullmatch(own, w) for w in words)), None)


def _in_order(columns: Mapping[Label, NDArray[Any]]) -> list[Label]:
    """Order the names as [start,] stop, event. They move only where they say so and the values agree."""
    names, roles = list(columns), {name: _role(name) for name in columns}
    status = names[-1]
    if named := [name for name in names if roles[name] in ("event", "censored")]:
        rivals = named if roles[status] in ("start", "stop") and len(names) > 2 else [status, *named]
        status = max(reversed(rivals), key=lambda name: (_is_indicator(columns[name]), name in named))
    times = [name for name in names if name != status]
    return [*sorted(times, key=lambda name: (roles[name] != "start", roles[name] == "stop")), status]


def _is_indicator(values: NDArray[Any]) -> bool:
    if values.dtype.kind in "fiub":
        return bool(np.isin(values[~np.isnan(values)], (0, 1)).all())
    cells = Cells.of(values.tolist())
    return not len(cells.strays) and _is_indicator(cells.numbers)


def _as_events(values: NDArray[Any], name: Label) -> Floats:
    if not _is_indicator(values):
        cells = Cells.of(values.tolist())
        found = [repr(word) if len(cells.strays) else word for word in sorted(cells.words)]
        if len(found) > 5:
            advice = "The columns go in the order time, event, or start, stop, event."
        else:
            value = max(found, key=lambda word: (_role(word) == "event", word))
            advice = f"Name the value that means an event, such as event_value={value}."
        raise InputError(
            f"The event, y's column {name!r}, must be 1 for an event and 0 if censored, but it holds"
            f" {first_few(found)}. {advice}"
        )
    if means_censored(name):
        raise InputError(
            f"In y's column {name!r}, 1 may mean censored, as the name suggests, or an event. Say which value"
            " is the event: event_value=0 or event_value=1."
        )
    return as_numbers(values, f"y's column {name!r}")
