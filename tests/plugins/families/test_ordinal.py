"""Proportional odds, against statsmodels."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.miscmodels.ordinal_model import OrderedModel
from typer.testing import CliRunner

from kinlasso import TransferClassifier, compare, evaluate, load
from kinlasso._cli import app
from kinlasso.plugin import InputError, stratum_derivatives, stratum_value
from kinlasso_plugins.families import ProportionalOdds

GRADES = ["none", "mild", "moderate", "severe"]


def graded(n, seed=0):
    """Three sites with the same effects, and thresholds of their own."""
    rng = np.random.default_rng(seed)
    X, site = rng.normal(2, [1, 3, 1, 1], (n, 4)), np.arange(n) % 3
    latent = (X - 2) @ [1.5, -0.3, 0, 0] + rng.logistic(size=n) + 0.5 * site
    return X, np.digitize(latent, [-1, 0.5, 2]), site


def ordinal(strategy="auto", **settings):
    return TransferClassifier(strategy, family="ordinal", **settings)


def unpenalised(**settings):
    return ordinal("separate", params={"lambda_task": 0}, tol=1e-10, **settings)


def oracle(X, y, offset=None):
    return OrderedModel(y, X, offset, distr="logit").fit(method="bfgs", gtol=1e-8, maxiter=500, disp=False)


X, y, site = graded(240)


@pytest.mark.full
def test_the_loss_is_the_likelihood_at_the_best_thresholds():
    found, shares = oracle(X, y), np.eye(4)[y]
    eta = (X @ found.params[:4])[None]
    assert stratum_value(ProportionalOdds(), shares, eta, np.ones(len(y))) == pytest.approx(-found.llf)


@pytest.mark.full
@pytest.mark.parametrize("spread", [1, 30])
def test_the_derivatives_are_the_slopes(spread):
    rng = np.random.default_rng(0)
    shares, eta, weight = (
        np.eye(6)[[0, 0, 2, 3, 3, 4, 4]],
        spread * rng.normal(size=(1, 7)),
        rng.uniform(1, 3, 7),
    )

    def at(eta):
        gradient, curvature = np.empty((2, 1, 7))
        stratum_derivatives(ProportionalOdds(), shares, eta, weight, gradient, curvature)
        return stratum_value(ProportionalOdds(), shares, eta, weight), gradient[0], curvature[0]

    for i, nudge in enumerate(1e-5 * np.eye(7)):
        above, here, below = at(eta + nudge), at(eta), at(eta - nudge)
        assert (above[0] - below[0]) / 2e-5 == pytest.approx(here[1][i], abs=1e-6)
        assert (above[1] - below[1])[i] / 2e-5 == pytest.approx(here[2][i], abs=1e-6)


def test_without_a_penalty_each_task_is_the_model_of_statsmodels():
    offset = np.sin(np.arange(len(y)))
    model = unpenalised().fit(X, y, task=site, offset=offset)
    for t in range(3):
        own = site == t
        found = oracle(X[own], y[own], offset[own])
        assert_allclose(model.coef_[t], found.params[:4], atol=1e-4)
        assert_allclose(model.predict_proba(X[own], task=t, offset=offset[own]), found.predict(), atol=1e-4)


@pytest.mark.filterwarnings("ignore:Copies")
def test_a_count_is_that_many_rows():
    counts = 1 + np.arange(len(y)) % 3
    weighed = unpenalised().fit(X, y, sample_weight=counts)
    repeated = unpenalised().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighed.predict_proba(X), repeated.predict_proba(X), atol=1e-5)


def test_the_classes_are_in_their_declared_order_or_that_of_their_numbers():
    expected = unpenalised().fit(X, y).predict_proba(X)
    words, numerals = np.array(GRADES)[y], np.array(["2", "9", "10", "11"])[y]
    for labels, order in (
        (pl.Series(words, dtype=pl.Enum(GRADES)), GRADES),
        (numerals, ["2", "9", "10", "11"]),
    ):
        model = unpenalised().fit(X, labels)
        assert model.classes_.tolist() == order
        assert_allclose(model.predict_proba(X), expected, atol=1e-6)
        assert_array_equal(model.predict(X), np.array(order)[expected.argmax(axis=1)])
    with pytest.raises(InputError, match=r"needs the order of the classes.*'mild'"):
        ordinal().fit(X, words)
    with pytest.raises(InputError, match=r"text such as '4\+'"):
        ordinal().fit(X, np.array(["1", "2", "3", "4+"])[y])


@pytest.mark.parametrize("lacking", [[0], [2], [3], [0, 1, 3]])
def test_a_class_that_a_task_lacks_is_unlikely_but_possible(lacking):
    kept = (site != 0) | ~np.isin(y, lacking)
    model = ordinal("pooled").fit(X[kept], y[kept], task=site[kept])
    expected = model.predict_proba(X[kept & (site == 0)], task=0).sum(axis=0)
    assert np.all((expected[lacking] > 0.01) & (expected[lacking] < 1))


def test_a_feature_that_orders_the_classes_has_no_finite_coefficient():
    with pytest.warns(UserWarning, match=r"No finite coefficient exists for 'x4'.*perfect order"):
        ordinal("separate", penalty_weights=[0, 1, 1, 1, 0]).fit(np.c_[X, y == 3], y, task=site)


@pytest.mark.filterwarnings("error")
def test_auto_comes_near_the_truth_and_is_evaluated_after_saving(tmp_path):
    model = ordinal().fit(X, y, task=site)
    model.save(tmp_path / "model.kin")
    loaded, (new_X, new_y, new_site) = load(tmp_path / "model.kin"), graded(3000, seed=1)
    chance = loaded.predict_proba(new_X, task=new_site)
    assert_array_equal(chance, model.predict_proba(new_X, task=new_site))
    assert_allclose(model.coef_, [[1.5, -0.3, 0, 0]] * 3, atol=0.35)

    table = evaluate(loaded, new_X, new_y, new_site).table
    measured = dict(zip(table["measure"], table["estimate"], strict=True))  # The summary comes last.
    assert measured["log_loss"] == pytest.approx(-np.log(chance[np.arange(3000), new_y]).mean())
    assert 0.8 < measured["calibration_slope"] < 1.25


@pytest.mark.full
def test_borrowing_wins_a_comparison():
    X, y, site = graded(90)
    error = compare(X, y, site, ["separate", "pooled"], family="ordinal").error
    assert error["pooled"] < error["separate"] < np.log(4)


@pytest.mark.full
def test_the_commands_fit_predict_evaluate_and_report(tmp_path, monkeypatch):
    def run(command):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    monkeypatch.chdir(tmp_path)
    for name, (features, grade, task) in {"old": (X, y, site), "new": graded(90, seed=1)}.items():
        pl.DataFrame(features).with_columns(grade=5 * grade, site=task).write_csv(f"{name}.csv")
    run("fit old.csv --y grade --task site --family ordinal --strategy pooled -o model.kin")
    written = pl.read_csv(run("predict model.kin new.csv").encode()).select(
        f"probability_{grade}" for grade in (0, 5, 10, 15)
    )
    expected = ordinal("pooled").fit(X, y, task=site).predict_proba(features, task=task)
    assert_allclose(written.to_numpy(), expected, atol=0.01)
    assert "AUC" in run("evaluate model.kin new.csv")
    assert "(threshold 5|10)" in run("coef model.kin")
    run("report model.kin -o report.html")
    assert "the log odds of a later class" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_training_rows_are_cross_validated_only_in_the_models_order():
    words = np.array(GRADES)[y]
    model = ordinal("pooled").fit(X, pl.Series(words, dtype=pl.Enum(GRADES)), task=site)
    with pytest.raises(InputError, match="the model's order of classes: 'none', 'mild'"):
        evaluate(model, X, pl.Series(words, dtype=pl.Enum(sorted(GRADES))), site)


def test_two_ordered_classes_are_both_described():
    comparison = compare(X, y > 1, site, ["pooled"], cv=2, family="ordinal")
    assert set(comparison.predictions["class"]) == {False, True}
    assert "probabilities of" not in str(comparison)
