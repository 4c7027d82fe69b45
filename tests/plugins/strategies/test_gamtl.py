from itertools import islice, pairwise

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from kinlasso import TransferRegressor, load
from kinlasso._cli import app
from kinlasso.datasets import make_gamtl
from kinlasso.plugin import InputError, Knowledge, Pooled, Recipe, Setup
from kinlasso_plugins import losses
from kinlasso_plugins.mechanisms import Asymmetric, Offset
from kinlasso_plugins.penalties import Group
from kinlasso_plugins.solvers.cd import CoordinateDescent
from kinlasso_plugins.solvers.fista import Fista
from kinlasso_plugins.stages import Links
from kinlasso_plugins.stages.links.alternation import Alternation
from kinlasso_plugins.stages.links.link_step import best_links
from oracle import Reference, loss_term, make_problem, make_tasks, minimise

PARAMS = {"lambda_links": 0.05, "lambda_pull": 0.8}
FIXED = {"lambda_links": 0.3, "lambda_pull": 0.5, "lambda_task": 0.03}
RAW = {"fit_intercept": False, "standardize": False}


def spans(groups):
    return [slice(a, b) for a, b in pairwise(groups)]


def objective(data, loss, coef, intercept, links, lam):
    """F as the paper writes it, less a constant per task if the loss is not squared."""
    total = 0
    for t, w in enumerate(coef):
        own = data.span(t)
        eta = cp.reshape(data.X[data.rows[own]] @ w + intercept[t] + data.offset[0, own], (-1, 1), order="C")
        charge = 1 + PARAMS["lambda_links"] * abs(links[:, t]).sum()
        total += charge * loss_term(loss, data.y[own], eta, data.weight[own]) / data.sizes[t]
        for g, part in enumerate(spans(data.groups)):
            given = sum(links[g, s, t] * other[part] for s, other in enumerate(coef))
            total += PARAMS["lambda_pull"] / 2 * cp.sum_squares(w[part] - given)
            total += lam * np.sqrt(part.stop - part.start) * cp.norm(w[part])
    return total


def knowledge(seed):
    rng = np.random.default_rng(seed)
    return Knowledge(coef=rng.normal(size=(3, 1, 6)), links=rng.normal(size=(3, 3, 3)) * (1 - np.eye(3)))


def descent(data, loss, signed=False, tol=1e-6):
    solver = CoordinateDescent() if isinstance(loss, losses.Squared) else Fista()  # Compiles sooner.
    setup = Setup(loss, Group(), {"": solver}, tol=tol)
    return Alternation(setup.problem(data, np.arange(data.n_tasks)), setup, PARAMS, 3, signed)


def fitted(strategy="gamtl", rows=60, **settings):
    data = make_gamtl(rows)
    model = TransferRegressor(strategy, feature_groups=data.feature_groups, **settings)
    return data, model.fit(data.X, data.y, data.task)


@pytest.mark.parametrize(("outcome", "loss"), [("real", losses.Squared()), ("binary", losses.Logistic())])
def test_the_mechanism_gives_each_task_its_own_part_of_the_objective(outcome, loss):
    data, known = make_tasks(outcome), knowledge(1)
    found = Reference(Asymmetric().apply(make_problem(data, loss, Group()), known, PARAMS), 0.1).coef
    for t in range(3):
        coef = [cp.Variable(6) if s == t else w[0] for s, w in enumerate(known.coef)]
        minimise(objective(data, loss, coef, cp.Variable(3), known.links, 0.1))
        assert_allclose(found[t, 0], coef[t].value, atol=1e-4)


def test_the_mechanism_adds_to_an_earlier_pull():
    plain, pulled = (make_problem(make_tasks(), losses.Squared(), Group(), *more) for more in ([], ["pull"]))
    alone, both = (Asymmetric().apply(problem, knowledge(0), PARAMS) for problem in (plain, pulled))
    assert_allclose(both.pull, alone.pull + pulled.pull)
    assert_allclose(both.pull * both.anchor[:, 0], sum(p.pull * p.anchor[:, 0] for p in (alone, pulled)))


@pytest.mark.parametrize("seed", range(5))
def test_the_simultaneous_pull_bounds_the_true_one(seed):
    data, known = make_tasks(), knowledge(seed)
    problem = Asymmetric(simultaneous=True).apply(
        make_problem(data, losses.Squared(), Group()), known, PARAMS
    )
    for links, first in zip(known.links, data.groups, strict=False):
        hessian = PARAMS["lambda_pull"] * (np.eye(3) - links) @ (np.eye(3) - links).T
        assert np.linalg.eigvalsh(np.diag(problem.pull[:, first]) - hessian).min() > -1e-12


