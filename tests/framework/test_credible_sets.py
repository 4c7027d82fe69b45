"""`credible_sets`, the strategy `susie` behind it, its command, and its place in the report."""

import csv
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

from kinlasso import TransferRegressor, credible_sets, load, plots, summarize
from kinlasso.plugin import InputError, SingleEffects, Tasks
from kinlasso_plugins.susie.background import Precision
from kinlasso_plugins.susie.single_effect import _in_all_tasks


def correlated(n=300, p=40, seed=0, rho=0.9):
    """Return a generator, features that correlate with their neighbours, and three tasks."""
    rng = np.random.default_rng(seed)
    root = np.linalg.cholesky(rho ** abs(np.subtract.outer(range(p), range(p))))
    return rng, rng.normal(size=(n, p)) @ root.T, np.arange(n) % 3


def members(found):
    table = found.sets
    return [set(table["feature"][table["set"] == number]) for number in np.unique(table["set"])]


def assert_holds(found, *names):
    """Each name is in a set, and there is no other set."""
    assert sorted(name for one in members(found) for name in one & {*names}) == sorted(names)
    assert len(members(found)) == len(names)


def one_task():
    rng, X, _ = correlated(400, 60, rho=0.97)
    return X, 0.4 * X[:, 5] - 0.45 * X[:, 30] + 0.5 * X[:, 55] + rng.normal(size=400)


def test_one_task_agrees_with_susier():
    # susieR's susie(X, y, L = 10)$pip where it is above 0.01, and its $sets$cs, counting from 0.
    pip = {
        3: 0.022,
        4: 0.033,
        5: 0.769,
        6: 0.134,
        7: 0.032,
        28: 0.02,
        29: 0.026,
        30: 0.672,
        31: 0.269,
        53: 0.018,
        54: 0.154,
        55: 0.466,
        56: 0.012,
        58: 0.014,
        59: 0.335,
    }
    sets = [[4, 5, 6, 7], [29, 30, 31], [54, 55, 59]]
    found = credible_sets(*one_task())
    assert_allclose(found.by_feature["inclusion"], [pip.get(j, 0) for j in range(60)], atol=0.03)
    assert sorted(sorted(int(name[1:]) for name in one) for one in members(found)) == sets
    assert np.isnan(found.sets["differs"]).all()


def test_the_bayes_factor_and_the_mean_are_those_of_a_normal_model():
    rng = np.random.default_rng(0)
    s, h, u = rng.normal(size=(4, 1)), rng.uniform(2, 5, (4, 1)), rng.uniform(0, 0.7, (4, 1))
    log_factor, mean, _ = _in_all_tasks(s, h, u, np.full((1, 1, 1, 1), 2.0))
    error = np.linalg.inv(np.diag(h[:, 0]) - u @ u.T)
    for pattern, share in enumerate([0, 0.1, 0.5, 1]):
        prior, estimate = 2 * (1 - share + share * np.eye(4)), error @ s[:, 0]
        with_it, without = (stats.multivariate_normal(cov=c).logpdf(estimate) for c in (error + prior, error))
        assert log_factor[0, pattern].item() == pytest.approx(with_it - without)
        assert_allclose(mean[0, pattern, :, 0], prior @ np.linalg.solve(prior + error, estimate))


def test_the_background_is_integrated_out_exactly():
    rng, X, _ = correlated(12, 4)
    weight, task, axes = rng.uniform(1, 2, 12), np.arange(12) // 6, rng.normal(size=(4, 2))
    data = Tasks(X, np.arange(12), np.array([0, 6, 12]), X[:, :1], weight, np.zeros((1, 12)), np.arange(5))
    precision, Z = Precision(data, weight), X @ axes
    precision.add(Z, axes, 0.3, shared=False)
    precision.add(Z, axes, 0.7, shared=True)
    inverse = np.linalg.inv(np.diag(1 / weight) + Z @ Z.T * (0.7 + 0.3 * np.equal.outer(task, task)))
    assert_allclose(precision @ np.eye(12), inverse, atol=1e-10)
    coef, fitted, _ = precision.fit(y := rng.normal(size=12))
    assert_allclose([fitted, np.vecdot(X, coef[task])], [y - inverse @ y / weight] * 2)
    own, common, alone, _ = (part[:, 0] for part in precision.information(np.ones(4)))
    by_task = X[:, :1] * np.eye(2)[task]
    exact = by_task.T @ inverse @ by_task
    assert_allclose(alone, exact.diagonal())
    assert_allclose(own - common * common.sum(), exact.sum(axis=1))


