"""Splits a workbook's sheet into numbered rows of cells."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kinlasso._errors import InputError, nearest, warn_about_data
from kinlasso._input.cells import as_text
from kinlasso._input.tables.header import Row
from kinlasso._input.tables.notations import parse_iso_duration


def table_sheets(path: Path) -> list[str]:
    """Return the names of the visible worksheets that hold a table. It is an error if there are none."""
    with _opened(path) as workbook:
        return list(_tables(path, workbook))


def sheet_rows(path: Path, name: str | None) -> Iterator[Row]:
    """Return the rows of a sheet. A cell that is merged down several rows appears in each of them."""
    open_document = path.suffix.lower() == ".ods"  # calamine cannot find its merged cells.
    with _opened(path) as workbook:
        if name is None:
            name = _first_table(path, workbook)
        elif name not in workbook.sheet_names:
            raise InputError(f"{path} has no sheet {name!r}.{nearest(name, workbook.sheet_names)}")
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=not open_document)
        rows = sheet.to_python(skip_empty_area=False)
    if open_document:
        _restore_durations(rows)
    for (top, left), (bottom, _) in () if open_document else sheet.merged_cell_ranges:
        for cells in rows[top + 1 : bottom + 1]:
            cells[left : left + 1] = rows[top][left : left + 1]
    _, margin = sheet.start or (0, 0)
    return (Row(line, list(map(_spelt, cells[margin:]))) for line, cells in enumerate(rows, 1))


@contextmanager
def _opened(path: Path) -> Iterator[CalamineWorkbook]:
    try:
        yield _parsed(path.read_bytes())
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from error


@lru_cache(maxsize=1)
def _parsed(content: bytes) -> CalamineWorkbook:
    """Keep the last workbook, so that its sheets can be opened one by one without parsing it again."""
    return CalamineWorkbook.from_filelike(BytesIO(content))


def _first_table(path: Path, workbook: CalamineWorkbook) -> str:
    name, names = next(_tables(path, workbook)), workbook.sheet_names
    if sum(one.typ == SheetTypeEnum.WorkSheet for one in workbook.sheets_metadata) > 1:
        which = "the first" if name == names[0] else "the first with a visible table"
        warn_about_data(
            f"Reading {name!r}, {which} of {len(names)} sheets in {path}. --sheet names another, "
            "and --task-from sheet reads each sheet as a task."
        )
    return name


def _tables(path: Path, workbook: CalamineWorkbook) -> Iterator[str]:
    """Yield the visible worksheets with several rows and columns, or else those with a single column."""
    narrow, found = [], False
    for one in workbook.sheets_metadata:
        if one.typ == SheetTypeEnum.WorkSheet and one.visible == SheetVisibleEnum.Visible:
            sheet = workbook.get_sheet_by_name(one.name, load_merged_cells=False)
            if sheet.height > 1 and sheet.width > 1:
                found = True
                yield one.name
            elif sheet.height > 1:
                narrow.append(one.name)
    if not found and not narrow:
        raise InputError(
            f"{path} has no visible sheet with a header and rows below it. Its sheets are "
            f"{', '.join(map(repr, workbook.sheet_names))}, and --sheet can name a hidden one."
        )
    yield from () if found else narrow


def _restore_durations(rows: list[list[Any]]) -> None:
    """Convert the columns of durations in OpenDocument, which arrive as text, or below 24 hours as times."""
    for j, column in enumerate(zip(*rows, strict=True)):
        spans = [parse_iso_duration(cell) if isinstance(cell, str) else None for cell in column]
        if any(span is not None for span in spans):
            for cells, span in zip(rows, spans, strict=True):
                if isinstance(cells[j], time):
                    cells[j] = datetime.combine(date.min, cells[j]) - datetime.min
                elif span is not None:
                    cells[j] = span


def _spelt(value: object) -> str:
    return as_text(value / timedelta(days=1) if isinstance(value, timedelta) else value)
