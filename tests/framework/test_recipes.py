"""Stages, selectors and averages, as the author of a strategy meets them."""

import pickle
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

from kinlasso import TransferRegressor
from kinlasso.plugin import (
    Average,
    Best,
    InputError,
    Mechanism,
    Pooled,
    Range,
    Recipe,
    Stage,
    Tuner,
    registered,
)
from kinlasso_plugins.criteria import CrossValidation
from kinlasso_plugins.mechanisms import Offset, Support
from kinlasso_plugins.selectors import Posterior
from kinlasso_plugins.stages import Links
from kinlasso_plugins.tuners import Grid, Optuna
from samples import folds_by, related

EXACT = {"standardize": False, "tol": 1e-12}


class Inspector(Tuner):
    def __init__(self, look):
        self.look = look

    def tune(self, strategy, job):
        self.look(strategy, job)
        return Grid().tune(strategy, job)


class Counting(CrossValidation):
    def __init__(self):
        self.scored = []

    def score(self, candidate, fold, lambdas, start):
        self.scored.append(("kappa" in candidate.params, fold.train.key, lambdas[0]))
        return super().score(candidate, fold, lambdas, start)


@dataclass(frozen=True)
class Parity(Stage):
    modulus: float = 2
    seen: list = field(default_factory=list, compare=False)

    def learn(self, data, known, setup):
        self.seen.append(set(data.rows.tolist()))
        return known.changed(clusters=np.arange(data.n_tasks) % int(self.modulus))


def two_families():
    rng, task = np.random.default_rng(0), np.repeat(np.arange(4), 25)
    X = rng.normal(size=(100, 8))
    return X, X[:, 0] * (-1) ** task + X[:, 1 + task % 2].diagonal() + rng.normal(size=100) / 2, task


def test_all_candidates_share_one_search_for_the_pooled_stage():
    criterion = Counting()
    TransferRegressor("global", criterion=criterion, params={"delta": {0: 0, 1: 1, 2: 1}}).fit(*related())
    pooled = [call for call in criterion.scored if not call[0]]
    assert len(set(pooled)) == len(pooled) > 0


@pytest.mark.parametrize("change", [{"one_se": True}, {"relax": True}, {"fit_intercept": False}])
def test_a_changed_job_gets_its_own_pooled_stage(change):
    data, found = related(features=30), []

    def look(strategy, job):
        other = (
            job.changed(**change) if "one_se" in change else job.changed(setup=replace(job.setup, **change))
        )
        for one in job, other:
            found.append(strategy.candidate(one, {"kappa": 1, "delta": 0}).knowledge(one.data).pooled[0])

    TransferRegressor("pooled", standardize=False, tuner=Inspector(look)).fit(*data)
    plain, changed = found
    assert abs(plain - changed).max() > 0.01
    if "fit_intercept" not in change:  # The estimator's own argument would also leave X uncentred.
        assert_allclose(changed, TransferRegressor("pooled", standardize=False, **change).fit(*data).coef_[0])


@pytest.mark.full
@pytest.mark.parametrize(
    "penalty", ["multitask", pytest.param("multitask-sparse-group", marks=pytest.mark.full)]
)
def test_auto_takes_a_penalty_that_couples_the_tasks(penalty):
    X, y, task = related()
    model = TransferRegressor(penalty=penalty).fit(X, y, task)
    assert model.score(*related(seed=1)[:2], task=task) > 0.7


def test_a_stage_learns_once_from_each_folds_training_rows_and_from_no_others():
    X, y, task = two_families()
    stage, splits = Parity(), folds_by(np.arange(100))
    TransferRegressor(Recipe("", [stage, Pooled()], [Offset()]), cv=splits).fit(X, y, task)
    assert sorted(map(sorted, stage.seen)) == sorted([list(range(100)), *(a.tolist() for a, _ in splits)])


