import copy
import functools
import pickle
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import special
from sklearn import metrics

from kinlasso import TransferRegressor, compare, evaluate, load, plots
from kinlasso._analysis.evaluate.intervals import Units
from kinlasso._analysis.report.calibration import binned
from kinlasso._interfaces.families import as_family
from kinlasso._model.held_out import plain_rows
from kinlasso.plugin import InputError, declare
from kinlasso_plugins.families.survival.concordance import concordance
from kinlasso_plugins.losses import Tweedie
from samples import estimator, related

FAMILIES = "gaussian", "poisson", "logistic", "multinomial", "cox"


@functools.cache
def fitted(family):
    return estimator(family, "pooled", cv=2).fit(*related(family.removesuffix("-efron")))


def new(family, sizes=(70, 60, 80)):
    return related(family.removesuffix("-efron"), seed=1, sizes=sizes)


def cox_as(family):
    """Return the Cox model as if another survival family had given its coefficients and baselines."""
    model = copy.copy(fitted("cox"))
    model._model = replace(model._model, link=as_family(family).stored)
    return model.set_params(family=family)


def found(evaluation, task=None, column="estimate"):
    table = evaluation.table
    own = table["task"] == task
    return dict(zip(table["measure"][own].tolist(), table[column][own].tolist(), strict=True))


def bins(evaluation, rows=None):
    measures = evaluation._measures
    return binned(measures.curves(rows or evaluation._rows, evaluation.time)[0], measures)


def numbers(evaluation):
    return np.array([evaluation.table[name] for name in ("estimate", "low", "high")])


@pytest.mark.parametrize("family", ["gaussian", "poisson", "logistic"])
def test_the_measures_are_those_of_scikit_learn_and_statsmodels(family):
    X, y, task = new(family)
    model, weight = fitted(family), np.random.default_rng(0).uniform(0.5, 2, len(y))
    evaluation = evaluate(model, X, y, task, sample_weight=weight)
    eta = model._predictors(X, task, None)[0][:, 0]
    y = 1.0 * (y == "well") if family == "logistic" else y
    kind = {"gaussian": sm.families.Gaussian, "poisson": sm.families.Poisson}.get(
        family, sm.families.Binomial
    )()
    scorers = {
        "gaussian": {"mse": metrics.mean_squared_error, "r2": metrics.r2_score},
        "poisson": {"deviance": metrics.mean_poisson_deviance, "mse": metrics.mean_squared_error},
        "logistic": {
            "log_loss": metrics.log_loss,
            "auc": metrics.roc_auc_score,
            "brier": metrics.brier_score_loss,
        },
    }[family]
    for label, own in (1, task == 1), (None, task >= 0):
        glm = functools.partial(sm.GLM, y[own], family=kind, var_weights=weight[own])
        expected = {
            name: scorer(y[own], kind.link.inverse(eta[own]), sample_weight=weight[own])
            for name, scorer in scorers.items()
            if label or name not in ("r2", "auc")
        }
        expected["calibration_intercept"] = glm(np.ones(own.sum()), offset=eta[own]).fit().params[0]
        design = np.c_[eta[own], task[own, None] == np.unique(task[own])]
        expected["calibration_slope"] = glm(design).fit().params[0]
        assert {name: found(evaluation, label)[name] for name in expected} == pytest.approx(
            expected, rel=1e-6
        )


def test_the_measures_of_several_classes_are_those_of_scikit_learn():
    X, y, _ = new("multinomial")
    model = fitted("multinomial")
    chance, ours = model.predict_proba(X, 1), found(evaluate(model, X, y, 1))
    sides = [(y == label, special.logit(p)) for label, p in zip(model.classes_, chance.T, strict=True)]
    assert ours == pytest.approx(
        {
            "log_loss": metrics.log_loss(y, chance),
            "auc": metrics.roc_auc_score(y, chance, multi_class="ovr"),
            "brier": ((chance - (y[:, None] == model.classes_)) ** 2).sum(axis=1).mean(),
            "accuracy": model.score(X, y, task=1),
            "calibration_slope": np.mean(
                [sm.Logit(a, sm.add_constant(b)).fit(disp=0).params[1] for a, b in sides]
            ),
        }
    )


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(("family", "ties"), [("cox", "breslow"), ("cox-efron", "efron")])
def test_the_slope_of_survival_is_that_of_statsmodels(family, ties, late):
    model, (X, y, task) = cox_as(family), new(family)
    start = late * np.maximum(y[:, 0] - 7.5, 0)
    cox = sm.PHReg(y[:, 0], model.predict(X, task)[:, None], y[:, 1], start, task, ties=ties).fit()
    ours = found(evaluate(model, X, np.c_[start, y], task))
    assert ours["calibration_slope"] == pytest.approx(cox.params[0], rel=1e-6)
    assert ("brier" in ours) != late


