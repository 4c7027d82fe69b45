"""Recalibration agrees with a GLM that has the old predictor as its offset, and leaves the rest alone."""

import pickle
import warnings

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import special, stats

from kinlasso import TransferClassifier, TransferRegressor, load
from kinlasso.plugin import InputError

EFFECTS = np.array([1.0, -0.7, 0.0])
GLMS = {
    "gaussian": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
}


def draw(family, n, seed, shift=0.0, slope=1.0):
    """Return X, y and an offset."""
    rng = np.random.default_rng(seed)
    X, offset = rng.normal(size=(n, 3)), rng.normal(0, 0.3, n)
    eta = shift + slope * X @ EFFECTS + offset
    if family.startswith("cox"):
        time, end = np.ceil(20 * rng.exponential(np.exp(-eta))), rng.uniform(5, 60, n)
        return X, np.c_[np.minimum(time, end), time <= end], offset
    if family == "multinomial":
        return X, (np.c_[eta, offset, 2 * offset - eta] + rng.gumbel(size=(n, 3))).argmax(axis=1), offset
    outcomes = {"logistic": 1.0 * (rng.logistic(size=n) < eta), "poisson": rng.poisson(np.exp(eta))}
    return X, outcomes.get(family, eta + rng.normal(size=n)), offset


def estimator(family, **settings):
    settings |= {"params": {"lambda_task": 0.005}}
    if family in ("logistic", "multinomial"):
        return TransferClassifier("separate", **settings)
    return TransferRegressor("separate", family=family, **settings)


def fit(family):
    X, y, offset = draw(family, 600, 0)
    return estimator(family).fit(X, y, ["b", "d"] * 300, offset=offset)


def pooled(model, X):
    return X @ model.pooled_coef_.T + model.pooled_intercept_


def garrote(slope, error, rows):
    return 1 + (slope - 1) * max(0, 1 - (stats.t.ppf(0.975, rows - 2) * error / (slope - 1)) ** 2)


@pytest.mark.parametrize("family", GLMS)
@pytest.mark.parametrize(("rows", "true_slope"), [(30, 1.0), (400, 0.4)])
def test_the_shift_and_the_slope_are_those_of_a_glm(family, rows, true_slope):
    model, (X, y, offset) = fit(family), draw(family, rows, 1, 0.8, true_slope)
    weight, eta = 1 + (np.arange(rows) % 5 == 0), pooled(model, X)
    new = model.recalibrate(X, y, "c", sample_weight=weight, offset=offset)

    def glm(design, offset):
        return sm.GLM(y, design, GLMS[family], offset, freq_weights=weight).fit()

    free = glm(sm.add_constant(eta), offset)
    inflation = max(1, free.pearson_chi2 / free.df_resid) if family == "poisson" else 1
    slope = garrote(free.params[1], free.bse[1] * inflation**0.5, weight.sum())
    (shift,) = glm(np.ones(rows), offset + slope * eta).params
    assert (slope == 1) == (true_slope == 1)
    assert new.tasks_.tolist() == ["b", "c", "d"]
    assert new.recalibration_["c"].shift == pytest.approx([shift], abs=1e-5)
    np.testing.assert_allclose(new.coef_[1], slope * model.pooled_coef_, atol=1e-5)
    assert new.intercept_[1] == pytest.approx(shift + slope * model.pooled_intercept_, abs=1e-5)


def test_proportions_count_as_their_trials():
    X, y, _ = draw("logistic", 200, 0)
    model = estimator("binomial").fit(X, y)
    trials = np.arange(1, 31)
    successes = np.random.default_rng(1).binomial(trials, special.expit(1 + 0.3 * X[:30] @ EFFECTS))
    done = model.recalibrate(X[:30], successes / trials, sample_weight=trials).recalibration_["all"]
    eta, counts = special.logit(model.predict(X[:30])), np.c_[successes, trials - successes]
    oracle = sm.GLM(counts, np.ones(30), sm.families.Binomial(), done.slope * eta).fit()
    assert done.shift == pytest.approx(oracle.params, abs=1e-6)
    assert done.slope == pytest.approx(0.3, abs=0.15)


def test_huber_shrugs_off_an_outlier():
    model, (X, y, offset) = fit("huber"), draw("huber", 60, 1, 3.0)
    y[0] = 1e4
    done = model.recalibrate(X, y, "c", offset=offset).recalibration_["c"]
    assert (done.shift[0], done.slope) == (pytest.approx(3, abs=0.4), 1)


