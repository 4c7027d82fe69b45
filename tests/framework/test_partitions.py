"""Fits to folders and Dask frames, against fits to the same rows in memory."""

import warnings
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from typer.testing import CliRunner

from kinlasso import TransferClassifier, TransferRegressor, UnusualRowWarning, evaluate, load
from kinlasso._cli import app
from kinlasso.plugin import InputError

FIXED = {"lambda_pool": 0.03, "lambda_task": 0.02, "kappa": 0.7}
SET = "--strategy offset --set lambda_pool=0.03,lambda_task=0.02,kappa=0.7 --tol 1e-12"
FEATURES = ["a", "b", "c", "ward"]
pytestmark = [
    pytest.mark.filterwarnings("ignore::kinlasso._errors.DataWarning"),
    pytest.mark.usefixtures("filled_with_means"),
]


@pytest.fixture
def table(tmp_path, monkeypatch):
    """It is sorted by site and class, so that parts lack tasks, classes and levels."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(900, 3)), columns=FEATURES[:3]).round(4)
    table["site"], table["ward"] = rng.choice([2, 9, 10], 900), rng.choice(["x", "y"], 900)
    table.loc[(table.site == 10) & (table.c > 0), "ward"] = "z"
    eta = table.a - 0.5 * table.b * (table.site == 9) + 0.5 * (table.ward == "z")
    table["y"] = (eta + rng.normal(size=900)).round(4)
    table["sick"] = np.where(rng.random(900) < expit(eta), "yes", "no")
    table["count"], table["w"] = rng.poisson(np.exp(eta)), rng.uniform(0.5, 3, 900).round(2)
    table = table.sort_values(["site", "sick"], ignore_index=True)
    table.loc[:130, "b"] = table.loc[500:505, "ward"] = table.loc[7, "y"] = None
    return table


def write(table, folder, parts, suffix):
    Path(folder).mkdir()
    for k, rows in enumerate(np.array_split(np.arange(len(table)), parts)):
        part = table.iloc[rows, :: -1 if k else 1].reset_index(drop=True)
        (part.to_csv if suffix == "csv" else part.to_parquet)(f"{folder}/{k}.{suffix}", index=False)


def run(command, code=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def fit(folder, y="y", options=""):
    dropped = ",".join({"y", "sick", "count", "w"} - {y, *options.split()})
    run(f"fit {folder} --y {y} --task site --drop {dropped} {options} -o model.kin")
    return load("model.kin")


def assert_same(found, expected, table, atol=1e-6):
    predictors = (one._predictors(table[FEATURES], table.site, None)[0] for one in (found, expected))
    assert_allclose(*predictors, atol=atol)
    assert list(found.tasks_) == [2, 9, 10]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folder_gives_the_fit_of_its_rows(table, suffix):
    write(table, "parts", 9, suffix)
    write(table[:0], "parts/empty", 1, suffix)
    Path("parts/_SUCCESS").touch()
    found = fit("parts", options=f"{SET} --weight w")
    expected = TransferRegressor("offset", params=FIXED, tol=1e-12).fit(
        table[FEATURES], table.y, table.site, table.w
    )
    assert_same(found, expected, table)
    for fact in "filled", "left_out_rows":
        assert getattr(found._model.training, fact) == getattr(expected._model.training, fact)
    with pytest.warns(UnusualRowWarning, match="training range of -4 to 4"):
        found.predict(table[:1].assign(a=500))


@pytest.mark.full
@pytest.mark.parametrize("y", ["y", "sick"])
def test_a_tuned_fit_does_not_depend_on_the_partitions(table, y, monkeypatch):
    write(table, "one", 1, "parquet")
    write(table.sample(frac=1, random_state=0), "shuffled", 7, "csv")
    pl.from_pandas(table).write_parquet("hive", partition_by=["site", "ward"])
    for path in Path("hive").rglob("*.parquet"):
        pl.read_parquet(path).drop("site", "ward").write_parquet(path)
    expected = fit("one", y)
    monkeypatch.setattr("kinlasso._input.tables.text.BATCH_CELLS", 500)
    for folder in "shuffled", "hive":
        assert_same(fit(folder, y), expected, table, 1e-5)
    frame = dd.from_pandas(table, npartitions=11)
    kind = TransferRegressor if y == "y" else TransferClassifier
    assert_same(kind().fit(frame[FEATURES], frame[y], frame.site), expected, table, 1e-5)
    assert_same(
        kind(task_column="site").fit(frame[[*FEATURES, "site", y]], y).set_params(task_column=None),
        expected,
        table,
        1e-5,
    )


@pytest.mark.parametrize(("y", "family"), [("sick", "logistic"), ("count", "poisson")])
def test_passes_reach_the_fit_of_other_families(table, y, family):
    write(table, "parts", 6, "parquet")
    found = fit("parts", y, f"--strategy separate --set lambda_task=0.02 --family {family}")
    model = (
        TransferClassifier("separate")
        if family == "logistic"
        else TransferRegressor("separate", family=family)
    )
    model.set_params(params={"lambda_task": 0.02}).fit(table[FEATURES], table[y], table.site)
    assert found._model.link.name == family
    assert_same(found, model, table, 0.01)


def test_dask_series_are_paired_by_position(table):
    write(table, "parts", 6, "parquet")
    X, y = dd.read_parquet("parts", columns=["a"]), dd.read_parquet("parts", columns=["y"]).y
    model = TransferRegressor("pooled", params={"lambda_pool": 0})
    assert model.fit(X, y).coef_[0] == pytest.approx(np.polyfit(table.a.drop(7), table.y.drop(7), 1)[0])
    with pytest.raises(InputError, match="X and y have different rows"):
        model.fit(X, y.dropna())


def test_codes_that_a_hole_has_turned_into_floats(table):
    Path("parts").mkdir()
    table["ward"], table["patient_id"] = table.ward.map({"x": 1, "y": 2, "z": 3}), np.arange(900)
    table[:400].astype({"ward": int}).to_csv("parts/0.csv", index=False)
    table[400:].to_csv("parts/1.csv", index=False)
    warnings.simplefilter("always")
    said = run("fit parts --y y --task site --text ward --drop sick,count,w -o model.kin").stderr
    assert "is an identifier" in said
    assert [name for name in load("model.kin").coef_names_ if "ward" in name] == [
        "ward=1",
        "ward=2",
        "ward=3",
    ]
    assert "not seen" not in run("predict model.kin parts/1.csv").stderr
    Path("parts/_delta_log").mkdir()
    assert "Delta" in run("fit parts --y y -o model.kin", 2).stderr


def test_no_fold_splits_a_group():
    """Each patient's rows are near copies, so folds that split them reward fitting the noise."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.normal(size=(40, 31)).repeat(10, axis=0) + rng.normal(0, 0.01, (400, 31))
    ).add_prefix("x")
    frame = dd.from_pandas(
        table.assign(patient=np.arange(400) // 10).sample(frac=1, random_state=0), npartitions=3
    )
    honest = TransferRegressor().fit(frame, "x0", groups="patient")
    leaky = TransferRegressor().fit(frame.drop(columns="patient"), "x0")
    assert honest.cv_results_["loss"].min() > 2 * leaky.cv_results_["loss"].min()


def test_few_distinct_rows_do_not_spoil_the_folds():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 2, (4000, 2)), columns=["a", "b"])
    table["y"] = 1 * (rng.random(4000) < 0.3 + 0.2 * table.a)
    assert TransferRegressor().fit(dd.from_pandas(table, npartitions=2), "y").coef_[0, 0] == pytest.approx(
        0.2, abs=0.04
    )


