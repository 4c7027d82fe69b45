"""The penalty alone decides the coefficient of a feature that is constant in its task."""

from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import oracle
from kinlasso import TransferRegressor
from kinlasso._interfaces.registry import registry
from kinlasso.plugin import Recipe, declare, prox, traits, value
from kinlasso_plugins.losses import Squared
from kinlasso_plugins.mechanisms.data_shared import DataShared
from kinlasso_plugins.mechanisms.low_rank import SquaredTraceNorm
from kinlasso_plugins.penalties import L1, Group
from kinlasso_plugins.solvers import CoordinateDescent
from kinlasso_plugins.solvers.cd import design
from oracle import Reference, make_problem, make_tasks, minimise

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
full, exhaustive = pytest.mark.full, pytest.mark.exhaustive
LAMBDAS = np.array([0.3, 0.08])


@declare(convex=True, couples_tasks=True)
class FusedTasks(NamedTuple):
    """The distance of a block from its mean."""


@declare(convex=True, couples_features=True)
class FusedFeatures(NamedTuple):
    """The same, for a block of all features."""


def _value(penalty, w, lam):
    return lam * np.sqrt(((w - w.mean()) ** 2).sum())


def _prox(penalty, x, step, lam):
    apart = x - x.mean()
    length = np.sqrt((apart * apart).sum())
    return x - apart * (1.0 if length <= step * lam else step * lam / length)


for kind in FusedTasks, FusedFeatures:
    value.register(kind)(_value)
    prox.register(kind)(_prox)


def fused(block):
    return cp.norm(cp.vec(block - cp.sum(block) / block.size, order="C"))


@pytest.fixture
def fused_oracle(monkeypatch):
    monkeypatch.setattr(oracle, "penalty_term", lambda penalty, block: fused(block))


def with_constants(outcome="real", sizes=(14, 20, 11), as_sparse=False):
    """The first task has a constant and a zero column, and the last feature is constant in every task."""
    data = make_tasks(outcome, sizes)
    X = data.X.copy()
    X[data.rows[data.span(0)], 0], X[data.rows[data.span(0)], 4] = 1.7, 0.0
    X[data.rows, 5] = data.task + 0.5
    return replace(data, X=sparse.csr_array(X) if as_sparse else X)


def check(problem):
    reference = Reference(problem, LAMBDAS[-1])
    for entry in registry().entries("solver"):
        if not entry.value.refusal(problem):
            path = entry.value.solve(problem, LAMBDAS, None, 1e-9, 50_000)
            assert path.gap.max() <= 1e-9, entry.name
            assert reference.excess(path.coef[-1], path.intercept[-1]) < 1e-7, entry.name
            assert path.coef.min() >= 0 or not problem.nonnegative, entry.name


@pytest.mark.parametrize("changes", [("centre",), ("pull",), ("centre", "nonnegative")], ids=", ".join)
@pytest.mark.parametrize("penalty", [L1(), Group()], ids=repr)
def test_a_centre_or_a_pull_on_a_constant_feature(penalty, changes):
    check(make_problem(with_constants(), Squared(), penalty, *changes))


@pytest.mark.parametrize("on_rows", [False, pytest.param(True, marks=full)])
def test_a_norm_leaves_a_constant_feature_at_exactly_zero(on_rows, monkeypatch):
    monkeypatch.setattr(design, "suits_gram", lambda *_: not on_rows)
    problem = make_problem(with_constants(), Squared(), Group())
    coef = CoordinateDescent().solve(problem, LAMBDAS / 20, None, 1e-9, 1000).coef[-1, 0, 0]
    assert coef[1] != 0
    assert coef[[0, 4, 5]].tolist() == [0, 0, 0]


@full
@pytest.mark.parametrize("changes", [(), ("weights", "centre"), ("centre", "nonnegative")], ids=", ".join)
@pytest.mark.parametrize("sizes", [(14, 20, 11), (14, 0, 20), (14, 1, 20)])
def test_a_penalty_that_fuses_tasks(sizes, changes, fused_oracle):
    check(make_problem(with_constants(sizes=sizes), Squared(), FusedTasks(), *changes))