@pytest.mark.parametrize("family", ["gaussian", "logistic", "poisson", "cox"])
def test_a_shared_effect_is_told_from_one_tasks(family):
    rng, X, task = correlated(900)
    eta = 0.7 * X[:, 3] + 1.2 * X[:, 30] * (task == 1)
    y = {
        "gaussian": eta + rng.normal(size=900),
        "logistic": np.where(rng.random(900) < special.expit(eta), "yes", "no"),
        "poisson": rng.poisson(np.exp(eta / 2)),
        "cox": np.c_[rng.exponential(np.exp(-eta)), rng.random(900) < 0.7],
    }[family]
    found = credible_sets(X, y, np.array(["a", "b", "c"])[task], family=family)
    assert_holds(found, "x3", "x30")
    differs = dict(zip(found.sets["feature"], found.sets["differs"], strict=True))
    assert differs["x3"] < 0.5 < 0.99 < differs["x30"]
    assert set(found._tasks) <= {None, "b"}
    assert family == "cox" or "only in" in str(found)


@pytest.mark.parametrize(("n", "p"), [(90, 1), (300, 40), (21, 500)])
def test_noise_seldom_gives_a_set(n, p):
    rng, X, task = correlated(n, p, rho=0.5)
    found = [credible_sets(X, rng.normal(size=n), task) for _ in range(10)]
    found.sort(key=lambda one: len(members(one)))
    assert not members(found[-2])
    assert "no effect can be traced" in str(found[0])
    with pytest.raises(InputError, match="no credible set"):
        plots.sets(found[0])


def test_sparse_data_and_counted_rows_give_what_their_plain_forms_do():
    rng, X, task = correlated(150)
    X, counts = X * (X > 0), rng.integers(1, 4, 150)
    y, again = 1.5 * X[:, 3] + X[:, 30] / 3 + rng.normal(size=150), np.arange(150).repeat(counts)
    found = credible_sets(sparse.csr_array(X), y, task, sample_weight=counts, weight_kind="counts")
    expected = credible_sets(X[again], y[again], task[again], as_is=True)
    assert "x3" in members(found)[0]
    assert_allclose(found.by_feature["inclusion"], expected.by_feature["inclusion"], atol=1e-5)


@pytest.mark.parametrize("how", ["groups", "outcomes", "groups across tasks", "weights"])
def test_the_same_evidence_twenty_times_is_no_stronger(how):
    rng, X, _ = correlated(150)
    y, again = 0.6 * X[:, 3] + rng.normal(size=150), np.arange(150).repeat(20)
    found = {
        "groups": lambda: credible_sets(X[again], y[again], groups=again),
        "outcomes": lambda: credible_sets(X, np.tile(y, (20, 1)).T),
        "groups across tasks": lambda: credible_sets(X[again], y[again], np.arange(3000) % 4, groups=again),
        "weights": lambda: credible_sets(X, y, sample_weight=np.full(150, 20)),
    }[how]()
    assert_holds(found, "x3")
    assert_allclose(found.by_feature["inclusion"], credible_sets(X, y).by_feature["inclusion"], atol=0.1)


def test_overdispersion_and_an_offset_are_no_effects():
    rng, X, task = correlated()
    y = rng.poisson(50 * np.exp(X[:, 20] / 3 + 0.4 * X[:, 3]) * rng.gamma(3, 1 / 3, 300))
    assert_holds(credible_sets(X, y, task, family="poisson", offset=X[:, 20] / 3), "x3")


def test_a_rare_feature_in_a_rare_case_is_no_effect():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((2000, 600), density=0.001, rng=rng).tocsr() > 0, rng.random(2000) < 0.02
    assert not members(credible_sets(X, y))


def test_a_feature_that_separates_the_classes_is_found():
    _, X, task = correlated(120, 8, rho=0)
    assert_holds(credible_sets(X, X[:, 0] > 0, task), "x0")


def test_many_small_effects_make_no_sets_of_their_own():
    rng, X, task = correlated(600, 200, rho=0.95)
    assert_holds(credible_sets(X, X @ rng.normal(0, 0.05, 200) + X[:, 7] + rng.normal(size=600), task), "x7")


def test_a_forced_column_is_adjusted_for_in_each_task():
    rng, X, task = correlated()
    found = credible_sets(X, X[:, 3] * (task - 0.5) * 3 + X[:, 30] + rng.normal(size=300), task, forced=[3])
    assert_holds(found, "x30")
    assert np.flatnonzero(np.isnan(found.by_feature["inclusion"])).tolist() == [3]


