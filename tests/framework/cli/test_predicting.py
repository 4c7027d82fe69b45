"""Predictions say when they cannot be trusted, and can be had by hand from what the model shows."""

import dataclasses
import io
import warnings

import numpy as np
import polars as pl
import pytest
from scipy import sparse, special
from typer.testing import CliRunner

from kinlasso import TransferRegressor, UnusualRowWarning, compare, load, plots
from kinlasso._cli import app
from kinlasso._input.tables import text

pytestmark = pytest.mark.filterwarnings("ignore:Filled")


def run(command, code=0):
    with warnings.catch_warnings(action="always"):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def patients(site, n, seed):
    rng = np.random.default_rng(seed)
    age, lab, gene = rng.integers(30, 81, n), rng.normal(5, 1, n), rng.integers(0, 2, n) * (site != "Hungary")
    smoking = rng.choice(["current", "former", "never"], n)
    risk = (age - 55) / 15 + lab - 5 + 3 * gene + 1.5 * (smoking == "current") - 1.5
    lab = np.full(n, np.nan) if site == "Switzerland" else lab
    columns = {"site": site, "age": age, "lab": lab, "gene": gene, "smoking": smoking}
    return pl.DataFrame(columns | {"ill": 1 * (rng.logistic(size=n) < risk)}, nan_to_null=True)


