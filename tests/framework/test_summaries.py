"""Fits from sites' summaries, against fits to the rows."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss

from kinlasso import TransferClassifier, TransferRegressor, load, summarize
from kinlasso._errors import DataWarning
from kinlasso._input.limits import LIMITS
from kinlasso._summaries import stand_ins
from kinlasso.plugin import (
    InputError,
    Sample,
    declare,
    derivatives,
    loss_value,
    registered,
    stratum_derivatives,
    stratum_value,
)
from kinlasso_plugins.losses import CoxEfron, Tweedie

FIXTURES = Path(__file__).parents[1] / "fixtures"
OFF = {"min_count": 1, "rows_per_feature": 0}
FIXED = {"lambda_pool": 0.05, "lambda_task": 0.04, "kappa": 0.7, "delta": 1.0, "y_scale": 1.5}
pytestmark = [
    pytest.mark.filterwarnings("ignore::kinlasso._errors.DataWarning"),
    pytest.mark.usefixtures("filled_with_means"),
]


def clinics(sizes=(60, 45, 200), seed=0):
    """The first site has no stage III and has holes, and the last did not measure the dose."""
    rng, site = np.random.default_rng(seed), np.repeat(["a", "b", "c"], sizes)
    X = pd.DataFrame(
        rng.normal(size=(len(site), 4)) + np.array([1e5, 0, 3, 0]), columns=["day", "age", "dose", "noise"]
    )
    X["stage"] = np.where(
        site == "a", rng.choice(["I", "II"], len(site)), rng.choice(["I", "II", "III"], len(site))
    )
    eta = (
        0.8 * X.age
        + (0.5 - 0.6 * (site == "b")) * (X.dose - 3)
        + 0.7 * (X.stage == "II")
        - 0.4 * (site == "c")
    )
    X.loc[:4, "day"] = X.loc[3:8, "stage"] = X.loc[site == "c", "dose"] = None
    return X, eta.to_numpy(), site, rng


def outcome(family, eta, rng):
    if family == "gaussian":
        return eta + rng.normal(size=len(eta))
    if family == "logistic":
        return np.where(rng.random(len(eta)) < expit(eta), "yes", "no")
    if family == "binomial":
        return rng.binomial(4, expit(eta)) / 4
    if family == "poisson":
        return rng.poisson(np.exp(eta))
    if family == "gamma":
        return rng.gamma(4, 250 * np.exp(eta))
    event, censoring = rng.exponential(np.exp(-eta)).round(1) + 0.1, rng.exponential(2, len(eta))
    return np.c_[np.minimum(event, censoring), event <= censoring]


def estimator(family, *strategy, **settings):
    if family == "logistic":
        return TransferClassifier(*strategy, **settings)
    return TransferRegressor(*strategy, family=family, **settings)


def by_site(X, y, site, sample_weight=None, offset=None, **settings):
    """Each site but the first has its columns in another order, and none has a column that it left empty."""
    for k, name in enumerate(np.unique(site)):
        own = site == name
        table = X[own].iloc[:, :: -1 if k else 1].dropna(axis=1, how="all") if hasattr(X, "iloc") else X[own]
        rows = {
            key: v[own]
            for key, v in {"sample_weight": sample_weight, "offset": offset}.items()
            if v is not None
        }
        yield summarize(table, y[own], name, **rows, **OFF | settings)


def in_rounds(model, rounds, *data, **arguments):
    for number in range(rounds):
        model.fit_summaries(by_site(*data, at=model if number else None, **arguments))
    return model


def assert_same(found, expected, atol=1e-6):
    assert list(found.coef_names_) == list(expected.coef_names_)
    assert list(found.tasks_) == list(expected.tasks_)
    assert_allclose(found.coef_, expected.coef_, atol=atol)
    assert_allclose(found.pooled_coef_, expected.pooled_coef_, atol=atol)


@given(st.integers(1, 40), st.integers(1, 6), st.integers(2, 5), st.integers(0, 99))
def test_stand_ins_have_the_moments_of_the_rows(rows, width, folds, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 3, (rows, width)) * 10.0 ** rng.integers(-6, 6, width)
    scatter = rows * np.cov(values.T, ddof=0).reshape(width, width)
    whole = Sample(rows, rows, values.mean(axis=0), scatter)
    made = stand_ins.with_simulated_folds(whole, folds, 0, rng)
    size = abs(values).max(axis=0) + 1e-300
    assert len(made.values) <= folds * (width + 1)
    assert made.weight.sum() == pytest.approx(rows)
    assert_allclose(np.average(made.values, 0, made.weight) / size, whole.mean / size, atol=1e-9)
    found = np.cov((made.values / size).T, ddof=0, aweights=made.weight)
    assert_allclose(found, np.cov((values / size).T, ddof=0), atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"standardize": False},
        {"target": "a", "sources": ["a", "b"], "strategy": "separate", "params": {"lambda_task": 0.05}},
        {"scale_tasks": True},
        {"forced": ["noise"], "relax": True},
        {"penalty": "elastic-net", "params": FIXED | {"l1_ratio": 0.5}},
        {"pretrained": {"age": 1.0}, "params": {"kappa": 1, "delta": 1, "lambda_task": 0.1}},
    ],
    ids=str,
)
@pytest.mark.parametrize("weights", [1, 1.5])
def test_a_gaussian_fit_is_that_of_the_rows(settings, weights):
    X, eta, site, rng = clinics()
    X.day += rng.normal(size=len(X)) - 1e5 * ("standardize" in settings)
    y, rows = outcome("gaussian", eta, rng), {"sample_weight": rng.integers(1, 4, len(X)) ** weights}
    rows["offset"] = rng.normal(size=len(X))
    # A stage's three indicators add up to 1, and the Lasso's solution need not then be unique.
    settings = {"strategy": "joint", "params": FIXED, "tol": 1e-12} | settings
    expected = TransferRegressor(**settings).fit(X, y, site, **rows)
    found = TransferRegressor(**settings).fit_summaries(by_site(X, y, site, **rows))
    own = np.isin(site, expected.tasks_)
    new = X[own], site[own], rows["offset"][own]
    assert_allclose(found.predict(*new), expected.predict(*new), atol=1e-5)
    assert_allclose(found.coef_[:, :4], expected.coef_[:, :4], atol=1e-6)
    assert_allclose(found._model.schema.fill, expected._model.schema.fill)
    for fact in "rows", "varied", "measured":
        assert np.array_equal(getattr(found._model, fact), getattr(expected._model, fact))


@pytest.mark.exhaustive
@pytest.mark.parametrize("strategy", sorted(registered("strategy").keys() - {"unilasso"}))  # It needs rows.
def test_every_strategy_at_fixed_hyperparameters(strategy):
    rng, site = np.random.default_rng(0), np.repeat([0, 1, 2], [8, 40, 150])
    X = rng.normal(size=(len(site), 9))
    y = X[:, 0] + 0.2 * (site - 1) * X[:, 1] + rng.normal(size=len(site))
    chosen, tuned = (
        registered("strategy")[strategy],
        TransferRegressor(strategy, cv=2).fit(X, y, site).params_,
    )
    names = chosen.hyperparameters() - chosen.constants().keys()
    if strategy == "auto":  # With all else fixed, the hierarchical member does not serve.
        names &= registered("strategy")["two-stage-average"].hyperparameters()
    params = {name: tuned.get(name, 0.5) for name in names}
    settings = {"params": params | {"y_scale": 1}, "tol": 1e-12, "max_features": "all"}
    expected = TransferRegressor(strategy, **settings).fit(X, y, site)
    found = TransferRegressor(strategy, **settings).fit_summaries(by_site(X, y, site))
    assert_same(found, expected)


def test_wide_sparse_sites_without_an_intercept():
    rng, site = np.random.default_rng(0), np.repeat([3, 10], [1, 12])
    X = sparse.random_array((13, 30), density=0.5, rng=rng, format="csr")
    y, settings = X @ rng.normal(size=30), {"params": FIXED, "tol": 1e-12, "fit_intercept": False}
    found = TransferRegressor("joint", **settings).fit_summaries(by_site(X, y, site))
    assert_same(found, TransferRegressor("joint", **settings).fit(X, y, site))
    assert not found.intercept_.any()


@pytest.mark.full
@pytest.mark.parametrize("family", ["logistic", "binomial", "poisson", "cox", "cox-efron"])
def test_rounds_at_a_fixed_lambda_are_newtons_method(family, tmp_path):
    X, eta, site, rng = clinics((150, 120, 200))
    X, y, offset = X.drop(columns="stage"), outcome(family, eta, rng), rng.normal(0, 0.2, len(X))
    rows = {"offset": offset, "sample_weight": rng.integers(1, 3, len(X))}
    settings = {"params": {"lambda_task": 0.02}, "tol": 1e-12, "weight_kind": "counts"}
    expected = estimator(family, "separate", **settings).fit(X, y, site, **rows)
    found = in_rounds(
        estimator(family, "separate", **settings), 14, X, y, site, family=family, weight_kind="counts", **rows
    )
    assert (found.extras_["round"], found.extras_["another_round"]) == (14, False)
    found.save(tmp_path / "model.kin")
    found = load(tmp_path / "model.kin")
    assert_same(found, expected)
    if "cox" in family:
        curves = (one.predict_survival(X, [0.5, 1.0], site, offset) for one in (found, expected))
        assert abs(next(curves) - next(curves)).mean() < 0.03
    else:
        predictors = (one._predictors(X, site, offset)[0] for one in (found, expected))
        assert_allclose(*predictors, atol=1e-5)


@pytest.mark.full
def test_tuned_rounds_predict_as_the_rows_do_and_stay_there():
    X, eta, site, rng = clinics((150, 120, 200))
    y = outcome("logistic", eta, rng)
    new, eta, new_site, rng = clinics((2000, 2000, 2000), seed=1)
    new_y = outcome("logistic", eta, rng)
    expected = TransferClassifier().fit(X, y, site)
    for rounds in 3, 8:
        found = in_rounds(TransferClassifier(), rounds, X, y, site, family="logistic")
        losses = [log_loss(new_y, one.predict_proba(new, new_site)) for one in (found, expected)]
        assert losses[0] < 1.015 * losses[1]
    assert found.cv_results_["loss"].min() == pytest.approx(expected.cv_results_["loss"].min(), rel=0.05)
    assert list(found.classes_) == ["no", "yes"]


def test_a_badly_fitted_row_does_not_pass_for_a_strong_signal():
    """Only the first row has the mark, and it is a case against all odds. Its Newton step is hundreds."""
    rng = np.random.default_rng(0)
    X = np.c_[np.r_[-3, rng.normal(size=399)], np.arange(400) == 0]
    y = (rng.random(400) < expit(2 * X[:, 0])) | (X[:, 1] == 1)
    start = TransferClassifier("pooled", params={"lambda_pool": 0}, penalty_weights=[1, np.inf]).fit(X, y)
    model = TransferClassifier("pooled", params={"lambda_pool": 0}).fit_summaries(
        [summarize(X, y, at=start, **OFF)]
    )
    assert 3 < model.coef_[0, 1] < 20


@pytest.mark.parametrize("marked", [[2], range(5, 13)])
def test_exact_cox_rounds_converge_on_a_rare_feature_of_early_events(marked):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    time = rng.exponential(np.exp(-0.7 * x))
    X, y = np.c_[x, np.isin(time.argsort().argsort(), marked)], np.c_[time, np.ones(400)]
    expected, found = (estimator("cox", "pooled", params={"lambda_pool": 0}) for _ in range(2))
    in_rounds(found, 10, X, y, np.full(400, "a"), family="cox")
    assert_allclose(found.coef_, expected.fit(X, y).coef_, atol=0.01)


@pytest.mark.parametrize("family", ["logistic", "poisson", "cox"])
def test_a_site_without_events(family):
    X, eta, site, rng = clinics()
    y = outcome(family, eta, rng)
    y = y == "yes" if family == "logistic" else y
    y.reshape(len(y), -1)[site == "b", -1] = 0
    model = estimator(family).fit_summaries([summarize(X, y, site, family=family, **OFF)])
    for _ in range(2):
        model.fit_summaries([summarize(X, y, site, at=model, **OFF)])
    assert model.coef_[1, 1] > 0
    if family == "cox":
        assert (model.predict_survival(X[:1], [1], "b") == 1).all()
    else:
        assert model._predictors(X[site == "b"], "b", None)[0].mean() < -3


def test_rounds_refuse_a_model_without_an_intercept():
    """They would settle at other coefficients than those of the rows."""
    X, eta, site, rng = clinics()
    summary = summarize(X, outcome("poisson", eta, rng), site, family="poisson", **OFF)
    with pytest.raises(InputError, match="own best intercept"):
        estimator("poisson", fit_intercept=False).fit_summaries([summary])


def test_the_order_of_the_summaries_does_not_count():
    X, eta, site, rng = clinics()
    summaries = list(by_site(X, outcome("gaussian", eta, rng), site))
    with pytest.warns(DataWarning, match="no value at all in a column: 'dose' in c"):
        first = TransferRegressor().fit_summaries(summaries)
    assert_same(TransferRegressor().fit_summaries(summaries[::-1]), first, 0)


def plain(rows=40, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"]), pd.Series(
        rng.normal(size=rows), name="y"
    )


FIRST = np.arange(40)


def pooled(*summaries, **settings):
    return TransferRegressor("pooled", params={"lambda_pool": 0.01}, **settings).fit_summaries(summaries)


def labs(seed, n=100):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"creatinine": rng.lognormal(0, 0.3, n), "age": rng.normal(60, 10, n)})
    X["sex"] = rng.choice(["female", "male"], n)
    return X, 2.9 * X.creatinine + (X.sex == "male") + rng.normal(0, 0.3, n)


def test_the_order_of_a_sites_columns_does_not_count():
    X, eta, site, rng = clinics()
    X, y = X.drop(columns="stage"), outcome("logistic", eta, rng)
    fits = [
        TransferClassifier("offset").fit_summaries([summarize(own, y, site, family="logistic")])
        for own in (X, X.iloc[:, ::-1])
    ]
    assert_allclose(fits[0].coef_, fits[1].coef_[:, ::-1], atol=1e-4)


@pytest.mark.parametrize("holes", [0, 30])
def test_a_site_in_other_units_is_refused(holes):
    (X, y), usual = labs(2), [summarize(*labs(k), k) for k in range(2)]
    odd = summarize(X.assign(creatinine=88 * X.creatinine.where(X.index >= holes)), y, 2)
    with pytest.raises(InputError, match=r"'creatinine' in 2 \(×\d\d\).*as_is"):
        pooled(*usual, odd)
    assert pooled(*usual, odd, as_is=["creatinine"]).coef_.shape == (3, 4)


def test_a_rarer_condition_or_expense_is_not_in_other_units():
    summaries = []
    for k, share in enumerate((0.6, 0.004)):
        X, y = labs(k, 1000)
        X["smokes"], X["cost"] = X.index < 1000 * share, (X.index >= 1000 * (1 - share)) * X.age
        summaries.append(summarize(X, y, k))
    assert pooled(*summaries).coef_[0, 0] == pytest.approx(2.9, abs=0.1)


def test_spellings_of_a_level_are_one_level_in_every_round():
    def fit(spelling):
        (X, y), (other, z), model = (
            labs(0, 200),
            labs(1),
            TransferClassifier("pooled", params={"lambda_pool": 0.01}),
        )
        tables = (X, y), (other.assign(sex=other.sex.map(spelling)), z)
        for at in None, model:
            model.fit_summaries(
                [summarize(A, b > 3.5, k, family="logistic", at=at) for k, (A, b) in enumerate(tables)]
            )
        return model

    found, expected = fit(str.title), fit(str.lower)
    assert list(found.coef_names_) == list(expected.coef_names_)
    assert_allclose(found.predict_proba(labs(2)[0], 1), expected.predict_proba(labs(2)[0], 1), atol=1e-3)


def test_codes_are_empty_cells_in_the_summary_and_in_its_model(tmp_path):
    X, y = labs(0, 200)
    coded, empty = (X.assign(creatinine=X.creatinine.where(X.index >= 5, own)) for own in (-9999, np.nan))
    summarize(coded, y).save(tmp_path / "a.kinsum")
    assert_allclose(pooled(tmp_path / "a.kinsum").predict(coded), pooled(summarize(empty, y)).predict(empty))


def test_weights_at_only_one_site_do_not_drown_the_others():
    (X, y), (other, z) = labs(0), labs(1)
    weight = np.arange(100) % 3 + 1
    with pytest.warns(DataWarning, match=r"summaries\[1\] has no weights"):
        found = pooled(summarize(X, y, 0, sample_weight=500 * weight), summarize(other, -z, 1))
    expected = TransferRegressor("pooled", params={"lambda_pool": 0.01}).fit(
        pd.concat([X, other]),
        np.r_[y, -z],
        np.arange(200) // 100,
        np.r_[weight / weight.mean(), np.ones(100)],
    )
    assert_allclose(found.coef_[:, :2], expected.coef_[:, :2], atol=1e-3)


def test_sites_that_name_different_events_are_refused():
    X, y = labs(0)
    times = pd.DataFrame({"time": np.exp(-y), "status": np.where(X.index % 3, "dead", "alive")})
    summaries = [summarize(X, times, name, family="cox", event_value=name) for name in ("dead", "alive")]
    with pytest.raises(InputError, match=r"what marks an event: dead in summaries\[0\], alive in"):
        pooled(*summaries, family="cox")
    assert len(pooled(*summaries, family="cox", as_is="y").tasks_) == 2


def test_the_sites_event_class_reaches_the_model(tmp_path):
    X, y = labs(0)
    summarize(X, np.where(y > 3.5, "ill", "well"), family="logistic", event_value="ill").save(
        tmp_path / "a.kinsum"
    )
    assert TransferClassifier("pooled").fit_summaries([tmp_path / "a.kinsum"])._model.event == "ill"


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
def test_folds_keep_people_whole(family):
    """The outcome is noise, and five visits of a person are nearly alike."""
    rng, person = np.random.default_rng(0), np.repeat(np.arange(90), 5)
    X, y = rng.normal(size=(90, 25))[person] + rng.normal(0, 0.1, (450, 25)), rng.normal(size=90)[person]
    y = y > 0 if family == "logistic" else y + rng.normal(0, 0.1, 450)
    whole, split = (
        np.sum(
            estimator(family, "pooled").fit_summaries([summarize(X, y, family=family, groups=own)]).coef_ ** 2
        )
        for own in (person, None)
    )
    assert whole < split / 10


@pytest.mark.parametrize("family", ["logistic", "binomial", "poisson", "gamma", "cox"])
def test_rounds_on_slices_come_near_the_fit_to_the_rows(family):
    """A rare, strong mark and a skewed dose are far from normal, so the moments alone would not do."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(1500) < 0.05, rng.exponential(size=1500), rng.normal(size=1500)]
    offset, weight = rng.normal(0, 0.3, 1500), rng.uniform(0.5, 2, 1500)
    y, rows = (
        outcome(family, X @ [2.5, 0.6, -0.5] - 2 + offset, rng),
        {"offset": offset, "sample_weight": weight},
    )
    found, expected = (estimator(family, "pooled", params={"lambda_pool": 1e-4}) for _ in range(2))
    for number in range(7):
        found.fit_summaries([summarize(X, y, family=family, at=found if number else None, **rows)])
    assert_allclose(found.coef_, expected.fit(X, y, **rows).coef_, rtol=0.04)
    if family == "cox":
        curves = [one.predict_survival(X, [1, 3, 99], offset=offset) for one in (found, expected)]
        assert abs(curves[0] - curves[1])[:, :2].mean() < 0.02
        assert np.isnan(curves[0][:, 2]).all()
    else:
        assert_allclose(found.intercept_, expected.intercept_, atol=0.05)


