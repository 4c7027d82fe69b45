import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from statsmodels.duration.hazard_regression import PHReg

from kinlasso import TransferRegressor
from kinlasso.plugin import InputError
from samples import estimator, folds_by, related


def y_scale(y):
    """The unit of the elastic net's ridge term, for one task with an odd number of rows."""
    return 1.4826 * np.median(abs(y - np.median(y)))


@pytest.mark.full
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("family", ["gaussian", "logistic", "multinomial", "poisson"])
def test_the_tuned_fit_is_that_of_scikit_learn(family, layout):
    X, y, task = related(family, sizes=(31, 25, 41))
    model = estimator(family, "ridge", tol=1e-12).fit(layout(X), y, task)

    lam, exact = model.params_["lambda_pool"], {"solver": "newton-cholesky", "tol": 1e-12}
    if family == "gaussian":
        lam /= y_scale(y - np.array([np.median(y[task == t]) for t in range(3)])[task])
    oracle = {"gaussian": Ridge(len(y) * lam), "poisson": PoissonRegressor(alpha=lam, **exact)}.get(
        family, LogisticRegression(C=1 / (len(y) * lam), **exact)
    )
    Z = np.c_[X / X.std(axis=0), 1e3 * np.eye(3)[task, 1:]]  # Indicators this large are all but unpenalised.
    expected = oracle.fit(Z, y).coef_[..., :-2].squeeze() / X.std(axis=0)
    assert abs(expected).max() > 0.2
    assert_allclose(model.coef_, [expected] * 3, atol=1e-4)


@pytest.mark.full
def test_the_cox_fit_balances_the_stratified_score():
    X, y, task = related("cox")
    model = TransferRegressor("ridge", family="cox", standardize=False, tol=1e-9).fit(X, y, task)
    score = PHReg(y[:, 0], X, y[:, 1], strata=task).score(model.coef_[0])
    assert abs(score).max() > 1
    assert_allclose(score / len(y), model.params_["lambda_pool"] * model.coef_[0], atol=1e-5)


@pytest.mark.parametrize(
    ("shared", "signal", "noise", "unit"),
    [(0, 1, 0.01, 1), (0, 0, 1, 1), (0, 1, 3, 1e6), (0, 1, 3, 1e-6), (30, 1, 0.5, 1)],
    ids=["little noise", "no signal", "large y", "small y", "correlated features"],
)
def test_no_strength_on_a_wider_grid_does_better(shared, signal, noise, unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 20)) + shared * rng.normal(size=(150, 1))
    y = unit * (signal * X @ np.resize([1, -1], 20) + noise * rng.normal(size=150))
    cv = folds_by(np.arange(150))
    results = TransferRegressor("ridge", cv=cv, tol=1e-10).fit(X, y).cv_results_
    grid = GridSearchCV(Ridge(), {"alpha": np.logspace(-8, 8, 33)}, cv=cv, scoring="neg_mean_squared_error")
    assert results["loss"].min() == pytest.approx(
        -grid.fit(X / X.std(axis=0), y).best_score_, rel=0.02, abs=0
    )


def test_a_fixed_strength_gives_the_tuned_fit_again():
    tuned = TransferRegressor("ridge", tol=1e-12).fit(*related())
    fixed = TransferRegressor("ridge", params=tuned.params_, tol=1e-12).fit(*related())
    assert_allclose(fixed.coef_, tuned.coef_, atol=1e-5)


@pytest.mark.parametrize("setting", [{"penalty": "l1"}, {"relax": True}, {"pretrained": np.ones(8)}])
def test_a_setting_that_would_leave_no_ridge_is_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        TransferRegressor("ridge", **setting).fit(*related())