@pytest.mark.parametrize("signed", [False, True])
def test_the_step_in_the_links_agrees_with_cvxpy(signed):
    rng, groups = np.random.default_rng(2), np.array([0, 1, 7])
    coef, price = rng.normal(size=(4, 7)), rng.uniform(0.05, 0.3, 4)
    coef[3, 1:] = 0
    links = best_links(coef, groups, price, signed, (1 - np.eye(4)) * np.ones((2, 1, 1)), 10_000)
    for found, part in zip(links, spans(groups), strict=True):
        b, w = cp.Variable((4, 4), nonneg=not signed), coef[:, part]
        minimise(cp.sum_squares(w - b.T @ w) / 2 + cp.sum(price @ cp.abs(b)), [cp.diag(b) == 0])
        assert_allclose(found, b.value, atol=1e-5)
    assert (links < 0).any() == signed


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_objective_never_rises(seed, signed):
    data, loss = make_tasks(sizes=(5, 20, 11, 8), seed=seed), losses.Squared()
    states = list(islice(descent(data, loss, signed).rounds(np.zeros((4, 1, 6)), 0.02), 1, 40))
    assert (np.diff([state.value for state in states]) <= 0).all()
    for solution, links, _, value in states[::13]:
        true = objective(data, loss, solution.coef[0, :, 0], solution.intercept[0, :, 0], links, 0.02)
        assert value == pytest.approx(true.value, rel=1e-10)
        assert not np.diagonal(links, axis1=1, axis2=2).any()
        assert signed or links.min() == 0
    assert states[-1].links.any()


@pytest.mark.parametrize(
    ("outcome", "loss"),
    [
        ("real", losses.Squared()),
        ("binary", losses.Logistic()),
        pytest.param("real", losses.Huber(), marks=pytest.mark.full),
        pytest.param("count", losses.Poisson(), marks=pytest.mark.full),
        pytest.param("survival", losses.Cox(), marks=pytest.mark.full),
    ],
)
def test_at_the_end_the_coefficients_are_the_best_for_their_links(outcome, loss):
    data = make_tasks(outcome, sizes=(30, 40, 25))
    state = descent(data, loss, tol=1e-11).minimise(np.zeros((3, 1, 6)), 0.02)
    coef = [cp.Variable(6) for _ in range(3)]
    intercept = np.zeros(3) if outcome == "survival" else cp.Variable(3)
    minimise(objective(data, loss, coef, intercept, state.links, 0.02))
    assert state.links.any()
    assert_allclose(state.solution.coef[0, :, 0], [w.value for w in coef], atol=1e-3)


def test_the_default_stop_is_within_a_thousandth_of_the_limit():
    data, start = make_tasks(sizes=(5, 8, 6, 7)), np.zeros((4, 1, 6))
    loose, tight = (descent(data, losses.Squared(), tol=tol).minimise(start, 0.02) for tol in (1e-6, 1e-12))
    assert tight.value < loose.value < 1.001 * tight.value


def test_a_tuned_fit_learns_who_lends_and_its_params_give_it_again():
    data, model = fitted(rows=100, criterion="holdout", **RAW)
    _, alone = fitted("group-lasso", rows=100, **RAW)
    assert np.sum((model.coef_ - data.coef) ** 2) < 0.6 * np.sum((alone.coef_ - data.coef) ** 2)
    flow = model.links_ * np.linalg.norm(model.coef_.reshape(8, 2, 25), axis=2).T[:, :, None]
    assert flow[:, :4, 4:].sum() > flow.sum() / 2
    _, again = fitted(rows=100, params=model.params_, **RAW)
    assert_allclose(again.coef_, model.coef_, atol=1e-9)


def test_without_a_pull_it_is_the_group_lasso():
    _, model = fitted(params=FIXED | {"lambda_pull": 0}, tol=1e-10)
    _, alone = fitted("group-lasso", params={"lambda_task": 0.03}, tol=1e-10)
    assert not model.links_.any()
    assert_allclose(model.coef_, alone.coef_, atol=1e-4)


