"""Tasks of every size and label, several outcomes, targets and pretrained models."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from kinlasso import TransferRegressor, load
from kinlasso._input.observations import observe
from kinlasso._input.splits import split
from kinlasso._interfaces.families import as_family
from kinlasso.plugin import InputError
from samples import folds_by, related

X, y, task = related()
ROWS = np.arange(len(y))
SITES = np.array(["Oslo", "Bern", "Lima"])[task]
FRAME = pd.DataFrame(X, columns=list("abcdefgh"))


@pytest.mark.parametrize("strategy", ["auto", "pooled", "offset"])
def test_tasks_with_fewer_rows_than_folds_lean_on_the_others(strategy):
    X, y, task = related(sizes=(60, 1, 3, 60))
    model = TransferRegressor(strategy).fit(X, y, task)
    assert np.isfinite(model.coef_).all()
    assert model.coef_[1, 0] > 0.7


@pytest.mark.full
def test_a_thousand_tasks():
    X, y, task = related(sizes=[4] * 1000)
    assert_allclose(TransferRegressor().fit(X, y, task).coef_[:, :3].mean(axis=0), [1.5, -1, 0.7], atol=0.15)


@settings(max_examples=8)
@given(
    st.permutations(ROWS.tolist()),
    st.sampled_from(["auto", "offset"]),
    st.sampled_from([list, pd.Categorical]),
)
def test_row_order_and_task_names_do_not_matter(order, strategy, form):
    order = np.array(order)
    plain = TransferRegressor(strategy, cv=folds_by(ROWS), tol=1e-12).fit(X, y, task)
    mixed = TransferRegressor(strategy, cv=folds_by(order), tol=1e-12).fit(
        X[order], y[order], form(SITES[order])
    )
    assert mixed.tasks_.tolist() == ["Bern", "Lima", "Oslo"]
    assert_allclose(mixed.predict(X, SITES), plain.predict(X, task), atol=1e-6)


def test_the_attributes_reproduce_predict_and_survive_saving(tmp_path):
    model = TransferRegressor().fit(3 * X + 5, y, task + 10)
    assert_allclose((X * model.coef_[task]).sum(axis=1) + model.intercept_[task], model.predict(X, task + 10))
    model.save(tmp_path / "model.kin")
    loaded = load(tmp_path / "model.kin")
    assert loaded.tasks_.tolist() == [10, 11, 12]
    assert np.array_equal(loaded.predict(X, task + 10), model.predict(X, task + 10))
    assert (loaded.params_, loaded.get_params()) == (model.params_, model.get_params())


def test_a_task_never_seen_or_not_given():
    model = TransferRegressor().fit(X, y, SITES)
    with pytest.raises(InputError, match=r"'Berne' was not seen.*'Bern'"):
        model.predict(X, "Berne")
    with pytest.raises(InputError, match="needs each row's task"):
        model.predict(X)
    predicted = model.set_params(unknown_task="pooled").predict(X, "Berne")
    assert_allclose(predicted, X @ model.pooled_coef_ + model.pooled_intercept_)
    assert predicted.mean() == pytest.approx(y.mean())


def outcomes():
    Y = X[:, :3] @ [[1, 1, 2], [0, 1, 1], [1, 1, 0]] + np.random.default_rng(1).normal(size=(len(y), 3))
    Y[::4, 0] = Y[1::5, 2] = np.nan
    return Y


@pytest.mark.parametrize("scale_tasks", [False, True])
def test_several_outcomes_equal_the_long_form(scale_tasks):
    Y = outcomes()
    row, column = np.nonzero(~np.isnan(Y))
    wide = TransferRegressor(cv=folds_by(ROWS), scale_tasks=scale_tasks, tol=1e-12).fit(X, Y)
    long = TransferRegressor(cv=folds_by(row), scale_tasks=scale_tasks, tol=1e-12).fit(
        X[row], Y[row, column], column
    )
    assert_allclose(wide.predict(X)[row, column], long.predict(X[row], column), atol=1e-6)


def test_the_units_of_one_outcome_change_no_other():
    plain, scaled = (TransferRegressor().fit(X, outcomes() * by).predict(X) for by in (1, [1, 1000, 1]))
    assert_allclose(scaled / [1, 1000, 1], plain, atol=1e-5)


@given(st.integers(0, 99), st.integers(2, 6))
def test_folds_keep_groups_and_rows_whole(seed, count):
    groups = np.random.default_rng(seed).integers(0, 12, len(y))
    seen = observe(X, outcomes(), family=as_family("gaussian"), groups=groups)
    splits = split(seen, count, seed)
    assert np.all(sum(valid for _, valid in splits) == 1)
    for train, valid in splits:
        assert not set(groups[seen.row[train]]) & set(groups[seen.row[valid]])


def test_folds_are_stratified_by_task():
    seen = observe(X, y, family=as_family("gaussian"), task=task)
    assert np.ptp([np.bincount(seen.task[valid]) for _, valid in split(seen, 5, 0)], axis=0).max() == 1


def test_only_the_named_sources_lend():
    model = TransferRegressor("trans-lasso", target="Oslo", sources=["Lima"]).fit(X, y, SITES)
    kept = SITES != "Bern"
    alone = TransferRegressor("trans-lasso").fit(X[kept], y[kept], SITES[kept])
    assert (model.tasks_.tolist(), model.sources_) == (["Oslo"], ["Lima"])
    assert_allclose(model.pooled_coef_, alone.pooled_coef_, atol=1e-5)
    with pytest.raises(InputError, match="not a target"):
        model.predict(X, "Lima")


def test_sources_without_a_target_lend_to_all():
    model = TransferRegressor(sources=["Lima", "Bern"]).fit(X, y, SITES)
    assert model.sources_ == ["Bern", "Lima"]
    assert model.score(X[task == 0], y[task == 0], task="Oslo") > 0.6


def test_a_pretrained_model_is_matched_by_name_and_converted(tmp_path):
    sent = TransferRegressor().fit(FRAME * 10, y, task)
    sent.save(tmp_path / "sent.kin")
    local = (FRAME * 10)[list("hgfedcba")].iloc[:12]
    as_sent = {"kappa": 1, "lambda_task": np.inf}
    for form in (sent, tmp_path / "sent.kin", dict(zip(FRAME, sent.pooled_coef_, strict=True))):
        model = TransferRegressor(pretrained=form, params=as_sent).fit(local, y[:12])
        assert_allclose(model.coef_[0], sent.pooled_coef_[::-1])
    with pytest.raises(InputError, match="'a'"):
        TransferRegressor(pretrained=sent).fit(local.drop(columns="a"), y[:12])


@pytest.mark.parametrize(("sign", "most"), [(1, 0.8), (-1, 1.1)])
def test_a_pretrained_model_helps_if_good_and_does_no_harm_if_bad(sign, most):
    errors = []
    for seed in range(5):
        X, y, _ = related(seed=seed, sizes=[530], features=60)
        given = {"x0": 1.5 * sign, "x1": -sign, "x2": 0.7 * sign, "x3": sign}
        models = (TransferRegressor(pretrained=form).fit(X[:30], y[:30]) for form in (given, None))
        errors.append([np.mean((model.predict(X[30:]) - y[30:]) ** 2) for model in models])
    adapted, alone = np.mean(errors, axis=0)
    assert adapted < most * alone


def test_an_adapted_model_lends_what_it_learnt(tmp_path):
    adapted = TransferRegressor(pretrained={"x7": 5.0}).fit(X, y)
    adapted.save(tmp_path / "adapted.kin")
    for form in adapted, tmp_path / "adapted.kin":
        assert_allclose(TransferRegressor("pooled", pretrained=form).fit(X, y).coef_, adapted.coef_)


def test_a_pretrained_feature_can_be_kept_out():
    model = TransferRegressor("pooled", pretrained={"x0": 2, "x1": -1}, penalty_weights={"x0": np.inf})
    assert_allclose(model.fit(X, y).coef_[0, :2], [0, -1])


def test_pretrained_coefficients_need_one_unit_of_y():
    model = TransferRegressor("pooled", pretrained={"x0": 2})
    with pytest.raises(InputError, match="one unit of y"):
        model.fit(X, np.c_[y, 3 * y])
    assert_allclose(model.set_params(scale_tasks=False).fit(X, np.c_[y, 3 * y]).coef_[:, 0], 2)


def test_outcomes_are_scaled_about_their_offsets():
    Y, offset = np.c_[y, y + X[:, 5]], np.c_[30 * np.sin(ROWS), 0 * y]
    plain = TransferRegressor("pooled").fit(X, Y)
    assert_allclose(
        TransferRegressor("pooled").fit(X, Y + offset, offset=offset).coef_, plain.coef_, atol=1e-6
    )


def test_a_series_is_matched_to_the_features_by_its_index(tmp_path):
    weights, groups = (
        pd.Series([np.inf] * 2 + [1] * 6, FRAME.columns),
        pd.Series(ROWS[:8] // 2, FRAME.columns),
    )
    listed = TransferRegressor(
        penalty="group", penalty_weights=weights.tolist(), feature_groups=groups.tolist()
    )
    order = [3, 7, 0, 5, 1, 2, 6, 4]
    named = clone(listed).set_params(penalty_weights=weights.iloc[order], feature_groups=groups.iloc[order])
    named.fit(FRAME, y).save(tmp_path / "model.kin")
    for model in named, clone(load(tmp_path / "model.kin")).fit(FRAME, y):
        assert_allclose(model.coef_, listed.fit(FRAME, y).coef_, atol=1e-4)


def test_a_task_that_adds_nothing_reports_an_infinite_lambda_that_gives_the_model_again():
    model = TransferRegressor("trans-lasso").fit(X, X[:, 0] + np.sin(ROWS**2) + X[:, 1] * (task == 0), task)
    assert np.isinf(list(model.params_["lambda_task"].values())).any()
    again = clone(model).set_params(params=model.params_)
    assert_allclose(
        again.fit(X, X[:, 0] + np.sin(ROWS**2) + X[:, 1] * (task == 0), task).coef_, model.coef_, atol=1e-3
    )