def test_each_task_borrows_from_its_own_cluster():
    X, y, task = two_families()
    params = {"kappa": 0.8, "delta": 2, "lambda_pool": 0.2, "lambda_task": 0.1}
    recipe = Recipe("", [Parity(), Pooled()], [Offset(), Support()])
    model = TransferRegressor(recipe, params=params, **EXACT).fit(X, y, task)
    for own in task % 2 == 0, task % 2 == 1:
        alone = TransferRegressor("joint", params=params, **EXACT).fit(X[own], y[own], task[own])
        assert_allclose(model.coef_[alone.tasks_], alone.coef_, atol=1e-7)


def test_a_mechanism_sees_one_pooled_model_even_if_they_differ_by_task():
    shapes = set()

    class Spy(Mechanism):
        def apply(self, problem, known, params):
            shapes.add((known.pooled.shape, len(set(known.clusters))))
            return problem

    TransferRegressor(Recipe("", [Parity(), Pooled()], [Spy()]), params={"lambda_pool": 0.1}).fit(
        *two_families()
    )
    assert shapes == {((1, 8), 1)}


@pytest.mark.parametrize("tuner", [Grid(), Optuna(2)], ids=["grid", "optuna"])
def test_a_stages_hyperparameter_is_searched(tuner):
    recipe = Recipe("", [Tunable(), Pooled()], [Offset()], {"kappa": 1})
    assert TransferRegressor(recipe, tuner=tuner).fit(*two_families()).params_["modulus"] == 2


@dataclass(frozen=True)
class Tunable(Parity):
    hyperparameters = {"modulus": Range((1, 2))}  # noqa: RUF012


def test_the_rule_of_one_standard_error_can_be_declared():
    declared = TransferRegressor(Recipe(selector=Best(each_task=True, one_se=True))).fit(*related())
    assert_allclose(declared.coef_, TransferRegressor("separate", one_se=True).fit(*related()).coef_)


@pytest.mark.full
def test_an_average_is_the_mean_of_its_members_models():
    data, members = related(), ["offset", "multitask-lasso", "pooled"]
    mean = np.mean([TransferRegressor(name).fit(*data).coef_ for name in members], axis=0)
    assert_allclose(TransferRegressor(Average("", members)).fit(*data).coef_, mean, atol=1e-9)


@pytest.mark.full
def test_a_selector_weighs_the_candidates_of_any_strategies():
    X, y, task = two_families()
    members = ["pooled", Recipe(), "multitask-lasso"]
    alone = [TransferRegressor(name).fit(X, y, task) for name in members]
    winner = np.argmin([one.cv_results_["loss"].min() for one in alone])
    best = TransferRegressor(Average("", members, selector=Best())).fit(X, y, task)
    assert best.params_["member"] == winner > 0
    assert_allclose(best.coef_, alone[winner].coef_, atol=1e-9)
    mixed = TransferRegressor(Average("", members, selector=Posterior()), target=0).fit(X, y, task)
    assert_allclose(mixed.coef_[0, :3], [1, 1, 0], atol=0.3)


def test_an_average_gives_each_member_the_fixed_values_that_it_has():
    X, y, _ = related()
    average = Average("", ["separate", "offset"])
    model = TransferRegressor(average, params={"lambda_task": 0.2, "kappa": 0}, **EXACT).fit(X, y)
    assert_allclose(model.coef_[0], Lasso(0.2, tol=1e-12).fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Recipe("", [Offset()]), "needs an instance of Stage"),
        (lambda: Recipe("", [Pooled]), "needs an instance of Stage"),
        (lambda: Recipe("", [Links(), Pooled()]), "must be the last"),
        (lambda: Recipe("", [Links()]), "needs the mechanism Asymmetric"),
        (lambda: Recipe("", [], [Offset()]), "needs a stage that learns pooled"),
        (lambda: Recipe("", [Stage(), Forgetful()], [Offset()]), "Forgetful.learn must return"),
        (lambda: Recipe("", [Flat()], [Offset()]), r"Flat.learn gives pooled the shape \(3, 8\)"),
        (lambda: Recipe("", [Pooled()], [Offset()], {"kapa": 1}), "nearest is 'kappa'"),
        (lambda: Recipe(selector=Generous()), "Generous.weights must"),
        (lambda: Recipe("", [Pooled()], [Widen()]), "Widen gives centre the shape"),
        (lambda: Average(""), "at least one member"),
        (lambda: Average("", ["ofset"]), "nearest is 'offset'"),
    ],
)
def test_a_wrong_declaration_is_named(make, message):
    with pytest.raises(InputError, match=message):
        TransferRegressor(make()).fit(*related())


