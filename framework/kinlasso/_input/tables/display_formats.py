"""Converts the numbers that Stata, SPSS and SAS show as dates, times and durations.

These programs store a count of days, seconds or months, and only a column's display format says which.
pyreadstat converts a few of the formats, and takes every duration for a time of day.
"""

import re
from collections.abc import Callable
from datetime import date, datetime
from functools import partial
from typing import TypeAlias

import polars as pl

from kinlasso._input.tables.table import Kind

Conversion: TypeAlias = Callable[[pl.Series], pl.Series]

_DAY = 86_400
_SPSS_ORIGIN, _SAS_ORIGIN = datetime(1582, 10, 14), datetime(1960, 1, 1)  # Stata's is that of SAS.

_PLAIN_SAS = re.compile(
    r"\$?(F|CHAR|HEX|BINARY|OCTAL)?|\$(ASCII|EBCDIC|QUOTE|REVERJ|REVERS|UPCASE|VARYING)"
    r"|BEST[DX]?|(COMMA|DOLLAR|EURO|NUM)X?|[DEZ]|FLOAT|FRACT|NEGPAREN|PERCENTN?|PVALUE|ODDSR|ROMAN|SSN"
    r"|WORD[FS]|YEN|NL(BEST|MN[YIL]\w*|NUMI?|PCT[INP]?|PVALUE)|P?IBR?|P[DK]|RB|ZD|S370F\w+"
)


def conversion(program: str, display: str, kind: Kind = "any") -> Conversion | None:
    """Return the function from numbers to the dates, times or durations that a format shows, if it does."""
    name = display if program == "Stata" else format_name(display)
    convert = next((one for names, one in _FORMATS[program].items() if re.fullmatch(names, name)), None)
    if convert is _time_or_duration and kind == "number":
        return _duration
    return None if convert is _business_days and kind == "label" else convert


def format_name(display: str) -> str:
    """Return the name of a format of SAS or SPSS without its width and decimals: `$A` for `$a8.`."""
    return display.upper().rstrip("0123456789.")


def is_built_into_sas(display: str) -> bool:
    """Tell whether a format is one of SAS's own, so that no catalog has labels for it."""
    return bool(_PLAIN_SAS.fullmatch(format_name(display)) or conversion("SAS", display))


def _duration(seconds: pl.Series) -> pl.Series:
    return (seconds * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))


def _time_of_day(seconds: pl.Series) -> pl.Series:
    return _moment(seconds % _DAY).dt.time()


def _time_or_duration(seconds: pl.Series) -> pl.Series:
    """Return times of day, unless a value is not on the clock. The formats of hours serve for both."""
    on_the_clock = seconds.is_between(0, _DAY, closed="left").all()
    return _time_of_day(seconds) if on_the_clock else _duration(seconds)


def _moment(seconds: pl.Series, origin: datetime = _SAS_ORIGIN) -> pl.Series:
    """Return timestamps, which are empty outside the years 1 to 9999."""
    first, last = (
        (end - origin).total_seconds() for end in (datetime.min, datetime(9999, 12, 31, 23, 59, 59))
    )
    seconds = seconds.set(~seconds.is_between(first, last).fill_null(True), None)
    # Whole seconds are converted apart, because a float cannot count centuries in microseconds.
    since = pl.duration(seconds=pl.lit(seconds).floor().cast(pl.Int64), time_unit="us") + _duration(
        seconds % 1
    )
    return pl.select(pl.lit(origin) + since).to_series()


def _date(days: pl.Series) -> pl.Series:
    return _moment(days * _DAY).dt.date()


def _business_days(days: pl.Series) -> pl.Series:
    """Return stand-in dates. The true ones need a calendar that is not in the file."""
    return _date(days)


def _period(periods: pl.Series, *, per_year: int) -> pl.Series:
    """Return the first day of each of Stata's periods. Its year has 52 weeks, and the last is longer."""
    counts = periods.floor().cast(pl.Int64, strict=False)
    year, part = _SAS_ORIGIN.year + counts // per_year, counts % per_year
    year = year.set(~year.is_between(date.min.year, date.max.year).fill_null(True), None)
    if per_year == 52:
        return pl.select(pl.date(pl.lit(year), 1, 1) + pl.duration(weeks=pl.lit(part))).to_series()
    return pl.select(pl.date(pl.lit(year), 1 + pl.lit(part) * (12 // per_year), 1)).to_series()


_ISO = "(B|E|IS|ND)8601"
_FORMATS: dict[str, dict[str, Conversion]] = {
    "Stata": {  # %ty is absent, because it holds the year itself.
        r"%-?t?d.*": _date,
        r"%-?t[cC]([Hh][Hh]|MM|mm|SS|ss|\.s+|[aApP]\.?[mM]\.?|[:._ ])+": lambda ms: _time_of_day(ms / 1000),
        r"%-?t[cC].*": lambda ms: _moment(ms / 1000),
        r"%-?tw.*": partial(_period, per_year=52),
        r"%-?tm.*": partial(_period, per_year=12),
        r"%-?tq.*": partial(_period, per_year=4),
        r"%-?th.*": partial(_period, per_year=2),
        r"%-?tb.*": _business_days,
    },
    "SPSS": {
        r"[AEJS]?DATE|MOYR|QYR|WKYR": lambda seconds: _moment(seconds, _SPSS_ORIGIN).dt.date(),
        r"DATETIME|YMDHMS": partial(_moment, origin=_SPSS_ORIGIN),
        r"TIME": _time_or_duration,
        r"[DM]TIME": _duration,
    },
    "SAS": {
        r"(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORD)DAT[EX]|(YY)?WEEK[UVW]|NLDATE\w*"
        r"|DATE|DAY|DOWNAME|WEEKDAY|MONNAME|MONTH|MONYY|YYMON|QTRR?|YEAR|JULDAY|JULIAN|PDJUL[GI]|YYQZ"
        rf"|NENGO|MINGUO|H(EB)?DATE|{_ISO}DA|[A-Z]{{3}}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)": _date,
        r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)|NLDATM\w*"
        rf"|{_ISO}(D[NTXZ]|LX)|[A-Z]{{3}}DFDT": _moment,
        rf"TOD|TIMEAMPM|NLTIM(E|AP)|{_ISO}(T[MXZ]|LZ)": _time_of_day,
        r"TIME|HHMM|HOUR": _time_or_duration,
        r"MMSS": _duration,
    },
}
"""For each program, the names of formats and how their numbers are converted. The first match counts."""
