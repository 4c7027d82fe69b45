import math

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

from kinlasso import TransferRegressor
from kinlasso.plugin import InputError
from oracle import minimise
from samples import estimator, folds_by, related

NAMED = [
    "separate",
    "pooled",
    "trans-lasso",
    "pretraining",
    "offset",
    "support",
    "offset-or-support",
    "joint",
    "global",
    "auto",
]


def lasso(Z, y, task, lam, weights):
    w, b = cp.Variable(Z.shape[1]), cp.Variable(task.max() + 1)
    free = np.isfinite(weights)
    penalty = lam * np.where(free, weights, 0) @ cp.abs(w)
    minimise(cp.sum_squares(y - Z @ w - b[task]) / (2 * len(y)) + penalty, [cp.multiply(~free, w) == 0])
    return np.where(abs(w.value) > 1e-8, w.value, 0)


@pytest.mark.parametrize("features", [8, 60])
@pytest.mark.parametrize(("kappa", "delta"), [(0, 0), (1, 0), (0.6, 1.5), (0, math.inf), (1.3, math.inf)])
def test_both_stages_agree_with_cvxpy(kappa, delta, features):
    X, y, task = related(features=features)
    X = X * np.linspace(0.5, 3, features) + 2
    params = {"kappa": kappa, "delta": delta, "lambda_pool": 0.25, "lambda_task": 0.15}
    model = TransferRegressor("joint", params=params, tol=1e-12).fit(X, y, task)

    Z = X / X.std(axis=0)
    u = lasso(Z, y, task, 0.25, np.ones(features))
    assert 0 < np.count_nonzero(u) < features
    if kappa or delta:
        assert_allclose(model.pooled_coef_ * X.std(axis=0), u, atol=1e-6)
    for t in range(3):
        own = task == t
        v = lasso(Z[own], y[own] - kappa * Z[own] @ u, task[own] * 0, 0.15, np.where(u == 0, 1 + delta, 1))
        assert_allclose(model.coef_[t] * X.std(axis=0), kappa * u + v, atol=1e-6)
        assert model.intercept_[t] == pytest.approx(np.mean(y[own] - X[own] @ model.coef_[t]))


@given(st.integers(0, 99), st.floats(0, 1.5), st.floats(0, 5), st.floats(0.02, 1), st.sampled_from([8, 60]))
def test_the_second_stage_meets_its_optimality_conditions(seed, kappa, delta, lam, features):
    X, y, task = related(seed=seed, features=features)
    params = {"kappa": kappa, "delta": delta, "lambda_pool": 0.2, "lambda_task": lam}
    model = TransferRegressor(params=params, standardize=False, tol=1e-13).fit(X, y, task)
    residual, bound = y - model.predict(X, task), lam * (1 + delta * (model.pooled_coef_ == 0))
    for t, v in enumerate(model.coef_ - kappa * model.pooled_coef_):
        pull, moved = X[task == t].T @ residual[task == t] / np.sum(task == t), abs(v) > 1e-12
        assert np.all(abs(pull) <= bound + 1e-5)
        assert_allclose(pull[moved], (bound * np.sign(v))[moved], atol=1e-5)


def test_cross_validation_refits_the_pooled_stage_in_every_fold():
    X, y, task = related(features=60)
    fixed = {"kappa": 0.8, "delta": 1, "lambda_pool": 0.1}
    splits, settings = folds_by(np.arange(len(y))), {"standardize": False, "tol": 1e-12}
    results = TransferRegressor("joint", params=fixed, cv=splits, **settings).fit(X, y, task).cv_results_
    # The path starts so high that the second stage adds nothing.
    by_hand = TransferRegressor("joint", params=fixed | {"lambda_task": math.inf}, **settings)
    errors = [by_hand.fit(X[a], y[a], task[a]).predict(X[b], task[b]) - y[b] for a, b in splits]
    assert results["loss"][0] == pytest.approx(np.mean(np.concatenate(errors) ** 2), rel=1e-6)