def test_efrons_rule_follows_the_loss_and_not_its_name(tmp_path):
    @declare(convex=True, outcome="survival", efron_ties=True)
    class Tied(NamedTuple):
        pass

    def results(model):
        adapted = model.recalibrate(2 * X, y, task)
        curves = adapted.predict_survival(X[:3], [4], 0)
        return np.r_[evaluate(model, X, y, task).table["estimate"], adapted.coef_[0], curves[:, 0]]

    X, y, task = new("cox")
    efron, breslow = results(cox_as("cox-efron")), results(fitted("cox"))
    assert (abs(efron - breslow)[-3:] > 1e-4).all()
    cox_as(Tied()).save(tmp_path / "tied.kin")
    assert results(cox_as(Tied())) == pytest.approx(efron)
    assert results(load(tmp_path / "tied.kin")) == pytest.approx(efron)


def test_the_brier_score_and_the_intercept_of_survival_follow_their_definitions():
    X, y, _ = new("cox")
    model, (time, event) = fitted("cox"), y.T
    # Moving the censored times a little later puts them after the events that they tie with.
    censoring = sm.SurvfuncRight(time + 0.1 * (1 - event), 1 - event)
    followed = np.r_[1, censoring.surv_prob][np.searchsorted(censoring.surv_times, np.minimum(time, 8))]
    curves, failed = model.predict_survival(X, np.arange(9), 0), (time <= 8) * event
    brier = np.mean((failed - 1 + curves[:, 8]) ** 2 * (event + (time >= 8) > 0) / followed)
    expected = -np.log(curves[np.arange(len(X)), np.minimum(time, 8).astype(int)]).sum()
    ours = found(evaluate(model, X, y, 0, time=8))
    assert (ours["brier"], ours["calibration_intercept"]) == pytest.approx(
        (brier, np.log(failed.sum() / expected))
    )


