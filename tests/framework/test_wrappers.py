"""Strategies that wrap, and stages that change the scale of the tasks or the features."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from sklearn.linear_model import Lasso

from kinlasso import TransferRegressor
from kinlasso.plugin import (
    Average,
    InputError,
    JointStage,
    Mechanism,
    Path,
    Pooled,
    Recipe,
    Stage,
    Transform,
    Wrapper,
)
from kinlasso_plugins.mechanisms import Offset
from kinlasso_plugins.stages import Hierarchical
from kinlasso_plugins.stages.common_scale import CommonSpread
from kinlasso_plugins.wrappers import Projected, Rescaled
from samples import folds_by, related

X, Y, TASK = related()
UNITS = np.array([1, 1, 1000])
EXACT = {"standardize": False, "tol": 1e-12}
SLOPE = np.array([2, -0.5, 10, 1, -3, 0.1, 1, 4])
SPREAD = Recipe("", [CommonSpread(), Pooled()], [Offset()])
in_other_units = pytest.mark.filterwarnings("ignore:Beside the typical task")


def coef(strategy, y=Y, **settings):
    return TransferRegressor(strategy, **{"cv": 3} | settings).fit(X, y, TASK).coef_


@in_other_units
@pytest.mark.parametrize(
    "strategy",
    [SPREAD, Rescaled("offset"), Average("", [SPREAD, Rescaled("offset")])],
)
def test_a_rescaled_task_gets_its_model_in_its_own_units(strategy):
    assert_allclose(coef(strategy, Y * UNITS[TASK]) / UNITS[:, None], coef("offset"), atol=0.3)


@in_other_units
def test_tasks_are_rescaled_once_and_before_any_stage_is_tuned():
    y, member = Y * UNITS[TASK], Recipe("", [], [Offset()])
    expected = coef(SPREAD, y)
    assert_allclose(coef(Recipe("", [CommonSpread(), *SPREAD.stages], [Offset()]), y), expected)
    assert_allclose(coef(Average("", [member], stages=[Pooled(), CommonSpread()]), y), expected)
    with pytest.raises(InputError, match="after an earlier stage was tuned"):
        coef(Average("", [Rescaled(member)], stages=[Pooled()]), y)


def test_a_member_keeps_what_it_has_changed_in_its_job():
    class Cautious(Wrapper):
        def prepare(self, job):
            return super().prepare(job.changed(one_se=True))

    expected = (coef("separate", one_se=True) + coef("separate")) / 2
    assert_allclose(coef(Average("", [Cautious("separate"), "separate"])), expected, atol=1e-5)


def test_shares_are_the_weights_of_a_mean():
    def weighted(*shares):
        return coef(Average("", ["separate", "pooled"], shares=lambda job, fits: np.array(shares)))

    assert_allclose(weighted(3, 1), 0.75 * coef("separate") + 0.25 * coef("pooled"), atol=1e-5)
    with pytest.raises(InputError, match="2 finite numbers with a positive sum"):
        weighted(0, 0)


@in_other_units
def test_bounds_hold_in_the_units_of_a_rescaled_task():
    y, own = Y * UNITS[TASK], TASK == 2
    found = coef(SPREAD, y, bounds=(-300, 300), params={"lambda_task": 0}, tol=1e-12)[2]
    best = lsq_linear(X[own] - X[own].mean(axis=0), y[own] - y[own].mean(), (-300, 300), tol=1e-14).x
    assert abs(best).max() == pytest.approx(300)
    assert_allclose(found, best, atol=0.01)


def test_a_stage_that_rescales_must_say_so():
    class Halve(Stage):
        def select(self, job, trials):
            return job.rescaled(np.ones(3), np.array([1, 1, 2.0]))

    with pytest.raises(InputError, match="Set rescales = True"):
        coef(Recipe("", [Halve(), Pooled()], [Offset()]))


def test_the_stages_of_an_average_precede_those_of_its_members():
    @dataclass(frozen=True)
    class Parity(Stage):
        def learn(self, data, known, setup):
            return known.changed(clusters=np.arange(data.n_tasks) % 2)

    expected = coef(Recipe("", [Parity(), Pooled()], [Offset()], {"kappa": 1}))
    member = Recipe("", [Pooled()], [Offset()], {"kappa": 1})
    assert abs(coef(member) - expected).max() > 0.01
    assert_allclose(coef(Average("", [member, member], stages=[Parity()])), expected)


def test_a_stage_passes_on_what_the_core_does_not_know():
    class Screen(Stage):
        def learn(self, data, known, setup):
            return known.changed(extras={"kept": {0, 2}})

    class Confine(Mechanism):
        def apply(self, problem, known, params):
            kept = np.isin(range(8), list(known.extras["kept"]))
            return problem.changed(weights=np.where(kept, problem.weights, np.inf))

    assert np.flatnonzero(coef(Recipe("", [Screen(), Pooled()], [Confine()])).any(axis=0)).tolist() == [0, 2]


@dataclass(frozen=True)
class Stretch(Stage):
    nonnegative: bool = False
    transforms_features = True

    def learn(self, data, known, setup):
        return known.changed(transform=Transform(data, SLOPE, 3.0, nonnegative=self.nonnegative))


@pytest.mark.parametrize("nonnegative", [False, True])
def test_the_penalty_acts_on_the_transformed_features(nonnegative):
    model = TransferRegressor(Recipe("", [Stretch(nonnegative)]), params={"lambda_task": 0.2}, **EXACT)
    lasso = Lasso(0.2, positive=nonnegative, tol=1e-13).fit(X * SLOPE + 3, Y)
    assert_allclose(model.fit(X, Y).predict(X), lasso.predict(X * SLOPE + 3), atol=1e-5)


def test_shifted_features_do_not_bring_an_intercept_back():
    with pytest.raises(InputError, match="needs an intercept"):
        coef(Recipe("", [Stretch()]), fit_intercept=False)


def test_both_stages_are_tuned_on_the_transformed_features():
    settings = {"cv": folds_by(np.arange(len(Y))), "standardize": False}
    plain = TransferRegressor(Recipe("", [Stage(), Pooled()], [Offset()]), **settings).fit(X * SLOPE, Y, TASK)
    found = coef(Recipe("", [Stretch(), Pooled()], [Offset()]), **settings)
    assert_allclose(found, plain.coef_ * SLOPE, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "bounds"),
    [({"bounds": (-0.1, 0.5)}, (-0.1, 0.5)), ({"penalty": "nonnegative"}, (0, np.inf))],
)
def test_constraints_hold_for_the_users_features_and_not_the_transformed(settings, bounds):
    model = TransferRegressor(Recipe("", [Stretch()]), params={"lambda_task": 1e-9}, **EXACT, **settings)
    best = lsq_linear(X - X.mean(axis=0), Y - Y.mean(), bounds, tol=1e-14).x
    assert_allclose(model.fit(X, Y).coef_[0], best, atol=1e-5)


def test_bounds_do_not_bind_features_that_a_stage_has_made_for_itself():
    class Shrunk(JointStage):
        def fit(self, candidate, data, lambdas, start):
            problem = candidate.problem(data).changed(data=replace(data, X=data.X / 100))
            path = candidate.setup.solve(problem, lambdas)
            return Path(path.coef / 100, path.intercept, path.gap)

    strategy = Recipe("", [Shrunk()], space={"lambda_task": 1e-3})
    assert_allclose(coef(strategy, bounds=(-10, 10)), coef(strategy))
    with pytest.raises(InputError, match="does not keep"):
        coef(strategy, bounds=(-0.1, 0.1))


def test_a_stage_with_its_own_objective_refuses_a_transform():
    with pytest.raises(InputError, match="cannot follow a stage that transforms"):
        coef(Recipe("", [Stretch(), Hierarchical()], space={"lambda_task": 0}))
    declining = Average("", ["offset"], optional={"dense": "hierarchical"}, stages=[Stretch()])
    assert_allclose(coef(declining), coef(Average("", ["offset"], stages=[Stretch()])))
    with pytest.raises(InputError, match="belongs in a member"):
        Average("", ["offset"], stages=[Hierarchical()])


def test_a_wrapper_gets_held_out_predictions_if_it_asks():
    class Errors(Wrapper):
        def fit(self, job, tuner):
            fit = super().fit(job.changed(with_folds=True), tuner)
            pairs = zip(job.scorer.folds[False], fit.held_out_predictions(job), strict=True)
            errors = np.concatenate([fold.valid.y[:, 0] - eta[0] for fold, eta in pairs])
            return fit.changed(extras={"error": np.mean(errors**2)})

    model = TransferRegressor(Errors(Recipe()), cv=3).fit(X, Y, TASK)
    assert model.extras_["error"] == pytest.approx(model.cv_results_["loss"].min(), rel=1e-4)


def test_any_strategy_can_be_projected():
    noise, dense = np.random.default_rng(1).normal(size=len(Y)), "ridge"
    assert coef(dense, noise).all()
    assert not coef(Projected(dense), noise).any()
    assert_allclose(coef(Projected(dense), noise, max_features="all"), coef(dense, noise))


def test_a_curve_takes_no_bounds():
    curved = TransferRegressor("pooled", terms={0: "curve"}, cv=3)
    with pytest.raises(InputError, match="takes no bounds"):
        curved.set_params(bounds=(0, None)).fit(X, Y, TASK)
