"""Under Huber's loss, it does not matter how far out an outlier lies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kinlasso import TransferRegressor, regularization_path
from kinlasso.plugin import InputError
from kinlasso_plugins.tuners import Optuna
from samples import related

pytestmark = pytest.mark.filterwarnings("error", "ignore:These cells are far outside")
X, y, task = related(sizes=(60, 50, 70), features=20)


def huber(strategy="separate", **settings):
    return TransferRegressor(strategy, family="huber", **settings)


def spoilt(value, y=y):
    y = y.copy()
    y[5] = value
    return y


@pytest.mark.parametrize("strategy", ["auto", "separate", "pooled"])
def test_an_outlier_of_any_size_costs_little(strategy):
    clean = huber(strategy, cv=3).fit(X, y, task).coef_
    for sign in 1, -1:
        near, *far = (huber(strategy, cv=3).fit(X, spoilt(sign * k), task).coef_ for k in (1e3, 1e6, 1e12))
        assert_allclose(far, [near] * 2, atol=1e-9)
        assert np.sum((near - clean) ** 2) < 0.05 * np.sum(clean**2)


@pytest.mark.parametrize(
    ("settings", "data"),
    [
        ({}, {"y": np.c_[y, -100 * y]}),
        ({}, {"y": y.clip(1), "task": task}),
        ({}, {"y": y + 1e4 * X[:, 9], "task": task, "offset": 1e4 * X[:, 9]}),
        ({"target": 1}, {"y": y + 1e5 * task, "task": task}),
        ({"target": 1, "sources": 0}, {"y": y, "task": task, "sample_weight": 1 + task / 2}),
    ],
    ids=["outcomes", "ties", "offset", "source", "weights"],
)
def test_nor_does_it_with_other_data(settings, data):
    near, far = (
        huber("pooled", **settings).fit(X, **data | {"y": spoilt(k, data["y"])}) for k in (1e6, 1e12)
    )
    assert_allclose(far.coef_, near.coef_, atol=1e-9)
    assert not far.coef_.all()


@pytest.mark.parametrize("threshold", [1, 30])
def test_the_solution_is_that_of_the_true_y_even_if_a_far_value_is_no_outlier(threshold):
    skewed, lam = X.copy(), 0.05
    skewed[7, 0] = 300
    true = spoilt(1e9, y + 1.5 * (skewed[:, 0] - X[:, 0]))[:179]
    params = {"lambda_task": lam, "threshold": threshold}
    model = huber(params=params, standardize=False, tol=1e-9).fit(skewed[:179], true)
    delta = threshold * 1.4826 * np.median(abs(true - np.median(true)))
    residual = true - model.predict(skewed[:179])
    score, coef = skewed[:179].T @ residual.clip(-delta, delta) / 179, model.coef_[0]
    assert abs(residual[7]) < delta
    assert_allclose(score[coef != 0], lam * np.sign(coef[coef != 0]), atol=1e-4)
    assert abs(score).max() < lam + 1e-4


def test_a_path_is_optimal_however_far_out_an_outlier_lies():
    path = regularization_path(X, spoilt(1e12), [0.05], family="huber")
    coef, residual = path.coef[0], spoilt(1e12) - X @ path.coef[0] - path.intercept[0]
    score = X.T @ residual.clip(-1, 1) / len(X)
    assert_allclose(score[coef != 0], 0.05 * np.sign(coef[coef != 0]), atol=1e-3)
    assert abs(score).max() < 0.051


def test_least_squares_keeps_every_value():
    model = TransferRegressor(params={"lambda_task": np.inf}).fit(X, spoilt(1e6))
    assert model.intercept_ == pytest.approx(spoilt(1e6).mean())


def test_an_outlier_costs_a_stored_study_little(tmp_path):
    clean, far = (
        huber(tuner=Optuna(1, storage=tmp_path / name)).fit(X, values, task).coef_
        for name, values in [("clean", y), ("far", spoilt(1e12))]
    )
    assert np.sum((far - clean) ** 2) < 0.05 * np.sum(clean**2)


def test_a_stored_study_refuses_a_far_value_that_is_no_outlier(tmp_path):
    skewed = X.copy()
    skewed[7, 0] = 3000
    model = huber(tuner=Optuna(1, storage=tmp_path / "study"), params={"lambda_task": 1e-4})
    with pytest.raises(InputError, match="Tune without storage"):
        model.fit(skewed, y + 1.5 * (skewed[:, 0] - X[:, 0]))
