"""Parses durations as pandas writes them, `3 days 12:00:00`, and as OpenDocument does, `PT84H00M00S`."""

import re
from datetime import timedelta

import polars as pl

_DURATION = r"^(-?\d+) days?,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)$"
_ISO = re.compile(
    r"(-?)P(?=\d+DT\d|T\d+H\d+M\d)(?:(\d{1,8})D)?T(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,12}(?:\.\d+)?)S)?"
)
_SECONDS = 86_400, 3_600, 60, 1


def parse(cells: pl.Series) -> pl.Series:
    """Convert text to days. Any other cell becomes null."""
    parts = cells.str.extract_groups(_DURATION).struct.unnest().cast(pl.Float64)
    return pl.Series(cells.name, parts.to_numpy() @ _SECONDS / _SECONDS[0], nan_to_null=True)


def from_iso(text: str) -> timedelta | None:
    """Convert a duration of ISO 8601. One as short as `PT1H` is not taken for one, as it may be a label."""
    if not (match := _ISO.fullmatch(text)):
        return None
    sign, *parts = match.groups("0")
    seconds = sum(float(part) * unit for part, unit in zip(parts, _SECONDS, strict=True))
    return timedelta(seconds=-seconds if sign else seconds)