@declare(convex=True, separable=True, link="softplus")
class SoftPoisson(NamedTuple):
    pass


@loss_value.register(SoftPoisson)
def _(loss, y, eta):
    mean = np.logaddexp(0.0, eta)
    return mean - y + (y * np.log(y / mean) if y > 0 else 0.0)


@derivatives.register(SoftPoisson)
def _(loss, y, eta):
    mean, slope = np.logaddexp(0.0, eta), 1 / (1 + np.exp(-eta))
    return (1 - y / mean) * slope, y * (slope / mean) ** 2 + (1 - y / mean) * slope * (1 - slope)


@pytest.mark.filterwarnings("ignore:The Identity link")
@pytest.mark.parametrize(("limits", "rtol"), [({"min_count": 3}, 0.02), (OFF, 1e-4)])
def test_a_plugins_loss_is_summarised_with_its_own_derivatives(limits, rtol):
    """The counts are in the hundreds, and so is the linear predictor."""
    rng, X = np.random.default_rng(0), plain(300)[0]
    y, loss = rng.poisson(400 + 30 * X.a - 10 * X.b), SoftPoisson()
    found = estimator(loss, "pooled", params={"lambda_pool": 0})
    in_rounds(found, 6, X, y, np.zeros(300), family=loss, **limits)
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(sm.families.links.Identity())).fit().params
    assert_allclose([*found.intercept_, *found.coef_[0]], expected, rtol=rtol)


