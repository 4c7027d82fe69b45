"""Prediction intervals, against the quantiles of known distributions and the coverage of simulated rows."""

import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import kinlasso
from kinlasso import TransferRegressor, compare, evaluate, summarize
from kinlasso.plugin import InputError
from kinlasso_plugins.criteria import CrossValidation
from kinlasso_plugins.intervals import Spread
from kinlasso_plugins.tuners import Optuna

pytestmark = pytest.mark.filterwarnings("ignore:The task .* was not seen")
Z = stats.norm.ppf(0.95)
COEF = np.array([0.8, -0.5, 0, 0])


def draw(n, tasks=3, seed=0):
    """Return the features, their effect, standard normal noise and the tasks."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    return X, X @ COEF, rng.normal(size=n), np.arange(n) % tasks


def half_width(ends):
    return np.diff(ends)[..., 0] / 2


def coverage(ends, y):
    return np.mean((ends[:, 0] <= y) & (y <= ends[:, 1]))


@pytest.fixture(scope="module")
def model():
    X, eta, noise, task = draw(900)
    return TransferRegressor("offset", unknown_task="pooled").fit(X, eta + noise, task=task)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"strategy": "separate", "criterion": "alo"},
        {"strategy": "pooled", "criterion": "holdout"},
        {"strategy": "offset", "scale_tasks": True},
        {"strategy": "offset", "target": [0, 2]},
        pytest.param({"strategy": "offset", "tuner": Optuna(3)}, marks=pytest.mark.full),
    ],
)
def test_each_task_gets_the_quantiles_of_its_own_noise(settings):
    X, eta, noise, task = draw(4500)
    offset, deviation = 50 * noise[::-1], np.array([10, 10, 30])
    model = TransferRegressor(**settings)
    model.fit(X, 10 * eta + offset + deviation[task] * noise, task=task, offset=offset)
    for t in 0, 2:
        ends = model.predict_interval(X[:5], t, offset[:5]) - (10 * eta + offset)[:5, None]
        assert_allclose(ends / deviation[t], [[-Z, Z]] * 5, rtol=0.15)


def test_a_small_task_borrows_its_scale_and_a_noisy_one_keeps_its_own():
    X, eta, noise, task = draw(806, tasks=20)
    task[:6] = [20, 21, 21, 21, 21, 21]
    noise[1:6] *= 0.6
    model = TransferRegressor("pooled").fit(X, eta + noise * np.where(task == 0, 3, 1), task=task)
    widths = half_width(model.predict_interval(np.zeros((22, 4)), np.arange(22))) / Z
    assert 2.3 < widths[0] < 3.7
    assert_allclose(widths[1:20], 1, atol=0.25)
    assert 1.25 < widths[20] < 1.8  # Its one row's noise is in its intercept.
    assert 0.9 < widths[21] < 1.3


def test_a_deviation_that_grows_with_the_prediction_is_followed():
    X, eta, noise, _ = draw(3000)
    model = TransferRegressor("separate").fit(X, eta + (1 + 0.3 * eta) * noise)
    assert_allclose(half_width(model.predict_interval(X[:20])), Z * (1 + 0.3 * eta[:20]), rtol=0.2)


def test_the_errors_are_those_of_the_final_panel():
    X, _, noise, task = draw(1500)
    model = TransferRegressor("pooled", max_features=1).fit(X, X[:, 0] + X[:, 1] + 0.1 * noise, task=task)
    assert_allclose(half_width(model.predict_interval(X[:3], 0)), Z, rtol=0.15)


def test_outliers_count_as_they_were_before_clipping():
    X, eta, noise, _ = draw(2000)
    y = eta + noise * np.where(np.arange(2000) % 25, 1, 1000)
    model = TransferRegressor("separate", family="huber").fit(X, y)
    assert_allclose(half_width(model.predict_interval(X[:3], level=0.5)), 0.71, rtol=0.15)
    assert_allclose(half_width(model.predict_interval(X[:3], level=0.98)), 674, rtol=0.35)


def test_sampling_weights_say_whose_errors_count():
    X, eta, noise, _ = draw(2000)
    rare = np.arange(2000) % 2 == 0
    model = TransferRegressor("separate", weight_kind="sampling")
    model.fit(X, eta + noise * np.where(rare, 5, 1), sample_weight=np.where(rare, 0.001, 1))
    assert_allclose(half_width(model.predict_interval(X[:3])), Z, rtol=0.15)


@pytest.mark.parametrize(
    ("family", "law"),
    [
        ("poisson", stats.poisson),
        ("poisson", lambda mean: stats.nbinom(2, 2 / (2 + mean))),
        ("gamma", lambda mean: stats.gamma(3, scale=mean / 3)),
    ],
)
def test_amounts_get_the_quantiles_of_their_distribution(family, law):
    X, eta, noise, _ = draw(4000)
    exposure = 2 + noise
    y = law(np.exp(eta + exposure)).rvs(random_state=0)
    model = TransferRegressor("separate", family=family).fit(X, y, offset=exposure)
    levels = np.log([0.3, 3, 30, 300])
    ends = model.predict_interval(np.zeros((4, 4)), offset=levels)
    whole = family == "poisson"
    assert_allclose(ends, law(np.exp(levels)[:, None]).ppf([0.05, 0.95]), rtol=0.2, atol=whole)
    assert ends.min() >= 0
    assert (ends % 1 == 0).all() == whole
    assert np.isfinite(model.predict_interval(np.zeros((2, 4)), offset=[-900, 900])).all()


def test_tweedie_intervals_start_at_zero_only_where_zeros_are_common():
    X, eta, _, _ = draw(3000)
    rng, root = np.random.default_rng(1), np.exp(eta + 1)
    y = rng.gamma(rng.poisson(root), root)
    ends = TransferRegressor("separate", family="tweedie").fit(X, y).predict_interval(X)
    assert not ends[root < 2, 0].any()
    assert ends[root > 5, 0].all()
    assert coverage(ends[root > 5], y[root > 5]) == pytest.approx(0.9, abs=0.04)


def test_a_new_task_allows_for_levels_and_slopes_and_for_how_few_tasks_show_them():
    X, eta, noise, task = draw(4000, tasks=4)
    level, slope = np.array([-3, -1, 1, 3]), np.array([2, -2, -2, 2])
    X += 5
    y = eta + level[task] + slope[task] * (X[:, 3] - 5) + noise
    model = TransferRegressor("separate", unknown_task="pooled").fit(X, y, task=task)
    between = (level.var(ddof=1) + slope.var(ddof=1)) * (1 + 1 / 4) * stats.t.ppf(0.95, 3) ** 2
    assert_allclose(half_width(model.predict_interval(X[:3], "new")), np.sqrt(between + Z**2), rtol=0.07)


def test_descriptors_narrow_the_intervals_of_a_new_task():
    X, eta, noise, task = draw(1200, tasks=20)
    X[:, 3] = task
    model = TransferRegressor("pooled", unknown_task="pooled").fit(X, eta + task + noise, task=task)
    assert_allclose(half_width(model.predict_interval(X[:3], "new")), Z, rtol=0.15)


def test_an_empty_cell_adds_what_its_row_leaves_unknown():
    X, _, noise, _ = draw(3000)
    X[:, 1] = 0.8 * X[:, 0] + 0.6 * X[:, 1]
    model = TransferRegressor("separate").fit(pl.DataFrame(X), X[:, 0] + 3 * X[:, 1] + noise)
    rows = pl.DataFrame(np.array([[0, 0, 0, 0], [0, np.nan, 0, 0], [np.nan, np.nan, 0, 0]]))
    with pytest.warns(UserWarning, match="empty|filled"):
        widths = half_width(model.predict_interval(rows))
    assert_allclose(widths / Z, np.sqrt([1, 1 + 9 * 0.36, 1 + 1 + 9 + 6 * 0.8]), rtol=0.08)


def test_several_outcomes_keep_their_units():
    X, eta, noise, _ = draw(1000)
    model = TransferRegressor("offset").fit(X, np.c_[eta + noise, 1000 * (eta + noise[::-1])])
    ends = model.predict_interval(X[:3])
    assert_allclose(half_width(ends), [[Z, 1000 * Z]] * 3, rtol=0.15)
    assert_allclose(model.predict_interval(X[:3], task=1), ends[:, 1])


def test_forward_folds_give_the_errors_of_later_rows():
    X, eta, noise, _ = draw(2000)
    time = np.arange(2000)
    y = eta + noise * np.where(time < 800, 0.2, 1)
    model = TransferRegressor("separate", cv="forward").fit(X, y, order=time)
    assert_allclose(half_width(model.predict_interval(X[:3], level=0.5)), 0.674, rtol=0.15)


def test_recalibration_renews_the_intervals_of_its_tasks_alone(model):
    X, eta, noise, _ = draw(400, seed=1)
    for task in 1, "new":
        adapted = model.recalibrate(X, eta + 20 + 4 * noise, task)
        ends = adapted.predict_interval(X[:3], task) - 20 - eta[:3, None]
        assert_allclose(ends, [[-4 * Z, 4 * Z]] * 3, rtol=0.2)
        for other in 2, "unseen":
            assert_allclose(adapted.predict_interval(X[:3], other), model.predict_interval(X[:3], other))
    with pytest.raises(InputError, match="recalibrated on fewer than 5"):
        model.recalibrate(X[:3], noise[:3], 1).predict_interval(X, 1)


def test_a_saved_model_keeps_its_intervals_and_no_extreme_error(tmp_path):
    X, eta, noise, _ = draw(200)
    widths = []
    for outlier in 1e3, 1e6:
        noise[0] = outlier
        model = TransferRegressor("separate", family="huber").fit(X, eta + noise)
        model.save(tmp_path / "model.kin")
        widths.append(kinlasso.load(tmp_path / "model.kin").predict_interval(X[:3], level=0.99))
        assert_allclose(widths[-1], model.predict_interval(X[:3], level=0.99))
    assert_allclose(*widths, rtol=1e-3)


def test_an_evaluation_counts_the_rows_that_are_covered(model):
    X, eta, noise, task = draw(600, seed=2)
    y = eta + 2 * noise
    evaluation = evaluate(model, X, y, task)
    assert evaluation.table["measure"][-1] == "coverage"
    assert evaluation.table["estimate"][-1] == pytest.approx(coverage(model.predict_interval(X, task), y))
    assert "coverage of 90% intervals is only" in evaluation.sentence
    again = compare(X, y + 9 * eta, task, ["pooled"], offset=9 * eta).evaluation("pooled")
    assert again.table["estimate"][-1] == pytest.approx(0.9, abs=0.03)
    assert "coverage" not in again.sentence


@pytest.mark.parametrize("level", [0, 1, 90, np.nan, "0.9", 0.9999])
def test_a_level_that_cannot_be_given_is_refused(model, level):
    with pytest.raises(InputError, match="level"):
        model.predict_interval(np.zeros((1, 4)), 0, level=level)


class InSample(CrossValidation):
    def folds(self, data, splits, direct):
        return [replace(splits[0], train=data, valid=data)]


def test_a_model_without_intervals_says_why(model):
    X, eta, noise, task = draw(300)
    y = eta + noise
    old = TransferRegressor("pooled").fit(X, y, task=task)
    old._model = replace(old._model, parts=old.parts_.without(Spread))
    chosen = TransferRegressor("offset", target=0, unknown_task="pooled").fit(X, y, task=task)
    for why, fitted, label in [
        ("too old", old, 0),
        ("Nothing was cross", TransferRegressor("separate", params={"lambda_task": 0.1}).fit(X, y), None),
        ("Nothing was cross", TransferRegressor("separate", criterion=InSample()).fit(X, y), None),
        ("need 10 independent", TransferRegressor("separate").fit(X[:8], y[:8]), None),
        ("Summaries", TransferRegressor("separate").fit_summaries([summarize(X, y, "a")]), "a"),
        ("numbers and counts", TransferRegressor("separate", family="binomial").fit(X, (task + 1) / 4), None),
        ("cannot tell how tasks differ", chosen, 1),
    ]:
        with pytest.raises(InputError, match=why):
            fitted.predict_interval(X, label)


@pytest.mark.full
def test_the_command_adds_the_ends_for_each_outcome(tmp_path):
    X, eta, noise, _ = draw(200)
    X, y = pl.DataFrame(X), pl.DataFrame({"a": eta + noise, "b": eta - noise})
    model = TransferRegressor("separate").fit(X, y)
    model.save(tmp_path / "model.kin")
    X.write_csv(tmp_path / "new.csv")
    command = [sys.executable, "-m", "kinlasso", "predict", "model.kin", "new.csv", "--interval", "0.8"]
    table = pl.read_csv(io.BytesIO(subprocess.check_output(command, cwd=tmp_path)))
    assert table.columns == ["prediction_a", "low_a", "high_a", "prediction_b", "low_b", "high_b"]
    assert_allclose(table["low_b", "high_b"], model.predict_interval(X, "b", level=0.8))


@pytest.mark.parametrize("strategy", ["offset", "auto"])
@pytest.mark.parametrize("period", [0, 9])
def test_a_noisy_task_that_no_forward_fold_tests_keeps_its_noise(strategy, period):
    X, mean, noise, task = draw(600)
    time = np.arange(600) // 60
    task[time == period] = 3
    y = 10 * (mean + noise * np.where(task == 3, 6, 1))
    model = TransferRegressor(strategy, cv="forward").fit(X, y, task=task, order=time)
    assert_allclose(half_width(model.predict_interval(X, task=3)).mean(), 60 * Z, rtol=0.25)


def test_rates_have_no_intervals_since_new_rows_do_not_tell_their_exposure():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(200, 2)), rng.uniform(0.1, 10, 200)
    rate = rng.poisson(exposure * np.exp(X[:, 0])) / exposure
    model = TransferRegressor("pooled", family="poisson").fit(X, rate, sample_weight=exposure)
    with pytest.raises(InputError, match="logarithm of the exposure as their offset"):
        model.predict_interval(X)
