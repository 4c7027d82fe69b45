import io
import os
import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file
from typer.main import get_command
from typer.testing import CliRunner

from kinlasso import TransferRegressor, compare, load
from kinlasso._cli import app
from kinlasso._cli.overview import overview
from kinlasso.plugin import Transfers

SITES = ["007", "=1+1", "NA"]
FIT = "fit data.csv --y y --task site --strategy separate -o new.kin"


def run(command, code=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def output(command):
    return pd.read_csv(io.StringIO(run(command).stdout), keep_default_na=False)


def save(frame, name="data.csv"):
    frame.to_csv(name, index=False)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(90, 3)), columns=["a", "b", "c"])
    frame["sex"], frame["site"] = rng.choice(["f", "m"], 90), SITES * 30
    frame["y"] = 2 * frame.a - frame.b + (frame.sex == "m") + 0.3 * rng.normal(size=90)
    save(frame)
    return frame


def features(frame):
    return frame[["a", "b", "c", "sex"]]


def test_fit_predict_and_coef_agree_with_python(data):
    fitted = run(FIT)
    assert "Family: gaussian" in fitted.stderr
    assert "3 tasks, 90 rows, 5 features" in fitted.stdout
    assert all(f"\n{site} " in fitted.stdout for site in SITES)
    expected = TransferRegressor("separate").fit(features(data), data.y, data.site)

    save(data.iloc[:, ::-1].rename(columns=str.upper).assign(extra="x"), "new.csv")
    told = output("predict new.kin new.csv --keep site")
    assert_allclose(told.prediction, expected.predict(features(data), data.site), atol=1e-6)
    assert told.SITE[:3].tolist() == ["007", "'=1+1", "NA"]

    coef = output("coef new.kin")
    assert coef.task.unique().tolist() == ["007", "'=1+1", "NA"]
    assert coef.feature[:6].tolist() == ["(intercept)", "a", "b", "c", "sex=f", "sex=m"]
    saved = load("new.kin")
    assert_allclose(coef.coefficient, np.c_[saved.intercept_, saved.coef_].ravel())


def test_terms_are_fitted_and_predicted_as_in_python(data):
    save(data := data.assign(y=data.y + 2 * data.b**2, c=(data.c > 0) + (data.c > 1) * 1))
    run(f"{FIT} --terms B=curve,c=levels")
    expected = TransferRegressor("separate", terms={"b": "curve", "c": "levels"})
    expected.fit(features(data), data.y, data.site)
    listed = output("coef new.kin").feature
    assert "c=2" in set(listed)
    assert listed.str.startswith("b (curve at").any()
    told = output("predict new.kin data.csv").prediction
    assert_allclose(told, expected.predict(features(data), data.site), atol=1e-6)


def test_tables_align_wide_letters_and_show_markup_as_text(data):
    save(data.assign(site=["東京", "[red]x[/]", ":smile:"] * 30))
    assert [line[: line.index("30")] for line in run(FIT).stdout.splitlines() if " 30 " in line] == [
        ":smile:      ",
        "[red]x[/]    ",
        "東京         ",
    ]


def test_compare_prints_what_python_does(data):
    expected = compare(features(data), data.y, data.site, ["separate", "pooled"], cv=2)
    printed = run("compare data.csv --y y --task site --strategy separate,pooled --cv 2").stdout
    assert printed == f"{expected}\n"


def test_holes_are_counted_and_filled_the_same_way_in_every_batch(data, monkeypatch):
    data.loc[[0, 50], "a"] = data.loc[1, "y"] = data.loc[2, "site"] = None
    save(data.assign(id=[f"p{i}" for i in range(90)]))
    said = run(FIT).stderr
    for message in ("1 row with an empty y", "1 row with an empty task", "2 in 'a'", "Left out column 'id'"):
        assert said.count(message) == 1
    monkeypatch.setattr("kinlasso._input.tables.text.BATCH_CELLS", 100)
    result = run("predict new.kin data.csv --unknown-task pooled")
    assert result.stderr.splitlines() == [
        "Warning: Rows with an empty task get the pooled model.",
        "Warning: Filled 2 empty cells: 2 in 'a'.",
    ]
    with pytest.warns(UserWarning, match="Filled|empty task"):
        expected = load("new.kin").set_params(unknown_task="pooled").predict(features(data), data.site)
    assert_allclose(pd.read_csv(io.StringIO(result.stdout)).prediction, expected)