@pytest.mark.full
def test_efrons_rule_follows_the_loss_and_not_its_name():
    @declare(convex=True, outcome="survival", efron_ties=True)
    class Tied(NamedTuple):
        pass

    @declare(convex=True, outcome="survival")
    class Undeclared(NamedTuple):
        pass

    for method in stratum_value, stratum_derivatives:
        for kind in Tied, Undeclared:
            method.register(kind)(method.method(CoxEfron))

    X, eta, site, rng = clinics()
    X, y = X[["age", "noise"]], outcome("cox", eta, rng)
    fits = [pooled(summarize(X, y, site, family=own), family=own) for own in (Tied(), "cox-efron", "cox")]
    found, efron, breslow = (one.predict_survival(X, [0.5], site) for one in fits)
    assert_allclose(found, efron)
    assert abs(found - breslow).max() > 0.01
    with pytest.raises(InputError, match="needs the rows"):
        summarize(X, y, family=Undeclared())


def test_the_scale_of_sampling_weights_does_not_count_in_efrons_rule():
    X, eta, site, rng = clinics()
    X, y, weight = X[["age", "noise"]], outcome("cox", eta, rng), rng.integers(1, 4, len(X))
    summaries = (
        summarize(X, y, site, family="cox-efron", sample_weight=unit * weight) for unit in (0.1, 300)
    )
    assert_allclose(*(pooled(one, family="cox-efron").coef_ for one in summaries), atol=1e-6)


