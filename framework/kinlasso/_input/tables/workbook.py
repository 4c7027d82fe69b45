"""Splits a workbook's sheet into numbered rows of cells."""

import itertools
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kinlasso._errors import InputError, nearest, warn_about_data
from kinlasso._input.cells import as_text
from kinlasso._input.tables.rows import Row


def sheet_rows(path: Path, name: str | None) -> Iterator[Row]:
    """Return the rows of a sheet. A cell that is merged down several rows appears in each of them."""
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        if name is not None and name not in workbook.sheet_names:
            raise InputError(f"{path} has no sheet {name!r}.{nearest(name, workbook.sheet_names)}")
        sheet = _first_table(path, workbook) if name is None else workbook.get_sheet_by_name(name)
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from error
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for cells in rows[top + 1 : bottom + 1]:
            cells[left : left + 1] = rows[top][left : left + 1]
    _, margin = sheet.start or (0, 0)
    return (Row(line, list(map(_spelt, cells[margin:]))) for line, cells in enumerate(rows, 1))


def _first_table(path: Path, workbook: CalamineWorkbook) -> CalamineSheet:
    """Return the first visible worksheet with several rows and columns, or else one with a single column."""
    worksheets = [one for one in workbook.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    visible = [one.name for one in worksheets if one.visible == SheetVisibleEnum.Visible]
    names = workbook.sheet_names
    for width, name in itertools.product((2, 1), visible):
        if (sheet := workbook.get_sheet_by_name(name)).height > 1 and sheet.width >= width:
            if len(worksheets) > 1:
                which = "the first" if name == names[0] else "the first with a visible table"
                warn_about_data(
                    f"Reading {name!r}, {which} of {len(names)} sheets in {path}. --sheet names another."
                )
            return sheet
    raise InputError(
        f"{path} has no visible sheet with a header and rows below it. Its sheets are "
        f"{', '.join(map(repr, names))}, and --sheet can name a hidden one."
    )


def _spelt(value: object) -> str:
    return as_text(value / timedelta(days=1) if isinstance(value, timedelta) else value)