@pytest.mark.exhaustive
@pytest.mark.parametrize("sizes", [(14, 20, 11), (14, 0, 20)])
def test_the_data_shared_lasso(sizes, monkeypatch):
    plain = make_problem(with_constants(sizes=sizes), Squared(), L1())
    problem = DataShared().apply(plain, None, {"task_ratio": 1.6})

    def term(penalty, block):
        u = cp.Variable((1, block.shape[1]))
        return cp.norm1(u) + cp.sum(penalty.ratios @ cp.abs(block - np.ones((3, 1)) @ u))

    monkeypatch.setattr(oracle, "penalty_term", term)
    reference = Reference(problem, 0.02)
    path = CoordinateDescent().solve(problem, np.array([0.02]), None, 1e-10, 10_000)
    assert path.gap[0] <= 1e-10
    assert abs(path.coef[0, 0, 0, 0]) > 0.1
    assert_allclose(path.coef[0], reference.coef, atol=1e-4)


@pytest.mark.exhaustive
def test_the_squared_trace_norm(monkeypatch):
    monkeypatch.setattr(oracle, "penalty_term", lambda penalty, block: cp.square(cp.normNuc(block)) / 2)
    check(make_problem(replace(with_constants(), groups=np.array([0, 6])), Squared(), SquaredTraceNorm()))


@exhaustive
@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "logistic", "multinomial", "poisson", "huber", "cox"])
def test_every_loss_on_rows(family, as_sparse, fused_oracle, monkeypatch):
    monkeypatch.setattr(design, "suits_gram", lambda *_: False)
    loss = registry().resolve("loss", family)
    check(make_problem(with_constants(traits(loss).outcome, (24, 0, 30), as_sparse), loss, FusedTasks()))


def example():
    """Three tasks with the same coefficients. The first feature is constant in the first task."""
    rng = np.random.default_rng(0)
    X, task = rng.normal(size=(90, 4)), np.arange(90) // 30
    X[task == 0, 0] = 3.0
    return X, X @ [2, 1.5, 1, 1.8] + rng.normal(size=90), task


def least(X, y, term, constraints=lambda w: []):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    minimise(cp.sum_squares(y - X @ w - b) / (2 * len(y)) + term(w), constraints(w))
    return w.value, b.value


EXACT = {"standardize": False, "tol": 1e-10, "max_iter": 100_000}


@full
def test_a_tuned_fit_lends_the_coefficient_of_the_other_tasks():
    model = TransferRegressor(Recipe("", [], joint=True), penalty=FusedTasks()).fit(*example())
    assert_allclose(model.coef_[:, 0], 2, atol=0.3)


@exhaustive
@pytest.mark.parametrize("weight", [1, 0, np.inf])
def test_a_penalty_that_fuses_features_one_of_which_is_free_or_excluded(weight):
    X, y, task = example()
    settings = {"params": {"lambda_task": 0.9}, "penalty_weights": [1, 1, weight, 1], **EXACT}
    model = TransferRegressor("separate", penalty=FusedFeatures(), **settings).fit(X, y, task)
    seen = [1, 1, weight == 1, 1]
    for t in range(3):
        term, held = lambda w: 0.9 * fused(cp.multiply(seen, w)), lambda w: [w[2] == 0] * (weight > 1)
        assert_allclose(model.coef_[t], least(X[task == t], y[task == t], term, held)[0], atol=1e-4)


@full
@pytest.mark.parametrize("solver", ["cd", "fista", "admm"])
def test_the_transfer_lasso_keeps_the_pooled_coefficient(solver):
    X, y, task = example()
    params = {"lambda_pool": 0.1, "lambda_task": 0.1, "alpha": 0.25}
    model = TransferRegressor("transfer-lasso", params=params, solver=solver, **EXACT).fit(X, y, task)
    u = model.pooled_coef_
    coef, intercept = least(X[:30], y[:30], lambda w: 0.025 * cp.norm1(w) + 0.075 * cp.norm1(w - u))
    assert_allclose([*model.coef_[0], model.intercept_[0]], [*coef, intercept], atol=1e-4)


@full
def test_the_intercept_follows_a_centre_that_is_outside_the_bounds():
    X, y, task = example()
    params = {"lambda_pool": 0.1, "lambda_task": 0.1, "kappa": 1.5}
    model = TransferRegressor("offset", params=params, bounds={0: (0, 1)}, **EXACT).fit(X, y, task)
    centre = 1.5 * model.pooled_coef_
    coef, intercept = least(X[:30], y[:30], lambda w: 0.1 * cp.norm1(w - centre), lambda w: [w[0] <= 1])
    assert_allclose([*model.coef_[0], model.intercept_[0]], [*coef, intercept], atol=1e-4)
