"""Sites and their coordinator on the command line."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from kinlasso import load
from kinlasso._cli import app

SITES = "north", "south"


def run(command, code=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in SITES:
        table = pd.DataFrame(rng.normal(size=(150, 2)), columns=["age", "dose"])
        table["y"] = table.age + rng.normal(size=150)
        table.assign(sick=np.where(table.y > 0, "yes", "no"), days=np.exp(-table.y)).to_csv(
            f"{name}.csv", index=False
        )


@pytest.mark.full
@pytest.mark.parametrize(
    "outcome",
    ["--y y --drop sick,days", "--y sick --drop y,days", "--y days --event sick --event-value no --drop y"],
)
def test_rounds_until_the_command_says_stop(outcome):
    at, said = "", []
    while not said or "another is worth it" in said[-1]:
        for name in SITES:
            assert (
                "Variables: age, dose." in run(f"summarize {name}.csv {outcome} {at} -o {name}.kinsum").stdout
            )
        said.append(run("fit north.kinsum south.kinsum -o model.kin").stdout)
        at = "--at model.kin"
    assert "This model is final" in said[-1]
    assert len(said) == 1 if "--y y" in outcome else "Send model.kin to north, south." in said[0]
    model, table = load("model.kin"), pd.read_csv("south.csv")
    assert (abs(model.coef_[:, 0]) > 0.3).all()
    assert "--name" in run("predict model.kin south.csv", 2).stderr
    table.assign(age=table.age + 50).to_csv("far.csv", index=False)
    assert "age" in run("predict model.kin far.csv --name south --strict", 2).stderr
    result = run("predict model.kin south.csv --name south")
    if "--y sick" not in outcome:
        assert_allclose(pd.read_csv(io.StringIO(result.stdout)).iloc[:, 0], model.predict(table, "south"))
    assert "calibration" in run("evaluate model.kin south.csv --name south").stdout.lower()
    run("report model.kin --data south.csv --name south -o report.html")
    assert "south" in Path("report.html").read_text("utf-8")


def test_mistakes():
    run("summarize north.csv --y y -o north.kinsum")
    for command, message in [
        ("fit north.kinsum north.kinsum", "the same rows as north.kinsum"),
        ("fit north.kinsum south.csv", "south.csv is not a summary"),
        ("fit north.kinsum --drop age", "--drop is for reading a table"),
        ("fit north.kinsum --family poisson", "has the family gaussian, not poisson"),
        ("summarize north.csv --y y --task sick --name a", "not both"),
        ("summarize north.csv --y y --min-count 200", "has only 150 rows"),
    ]:
        assert message in run(f"{command} -o out", 2).stderr


def test_groups_and_what_is_withheld():
    table = pd.read_csv("north.csv")[["age", "y"]]
    table["who"] = [f"MRN{k // 5}" for k in range(150)]
    table["ward"] = np.select([table.index < 10, table.index < 80], ["leprosy", "east"], "west")
    table.to_csv("north.csv", index=False)
    result = run("summarize north.csv --y y --groups who --as-is age -o north.kinsum")
    assert "'ward=leprosy'" in result.stderr
    assert "some levels of 'ward'." in result.stdout
    assert not any(word in Path("north.kinsum").read_text("utf-8") for word in ("MRN", "leprosy"))
    assert "This model is final" in run("fit north.kinsum --as-is age -o model.kin").stdout


def test_several_lenders():
    run("fit north.csv --y y --drop sick,days -o north.kin")
    pd.DataFrame({"feature": ["age"], "coefficient": [-1]}).to_csv("flipped.csv", index=False)
    said = run(
        "fit south.csv --y y --drop sick,days --pretrained north.kin --pretrained flipped.csv -o a.kin"
    ).stdout
    assert said.splitlines()[-1].split() == ["flipped.csv", "0", "ignored"]
    assert load("a.kin").pretrained_weights_[0] == pytest.approx(1, abs=0.3)
