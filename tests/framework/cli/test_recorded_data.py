"""The flags for data as it is recorded: codes for missing, survival, proportions and transposed tables."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from kinlasso import TransferClassifier, TransferRegressor, load
from kinlasso._cli import app

FIT = "fit data.csv --task site --strategy pooled --set lambda_pool=0.02 -o new.kin"
SETTINGS = {"strategy": "pooled", "params": {"lambda_pool": 0.02}}


def run(command, code=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def output(command):
    return pd.read_csv(io.StringIO(run(command).stdout))


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(50, 5, 80), "b": rng.normal(size=80), "site": ["n", "s"] * 40})
    return frame.assign(y=rng.exponential(np.exp(frame.b + (frame.a - 50) / 10)) + 0.01)


def fitted(frame, flags):
    frame.to_csv("data.csv", index=False)
    run(f"{FIT} {flags}")
    return load("new.kin")


def test_a_code_for_missing_is_a_hole_at_fit_and_at_predict(data):
    holes = data.assign(a=data.a.mask(data.index < 5))
    with pytest.warns(match="Filled 5"):
        expected = TransferRegressor(**SETTINGS).fit(holes[["a", "b"]], data.y, data.site)
    with pytest.warns(match="Filled 5"):
        predictions = expected.predict(holes[["a", "b"]], data.site)
    assert_allclose(fitted(holes.fillna(-9999), "--y y --na -9999").coef_, expected.coef_)
    assert_allclose(output("predict new.kin data.csv").prediction, predictions)
    assert_allclose(fitted(holes.fillna(-9999), "--y y").coef_, expected.coef_)


@pytest.mark.parametrize(
    ("censored", "event", "value"),
    [
        (1, 2, "2"),
        (1.0, 2.0, "2"),
        ("0:LIVING", "1:DECEASED", "1:DECEASED"),
        ("Alive", "Dead", "dead"),
        (1, 0, "0"),
    ],
)
def test_the_event_value(data, censored, event, value):
    died = np.arange(80) % 3 > 0
    expected = TransferRegressor(family="cox", **SETTINGS).fit(
        data[["a", "b"]], np.c_[data.y, died], data.site
    )
    frame = data.assign(status=np.where(died, event, censored))
    assert_allclose(fitted(frame, f"--y y --event status --event-value {value}").coef_, expected.coef_)
    assert "is not in the column" in run(f"{FIT} --y y --event status --event-value 7", 2).stderr
    if event:
        assert "--event-value" in run(f"{FIT} --y y --event status", 2).stderr


def test_an_unknown_status_is_not_censored(data):
    frame = data.assign(status=["NA"] * 4 + ["dead", "alive"] * 38)
    assert fitted(frame, "--y y --event status --event-value dead")._model.rows.sum() == 76


def test_late_entry_and_coefficients_that_reproduce_the_predictions(data):
    frame = data.assign(entry=data.y * np.linspace(0, 0.9, 80), status=np.arange(80) % 3 > 0)
    expected = TransferRegressor(family="cox-efron", **SETTINGS)
    expected.fit(data[["a", "b"]], frame[["entry", "y", "status"]].to_numpy(float), data.site)
    model = fitted(frame, "--y y --event status --start entry --family cox-efron")
    assert_allclose(model.coef_, expected.coef_)
    coef = output("coef new.kin").query("task == 'n'").set_index("feature").coefficient
    assert_allclose(output("predict new.kin data.csv").prediction, data[coef.index] @ coef)
    expected.save("python.kin")
    assert (
        "Give --start"
        in run("report python.kin --data data.csv --y y --task site --event status -o r.html", 2).stderr
    )
    assert "needs --event" in run(f"{FIT} --y y --start entry", 2).stderr


def test_proportions_with_trials(data):
    frame = data.assign(y=np.minimum(data.y.round(), 4) / 4, n=4)
    expected = TransferRegressor(family="binomial", **SETTINGS)
    expected.fit(data[["a", "b"]], frame.y, data.site, sample_weight=frame.n)
    fitted(frame, "--y y --weight n --family binomial")
    assert_allclose(
        output("predict new.kin data.csv").prediction, expected.predict(data[["a", "b"]], data.site)
    )


@pytest.mark.parametrize(("flag", "weights"), [("balanced", "balanced"), ("1=3", {1: 3})])
def test_class_weights(data, flag, weights):
    frame = data.assign(y=(data.y > 2).astype(int))
    expected = TransferClassifier(class_weight=weights, **SETTINGS).fit(data[["a", "b"]], frame.y, data.site)
    assert_allclose(fitted(frame, f"--y y --class-weight {flag}").intercept_, expected.intercept_)


def test_genes_in_rows_are_matched_to_the_outcomes_by_sample(data):
    expected = fitted(data, "--y y")
    predictions = output("predict new.kin data.csv").prediction
    data.index = pd.Index([f"P-{i}" for i in range(80)], name="sample")
    data[["a", "b"]].T.rename_axis("gene").to_csv("data.csv")
    data[["site", "y"]].iloc[::-1].to_csv("clinical.csv")
    assert "add --transpose" in run(f"{FIT} --y y --rows clinical.csv", 2).stderr
    run(f"{FIT} --y y --rows clinical.csv --transpose")
    assert_allclose(load("new.kin").coef_, expected.coef_)
    found = output("predict new.kin data.csv --transpose --rows clinical.csv --keep sample")
    assert found["sample"].tolist() == data.index.tolist()
    assert_allclose(found.prediction, predictions)
