"""Columns that are constant within every task explain the tasks' levels."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from kinlasso import TransferClassifier, TransferRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*the pooled model")


def schools(tasks=30, rows=12, effect=1.0, spread=0.3, seed=0):
    """X, η and task. Column 0 varies by row, 1 describes the tasks and acts, and 2 describes them idly."""
    rng = np.random.default_rng(seed)
    task = np.repeat(np.arange(tasks), rows)
    X = np.c_[rng.normal(size=len(task)), rng.normal(3, 1, size=(tasks, 2))[task]]
    return X, X[:, 0] + effect * (X[:, 1] - 3) + spread * rng.normal(size=tasks)[task], task


def noisy(eta):
    return eta + np.random.default_rng(1).normal(size=len(eta))


def regress(X, y, task, strategy="pooled", **arguments):
    return TransferRegressor(strategy, **{"cv": 3, **arguments}).fit(X, y, task=task)


def test_forced_descriptors_are_least_squares_on_the_means_of_equal_tasks():
    X, eta, task = schools()
    y = noisy(eta)
    model = regress(X, y, task, forced=[1, 2])
    levels = (y - model.pooled_coef_[0] * X[:, 0]).reshape(30, -1).mean(axis=1)
    expected = np.linalg.lstsq(np.c_[X[::12, 1:], np.ones(30)], levels)[0][:2]
    assert np.allclose(model.coef_[:, 1:], expected)
    assert np.allclose(model.pooled_coef_[1:], expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_chosen_descriptor_is_shrunk_by_its_f_statistic(form):
    X, eta, task = schools(effect=0.3)
    y = noisy(eta)
    model = regress(form(X), y, task)
    levels, z = (y - model.pooled_coef_[0] * X[:, 0]).reshape(30, -1).mean(axis=1), X[::12, 1]
    explained = np.corrcoef(levels, z)[0, 1] ** 2
    shrunk = np.polyfit(z, levels, 1)[0] * (1 - (1 - explained) / (28 * explained))
    assert np.allclose(model.coef_[:, 1:], [shrunk, 0])


@pytest.mark.parametrize("strategy", ["auto", "separate"])
def test_a_new_task_gains_and_known_tasks_keep_their_predictions(strategy):
    X, eta, task = schools()
    known = task < 20
    rows = X[known], noisy(eta)[known], task[known]
    model = regress(*rows, strategy, unknown_task="pooled")
    assert np.std(model.predict(X[~known], task="new") - eta[~known]) < 0.5
    residuals = model.predict(rows[0], task=rows[2]) - rows[1]
    shrinkage = 0.4 if strategy == "auto" else 1e-6
    assert abs(residuals.reshape(20, -1).mean(axis=1)).max() < shrinkage


@pytest.mark.parametrize("family", ["logistic", "multinomial", "ordinal", "poisson", "cox", "huber"])
def test_every_family_finds_the_effect(family):
    X, eta, task = schools(tasks=40, rows=40)
    rng = np.random.default_rng(2)
    y = {
        "logistic": eta + rng.logistic(size=len(eta)) > 0,
        "multinomial": (np.outer(eta, [0, 0.5, 1]) + rng.gumbel(size=(len(eta), 3))).argmax(axis=1),
        "ordinal": np.digitize(eta + rng.logistic(size=len(eta)), [-1, 1]),
        "poisson": rng.poisson(np.exp(eta - 1)),
        "cox": np.c_[rng.exponential(np.exp(-eta)), np.ones(len(eta))],
        "huber": eta + rng.standard_t(2, len(eta)),
    }[family]
    kind = TransferClassifier if family in ("logistic", "multinomial", "ordinal") else TransferRegressor
    named = {} if family in ("logistic", "multinomial") else {"family": family}
    coef = np.atleast_2d(kind("pooled", cv=3, **named).fit(X, y, task=task).pooled_coef_)
    assert (coef[-1] - coef[0] if family == "multinomial" else coef[0])[1] == pytest.approx(1, abs=0.2)


def test_a_text_column_enters_whole_and_sources_lend_their_levels():
    X, eta, task = schools(effect=0)
    sector = np.array(["private", "public", "church"])[task % 3]
    table = pl.DataFrame({"x": X[:, 0], "sector": sector})
    model = regress(table, noisy(eta) + 2 * (sector == "public"), task, target=0)
    church, private, public = np.ravel(model.coef_)[1:]
    assert (public - private, church - private) == pytest.approx((2, 0), abs=0.4)


@pytest.mark.parametrize(
    "arguments",
    [
        {"max_features": 1},
        {"bounds": {1: (None, 0)}},
        {"penalty_weights": [1, np.inf, 1]},
        {"penalty_weights": [1, 20, 1]},
        {"params": {"lambda_pool": 0.01}},
        {"scale_tasks": True},
    ],
    ids=str,
)
def test_settings_that_keep_a_descriptor_out(arguments):
    X, eta, task = schools()
    coef = regress(X, noisy(eta), task, **arguments).coef_
    assert coef[:, 0].all()
    assert not coef[:, 1:].any()


def test_limits_hold_for_a_descriptor_that_enters():
    X, eta, task = schools()
    y = noisy(eta)
    assert np.allclose(regress(X, y, task, bounds={1: (0, 0.5)}).coef_[:, 1], 0.5)
    assert not regress(X * [1, -1, 1], y, task, penalty="nonnegative").coef_[:, 1].any()


@pytest.mark.parametrize("strategy", ["auto", "pooled"])
def test_a_forced_descriptor_counts_once_in_max_features(strategy):
    X, eta, task = schools(tasks=12)
    for most, used in (1, [False, False, True]), (2, [True, False, True]):
        model = regress(X, noisy(eta), task, strategy, forced=[2], max_features=most)
        assert model.coef_.any(axis=0).tolist() == used


def test_a_descriptor_moves_a_new_tasks_slope_through_a_pair():
    X, eta, task = schools()
    eta, known = eta + X[:, 0] * (X[:, 1] - 3), task < 24
    rows = X[known], noisy(eta)[known], task[known]
    model = regress(*rows, "auto", terms={(0, 1): "pair"}, unknown_task="pooled")
    assert np.std(model.predict(X[~known], task="new") - eta[~known]) < 0.6


@pytest.mark.parametrize(
    "shape", [{"tasks": 4, "effect": 5}, {"effect": 0, "spread": 3, "rows": 40}], ids=str
)
def test_the_tasks_are_the_evidence_and_not_the_rows(shape):
    X, eta, task = schools(**shape)
    assert not regress(X, noisy(eta), task).pooled_coef_[1:].any()


def test_equal_levels_leave_nothing_to_explain():
    X, _, task = schools(tasks=8)
    model = regress(X, np.ones(len(X)), task, "auto")
    assert np.allclose(model.coef_, 0)
    assert np.allclose(model.intercept_, 1)


def moved_slopes():
    X, eta, task = schools()
    return X + np.array([5, 0, 0]), eta + 0.7 * X[:, 0] * (X[:, 1] - 3), task


def test_the_default_finds_a_pair_that_helps_new_tasks_and_leaves_known_ones():
    X, eta, task = moved_slopes()
    known = task < 24
    rows = X[known], noisy(eta)[known], task[known]
    model, lines = (regress(*rows, "auto", terms=terms, unknown_task="pooled") for terms in (None, "lines"))
    assert list(model.coef_names_) == ["x0", "x0:x1", "x1", "x2"]
    assert model.pooled_coef_[1] == pytest.approx(0.7, abs=0.15)
    assert np.allclose(model.predict(rows[0], task=rows[2]), lines.predict(rows[0], task=rows[2]))
    errors = [np.std(one.predict(X[~known], task="new") - eta[~known]) for one in (model, lines)]
    assert errors[0] < 0.75 * errors[1]


@pytest.mark.parametrize(
    "arguments",
    [
        {"terms": "curves"},
        {"max_features": 1},
        {"bounds": {0: (0, None)}},
        {"penalty_weights": [1, np.inf, 1]},
        {"penalty_weights": [1, 20, 1]},
    ],
    ids=str,
)
def test_settings_that_keep_a_descriptors_pair_out(arguments):
    X, eta, task = moved_slopes()
    assert "x0:x1" not in regress(X, noisy(eta), task, "auto", **arguments).coef_names_


def test_slopes_that_differ_for_no_reason_get_no_pair():
    X, eta, task = schools()
    y = noisy(eta) + 0.7 * X[:, 0] * np.random.default_rng(3).normal(size=30)[task]
    assert "x0:x1" not in regress(X, y, task, "auto").coef_names_


@pytest.mark.parametrize("carries_over", [True, False])
def test_a_pair_needs_the_levels_to_follow_it(carries_over):
    rng = np.random.default_rng(0)
    task = np.arange(800) % 40
    z, mean = rng.normal(size=(2, 40))[:, task]
    x = mean + rng.normal(size=800)
    y = x + z * (x if carries_over else x - mean) / 2 + rng.normal(size=800)
    model = TransferRegressor().fit(np.c_[x, z], y, task)
    assert any(":" in name for name in model.coef_names_) == carries_over
