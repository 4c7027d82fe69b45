"""The warning for an unpenalised coefficient with no finite estimate."""

import warnings

import numpy as np
import pytest
from scipy import sparse

from kinlasso._errors import DataWarning
from samples import estimator, related

FAMILIES = ["logistic", "multinomial", "poisson", "cox"]


def told(family, X, y, task, strategy="separate", **settings):
    settings = {"params": {"lambda_task": 0.1}, "tol": 1e-3, "max_iter": 50} | settings
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator(family, strategy, **settings).fit(X, y, task)
    messages = [str(one.message) for one in caught if one.category is DataWarning]
    assert len(messages) <= 1
    return "".join(messages)


def marked(family, tasks):
    """Data whose feature 7 marks two extreme rows in some tasks, and every other row in the rest."""
    X, y, task = related(family)
    X[:, 7] = ~np.isin(task, tasks) & (np.arange(len(task)) % 2 == 0)
    for t in tasks:
        rows = np.flatnonzero(task == t)[:2]
        X[rows, 7] = 1
        y[rows] = {"logistic": "ill", "multinomial": "top", "poisson": 0, "cox": (0.5, 1)}[family]
    return X, y, task


@pytest.mark.parametrize("family", FAMILIES)
def test_it_names_the_feature_and_the_tasks(family):
    message = told(family, *marked(family, [0, 2]), forced=[6, 7])
    assert message.startswith("No finite coefficient exists for 'x7' (in tasks 0, 2):")
    assert "`forced`" in message


@pytest.mark.parametrize("family", FAMILIES)
def test_one_row_against_the_trend_makes_the_estimate_finite(family):
    X, y, task = marked(family, [0])
    rows = [2, 3] if family == "multinomial" else 2
    X[rows, 7] = 1
    y[rows] = {"logistic": "well", "multinomial": ["low", "mid"], "poisson": 1, "cox": (5, 1)}[family]
    assert not told(family, X, y, task, forced=[6, 7])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_forced_feature_can_separate_in_all_tasks_together(family):
    message = told(family, *marked(family, [0, 1, 2]), "pooled", params={"lambda_pool": 0.1}, forced=[6, 7])
    assert "for 'x7' (in all tasks together):" in message


def test_only_a_task_that_is_left_alone_is_named():
    data, params = marked("logistic", [1]), {"lambda_pool": 0.1, "lambda_task": 0.1}
    zero = {"penalty_weights": {"x7": 0}}
    assert "'x7' (in task 1)" in told("logistic", *data, "trans-lasso", params=params, **zero)
    assert not told("logistic", *data, "trans-lasso", params=params, forced=7)
    assert not told("logistic", *data, "pooled", params={"lambda_pool": 0.1}, **zero)
    assert not told("logistic", *data, "hierarchical", params={"relevance_rounds": 0}, **zero)
    assert not told("logistic", *data)


def test_features_that_separate_only_together_are_both_named_in_any_units():
    X, _, _ = related()
    y, X = X[:, 0] > X[:, 1], sparse.csr_array(X * [1e-6, 1e6, *[1] * 6])
    assert not told("logistic", X, y, None, forced=0, standardize=False)
    assert "'x0' (in task 'all'), 'x1' (in" in told("logistic", X, y, None, forced=[0, 1], standardize=False)
    assert "'x0' (in task 'all')" in told("logistic", X, y, None, params={"lambda_task": 0})


def test_a_bound_or_a_smoothed_task_keeps_it_finite():
    X, y, task = marked("logistic", [0])
    assert not told("logistic", X, y, task, forced=7, penalty="nonnegative")
    assert "'x7'" in told("logistic", -X, y, task, forced=7, penalty="nonnegative")
    assert not told("logistic", X, np.where(task == 0, "ill", y), task, forced=7)
