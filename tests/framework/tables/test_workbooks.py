import pytest
import xlsxwriter

from kinlasso._errors import DataWarning
from kinlasso._input.tables import open_table, workbook

pytestmark = pytest.mark.filterwarnings("error")


def values(path, kind="any", **options):
    table = open_table(path, **options)
    return table.read(dict.fromkeys(table.columns, kind)).fill_nan(None).to_dict(as_series=False)


def write_sites(path, y):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes").write_column(0, 0, ["About", "One sheet for each site"])
        book.add_worksheet("Empty")
        for name in ("north", "hidden", "south"):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["x", "y"])
            sheet.write_row(1, 0, [len(name), y])
        book.get_worksheet_by_name("hidden").hide()


def test_the_visible_tables_are_listed_and_the_workbook_is_parsed_once(tmp_path):
    write_sites(path := tmp_path / "data.xlsx", 1)
    workbook._parsed.cache_clear()
    assert workbook.table_sheets(path) == ["north", "south"]
    assert values(path, sheet="north") == values(path, sheet="south") == {"x": [5], "y": [1]}
    assert workbook._parsed.cache_info().misses == 1
    write_sites(path, 2)
    with pytest.warns(DataWarning, match="Reading 'north'.*--task-from sheet reads each sheet as a task"):
        assert values(path)["y"] == [2]
