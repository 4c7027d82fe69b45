"""SLOPE, the Transfer Lasso, adaptive weights, combinators and bounds, each against cvxpy."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from typer.testing import CliRunner

from kinlasso import TransferClassifier, TransferRegressor, load, testing
from kinlasso._cli import app
from kinlasso.plugin import InputError, Pooled, Recipe, Stage, boxed, lambda_max, summed, translated
from kinlasso_plugins.losses import Squared
from kinlasso_plugins.mechanisms.transfer_lasso import TransferLasso, TwoKinks
from kinlasso_plugins.penalties import L1, MCP, ElasticNet, Group, Slope
from kinlasso_plugins.solvers import CoordinateDescent, Fista
from oracle import make_problem, make_tasks, minimise

full, exhaustive = pytest.mark.full, pytest.mark.exhaustive
EXACT = {"standardize": False, "tol": 1e-11, "max_iter": 100_000}
LAMBDAS = {"lambda_pool": 0.25, "lambda_task": 0.15}


def data(rows=25, features=8):
    rng = np.random.default_rng(0)
    X, task = (
        rng.normal(size=(2 * rows, features)) + rng.normal(size=(2 * rows, 1)),
        np.arange(2 * rows) // rows,
    )
    y = X[:, :4] @ [2, -1.5, 1, 0.9] + (1 - 2 * task) * X[:, 4] + rng.normal(size=2 * rows)
    return X, y, task


def solve(X, y, task, term, constraints=lambda w: []):
    """Least squares with an intercept for each task, plus `term(w)`."""
    w, b = cp.Variable(X.shape[1]), cp.Variable(task.max() + 1)
    minimise(
        cp.sum_squares(y - X @ w - b[task]) / (2 * len(y)) + term(w) + 1e-12 * cp.sum_squares(b),
        constraints(w),
    )
    return w.value


def assert_stages(model, first, second, constraints=lambda w: [], shape=(25, 8)):
    X, y, task = data(*shape)
    model.fit(X, y, task)
    u = solve(X, y, task, lambda w: 0.25 * first(w), constraints)
    assert_allclose(model.pooled_coef_, u, atol=2e-5)
    u[abs(u) < 1e-6] = 0
    for t in (0, 1):
        expected = solve(
            X[task == t], y[task == t], task[task == t], lambda w: 0.15 * second(w, u), constraints
        )
        assert_allclose(model.coef_[t], expected, atol=5e-5)


def slope(w):
    weights = stats.norm.isf(np.arange(1, w.size + 1) * 0.1 / (2 * w.size))
    return cp.dotsort(cp.abs(w), weights / weights[0])


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("solver", "delta"),
    [("cd", 0), ("cd", 2), pytest.param("fista", 0, marks=full), pytest.param("admm", 0, marks=full)],
)
def test_slope_with_offset_and_support(solver, delta):
    params = LAMBDAS | {"kappa": 0.5, "delta": delta}
    model = TransferRegressor(
        "joint", params=params, penalty="slope", solver=solver, feature_groups=[0] * 4 + [1] * 4, **EXACT
    )
    assert_stages(model, slope, lambda w, u: slope(cp.multiply(1 + delta * (u == 0), w - 0.5 * u)))
    assert (model.pooled_coef_ == 0).any()


@pytest.mark.full
def test_slope_with_free_and_excluded_features():
    X, y, task = data()
    weights = np.array([0, 2, 1, 0.5, np.inf, 1, 1, 3])
    model = TransferRegressor(
        "pooled", params={"lambda_pool": 0.3}, penalty="slope", penalty_weights=weights, **EXACT
    )
    finite = np.nan_to_num(weights, posinf=0)
    expected = solve(X, y, task, lambda w: 0.3 * slope(cp.multiply(finite, w)), lambda w: [w[4] == 0])
    assert_allclose(model.fit(X, y, task).pooled_coef_, expected, atol=2e-5)
    with pytest.raises(InputError, match="needs equal penalty weights"):
        model.set_params(solver="fista").fit(X, y, task)


@pytest.mark.full
def test_the_path_of_slope_starts_where_a_feature_enters():
    problem = make_problem(make_tasks(), Squared(), Slope(), "shared").changed(
        weights=np.array([[2, 1, 3, 1, np.inf, 5.0]])
    )
    path = CoordinateDescent().solve(problem, lambda_max(problem) * [1.001, 0.999], None, 1e-12, 10_000)
    assert [bool(coef.any()) for coef in path.coef] == [False, True]


@pytest.mark.full
@pytest.mark.parametrize("shape", [(25, 8), pytest.param((12, 40), marks=full)])
@pytest.mark.parametrize("alpha", [0, 0.25, 0.5, 0.8])
def test_the_transfer_lasso(alpha, shape):
    model = TransferRegressor("transfer-lasso", params=LAMBDAS | {"alpha": alpha}, **EXACT)
    assert_stages(
        model, cp.norm1, lambda w, u: alpha * cp.norm1(w) + (1 - alpha) * cp.norm1(w - u), shape=shape
    )


@pytest.mark.full
def test_a_tuned_transfer_lasso_is_the_fit_at_its_params():
    X, y, task = data()
    tuned = TransferRegressor("transfer-lasso", params={"alpha": 0.5}).fit(X, y, task)
    again = TransferRegressor("transfer-lasso", params=tuned.params_).fit(X, y, task)
    assert_allclose(again.coef_, tuned.coef_, atol=1e-4)


@pytest.mark.full
def test_parameters_follow_each_tasks_own_pooled_model():
    class Opposite(Stage):
        def learn(self, data, known, setup):
            return known.changed(pooled=np.array([[u], [-u]]))

    X, y, task = data()
    u = np.linspace(-1, 1, 8)
    model = TransferRegressor(
        Recipe("", [Opposite()], [TransferLasso()]), params={"alpha": 0.6, "lambda_task": 0.9}, **EXACT
    )
    model.fit(X, y, task)
    for t, own in enumerate([u, -u]):
        rows = task == t
        expected = solve(
            X[rows], y[rows], task[rows], lambda w, own=own: 0.54 * cp.norm1(w) + 0.36 * cp.norm1(w - own)
        )
        assert_allclose(model.coef_[t], expected, atol=5e-5)


def test_adaptive_weights():
    params = LAMBDAS | {"kappa": 0.5, "gamma": 1.5, "epsilon": 0.2}
    model = TransferRegressor("adaptive", params=params, **EXACT)
    assert_stages(model, cp.norm1, lambda w, u: (abs(u) + 0.2) ** -1.5 @ cp.abs(w - 0.5 * u))


@pytest.mark.full
@pytest.mark.parametrize("strategy", ["adaptive", "transfer-lasso"])
def test_tuned_fits_do_not_depend_on_the_units_of_y(strategy):
    X, y, task = data()
    small, large = (TransferRegressor(strategy).fit(X, unit * y, task).coef_ for unit in (1, 1000))
    assert_allclose(large / 1000, small, atol=1e-4)


POINT = np.linspace(-1, 1, 8)
GROUPS = [0, 1, 0, 1, 0, 1, 2, 2]


def groups(w):
    return sum(np.sqrt(GROUPS.count(g)) * cp.norm(w[np.equal(GROUPS, g)]) for g in range(3))


@pytest.mark.full
@pytest.mark.parametrize(
    ("penalty", "term"),
    [
        (
            summed(L1(), translated(L1(), POINT), share=0.7),
            lambda v: 0.7 * cp.norm1(v) + 0.3 * cp.norm1(v - POINT),
        ),
        pytest.param(
            summed(L1(), Group(), share=0.3), lambda v: 0.3 * cp.norm1(v) + 0.7 * groups(v), marks=exhaustive
        ),
        pytest.param(translated(Group(), POINT), lambda v: groups(v - POINT), marks=exhaustive),
        pytest.param(
            summed(Slope(), translated(L1(), POINT)),
            lambda v: (slope(v) + cp.norm1(v - POINT)) / 2,
            marks=exhaustive,
        ),
    ],
    ids=["two kinks", "sparse group", "translated group", "slope"],
)
@pytest.mark.parametrize("solver", ["cd", pytest.param("fista", marks=full)])
def test_combinations(penalty, term, solver):
    grouping = None if "Slope" in type(penalty).__name__ else GROUPS
    penalty = pickle.loads(pickle.dumps(penalty))
    model = TransferRegressor(
        "trans-lasso", params=LAMBDAS, penalty=penalty, solver=solver, feature_groups=grouping, **EXACT
    )
    assert_stages(model, term, lambda w, u: term(w - u))


@pytest.mark.parametrize(
    "penalty",
    [
        TwoKinks(),
        boxed(MCP(), -0.5, 1),
        boxed(L1(), 0),
        summed(ElasticNet(), translated(L1(), 0.7)),
        boxed(Group(), upper=1),
    ],
    ids=lambda penalty: type(penalty).__name__,
)
@pytest.mark.exhaustive
def test_combinations_conform(penalty):
    testing.check_penalty(penalty, examples=30)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: summed(L1(), MCP()), "two convex penalties"),
        (lambda: summed(Slope(), Group()), "different blocks"),
        (lambda: boxed(L1(), 1, 2), "must hold 0"),
        (lambda: translated("l1", 1), "such as L1"),
        (
            lambda: TransferRegressor(penalty=translated(L1(), np.ones(3))).fit(*data()),
            r"field by .* shape \(3,\)",
        ),
    ],
)
def test_combinations_that_cannot_work(make, message):
    with pytest.raises(InputError, match=message):
        make()


@exhaustive
def test_the_fields_of_a_part_are_tuned_and_set():
    model = TransferRegressor("pooled", penalty=boxed(ElasticNet(), upper=1.0), params={"l1_ratio": 0.2}).fit(
        *data()
    )
    assert model.params_["l1_ratio"] == 0.2
    assert set(model.set_params(params=None).fit(*data()).cv_results_["l1_ratio"]) == {0.5, 0.9}


BOUNDS = {0: (None, 1.2), 1: (-0.5, 3), 4: (0, None), 6: (0, 0)}


def limits(w):
    return [w[0] <= 1.2, w[1] >= -0.5, w[4] >= 0, w[6] == 0]


@pytest.mark.full
@pytest.mark.parametrize(
    ("penalty", "term", "solver"),
    [
        ("l1", cp.norm1, "cd"),
        pytest.param("l1", cp.norm1, "admm", marks=full),
        pytest.param("group", groups, "cd", marks=exhaustive),
        pytest.param("slope", slope, "cd", marks=exhaustive),
    ],
)
def test_bounds_hold_the_final_coefficients(penalty, term, solver):
    params = LAMBDAS | {"kappa": 1.5}  # The centre then lies outside the bounds.
    model = TransferRegressor(
        "offset", params=params, penalty=penalty, solver=solver, bounds=BOUNDS, feature_groups=GROUPS, **EXACT
    )
    assert_stages(model, term, lambda w, u: term(w - 1.5 * u), limits)


@pytest.mark.full
def test_bounds_are_in_the_datas_units_under_the_default(tmp_path):
    X, y, task = data(100)
    X = X * [10, 0.1, 1, 1, 1, 1, 1, 1]
    Y = np.c_[y, 100 * y]
    model = TransferRegressor(bounds={0: (None, 0.05), 1: (-2, None)}).fit(X, Y)
    assert_allclose(model.coef_[:, :2], [[0.05, -2], [0.05, -2]], rtol=0.02)
    assert (model.coef_[:, 0] <= 0.05).all()
    model.save(tmp_path / "m")
    assert_allclose(load(tmp_path / "m").fit(X, Y).coef_, model.coef_)
    classifier = TransferClassifier("joint", bounds=(0, None)).fit(X, y > 0, task)
    assert classifier.coef_.min() == 0 < classifier.coef_.max()


@pytest.mark.full
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": (1, 2)}, "must allow a coefficient of 0"),
        ({"bounds": {0: 3}}, "needs a pair"),
        ({"bounds": {"age": (0, 1)}}, "unknown feature 'age'"),
        ({"bounds": (0, 1), "strategy": "hierarchical"}, "cannot keep to bounds"),
        ({"bounds": (0, 1), "max_features": 1}, "does not keep 'x0' within"),
        ({"bounds": (0, 1), "criterion": "alo"}, "takes no bounds"),
    ],
)
def test_bounds_that_cannot_be_kept(settings, message):
    with pytest.raises(InputError, match=message):
        TransferRegressor(**settings).fit(*data())


def test_a_solver_that_does_not_slice_is_offered_no_parameters():
    class Old(Fista):
        slices_parameters = False

    with pytest.raises(InputError, match="takes no bounds or parameters per coefficient"):
        TransferRegressor(Recipe("", [Pooled()], [TransferLasso()]), solver=Old()).fit(*data())


@pytest.mark.full
def test_bounds_on_the_command_line(tmp_path):
    X, y, task = data()
    pd.DataFrame(X[:, :3], columns=list("abc")).assign(y=y, site=task).to_csv(tmp_path / "t.csv", index=False)
    flags = ["--y", "y", "--task", "site", "--upper", "a=0.5", "--lower", "b=0", "-o", str(tmp_path / "m")]
    assert CliRunner().invoke(app, ["fit", str(tmp_path / "t.csv"), *flags]).exit_code == 0
    coef = load(tmp_path / "m").coef_
    assert coef[:, 0].max() == pytest.approx(0.5, abs=0.01)
    assert coef[:, 1].min() >= 0
