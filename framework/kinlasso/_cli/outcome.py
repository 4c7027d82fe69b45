"""The outcome on the command line: y from its columns, and the family that follows from it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from kinlasso._cli.messages import say
from kinlasso._cli.options import Options
from kinlasso._errors import InputError, counted, first_few, warn_about_data
from kinlasso._input.cells import Cells, folded
from kinlasso._input.outcomes import looks_categorical, y_columns
from kinlasso._input.survival import means_censored
from kinlasso._input.tables import Table
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.traits import traits


def read_y(table: Table, frame: pl.DataFrame, roles: Mapping[str, Any]) -> pl.Series | pl.DataFrame:
    """Return the outcomes or, for survival, the start if there is one, the time and the event."""
    columns = [frame[name] for name in roles["y"]]
    if not roles["event"]:
        return columns[0] if len(columns) == 1 else pl.DataFrame(columns)
    times = {"start": frame[roles["start"]]} if roles["start"] else {}
    event = _events(table, frame[roles["event"]], roles["event_value"])
    return pl.DataFrame(times | {"stop" if times else "time": columns[0], "event": event})


def _events(table: Table, status: pl.Series, labels: Sequence[str]) -> pl.Series:
    """Return 1 where the status is among the labels, by default 1, and 0 where it is censored."""
    cells = Cells.of(status.to_list())
    found = f"Its values are {first_few(map(repr, sorted(cells.words)))}."
    if not labels:
        if len(wrong := np.flatnonzero(cells.filled & ~np.isin(cells.numbers, (0, 1)))):
            raise InputError(
                f"{table.place(int(wrong[0]))}: --event {status.name} must be 1 for an event and 0 if"
                f" censored, not {cells.words[cells.codes[wrong[0]]]}. {found} Name the one that means an"
                " event with --event-value."
            )
        if means_censored(status.name):
            warn_about_data(
                f"--event {status.name} is read as 1 for an event and 0 if censored. If its 1 means censored,"
                " as the name suggests, give --event-value 0. If not, give --event-value 1."
            )
        return pl.Series(cells.numbers)
    event = np.zeros(len(status), bool)
    for label in labels:
        same_word = cells.matching(lambda word: folded(word) == folded(label))  # noqa: B023
        if not (own := same_word | (cells.numbers == Cells.of([label]).numbers)).any():
            raise InputError(f"--event-value {label} is not in the column {status.name!r}. {found}")
        event |= own
    censored = sorted(cells.words[code] for code in np.unique(cells.codes[cells.filled & ~event]))
    say(f"{counted(int(event.sum()), 'event')}. Censored: {first_few(map(repr, censored)) or 'none'}.")
    return pl.Series(np.where(cells.filled, event, np.nan))


def choose_family(options: Options, y: pl.Series | pl.DataFrame) -> str:
    """Return the family that the user named, or announce the one that follows from y."""
    if options.family is not None:
        survival = traits(registry().resolve("loss", options.family)).outcome == "survival"
        if survival and not options.event:
            raise InputError(
                f"--family {options.family} needs --event, the column that says if y ended in one."
            )
        if options.event and not survival:
            raise InputError(f"--event is for survival, and does not go with --family {options.family}.")
        return options.family
    if options.event:
        family, reason = "cox", "there is an --event"
    elif looks_categorical(y_columns(y, len(y))):
        first = y if isinstance(y, pl.Series) else y.to_series()
        count = (first.fill_nan(None) if first.dtype.is_float() else first).drop_nulls().n_unique()
        family, reason = "multinomial" if count > 2 else "logistic", f"y has {count:,} classes"
    else:
        family, reason = "gaussian", "y holds numbers"
    say(f"Family: {family}, because {reason}. --family chooses another.")
    return family
