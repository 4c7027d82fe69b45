"""Whole paths on data of every shape that has a kernel of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import ElasticNet as PeerNet
from sklearn.linear_model import Lasso

from kinlasso import TransferRegressor, regularization_path
from kinlasso.plugin import InputError
from kinlasso_plugins.penalties import ElasticNet
from samples import related
from studies.benchmark.data import spectra
from studies.benchmark.problem import Problem

pytestmark = pytest.mark.filterwarnings("error")
SHAPES = {"tall": (300, 20, np.array), "wide": (41, 600, np.array), "sparse": (60, 600, sparse.csc_array)}


def draw(shape, family="gaussian"):
    rows, features, form = SHAPES[shape]
    X, y, _ = related(family, sizes=[rows], features=features)
    return form((X + 0.3) * (abs(X) > 0.5)), y


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_lasso_agrees_with_scikit_learn(shape, intercept):
    X, y = draw(shape)
    path = regularization_path(X, y, fit_intercept=intercept, tol=1e-12)
    assert not path.coef[0].any()
    assert path.coef[1].any()
    assert path.lambdas[-1] == pytest.approx(path.lambdas[0] / 100)
    for step in 10, 50, 99:
        peer = Lasso(path.lambdas[step], fit_intercept=intercept, tol=1e-13, max_iter=10**6).fit(X, y)
        assert_allclose(path.coef[step], peer.coef_, atol=1e-6)
        assert_allclose(path.intercept[step], peer.intercept_, atol=1e-6)


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_the_elastic_net_at_lambdas_in_any_order(shape):
    X, y = draw(shape)
    path = regularization_path(X, y, [0.02, 0.5, 0.1], penalty=ElasticNet(0.1), tol=1e-13)
    for lam, coef in zip([0.02, 0.5, 0.1], path.coef, strict=True):
        assert_allclose(
            coef, PeerNet(lam, l1_ratio=0.1, tol=1e-13, max_iter=10**6).fit(X, y).coef_, atol=1e-6
        )


@pytest.mark.parametrize("shape", SHAPES)
def test_logistic_and_group_paths_reach_an_independent_gap(shape):
    X, y = draw(shape)
    logistic, group = Problem(X, 1.0 * (y > -1), logistic=True), Problem(X, y, size=5)
    path = regularization_path(X, logistic.y, logistic.lambdas, family="logistic", fit_intercept=False)
    assert logistic.gap(path.coef) < 1.01e-6
    path = regularization_path(X, y, penalty="group", feature_groups=np.arange(X.shape[1]) // 5)
    assert_allclose(path.lambdas, group.lambdas)
    assert group.gap(path.coef) < 1.01e-6


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", ["multinomial", "cox"])
def test_coupled_losses_meet_the_optimality_conditions(family, shape):
    X, y = draw(shape, family)
    path = regularization_path(X, y, [0.2, 0.1, 0.05, 0.03], family=family, tol=1e-8)
    risk = np.exp(X @ path.coef[-1].T + path.intercept[-1])
    if family == "cox":
        at_risk = (y[:, 0] >= y[:, :1]) * risk
        residual = y[:, 1] - y[:, 1] @ (at_risk / at_risk.sum(axis=1, keepdims=True))
    else:
        residual = (y[:, None] == np.unique(y)) - risk / risk.sum(axis=1, keepdims=True)
    slope, coef = residual.T @ X / len(y), path.coef[-1]
    assert abs(slope).max() < 0.03 + 1e-6
    assert_allclose(slope[coef != 0], 0.03 * np.sign(coef[coef != 0]), atol=1e-6)


@pytest.mark.parametrize("strategy", ["auto", "separate"])
def test_nearly_collinear_spectra_converge(strategy):
    X, y, task = spectra()
    assert TransferRegressor(strategy, max_iter=200).fit(X, y, task).score(X, y, task=task) > 0.999


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lambdas": [0.1, -1]}, "lambdas"),
        ({"lambdas": "auto"}, "lambdas"),
        ({"tol": 0}, "tol"),
        ({"y": np.zeros(3)}, "rows"),
        ({"X": np.full((300, 2), np.nan)}, "NaN"),
        ({"feature_groups": [1, 2]}, "feature_groups"),
        ({"solver": "admm", "penalty": "mcp"}, "convex"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(InputError, match=message):
        regularization_path(**dict(zip("Xy", draw("tall"), strict=True)) | change)
