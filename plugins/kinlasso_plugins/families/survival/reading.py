"""Survival times as they are recorded: which column is which, and what each may hold."""

import difflib
import re
from collections.abc import Sequence

import numpy as np

from kinlasso.plugin import Floats, InputError, OutcomeColumn
from kinlasso_plugins.families.survival.names import STATUSES, role

_NUMBER = re.compile(r"[-+]?[.\d]+(e[-+]?\d+)?|true|false", re.IGNORECASE)


def read_times(columns: Sequence[OutcomeColumn]) -> Floats:
    """Return the columns (stop time, event), and the start time as a third if y has one."""
    if len(columns) not in (2, 3):
        raise InputError(
            "A survival model needs y as two columns, time and event, or as three, start, stop and event."
            f" It has {len(columns)}."
        )
    *times, status = _in_order(columns)
    *start, stop = (column.numbers() for column in times)
    event = _as_events(status)
    for column in times:
        column.refuse(column.numbers() < 0, "A time cannot be negative")
    if start and (empty := start[0] >= stop).any():
        row = int(empty.argmax())
        raise InputError(
            f"A row must start before it stops, but row {row} (counting from 0) starts at {start[0][row]:g}"
            f" and stops at {stop[row]:g}. y's columns are start, stop and event, with both times on one"
            " clock. A row of no length is never at risk: drop it, or move its stop a little later."
        )
    return np.column_stack([stop, event, *start])


def mark_events(status: OutcomeColumn, labels: Sequence[str], new_rows: bool) -> Floats:
    """Return 1 where the status is one of `labels`, 0 where it is another, and NaN where it is empty.

    A label that no row has is a mistake at fit. `new_rows` may have no event, so there it is a mistake only
    if they seem to be coded in another way.
    """
    if not labels:
        return _as_events(status)
    found = {label: status.matches(label) for label in labels}
    event, absent = np.any([*found.values()], axis=0), [label for label in labels if not found[label].any()]
    if absent and not (new_rows and (event.any() or not _coded_otherwise(status, absent[0]))):
        raise InputError(
            f"event_value {absent[0]!r} is not in {status.title}, whose values are {status.listed}."
        )
    return np.where(status.filled, event, np.nan)


def _coded_otherwise(status: OutcomeColumn, label: str) -> bool:
    """Tell whether a status has 0 and 1, numbers for words, another word for an event, or a misspelling."""
    has_numbers = bool(status.words) and not status.is_text
    if has_numbers != bool(_NUMBER.fullmatch(label)):
        return True
    if has_numbers:
        return {0, 1} <= set(status.numbers())
    affirmed = [word for word in map(str.casefold, status.words) if not re.match(r"(no|not|non)\b", word)]
    misspelt = difflib.get_close_matches(label.casefold(), affirmed, cutoff=0.75)
    return bool(misspelt) or any(role(word) == "event" for word in affirmed)


def _in_order(columns: Sequence[OutcomeColumn]) -> list[OutcomeColumn]:
    """Order the columns as [start,] stop, event. They move only where names say so and the values agree."""
    status, roles = columns[-1], {column: role(column.name) for column in columns}
    if named := [column for column in columns if roles[column] in STATUSES]:
        rivals = named if roles[status] in ("start", "stop") and len(columns) > 2 else [status, *named]
        status = max(reversed(rivals), key=lambda column: (_is_indicator(column), column in named))
    times = [column for column in columns if column is not status]
    return [*sorted(times, key=lambda column: (roles[column] != "start", roles[column] == "stop")), status]


def _is_indicator(column: OutcomeColumn) -> bool:
    return not column.is_text and bool(np.isin(np.nan_to_num(column.numbers()), (0, 1)).all())


def _as_events(status: OutcomeColumn) -> Floats:
    if not _is_indicator(status):
        found = [repr(word) if status.is_text else word for word in status.words]
        if len(found) > 5:
            advice = "The columns go in the order time, event, or start, stop, event."
        else:
            value = max(found, key=lambda word: (role(word) == "event", word))
            advice = f"Name the value that means an event, such as event_value={value}."
        raise InputError(
            f"The event, {status.title}, must be 1 for an event and 0 if censored, but it holds"
            f" {status.listed}. {advice}"
        )
    if role(status.name) == "censored":
        raise InputError(
            f"In {status.title}, 1 may mean censored, as the name suggests, or an event. Say which value is"
            " the event: event_value=0 or event_value=1."
        )
    return status.numbers()
