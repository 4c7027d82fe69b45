"""The plugins of docs/plugin-examples.md against oracles and the kit, and the interfaces that they use."""

import re
import runpy
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet as Oracle
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import PredefinedSplit

from kinlasso import TransferRegressor, testing
from kinlasso.plugin import Best, InputError, Mechanism, Recipe, Tuner, registered
from kinlasso_plugins.criteria import CrossValidation
from kinlasso_plugins.penalties import L1, ElasticNet, MultiTask

PAGE = Path(__file__).parents[2] / "docs" / "plugin-examples.md"
BLOCKS = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"))[:-1]


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    script = tmp_path_factory.mktemp("manual") / "examples.py"
    script.write_text("\n".join(BLOCKS), encoding="utf-8")
    return SimpleNamespace(**runpy.run_path(str(script)))


def sample(tasks=3, rows=40, features=6, signal=1.0):
    """Draw standardised features, so that an oracle's coefficients are those that the penalty sees."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(tasks, rows, features))
    X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    coef = signal * (np.arange(features) < 2) + signal * np.eye(tasks, features, 2)
    y = np.einsum("tij,tj->ti", X, coef) + generator.normal(size=(tasks, rows))
    return np.concatenate(X), y.ravel(), np.repeat(np.arange(tasks), rows)


def mean_losses(X, y, task, W):
    own = [task == t for t in np.unique(task)]
    return sum(cp.sum_squares(y[i] - y[i].mean() - X[i] @ W[t]) / (2 * i.sum()) for t, i in enumerate(own))


def test_the_published_methods_need_only_the_plugin_api():
    assert set(re.findall(r"from (kinlasso\S*)", "".join(BLOCKS[:3]))) == {"kinlasso.plugin"}
    assert not re.search(r"\._[a-z]", "".join(BLOCKS))


@pytest.mark.full
def test_the_dirty_model_is_the_papers(manual):
    X, y, task = sample()
    B, S = cp.Variable((3, 6)), cp.Variable((3, 6))
    penalty = 0.3 * (cp.sum(cp.max(cp.abs(B), axis=0)) + 0.6 * cp.sum(cp.abs(S)))
    cp.Problem(cp.Minimize(mean_losses(X, y, task, B + S) + penalty)).solve("CLARABEL")
    assert min(abs(B.value).max(), abs(S.value).max()) > 0.3
    model = TransferRegressor(manual.dirty, params={"lambda_task": 0.3, "ratio": 0.6}, tol=1e-9)
    np.testing.assert_allclose(model.fit(X, y, task).coef_, B.value + S.value, atol=1e-4)


def test_the_joint_stage_reaches_the_joint_minimum(manual):
    X, y, task = sample()
    W, m = cp.Variable((3, 6)), cp.Variable((1, 6))
    penalty = 0.1 * cp.sum(cp.abs(W)) + cp.sum_squares(W - np.ones((3, 1)) @ m) / 2
    cp.Problem(cp.Minimize(mean_losses(X, y, task, W) + penalty)).solve()
    model = TransferRegressor(manual.toward_mean, params={"lambda_task": 0.1, "pull": 1}, tol=1e-9)
    np.testing.assert_allclose(model.fit(X, y, task).coef_, W.value, atol=1e-3)


@pytest.mark.parametrize(("criterion", "room"), [("cv", 2**22), ("cv", 0), ("alo", 2**22)])
def test_stacking_is_nnls_on_the_folds_predictions(manual, monkeypatch, criterion, room):
    """The folds' solutions are kept, or dropped for lack of room, or never made by leave-one-out."""
    X, y, task = sample(tasks=2)
    fold, seen = np.arange(len(y)) % 4, {}

    class Recorded(manual.Stacking):
        def weights(self, job, trials):
            seen.update(trial=trials[0], weights=super().weights(job, trials))
            return seen["weights"]

    monkeypatch.setattr("kinlasso._interfaces.scoring.scorer.Scorer._has_room_for", lambda *_: room > 0)
    strategy = Recipe("", selector=Recorded())
    model = TransferRegressor(strategy, cv=PredefinedSplit(fold), criterion=criterion, tol=1e-12)
    model.fit(X, y, task)
    candidate, steps = seen["trial"].candidate, len(seen["trial"].curve)
    for t in 0, 1:
        own, errors = task == t, np.empty((len(y), steps))
        lassos = [Lasso(lam, tol=1e-12) for lam in candidate.lambdas[:steps] * candidate.unit[t]]
        for k, step in np.ndindex(4, steps):
            train, valid = own & (fold != k), own & (fold == k)
            errors[valid, step] = lassos[step].fit(X[train], y[train]).predict(X[valid]) - y[valid]
        weights, _ = nnls(np.vstack([errors[own], np.full(steps, 1e4)]), np.r_[np.zeros(own.sum()), 1e4])
        np.testing.assert_allclose(errors[own] @ seen["weights"][:, t], errors[own] @ weights, atol=1e-3)
        expected = weights @ [lasso.fit(X[own], y[own]).coef_ for lasso in lassos]
        np.testing.assert_allclose(model.coef_[t], expected, atol=1e-3)


