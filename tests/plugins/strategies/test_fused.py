"""The fused Lasso across tasks, against cvxpy, and what it refuses."""

from itertools import combinations, pairwise

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kinlasso import TransferClassifier, TransferRegressor, compare, effects, load
from kinlasso.plugin import InputError, conjugate, dual_norm, prox, value
from kinlasso.testing import check_strategy
from kinlasso_plugins.penalties.fused import FusedLasso
from kinlasso_plugins.strategies import Fused
from oracle import minimise
from samples import estimator, related

full = pytest.mark.full
MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun"]
CHAIN = list(pairwise(MONTHS))
GRAPH = [("Jan", "Feb"), ("Feb", "Mar"), ("Mar", "Jan"), ("Mar", "Jun"), ("Jun", "Apr"), ("May", "May")]


def months(n=150, seed=0):
    """The slope of x0 jumps from 1 to 2 in April."""
    rng = np.random.default_rng(seed)
    X, place = rng.normal(size=(n, 5)), rng.integers(6, size=n)
    return X, X[:, 0] * (1 + (place > 2)) - X[:, 1] + place + rng.normal(size=n), np.array(MONTHS)[place]


def norm(W, edges, fusion):
    return cp.sum(cp.abs(W)) + fusion * sum(cp.norm1(W[s] - W[t]) for s, t in edges)


@pytest.mark.parametrize("seed", range(6))
def test_the_prox_and_the_dual_norm_are_exact_on_any_graph(seed):
    rng = np.random.default_rng(seed)
    edges = [(0, 1), *(pair for pair in combinations(range(1, 9), 2) if rng.random() < 0.1 + seed / 8)]
    near = np.tile(np.arange(9), (9, 1))
    for s, t in edges:
        near[s, t], near[t, s] = s, t
    penalty, x, W = (
        FusedLasso(near, 0.3 * 2.0 ** (seed % 3)),
        rng.normal(size=(9, 3)).round(1),
        cp.Variable((9, 3)),
    )
    size = norm(W, edges, penalty.strength)
    minimise(cp.sum_squares(W - x) / 2 + 0.2 * size)
    assert_allclose(prox(penalty, x, 0.5, 0.4), W.value, atol=1e-4)
    assert value(penalty, W.value, 1.0) == pytest.approx(size.value)
    minimise(-cp.sum(cp.multiply(W, x)), [size <= 1])
    assert dual_norm(penalty, x) == pytest.approx((W.value * x).sum(), rel=1e-6)


@pytest.mark.parametrize("n", [1, 2, 7, 40])
def test_the_prox_of_a_chain_is_that_of_its_graph(n):
    near = np.clip(np.arange(n) + np.array([[-1], [1]]), 0, n - 1)
    x = np.random.default_rng(n).normal(size=(2 * n, 50)).round(1)
    for strength in 0.0, 0.5, 3.0, 1e3:
        chain, graph = (prox(FusedLasso(near, strength, way), x, 0.5, 0.2) for way in (True, False))
        assert_allclose(chain, graph, atol=1e-12)


@full
@pytest.mark.parametrize("graph", [None, GRAPH], ids=["chain", "graph"])
@pytest.mark.parametrize("classes", [0, *(pytest.param(k, marks=pytest.mark.exhaustive) for k in (2, 3))])
def test_a_fit_is_the_minimum(graph, classes):
    X, y, task = months()
    place = np.array([MONTHS.index(month) for month in task])
    y = np.digitize(y - place, [-0.5, 0.5][: classes - 1]) if classes else y
    settings = {"params": {"lambda_task": 0.004, "fusion": 3}, "standardize": False, "tol": 1e-11}
    kind = TransferClassifier if classes else TransferRegressor
    found = kind(Fused(graph), task_order=MONTHS, **settings).fit(X, y, task)

    Ws = [cp.Variable((6, 5)) for _ in range(3 if classes == 3 else 1)]
    eta = cp.vstack([cp.sum(cp.multiply(X, W[place]), axis=1) + cp.Variable(6)[place] for W in Ws])
    if classes == 3:
        loss = cp.sum(cp.log_sum_exp(eta, axis=0)) - cp.sum(cp.multiply(eta, np.eye(3)[y].T))
    else:
        loss = cp.sum(cp.logistic(eta[0])) - y @ eta[0] if classes else cp.sum_squares(y - eta[0]) / 2
    edges = [tuple(map(MONTHS.index, edge)) for edge in graph or CHAIN]
    minimise(loss / len(y) + 0.004 * sum(norm(W, edges, 3) for W in Ws))
    assert_allclose(found.coef_.reshape(6, -1, 5), np.stack([W.value for W in Ws], axis=1), atol=2e-4)


