import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)

from kinlasso import TransferClassifier, TransferRegressor
from kinlasso.plugin import InputError
from kinlasso_plugins.criteria import CrossValidation
from kinlasso_plugins.tuners import Optuna


def sample(rows=150, features=20, seed=0):
    rng = np.random.default_rng(seed)
    X, task = rng.normal(size=(rows, features)), np.arange(rows) % 3
    eta = X[:, :4] @ [1.5, -1, 0.7, 0.4] + 0.5 * task - 0.5
    return X, eta + rng.normal(size=rows), 1 * (rng.random(rows) < special.expit(eta)), task


X, Y, LABEL, TASK = sample()


def curve(model, stage="pooled"):
    """λ, the loss and its standard error."""
    rows = model.cv_results_["stage"] == stage
    name = "lambda_pool" if stage == "pooled" else "lambda_task"
    return (model.cv_results_[column][rows] for column in (name, "loss", "standard_error"))


def pooled(**settings):
    return TransferRegressor("pooled", standardize=False, tol=1e-10, **settings)


def lasso_errors(lam, train, valid, task=TASK):
    """By scikit-learn, with the intercepts taken out by centring each task on its training rows."""
    table = np.c_[X, Y]
    table = table - np.array([table[train][task[train] == t].mean(axis=0) for t in range(3)])[task]
    lasso = Lasso(lam, fit_intercept=False, tol=1e-10).fit(table[train, :-1], table[train, -1])
    return (table[valid, -1] - lasso.predict(table[valid, :-1])) ** 2


def test_alo_is_near_exact_leave_one_out_for_least_squares():
    lambdas, loss, _ = curve(pooled(criterion="alo").fit(X, Y, TASK))
    exact = [lasso_errors(lambdas[loss.argmin()], *split) for split in KFold(len(Y)).split(X)]
    assert loss.min() == pytest.approx(np.mean(exact), rel=0.02)


@pytest.mark.full
def test_alo_is_near_exact_leave_one_out_for_the_logistic_loss():
    lambdas, loss, _ = curve(
        TransferClassifier("pooled", criterion="alo", standardize=False).fit(X, LABEL, TASK)
    )
    model = TransferClassifier("pooled", params={"lambda_pool": lambdas[loss.argmin()]}, standardize=False)
    chances = [
        model.fit(X[train], LABEL[train], TASK[train]).predict_proba(X[[i]], TASK[[i]])[0, LABEL[i]]
        for train, (i,) in KFold(len(Y)).split(X)
    ]
    assert loss.min() == pytest.approx(-2 * np.log(chances).mean(), rel=0.02)


@pytest.mark.full
@pytest.mark.parametrize("penalty", ["l1", "nonnegative"])
def test_alo_follows_features_in_and_out_along_the_path(penalty):
    X, y, _, _ = sample(seed=2)
    lambdas, loss, _ = curve(pooled(criterion="alo", penalty=penalty).fit(X, y))
    for lam, found in zip(lambdas[6:18:2], loss[6:18:2], strict=True):
        lasso = Lasso(lam, positive=penalty == "nonnegative", precompute=True)
        exact = np.mean((cross_val_predict(lasso, X, y, cv=len(y)) - y) ** 2)
        assert found == pytest.approx(exact, rel=0.005)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_alo_is_exact_for_unpenalised_features(fit_intercept):
    weights = np.r_[0, 0, 0, np.full(17, np.inf)]
    model = pooled(criterion="alo", penalty_weights=weights, fit_intercept=fit_intercept).fit(X, Y, TASK)
    columns = np.c_[X[:, :3], np.eye(3)[TASK] * fit_intercept]
    errors = [
        Y[i] - LinearRegression(fit_intercept=False).fit(columns[train], Y[train]).predict(columns[i])
        for train, i in KFold(len(Y)).split(X)
    ]
    _, loss, _ = curve(model)
    assert loss[0] == pytest.approx(np.mean(np.square(errors)), rel=1e-5)


def test_alo_takes_sparse_as_dense():
    _, dense, _ = curve(pooled(criterion="alo").fit(X, Y, TASK))
    _, other, _ = curve(pooled(criterion="alo").fit(sparse.csr_array(X), Y, TASK))
    assert_allclose(other[1:], dense[1:], rtol=1e-5)


