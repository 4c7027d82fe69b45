"""The shortcuts that folds take change no ranking, and never reach the final fit."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import log_loss

from kinlasso import TransferRegressor
from kinlasso._interfaces.scoring import scorer
from kinlasso_plugins.solvers import cd
from studies.benchmark.data import simulated, very_sparse
from studies.benchmark.families import estimator

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def designs(monkeypatch):
    """Get, for each solve, whether it was in a fold and whether it read rows."""
    seen, solve_on = set(), cd.solve_on

    def spy(design, problem, *rest):
        seen.add((problem.data.for_tuning, isinstance(design, cd.RowDesign)))
        return solve_on(design, problem, *rest)

    monkeypatch.setattr(cd, "solve_on", spy)
    return seen


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_the_quadratic_model_scores_the_good_fits_as_the_likelihood_does(family, designs):
    X, y, task = simulated(family, 3000, 8, 2)
    exact = estimator(family, strategy="separate", tol=1e-10).fit(X, y, task).cv_results_["loss"]
    assert designs == {(True, True), (False, True)}
    rough = estimator(family, strategy="separate").fit(X, y, task).cv_results_["loss"]
    assert designs == {(True, True), (False, True), (True, False)}
    near = np.flatnonzero(exact[: len(rough)] < 1.0015 * exact.min())
    assert_allclose(rough[near], exact[near], rtol=5e-4)


def test_the_final_fit_is_stationary_for_the_likelihood_itself():
    X, y, _ = simulated("poisson", 3000, 8, 1)
    model = TransferRegressor("pooled", family="poisson", standardize=False).fit(X, y)
    w = np.r_[model.intercept_, model.coef_[0]]
    score = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).score(w)[1:] / len(y)
    used = model.coef_[0] != 0
    assert_allclose(score[used], model.params_["lambda_pool"] * np.sign(w[1:][used]), rtol=1e-3)


def test_rare_events_get_no_quadratic_model(designs):
    X, _, task = simulated("logistic", 1000, 8, 2)
    estimator("logistic", strategy="separate").fit(X, X[:, 0] + X[:, 1] * X[:, 2] > 2.8, task)
    assert (True, False) not in designs


@pytest.mark.full
@pytest.mark.parametrize("settings", [{}, {"one_se": True}, {"relax": True}], ids=str)
@pytest.mark.parametrize("effect", [1, 3, 12])
def test_rare_features_with_strong_effects_are_kept(effect, settings):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((24_000, 5)) < 0.02, rng.normal(size=(24_000, 25))]
    y = X[:, :6] @ np.r_[effect * np.array([1, 1, -1, 1, -1]), 0.5] + rng.logistic(size=24_000) > 0
    rough, exact = (
        estimator("logistic", strategy="separate", tol=tol, **settings).fit(X[:4000], y[:4000])
        for tol in (1e-6, 1e-9)
    )
    losses = [log_loss(y[4000:], model.predict_proba(X[4000:])) for model in (rough, exact)]
    assert losses[0] == pytest.approx(losses[1], rel=2e-3)


def test_a_relaxed_path_goes_past_the_plateau_after_a_dominant_feature():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 400))
    y = X[:, :6] @ [10, 1, 1, 1, 1, 1] + rng.normal(size=300)
    assert TransferRegressor("separate", relax=True).fit(X, y).coef_[0, :6].all()


def test_kept_paths_give_the_model_of_fitting_the_folds_again(monkeypatch):
    X, y, task = simulated("gaussian", 150, 400, 3)
    kept = TransferRegressor().fit(X, y, task)
    monkeypatch.setattr(scorer.Scorer, "_has_room_for", lambda *_: False)
    assert_allclose(TransferRegressor().fit(X, y, task).coef_, kept.coef_, atol=1e-4)


@pytest.mark.parametrize("family", ["logistic", "multinomial", "poisson"])
def test_relaxed_fits_converge_without_overflow(family):
    X, y, task = simulated(family, 150, 10, 3)
    model = estimator(family, relax=True).fit(X, y, task)
    assert abs(model.coef_[..., :5]).mean() > 3 * abs(model.coef_[..., 5:]).mean()


def test_empty_columns_of_very_sparse_data_change_nothing():
    X, y, task = very_sparse(30_000)
    X, y, task = X[:60], y[:60], task[:60]
    filled = np.unique(X.indices)
    settings = {"strategy": "offset", "params": {"kappa": 1, "lambda_pool": 0.1, "lambda_task": 0.2}}
    whole = TransferRegressor(**settings).fit(X, y, task)
    compact = TransferRegressor(**settings).fit(sparse.csr_array(X[:, filled]), y, task)
    assert whole.coef_.shape == (5, 30_000)
    assert np.count_nonzero(whole.coef_) == np.count_nonzero(compact.coef_) > 0
    assert_allclose(whole.coef_[:, filled], compact.coef_, atol=1e-9)