def test_the_limit_on_moments_holds_for_summaries(monkeypatch, tmp_path):
    summarize(*plain()).save(tmp_path / "a.kinsum")
    for most in 15, 50:  # The file has 16 moments, and its folds have more.
        monkeypatch.setitem(LIMITS, "moments", LIMITS["moments"]._replace(most=most))
        with pytest.raises(InputError, match=f"moments.*the limit is {most}"):
            TransferRegressor().fit_summaries([tmp_path / "a.kinsum"])


def test_survey_weights_do_not_pass_for_more_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 25))
    y, weight = rng.random(200) < expit(X[:, 0]), rng.integers(200, 400, 200)
    found = in_rounds(TransferClassifier(), 3, X, y, np.zeros(200), weight, family="logistic")
    assert np.sum((found.coef_ - np.eye(25)[0]) ** 2) < 0.35  # Without shrinkage it is about 1.


def test_the_file_holds_no_cell_and_no_identifier(tmp_path):
    X, _ = plain()
    X["id"], times = [f"patient {k}" for k in FIRST], np.random.default_rng(1).exponential(size=40)
    summary = summarize(X, np.c_[times, FIRST % 4 > 0], "north", family="cox", min_count=4)
    summary.save(tmp_path / "north.kinsum")
    text = (tmp_path / "north.kinsum").read_text()
    assert "patient" not in text
    assert not [value for value in (*X.a, *X.b, *times) if f"{value:.12f}"[:-2] in text]
    assert json.loads(text)["min_count"] == 4
    assert "Variables: a, b.\n" in str(summary)
    assert "it holds only the name: id" in str(summary)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: {"y": y.rename("weight")}, "is of the outcome 'weight', but .*north.kinsum of 'y'"),
        (lambda X, y: {"y": abs(y), "family": "poisson"}, "has the family poisson, but .* gaussian"),
        (lambda X, y: {"offset": y}, "has an offset, but .* has no offset"),
        (lambda X, y: {"task": "north"}, "and .* both have the task 'north'"),
        (lambda X, y: dict(zip("Xy", plain(), strict=True)), "describes the same rows as"),
        (lambda X, y: {"X": X.assign(a=["u", "v"] * 20)}, "Correct it"),
        (lambda X, y: {"task": "North"}, "has the task 'North', and .* has 'north'"),
        (lambda X, y: {"X": X.to_numpy()}, "cannot be matched"),
    ],
)
def test_summaries_that_do_not_belong_together(change, message, tmp_path):
    summarize(*plain(), "north").save(tmp_path / "north.kinsum")
    X, y = plain(seed=1)
    summarize(**{"X": X, "y": y, "task": "south"} | change(X, y)).save(tmp_path / "south.kinsum")
    with pytest.raises(InputError, match=f"south.kinsum.*{message}"):
        TransferRegressor().fit_summaries(sorted(tmp_path.iterdir()))


