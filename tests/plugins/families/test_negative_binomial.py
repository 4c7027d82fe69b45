"""The negative binomial family, against R's glm.nb and the distribution itself."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import mean_poisson_deviance

from kinlasso import (
    TransferRegressor,
    compare,
    effects,
    evaluate,
    load,
    regularization_path,
    summarize,
)
from kinlasso.plugin import InputError, loss_value
from kinlasso_plugins.families import NegativeBinomial

NAME = "negative-binomial"


def counts(n, dispersion, seed=0):
    rng, task = np.random.default_rng(seed), np.arange(n) % 3
    X = rng.normal(size=(n, 8))
    mean = np.exp(1 + 0.6 * X[:, 0] + 0.5 * (task - 1) * X[:, 1])
    return X, rng.poisson(mean * (rng.gamma(1 / dispersion, dispersion, n) if dispersion else 1)), task


@pytest.mark.parametrize("y", [0, 1, 7, 4000])
def test_the_loss_is_half_the_deviance(y):
    at_y, at_mean = (stats.nbinom.logpmf(y, 2, 2 / (2 + mean)) for mean in (y, np.exp(1.3)))
    assert loss_value(NegativeBinomial(0.5), y, 1.3) == pytest.approx(at_y - at_mean)


@pytest.mark.full
def test_it_agrees_with_glm_nb():
    # MASS::glm.nb(y ~ x1 + x2 + offset(log(years)), weights = w), with y from qnbinom as below.
    expected, dispersion = [0.4967002789, 0.7661046877, -0.3528107271], 0.4806606375
    i = np.arange(600)
    X, years, w = np.c_[np.sin(i), np.cos(2.3 * i)], 1 + i % 3, 1 + i % 2
    y = stats.nbinom.ppf(
        (i * 0.6180339887498949 + 0.1) % 1, 2, 2 / (2 + years * np.exp(0.5 + X @ [0.8, -0.4]))
    )
    for family, tolerance in (NegativeBinomial(dispersion), 1e-5), (NAME, 1e-3):
        model = TransferRegressor("separate", family=family, params={"lambda_task": 0}, tol=1e-12)
        model.fit(X, y, sample_weight=w, offset=np.log(years))
        assert_allclose(np.r_[model.intercept_, model.coef_.ravel()], expected, atol=tolerance)
        assert model.params_["dispersion"] == pytest.approx(dispersion, rel=0.06)


@pytest.mark.full
@pytest.mark.parametrize("dispersion", [0, 0.3, 3])
def test_the_default_learns_the_dispersion_though_the_tasks_differ(dispersion):
    X, y, task = counts(1500, dispersion)
    model = TransferRegressor(family=NAME).fit(X, y, task)
    assert model.params_["dispersion"] == pytest.approx(dispersion, rel=0.15, abs=0.02)
    assert_allclose(model.coef_[:, 1], [-0.5, 0, 0.5], atol=0.2)


@pytest.mark.full
@pytest.mark.filterwarnings("error")
def test_counts_in_the_millions_converge():
    X, y, task = counts(300, 0.5)
    model = TransferRegressor("pooled", family=NAME).fit(X, (y + 1) * 10**7, task)
    assert model.coef_[0, 0] > 0.3


@pytest.mark.full
def test_a_saved_model_is_judged_by_poissons_deviance(tmp_path):
    (X, y, task), new = counts(300, 0.5), counts(900, 0.5, seed=1)
    model = TransferRegressor("hierarchical", family=NAME, params={"dispersion": 2}).fit(X, y, task)
    model.save(tmp_path / "model.kin")
    loaded = load(tmp_path / "model.kin")
    assert loaded.params_["dispersion"] == 2
    table = evaluate(loaded, *new).table
    found = dict(zip(table["measure"], table["estimate"], strict=True))
    assert found["deviance"] == pytest.approx(mean_poisson_deviance(new[1], model.predict(new[0], new[2])))
    assert found["coverage"] > 0.88


@pytest.mark.full
def test_a_larger_dispersion_cannot_flatter_a_comparison():
    X, y, task = counts(300, 0.5)
    small, large = (compare(X, y, task, ["pooled"], family=NegativeBinomial(a), cv=2) for a in (0.3, 30))
    assert small.measure == "Poisson deviance"
    assert large.error["pooled"] == pytest.approx(small.error["pooled"], rel=0.1)


def test_what_cannot_learn_a_dispersion_refuses():
    X, y, _ = counts(90, 0.5)
    with pytest.raises(InputError, match="A path learns no dispersion"):
        regularization_path(X, y, family=NAME)
    with pytest.raises(InputError, match="needs the rows"):
        summarize(X, y, family=NAME)


@pytest.mark.parametrize(("dispersion", "fixed"), [(0.5, None), (4, None), (0.5, 0.8)])
def test_effects_agree_with_statsmodels(dispersion, fixed):
    X, y, task = counts(1200, dispersion)
    X, offset = X[:, :3], np.log(1 + np.arange(len(y)) % 2)
    model = TransferRegressor("pooled", family=NAME, params=fixed and {"dispersion": fixed})
    found = effects(model, X, y, task, offset=offset, cv=2).by_task
    for t in range(3):
        rows = {"endog": y[task == t], "exog": sm.add_constant(X[task == t]), "offset": offset[task == t]}
        alpha = fixed or sm.NegativeBinomial(**rows).fit(disp=0, gtol=1e-6, maxiter=500).params[-1]
        oracle = sm.GLM(**rows, family=sm.families.NegativeBinomial(alpha=alpha)).fit()
        own = found["task"] == t
        assert_allclose(found["estimate"][own], oracle.params[1:], atol=1e-4)
        assert_allclose(found["standard_error"][own], oracle.bse[1:], rtol=0.2)
