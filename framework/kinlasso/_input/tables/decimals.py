"""Parses numbers that have a decimal point or a decimal comma, and perhaps thousands separators."""

import polars as pl

THOUSANDS = {".": ",", ",": "."}


def parse(cells: pl.Series, decimal: str) -> pl.Series:
    """Convert text to Float64. A cell that is not a number with that decimal mark becomes null."""
    if decimal == ".":
        numbers = cells.cast(pl.Float64, strict=False)
        if not numbers.null_count():
            return numbers
        rest = numbers.is_null().arg_true()
        return numbers.scatter(rest, _parse_grouped(cells.gather(rest), decimal))
    return _parse_grouped(cells, decimal)


def _parse_grouped(cells: pl.Series, decimal: str) -> pl.Series:
    marks = rf"[{THOUSANDS[decimal]}'’\s]"
    cell = pl.col("cell").str.replace_all("−", "-")
    grouped = cell.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{decimal}]\d*)?$")
    plain = pl.when(grouped).then(cell.str.replace_all(marks, ""))
    plain = plain.when(~cell.str.contains(THOUSANDS[decimal], literal=True)).then(cell)  # type: ignore[assignment]
    numbers = plain.str.replace(",", ".").cast(pl.Float64, strict=False)
    return cells.to_frame("cell").select(numbers).to_series()
