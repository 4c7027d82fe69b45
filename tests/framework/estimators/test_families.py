import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from kinlasso import TransferClassifier, TransferRegressor
from kinlasso.plugin import InputError
from samples import estimator, folds_by, related

FAMILIES = "huber", "logistic", "multinomial", "poisson", "cox"
UNPENALISED = {"params": {"lambda_task": 1e-9}, "tol": 1e-10}


def test_poisson_with_weights_and_an_offset_agrees_with_statsmodels():
    X, y, _ = related("poisson")
    weight, offset = 1 + np.arange(len(y)) % 3, np.sin(np.arange(len(y))) / 3
    model = estimator("poisson", **UNPENALISED).fit(X, y, sample_weight=weight, offset=offset)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset=offset, freq_weights=weight).fit()
    assert_allclose(model.predict(X, offset=offset), peer.fittedvalues, rtol=1e-4)


def test_cox_and_its_curves_agree_with_statsmodels():
    X, y, task = related("cox")
    model = estimator("cox", "pooled", params={"lambda_pool": 1e-9}, tol=1e-10).fit(X, y, task)
    peer = sm.PHReg(y[:, 0], X, y[:, 1], strata=task, ties="breslow").fit()
    assert_allclose(model.coef_[1], peer.params, atol=1e-4)
    for t, (times, hazard, _) in enumerate(peer.baseline_cumulative_hazard):
        # statsmodels gives the hazard just before each time.
        expected = np.exp(-np.outer(np.exp(X[:4] @ peer.params), hazard))
        assert_allclose(model.predict_survival(X[:4], times - 0.5, task=t), expected, atol=1e-3)


@pytest.mark.parametrize("family", ["logistic", "multinomial"])
def test_probabilities_agree_with_scikit_learn(family):
    X, y, _ = related(family)
    model = TransferClassifier(params={"lambda_task": 0.03}, standardize=False, tol=1e-12).fit(X, y)
    peer = LogisticRegression(C=1 / (0.03 * len(y)), l1_ratio=1, solver="saga", tol=1e-10, max_iter=10**5)
    assert_allclose(model.predict_proba(X), peer.fit(X, y).predict_proba(X), atol=1e-5)
    assert model.predict(X).tolist() == peer.predict(X).tolist()


@pytest.mark.full
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", FAMILIES)
def test_auto_finds_the_shared_features_and_counts_weights_as_rows(family):
    X, y, task = related(family, sizes=(50, 40, 60))
    rows = np.arange(len(y))
    copies = np.repeat(rows, 1 + rows % 2)
    weighted = estimator(family, cv=folds_by(rows), tol=1e-10).fit(X, y, task, 1 + rows % 2)
    repeated = estimator(family, cv=folds_by(copies), tol=1e-10).fit(X[copies], y[copies], task[copies])
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-3)
    coef = weighted.coef_[:, -1] if family == "multinomial" else weighted.coef_
    assert np.all(coef[:, :2] * [1, -1] * (-1 if family == "logistic" else 1) > 0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("strategy", ["auto", "separate", "pooled"])
def test_one_class_tasks_rare_classes_and_separable_classes(strategy):
    X, y, task = related("logistic")
    rare = np.where(np.arange(len(y)) == 3, "rare", y)
    for labels in (np.where(task == 1, "ill", y), rare, X[:, 0] > 0):
        model = TransferClassifier(strategy).fit(X, labels, task)
        assert np.isfinite(model.coef_).all()
        assert abs(model.intercept_).max() < 1e3
        assert model.score(X, labels, task=task) > 0.7


@pytest.mark.filterwarnings("error")
def test_a_task_with_no_counts_or_no_events():
    X, y, task = related("poisson")
    assert 0 < estimator("poisson").fit(X, y * (task != 1), task).predict(X, 1).mean() < 0.3
    X, y, task = related("cox")
    y[task == 1, 1] = 0
    assert np.all(estimator("cox").fit(X, y, task).predict_survival(X, [5], task=1) == 1)


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("poisson", -np.ones(94), "negative"),
        ("cox", np.ones(94), "time"),
        ("cox", np.full((94, 2), 2), "event"),
        ("logistic", np.ones(94), "TransferClassifier"),
    ],
)
def test_an_outcome_that_does_not_suit_its_family(family, y, message):
    with pytest.raises(InputError, match=message):
        TransferRegressor(family=family).fit(related()[0], y)