def test_alo_leaves_out_a_row_with_all_its_weight():
    weight = 1 + np.arange(len(Y)) % 4
    rows = np.arange(len(Y)).repeat(weight)
    lambdas, weighted, _ = curve(pooled(criterion="alo").fit(X, Y, TASK, sample_weight=weight))
    step = weighted.argmin()
    exact = [lasso_errors(lambdas[step], rows[rows != i], [i])[0] for i in range(len(Y))]
    assert weighted[step] == pytest.approx(np.average(exact, weights=weight), rel=0.02)


def test_alo_cross_validates_where_it_cannot_leave_out_one_row():
    groups = np.arange(len(Y)) // 5
    alo, cv = (pooled(criterion=name).fit(X, Y, TASK, groups=groups) for name in ("alo", "cv"))
    assert_allclose(alo.cv_results_["loss"], cv.cv_results_["loss"])


def test_alo_copes_with_awkward_columns_and_tasks():
    awkward = np.c_[X, X[:, 0], np.ones(len(X)), TASK == 1]
    task = np.r_[3, TASK[1:]]
    for strategy in ("pooled", "separate"):
        model = TransferRegressor(strategy, criterion="alo").fit(awkward, np.where(task == 2, 1, Y), task)
        assert np.all(model.cv_results_["loss"] < 100)


def test_alo_names_what_it_cannot_take():
    with pytest.raises(InputError, match="'alo' needs"):
        pooled(criterion="alo", relax=True).fit(X, Y, TASK)


@pytest.mark.parametrize(
    ("criterion", "splitter"),
    [
        ("cv", KFold(4)),
        ("cv", RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)),
        ("cv", TimeSeriesSplit(3)),
        ("cv", ShuffleSplit(3, test_size=0.3, random_state=0)),
        ("holdout", ShuffleSplit(3, test_size=0.3, random_state=0)),
    ],
)
def test_any_splitter_scores_as_scikit_learn_does(criterion, splitter):
    lambdas, loss, error = curve(pooled(criterion=criterion, cv=splitter).fit(X, Y, TASK))
    splits = list(splitter.split(X))[: 1 if criterion == "holdout" else None]
    errors = [lasso_errors(lambdas[8], *split) for split in splits]
    assert loss[8] == pytest.approx(np.concatenate(errors).mean(), rel=1e-5)
    if criterion == "holdout":
        assert np.isnan(error).all()
    else:
        means = [part.mean() for part in errors]
        assert error[8] == pytest.approx(np.std(means, ddof=1) / np.sqrt(len(means)), rel=0.02)


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_groups_stay_whole(cv):
    groups, folds = np.random.default_rng(0).integers(25, size=len(Y)), set()

    class Spy(CrossValidation):
        def score(self, candidate, fold, lambdas, start):
            folds.add(tuple(frozenset(groups[np.isin(Y, side.y)]) for side in (fold.train, fold.valid)))
            return super().score(candidate, fold, lambdas, start)

    TransferRegressor("offset", criterion=Spy(), cv=cv).fit(X, Y, TASK, groups=groups)
    assert sorted(group for _, valid in folds for group in valid) == list(range(25))
    assert not any(train & valid for train, valid in folds)


@pytest.mark.parametrize("criterion", ["cv", "alo"])
def test_one_se_takes_the_largest_lambda_within_an_error(criterion):
    model = pooled(criterion=criterion, one_se=True).fit(X, Y, TASK)
    lambdas, loss, error = curve(model)
    expected = lambdas[loss <= loss.min() + error[loss.argmin()]].max()
    assert model.params_["lambda_pool"] == expected > lambdas[loss.argmin()]


@pytest.mark.parametrize("criterion", ["cv", "alo"])
@pytest.mark.parametrize("tuner", ["grid", Optuna(1)])
def test_one_se_in_the_second_stage(criterion, tuner):
    model = TransferRegressor("separate", criterion=criterion, tuner=tuner, one_se=True).fit(X, Y)
    lambdas, loss, error = curve(model, "task")
    expected = lambdas[loss <= loss.min() + error[loss.argmin()]].max()
    assert model.params_["lambda_task"] == pytest.approx(expected)
    assert expected > lambdas[loss.argmin()]


def test_one_se_needs_an_error_bar():
    with pytest.raises(InputError, match="needs an error bar"):
        pooled(criterion="holdout", one_se=True).fit(X, Y, TASK)