@pytest.mark.parametrize("seed", range(6))
def test_concordance_is_the_count_of_all_pairs(seed):
    rng = np.random.default_rng(seed)
    stop, event, risk, stratum = (rng.integers(0, top, 60) for top in (9, 2, 12, 3))
    start, weight = seed % 2 * rng.integers(0, stop + 1), rng.uniform(1, 2, 60)
    stop = stop + 1
    later = (stop > stop[:, None]) | ((stop == stop[:, None]) & (event == 0))
    pairs = later * (start < stop[:, None]) * (stratum == stratum[:, None]) * np.outer(weight * event, weight)
    expected = (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum()
    rows = plain_rows(1.0 * np.c_[stop, event, start], risk[:, None], weight, stratum)
    assert concordance(rows).value == pytest.approx(expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_influence_of_a_row_is_the_derivative_by_its_weight(family):
    evaluation = evaluate(fitted(family), *new(family))
    rows, measures = evaluation._rows, evaluation._measures.estimates
    step = 1e-4 * np.random.default_rng(0).normal(size=len(rows.y))
    up, down = (measures(replace(rows, weight=rows.weight + change), 8) for change in (step, -step))
    for name, estimate in measures(rows, 8).items():
        assert (up[name].value - down[name].value) / 2 == pytest.approx(step @ estimate.influence, rel=1e-3)


def test_the_standard_error_of_groups_is_that_of_statsmodels():
    X, y, _ = new("logistic")
    groups, model = np.arange(len(y)) // 3, fitted("logistic")
    evaluation = evaluate(model, X, y, 0, groups=groups)
    rows = evaluation._rows
    logit = sm.Logit(y == "well", sm.add_constant(model.decision_function(X, 0)))
    error = logit.fit(disp=0, cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}).bse[1]
    ours, _ = Units(rows).standard_error(evaluation._measures.estimates(rows, None)["calibration_slope"])
    assert ours == pytest.approx(error * np.sqrt(70 / 69))


@pytest.mark.parametrize("family", [*FAMILIES, "cox-efron"])
def test_weights_are_repeated_rows_and_copies_in_a_group_add_nothing(family):
    X, y, task = new(family)
    model = cox_as(family) if family == "cox-efron" else fitted(family)
    count = np.random.default_rng(0).integers(0, 4, len(y))
    index, twice = np.repeat(np.arange(len(y)), count), np.repeat(np.arange(len(y)), 2)
    weighted = numbers(evaluate(model, X, y, task, sample_weight=count, weight_kind="counts"))
    repeated = evaluate(model, X[index], y[index], task[index], groups=False)
    assert weighted == pytest.approx(numbers(repeated), rel=1e-5, nan_ok=True)
    if family == "cox-efron":  # Under Efron's rule, a copy of an event is a further tie.
        return
    once = numbers(evaluate(model, X, y, task))
    grouped = numbers(evaluate(model, X[twice], y[twice], task[twice], groups=twice))
    assert grouped == pytest.approx(once, rel=1e-5, nan_ok=True)
    with pytest.warns(UserWarning, match="Copies of a row"):
        copied = numbers(evaluate(model, X[twice], y[twice], task[twice]))
    assert copied == pytest.approx(once, rel=1e-5, nan_ok=True)
    assert numbers(evaluate(model, X, y, task, sample_weight=1000)) == pytest.approx(
        once, rel=1e-5, nan_ok=True
    )


def test_a_proportion_is_measured_as_its_trials():
    X, y, task = new("logistic")
    classifier, trials = fitted("logistic"), 1 + np.arange(len(y)) % 4
    model = estimator("binomial")._adopt(
        replace(classifier._model, link=as_family("binomial").stored, classes=None, event=None), None, None
    )
    wins = np.random.default_rng(0).binomial(trials, model.predict(X, task))
    both = np.tile(X, (2, 1)), np.repeat(["well", "ill"], len(y)), np.tile(task, 2)
    expected = evaluate(classifier, *both, sample_weight=np.r_[wins, trials - wins])
    assert found(evaluate(model, X, wins / trials, task, sample_weight=trials)) == pytest.approx(
        found(expected)
    )


def test_the_deviance_has_the_power_that_params_gave_a_loss():
    model = estimator(Tweedie(), "pooled", cv=2, params={"power": 1.2}).fit(*related("poisson"))
    X, y, task = new("poisson")
    expected = metrics.mean_tweedie_deviance(y, model.predict(X, task), power=1.2)
    assert found(evaluate(model, X, y, task))["deviance"] == pytest.approx(expected)


def test_the_slope_leaves_an_offset_alone():
    X, y, _ = new("poisson")
    model, offset = fitted("poisson"), np.random.default_rng(0).normal(size=len(y))
    glm = sm.GLM(y, sm.add_constant(np.log(model.predict(X, 0))), sm.families.Poisson(), offset=offset)
    assert found(evaluate(model, X, y, 0, offset=offset))["calibration_slope"] == pytest.approx(
        glm.fit().params[1]
    )


def test_classes_are_the_models_whatever_the_rows_hold():
    X, y, task = new("logistic")
    model, well = fitted("logistic"), y == "well"
    evaluation = evaluate(model, X[well], y[well], task[well])
    chance = model.predict_proba(X[well], task[well])[:, 1]
    assert found(evaluation)["brier"] == pytest.approx(np.mean((1 - chance) ** 2))
    assert np.isnan([found(evaluation)[name] for name in ("auc", "calibration_slope")]).all()
    assert np.isnan(evaluation.table["low"]).all()
    with pytest.raises(InputError, match="holds the class 'fine', but the model has only 'ill'"):
        evaluate(model, X, np.where(well, "fine", y), task)


def test_separation_has_no_slope():
    X, _, _ = new("logistic")
    model = fitted("logistic")
    assert np.isnan(found(evaluate(model, X, model.predict(X, 0), 0))["calibration_slope"])
    times = np.c_[np.exp(-fitted("cox").predict(X[:12], 0)), np.ones(12)]
    assert np.isnan(found(evaluate(fitted("cox"), X[:12], times, 0))["calibration_slope"])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_handful_of_rows_gets_no_interval(family):
    evaluation = evaluate(fitted(family), *new(family, sizes=(1, 4, 80)))
    assert np.array_equal(np.isnan(evaluation.table["low"]), np.isin(evaluation.table["task"], [0, 1]))
    assert "A dash marks" in str(evaluation)
    assert len(pl.DataFrame(evaluation.table)) == len(pd.DataFrame(evaluation.table))
    assert plots.calibration(evaluation).axes[0].get_xlabel().startswith("predicted")


@pytest.mark.filterwarnings("ignore:.*pooled")
def test_a_new_site_is_refused_or_pooled_and_its_shift_is_named():
    X, y, _ = new("gaussian")
    model = pickle.loads(pickle.dumps(fitted("gaussian")))
    with pytest.raises(InputError, match="not seen at fit"):
        evaluate(model, X, y, "north")
    site = np.where(np.arange(len(y)) % 2, "north", "south")
    y = y + 3 * (site == "north")
    evaluation = evaluate(model.set_params(unknown_task="pooled"), X, y, site)
    residual = y - X @ model.pooled_coef_ - model.pooled_intercept_
    assert found(evaluation, "north")["calibration_intercept"] == pytest.approx(residual[1::2].mean())
    assert "clearly higher than predicted in 'north'" in evaluation.sentence


def test_several_outcomes_are_matched_by_name():
    X, y, _ = new("gaussian")
    Y = pd.DataFrame({"a": y, "b": np.where(X[:, 7] > 1, np.nan, 100 * (y + X[:, 4]))})
    model = estimator("gaussian", "separate", cv=2).fit(X[::2], Y[::2])
    with pytest.warns(UserWarning, match="cross-validation"):
        assert set(evaluate(model, X[::2], Y[::2][["b", "a"]]).table["task"]) == {"a", "b", None}
    X, y, Y, Y_fitted = X[1::2], y[1::2], Y[1::2], Y[::2]
    evaluation = evaluate(model, X, Y[["b", "a"]])
    r2 = [found(evaluation, name)["r2"] for name in "ab"]
    assert np.mean(r2) == pytest.approx(model.score(X, Y))
    spread = Y.count() * Y.var(ddof=0) / Y_fitted.var(ddof=0)
    assert found(evaluation)["r2"] == pytest.approx(np.average(r2, weights=spread))
    assert found(evaluate(model, X, y, "a")) == pytest.approx(found(evaluation, "a"))
    with pytest.raises(InputError, match="y must have the columns 'a'"):
        evaluate(model, X, y)


def test_the_empty_cells_of_rows_without_an_outcome_are_not_counted():
    X, y, task = related("gaussian")
    model = estimator("gaussian", "pooled", cv=2).fit(pd.DataFrame(X).add_prefix("x"), y, task)
    X, y, task = new("gaussian")
    X, y = pd.DataFrame(X).add_prefix("x"), pd.Series(y)
    X.loc[:4, "x0"] = y[:2] = np.nan
    with (
        pytest.warns(UserWarning, match="Left out 2 rows"),
        pytest.warns(UserWarning, match="Filled 3 empty"),
    ):
        evaluate(model, X, y, task)


def test_the_default_horizon_is_called_the_median():
    assert ", the median time of the events." in evaluate(fitted("cox"), *new("cox")).sentence
    assert "at time 4.5." in evaluate(fitted("cox"), *new("cox"), time=4.5).sentence


def test_the_bins_of_survival_are_kaplan_meier_estimates():
    X, y, _ = new("cox", sizes=(40,))
    evaluation, risk = evaluate(fitted("cox"), X, y, 0, time=4), fitted("cox").predict(X, 0)
    curve = sm.SurvfuncRight(*y[risk > np.median(risk)].T)
    _, observed, low, high = bins(evaluation)[:, 1]
    assert low < observed < high
    assert observed == pytest.approx(1 - curve.surv_prob[curve.surv_times <= 4][-1])


@pytest.mark.parametrize(("family", "time"), [("gaussian", 3), ("cox", 0), ("cox", 1e9), ("cox", [1, 2])])
def test_a_time_that_means_nothing_is_refused(family, time):
    with pytest.raises(InputError, match="time"):
        evaluate(fitted(family), *new(family), time=time)


@pytest.mark.parametrize("family", FAMILIES)
def test_training_rows_are_cross_validated(family):
    X, y, task = (part[:0:-1] for part in related(family))
    with pytest.warns(UserWarning, match="rows that the model was fitted to"):
        evaluation = evaluate(fitted(family), X, y, task)
    expected = compare(X, y, task, ["pooled"], cv=2, family=family).evaluation("pooled")
    assert numbers(evaluation) == pytest.approx(numbers(expected), nan_ok=True)
    assert evaluation.sentence.startswith("In cross-validation on")


def test_noise_that_was_fitted_is_not_found_again_and_no_other_column_becomes_a_feature():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(80, 41)), [*(f"x{j}" for j in range(40)), "y"])
    model = TransferRegressor("separate", params={"lambda_task": 0.02}).fit(table.drop("y"), table["y"])
    assert model.score(table, table["y"]) > 0.3
    with pytest.warns(UserWarning, match="cross-validation"):
        assert found(evaluate(model, table[1:], table["y"][1:]))["r2"] < 0
    adapted = model.recalibrate(table[:9], table["y"][:9] + 1)
    with pytest.raises(InputError, match=r"fitted to.*Give new rows.*recalibrated"):
        evaluate(adapted, table, table["y"])


