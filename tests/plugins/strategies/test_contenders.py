"""Each contender against its paper's objective, written again in cvxpy. FISTA compiles fastest."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kinlasso import TransferRegressor
from kinlasso.plugin import prox, value
from kinlasso_plugins.mechanisms.data_shared import SharedPlusOwn
from kinlasso_plugins.stages.task_clusters import regrouped
from oracle import minimise

SIZES = np.array([12, 30, 18, 20])
TASK = np.repeat(np.arange(4), SIZES)
TRUTH = np.array([[2, 1, 0, 0, 0], [0, 0, 2, -1, 0], [3, 1.5, 0, 0, 0], [0, 0, 1.6, -0.8, 0]])
RNG = np.random.default_rng(0)
X = RNG.normal(size=(len(TASK), 5))
Y = np.sum(X * TRUTH[TASK], axis=1) + TASK + 0.3 * RNG.normal(size=len(TASK))
LAM = 0.1


def groups(W):
    return np.sqrt(2) * cp.sum(cp.norm(W[:, :2], axis=1)) + np.sqrt(3) * cp.sum(cp.norm(W[:, 2:], axis=1))


def features(W):
    return cp.sum(cp.norm(W, axis=0))


def learnt_covariance(W):
    omega = cp.Variable((4, 4), PSD=True)
    return (0.7 * cp.matrix_frac(W, omega) + 0.3 * cp.sum_squares(W)) / 2, [cp.trace(omega) == 1]


def shared_plus_own(W, ratios):
    u = cp.Variable((1, W.shape[1]))
    return cp.sum(cp.abs(u)) + cp.sum(ratios @ cp.abs(W - u))


CASES = {
    "group-lasso": ({}, lambda W: (groups(W), [])),
    "multitask-lasso": ({}, lambda W: (features(W), [])),
    "mt-sgl": ({"multitask_ratio": 0.3}, lambda W: (0.3 * features(W) + 0.7 * groups(W), [])),
    "mtrl": ({"trace_ratio": 0.7}, learnt_covariance),
    "mtfl": ({"clusters": 2}, lambda W: ((cp.normNuc(W[::2]) ** 2 + cp.normNuc(W[1::2]) ** 2) / 2, [])),
    "data-shared": ({"task_ratio": 0.9}, lambda W: (shared_plus_own(W, 0.9 * np.sqrt(SIZES / 80)), [])),
}


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("name", CASES)
def test_it_minimises_its_objective(name):
    params, term = CASES[name]
    model = TransferRegressor(name, params=params | {"lambda_task": LAM}, solver="fista", tol=1e-10)
    model.set_params(feature_groups=[0, 0, 1, 1, 1], standardize=False).fit(X, Y, TASK)
    W, b = cp.Variable((4, 5)), cp.Variable(4)
    rows = np.full(4, len(Y)) if name == "data-shared" else SIZES
    loss = sum(cp.sum_squares((Y - X @ W[t] - b[t])[t == TASK]) / (2 * rows[t]) for t in range(4))
    penalty, constraints = term(W)
    minimise(loss + LAM * penalty, constraints)
    assert_allclose(model.coef_, W.value, atol=2e-4)
    assert_allclose(model.intercept_, b.value, atol=2e-4)


@pytest.mark.full
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_data_shared_lasso_with_more_coefficients_than_rows(family):
    rng = np.random.default_rng(1)
    wide, weight = np.c_[X, rng.normal(size=(80, 20))], rng.uniform(0.5, 2, 80)
    y, scales = Y if family == "gaussian" else np.round(abs(Y)), np.resize([0.5, 1.5, 1, 1, 1], 25)
    model = TransferRegressor(
        "data-shared", family=family, penalty_weights=scales, standardize=False, tol=1e-10
    )
    model.fit(wide, y, TASK, sample_weight=weight)
    W, b = cp.Variable((4, 25)), cp.Variable(4)
    eta = cp.sum(cp.multiply(wide, W[TASK]), axis=1) + b[TASK]
    loss = cp.square(y - eta) / 2 if family == "gaussian" else cp.exp(eta) - cp.multiply(y, eta)
    ratios = model.params_["task_ratio"] * np.sqrt(np.bincount(TASK, weight) / weight.sum())
    penalty = model.params_["lambda_task"] * shared_plus_own(W @ np.diag(scales), ratios)
    minimise(weight @ loss / weight.sum() + penalty)
    assert_allclose(model.coef_, W.value, atol=2e-4)
    assert_allclose(model.intercept_, b.value, atol=2e-4)


@pytest.mark.parametrize("seed", range(6))
def test_the_shared_part_is_found_with_ties_and_any_ratios(seed):
    rng = np.random.default_rng(seed)
    x, ratios = np.round(rng.normal(0.5, 1, (5, 8)), seed % 2), rng.choice([0.25, 0.5, 1.5], 5)
    minimise(least := shared_plus_own(x, ratios))
    assert value(SharedPlusOwn(ratios), x, 2.0) == pytest.approx(2 * least.value)
    w = cp.Variable(x.shape)
    minimise(cp.sum_squares(w - x) / 2 + 0.6 * shared_plus_own(w, ratios))
    assert_allclose(prox(SharedPlusOwn(ratios), x, 0.3, 2.0), w.value, atol=1e-4)


@pytest.mark.parametrize("start", [[-1] * 6, [0] * 6, [0, 0, 1, 1, 2, 2]])
def test_tasks_that_share_a_direction_end_in_one_cluster(start):
    coef = np.tile(np.eye(3, 9), (2, 1)) * np.array([1, 1.1, 0.9, -1, 1.2, 1])[:, None]
    clusters = regrouped(coef, np.array(start), 3)
    assert sorted(clusters[:3]) == [0, 1, 2]
    assert clusters[:3].tolist() == clusters[3:].tolist()