def test_options_reach_the_estimator(data):
    save(data.assign(w=2, o=0.5, day=np.arange(90) // 3, ward=np.arange(90) % 2))
    save(pd.DataFrame({"feature": ["A", "b"], "group": "g"}), "groups.csv")
    run(
        f"{FIT} --strategy joint --set kappa=0.5,delta=inf --weight w --offset o --groups day --text ward"
        " --drop c,sex --feature-groups groups.csv --penalty-weights a=0 --penalty-weights b=inf"
        " --target 007 --sources NA --cv 3 --seed 4 --one-se"
    )
    model = load("new.kin")
    assert model.coef_names_.tolist() == ["a", "b", "ward=0", "ward=1"]
    assert (model.tasks_.tolist(), model.sources_, model.coef_[0, 1]) == (["007"], ["NA"], 0)
    assert (model.params_["kappa"], model.params_["delta"]) == (0.5, np.inf)
    assert (model.feature_groups, model.cv, model.random_state, model.one_se) == (
        {"g": ["a", "b"]},
        3,
        4,
        True,
    )
    assert "no column 'o' for the offset" in run("predict new.kin groups.csv --task group", 2).stderr


def test_every_argument_of_the_estimator_has_a_flag(data):
    run(f"{FIT} --max-features 3 --force SEX,a --force c --scale-tasks --no-intercept --no-standardize")
    model = load("new.kin")
    assert (model.max_features, model.forced) == (3, ["sex", "a", "c"])
    assert (model.scale_tasks, model.fit_intercept, model.standardize) == (True, False, False)
    assert (model.coef_[:, :3] != 0).tolist() == [[True, False, True]] * 3
    run(f"{FIT} --max-features all --no-scale-tasks")
    assert (load("new.kin").max_features, load("new.kin").scale_tasks) == ("all", False)

    renamed = {"params": "set", "task_column": "task", "forced": "force", "n_jobs": "jobs", "bounds": "lower"}
    renamed |= {"random_state": "seed", "fit_intercept": "no_intercept", "standardize": "no_standardize"}
    flags = {flag for option in get_command(app).commands["fit"].params for flag in option.opts}
    assert {f"--{renamed.get(name, name)}".replace("_", "-") for name in model.get_params()} <= flags


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--force sx", "--force names the unknown feature 'sx'. The nearest is 'sex'."),
        ("--max-features 2.5", "--max-features must be a positive whole number or 'all', not '2.5'"),
        ("--max-features 1 --force a,sex", "--max-features is 1, but 2 columns are forced"),
        ("--family logistic --scale-tasks", "classes cannot be rescaled"),
    ],
)
def test_a_mistake_in_an_option_is_told_by_its_flag(data, options, message):
    assert message in run(f"{FIT} {options}", 2).stderr


def test_pretrained_is_a_model_or_its_table_of_coefficients(data, tmp_path):
    run(f"{FIT} --strategy pooled -o old.kin")
    (tmp_path / "old.csv").write_text(run("coef old.kin --pooled").stdout)
    save(data[:12])
    commands = [
        f"fit data.csv --y y --drop site --pretrained old.{kind} -o {kind}.kin" for kind in ("kin", "csv")
    ]
    for command in commands:
        run(command)
    assert_allclose(load("csv.kin").pooled_coef_, load("old.kin").pooled_coef_)
    assert_allclose(load("csv.kin").coef_, load("kin.kin").coef_)


def test_several_outcomes(data):
    save(data.assign(z=(-data.y).where(data.index > 9)))
    run("fit data.csv --y y --y z --drop site --strategy separate -o new.kin")
    told = output("predict new.kin data.csv")
    assert told.columns.tolist() == ["prediction_y", "prediction_z"]
    assert_allclose(told, load("new.kin").predict(features(data)))


@pytest.mark.parametrize(
    "classes", [[0, 1], ["-", "+"], pytest.param(["=low", "mid", "top"], marks=pytest.mark.full)], ids=str
)
def test_classes_are_announced_and_get_probabilities(data, classes):
    save(data.assign(y=pd.qcut(data.y + 4 * np.sin(data.index**2), len(classes), labels=classes)))
    assert f"because y has {len(classes)} classes" in run(FIT).stderr
    told, model = output("predict new.kin data.csv"), load("new.kin")
    assert told.columns.tolist() == ["prediction", *(f"probability_{label}" for label in sorted(classes))]
    assert_allclose(told.iloc[:, 1:], model.predict_proba(features(data), data.site))
    assert (
        told.prediction.replace("'=low", "=low").tolist() == model.predict(features(data), data.site).tolist()
    )
    assert ("class" in output("coef new.kin")) == (len(classes) > 2)


