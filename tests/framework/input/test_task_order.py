"""Tasks follow their declared order or their labels' numbers, and no order changes what a fit predicts."""

import datetime
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from kinlasso import TransferRegressor, compare, effects, evaluate, load, summarize
from kinlasso._cli import app
from kinlasso._input.labels import factorise
from kinlasso._input.task_order import arrange
from kinlasso.plugin import InputError, Mechanism, Recipe, translated
from kinlasso_plugins.penalties import L1

MONTHS = ["Jan", "Feb", "Mar", "Apr"]
RELEASED = Path(__file__).parents[2] / "fixtures" / "study-1-weeks"


def rows(labels=MONTHS, seed=0):
    """The slope of x0 is the task's place in `labels`."""
    rng = np.random.default_rng(seed)
    place = rng.permutation(np.arange(163) % len(labels))
    X = pd.DataFrame(rng.normal(size=(163, 3))).add_prefix("x")
    return X, X["x0"] * place + 0.3 * rng.normal(size=163), np.array(labels, object)[place]


def offset(**settings):
    return TransferRegressor("offset", cv=3, **settings)


def assert_in_order(model, labels=MONTHS):
    assert model.tasks_.tolist() == labels
    assert_allclose(model.coef_[:, 0], range(len(labels)), atol=0.25)


@pytest.mark.parametrize(
    ("labels", "has_meaning"),
    [
        (["week 2", "week 10", "week 100"], True),
        (["day -10", "day -2", "day 0", "day +3"], True),
        (["site-2", "site-10"], True),
        (["0.25 mg", "0.5 mg", "10 mg", "1,000 mg"], True),
        (["dose 0,125", "dose 0,25", "dose 0,5"], True),
        (["5e-3", "1e-2", "0.1"], True),
        ([-1.5, "2", 10, float("inf")], True),
        (["5-17", "18-29", "100-110"], True),
        (["2019-Q4", "2020-Q1"], True),
        (["8:30", "10:15"], True),
        (["2020-9-30", "2020-10-1"], True),
        (["2020-01-31", "2020-01-31 08:30:00", "2020-02-01"], True),
        (["2020-10-25 02:30:00+02:00", "2020-10-25 02:10:00+01:00"], True),
        (["Apr", "Feb", "Jan"], False),
        ([2, 10, "other"], False),
        (["1 week", "2 days"], False),
        (["Q1 2021", "Q2 2020"], False),
        (["01.02.2020", "31.01.2020"], False),
        (["03.2020", "11.2019"], False),
        (["007", "7"], False),
    ],
    ids=str,
)
def test_numbers_within_labels_sort_as_numbers(labels, has_meaning):
    found = factorise(np.array(labels[::-1], object))[0]
    order, ordered_by = arrange(found, None)
    assert [found[k] for k in order] == labels
    assert (ordered_by is not None) == has_meaning


def test_every_way_to_declare_an_order_gives_the_same_fit(tmp_path):
    X, y, task = rows()
    groups = np.arange(len(y)) % 40
    plain = offset().fit(X, y, task, groups=groups)
    assert plain.tasks_.tolist() == sorted(MONTHS)
    for model in (
        offset().fit(X, y, pd.Categorical(task, ["Dec", *MONTHS], ordered=True), groups=groups),
        offset().fit(X, y, pl.Series(list(task), dtype=pl.Enum(MONTHS)), groups=groups),
        offset(task_order=np.array([*MONTHS, "May"])).fit(X, y, task, groups=groups),
        offset(task_column="m").fit(X.assign(m=pd.Categorical(task, MONTHS, True)), y, groups=groups),
    ):
        model.save(tmp_path / "model.kin")
        assert_in_order(load(tmp_path / "model.kin"))
        assert_allclose(model.coef_, plain.coef_[[2, 1, 3, 0]], atol=1e-6)


def test_task_order_takes_dates():
    days = [datetime.date(2020, month, 1) for month in (3, 1, 2)]
    assert_in_order(offset(task_order=days).fit(*rows(days)), list(map(str, days)))


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (["Jan", "Feb", "Mrz", "Apr"], "lacks 'Mar'. It names 'Mrz', of which there are no rows"),
        ([*MONTHS, "Jan"], "names 'Jan' more than once"),
        ([], "must name every task"),
        ("Jan", "must be a list"),
        (set(MONTHS), "must be a list"),
    ],
)
def test_a_wrong_task_order_is_refused(order, message):
    with pytest.raises(InputError, match=message):
        offset(task_order=order).fit(*rows())