class Flat(Stage):
    def learn(self, data, known, setup):
        return known.changed(pooled=np.zeros((data.n_tasks, data.n_features)))


class Generous(Best):
    def weights(self, job, trials):
        return 3 * super().weights(job, trials)


class Widen(Mechanism):
    def apply(self, problem, known, params):
        return problem.changed(centre=problem.centre.repeat(2, axis=1))


def test_a_stage_cannot_change_what_other_candidates_share():
    class InPlace(Stage):
        def learn(self, data, known, setup):
            known.pooled[:] = 0

    with pytest.raises(ValueError, match="read-only"):
        TransferRegressor(Recipe("", [Pooled(), InPlace()], [Offset()])).fit(*related())


def test_averages_nest():
    a, b, c = (TransferRegressor(name).fit(*related()).coef_ for name in ("separate", "pooled", "offset"))
    nested = Average("", [Average("", ["separate", "pooled"]), "offset"])
    assert_allclose(TransferRegressor(nested).fit(*related()).coef_, (a + b) / 4 + c / 2, atol=1e-9)


def test_a_candidate_can_be_sent_to_a_worker():
    half = replace(registered("strategy")["joint"], space={"kappa": 0.5, "delta": 0})

    def send(strategy, job):
        copy = pickle.loads(pickle.dumps(strategy.candidate(job, {"kappa": 0.5, "delta": 0})))
        assert_allclose(copy.problem(job.data).centre[0], copy.knowledge(job.data).pooled / 2)

    TransferRegressor(half, tuner=Inspector(send)).fit(*related())


class Forgetful(Stage):
    def learn(self, data, known, setup):
        known.changed(pooled=np.zeros((1, data.n_features)))


@pytest.mark.parametrize(
    ("strategy", "settings", "message"),
    [
        (Average("", ["offset", "pooled"]), {"params": {"kappa": 0}}, "'pooled'.* fixes kappa at 1"),
        (Average("", ["offset", "pooled"]), {"params": {"kappa": {0: 1, 1: 1, 2: 0}}}, "fixes kappa at 1"),
        (Average("", ["offset", Average("", ["pooled"])]), {"params": {"kappa": 0}}, "fixes kappa at 1"),
        ("auto", {"params": {"relevance_rounds": 1, "kappa": 1}}, "relevance_rounds.* would ignore"),
        ("auto", {"params": {"relevance_rounds": 1}, "sources": [0, 1]}, "relevance_rounds.* would ignore"),
        ("separate", {"params": {"lambda_pool": 0.1}}, "no hyperparameter 'lambda_pool'"),
        ("offset", {"params": {"lambda_pool": 0.1}, "pretrained": {"x0": 1}}, "lambda_pool cannot be set"),
        ("hierarchical", {"one_se": True}, "one_se has nothing to choose"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(strategy, settings, message):
    with pytest.raises(InputError, match=message):
        TransferRegressor(strategy, **settings).fit(*related())


def test_an_average_fixes_a_hyperparameter_in_every_member_that_has_it():
    names, data = ["offset", "pooled"], related()
    both, *alone = (
        TransferRegressor(s, params={"kappa": 1}).fit(*data) for s in (Average("", names), *names)
    )
    assert_allclose(both.coef_, (alone[0].coef_ + alone[1].coef_) / 2, atol=1e-6)
