"""The curves and pairs that `auto` and `hierarchical` add, against the functions that made the data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from kinlasso import TransferRegressor
from kinlasso.plugin import InputError, Wrapper
from kinlasso.testing import check_term
from kinlasso_plugins.terms import Pair
from tests.samples import estimator

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(-2, 2, (1300, 4)), columns=[*"abcd"]).assign(sex=RNG.choice([*"fm"], 1300))
TASK, NOISE, OLD, NEW = np.arange(1300) % 3, RNG.normal(size=1300), slice(300), slice(300, None)
TRUTH = np.cos(2 * X.a) + X.b / 2 + X.b * (X.sex == "m") + X.c / 2 + TASK / 2
Y = TRUTH + NOISE / 3


def fit(y=Y, X=X, strategy="auto", **settings):
    return TransferRegressor(strategy, cv=3, **settings).fit(X[OLD], y[OLD], TASK[OLD])


def error(model, truth=TRUTH, X=X):
    return np.mean((model.predict(X[NEW], TASK[NEW]) - truth[NEW]) ** 2)


def shapes(model):
    return {name for name in model.coef_names_ if name.endswith("1)") and " 2)" not in name}


def test_the_default_finds_the_curve_and_the_pair_and_leaves_the_line_straight():
    model = fit()
    assert shapes(model) >= {"a (curve 1)", "b (rank 1):sex (level 1)"}
    assert "b (curve 1)" not in model.coef_names_
    assert_array_equal(model.feature_importances_ > 0, [True, True, True, False, True])
    assert error(model) < 0.03 < 0.7 < error(fit(terms="lines"))
    by_hand = np.vecdot(model.design_matrix(X), model.coef_[TASK]) + model.intercept_[TASK]
    assert_allclose(model.predict(X, TASK), by_hand)


def test_linear_data_gets_the_linear_model():
    y = X.a - X.b * TASK + NOISE
    assert_array_equal(fit(y).coef_, fit(y, terms="lines").coef_)


def test_curves_may_be_opposite_in_different_tasks():
    truth = (TASK - 1) * np.cos(2 * X.a)
    assert error(fit(truth + NOISE / 3, strategy="hierarchical"), truth) < 0.03


@pytest.mark.parametrize("effect", [np.log, lambda a: a / 5])
def test_a_long_tail_counts_as_far_as_the_rows_say(effect):
    ratios = []  # The tail has only three rows, so one draw can mislead.
    for a in np.exp(1.5 * np.random.default_rng(0).normal(size=(11, 1300))):
        far, model = 1.5 * a[OLD].max(), fit(effect(a) + NOISE / 3, X.assign(a=a))
        ratios.append(model.predict(X[:1].assign(a=far), 0)[0] / effect(far))
    assert np.sum(abs(np.subtract(ratios, 1)) < 0.2) >= 10


@pytest.mark.parametrize("family", ["logistic", "multinomial", "poisson", "cox"])
def test_other_families_get_curves(family):
    rng, eta = np.random.default_rng(1), 1.5 * np.cos(2 * X.a[OLD].to_numpy())
    y = {
        "logistic": rng.random(300) < special.expit(2 * eta),
        "multinomial": (np.outer(eta, [-1, 0, 1]) + rng.gumbel(size=(300, 3))).argmax(axis=1),
        "poisson": rng.poisson(np.exp(eta)),
        "cox": np.c_[rng.exponential(np.exp(-eta)), rng.random(300) < 0.8],
    }[family]
    model = estimator(family, "hierarchical", cv=3).fit(X[OLD][["a", "b"]], y, TASK[OLD])
    assert "a (curve 1)" in model.coef_names_


def test_a_folds_terms_and_model_do_not_depend_on_its_validation_rows():
    found = []

    class Spy(Wrapper):
        def fit(self, job, tuner):
            fit = super().fit(job.changed(with_folds=True), tuner)
            used = fit.folds[0].coef[0, 0, 0]
            names = [name for basis in job.added for name in basis.names]
            shaped = dict(zip(names, used[-len(names) :], strict=True))
            found.append({name: value for name, value in shaped.items() if value})
            return fit

    rows = np.arange(300)
    cv = [(rows[100:], rows[:100]), (rows[:200], rows[200:])]
    for y in Y, Y + 3 * np.cos(2 * X.d) * (np.arange(1300) < 100):
        model = TransferRegressor(Spy("hierarchical"), cv=cv, params={"relevance_rounds": 1})
        model.fit(X[OLD], y[OLD], TASK[OLD])
    assert "d (curve 1)" in model.coef_names_
    assert found[0].keys() == found[1].keys()
    # The additive model's share is a hyperparameter, and scales all of them alike.
    first, second = (np.array([own[name] for name in found[0]]) for own in found)
    assert_allclose(first / np.linalg.norm(first), second / np.linalg.norm(second), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"terms": "curves"}, {"a (curve 1)"}),
        ({"terms": {"a": "line"}}, {"b (rank 1):sex (level 1)"}),
        ({"penalty_weights": {"sex": np.inf}, "forced": "d"}, {"a (curve 1)"}),
        ({"bounds": {"c": (0, None)}}, set()),
    ],
)
def test_the_users_settings_limit_the_terms(settings, expected):
    assert shapes(fit(**settings)) & {"a (curve 1)", "b (rank 1):sex (level 1)"} == expected


@pytest.mark.parametrize("terms", [None, {("b", "sex"): "pair"}])
def test_a_pair_counts_as_both_its_columns(terms):
    model = fit(X.b * np.where(X.sex == "m", 1, -1) + NOISE / 3 + X.c / 4, max_features=2, terms=terms)
    assert_array_equal(model.feature_importances_ > 0, [False, True, False, False, True])


def test_a_target_with_several_lenders_and_groups_gets_curves():
    lenders = [{"b": 1.0}, {"c": 0.5}]
    model = fit(target=0, pretrained=lenders, feature_groups={"both": ["c", "d"]})
    new = (TASK == 0) & (X.index >= 300)
    assert np.mean((model.predict(X[new], 0) - TRUTH[new]) ** 2) < 0.15


def test_other_strategies_take_each_curve_as_a_group():
    model = fit(
        np.cos(2 * X.a) + NOISE / 9, strategy="group-lasso", terms="curves", params={"lambda_task": 0.1}
    )
    assert shapes(model) == {"a (curve 1)"}
    assert_array_equal(model.coef_[0] != 0, [name.startswith("a") for name in model.coef_names_])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"terms": "splines"}, "must be 'lines'"),
        ({"terms": "curves", "penalty": "nonnegative"}, "a nonnegative penalty"),
        ({"terms": "pairs", "one_se": True}, "needs the hierarchical model"),
        ({"terms": "curves", "X": sparse.csr_array(X[[*"abcd"]].to_numpy())}, "a sparse X"),
    ],
)
def test_curves_that_cannot_be_had_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        fit(**settings)


def test_the_pair_conforms():
    check_term(Pair(), examples=5)


def test_a_strong_curve_is_found_among_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X, task = rng.normal(size=(150, 400)), np.arange(150) % 3
    y = 2 * X[:, 0] + 2 * X[:, 7] ** 2 + rng.normal(size=150)
    assert "x7 (curve 1)" in TransferRegressor().fit(X, y, task).coef_names_


def test_many_tiny_tasks_with_straight_lines_are_offered_no_terms():
    class Counted(Wrapper):
        def fit(self, job, tuner):
            return super().fit(job, tuner).changed(extras={"terms": len(job.added)})

    rng, task = np.random.default_rng(0), np.arange(12_000) % 3000
    X = rng.normal(size=(len(task), 3))
    y = X.sum(axis=1) + rng.normal(size=3000)[task] + rng.normal(size=len(task))
    assert TransferRegressor(Counted("hierarchical"), cv=2).fit(X, y, task).extras_ == {"terms": 0}
