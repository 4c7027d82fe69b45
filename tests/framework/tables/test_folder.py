"""Which files of a folder are its parts."""

from pathlib import Path

import pytest

from kinlasso._errors import DataWarning, InputError
from kinlasso._input.tables.folder import list_parts

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "data/site=north/a.csv", "disk/south/b.csv", "disk/unrelated.csv", "unrelated.csv":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("data/site=south").symlink_to("../disk/south")


def parts(*arguments):
    return [str(path.relative_to("data")) for path in list_parts(Path("data"), *arguments)]


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("data/itself", "."),
        ("data/up", ".."),
        ("data/latest", "site=north"),
        ("disk/south/back", "../../data"),
        ("disk/south/up", ".."),
    ],
)
def test_linked_folders_are_read_once_and_circles_are_not_followed(link, target):
    Path(link).symlink_to(target)
    assert parts() == ["site=north/a.csv", "site=south/b.csv"]


def test_a_file_that_a_link_reaches_too_is_read_under_its_own_name():
    Path("data/latest.csv").symlink_to("site=north/a.csv")
    with pytest.warns(DataWarning, match=r"read under another name: latest\.csv"):
        assert parts() == ["site=north/a.csv", "site=south/b.csv"]


@pytest.mark.parametrize("target", ["../unmounted", "site=west"])
def test_a_broken_link_is_refused(target):
    Path("data/site=west").symlink_to(target)
    with pytest.raises(InputError, match="site=west is a link that leads nowhere"):
        parts()


def test_a_linked_delta_table_is_refused():
    Path("disk/south/_delta_log").mkdir()
    with pytest.raises(InputError, match="site=south is a Delta"):
        parts()


def test_the_caller_chooses_the_suffixes():
    Path("data/west.XLSX").touch()
    with pytest.warns(DataWarning, match=r"not Parquet or CSV files: west\.XLSX"):
        assert len(parts()) == 2
    assert parts({".csv", ".xlsx"}, "table")[-1] == "west.XLSX"
