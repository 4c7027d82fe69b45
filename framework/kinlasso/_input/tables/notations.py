"""Parses numbers with either decimal mark, and durations as pandas and OpenDocument write them."""

import re
from datetime import timedelta

import polars as pl

_THOUSANDS = {".": ",", ",": "."}
_DURATION = r"^(-?\d+) days?,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)$"
_ISO = re.compile(
    r"(-?)P(?=\d+DT\d|T\d+H\d+M\d)(?:(\d{1,8})D)?T(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,12}(?:\.\d+)?)S)?"
)
_SECONDS = 86_400, 3_600, 60, 1


def parse_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Convert text to Float64. A cell that is not a number with that decimal mark becomes null."""
    if decimal == ".":
        numbers = cells.cast(pl.Float64, strict=False)
        if not numbers.null_count():
            return numbers
        rest = numbers.is_null().arg_true()
        return numbers.scatter(rest, _parse_grouped(cells.gather(rest), decimal))
    return _parse_grouped(cells, decimal)


def _parse_grouped(cells: pl.Series, decimal: str) -> pl.Series:
    marks = rf"[{_THOUSANDS[decimal]}'’\s]"
    cell = pl.col("cell").str.replace_all("−", "-")
    grouped = cell.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{decimal}]\d*)?$")
    plain = pl.when(grouped).then(cell.str.replace_all(marks, ""))
    plain = plain.when(~cell.str.contains(_THOUSANDS[decimal], literal=True)).then(cell)  # type: ignore[assignment]
    numbers = plain.str.replace(",", ".").cast(pl.Float64, strict=False)
    return cells.to_frame("cell").select(numbers).to_series()


def parse_days(cells: pl.Series) -> pl.Series:
    """Convert durations such as `3 days 12:00:00` to days. Any other cell becomes null."""
    parts = cells.str.extract_groups(_DURATION).struct.unnest().cast(pl.Float64)
    return pl.Series(cells.name, parts.to_numpy() @ _SECONDS / _SECONDS[0], nan_to_null=True)


def parse_iso_duration(text: str) -> timedelta | None:
    """Convert a duration such as `PT84H00M00S`. One as short as `PT1H` may be a label, and is not taken."""
    if not (match := _ISO.fullmatch(text)):
        return None
    sign, *parts = match.groups("0")
    seconds = sum(float(part) * unit for part, unit in zip(parts, _SECONDS, strict=True))
    return timedelta(seconds=-seconds if sign else seconds)