DATA = pl.concat(patients(site, 150, k) for k, site in enumerate(["Cleveland", "Hungary", "Switzerland"]))
NEW = patients("Cleveland", 40, 5).drop("ill")


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predicting")
    DATA.write_csv(folder / "data.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return folder, run("fit data.csv --y ill --task site --strategy pooled --cv 2 -o model.kin").stdout


@pytest.fixture
def model(fitted, monkeypatch):
    monkeypatch.chdir(fitted[0])
    return load("model.kin")


def changed(frame, rows, **cells):
    return frame.with_columns(frame[name].clone().scatter(rows, value) for name, value in cells.items())


def test_a_value_far_out_is_named_with_its_row_and_range(model, monkeypatch):
    odd = changed(NEW, [17, 33], age=630)
    message = "'age' is 630, far outside its training range of 30 to 80. The same goes for 1 more row."
    with pytest.warns(UnusualRowWarning, match=rf"row 17 \(counting from 0\), {message}"):
        model.predict(odd)
    with warnings.catch_warnings(action="error", category=UnusualRowWarning):
        model.predict(changed(NEW, 0, age=104))

    odd.write_csv("odd.csv")
    monkeypatch.setattr(text, "BATCH_CELLS", 50)
    result = run("predict model.kin odd.csv")
    assert result.stderr == f"Warning: In odd.csv, line 19, {message}\n"
    assert len(result.stdout.splitlines()) == 41
    assert "Error: In odd.csv, line 19, 'age' is 630" in run("predict model.kin odd.csv --strict", 2).stderr


def test_a_mostly_empty_row_is_named_unless_its_task_never_had_those_columns(model):
    with pytest.warns(UnusualRowWarning, match="row 3 .* in 3 of 4 columns .*: 'age', 'lab', 'smoking'"):
        model.predict(changed(NEW, 3, age=None, lab=None, smoking=None))
    with warnings.catch_warnings(action="error", category=UnusualRowWarning):
        model.predict(changed(NEW, 3, age=None, lab=None))
    with pytest.warns(UnusualRowWarning, match="in 2 of 3 columns"):
        model.predict(changed(NEW, 3, age=None, lab=None, smoking=None), "Switzerland")
    changed(NEW, 3, age=None, lab=None, gene=None).write_csv("empty.csv")
    assert "line 5, the cells are mostly empty" in run("predict model.kin empty.csv --strict", 2).stderr


@pytest.mark.parametrize("kept", ["nothing", "the means"])
def test_a_model_without_ranges_checks_values_by_their_deviation(model, kept):
    facts, unknown = model._model.training, np.full(6, np.nan)
    left = dataclasses.replace(facts, low=unknown, high=unknown) if kept == "the means" else None
    model._model = dataclasses.replace(model._model, parts=model.parts_.without(type(facts)).adding(left))
    model.save("old.kin")
    changed(NEW, 0, age=630).write_csv("odd.csv")
    assert "'age' is 630, far " in run("predict old.kin odd.csv --strict", 2).stderr
    changed(NEW, 0, age=104).write_csv("old.csv")
    assert not run("predict old.kin old.csv --strict").stderr
    assert np.isnan(model.coef_table()["low"]).all()
    assert "Geneva" in model.recalibrate(NEW, [0, 1] * 20, "Geneva").tasks_


def test_every_output_describes_the_event_that_was_named(model):
    run("fit data.csv --y ill --task site --strategy pooled --cv 2 --event-value 0 -o well.kin")
    assert sum(load("well.kin")._model.events) == (DATA["ill"] == 0).sum()
    ill, well = (run(f"coef {name}.kin") for name in ("model", "well"))
    assert "log odds of 1." in ill.stderr
    assert "log odds of 0." in well.stderr
    ill, well = (pl.read_csv(io.StringIO(one.stdout)) for one in (ill, well))
    assert set(well["class"]) == {0}
    assert well["coefficient"].to_list() == pytest.approx((-ill["coefficient"]).to_list())
    assert np.array_equal(load("well.kin").coef_, model.coef_)

    patients("Cleveland", 100, 7).with_columns(pl.col("age") - 30).write_csv("sicker.csv")
    assert "share of 1 is clearly higher" in run("evaluate model.kin sicker.csv").stdout.replace("\n", " ")
    assert "share of 0 is clearly lower" in run("evaluate well.kin sicker.csv").stdout.replace("\n", " ")
    assert "log odds of 0" in plots.coefficients(load("well.kin")).axes[0].get_xlabel()


def test_a_panel_is_all_that_new_rows_need(model):
    run("fit data.csv --y ill --task site --strategy pooled --cv 2 --max-features 2 -o panel.kin")
    panel = load("panel.kin")
    used = {name.partition("=")[0] for name in panel.coef_names_[panel.coef_.any(axis=0)]}
    assert len(used) == 2
    NEW.write_csv("all.csv")
    NEW.select("site", *used).write_csv("few.csv")
    assert run("predict panel.kin few.csv").stdout == run("predict panel.kin all.csv").stdout
    adapted = panel.recalibrate(NEW.select(used), [0, 1] * 20, "Geneva")
    assert np.array_equal(adapted.coef_.any(axis=0), panel.coef_.any(axis=0))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_skewed_features_and_the_librarys_own_folds_raise_no_alarm(container):
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=1200), -rng.exponential(size=1200), rng.poisson(0.05, 1200)]
    y = X.sum(axis=1) + rng.normal(0, 0.1, 1200)
    with warnings.catch_warnings(action="error", category=UnusualRowWarning):
        model = TransferRegressor("separate", cv=2).fit(container(X[:200]), y[:200])
        model.predict(container(X[200:]))
        X[7, 1] = -900
        compare(container(X[:40]), y[:40], strategies=["separate"], cv=2)
        with pytest.raises(UnusualRowWarning, match=r"row 7 .* 'x1' is -900"):
            model.predict(container(X))


def test_the_pooled_model_comes_with_the_nearest_label(model):
    message = "'Switzerlnd' was not seen at fit, and gets the pooled model. The nearest is 'Switzerland'."
    with pytest.warns(UserWarning, match=message):
        model.set_params(unknown_task="pooled").predict(NEW, "Switzerlnd")
    changed(NEW, 0, site="Switzerlnd").write_csv("typo.csv")
    assert message in run("predict model.kin typo.csv --unknown-task pooled").stderr


