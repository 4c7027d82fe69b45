"""Analyses of a fitted model read a table as the fit did, and say where the table falls short."""

import html
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from kinlasso import TransferRegressor, effects, evaluate, load
from kinlasso._cli import app
from kinlasso._errors import DataWarning, InputError, UnusualRowWarning

pytestmark = pytest.mark.filterwarnings("ignore::kinlasso._errors.DataWarning")
FEATURES = ["age", "dose", "smoking"]


def table(seed=0, rows=240):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.normal(60, 9, rows).round(), "dose": rng.integers(1, 4, rows)})
    data["smoking"] = rng.choice(["current", "former", "never"], rows)
    data["y"] = 0.1 * data.age + 2 * (data.dose == 2) - 2 * (data.smoking == "never") + rng.normal(size=rows)
    return data.assign(site=np.repeat(["a", "b"], rows // 2), patient=np.arange(rows) // 2)


def fit(data, **arguments):
    return TransferRegressor("pooled", cv=2).fit(data[FEATURES], data.y, **arguments)


def run(command, code=0):
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("forgotten", ["task", "offset"])
def test_effects_refuse_to_go_without_what_the_model_had(forgotten):
    data = table()
    given = {"task": data.site, "offset": data.age / 10}
    with pytest.raises(InputError, match=f"Pass {forgotten}="):
        effects(fit(data, **given), data[FEATURES], data.y, **given | {forgotten: None})


def test_a_saved_model_remembers_that_it_had_groups():
    (data := table()).to_csv("data.csv", index=False)
    fit(data, groups=data.patient).save("model.kin")
    with pytest.raises(InputError, match=r"fitted with groups.*groups=False"):
        effects(load("model.kin"), data[FEATURES], data.y, cv=2)
    assert "fitted with groups" in run("report model.kin --data data.csv --y y -o page.html", 2).stderr


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_effects_in_python_read_a_table_as_the_command_line_did(read):
    data = table()
    data.assign(age=data.age.mask(data.index % 9 == 0, -99)).to_csv("data.csv", index=False)
    run("fit data.csv --y y --task site --groups patient --na -99 --text dose --strategy pooled -o model.kin")
    expected = pl.read_csv(run("effects model.kin data.csv --cv 2 --csv").stdout.encode())
    frame = read("data.csv")
    found = effects(load("model.kin"), frame, frame["y"], cv=2).by_feature
    assert list(found["feature"][:3]) == ["age", "dose=1", "dose=2"]
    for name in "estimate", "standard_error":
        assert_allclose(found[name], expected[name].to_numpy(), rtol=1e-4)


def test_settings_by_position_follow_the_models_columns():
    data = table()
    model = TransferRegressor("pooled", cv=2, penalty_weights=[1, np.inf]).fit(data[["age", "dose"]], data.y)
    found = effects(model, data[["dose", "age"]], data.y, cv=2).by_feature
    assert dict(zip(found["feature"], found["note"], strict=True)) == {"age": "", "dose": "excluded"}


def test_a_chosen_reference_level_agrees_with_statsmodels():
    data = table()
    found = effects(fit(data), data[FEATURES], data.y, reference={"smoking": "never"}, cv=2).by_feature
    expected = smf.ols("y ~ age + dose + C(smoking, Treatment('never'))", data).fit().params.to_numpy()
    assert list(found["feature"][2:]) == ["smoking=never", "smoking=current", "smoking=former"]
    assert_allclose(found["estimate"], [*expected[3:], np.nan, *expected[1:3]])


@pytest.mark.parametrize(
    ("choice", "message"),
    [("smoking", "COLUMN=LEVEL"), ("age=60", "not a text column"), ("smoking=no", "has no level 'no'")],
)
def test_a_reference_that_does_not_exist_is_refused(choice, message):
    (data := table()).to_csv("data.csv", index=False)
    fit(data).save("model.kin")
    assert message in run(f"effects model.kin data.csv --y y --reference {choice}", 2).stderr


def test_copies_have_no_estimate_in_a_wide_task():
    rng, task = np.random.default_rng(0), np.repeat([0, 1], 30)
    X = rng.normal(size=(60, 40))
    X[:30, 7] = 5 - 3 * X[:30, 0]
    found = effects(TransferRegressor("pooled", cv=2), X, 2 * X[:, 0] + rng.normal(size=60), task, cv=2)
    assert_array_equal(np.flatnonzero(found.by_task["note"] == "collinear"), [0, 7])


def test_effects_say_that_filled_cells_can_bias_other_columns():
    data = table()
    assert "Empty cells" not in str(effects(fit(data), data[FEATURES], data.y, cv=2))
    data.loc[::4, "age"] = np.nan
    assert "Empty cells of 'age'" in str(effects(fit(data), data[FEATURES], data.y, cv=2))


def test_a_validation_page_says_what_was_wrong_with_its_table(tmp_path):
    table().to_csv("data.csv", index=False)
    run("fit data.csv --y y --task site --groups patient --strategy pooled -o model.kin")
    new = table(1).drop(columns="patient").replace({"site": {"b": "<B>"}})
    new.loc[0, "age"], new.loc[1:3, "y"], new.loc[4:8, "smoking"] = 630, np.nan, None
    new.to_csv("new.csv", index=False)
    warnings.simplefilter("default", DataWarning)
    said = run("report model.kin --data new.csv --unknown-task pooled --groups none -o page.html").stderr
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<B>" not in page
    assert "'age' is 630" in said
    assert "values far outside the training range" in page
    for fact in "Left out 3 rows", "Filled 5 empty cells", "'<B>' was not seen":
        assert fact in said
        assert fact in html.unescape(page)
    assert "no column 'patient'" in run("evaluate model.kin new.csv", 2).stderr


@pytest.mark.parametrize("site", ["a", "ab", "c"])
def test_a_recalibrated_model_still_knows_its_training_table(site):
    (data := table()).to_csv("data.csv", index=False)
    model = fit(data, task=data.site).recalibrate(table(1)[FEATURES], table(1).y, task=site)
    with pytest.raises(InputError, match="rows that the model was fitted to"):
        evaluate(model, data[FEATURES], data.y, task=data.site)
    model.save("model.kin")
    refusal = run("report model.kin --data data.csv --y y --task site -o page.html", 2).stderr
    assert "Use it as it was before that" in refusal


def test_a_row_of_new_levels_is_as_unusual_as_an_empty_one():
    data = table().astype({"dose": "category"})
    with pytest.warns(UnusualRowWarning, match="row 1 .* or of new levels, in 2 of 3 columns"):
        fit(data).predict(pd.DataFrame({"age": 60, "dose": [2, 7], "smoking": "pipe"}))


def test_a_new_site_without_events_gets_a_lower_risk_and_a_warning():
    data = table()
    y = np.c_[np.exp(-data.y / 3), np.ones(len(data))]
    model = TransferRegressor("pooled", family="cox", cv=2).fit(data[FEATURES], y, task=data.site)
    with pytest.warns(DataWarning, match="have no event"):
        adapted = model.recalibrate(data[FEATURES][:10], y[:10] * [1, 0], task="c")
    assert -np.inf < adapted.recalibration_["c"].shift[0] < 0