def test_rounds_and_families_must_match():
    (X, y), (other, _) = plain(), plain(seed=1)
    first = summarize(X, y > 0, "north", family="logistic")
    with pytest.raises(InputError, match=r"summaries\[0\] has the family logistic.*TransferClassifier"):
        TransferRegressor().fit_summaries([first])
    models = [
        TransferClassifier("pooled", params={"lambda_pool": lam}).fit_summaries([first]) for lam in (0, 1)
    ]
    second = [summarize(rows, y > 0, k, at=models[k]) for k, rows in enumerate((X, other))]
    with pytest.raises(InputError, match=r"summaries\[1\] is of round 2, but summaries\[0\] is of round 1"):
        TransferClassifier().fit_summaries([first, second[1]])
    with pytest.raises(InputError, match=r"summaries\[1\] was made at the model"):
        TransferClassifier().fit_summaries(second)
    with pytest.raises(InputError, match="has the family logistic, not poisson"):
        summarize(X, abs(y), family="poisson", at=models[0])
    with pytest.raises(InputError, match="'huber' needs the rows"):
        summarize(X, y, family="huber")
    with pytest.raises(InputError, match=r"family Tweedie\(power=1.2\), not Tweedie\(power=1.5\)"):
        pooled(summarize(X, abs(y), family=Tweedie(1.2)), family="tweedie")
    with pytest.raises(InputError, match="terms needs the rows"):
        pooled(summarize(X, y), terms={"a": "curve"})
    with pytest.raises(InputError, match="only one class, 'yes'"):
        summarize(X, ["yes"] * 40, family="logistic")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-40], "not a whole one"),
        (lambda text: "a,b\n1,2\n", "is not a summary"),
        (lambda text: text.replace('"rows": 40', '"rows": 41'), "changed or damaged"),
        (lambda text: text.replace('format": 2', 'format": 3'), "has summary format 3.*Upgrade"),
    ],
)
def test_a_damaged_file(edit, message, tmp_path):
    summarize(*plain(), "Zürich").save(path := tmp_path / "a.kinsum")
    path.write_bytes(b"\xef\xbb\xbf" + (text := path.read_text("utf-8")).replace("\n", "\r\n").encode())
    assert list(TransferRegressor().fit_summaries([path]).tasks_) == ["Zürich"]
    path.write_text(edit(text), "utf-8")
    with pytest.raises(InputError, match=f"a.kinsum.*{message}"):
        TransferRegressor().fit_summaries([path])