def test_each_class_is_expected_as_often_as_it_was_seen():
    model, (X, y, offset) = fit("multinomial"), draw("multinomial", 150, 1, 1.0, 0.3)
    new = model.recalibrate(X, y, "c", offset=offset)
    np.testing.assert_allclose(new.predict_proba(X, "c", offset).sum(axis=0), np.bincount(y), atol=1e-3)
    # A multinomial model is a Poisson model with an intercept for each row.
    design = np.c_[
        pooled(model, X).ravel(), np.tile(np.eye(3)[:, 1:], (150, 1)), np.eye(150).repeat(3, axis=0)
    ]
    free = sm.GLM(np.eye(3)[y].ravel(), design, sm.families.Poisson()).fit()
    assert new.recalibration_["c"].slope == pytest.approx(garrote(free.params[0], free.bse[0], 150), abs=1e-4)
    assert new.intercept_[1].sum() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(("family", "ties"), [("cox", "breslow"), ("cox-efron", "efron")])
def test_many_events_give_coxs_slope_and_a_baseline_of_their_own(family, ties):
    model, (X, y, offset) = fit(family), draw(family, 200, 1, 0.7, 0.4)
    y[y[:, 0] > 10] = 10, 0
    new = model.recalibrate(X, y, "c", offset=offset)
    free = sm.PHReg(y[:, 0], pooled(model, X), y[:, 1], offset=offset, ties=ties).fit()
    slope = garrote(free.params[0], free.bse[0], 200)
    assert slope < 0.7
    assert new.recalibration_["c"].slope == pytest.approx(slope, abs=1e-4)
    curve = new.predict_survival(np.zeros((1, 3)), [5, 10, 30], "c", [0])[0]
    if ties == "breslow":
        risk = np.exp(slope * pooled(model, X) + offset)
        hazard = sum(1 / risk[y[:, 0] >= time].sum() for time, event in y if event and time <= 5)
        assert curve[0] == pytest.approx(np.exp(-hazard), rel=1e-4)
    assert curve[2] < curve[1] / 2, "The hazard goes on after the new rows' follow-up."


@pytest.mark.filterwarnings("ignore:The task 'c' was not seen")
def test_few_events_scale_the_old_baseline_by_observed_over_expected():
    model, (X, y, offset) = fit("cox").set_params(unknown_task="pooled"), draw("cox", 15, 1, 1.0)
    new = model.recalibrate(X, y, "c", offset=offset)
    before, after = (-np.log(one.predict_survival(X, y[:, 0], "c", offset)) for one in (model, new))
    assert after.trace() == pytest.approx(y[:, 1].sum())
    np.testing.assert_allclose(after, before * y[:, 1].sum() / before.trace())


@pytest.mark.parametrize("family", ["logistic", "multinomial", "poisson"])
def test_rows_without_cases_lower_the_risk_by_a_finite_amount(family):
    model, (X, y, offset) = fit(family), draw(family, 12, 1)
    with pytest.warns(UserWarning, match="rough guess"):
        done = model.recalibrate(X, 0 * y, "c", offset=offset).recalibration_["c"]
    assert done.slope == 1
    assert -6 < done.shift[-1] < -0.5


def test_a_few_separated_rows_or_one_row_leave_the_slope_alone():
    model, (X, _, offset) = fit("logistic"), draw("logistic", 14, 1)
    assert model.recalibrate(X, pooled(model, X) > 0, "c", offset=0 * offset).recalibration_["c"].slope == 1
    assert fit("gaussian").recalibrate(X[:1], [7], "c", offset=[0]).predict(X[:1], "c", [0]) == pytest.approx(
        7
    )