def test_a_criterion_that_holds_nothing_out_has_no_held_out_predictions(manual):
    class InSample(CrossValidation):
        def folds(self, data, splits, direct):
            return [replace(split, train=data) for split in splits]

    with pytest.raises(InputError, match="holds out no rows"):
        TransferRegressor(manual.stacked, criterion=InSample()).fit(*sample())


def test_halving_solves_nothing_twice_and_scores_its_finalists_as_the_grid_does(manual):
    solved = Counter()

    class Counting(CrossValidation):
        def score(self, candidate, fold, lambdas, start):
            solved.update((repr(candidate.params), fold.train.key, lam) for lam in lambdas)
            return super().score(candidate, fold, lambdas, start)

    def losses(tuner):
        solved.clear()
        found = TransferRegressor("joint", criterion=Counting(), tuner=tuner).fit(*sample()).cv_results_
        own = found["stage"] == "task"
        points = zip(*(found[name][own].tolist() for name in ("kappa", "delta", "lambda_task")), strict=True)
        return dict(zip(map(repr, points), found["loss"][own], strict=True))

    grid, whole = losses("grid"), solved.total()
    halved = losses(manual.Halving())
    assert max(solved.values()) == 1
    assert solved.total() < 0.6 * whole
    assert halved == pytest.approx({point: grid[point] for point in halved})


class Uneven(Tuner):
    """Scores the best candidate on `folds` folds, and the worst on the first fold alone."""

    def __init__(self, folds):
        self.folds = folds

    def tune(self, strategy, job):
        space = strategy.spaces(job)[0]
        good, bad = (strategy.candidate(job, {**space, "kappa": kappa, "delta": 0.0}) for kappa in (1.0, 0.0))
        trials = job.scorer.score([bad], job.targets, folds=1)
        trials += job.scorer.score([good], job.targets, folds=self.folds)
        assert trials[0].curve.min() < trials[1].curve.min()
        return strategy.conclude(job, trials)


@pytest.mark.parametrize("folds", [2, 4])
def test_a_partial_trial_does_not_win_by_an_easy_fold(folds):
    X, y, task = sample()
    fold = np.arange(len(y)) % 4
    settings = {"params": {"lambda_task": np.inf}, "cv": PredefinedSplit(fold), "tuner": Uneven(folds)}
    data = X, np.where(fold == 0, 0.1 * y, y), task
    assert TransferRegressor("offset", **settings).fit(*data).params_["kappa"] == 1

    class Careless(Recipe):
        def conclude(self, job, trials):
            return Best().select(job, trials).changed(trials=trials)

    offset = registered("strategy")["offset"]
    with pytest.raises(InputError, match="trials that lack some folds"):
        TransferRegressor(Careless("", offset.stages, offset.mechanisms), **settings).fit(*data)


