"""scikit-learn's tools around the estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from kinlasso import TransferClassifier, TransferRegressor
from kinlasso.plugin import InputError
from samples import estimator, related

FOLDS = KFold(3, shuffle=True, random_state=0)


def table(family="gaussian"):
    """Only `colour` and `dose` matter. Without the task and with two levels, X is as wide as `coef_`."""
    rng = np.random.default_rng(0)
    noise, dose, other, error = rng.normal(size=(4, 240))
    colour, site = rng.choice(["red", "blue"], 240), rng.choice(["north", "south"], 240)
    frame = pd.DataFrame({"colour": colour, "noise": noise, "site": site, "other": other, "dose": dose})
    y = 2 * dose + 4 * (colour == "red") - 2 + 0.3 * error
    return frame, {"gaussian": y, "logistic": y > 0, "multinomial": np.digitize(y, [-1, 1])}[family]


def sparse(family="gaussian", **settings):
    return estimator(family, "separate", params={"lambda_task": 0.1}, **settings)


@pytest.mark.parametrize("family", ["gaussian", "logistic", "multinomial"])
@pytest.mark.parametrize("how", [{"threshold": 1e-12}, {"max_features": 3, "threshold": -np.inf}])
def test_a_selector_keeps_the_right_columns_and_the_task(family, how):
    frame, y = table(family)
    selector = SelectFromModel(sparse(family, task_column="site"), **how).set_output(transform="pandas")
    pipeline = make_pipeline(selector, sparse(family, task_column="site")).fit(frame, y)
    assert selector.get_feature_names_out().tolist() == ["colour", "site", "dose"]
    assert pipeline.score(frame, y) > 0.7
    assert selector.estimator_.coef_.shape == ((2, 3, 5) if family == "multinomial" else (2, 5))


@pytest.mark.parametrize("position", [0, 2, -1])
def test_the_default_threshold_with_the_task_in_an_array(position):
    frame, y = table()
    X = np.insert(frame[["noise", "dose", "other"]].to_numpy(), position % 4, frame.site == "north", axis=1)
    kept = SelectFromModel(sparse(task_column=position)).fit(X, y).transform(X)
    assert {tuple(column) for column in kept.T} == {tuple(frame.dose), tuple(frame.site == "north")}


def test_the_task_among_columns_that_have_no_names():
    frame, y = table()
    X = frame[["noise", "site", "dose"]].set_axis([0, "site", 1], axis=1)
    assert sparse(task_column="site").fit(X, y).feature_importances_.argsort().tolist() == [0, 2, 1]


def test_text_and_columns_that_are_left_out_without_a_task_column():
    frame, y = table()
    X = frame.drop(columns="site").assign(day=pd.date_range("2020", periods=240))
    with pytest.warns(UserWarning, match="Left out column 'day'"):
        selector = SelectFromModel(sparse()).fit(X, y, task=frame.site)
    assert selector.get_feature_names_out().tolist() == ["colour", "dose"]
    coef = abs(selector.estimator_.coef_).sum(axis=0)
    assert_allclose(selector.estimator_.feature_importances_, [coef[:2].sum(), *coef[2:], 0])


def test_a_model_of_nothing_still_keeps_the_task():
    frame, y = table()
    selector = SelectFromModel(sparse(task_column="site").set_params(params__lambda_task=99)).fit(frame, y)
    assert selector.get_feature_names_out().tolist() == ["site"]


def test_where_coef_lines_up_with_x_a_selector_takes_its_norm():
    X, y, task = related()
    selector = SelectFromModel(sparse(), norm_order=2).fit(X, y, task=task)
    assert selector.threshold_ == pytest.approx(np.linalg.norm(selector.estimator_.coef_, axis=0).mean())
    assert not hasattr(sparse(), "coef_")


def test_recursive_elimination_keeps_the_task():
    frame, y = table("multinomial")
    X = np.c_[frame.site == "north", frame.noise, frame.dose, frame.other, frame.colour == "red"]
    found = RFE(sparse("multinomial", task_column=0), n_features_to_select=3).fit(X, y)
    assert found.get_support(indices=True).tolist() == [0, 2, 4]


def test_calibration_and_permutation():
    frame, y = table("logistic")
    model = CalibratedClassifierCV(sparse("logistic", task_column="site"), cv=FOLDS).fit(frame, y)
    found = permutation_importance(model, frame, y, n_repeats=2, random_state=0).importances_mean
    assert frame.columns[found > 0.1].tolist() == ["colour", "dose"]


def test_a_grid_search_over_one_hyperparameter():
    X, y, task = related()
    X, fixed = np.c_[task, X], {"lambda_pool": 0.1, "lambda_task": 0.3}
    model = TransferRegressor("offset", params=fixed, task_column=0)
    found = GridSearchCV(model, {"params__kappa": [0, 1]}, cv=FOLDS).fit(X, y)
    whole = [clone(model).set_params(params=fixed | {"kappa": kappa}) for kappa in (0, 1)]
    expected = [cross_val_score(one, X, y, cv=FOLDS).mean() for one in whole]
    assert_allclose(found.cv_results_["mean_test_score"], expected)
    assert found.best_estimator_.params_["kappa"] == np.argmax(expected)


def test_entries_are_set_in_a_copy():
    given = {1: 2, 0: 5}
    model = TransferClassifier(class_weight=given, penalty_weights=pd.Series({"sex": 2}))
    make_pipeline(model).set_params(transferclassifier__class_weight__1=3)
    model.set_params(params__kappa=1, params={"delta": 2}, penalty_weights__scaled__age=0)
    assert (given, model.class_weight) == ({1: 2, 0: 5}, {0: 5, "1": 3})
    assert (model.params, model.penalty_weights) == ({"delta": 2, "kappa": 1}, {"sex": 2, "scaled__age": 0})


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        ("penalty_weights__age", InputError, "must be a mapping"),
        ("penalty__l1_ratio", InputError, "params__l1_ratio"),
        ("class_weight__1", ValueError, "Invalid parameter"),
    ],
)
def test_an_entry_that_cannot_be_set(key, error, message):
    with pytest.raises(error, match=message):
        TransferRegressor(penalty_weights=[1, 2]).set_params(**{key: 1})


def test_a_clone_keeps_its_pretrained_model_fitted():
    X, y, _ = related()
    model = TransferRegressor("offset", pretrained=sparse().fit(X[:50], y[:50]))
    assert_array_equal(clone(model).fit(X[50:], y[50:]).coef_, model.fit(X[50:], y[50:]).coef_)
