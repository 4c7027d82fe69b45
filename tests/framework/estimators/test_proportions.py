"""Proportions with trials, and the intercepts of several classes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special

from kinlasso import TransferClassifier, TransferRegressor, compare, regularization_path
from kinlasso._input.observations import observe
from kinlasso._interfaces.families import as_family
from kinlasso.plugin import InputError
from samples import folds_by, related

pytestmark = pytest.mark.filterwarnings("error")

X, SIGNAL, TASK = related()
ROWS = np.arange(len(X))
TRIALS = 1 + ROWS % 7
WINS = np.random.default_rng(0).binomial(TRIALS, special.expit(SIGNAL / 2))
COPIES = np.repeat(ROWS, TRIALS)
WON = np.concatenate([np.arange(n) < k for k, n in zip(WINS, TRIALS, strict=True)])


def test_it_agrees_with_statsmodels():
    model = TransferRegressor("separate", family="binomial", params={"lambda_task": 1e-9}, tol=1e-12)
    model.fit(X, WINS / TRIALS, sample_weight=TRIALS)
    peer = sm.GLM(np.c_[WINS, TRIALS - WINS], sm.add_constant(X), sm.families.Binomial()).fit()
    assert_allclose(model.predict(X), peer.fittedvalues, atol=1e-5)
    path = regularization_path(X[COPIES], (WINS / TRIALS)[COPIES], [1e-9], family="binomial", tol=1e-12)
    assert_allclose(path.coef[0], peer.params[1:], atol=1e-4)


@pytest.mark.parametrize("strategy", ["separate", "offset", "hierarchical"])
@pytest.mark.parametrize("barren", [False, True])
def test_it_equals_the_expanded_rows_in_the_same_folds(strategy, barren):
    kept = (TASK != 1) | (not barren)
    model = TransferRegressor(strategy, family="binomial", cv=folds_by(ROWS), tol=1e-10)
    model.fit(X, kept * WINS / TRIALS, TASK, TRIALS)
    peer = TransferClassifier(strategy, cv=folds_by(COPIES), tol=1e-10)
    peer.fit(X[COPIES], kept[COPIES] & WON, TASK[COPIES])
    assert_allclose(model.predict(X, TASK), peer.predict_proba(X, TASK)[:, 1], atol=1e-3)
    assert model.params_.keys() == peer.params_.keys()
    for name, value in peer.params_.items():
        assert model.params_[name] == pytest.approx(value)


def test_leaving_one_out_does_not_divide_a_rows_trials():
    alo, cv = (
        TransferRegressor("pooled", family="binomial", criterion=criterion).fit(
            X, WINS / TRIALS, TASK, TRIALS
        )
        for criterion in ("alo", "cv")
    )
    assert_allclose(alo.cv_results_["loss"], cv.cv_results_["loss"])


def test_compare_scores_the_trials_and_classifies_two_labels():
    settings = {"family": "binomial", "params": {"lambda_pool": 0.01}, "tol": 1e-10}
    shares = compare(X, WINS / TRIALS, TASK, ["pooled"], cv=folds_by(ROWS), sample_weight=TRIALS, **settings)
    for labels in np.where(WON, "won", "lost"), 1 + WON:
        peer = compare(
            X[COPIES], labels, TASK[COPIES], ["pooled"], cv=folds_by(COPIES), groups=COPIES, **settings
        )
        for field in "error", "standard_error":
            assert getattr(shares, field) == pytest.approx(getattr(peer, field), rel=1e-4)
        assert shares.scores["pooled"] == pytest.approx(peer.scores["pooled"], rel=1e-4)


def test_two_fractions_are_not_labels():
    path = regularization_path(X, np.where(ROWS % 2, 0.1, 0.3), [9], family="binomial")
    assert special.expit(path.intercept[0]) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("fit", "y", "message"),
    [
        (TransferClassifier().fit, WINS / TRIALS, 'family="binomial"'),
        (TransferClassifier().fit, np.c_[WINS, 7 - WINS], 'add up to 7.*family="binomial"'),
        (TransferRegressor(family="logistic").fit, WINS / TRIALS, 'family="binomial"'),
        (lambda X, y: compare(X, y, family="logistic"), WINS / TRIALS, 'family="binomial"'),
        (lambda X, y: compare(X, y, family="binomial"), WINS, "Divide the successes by the trials"),
        (TransferRegressor(family="binomial").fit, np.c_[WINS, TRIALS - WINS], "Divide the successes"),
        (TransferRegressor(family="binomial").fit, np.ones(len(X)), "both successes and failures"),
    ],
)
def test_counts_in_the_wrong_form_get_the_way_out(fit, y, message):
    with pytest.raises(InputError, match=message):
        fit(X, y)


@pytest.mark.parametrize(
    "y",
    [
        np.c_[WINS, TRIALS - WINS],
        np.c_[WINS, TRIALS].clip(max=3),
        pd.DataFrame({"successes": ROWS % 3, "failures": ROWS % 2}),
    ],
)
def test_counts_of_varying_trials_are_refused_unless_they_are_said_to_be_classes(y):
    with pytest.raises(InputError, match=r'family="binomial".*as_is'):
        observe(X, y, family=as_family("multinomial"))
    assert len(observe(X, y, family=as_family("multinomial"), as_is="y").tasks) == 2


@pytest.mark.parametrize("y", [(ROWS % 2, 1 - ROWS % 2), (1 + ROWS % 2, 2 - ROWS % 2), (ROWS % 3, ROWS % 4)])
def test_two_columns_of_labels_are_two_tasks(y):
    assert observe(X, np.transpose(y), family=as_family("multinomial")).tasks == (0, 1)


@pytest.mark.parametrize("classes", [3, 4])
@pytest.mark.parametrize("forced", [None, [0]])
def test_the_decision_function_does_not_depend_on_how_x_is_stored(classes, forced):
    counts, y = np.maximum(X + 1, 0), np.argsort(np.argsort(SIGNAL)) * classes // len(X)
    settings = {"params": {"lambda_pool": 0.01}, "tol": 1e-12, "forced": forced}
    dense, other = (
        TransferClassifier("pooled", **settings).fit(stored, y, TASK)
        for stored in (counts, sparse.csr_array(counts))
    )
    assert_allclose(np.r_[dense.intercept_.sum(axis=1), dense.pooled_intercept_.sum()], 0, atol=1e-12)
    assert_allclose(dense.decision_function(counts, 0), counts @ dense.coef_[0].T + dense.intercept_[0])
    assert_allclose(dense.decision_function(counts, TASK), other.decision_function(counts, TASK), atol=1e-3)
