"""Forced features are unpenalised in the shared part, and tasks borrow them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kinlasso import TransferClassifier, TransferRegressor
from kinlasso.plugin import InputError, Pooled, Recipe
from kinlasso_plugins.mechanisms import Offset
from kinlasso_plugins.stages import RidgePooled
from samples import related

pytestmark = pytest.mark.filterwarnings("error")
X, y, task = related()


def centred(values):
    return values - np.array([values[task == t].mean(axis=0) for t in range(3)])[task]


def slope(x, y):
    """The least-squares slope that the tasks share, each with its own intercept."""
    return centred(x) @ y / (centred(x) @ x)


def clinics():
    """Women are ill less often, but the only three of the last clinic all are."""
    rng = np.random.default_rng(0)
    site = np.repeat(["large", "medium", "small"], [200, 120, 30])
    female = np.r_[rng.random(320) < 0.5, np.arange(30) < 3]
    frame = pd.DataFrame(rng.normal(size=(350, 3)), columns=["age", "dose", "bmi"])
    ill = frame.dose - 1.5 * female + 1 + rng.logistic(size=350) > 0
    return frame.assign(sex=np.where(female, "f", "m")), ill | (female & (site == "small")), site


@pytest.mark.full
@pytest.mark.parametrize(
    ("strategy", "settings"),
    [
        ("auto", {"forced": ["age", "sex"]}),
        ("auto", {"penalty_weights": {"age": 0, "sex": 0}}),
        ("auto", {"forced": ["age", "sex"], "max_features": 2}),
        ("auto", {"forced": ["age", "sex"], "pretrained": {"dose": 1}}),
        pytest.param(
            "data-shared",
            {"forced": ["age", "sex"], "params": {"task_ratio": 1, "lambda_task": 0.02}},
            marks=pytest.mark.exhaustive,
        ),
    ],
)
def test_a_small_task_borrows_what_it_cannot_estimate(strategy, settings):
    model = TransferClassifier(strategy, **settings).fit(*clinics())
    women = model.coef_[:, 3] - model.coef_[:, 4]
    assert (women[:2] < -0.7).all()
    assert -2 < women[2] < 0.5
    assert model.coef_[:, 0].all()
    assert model.coef_[:, 1].any() == ("max_features" not in settings)


@pytest.mark.parametrize("kappa", [0, 0.5, 1])
def test_a_departure_is_the_lasso_from_the_whole_pooled_coefficient(kappa):
    x, lam = X[:, 3], 0.25
    params = {"lambda_pool": 1e3, "kappa": kappa, "delta": np.inf, "lambda_task": lam}
    model = TransferRegressor("joint", params=params, forced=3, standardize=False, tol=1e-12).fit(X, y, task)
    shared, sizes = slope(x, y), np.bincount(task)
    score = np.bincount(task, centred(x) * (y - shared * x)) / sizes
    departure = np.sign(score) * (abs(score) - lam).clip(0) / (np.bincount(task, centred(x) ** 2) / sizes)
    assert np.count_nonzero(departure) > 0
    assert_allclose(model.pooled_coef_, shared * np.eye(8)[3], atol=1e-6)
    assert_allclose(model.coef_, np.outer(shared + departure, np.eye(8)[3]), atol=1e-6)


def test_with_no_shared_part_each_task_fits_it_unpenalised():
    model = TransferRegressor("separate", params={"lambda_task": np.inf}, forced=3).fit(X, y, task)
    expected = [np.polyfit(X[task == t, 3], y[task == t], 1)[0] for t in range(3)]
    assert_allclose(model.coef_, np.outer(expected, np.eye(8)[3]), atol=1e-5)


def test_a_pretrained_model_is_completed_by_the_forced_features_that_it_lacks():
    model = TransferRegressor("pooled", pretrained={"x0": 2, "x1": -1}, forced=[0, 2]).fit(X, y, task)
    expected = [2, -1, slope(X[:, 2], y - X[:, :2] @ [2, -1]), *[0] * 5]
    assert_allclose(model.coef_, [expected] * 3, atol=1e-5)


def test_the_ridge_of_the_pooled_stage_spares_it():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(len(y), 60))
    dense = wide.sum(axis=1) / 5 + rng.normal(size=len(y))
    strategy = Recipe("", [Pooled(), RidgePooled()], [Offset()], {"kappa": 1})
    model = TransferRegressor(strategy, forced=0, tol=1e-12).fit(wide, dense, task)
    assert model.params_["ridge_pool"] > 0
    assert slope(wide[:, 0], dense - wide @ model.pooled_coef_) == pytest.approx(0, abs=1e-5)


def test_if_all_features_are_forced_the_units_of_y_do_not_matter():
    plain, large = (TransferRegressor("trans-lasso", forced=range(8)).fit(X, y * k, task) for k in (1, 1e8))
    assert_allclose(large.coef_ / 1e8, plain.coef_, atol=1e-4)


def test_it_leaves_its_groups():
    groups = {"first": [0, 1, 2], "second": [2, 3]}
    model = TransferRegressor("group-lasso", params={"lambda_task": 1e3}, feature_groups=groups, forced=2)
    assert np.flatnonzero(model.fit(X, y, task).coef_.any(axis=0)).tolist() == [2]


def test_a_strategy_that_penalises_directions_refuses_it():
    with pytest.raises(InputError, match="nor forced"):
        TransferRegressor("mtrl", forced=0).fit(X, y, task)
