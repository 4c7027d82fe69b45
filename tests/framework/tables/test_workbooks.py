import zipfile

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


def test_durations_in_opendocument_are_days(tmp_path):
    def text(word):
        return f'<table:table-cell office:value-type="string" office:string-value="{word}"/>'

    def time(value):
        return f'<table:table-cell office:value-type="time" office:time-value="{value}"/>'

    spans = ["PT06H00M00S", "PT36H00M00S", "-PT03H00M00S", "P2DT12H", "PT24H00M00.00S"]
    rows = [text("span") + text("at") + text("code")]
    rows += [time(span) + time("PT08H30M00S") + text("PT1H") for span in spans]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path := tmp_path / "data.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{table}</table:table>')
    assert values(path) == {"span": [0.25, 1.5, -0.125, 2.5, 1], "at": ["08:30:00"] * 5, "code": ["PT1H"] * 5}
