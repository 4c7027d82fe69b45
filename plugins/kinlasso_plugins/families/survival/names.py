"""What the names of a table's columns tell of a survival time and its event."""

import re
from collections.abc import Sequence

from kinlasso.plugin import InputError, OutcomeColumn

TIMES, STATUSES = ("stop", "time"), ("event", "censored")
_WORDS = {
    "start": r"t?start|entry|enter|begin|t0",
    "stop": r"t?stop|exit|end|t1",
    "time": r"\w*times?|days?|weeks?|months?|years?|duration|followup|tte|aval",
    "censored": r"cens|censor(ed|ing)?|cnsr|alive",
    "event": r"events?|\w*status|fustat|dead|death|died|deceased|fail(ed|ure)?|relapsed?|observed|delta"
    r"|os|pfs|pfi|dfs|dfi|dss|efs|rfs",
}


def role(name: object) -> str | None:
    """Return the first role that has a word in a name, so that `time_to_event` is a time."""
    words = _words(name)
    return next((role for role, own in _WORDS.items() if any(re.fullmatch(own, w) for w in words)), None)


def refuse_survival_as_tasks(columns: Sequence[OutcomeColumn]) -> None:
    """Refuse columns of y that are about to become tasks, but are named like a time and its event."""
    times = [column.name for column in columns if role(column.name) in TIMES]
    statuses = [column for column in columns if role(column.name) in STATUSES]
    if times and (events := [column.name for column in statuses if len(column.words) <= 3]):
        raise InputError(
            f"y's columns {times[0]!r} and {events[0]!r} look like a survival time and its event. For"
            f' survival, use TransferRegressor with family="cox". For two tasks, name {events[0]!r} in as_is.'
        )


def refuse_event_as_feature(time: OutcomeColumn, features: Sequence[OutcomeColumn]) -> None:
    """Refuse to fit as a number a y that is named like a time, with a feature that is named like its event.

    Every word of the feature's name must speak of an event or be one of y's, so `smoking_status` is none.
    """
    if role(time.name) not in TIMES:
        return
    for feature in features:
        own = _words(feature.name) - _words(time.name) - {"is", "vital"}
        if own and all(role(word) in STATUSES for word in own) and 2 <= len(feature.words) <= 3:
            raise InputError(
                f"{time.name!r} and {feature.name!r} look like a survival time and its event. For survival,"
                f' use TransferRegressor with family="cox". If no time is censored, name {feature.name!r} in'
                " as_is."
            )


def _words(name: object) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])", str(name))}