@pytest.mark.parametrize(
    ("strategy", "holds"),
    [
        ("separate", lambda kappa, delta: kappa == delta == 0),
        ("trans-lasso", lambda kappa, delta: (kappa, delta) == (1, 0)),
        ("pretraining", lambda kappa, delta: kappa == pytest.approx(1 - 1 / (1 + delta))),
        ("offset", lambda kappa, delta: kappa > 0 == delta),
        ("support", lambda kappa, delta: kappa == 0),
        ("offset-or-support", lambda kappa, delta: 0 in (kappa, delta)),
    ],
)
def test_a_strategy_keeps_to_its_declaration(strategy, holds):
    params = TransferRegressor(strategy).fit(*related(features=30)).params_
    for t in range(3):
        assert holds(*(p[t] if isinstance(p, dict) else p for p in (params["kappa"], params["delta"])))


@pytest.mark.parametrize("strategy", NAMED)
def test_the_reported_hyperparameters_give_the_same_model(strategy):
    data = related()
    tuned = TransferRegressor(strategy, one_se=strategy == "auto", tol=1e-12).fit(*data)
    params = {name: value for name, value in tuned.params_.items() if name != "s"}
    again = TransferRegressor("joint", params=params, tol=1e-12).fit(*data)
    assert_allclose(again.coef_, tuned.coef_, atol=1e-6)


def test_one_y_and_no_task_is_a_tuned_lasso():
    X, y, _ = related(features=60)
    model = TransferRegressor(standardize=False, tol=1e-12).fit(X, y)
    peer = Lasso(model.params_["lambda_task"], tol=1e-12).fit(X, y)
    assert 3 <= np.count_nonzero(peer.coef_) < 40
    assert_allclose(model.predict(X), peer.predict(X), atol=1e-6)


def test_a_relaxed_fit_is_least_squares_on_the_support():
    X, y, _ = related()
    plain, relaxed = (
        TransferRegressor(params={"lambda_task": 0.5}, relax=r).fit(X, y) for r in (False, True)
    )
    support = plain.coef_[0] != 0
    assert 0 < support.sum() < 8
    assert not relaxed.coef_[0, ~support].any()
    least = np.linalg.lstsq(np.c_[X[:, support], np.ones(len(y))], y)[0]
    assert_allclose(relaxed.coef_[0, support], least[:-1], atol=1e-4)


@pytest.mark.parametrize(
    ("strategy", "params", "message"),
    [
        ("offset", {"kapa": 1}, "nearest is 'kappa'"),
        ("offset", {"delta": 1}, "fixes delta at 0"),
        ("joint", {"delta": -1}, "at least 0"),
        ("joint", {"kappa": {7: 1}}, "7"),
        ("joint", {"lambda_pool": math.inf}, "finite"),
        ("pretraining", {"s": 2}, "from 0 to 1"),
        ("ofset", None, "offset"),
    ],
)
def test_a_bad_choice_is_named(strategy, params, message):
    with pytest.raises(InputError, match=message):
        TransferRegressor(strategy, params=params).fit(*related())


@pytest.mark.full
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("penalty", ["mcp", pytest.param("scad", marks=pytest.mark.exhaustive)])
def test_a_concave_penalty_leaves_strong_coefficients_unshrunk_and_survives_separable_classes(penalty):
    X, y, task = related(sizes=(200, 200))
    params = {"lambda_pool": 0.2, "lambda_task": 0.15, "kappa": 0, f"{penalty}_gamma": 3, "delta": 0.1}
    model = TransferRegressor("joint", penalty=penalty, params=params, tol=1e-9).fit(X, y, task)
    least_squares = np.linalg.lstsq(np.c_[X[:200, :4], np.ones(200)], y[:200])[0]
    np.testing.assert_allclose(model.coef_[0], [*least_squares[:4], 0, 0, 0, 0], atol=1e-6)
    X, y, task = related("logistic", sizes=(30, 30, 30), features=10)
    assert estimator("logistic", penalty=penalty, max_iter=500).fit(X, y, task).score(X, y, task=task) > 0.75