def test_a_patient_is_scored_by_hand(model):
    table = pl.read_csv(io.StringIO(run("coef model.kin --details").stdout))
    own = {row["feature"]: row for row in table.filter(task="Cleveland").iter_rows(named=True)}
    b = {name: row["coefficient"] for name, row in own.items()}
    assert own["lab"]["fill"] is None
    assert own["smoking=never"]["reference"] == "smoking=current"
    assert b["smoking=current"] + own["smoking=never"]["contrast"] == pytest.approx(b["smoking=never"])
    fills = pl.read_csv(io.StringIO(run("coef model.kin --fills").stdout)).filter(task="Cleveland")

    def risk(known):
        row = dict.fromkeys(["smoking=current", "smoking=former", "smoking=never"], 0)
        row = (row if "smoking=never" in known else {}) | {"(intercept)": 1, "age": 63, "gene": 1} | known
        for name in b.keys() - row.keys():
            row[name] = sum(a * row[feature] for *_, feature, a in fills.filter(empty=name).rows())
        return special.expit(sum(b[name] * row[name] for name in b))

    two = pl.DataFrame({"age": 63, "lab": [np.nan, 6], "gene": 1, "smoking": ["never", None]})
    np.testing.assert_allclose(
        model.predict_proba(two, "Cleveland")[:, 1], [risk({"smoking=never": 1}), risk({"lab": 6})], 1e-6
    )
    np.testing.assert_array_equal(model.coef_table()["low"], table["low"].to_numpy())
    assert pl.read_csv(io.StringIO(run("coef model.kin").stdout)).equals(table[:, :3])


def test_what_a_task_did_not_vary_is_marked(model, fitted):
    lines = fitted[1].splitlines()
    assert ["gene" in line for line in lines if line.startswith(("Cleveland", "Hungary"))] == [True, False]
    assert lines[-2:] == ["  constant in Hungary: gene", "  unmeasured in Switzerland: lab"]
    table = pl.DataFrame({name: column.tolist() for name, column in model.coef_table().items()})
    marked = table.filter(pl.col("note") != "").select("task", "feature", "note").rows()
    assert marked == [("Hungary", "gene", "constant"), ("Switzerland", "lab", "unmeasured")]
    left, right = plots.coefficients(model).axes[:2]
    names = [label.get_text() for label in left.get_yticklabels()]
    cells = [line.get_xydata().tolist() for line in right.lines]
    assert cells == [[[1, names.index("gene")]], [[2, names.index("lab")]]]


def test_the_command_recalibrates_as_python_does_and_keeps_the_old_file(model):
    first = patients("Geneva", 40, 6)
    first.write_csv("first.csv")
    expected = model.recalibrate(first, first["ill"])
    shift = expected.recalibration_["Geneva"].shift[0]
    printed = run("recalibrate model.kin first.csv -o geneva.kin").stdout.splitlines()[1]
    assert printed.split() == ["Geneva", "the", "pooled", "model", "40", f"{shift:+.3g}", "1"]
    predicted = pl.read_csv(io.StringIO(run("predict geneva.kin first.csv --strict").stdout))
    np.testing.assert_allclose(predicted["probability_1"], expected.predict_proba(first)[:, 1])
    assert predicted["probability_1"].sum() == pytest.approx(first["ill"].sum(), abs=1e-4)
    assert "would be overwritten" in run("recalibrate model.kin first.csv -o model.kin", 2).stderr


def test_the_report_refuses_training_rows_that_lack_the_columns_not_chosen(model):
    table = DATA.with_columns(pl.col("lab").fill_null(pl.col("age") / 10) + pl.int_range(len(DATA)) / 1e3)
    table.write_csv("full.csv")
    run("fit full.csv --y ill --task site --strategy pooled --cv 2 --penalty-weights smoking=inf -o lean.kin")
    table.drop("smoking").write_csv("lean.csv")
    assert "among more columns: 'smoking'" in run("report lean.kin --data lean.csv -o r.html", 2).stderr