def test_what_a_folder_cannot_be(table):
    write(table, "parts", 2, "csv")
    Path("none").mkdir()
    for options, message in [
        ("none --y y", "holds no Parquet or CSV file"),
        ("parts --y y --event sick", "Cox's risk sets span the files"),
        ("parts --y y --y count", "takes one --y"),
        ("parts --y ward", "two classes, but y has x, y, z"),
        ("parts --y y --family poisson", "0.csv: Counts cannot be negative"),
        ("parts/0.csv --y y --scheduler somewhere", "--scheduler is for a folder"),
        ("parts/0.csv parts/1.csv --y y", "give --task-from file"),
        ("parts", "Missing option '--y'"),
    ]:
        assert message in run(f"fit {options} -o model.kin", 2).stderr
    table.assign(a="high").to_csv("parts/2.csv", index=False)
    assert "'a' holds numbers in" in run("fit parts --y y -o model.kin", 2).stderr
    table.drop(columns="y").to_csv("parts/2.csv", index=False)
    assert "2.csv has no column 'y'" in run("fit parts --y y -o model.kin", 2).stderr
    with pytest.raises(InputError, match="y must be a Dask series or a column's name"):
        TransferRegressor().fit(dd.from_pandas(table[FEATURES], npartitions=2), table.y)