@pytest.mark.exhaustive
def test_the_right_order_predicts_better_than_a_wrong_one_or_none():
    X, y, task = months(200)
    error = compare(
        X,
        y,
        task,
        {
            "right": "fused",
            "wrong": Fused(pairwise(sorted(MONTHS))),
            "separate": "separate",
            "pooled": "pooled",
        },
        task_order=MONTHS,
        cv=3,
    ).error
    assert min(error, key=error.get) == "right"


@full
def test_a_target_borrows_from_its_neighbours():
    X, y, task = months(600)
    kept = (task != "May") | (np.cumsum(task == "May") <= 6)
    model = TransferRegressor(
        "fused", task_order=MONTHS, target="May", params={"fusion": 16, "lambda_task": 1e-3}
    )
    model.fit(X[kept], y[kept], task[kept])
    assert model.tasks_.tolist() == ["May"]
    assert_allclose(model.coef_[0, :2], [2, -1], atol=0.25)


@full
def test_a_loaded_model_is_fitted_again_with_its_neighbours_or_not_at_all(tmp_path):
    X, y, task = months()
    params, path = {"lambda_task": 0.004, "fusion": 3}, tmp_path / "model.kin"
    TransferRegressor("fused", params=params).fit(X, y, pd.Categorical(task, MONTHS, ordered=True)).save(path)
    expected = effects(load(path), X, y, task, cv=3).by_feature["estimate"]
    TransferRegressor(Fused(CHAIN), params=params).fit(X, y, task).save(path)
    with pytest.raises(InputError, match=r"needs the strategy Fused.*set_params"):
        effects(load(path), X, y, task, cv=3)
    again = effects(load(path).set_params(strategy=Fused(CHAIN)), X, y, task, cv=3)
    assert_allclose(again.by_feature["estimate"], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": "fused"}, "'Apr' and 'Feb' do not tell their order"),
        ({"strategy": Fused(CHAIN[1:])}, "lacks the task 'Jan'"),
        ({"strategy": Fused(CHAIN), "relax": True}, "would undo the fusion"),
        ({"strategy": Fused(CHAIN), "penalty": "mcp"}, "penalty of its own"),
        ({"strategy": Fused(CHAIN), "params": {"fusion": -1}}, "fusion must be"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        TransferRegressor(**settings).fit(*months())


def test_a_huge_graph_is_refused():
    X, y, _ = months(3010)
    with pytest.raises(InputError, match="may have 300 tasks"):
        TransferRegressor(Fused(pairwise(range(301)))).fit(X, y, np.arange(3010) % 301)


def test_a_point_scaled_into_the_dual_ball_of_many_tasks_is_inside_it():
    penalty = FusedLasso(np.clip(np.arange(1000) + np.array([[-1], [1]]), 0, 999), 16.0, True)
    for z in np.random.default_rng(0).normal(size=(30, 1000, 1)):
        z -= prox(penalty, z, 1.0, 1e-3)
        assert conjugate(penalty, z * 0.7 / dual_norm(penalty, z), 0.7) == 0
        assert conjugate(penalty, z * 0.7001 / dual_norm(penalty, z), 0.7) == np.inf


@pytest.mark.parametrize("graph", [["ab"], {"Jan": "Feb"}, [(1, 2, 3)], 3])
def test_a_graph_lists_pairs(graph):
    with pytest.raises(InputError, match="must list pairs"):
        Fused(graph)


@full
def test_an_edge_to_no_task_is_told():
    model = TransferRegressor(Fused([*CHAIN, ("Jan", "Mrz")]), params={"lambda_task": 0.01, "fusion": 1})
    with pytest.warns(UserWarning, match="Mrz"):
        model.fit(*months())


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", ["huber", "poisson", "cox", "multinomial"])
def test_strong_fusion_leaves_one_model_in_any_family(family):
    model = estimator(family, "fused", params={"fusion": 1e3, "lambda_task": 0.01}).fit(*related(family))
    assert model.coef_.any()
    assert_allclose(model.coef_[1:], model.coef_[:-1], atol=1e-9)


@pytest.mark.exhaustive
def test_it_passes_the_kit():
    check_strategy(Fused())
