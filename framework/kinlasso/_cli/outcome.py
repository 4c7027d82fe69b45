"""The outcome on the command line: y from its columns, and the family that follows from it."""

import numpy as np
import polars as pl

from kinlasso._cli.messages import say
from kinlasso._cli.options import TableOptions, as_is_setting
from kinlasso._errors import InputError, counted, first_few, quiet
from kinlasso._input.cells import Cells
from kinlasso._input.labels import factorise
from kinlasso._input.outcomes import looks_categorical, mark_events, y_columns
from kinlasso._input.roles import Roles
from kinlasso._input.suspects.outcomes import screen_y
from kinlasso._input.suspects.screening import AsIs
from kinlasso._interfaces.families import as_family
from kinlasso._interfaces.family import Family


def outcomes(frame: pl.DataFrame, roles: Roles) -> pl.Series | pl.DataFrame:
    """Return the column of y, or a frame of them if there are several."""
    columns = [frame[name] for name in roles.y]
    return columns[0] if len(columns) == 1 else pl.DataFrame(columns)


def censored_outcomes(frame: pl.DataFrame, roles: Roles, family: Family, new_rows: bool) -> pl.DataFrame:
    """Return the start if there is one, the time, and 1 for an event or 0 if censored."""
    assert roles.event
    time, status = frame[roles.y[0]], frame[roles.event]
    columns = y_columns(pl.DataFrame([time, status]), None)
    event = mark_events(family, columns, roles.event_value, status=status.name, new_rows=new_rows)["event"]
    if roles.event_value:
        censored = first_few(map(repr, sorted(Cells.of(status.filter(pl.Series(event == 0))).words)))
        say(f"{counted(int(np.nansum(event)), 'event')}. Censored: {censored or 'none'}.")
    times = {"start": frame[roles.start], "stop": time} if roles.start else {"time": time}
    # Under its own name, a model of this table would read the status by --event-value once more.
    return pl.DataFrame({**times, "is_event" if status.name == "event" else "event": event})


def choose_family(options: TableOptions, y: pl.Series | pl.DataFrame) -> str:
    """Return the family that the user named, or announce the one that follows from y."""
    if options.family is not None:
        is_censored = as_family(options.family).is_censored
        if is_censored and not options.event:
            raise InputError(
                f"--family {options.family} needs --event, the column that says if y ended in one."
            )
        if options.event and not is_censored:
            raise InputError(f"--event is for survival, and does not go with --family {options.family}.")
        return options.family
    if options.event:
        family, reason = "cox", "there is an --event"
    elif looks_categorical(columns := y_columns(y, len(y))):
        with quiet():  # The fit tells of codes and spellings.
            columns = screen_y(as_family("multinomial"), y, columns, AsIs.of(as_is_setting(options)))
        count = len(factorise(next(iter(columns.values())))[0])
        family, reason = "multinomial" if count > 2 else "logistic", f"y has {count:,} classes"
    else:
        family, reason = "gaussian", "y holds numbers"
    say(f"Family: {family}, because {reason}. --family chooses another.")
    return family