def test_many_forced_columns_leave_small_tasks_their_evidence():
    rng, X, _ = correlated(400, 100, rho=0.6)
    task = np.arange(400) % 10
    y = X[:, :6].sum(axis=1) + X[:, 5] * (task - 4) / 3 + 0.4 * X[:, 50] + rng.normal(size=400)
    assert_holds(credible_sets(X, y, task, forced=list(range(6))), "x50")


def test_a_marker_does_not_take_on_the_bend_of_a_forced_column():
    rng, X, task = correlated()
    X[:, 3] = rng.uniform(-2, 2, 300)
    X[:, 10] = X[:, 3] ** 2 + rng.normal(size=300)
    assert_holds(credible_sets(X, X[:, 3] ** 2 + X[:, 30] + rng.normal(size=300), task, forced=[3]), "x30")


@pytest.mark.filterwarnings("ignore:Filled")
def test_a_text_column_is_one_candidate_and_empty_cells_make_no_proxy():
    rng, X, task = correlated(600, 20)
    level = rng.integers(0, 5, 600)
    y, X[:, 15] = np.array([-2, 0, 2, 1, -1])[level] + X[:, 3] + rng.normal(size=600), X[:, 15] + (level == 2)
    X[rng.random(600) < 0.3, 3] = np.nan
    table = pl.DataFrame(X).with_columns(region=np.array([*"abcde"])[level], size=task * 2.5)
    found = credible_sets(table, y, task)
    assert_holds(found, "region", "column_3")
    assert found.by_feature["feature"].tolist() == table.columns
    assert "in no set: size." in str(found)


def test_the_limit_on_effects_is_told():
    rng, X, task = correlated(p=8, rho=0)
    y = X.sum(axis=1) + rng.normal(size=300)
    assert len(members(credible_sets(X, y, task))) == 8
    assert "stopped at max_effects" in str(credible_sets(X, y, task, max_effects=2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"family": "huber"}, "needs a likelihood"),
        ({"y": np.array([*"abcde"] * 60)}, "two classes at most"),
        ({"groups": np.arange(300) % 6}, "more groups than tasks"),
        ({"max_effects": 0}, "whole number"),
    ],
)
def test_what_it_cannot_judge_is_refused(settings, message):
    _, X, task = correlated()
    with pytest.raises(InputError, match=message):
        credible_sets(**{"X": X, "y": X[:, 0], "task": task} | settings)


def test_the_strategy_predicts_and_keeps_its_sets(tmp_path):
    rng, X, task = correlated(p=10)
    truth = X[:, 3] + X[:, 9] * (task == 1) + 5 * task
    model = TransferRegressor("susie").fit(X, y := truth + rng.normal(size=300), task)
    model.save(tmp_path / "model.kin")
    again = load(tmp_path / "model.kin")
    assert np.mean((again.predict(X, task) - truth) ** 2) < 0.05
    assert again._model.parts[SingleEffects].sets == model._model.parts[SingleEffects].sets != ()
    from_moments = TransferRegressor("susie").fit_summaries([summarize(X, y, task)])
    assert_allclose(from_moments.coef_, model.coef_, atol=1e-4)
    assert SingleEffects not in from_moments._model.parts


@pytest.mark.exhaustive
def test_the_command_and_the_report(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "kinlasso", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    rng, X, task = correlated(120, 50, rho=0.5)
    table = pl.DataFrame(X).rename({"column_3": "=<b>"})
    table.with_columns(y=X[:, 3] + X[:, 9] + rng.normal(size=120), site=task % 2).write_csv(
        tmp_path / "d.csv"
    )
    roles = "d.csv", "--y", "y", "--task", "site", "--force", "column_9"
    (row,) = csv.DictReader(run("credible-sets", *roles, "--csv", "--plot", "sets.svg").splitlines())
    assert (list(row), row["feature"]) == (["set", "feature", "probability", "differs"], "'=<b>")
    assert "<svg" in (tmp_path / "sets.svg").read_text()
    run("fit", *roles, "--strategy", "ridge", "--cv", "2", "-o", "m.kin")
    run("report", "m.kin", "--data", "d.csv", "-o", "r.html")
    lead = (tmp_path / "r.html").read_text(encoding="utf-8").partition('<div class="finding">')[2]
    assert lead.split("</p>")[0].endswith(
        "1 credible set holds an effect with a probability of 95%: =&lt;b&gt;."
    )


def test_an_outlier_makes_no_set_of_a_rare_feature_but_an_effect_does():
    rng = np.random.default_rng(0)
    X, task = 1.0 * (rng.random((300, 20)) < 0.03), np.arange(300) % 3
    X[:, 1] = np.arange(300) < 3
    y = 3 * X[:, 0] + rng.normal(size=300)
    y[0] = 9
    assert_holds(credible_sets(X, y, task), "x0")
