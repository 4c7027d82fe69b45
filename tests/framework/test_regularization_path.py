"""Whole paths on data of every shape that has a kernel of its own."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import ElasticNet as PeerNet
from sklearn.linear_model import Lasso

from kinlasso import TransferRegressor, regularization_path
from kinlasso.plugin import InputError, NonNegative, Path, boxed
from kinlasso_plugins.losses import Huber
from kinlasso_plugins.penalties import L1, ElasticNet
from samples import estimator, related
from studies.benchmark.data import simulated, spectra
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


@pytest.mark.full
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
    logistic, group = Problem(X, 1.0 * (y > -1), "logistic"), Problem(X, y, size=5)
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
        ({"y": np.arange(300) % 3, "family": "logistic"}, "multinomial"),
        ({"y": np.ones((300, 2))}, "2 columns"),
        ({"solver": "admm", "penalty": "mcp"}, "convex"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(InputError, match=message):
        regularization_path(**dict(zip("Xy", draw("tall"), strict=True)) | change)


def spoilt(array, index, value):
    array = np.array(array, dtype=float if isinstance(value, float) else object)
    array[index] = value
    return array


X, Y = draw("tall")
MISTAKES = {
    "tol must be": {"tol": 0},
    "max_iter must be": {"max_iter": 2.5},
    "nearest is 'elastic-net'": {"penalty": "elastic"},
    r"Did you mean ElasticNet\(\)": {"penalty": ElasticNet},
    "neither a penalty": {"penalty": (0.5,)},
    "3 is neither a penalty": {"penalty": NonNegative(3)},
    "l1_ratio of ElasticNet": {"penalty": ElasticNet(2)},
    "nearest is 'poisson'": {"family": "poison"},
    "neither a family, a loss": {"family": 3},
    "threshold of Huber": {"family": Huber(-1)},
    "No solver is called": {"solver": "lbfgs"},
    "neither a solver": {"solver": 3},
    "each of 20 features": {"feature_groups": [1, 2]},
    "rows × features": {"X": X[:, 0]},
    "NaN in column 'x3', first in row 7": {"X": spoilt(X, ([9, 7], [0, 3]), np.nan)},
    "NaN in column 'x2', first in row 8": {"X": np.asfortranarray(spoilt(X, ([9, 8], [0, 2]), np.nan))},
    "infinity in column 'x4', first in row 5": {"X": sparse.csc_array(spoilt(X, (5, 4), -np.inf))},
    "infinity in column 'b', first in row 5": {
        "X": pl.DataFrame(spoilt(X[:, :2], (5, 1), np.inf), ["a", "b"])
    },
    "too large to square, in column 'x1', first in row 2": {"X": spoilt(X, (2, 1), 1e200)},
    "convert string": {"X": spoilt(X, (0, 0), "north")},
    "not 'dict'": {"X": spoilt(X, (0, 0), {})},
    "X's 300 rows": {"y": Y[1:]},
    "y contains NaN: row 4": {"y": spoilt(Y, 4, np.nan)},
    "y contains NaN: row 1": {"y": spoilt(np.ones((300, 2)), ([6, 1], [0, 1]), np.nan), "family": "cox"},
    "y must hold numbers": {"y": spoilt(Y, 4, "high")},
    "Counts cannot be negative": {"family": "poisson"},
    "Gamma needs y to be": {"y": spoilt(np.ones(300), 4, 0.0), "family": "gamma"},
    "only one class": {"y": np.ones(300), "family": "logistic"},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_gets_the_same_message_as_from_the_estimators(message):
    settings = {"X": X, "y": Y, "family": "gaussian"} | MISTAKES[message]
    data = settings.pop("X"), settings.pop("y")
    with pytest.raises(InputError, match=message) as from_path:
        regularization_path(*data, **settings)
    with pytest.raises(InputError) as from_estimator:
        estimator(settings.pop("family"), "separate", **settings).fit(*data)
    assert str(from_path.value) == str(from_estimator.value)


class Recorder:
    """A solver that keeps its problem, and is no subclass of `Solver`."""

    slices_parameters = True

    def refusal(self, problem):
        return None

    def solve(self, problem, lambdas, start, tol, max_iter):
        self.problem = problem
        return Path(problem.centre[None], np.zeros((1, 1, 1)), np.zeros(1))


@pytest.mark.parametrize("order", "CF")
def test_the_solver_gets_x_and_the_penalty_as_given(order):
    given, solver = np.array(X, order=order), Recorder()
    regularization_path(given, Y, 0.1, penalty=NonNegative(ElasticNet(0.3, y_scale=7)), solver=solver)
    assert np.shares_memory(solver.problem.data.X, given)
    assert_allclose(solver.problem.data.X, X)
    assert solver.problem.penalty == ElasticNet(0.3, y_scale=7)
    assert solver.problem.nonnegative


def test_a_penalty_s_parameters_stay_with_their_features_when_groups_interleave():
    solver, upper = Recorder(), np.arange(4.0)
    regularization_path(
        X[:, :4], Y, 0.1, penalty=boxed(L1(), upper=upper), feature_groups=[0, 1, 0, 1], solver=solver
    )
    assert_allclose(solver.problem.data.X, X[:, solver.problem.penalty.upper.astype(int)])


@pytest.mark.parametrize("family", ["poisson", "multinomial", "cox"])
def test_a_wide_path_of_any_family_reaches_an_independent_gap(family):
    X, y, _ = simulated(family, 60, 150, 1)
    order = np.argsort(y[:, 0]) if family == "cox" else slice(None)
    problem = Problem(X[order], y[order].astype(float), family)
    path = regularization_path(problem.X, y[order], problem.lambdas, family=family, fit_intercept=False)
    assert problem.gap(path.coef.reshape(100, -1)) < 1.01e-6
    assert problem.gap(0.99 * path.coef.reshape(100, -1)) > 1e-4