def test_weights_and_groups_are_as_needed_as_at_fit():
    X, y, task = related("gaussian")
    model = estimator("gaussian", "pooled", cv=2).fit(X, y, task, 1 + task, groups=np.arange(len(y)) // 2)
    X, y, task = new("gaussian")
    with pytest.raises(InputError, match="fitted with weights"):
        evaluate(model, X, y, task, groups=False)
    with pytest.raises(InputError, match="fitted with groups"):
        evaluate(model, X, y, task, sample_weight=1)
    whole, halved = (
        evaluate(model, X, y, task, sample_weight=(1 + task) * f, groups=False) for f in (9, 0.5)
    )
    assert numbers(whole) == pytest.approx(numbers(halved))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("terms", [1, 1e5])
def test_no_measure_depends_on_rounding(family, terms):
    evaluation = evaluate(fitted(family), *new(family), time=4 if family == "cox" else None)
    rng, rows, measures = np.random.default_rng(0), evaluation._rows, evaluation._measures
    # There are few distinct predictions, and one of them is 0.
    rows = replace(rows, eta=np.round(rows.eta - np.median(rows.eta, axis=0)))
    moved = replace(rows, eta=rows.eta + rng.integers(-4, 5, rows.eta.shape) * np.spacing(1.0 * terms))
    for name, exact in measures.estimates(rows, 4.0).items():
        if name != "accuracy":
            rounded = measures.estimates(moved, 4.0)[name]
            assert rounded.value == pytest.approx(exact.value, rel=1e-8), name
            assert Units(moved).interval(rounded) == pytest.approx(Units(rows).interval(exact), rel=1e-6), (
                name
            )
    if family != "multinomial":
        assert bins(evaluation, moved) == pytest.approx(bins(evaluation, rows), abs=1e-8, nan_ok=True)
        assert measures.scores(moved) == measures.scores(rows)


@pytest.mark.filterwarnings("ignore::kinlasso.UnusualRowWarning")
def test_equal_rows_tie_however_large_the_terms_of_their_predictions():
    X, y, _ = new("cox")
    X = np.tile(X[0] + 1e9, (len(y) - 1, 1))
    for order in "CF":
        assert fitted("cox").score(np.asarray(X, order=order), y[1:], task=0) == pytest.approx(0.5, abs=1e-12)


def test_survival_is_unknown_past_a_tasks_follow_up(tmp_path):
    def cut_short(X, y, task):
        end = np.where(task == 1, 2, np.inf)
        return X, np.c_[np.minimum(y[:, 0], end), y[:, 1] * (y[:, 0] <= end)], task

    estimator("cox", "pooled", cv=2).fit(*cut_short(*new("cox", (90, 90, 90)))).save(tmp_path / "m.kin")
    model, (X, y, task) = load(tmp_path / "m.kin"), related("cox", seed=2, sizes=(80, 80, 80))
    assert np.isnan(model.predict_survival(X[:2], [2, 2.01], [0, 1])).tolist() == [[0, 0], [0, 1]]

    evaluation, long = evaluate(model, X, y, task, time=5), task != 1
    assert "follow-up ends before then in 1," in evaluation.sentence
    expected = evaluate(model, X[long], y[long], task[long], time=5)
    for name in "brier", "calibration_intercept":
        assert np.isnan(found(evaluation, 1)[name])
        assert found(evaluation)[name] == pytest.approx(found(expected)[name])
    assert bins(evaluation) == pytest.approx(bins(expected), nan_ok=True)
    plots.calibration(evaluate(model, X[~long], y[~long], 1, time=5))

    # A few rows only scale the old baseline, while many give their own.
    few, many = (model.recalibrate(X[:rows], y[:rows], 1) for rows in (10, 80))
    assert np.isnan(few.predict_survival(X[:1], [5], 1))
    assert np.isnan(many.predict_survival(X[:1], [5, 1e9], 1)).tolist() == [[0, 1]]
