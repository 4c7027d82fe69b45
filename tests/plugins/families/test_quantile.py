"""The quantile family, against scikit-learn's exact solver and the share of new rows below a prediction."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import d2_pinball_score, mean_pinball_loss

from kinlasso import TransferRegressor, compare, credible_sets, effects, evaluate, load, summarize
from kinlasso.plugin import InputError
from kinlasso_plugins.families import Pinball


def skewed(n, scales=(1, 1, 1), seed=0):
    """The noise is exponential, and gives the third feature at the level τ a slope of −log(1 − τ)."""
    rng, task = np.random.default_rng(seed), np.arange(n) % len(scales)
    X = np.c_[rng.normal(size=(n, 2)), rng.uniform(size=n), rng.normal(size=(n, 5))]
    y = 2 * X[:, 0] - X[:, 1] + (0.3 + X[:, 2]) * rng.exponential(size=n)
    return X, y * np.array(scales)[task], task


def at(level, strategy="auto", **params):
    return TransferRegressor(strategy, family="quantile", params={"level": level, **params})


def shares_below(model, X, y, task):
    return np.bincount(task, y < model.predict(X, task)) / np.bincount(task)


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_it_agrees_with_the_exact_lasso_quantile_regression(level):
    X, y, _ = skewed(301)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    exact = QuantileRegressor(quantile=level, alpha=0.01).fit(X, y, weight / weight.mean())
    model = at(level, "separate", lambda_task=0.01, smoothing=1e-4, y_scale=1).set_params(standardize=False)
    model.fit(X, y, sample_weight=weight)
    assert_allclose(model.predict(X), exact.predict(X), atol=0.005)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:Beside the typical task")
@pytest.mark.parametrize(("level", "scales"), [(0.1, (1, 1, 1)), (0.5, (1, 30, 1)), (0.9, (1, 0.01, 1, 100))])
def test_the_default_leaves_the_right_share_of_new_rows_below(level, scales):
    model = at(level).fit(*skewed(400 * len(scales), scales))
    error = np.sqrt(level * (1 - level) / 400)
    assert_allclose(shares_below(model, *skewed(20_000, scales, seed=1)), level, atol=3 * error)
    assert_allclose(model.coef_[:, 0] / scales, 2, atol=0.2)


@pytest.mark.full
def test_overfitting_small_tasks_does_not_pull_the_share_toward_a_half():
    scales = [1] * 90
    model = at(0.9, "separate").fit(*skewed(30 * 90, scales))
    assert shares_below(model, *skewed(20_000, scales, seed=1)).mean() == pytest.approx(0.9, abs=0.025)


@pytest.mark.full
def test_tasks_too_small_for_the_level_reach_it_together():
    scales = [1] * 60
    model = at(0.98, "pooled").fit(*skewed(10 * 60, scales))
    assert shares_below(model, *skewed(20_000, scales, seed=1)).mean() == pytest.approx(0.98, abs=0.015)
    with pytest.warns(UserWarning, match="needs 99 held-out rows"):
        at(0.99, "pooled").fit(*skewed(60))


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:The task 9")
def test_overfitting_does_not_pull_a_new_tasks_share_toward_a_half():
    X = np.random.default_rng(0).normal(size=(4300, 151))
    X, y = X[:, 1:], X[:, 0] + X[:, 1:31].sum(axis=1)
    model = at(0.9, "pooled").set_params(unknown_task="pooled")
    model.fit(X[:300], y[:300], np.arange(300) % 3)
    assert np.mean(y[300:] < model.predict(X[300:], 9)) == pytest.approx(0.9, abs=0.07)


def test_a_few_rows_recalibrate_to_the_level_or_are_refused():
    model, scales = at(0.9, "pooled").fit(*skewed(300)), [1] * 200
    adapted = model.recalibrate(*skewed(10 * 200, scales, seed=1))
    assert shares_below(adapted, *skewed(20_000, scales, seed=2)).mean() == pytest.approx(0.9, abs=0.025)
    with pytest.raises(InputError, match="needs 9 rows, and one has only 5"):
        model.recalibrate(*skewed(15, seed=1))


def test_a_task_in_small_units_gets_the_quantiles_slope_and_not_the_means():
    X, y, task = skewed(6000, (1, 1, 0.002))
    model = at(0.9, "separate", lambda_task=0).fit(X, y, task)
    assert model.coef_[2, 2] / 0.002 == pytest.approx(np.log(10), abs=0.5)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_y_does_not_matter(unit):
    X, y, task = skewed(150)
    usual, other = (at(0.9, "pooled").fit(X, y * own, task).predict(X, task) / own for own in (1, unit))
    assert_allclose(other, usual, atol=0.01)


def test_a_far_outlier_changes_nothing():
    X, y, task = skewed(300)
    model = at(0.9, "pooled", lambda_pool=0.01)
    near, far = (model.fit(X, np.r_[value, y[1:]], task).predict(X, task) for value in (15, 1e9))
    assert_allclose(near, far, atol=0.01)


@pytest.mark.parametrize(
    "settings", [{"family": Pinball(0.8)}, {"family": Pinball(), "params": {"level": 0.8}}]
)
def test_a_model_and_its_file_are_judged_at_their_level(settings, tmp_path):
    model, (X, y, task) = TransferRegressor("pooled", **settings).fit(*skewed(150)), skewed(600, seed=1)
    model.save(tmp_path / "model.kin")
    predicted = model.predict(X, task)
    for one in model, load(tmp_path / "model.kin"):
        table = evaluate(one, X, y, task).table
        found = dict(zip(table["measure"], table["estimate"], strict=True))
        assert found["pinball_loss"] == pytest.approx(mean_pinball_loss(y, predicted, alpha=0.8))
        assert found["share_below"] == pytest.approx(np.mean(y < predicted))
        assert one.score(X, y, task=task) == pytest.approx(d2_pinball_score(y, predicted, alpha=0.8))
        assert "quantile is clearly higher than predicted" in evaluate(one, X, y + 1, task).sentence
        assert_allclose(shares_below(one.recalibrate(X, y + 1, task), X, y + 1, task), 0.8, atol=0.011)


@pytest.mark.full
def test_a_comparison_is_by_the_pinball_loss():
    X, y, task = skewed(600)
    found = compare(X, y, task, ["pooled"], family="quantile", params={"level": 0.9}, cv=3)
    truth = 2 * X[:, 0] - X[:, 1] + (0.3 + X[:, 2]) * np.log(10)
    assert found.measure == "pinball loss at the level 0.9"
    assert found.error["pooled"] == pytest.approx(mean_pinball_loss(y, truth, alpha=0.9), rel=0.12)


def test_what_would_be_wrong_for_a_quantile_is_refused():
    X, y, task = skewed(90)
    model = at(0.9, "pooled").fit(X, y, task)
    for message, call in {
        "for the means of numbers": lambda: model.predict_interval(X, task),
        "Effects are for": lambda: effects(model, X, y, task),
        "needs a likelihood": lambda: credible_sets(X, y, task, family="quantile"),
        "needs the rows": lambda: summarize(X, y, family="quantile"),
        "needs curvature": lambda: at(0.9, "hierarchical").fit(X, y, task),
        "cannot differ by task": lambda: at({0: 0.1, 1: 0.9}).fit(X, y, task),
        "level of Pinball must be": lambda: at(90).fit(X, y, task),
    }.items():
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.exhaustive
def test_the_command_line_takes_a_level(tmp_path):
    X, y, task = skewed(300)
    pd.DataFrame(X).add_prefix("x").assign(y=y, site=task).to_csv(tmp_path / "data.csv", index=False)
    command = "fit data.csv --y y --task site --family quantile --set level=0.9 --output model.kin"
    subprocess.run([sys.executable, "-m", "kinlasso", *command.split()], cwd=tmp_path, check=True)
    model, (X, y, task) = load(tmp_path / "model.kin"), skewed(6000, seed=1)
    assert shares_below(model, pd.DataFrame(X).add_prefix("x"), y, task).mean() == pytest.approx(
        0.9, abs=0.04
    )
