"""Inputs on which a careless Lasso goes wrong."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from kinlasso import TransferRegressor
from kinlasso.plugin import InputError
from samples import folds_by, related

pytestmark = pytest.mark.filterwarnings("error")
X, y, task = related()
ROWS = np.arange(len(y))


@pytest.fixture(params=["auto", "separate", "pooled", "offset-or-support"])
def fit(request):
    def fit(X, y, task=task, sample_weight=None, **settings):
        return TransferRegressor(request.param, tol=1e-11, **settings).fit(X, y, task, sample_weight)

    return fit


@pytest.mark.parametrize("weight", [None, 1 + ROWS / 7])
def test_constant_columns(fit, weight):
    model = fit(np.c_[X, 0 * y, 0 * y + 0.1, X[:, 0] * (task > 0), ROWS == 5, task], y, task, weight)
    assert np.isfinite(model.coef_).all()
    assert not model.coef_[:, [8, 9, 12]].any()


def test_a_tiny_scale_or_a_huge_mean(fit):
    moved = X * [1e-10, *[1] * 7] + [0, 1e9, *[0] * 6]
    assert_allclose(fit(moved, y).predict(moved, task), fit(X, y).predict(X, task), atol=1e-5)


@pytest.mark.full
@pytest.mark.parametrize("features", [8, 60])
@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e6)])
def test_the_units_of_y(fit, factor, shift, features):
    X, y, _ = related(features=features)
    for target in (None, 0):
        plain, moved = fit(X, y, target=target), fit(X, factor * y + shift, target=target)
        assert_allclose((moved.predict(X, 0) - shift) / factor, plain.predict(X, 0), atol=1e-5)
        assert (moved.params_["kappa"], moved.sources_) == (plain.params_["kappa"], plain.sources_)


def test_duplicate_columns_and_all_levels_of_a_category_converge(fit):
    wider = np.c_[X, X[:, :2], np.eye(3)[ROWS % 3]]
    assert fit(wider, y + ROWS % 3).score(wider, y + ROWS % 3, task=task) > 0.6


def test_a_constant_y(fit):
    assert_allclose(fit(X, 0 * y + 4.2).predict(X, task), 4.2)
    assert np.isfinite(fit(X, np.where(task == 1, 4.2, y)).predict(X, task)).all()


def test_a_constant_task_on_its_own_predicts_the_constant():
    model = TransferRegressor("separate").fit(X, np.where(task == 1, 4.2, y), task)
    assert_allclose(model.predict(X, 1), 4.2)


@pytest.mark.full
def test_any_type_and_layout_of_array(fit, tmp_path):
    whole, counts = np.round(3 * X), np.round(y)
    expected = fit(whole, counts).coef_
    np.save(tmp_path / "X.npy", whole)
    mapped, strided = np.load(tmp_path / "X.npy", mmap_mode="r"), np.repeat(whole, 2, axis=1)[:, ::2]
    for form in (whole.astype(np.int8), whole.astype(np.float32), np.asfortranarray(whole), mapped, strided):
        assert_allclose(fit(form, counts.astype(int)).coef_, expected, atol=1e-9)
        assert_array_equal(form, np.round(3 * X))
    assert_allclose(fit(X > 0, y > 0).coef_, fit(1.0 * (X > 0), 1.0 * (y > 0)).coef_)


@pytest.mark.full
@settings(max_examples=8)
@given(
    st.integers(0, 99),
    st.sampled_from([sparse.csr_array, sparse.csc_matrix]),
    st.sampled_from([np.int32, np.int64]),
    st.sampled_from([8, 60]),
)
def test_sparse_equals_dense(seed, form, index, features):
    X, y, task = related(seed=seed, features=features)
    X[abs(X) < 0.8] = 0
    stored, weight = form(X), 1 + ROWS % 3 / 2
    stored.indices, stored.indptr = stored.indices.astype(index), stored.indptr.astype(index)
    dense, model = (TransferRegressor(tol=1e-12).fit(one, y, task, weight) for one in (X, stored))
    assert_allclose(model.predict(stored, task), dense.predict(X, task), atol=1e-5)
    assert_array_equal(stored.toarray(), X)


def test_whole_weights_are_repeated_rows(fit):
    weight = np.random.default_rng(0).integers(0, 4, len(y))
    copies = np.repeat(ROWS, weight)
    weighted = fit(X, y, task, weight, cv=folds_by(ROWS))
    repeated = fit(X[copies], y[copies], task[copies], cv=folds_by(copies))
    assert_allclose(weighted.predict(X, task), repeated.predict(X, task), atol=1e-6)
    for name in weighted.cv_results_.keys() - {"stage"}:
        assert_allclose(weighted.cv_results_[name], repeated.cv_results_[name], rtol=1e-4)


def test_heavy_weights_leave_a_good_model(fit):
    heavy, plain = fit(X, y, task, np.full(len(y), 5000)), fit(X, y)
    assert heavy.cv_results_["loss"].min() < 1.05 * plain.cv_results_["loss"].min()


def test_features_forced_in_and_kept_out(fit):
    model = fit(X, y, penalty_weights=[np.inf, 1, 1, 1, 1, 1, 1, 0])
    assert not model.coef_[:, 0].any()
    residual = y - model.predict(X, task)
    assert model.coef_[:, 7].all()
    if model.strategy == "auto":  # Its tasks borrow the coefficient, so no task's score is exactly 0.
        assert_array_equal(model.coef_, fit(X, y, penalty_weights=[np.inf, *[1] * 7], forced=7).coef_)
    else:
        assert abs((X[:, 7] - np.bincount(task, X[:, 7])[task] / np.bincount(task)[task]) @ residual) < 1e-3


def test_penalty_weights_are_not_rescaled():
    doubled = TransferRegressor(params={"lambda_task": 0.1}, penalty_weights=[2] * 8).fit(X, y)
    assert_allclose(doubled.coef_, TransferRegressor(params={"lambda_task": 0.2}).fit(X, y).coef_, atol=1e-5)


def test_an_offset_is_subtracted_and_then_required():
    offset = np.sin(ROWS)
    model = TransferRegressor().fit(X, y + offset, task, offset=offset)
    plain = TransferRegressor().fit(X, y, task)
    assert_allclose(model.predict(X, task, offset), plain.predict(X, task) + offset, atol=1e-4)
    with pytest.raises(InputError, match="fitted with an offset"):
        model.predict(X, task)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_number_that_is_not_finite_is_located(bad):
    with pytest.raises(InputError, match=r"(?i)(?=.*row 17)(?=.*column 'x3')"):
        TransferRegressor().fit(np.where((ROWS[:, None] >= 17) & (np.arange(8) == 3), bad, X), y, task)
    with pytest.raises(InputError, match=r"(?i)row 17"):
        TransferRegressor().fit(X, np.where(ROWS >= 17, bad, y), task)


def test_no_convergence_is_a_warning_with_the_gap():
    X, y, _ = related(features=60)
    with pytest.warns(ConvergenceWarning, match=r"gap of \d.*Raise max_iter"):
        TransferRegressor(params={"lambda_task": 1e-3}, max_iter=1, tol=1e-14).fit(X[:40], y[:40])
