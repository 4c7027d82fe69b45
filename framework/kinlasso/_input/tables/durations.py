"""Parses durations as pandas writes them in text, such as `3 days 12:00:00`."""

import polars as pl

_DURATION = r"^(-?\d+) days?,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)$"
_SECONDS = 86_400, 3_600, 60, 1


def parse(cells: pl.Series) -> pl.Series:
    """Convert text to days. Any other cell becomes null."""
    parts = cells.str.extract_groups(_DURATION).struct.unnest().cast(pl.Float64)
    return pl.Series(cells.name, parts.to_numpy() @ _SECONDS / _SECONDS[0], nan_to_null=True)
