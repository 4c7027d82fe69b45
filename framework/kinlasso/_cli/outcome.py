"""The outcome on the command line: y from its columns, and the family that follows from it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from kinlasso._cli.messages import say
from kinlasso._cli.options import Options, as_is_setting
from kinlasso._errors import InputError, counted, first_few, quiet
from kinlasso._input.cells import Cells
from kinlasso._input.labels import factorise
from kinlasso._input.outcomes import looks_categorical, y_columns
from kinlasso._input.survival import find_events, means_censored
from kinlasso._input.suspects.outcomes import screen_outcomes
from kinlasso._input.suspects.screening import AsIs
from kinlasso._input.tables import Table
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.traits import traits


def read_y(
    table: Table, frame: pl.DataFrame, roles: Mapping[str, Any], new_rows: bool
) -> pl.Series | pl.DataFrame:
    """Return the outcomes or, for survival, the start if there is one, the time and the event."""
    columns = [frame[name] for name in roles["y"]]
    if not roles["event"]:
        return columns[0] if len(columns) == 1 else pl.DataFrame(columns)
    times = {"start": frame[roles["start"]]} if roles["start"] else {}
    event = _events(table, frame[roles["event"]], roles["event_value"], new_rows)
    # Under its own name, a model of this table would read the status by --event-value once more.
    name = "is_event" if roles["event"] == "event" else "event"
    return pl.DataFrame(times | {"stop" if times else "time": columns[0], name: event})


def _events(table: Table, status: pl.Series, labels: Sequence[str], new_rows: bool) -> pl.Series:
    """Return 1 where the status is among the labels, by default 1, and 0 where it is censored."""
    cells = Cells.of(status.to_list())
    if not labels:
        if len(wrong := np.flatnonzero(cells.filled & ~np.isin(cells.numbers, (0, 1)))):
            raise InputError(
                f"{table.place(int(wrong[0]))}: --event {status.name} must be 1 for an event and 0 if"
                f" censored, not {cells.words[cells.codes[wrong[0]]]}. Its values are"
                f" {first_few(map(repr, sorted(cells.words)))}. Name the one that means an event with"
                " --event-value."
            )
        if means_censored(status.name):
            raise InputError(
                f"In --event {status.name}, 1 may mean censored, as the name suggests, or an event. Say which"
                " value is the event: --event-value 0 or --event-value 1."
            )
        return pl.Series(cells.numbers)
    event = find_events(cells, labels, f"the column {status.name!r}", new_rows)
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
        as_is, task = AsIs.of(as_is_setting(options)), np.zeros(len(y), np.intp)
        with quiet():
            columns = screen_outcomes(y, y_columns(y, len(y)), "classes", as_is, task, least_squares=False)
        count = len(factorise(next(iter(columns.values())))[0])
        family, reason = "multinomial" if count > 2 else "logistic", f"y has {count:,} classes"
    else:
        family, reason = "gaussian", "y holds numbers"
    say(f"Family: {family}, because {reason}. --family chooses another.")
    return family