class Swaps(Mechanism):
    def __init__(self, penalty):
        self.penalty = penalty

    def apply(self, problem, known, params):
        return problem.changed(penalty=self.penalty)


@pytest.mark.parametrize(
    ("penalty", "unit", "joint"),
    [
        (ElasticNet(0.0), 1, False),
        (ElasticNet(0.0), 1e-5, False),
        (ElasticNet(0.0), 1e6, False),
        (ElasticNet(0.0), 1, True),
        (ElasticNet(0.0, 1e-7), 1, False),
        (ElasticNet(0.02), 1, False),
    ],
)
def test_a_swapped_penalty_gets_its_best_lambda(penalty, unit, joint):
    """The best λ of the ridge is far above the Lasso's λmax, and does not depend on y's units."""
    X, y, task = sample(tasks=1, rows=60, features=40, signal=0)
    y, fold = unit * (y + 0.1 * X.sum(axis=1)), np.arange(60) % 3

    def loss(lam):
        errors = []
        for k in range(3):
            oracle = Oracle(alpha=lam, l1_ratio=penalty.l1_ratio) if penalty.l1_ratio else Ridge(40 * lam)
            errors += [oracle.fit(X[fold != k], y[fold != k]).predict(X[fold == k]) - y[fold == k]]
        return np.mean(np.square(errors))

    strategy = Recipe("", [], [Swaps(penalty)], joint=joint)
    model = TransferRegressor(strategy, cv=PredefinedSplit(fold)).fit(X, y, task)
    best = min(np.geomspace(0.3, 100, 25), key=loss)
    assert 1 < best < 50
    assert model.cv_results_["loss"].min() == pytest.approx(loss(best), rel=2e-3)
    chosen = model.params_["lambda_task"]
    assert chosen / penalty.y_scale == pytest.approx(best, rel=0.3)


def test_a_path_goes_on_while_its_loss_gathers_speed():
    """A ridge's loss may have fallen by just over 0.1% after ten steps, which is no levelling off."""

    class Gradual(CrossValidation):
        def score(self, candidate, fold, lambdas, start):
            steps = np.searchsorted(-candidate.lambdas, -lambdas)
            return np.outer(1 - 2e-4 * 1.25 ** np.minimum(steps, 30), fold.valid.sizes / 2), None

    model = TransferRegressor(Recipe(""), criterion=Gradual()).fit(*sample())
    assert model.cv_results_["loss"].min() == pytest.approx(1 - 2e-4 * 1.25**30)


@pytest.mark.full
def test_a_swapped_penalty_that_couples_tasks_keeps_them_together(monkeypatch):
    monkeypatch.setattr("kinlasso._interfaces.scoring.scorer.PART", 100)
    swapped = TransferRegressor(Recipe("", [], [Swaps(MultiTask())]), tol=1e-9).fit(*sample())
    params = {"lambda_task": swapped.params_["lambda_task"]}
    named = TransferRegressor("multitask-lasso", params=params, tol=1e-9).fit(*sample())
    np.testing.assert_allclose(swapped.coef_, named.coef_, atol=1e-4)


def test_swapping_in_an_equal_penalty_changes_nothing():
    same = TransferRegressor(Recipe("", [], [Swaps(L1())])).fit(*sample())
    assert np.array_equal(same.coef_, TransferRegressor(Recipe("")).fit(*sample()).coef_)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        pytest.param("strategy", "stacked", marks=pytest.mark.full),
        *(
            pytest.param(*case, marks=pytest.mark.exhaustive)
            for case in [
                ("penalty", "Dirty"),
                ("tuner", "Halving"),
                *(("strategy", name) for name in ("dirty", "garrote", "ridge_around", "toward_mean")),
            ]
        ),
    ],
)
def test_the_examples_pass_the_kit(manual, kind, name):
    plugin = getattr(manual, name)
    check = getattr(testing, f"check_{kind}")
    check(plugin, examples=1) if kind == "strategy" else check(plugin())