@pytest.mark.full
def test_survival(data):
    save(data.assign(y=np.exp(data.y), died=data.c < 1))
    assert "Family: cox" in run(f"{FIT} --event died").stderr
    expected = load("new.kin").predict_survival(features(data), [2.5], data.site)
    assert_allclose(output("predict new.kin data.csv --time 2.5")[["survival_2.5"]], expected)


def test_sparse_files(data):
    X, task = scipy.sparse.csr_matrix(data[["a", "b", "c"]].clip(0)), np.arange(90) % 3
    scipy.sparse.save_npz("X.npz", X)
    dump_svmlight_file(X, data.y, "X.svm", query_id=task)
    save(data.assign(site=task))
    expected = TransferRegressor("separate").fit(X, data.y, task).predict(X, task)
    for source, columns in [
        ("X.npz --rows data.csv", "--y y --task site"),
        ("X.svm", "--y label --task qid"),
    ]:
        run(f"fit {source} {columns} --strategy separate -o new.kin")
        assert_allclose(output(f"predict new.kin {source}").prediction, expected, atol=1e-6)
    save(data[:5])
    assert (
        "has 5 rows, but the sparse matrix has 90"
        in run("predict new.kin X.npz --rows data.csv --task site", 2).stderr
    )


def test_a_model_fitted_to_an_array_takes_a_tables_columns_in_order(data):
    X = data[["a", "b"]].to_numpy()
    model = TransferRegressor("separate").fit(X, data.y, np.arange(90) % 2)
    model.save("new.kin")
    data.assign(task=np.arange(90) % 2 * 1.0)[["a", "task", "b"]].to_csv("data.csv", index=False)
    assert_allclose(output("predict new.kin data.csv").prediction, model.predict(X, np.arange(90) % 2))


def test_the_overview_of_many_tasks_is_short_and_lists_the_largest_flows(data):
    save(data.assign(site=np.minimum(np.arange(90) // 2, 39)))
    run(FIT)
    flow = np.array([[[0, 0.5], [2, 0]]])
    links = Transfers(("genes",), ("u", "v\x1b"), flow / 10, flow)
    lines = overview(load("new.kin")._model.with_parts(links)).splitlines()
    assert len(lines) < 40
    assert "... 20 tasks of sizes in between" in lines
    assert [line.split() for line in lines[-2:]] == [
        [r"v\x1b", "u", "genes", "0.2", "2"],
        ["u", r"v\x1b", "genes", "0.05", "0.5"],
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv --y y -o m.kin", "absent.csv: No such file"),
        ("fit data.csv --y yy -o m.kin", "no column 'yy' for --y. The nearest is 'y'"),
        (f"{FIT} -o absent/m.kin", "no folder absent"),
        (f"{FIT} -o data.csv", "would be overwritten"),
        (f"{FIT} --strategy seperate", "nearest is 'separate'"),
        (f"{FIT} --terms b", "--terms takes COLUMN=TERM"),
        (f"{FIT} --terms bb=curve", "--terms names the unknown column 'bb'"),
        (f"{FIT} --terms b=curves", "nearest is 'curve'"),
        (f"{FIT} --set kappa", "--set takes NAME=NUMBER"),
        (f"{FIT} --family cox", "needs --event"),
        (f"{FIT} --weight y", "both --y and --weight"),
        (f"{FIT} --y a", "does not go with --task"),
        (f"{FIT} --target 07", "nearest is '007'"),
        ("predict data.csv data.csv", "not a kinlasso model"),
    ],
)
def test_a_mistake_gets_one_message(data, command, message):
    result = run(command, 2)
    assert message in result.stderr.splitlines()[-1]
    assert (result.stdout, result.stderr.count("Error: ")) == ("", 1)


def test_an_unknown_task_names_the_flag(data):
    run(FIT)
    save(data.assign(site="0007"))
    assert "nearest is '007'. With --unknown-task pooled" in run("predict new.kin data.csv", 2).stderr


@pytest.mark.full
def test_a_closed_pipe_ends_the_command_quietly(data):
    run(FIT)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "kinlasso", "coef", "new.kin"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


def test_a_command_says_once_that_it_compiles_and_only_if_it_does(data, monkeypatch):
    run(FIT)
    assert "Compiling" not in run(FIT).stderr
    fit = TransferRegressor.fit

    def compile_and_fit(self, **arguments):
        for _ in range(2):
            numba.njit(lambda: 0)()
        return fit(self, **arguments)

    monkeypatch.setattr(TransferRegressor, "fit", compile_and_fit)
    assert run(FIT).stderr.count("Compiling") == 1


@pytest.mark.full
def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "kinlasso", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "optuna", "polars", "sklearn"}
