"""Commands on files whose columns have types and labels."""

from uuid import UUID

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from typer.testing import CliRunner

from kinlasso import load
from kinlasso._cli import app

FIT = "--y y --task site --strategy pooled --set lambda_pool=0.02 -o m.kin"


def run(command):
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    pain = rng.integers(1, 8, 120)
    y = np.clip(pain + rng.integers(-1, 2, 120), 1, 7)
    return pd.DataFrame({"site": np.repeat([1, 2], 60), "pain": pain, "y": y})


def test_a_scale_stays_numbers_in_a_later_file_with_only_its_labelled_ends(table):
    ends = {1: "none", 7: "worst"}
    labels = {"site": {1: "General", 2: "General"}, "pain": ends, "y": ends}
    later = table[table.pain.isin(ends) & table.y.isin(ends)]
    pyreadstat.write_sav(table, "first.sav", variable_value_labels=labels)
    pyreadstat.write_sav(later, "later.sav", variable_value_labels=labels)
    later.assign(site=[f"General ({code})" for code in later.site]).to_csv("later.csv", index=False)
    run(f"fit first.sav {FIT}")
    assert list(load("m.kin").tasks_) == ["General (1)", "General (2)"]
    for command in ("predict", "evaluate"):
        assert run(f"{command} m.kin later.sav") == run(f"{command} m.kin later.csv")


def test_a_uuid_is_a_group_and_no_feature(table):
    ids = [UUID(int=row // 4) for row in range(len(table))]
    month = pd.period_range("2010-01", periods=len(table), freq="M")
    table.assign(visitor=[one.bytes for one in ids], month=month).to_parquet("t.parquet")
    for groups in ("", "--groups visitor"):
        run(f"fit t.parquet {FIT} {groups}")
        assert load("m.kin").coef_names_.tolist() == ["pain"]
    kept = run("predict m.kin t.parquet --keep visitor").splitlines()[1:]
    assert [line.split(",")[0] for line in kept] == list(map(str, ids))