def test_amtl_has_one_matrix_and_no_penalty():
    data, model = fitted("amtl", params={"lambda_links": 1e9, "lambda_pull": 0.5}, tol=1e-9, **RAW)
    X, y = data.X[:60], data.y[:60]
    assert model.links_.shape == (1, 8, 8)
    assert_allclose(model.coef_[0], np.linalg.solve(X.T @ X + 60 * 0.5 * np.eye(50), X.T @ y), atol=1e-5)


def test_with_a_target_the_links_cover_its_sources():
    data, model = fitted(params=FIXED, target=5, sources=[0, 1, 2, 3], **RAW)
    kept = np.isin(data.task, [0, 1, 2, 3, 5])
    whole = TransferRegressor("gamtl", params=FIXED, feature_groups=data.feature_groups, **RAW)
    whole.fit(data.X[kept], data.y[kept], data.task[kept])
    assert_allclose(model.coef_, whole.coef_[-1:])
    assert_allclose(model.links_, whole.links_)


def test_too_few_rounds_warn():
    with pytest.warns(match="max_iter"):
        fitted(params=FIXED, max_iter=8)


def test_links_survive_saving(tmp_path):
    _, model = fitted(params=FIXED)
    model.save(tmp_path / "model.kin")
    assert model.links_.any()
    assert_array_equal(load(tmp_path / "model.kin").links_, model.links_)


def test_the_command_lists_the_largest_flows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).normal(size=(200, 4))
    table = pd.DataFrame(X[:, :3], columns=list("abc"))
    table.assign(clean=X[:, 0] - X[:, 1], noisy=X[:, 0] - X[:, 1] + X[:, 3]).to_csv("data.csv", index=False)
    (tmp_path / "groups.csv").write_text("feature,group\na,pair\nb,pair\n")
    command = "fit data.csv --y clean --y noisy --feature-groups groups.csv --strategy gamtl -o m.kin"
    settings = [f"--set={name}={value}" for name, value in FIXED.items()]
    printed = CliRunner().invoke(app, [*command.split(), *settings], catch_exceptions=False).stdout
    assert printed.partition("The largest of")[2].splitlines()[2].split()[:3] == ["clean", "noisy", "pair"]


def test_too_many_links_are_refused():
    X = np.random.default_rng(0).normal(size=(1000, 5))
    with pytest.raises(InputError, match="500 tasks and 5 feature groups make 1,250,000 links"):
        TransferRegressor("gamtl").fit(X, X[:, 0], np.arange(1000) // 2)


def test_two_stages_cannot_feed_the_mechanism():
    with pytest.raises(InputError, match="learns links"):
        fitted(Recipe(mechanisms=[Asymmetric()]), params=FIXED | {"lambda_pool": 1})


def test_a_strong_pull_does_not_leave_the_final_fit_without_links():
    data = make_gamtl(70, random_state=4)
    params = {"lambda_links": 1.4, "lambda_pull": 2.5, "lambda_task": 0.006, "rounds": 25}
    model = TransferRegressor("gamtl", params=params, feature_groups=data.feature_groups, standardize=False)
    assert np.square(model.fit(data.X, data.y, data.task).coef_ - data.coef).sum(axis=1).mean() < 1


def test_offset_composes_with_the_links():
    data = make_gamtl(40)
    own = data.task >= 5
    X, y, task = data.X[own, :6], data.y[own], data.task[own] - 5
    recipe = Recipe("", [Pooled(), Links()], [Offset(), Asymmetric()], penalty="group")
    params = {"lambda_links": 0.01, "lambda_pull": 0.8, "kappa": 0.7, "lambda_pool": 0.05, "lambda_task": 0.2}
    model = TransferRegressor(recipe, params=params, feature_groups=[0, 0, 0, 1, 1, 1], tol=1e-12, **RAW)
    B, u = model.fit(X, y, task).links_, model.pooled_coef_

    W, total = cp.Variable((3, 6)), 0
    for t in range(3):
        total += (1 + 0.01 * B[:, t].sum()) * cp.sum_squares(y[task == t] - X[task == t] @ W[t]) / 80
        for g, part in enumerate(spans([0, 3, 6])):
            total += 0.4 * cp.sum_squares(W[t, part] - B[g, :, t] @ W[:, part])
            total += 0.2 * np.sqrt(3) * cp.norm(W[t, part] - 0.7 * u[part])
    minimise(total)
    assert B.any()
    assert u.any()
    assert_allclose(model.coef_, W.value, atol=1e-3)