@pytest.mark.parametrize(
    ("name", "family"), [("gaussian", "gaussian"), ("logistic-round-2", "logistic"), ("cox", "cox")]
)
def test_the_first_format_still_opens(name, family):
    """The files are the summaries of the rows below, which the release made from single rows."""
    X, eta, site, rng = clinics()
    y, stored = outcome(family, eta, rng), FIXTURES / f"summary-1/{name}.kinsum"
    found, expected = (estimator(family, "joint", params=FIXED, tol=1e-12) for _ in range(2))
    found.fit_summaries([stored])
    for number in range(2 if "round-2" in name else 1):
        expected.fit_summaries([summarize(X, y, site, family=family, at=expected if number else None, **OFF)])
    assert_allclose(*(one._predictors(X, site, None)[0] for one in (found, expected)), atol=1e-4)
    if family == "cox":
        assert_allclose(*(one.predict_survival(X, [1], site) for one in (found, expected)), atol=0.1)


def test_the_second_format_still_opens():
    """The file is a summary of the rows below, with weights, groups, a code and a withheld column."""
    X, eta, site, rng = clinics()
    y = outcome("cox", eta, rng)
    found = estimator("cox", "joint", params=FIXED).fit_summaries([FIXTURES / "summary-2/cox.kinsum"])
    expected = estimator("cox", "joint", params=FIXED).fit(X, y, site)
    assert_allclose(found.coef_[:, 1], expected.coef_[:, 1], atol=0.25)
    training, encoder = found._model.training, found._model.schema
    assert (training.grouped, training.weight_kind, encoder.codes) == (True, "sampling", (("noise", -9999),))