def test_copies_of_a_row_are_no_evidence_nor_are_rows_of_one_group():
    model, rows = fit("gaussian"), draw("gaussian", 12, 1)
    X, y, offset = (np.repeat(part, 50, axis=0) for part in rows)
    with pytest.warns(UserWarning, match="Copies of a row"):
        assert model.recalibrate(X, y, "c", offset=offset).recalibration_["c"].slope == 1
    y = y + np.linspace(0, 1e-3, len(y))
    X = X + np.linspace(0, 1e-3, len(y))[:, None]
    assert model.recalibrate(X, y, "c", offset=offset).recalibration_["c"].slope != 1
    assert (
        model.recalibrate(X, y, "c", offset=offset, groups=np.arange(600) // 50).recalibration_["c"].slope
        == 1
    )


@pytest.mark.parametrize("family", ["gaussian", "cox"])
def test_several_tasks_at_once_leave_the_rest_alone_and_survive_storage(family, tmp_path):
    model, (X, y, offset) = fit(family), draw(family, 120, 1, 1.0)
    model.predict(X, "b", offset)  # The encoder caches what it derives.
    stored, task = pickle.dumps(model), np.array(["e", "a", "b"] * 40)
    new = model.recalibrate(X, y, task, offset=offset)
    assert pickle.dumps(model) == stored
    assert new.tasks_.tolist() == ["a", "b", "d", "e"]

    def predict(one, task):
        return one.predict_survival(X, [9], task, offset) if family == "cox" else one.predict(X, task, offset)

    np.testing.assert_array_equal(predict(new, "d"), predict(model, "d"))
    np.testing.assert_allclose(new.coef_[1], new.recalibration_["b"].slope * model.coef_[0])
    for label in "eab":
        alone = model.recalibrate(X[task == label], y[task == label], label, offset=offset[task == label])
        np.testing.assert_allclose(predict(new, label), predict(alone, label))
    new.save(tmp_path / "new.kin")
    for copy in load(tmp_path / "new.kin"), pickle.loads(pickle.dumps(new)):
        assert copy.recalibration_ == new.recalibration_
        np.testing.assert_array_equal(predict(copy, task), predict(new, task))


def test_a_second_recalibration_is_told_against_the_fit():
    model = new = fit("gaussian")
    for seed, slope in (1, 0.5), (2, 2.0):
        X, y, offset = draw("gaussian", 200, seed, seed, slope)
        new = new.recalibrate(X, y, "c", offset=offset)
    done = new.recalibration_["c"]
    np.testing.assert_allclose(new.predict(X, "c", 0 * y), done.shift + done.slope * pooled(model, X))


def test_lenders_lone_tasks_and_columns_of_y_are_recalibrated(tmp_path):
    X, y, _ = draw("gaussian", 60, 0)
    frame = pl.DataFrame(X).with_columns(site=np.arange(60) % 2)
    lent = estimator("gaussian", target=0, task_column="site").fit(frame, y).recalibrate(frame, y + 5)
    lone = estimator("gaussian").fit(X, y).recalibrate(X, y + 5, "new")
    wide = estimator("gaussian").fit(X, pl.DataFrame({"u": y, "v": y}))
    wide = wide.recalibrate(X, pl.DataFrame({"t": y + 5, "v": y - 5}))
    assert lent.feature_names_in_.tolist() == frame.columns
    assert lent.predict(frame)[1::2].mean() == pytest.approx(y[1::2].mean() + 5)
    assert (lone.predict(X, "new") - lone.predict(X, "all")).mean() == pytest.approx(5)
    assert wide.predict(X).mean(axis=0) - y.mean() == pytest.approx([0, -5, 5], abs=1e-6)
    for model in lent, lone, wide:
        model.save(tmp_path / "model.kin")
        assert load(tmp_path / "model.kin").tasks_.tolist() == model.tasks_.tolist()


def test_mistakes_are_named():
    model, (X, y, offset) = fit("logistic"), draw("logistic", 300, 1)
    with pytest.raises(InputError, match="needs one"):
        model.recalibrate(X, y, "c")
    with pytest.raises(InputError, match="pass task="):
        model.recalibrate(X, y, offset=offset)
    with pytest.raises(InputError, match="the class 2"):
        model.recalibrate(X, y + 1, "c", offset=offset)
    respelt = model.recalibrate(X, y, "Bern", offset=offset).recalibrate(X, y, "bern ", offset=offset)
    assert list(respelt.recalibration_) == ["Bern"]
    with pytest.warns(UserWarning, match="backwards"):
        model.recalibrate(X, 1 - y, "c", offset=offset)
    with warnings.catch_warnings(action="error"):
        model.recalibrate(X, y, "c", offset=offset)


def test_a_part_of_an_absent_plugin_is_kept_unless_tasks_are_added():
    model, (X, y, offset) = fit("gaussian"), draw("gaussian", 30, 1)
    model.parts_._by_name["strangers"] = {"by_task": [1, 2]}
    assert model.recalibrate(X, y, "b", offset=offset).parts_.unknown == ["strangers"]
    with pytest.warns(UserWarning, match="lacks these parts.*'strangers'"):
        assert not model.recalibrate(X, y, "c", offset=offset).parts_.unknown
