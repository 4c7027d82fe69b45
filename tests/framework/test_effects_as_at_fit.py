"""`effects` takes the weights, the groups, the event and the reading of a table from its model."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from typer.testing import CliRunner

from kinlasso import TransferClassifier, TransferRegressor, effects, load, plots
from kinlasso._cli import app
from kinlasso._errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::kinlasso._errors.DataWarning")
FEATURES = ["x", "noise", "stage"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def regressor(**settings):
    return TransferRegressor("pooled", cv=2, **settings)


def survey(rows=400):
    """The effect of x is larger in the rows that stand for more people."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "noise"])
    data["stage"], data["people"] = rng.choice(["low", "mid", "high"], rows), rng.integers(1000, 40000, rows)
    return data.assign(y=data.x * data.people / 20000 + rng.normal(size=rows))


def kinlasso(command):
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code == 0, result.output
    return result.stdout


def written(options=""):
    return pd.read_csv(io.StringIO(kinlasso(f"effects model.kin data.csv --cv 2 --csv {options}")))


def test_a_saved_models_whole_weights_are_sampling_weights_from_its_column():
    (data := survey()[["x", "noise", "people", "y"]]).to_csv("data.csv", index=False)
    kinlasso("fit data.csv --y y --weight people --strategy pooled --cv 2 -o model.kin")
    expected = smf.wls("y ~ x + noise", data, weights=data.people).fit(cov_type="HC1")
    for table in written(), effects(load("model.kin"), data, data.y, cv=2).by_feature:
        assert_allclose(table["estimate"], expected.params[1:])
        assert_allclose(table["standard_error"], expected.bse[1:], rtol=0.08)
    counted = smf.glm("y ~ x + noise", data, freq_weights=data.people.to_numpy()).fit(cov_type="HC0")
    assert_allclose(written("--weight-kind counts").standard_error, counted.bse[1:], rtol=0.01)
    with pytest.raises(InputError, match="weight"):
        effects(load("model.kin"), data[["x", "noise"]], data.y)


def test_only_a_model_that_was_told_so_counts_its_weights():
    data = survey()
    X, y, weight = data[["x", "noise"]].to_numpy(), data.y.to_numpy(), data.people.to_numpy()

    def error(kind, **arguments):
        model = regressor(weight_kind=kind).fit(X, y, sample_weight=weight)
        return effects(model, X, y, sample_weight=weight, cv=2, **arguments).by_feature["standard_error"][0]

    assert error(None) == error("counts", weight_kind="sampling") > 100 * error("counts")
    with pytest.raises(InputError, match="must be whole numbers"):
        effects(regressor(), X, y, sample_weight=weight / 7, weight_kind="counts")


@pytest.mark.parametrize("visits", [False, True])
def test_repeated_noise_has_no_effects(visits):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(80), 5 if visits else 2)
    X, y = pd.DataFrame(rng.normal(size=(80, 40))[patient]).add_prefix("x"), rng.normal(size=80)[patient]
    if visits:
        X["patient_id"], y = [f"P{k}" for k in patient], y + rng.normal(0, 0.3, len(y))
    for model in regressor(), regressor().fit(X, y):
        table = effects(model, X, y, cv=2).by_feature
        assert len(table["feature"]) == 40
        assert table["q"].min() > 0.1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_that_the_model_lacks_or_left_out_change_nothing(frame):
    data = survey().assign(barcode=[f"B{k}" for k in range(400)])

    def table(*names):
        return frame({name: data[name].tolist() for name in names})

    expected = str(effects(regressor(), table(*FEATURES), data.y, cv=2))
    without, with_it = (regressor().fit(table(*more, *FEATURES), data.y) for more in ([], ["barcode"]))
    with pytest.warns(DataWarning, match="does not have: 'barcode'"):
        assert str(effects(without, table("barcode", *FEATURES), data.y, cv=2)) == expected
    for more in [], ["barcode"]:
        assert str(effects(with_it, table(*FEATURES, *more), data.y, cv=2)) == expected


def test_codes_are_emptied_unless_the_model_took_them_as_they_are():
    data = survey().assign(site=["a", "b"] * 200)
    X, coded = data[["site", "x", "noise"]], data.index % 20 == 0

    def estimate(x, **settings):
        model = regressor(task_column="site", **settings).fit(X.assign(x=x), data.y)
        return effects(model, X.assign(x=x), data.y, cv=2).by_task["estimate"][0]

    assert estimate(X.x.mask(coded, -9999)) == pytest.approx(estimate(X.x.mask(coded)))
    assert abs(estimate(X.x.mask(coded, -9999), as_is=["x", "site"])) < 0.001


def test_a_declared_order_sets_the_reference_even_if_a_later_table_lacks_it():
    data = survey()
    ordered = data[FEATURES].astype({"stage": pd.CategoricalDtype(["low", "mid", "high"], ordered=True)})
    expected = smf.ols("y ~ x + noise + stage", ordered.assign(y=data.y)).fit().params
    for model, X in (regressor(), ordered), (regressor().fit(ordered, data.y), data[FEATURES]):
        table = effects(model, X, data.y, cv=2).by_feature
        assert list(table["feature"][2:]) == ["stage=low", "stage=mid", "stage=high"]
        assert_allclose(table["estimate"][2:], [np.nan, *expected[1:3]])


def test_the_odds_are_those_of_the_models_event():
    data = survey()[["x", "noise"]]
    ill = np.random.default_rng(1).random(400) < expit(data.x)
    expected = smf.logit("y ~ x + noise", data.assign(y=ill * 1)).fit(disp=False).params[1:]
    labels = np.where(ill, "died", "survived")
    declared = pd.Series(pd.Categorical(labels, ["survived", "died"], ordered=True))
    for y, settings in (declared, {}), (labels, {"event_value": "died"}):
        model = TransferClassifier("pooled", cv=2, **settings).fit(data, y)
        found = effects(model, data, labels, cv=2)
        assert model.coef_[0, 0] < 0
        for table in found.by_task, found.by_feature:
            assert_allclose(table["estimate"], expected, rtol=1e-5)
            assert set(table["event"]) == {"died"}
        assert "those of the outcome 'died'" in str(found)
        assert "of the outcome died" in plots.forest(found).axes[0].get_xlabel()

    data.assign(y=np.where(ill, "case", "control")).to_csv("data.csv", index=False)
    kinlasso("fit data.csv --y y --strategy pooled --cv 2 -o model.kin")
    for options, event, sign in ("", "case", 1), ("--event-value control", "control", -1):
        table = written(options)
        assert_allclose(table.estimate, sign * expected, rtol=1e-5)
        assert set(table.event) == {event}