@pytest.mark.full
def test_a_penalty_with_parameters_by_task_needs_the_order_spelt_out():
    weeks, centre = ["week 2", "week 10"], np.arange(2.0)[:, None, None] * [1, 0, 0]
    settings = {"penalty": translated(L1(), centre), "params": {"lambda_task": 100}, "standardize": False}
    with pytest.raises(InputError, match="Give task_order"):
        TransferRegressor("separate", **settings).fit(*rows(weeks))
    assert_in_order(TransferRegressor("separate", task_order=weeks, **settings).fit(*rows(weeks)), weeks)


def test_the_columns_of_y_never_move():
    X, y, _ = rows()
    Y = pd.DataFrame({"week 10": y, "week 2": -y})
    assert offset().fit(X, Y).tasks_.tolist() == ["week 10", "week 2"]
    with pytest.raises(InputError, match="that of y's columns"):
        offset(task_order=["week 2", "week 10"]).fit(X, Y)


def test_what_follows_a_fit_keeps_its_order():
    X, y, task = rows()
    model = offset().fit(X, y, pd.Categorical(task, MONTHS, ordered=True))
    assert list(dict.fromkeys(effects(model, X, y, task, cv=3).by_task["task"])) == MONTHS
    assert [t for t in dict.fromkeys(evaluate(model, *rows(seed=1)).table["task"]) if t in MONTHS] == MONTHS
    assert list(compare(X, y, task, "separate", cv=3, task_order=MONTHS).by_task["separate"]) == MONTHS
    assert model.recalibrate(X[:30], y[:30], task="Aug").tasks_.tolist() == [*MONTHS, "Aug"]
    weeks = offset().fit(*rows(["week 2", "week 10"])).recalibrate(X[:30], y[:30], task="week 3")
    assert weeks.tasks_.tolist() == ["week 2", "week 3", "week 10"]


def test_a_mechanism_sees_the_labels_and_the_descriptors_in_every_fold():
    seen = []

    class Watching(Mechanism):
        def apply(self, problem, known, params):
            data = problem.data
            seen.append(
                (data.for_tuning, data.labels, data.ordered, tuple(data.descriptions.argsort(0)[:, 0]))
            )
            return problem

    X, y, task = rows()
    X["warmth"] = pd.Series(task).map({"Jan": 1, "Feb": 0, "Mar": 5, "Apr": 9})
    offset(task_order=MONTHS).set_params(strategy=Recipe("", mechanisms=[Watching()])).fit(X, y, task)
    assert set(seen) == {(in_fold, tuple(MONTHS), True, (1, 0, 2, 3)) for in_fold in (False, True)}


def test_summaries_take_an_order():
    X, y, task = rows()
    summary = summarize(X, y, task=task)
    assert_in_order(offset(task_order=MONTHS).fit_summaries([summary]))


@pytest.mark.full
def test_a_dask_frame_declares_an_order():
    X, y, task = rows()
    table = X.assign(y=y, month=pd.Categorical(task, MONTHS, ordered=True))
    assert_in_order(offset().fit(pytest.importorskip("dask.dataframe").from_pandas(table, 2), "y", "month"))


@pytest.mark.parametrize("name", ["t.parquet", "enum.parquet", "t.arrow", "t.sav", "folder"])
def test_a_file_declares_an_order(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, task = rows()
    table = X.assign(y=y, month=pd.Categorical(task, MONTHS, ordered=True))
    table.to_parquet("t.parquet")
    shutil.copy("t.parquet", Path("folder").mkdir() or "folder")
    enum = pl.read_parquet("t.parquet").cast({"month": pl.String}).cast({"month": pl.Enum(MONTHS)})
    enum.write_parquet("enum.parquet")
    enum.write_ipc("t.arrow")
    coded, labels = table.assign(month=table["month"].cat.codes + 8), dict(enumerate(MONTHS, 8))
    pyreadstat.write_sav(coded, "t.sav", variable_value_labels={"month": labels})
    result = CliRunner().invoke(app, f"fit {name} --y y --task month --strategy offset -o m.kin".split())
    assert result.exit_code == 0, result.output
    assert_in_order(load("m.kin"))


@pytest.mark.full
def test_the_command_takes_an_order(tmp_path):
    X, y, task = rows()
    X.assign(y=y, month=task).to_csv(tmp_path / "t.csv", index=False)
    command = "fit t.csv --y y --task month --task-order Jan,Feb,Mar,Apr --strategy offset -o m.kin"
    subprocess.run([sys.executable, "-m", "kinlasso", *command.split()], cwd=tmp_path, check=True)
    assert_in_order(load(tmp_path / "m.kin"))


@pytest.mark.parametrize("name", ["weeks", "declared", "groups", "columns", "summaries"])
def test_a_study_of_the_release_resumes_though_its_tasks_have_moved(name, tmp_path):
    tune = runpy.run_path(str(RELEASED / "make_studies.py"))["tune"]
    assert len(tune(name, shutil.copy(RELEASED / f"{name}.journal", tmp_path), 4).study_.trials) == 4
