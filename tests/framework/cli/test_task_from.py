"""One table for each site, as sheets or as files, is read as the one table that holds them all."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from kinlasso import compare, load
from kinlasso._cli import app
from kinlasso.plugin import InputError

FIT = "--y y --strategy offset --cv 3"


def run(command, code=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def output(command):
    return pd.read_csv(io.StringIO(run(command).stdout))


def sites(seed):
    """One site lacks a column, one spells a name and orders its columns otherwise, one has only numbers."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"site": np.repeat(["north", "south", "west"], 30), "age": rng.integers(30, 80, 90)})
    table["crp"] = np.where(table.site == "west", np.nan, rng.gamma(2, size=90).round(2))
    table["stage"] = np.where(table.site == "north", rng.choice(["1", "2"], 90), rng.choice(["2a", "2b"], 90))
    table["y"] = (table.age / 10 + (table.stage == "2b") + rng.normal(size=90)).round(2)
    north, south, west = (own.drop(columns="site") for _, own in table.groupby("site"))
    south = south.iloc[:, ::-1].rename(columns={"age": "Age "})
    return table, {"north": north, "south": south, "west": west.drop(columns="crp")}


def save(name, seed):
    table, own = sites(seed)
    table.to_csv(f"{name}.csv", index=False)
    Path(name).mkdir()
    own["north"].to_csv(f"{name}/north.csv.gz", index=False)
    own["south"].to_parquet(f"{name}/south.parquet", index=False)
    own["west"].to_excel(f"{name}/west.xlsx", index=False)
    with pd.ExcelWriter(f"{name}.xlsx") as book:
        pd.DataFrame({"variable": ["age"], "meaning": ["years"]}).to_excel(
            book, sheet_name="key", index=False
        )
        for site, rows in (own | {"east": own["north"][:0]}).items():
            rows.to_excel(book, sheet_name=site, index=False)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("old", 0)
    save("new", 1)


@pytest.mark.parametrize(("data", "kind"), [("{}", "file"), ("{}.xlsx", "sheet")])
def test_files_and_sheets_give_the_model_of_one_table(data, kind):
    old, new = data.format("old"), data.format("new")
    run(f"fit old.csv --task site {FIT} -o whole.kin")
    assert "'crp' in 'west'" in run(f"fit {old} --task-from {kind} {FIT} -o parts.kin").stderr
    whole, parts = load("whole.kin"), load("parts.kin")
    assert parts.tasks_.tolist() == ["north", "south", "west"]
    assert parts.coef_names_.tolist() == whole.coef_names_.tolist()
    assert_allclose(parts.coef_, whole.coef_)

    for command in "predict {} {}", "evaluate {} {} --csv":
        expected = output(command.format("whole.kin", "new.csv"))
        for model, table in (
            ("parts", new),
            ("parts", "new.csv --task site"),
            ("whole", f"{new} --task-from {kind}"),
        ):
            pd.testing.assert_frame_equal(output(command.format(f"{model}.kin", table)), expected)
    expected = run(f"compare old.csv --task site {FIT}").stdout
    assert run(f"compare {old} --task-from {kind} {FIT}").stdout == expected
    assert run(f"effects parts.kin {old} --cv 2").stdout == run("effects whole.kin old.csv --cv 2").stdout
    assert "south" in run(f"summarize {old} --task-from {kind} --y y -o all.kinsum").stdout


def test_files_may_be_listed_and_one_names_its_task_at_predict():
    command = f"-m kinlasso fit old/north.csv.gz old/west.xlsx --task-from file --text stage {FIT} -o m.kin"
    subprocess.run([sys.executable, *command.split()], check=True, capture_output=True)
    assert load("m.kin").tasks_.tolist() == ["north", "west"]
    found = output("predict m.kin new/north.csv.gz").prediction
    assert_allclose(found, load("m.kin").predict(sites(1)[1]["north"], "north"))


def test_files_of_one_name_are_named_by_their_folders():
    for site, rows in sites(0)[1].items():
        Path("deep", site).mkdir(parents=True)
        rows.to_csv(f"deep/{site}/data.csv", index=False)
    run(f"fit deep --task-from file {FIT} -o m.kin")
    assert load("m.kin").tasks_.tolist() == ["north", "south", "west"]


