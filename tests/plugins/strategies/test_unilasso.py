"""The univariate-guided Lasso, against a brute-force leave-one-out and scikit-learn's non-negative Lasso."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Lasso

from kinlasso import TransferClassifier, TransferRegressor, summarize
from kinlasso.plugin import InputError


def correlated(n, seed=0):
    """The second feature's slope is −1 beside the first, but positive alone."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 10))
    X[:, 1] += 2 * X[:, 0]
    return X * np.arange(1, 11), 4 * X[:, 0] - X[:, 1] - X[:, 2] + rng.normal(size=n)


def brute_force(X, y, task, weight, lam):
    """Return the predictions and the coefficients, with an intercept for each task in every fit."""
    levels, root = np.eye(task.max() + 1)[task], np.sqrt(weight)

    def line(j, rows):
        design = np.c_[levels, X[:, j]]
        coef = np.linalg.lstsq((design * root[:, None])[rows], (y * root)[rows])[0]
        return design @ coef, coef[-1]

    def centred(Z):
        return Z - levels @ ((levels.T * weight) @ Z / (weight @ levels)[:, None])

    rows, features = np.arange(len(y)), range(X.shape[1])
    left_out = np.array([[line(j, rows != i)[0][i] for j in features] for i in rows])
    lasso = Lasso(lam, fit_intercept=False, positive=True, tol=1e-13, max_iter=10**5)
    theta = lasso.fit(centred(left_out), centred(y[:, None])[:, 0], weight).coef_
    fitted, slopes = zip(*(line(j, rows) for j in features), strict=True)
    rest = (y - left_out @ theta)[:, None]
    return theta @ fitted + (rest - centred(rest))[:, 0], theta * slopes


@pytest.mark.parametrize("weighted", [False, True])
def test_one_task_gets_the_papers_method(weighted):
    X, y = correlated(40)
    weight = np.random.default_rng(1).uniform(0.5, 2, 40) if weighted else np.ones(40)
    predicted, coef = brute_force(X, y, np.zeros(40, int), weight, 0.05)
    model = TransferRegressor("unilasso", params={"lambda_task": 0.05}, tol=1e-12)
    assert np.count_nonzero(coef) > 1
    for given in X, sparse.csr_array(X):
        assert_allclose(model.fit(given, y, sample_weight=weight).coef_.ravel(), coef, atol=1e-6)
        assert_allclose(model.predict(given), predicted, atol=1e-5)


def test_the_pooled_stage_is_a_unilasso_with_an_intercept_for_each_task():
    (X, y), task = correlated(45), np.arange(45) % 3
    X, y = X + task[:, None], y - 5 * task
    params = {"lambda_pool": 0.05, "kappa": 1, "lambda_task": np.inf}
    model = TransferRegressor("unilasso", params=params, tol=1e-12).fit(X, y, task)
    predicted, coef = brute_force(X, y, task, np.ones(45), 0.05)
    assert_allclose(model.coef_, [coef] * 3, atol=1e-6)
    assert_allclose(model.predict(X, task), predicted, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Copies of a row")
def test_a_count_stands_for_copies_of_a_row():
    (X, y), copies = correlated(30), np.arange(30) % 3 + 1
    model = TransferRegressor("unilasso", params={"lambda_task": 0.05}, tol=1e-12, weight_kind="counts")
    expected = model.fit(X.repeat(copies, axis=0), y.repeat(copies)).coef_
    assert_allclose(model.fit(X, y, sample_weight=copies).coef_, expected, atol=1e-6)


@pytest.mark.full
def test_a_small_task_borrows_and_a_contrary_one_keeps_its_own_signs():
    (X, y), task = correlated(420), np.repeat([0, 1, 2], [8, 352, 60])
    model = TransferRegressor("unilasso").fit(X, np.where(task == 2, -y, y), task)
    assert np.array_equal(np.sign(model.coef_[:, [0, 2]]), [[1, -1], [1, -1], [-1, 1]])
    assert model.coef_[1, 1] >= 0


@pytest.mark.full
def test_a_feature_that_separates_the_classes_or_marks_one_row_does_no_harm():
    X, y = correlated(120)
    X = np.c_[X, y, np.arange(120) == 0, np.ones(120)]
    model = TransferClassifier("unilasso", as_is=True).fit(X, y > 0)
    assert model.coef_.ravel()[10] > 0
    assert not model.coef_.ravel()[11:].any()
    assert model.score(X, y > 0) > 0.95


def test_what_would_break_the_method_is_refused():
    X, y = correlated(200)
    for settings in {"forced": [1]}, {"max_features": 2}, {"fit_intercept": False}:
        with pytest.raises(InputError, match="unilasso cannot be used with"):
            TransferRegressor("unilasso", **settings).fit(X, y)
    with pytest.raises(InputError, match="more than two unordered classes"):
        TransferClassifier("unilasso").fit(X, np.digitize(y, [-1, 1]))
    with pytest.raises(InputError, match="start times"):
        TransferRegressor("unilasso", family="cox").fit(X, np.c_[abs(y), abs(y) + 1, y > 0])
    with pytest.raises(InputError, match="no row to leave out"):
        TransferRegressor("unilasso").fit_summaries([summarize(X, y)])