def test_a_dask_array_beside_a_dask_frame_is_refused(table):
    frame = dd.from_pandas(table, npartitions=2)
    with pytest.raises(InputError, match="y must be a Dask series or a column's name"):
        TransferRegressor().fit(frame[FEATURES], frame.y.values)


def test_dask_arrays_and_series_beside_other_rows_are_gathered(table):
    table, model = table.dropna(), TransferRegressor("offset", params=FIXED)
    X, frame = table[["a", "b"]], dd.from_pandas(table, npartitions=3)
    expected = model.fit(X, table.y, table.site).coef_
    assert_allclose(model.fit(X, frame.y, frame.site).coef_, expected)
    assert_allclose(model.fit(da.from_array(X.to_numpy(), 99), frame.y.values, table.site).coef_, expected)


def test_rows_that_come_in_a_new_order_each_time_keep_their_outcomes(table):
    table, seeds = table.dropna(), iter(range(1000))
    model = TransferRegressor("offset", params=FIXED).fit(table[FEATURES], table.y, table.site)
    frame = dd.from_pandas(table, npartitions=3)
    assert_allclose(model.predict(frame, "site"), model.predict(table, table.site))
    assert_allclose(model.predict(frame, 9), model.predict(table, 9))
    frame = frame.map_partitions(
        lambda part: part.sample(frac=1, random_state=next(seeds), ignore_index=True)
    )
    expected = pytest.approx(model.score(table, table.y, task=table.site))
    assert model.score(frame[FEATURES], frame.y, task=frame.site) == expected
    assert model.score(frame, "y", task="site") == expected
    model.fit(table[FEATURES][::20], table.y[::20] + 1, table.site[::20])
    expected = evaluate(model, table[FEATURES], table.y, table.site).table["estimate"]
    assert_allclose(evaluate(model, frame[FEATURES], frame.y, frame.site).table["estimate"], expected)


@pytest.mark.parametrize("y", ["y", "sick"])
def test_a_model_of_a_small_folder_recognises_one_of_its_files(table, y):
    table = table.sample(frac=1, random_state=0)
    write(table[:600], "parts", 2, "csv")
    table[600:].to_csv("new.csv", index=False)
    fit("parts", y, SET)
    assert "In cross-validation" in run("evaluate model.kin parts/1.csv").stdout
    assert "In cross-validation" not in run("evaluate model.kin new.csv").stdout


def test_files_without_a_task_are_told_of_task_from(table):
    write(table, "parts", 2, "csv")
    command = f"fit parts --y y --drop sick,count,w {SET} -o model.kin"
    assert "--task-from file" in run(command).stderr
    assert "--task-from" not in run(f"{command} --task site").stderr


@pytest.mark.parametrize("y", ["y", "sick"])
def test_suspect_data_in_a_later_file_is_read_as_in_one_table(table, y):
    table["site"] = table.site.map({2: "north", 9: "south", 10: "west"})
    clean, odd = table.copy(), table.assign(record=np.arange(900), patient_id=np.arange(900) // 3)
    clean["patient_id"] = odd.patient_id
    for rows, column, value in (slice(700, 720), "a", -9999), (800, "c", 2500), (slice(850, 853), "y", -999):
        odd.loc[rows, column], clean.loc[rows, column] = value, None
    for column in "site", "ward", "sick":
        odd.loc[880:, column] = odd[column].str.upper() if column != "ward" else odd[column]
    write(odd, "odd", 3, "csv")
    write(clean, "clean", 3, "csv")
    found, expected = fit("odd", y, SET), fit("clean", y, f"{SET} --groups patient_id")
    assert found.tasks_.tolist() == ["north", "south", "west"]
    assert_allclose(
        found.predict(odd) if y == "y" else found.coef_,
        expected.predict(clean) if y == "y" else expected.coef_,
        atol=1e-6,
    )
    assert found._model.training.groups_column == "patient_id"


def test_a_slip_in_a_folders_y_is_refused(table):
    table.loc[800, "y"] = 4321
    write(table, "parts", 3, "csv")
    command = f"fit parts --y y --task site --drop sick,count,w {SET} -o model.kin"
    assert "4321 in 'y'" in run(command, 2).stderr
    run(f"{command} --as-is y")


def test_a_file_of_the_folder_is_not_overwritten(table):
    write(table, "parts", 2, "csv")
    before = Path("parts/0.csv").read_bytes()
    assert "is an input" in run("fit parts --y y --task site -o parts/0.csv", 2).stderr
    assert Path("parts/0.csv").read_bytes() == before
