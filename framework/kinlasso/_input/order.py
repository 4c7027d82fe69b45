"""The order of rows in time, from numbers, dates, periods or declared levels. Nothing is guessed."""

import contextlib
import datetime
import math
import re
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError, counted, nearest, quoted
from kinlasso._input.cells import Cells, as_number, as_text
from kinlasso._input.frames import Frame
from kinlasso._input.labels import as_vector
from kinlasso._input.suspects.identifiers import names_a_date
from kinlasso._input.suspects.outcomes import refuse_codes
from kinlasso._input.suspects.screening import AsIs
from kinlasso._input.values import declared_order

_DAY = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ](\d.*)|/\d{4}-\d\d-\d\d)?")
"""A date with the year first, and perhaps a time. pandas spells a week as two dates."""
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b")
_PERIOD = re.compile(r"(\d{4})[-/ ]?([HQMW]?)(\d\d?)", re.IGNORECASE)
_YEAR_LAST = re.compile(r"(\d\d?\.|\d{3,4})(19|20)\d\d")
"""Such as 03.2020 and 31032020, which pass for numbers."""


@dataclass(frozen=True, eq=False)
class Order:
    """When each row of X was observed."""

    time: Floats
    """Numbers that rise with the time. They are NaN for a row that has no observation."""
    label_column: str | None
    """The column of X that gave the times, unless it holds numbers. Later rows would all have new levels."""

    @classmethod
    def of(cls, order: Any, X: Any, n_rows: int, rows: Ints, as_is: AsIs) -> Self:
        """Read the times of some `rows`, from a value for each row of X or from the name of a column."""
        name, label_column = "order", None
        if isinstance(order, str):
            frame, position = _find(order, X)
            name, order = order, frame.column(position)
            label_column = None if frame.holds(position) == "numbers" else name
        values, time = as_vector(order, "order", n_rows)[rows], np.full(n_rows, np.nan)
        cells = None if values.dtype.kind in "fiub" else Cells.of(values)
        if len(empty := rows[np.isnan(values) if cells is None else ~cells.filled]):
            raise InputError(
                f"The order is empty in {counted(len(empty), 'row')}, first in row {empty[0]} (counting from"
                " 0). Give each row its time, or leave it out."
            )
        if declared := declared_order(order):
            cells, place = Cells.of(values), {as_text(level): k for k, level in enumerate(declared)}
            time[rows] = np.array([place[word] for word in cells.words])[cells.codes]
        elif cells is not None and np.isnan(cells.numbers).any():
            time[rows] = _ranks(cells, rows)[cells.codes]
        else:
            time[rows] = values if cells is None else cells.numbers
            refuse_codes({} if "order" in as_is else {name: time[rows]}, as_is)
            if all(_YEAR_LAST.fullmatch(f"{t:.4f}".removesuffix(".0000")) for t in np.unique(time[rows])):
                _refuse_unknown(as_text(time[rows[0]]), rows[0])
        return cls(time, label_column)


def is_forward(cv: Any) -> bool:
    return isinstance(cv, str) and cv == "forward"


def check_order(cv: Any, order: Any) -> None:
    """Refuse forward folds without an order, and an order that no fold would heed."""
    if is_forward(cv) and order is None:
        raise InputError("cv='forward' needs each row's time. Give it as order (--order COLUMN).")
    if order is not None and not is_forward(cv):
        raise InputError("order is for cv='forward' (--cv forward). No other folds would heed it.")


def date_column(X: Any) -> str | None:
    """Return the first column that seems to tell when the rows were observed."""
    if (frame := Frame.of(X)) is None:
        return None
    dated = (name for j, name in enumerate(frame.columns) if names_a_date(name, _holds_dates(frame, j)))
    return next(dated, None)


def _holds_dates(frame: Frame, position: int) -> bool:
    if (content := frame.holds(position)) != "text":
        return content == "dates"
    words = frame.cells(position).words
    return bool(words) and all(word[:2] in ("19", "20") and _PERIOD.fullmatch(word) for word in words)


def _find(name: str, X: Any) -> tuple[Frame, int]:
    if (frame := Frame.of(X)) is None:
        raise InputError(f"X has no column names, so give order as each row's time, and not as {name!r}.")
    if name not in frame.columns:
        raise InputError(f"X has no column {name!r} for order.{nearest(name, frame.columns)}")
    return frame, frame.columns.index(name)


def _ranks(cells: Cells, rows: Ints) -> Ints:
    """Rank the words of a column, which must all spell a time in the same way."""
    moments = list(map(_moment, _year_first(cells.words)))
    for k, (word, (form, _)) in enumerate(zip(cells.words, moments, strict=True)):
        if form is None:
            _refuse_unknown(word, rows[cells.codes == k][0])
        if form != moments[0][0]:
            raise InputError(
                f"The order has both {quoted(cells.words[0])} and {quoted(word)}, which cannot be compared."
                " Write all times in one way."
            )
    rank = {moment: k for k, moment in enumerate(sorted(set(moments)))}
    return np.array([rank[moment] for moment in moments])


def _year_first(words: list[str]) -> list[str]:
    """Respell dates such as 03/04/2020, if days above 12 show which of the two numbers is the month."""
    dates = [date for date in map(_DAY_AND_MONTH.match, words) if date]
    months = [k for k in (1, 2) if all(int(date[k]) <= 12 for date in dates)]
    if len(dates) < len(words) or len(months) != 1:
        return words
    month, day = months[0], 3 - months[0]
    return [f"{date[3]}-{date[month]}-{date[day]}{date.string[date.end() :]}" for date in dates]


def _moment(word: str) -> tuple[str | None, Any]:
    """Return the form of a time, or None if it has none, and a key that sorts the times of that form."""
    if not math.isnan(number := as_number(word)):
        return "number", number
    if period := _PERIOD.fullmatch(word):
        return f"period {period[2].upper()}", (int(period[1]), int(period[3]))
    with contextlib.suppress(ValueError):
        if day := _DAY.fullmatch(word):
            date = datetime.date(*map(int, day.groups()[:3]))
            moment = datetime.datetime.combine(date, _clock(day[4] or "00:00"))
            return "date with zone" if moment.tzinfo else "date", moment
        if ":" in word and not (clock := _clock(word)).tzinfo:
            return "time of day", clock
    return None, None


def _clock(word: str) -> datetime.time:
    return datetime.time.fromisoformat(re.sub(r"^(?=\d:)", "0", word).replace(" UTC", "Z"))


def _refuse_unknown(word: str, row: int) -> NoReturn:
    raise InputError(
        f"The order has {quoted(word)} in row {row} (counting from 0), whose place in time is not certain."
        " Give numbers, or dates with the year first, such as 2020-04-03, 2020-04-03 17:30, 2020-04 or"
        " 2020Q2. In Python, parsed dates and ordered categoricals will do too."
    )