def test_several_sheets_are_never_the_last_alone():
    command = f"fit old.xlsx --sheet north --sheet south --text stage {FIT} -o m.kin"
    assert "--task-from sheet" in run(command, 2).stderr
    run(f"{command} --task-from sheet")
    assert load("m.kin").tasks_.tolist() == ["north", "south"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compare old --y y", "--task-from file"),
        ("compare old --y y --task-from file --task stage", "not both"),
        ("compare old.csv --y y --task-from sheet", "needs a workbook"),
        ("fit old --y y --task-from file -o old/west.xlsx", "is an input"),
        ("compare old new/west.xlsx new/west.xlsx --y y --task-from file", "the same task"),
    ],
)
def test_mistakes_are_named(command, message):
    assert message in run(command, 2).stderr


def test_a_stray_word_is_named_with_its_sheet():
    with pd.ExcelWriter("odd.xlsx") as book:
        for site, rows in sites(0)[1].items():
            y = rows.y.astype(object).mask(rows.index == 33, "lost")
            rows.assign(y=y).to_excel(book, sheet_name=site, index=False)
    assert "odd.xlsx, sheet 'south', line 5" in run("compare odd.xlsx --task-from sheet --y y", 2).stderr


def test_only_the_cells_of_fitted_rows_are_counted_as_filled():
    table = sites(0)[0]
    table.assign(y=table.y.mask(table.index >= 65)).to_csv("holes.csv", index=False)
    for command in (
        f"fit holes.csv {FIT} -o m.kin",
        f"compare holes.csv {FIT}",
        "effects m.kin holes.csv --cv 2",
    ):
        assert "Filled 5 empty cells" in run(command).stderr


def test_a_scale_that_is_labelled_at_its_ends_is_numbers_in_every_file():
    Path("spss").mkdir()
    for site, pain in ("north", [1, 2, 3, 4, 5] * 6), ("south", [1, 5] * 15):
        rows = pd.DataFrame({"pain": pain, "y": pain + np.random.default_rng(0).normal(size=30)})
        pyreadstat.write_sav(
            rows, f"spss/{site}.sav", variable_value_labels={"pain": {1: "none", 5: "worst"}}
        )
    run(f"fit spss --task-from file {FIT} -o m.kin")
    assert load("m.kin").coef_names_.tolist() == ["pain"]


def test_an_outcome_that_is_mostly_below_a_limit_is_not_classes():
    table = sites(0)[0]
    with pytest.raises(InputError, match=r"y must hold numbers.*<1\.1"):
        compare(table[["age"]], table.y.astype(str).mask(table.index < 60, "<1.1"))


def test_a_folder_as_people_keep_it():
    Path("kept").mkdir()
    dates = pd.Series(pd.date_range("2020-01-01", periods=3).repeat(10))
    north, south, _ = (rows.drop(columns="stage").reset_index(drop=True) for rows in sites(0)[1].values())
    north.assign(seen=dates).to_csv("kept/north.csv.bz2", index=False)
    south.assign(seen=dates).to_parquet("kept/south.parquet")
    Path("kept/README.txt").write_text('Each file is one site, with age, crp and y.\nSee "methods')
    Path("kept/~$south.xlsx").write_bytes(b"lock")
    run(f"fit kept --task-from file {FIT} -o m.kin")
    assert load("m.kin").tasks_.tolist() == ["north", "south"]
    assert load("m.kin").coef_names_.tolist() == ["age", "crp"]


def test_one_site_beside_a_sheet_of_notes():
    assert "'key'" in run(f"fit old.xlsx --task-from sheet --sheet key --sheet south {FIT} -o m.kin").stderr
    assert load("m.kin").tasks_.tolist() == ["south"]
    message = run(f"fit old.xlsx --task-from sheet --sheet north --sheet south {FIT} -o m.kin", 2).stderr
    assert "differ in whether 'stage' holds numbers or text" in message


def test_a_stata_file_without_rows_is_left_out():
    sites(0)[1]["west"].drop(columns="stage")[:0].to_stata("old/east.dta", write_index=False)
    assert "east.dta, which has no rows" in run(f"fit old --task-from file {FIT} -o m.kin").stderr
