"""Folds that train on the past and test on what follows."""

import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

from kinlasso import TransferClassifier, TransferRegressor, compare, effects, evaluate, load
from kinlasso._input.splits import split_forward
from kinlasso._input.training import TrainingSet
from kinlasso.plugin import InputError
from kinlasso_plugins.tuners import Optuna

pytestmark = pytest.mark.filterwarnings("ignore:(Left out column|Many or all|Copies of)")


def panel(years=10, per_year=30, drift=0.0, seed=0):
    """Three sites, whose effects take a step of the size `drift` each year. The rows come in no order."""
    random = np.random.default_rng(seed)
    year = random.permutation(np.arange(years).repeat(per_year))
    X = random.normal(size=(len(year), 4))
    coef = np.array([2, -1, 0, 0]) + drift * np.arange(years)[:, None] * np.array([-1, 1, 1, 0])
    y = (X * coef[year]).sum(axis=1) + 0.5 * random.normal(size=len(year))
    return pd.DataFrame(X, columns=list("abcd")), y, random.integers(3, size=len(year)), 2000 + year


def forward(strategy="pooled", **settings):
    return TransferRegressor(strategy, cv="forward", **settings)


def read(order):
    """Return the rank that each of three times is given."""
    seen = forward()._observe(np.eye(3), [1.0, 2.0, 4.0], order=order)
    return np.unique(seen.time, return_inverse=True)[1].tolist()


def run(folder, *words):
    command = [sys.executable, "-m", "kinlasso", *" ".join(words).split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture
def tuning_folds(monkeypatch):
    """Record the times on both sides of every fold that a fit tunes by."""
    found, folds = [], TrainingSet.folds

    def recording(self, *arguments):
        made = folds(self, *arguments)
        found.extend((self.seen.time[one.train.rows], self.seen.time[one.valid.rows]) for one in made)
        return made

    monkeypatch.setattr(TrainingSet, "folds", recording)
    return found


DAYS = ["2020-10-01", "1999-12-31", "2020-09-30"]


@pytest.mark.parametrize(
    "order",
    [
        [10, -1, 9.5],
        ["10", "2", "9"],
        [20201001, 19991231, 20200930],
        DAYS,
        ["2020/10/1", "2020/2/3", "2020/9/30"],
        ["2020-01-01 10:00", "2020-01-01", "2020-01-01T9:30:00.5"],
        ["2020-01-01T09:00-05:00", "2020-01-01T12:00+02:00", "2020-01-01 11:00:00 UTC"],
        ["01/10/2020", "31/12/1999", "30/09/2020"],
        ["10/1/2020 8:00", "12/31/1999 9:00", "9/30/2020 7:00"],
        ["2020-10", "2019-12", "2020-9"],
        ["2020Q1", "2019Q3", "2019-Q4"],
        ["2020-W10", "2019-W52", "2020-W9"],
        np.array(DAYS, "M8[D]"),
        pl.Series(DAYS).str.to_date(),
        pd.to_datetime(DAYS).tz_localize("Europe/Paris"),
        pd.to_timedelta([30, 2, 10], "h"),
        [datetime.time(10), datetime.time(8), datetime.time(9, 30)],
        *(pd.PeriodIndex(["2020-10-09", "1999-12-31", "2020-09-30"], freq=one) for one in "QMWDh"),
        pd.Categorical(["Mar", "Jan", "Feb"], ["Jan", "Feb", "Mar"], ordered=True),
        pd.Categorical([1, 3, 2], [3, 2, 1], ordered=True),
        pl.Series(["late", "early", "mid"], dtype=pl.Enum(["early", "mid", "late"])),
    ],
)
def test_times_are_ranked_in_any_form(order):
    assert read(order) == [2, 0, 1]


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (["03/04/2020", "04/03/2020", "05/03/2020"], "'03/04/2020' in row 0 .* not certain"),
        (["13/04/2020", "04/13/2020", "05/03/2020"], "not certain"),
        (["Jan", "Feb", "Mar"], "'Jan'.* not certain"),
        (pd.Categorical(["Jan", "Feb", "Mar"]), "not certain"),
        (["2020-01-01", "2020-13-01", "2020-02-01"], "'2020-13-01' in row 1"),
        (["2020-01-01 1:00 PM", "2020-01-01 2:00 AM", "2020-01-02"], "not certain"),
        ([3.2020, 12.2019, 1.2021], "not certain"),
        ([31012020, 1022020, 15122019], "not certain"),
        (["2020", "2020-03", "2020-04"], "both '2020' and '2020-03'"),
        (["2020-01-01 10:00", "2020-01-01 10:00Z", "2020-01-02"], "cannot be compared"),
        ([1, np.nan, 3], "empty in 1 row, first in row 1"),
        (["2020-01-01", "", "NA"], "empty in 2 rows"),
        (pd.to_datetime(["2020-01-01", None, "2020-01-02"]), "empty in 1 row"),
        ([1, 2], "one value for each"),
        ("date", "no column names"),
    ],
)
def test_an_uncertain_order_is_refused(order, message):
    with pytest.raises(InputError, match=message):
        read(order)


def test_only_rows_that_are_fitted_need_a_time_and_a_code_is_none():
    X, y, site, year = panel()
    forward().fit(X, y, site, sample_weight=year > 2000, order=np.where(year > 2000, year, np.nan))
    with pytest.raises(InputError, match="order holds -9999"):
        forward().fit(X, y, site, order=np.where(year > 2000, year, -9999))


def test_forward_folds_and_an_order_need_each_other():
    X, y, site, year = panel()
    with pytest.raises(InputError, match="needs each row's time"):
        forward(params={"lambda_pool": 0.1}).fit(X, y, site)
    with pytest.raises(InputError, match="needs each row's time"):
        compare(X, y, site, cv="forward")
    with pytest.raises(InputError, match="order is for cv='forward'"):
        TransferRegressor().fit(X, y, site, order=year)
    with pytest.raises(InputError, match="order is for cv='forward'"):
        compare(X, y, site, order=year)
    with pytest.raises(InputError, match="no column 'yaer' for order"):
        forward().fit(X.assign(year=year), y, site, order="yaer")


@pytest.mark.parametrize("criterion", ["cv", "alo"])
@pytest.mark.parametrize("years", [2, 10])
def test_a_fit_tunes_as_on_splits_made_by_hand(years, criterion):
    X, y, site, year = panel(years)
    tested = range(2000 + years // 2, 2000 + years)
    by_hand = [(np.flatnonzero(year < one), np.flatnonzero(year == one)) for one in tested]
    expected = TransferRegressor("pooled", cv=by_hand).fit(X, y, site)
    model = forward(criterion=criterion).fit(X, y, site, order=year)
    assert model.cv_results_["loss"] == pytest.approx(expected.cv_results_["loss"])


def test_holdout_takes_the_latest_period():
    X, y, site, year = panel()
    expected = TransferRegressor("pooled", cv=[(year < 2009, year == 2009)]).fit(X, y, site)
    model = forward(criterion="holdout").fit(X, y, site, order=year)
    assert model.cv_results_["loss"] == pytest.approx(expected.cv_results_["loss"])


def test_compare_is_forward_inside_and_out(tuning_folds):
    X, y, site, year = panel()
    found = compare(X, y, site, ["pooled"], cv="forward", order=year)
    rows, folds = found.predictions["row"], found.predictions["fold"]
    assert rows.tolist() == np.flatnonzero(year >= 2005).tolist()
    assert (folds == year[rows] - 2005).all()
    assert tuning_folds
    assert all(train.max() < valid.min() < 2009 for train, valid in tuning_folds)
    past = forward().fit(X[year < 2009], y[year < 2009], site[year < 2009], order=year[year < 2009])
    expected = past.predict(X[year == 2009], site[year == 2009])
    assert found.predictions["prediction"][folds == 4] == pytest.approx(expected)
    assert "errors on later rows: the last 50% were predicted from earlier ones" in found.verdict


def test_few_times():
    X, y, site, year = panel(3)
    assert "as one period" in compare(X, y, site, ["pooled"], cv="forward", order=year).verdict
    with pytest.raises(InputError, match=r"three different times .* have 2"):
        compare(X, y, site, cv="forward", order=year > 2000)
    with pytest.raises(InputError, match=r"two different times, but the rows have 1"):
        forward().fit(X, y, site, order=0 * year)
    with pytest.raises(InputError, match="order do not follow the tasks"):
        forward().fit(X, y, year, order=year)


def test_a_named_column_stays_a_feature_only_if_it_holds_numbers():
    X, y, site, year = panel()
    trend = forward().fit(X.assign(year=year), y + year, site, order="year")
    assert trend.coef_[0, -1] == pytest.approx(1, abs=0.05)
    quarters = X.assign(quarter=[f"{one}Q1" for one in year])
    model = forward().fit(quarters, y, site, order="quarter")
    assert model.coef_names_.tolist() == list("abcd")
    assert model.predict(quarters.assign(quarter="2031Q1"), site) == pytest.approx(model.predict(X, site))


@pytest.mark.parametrize("strategy", ["separate", pytest.param("auto", marks=pytest.mark.full)])
def test_tasks_that_end_early_or_start_late_get_their_effects(strategy):
    X, y, site, year = panel(per_year=60)
    site = np.where(site == 2, np.select([year < 2003, year == 2009], [2, 3]), site)
    model = forward(strategy).fit(X, y, site, order=year)
    assert model.coef_[:, :2] == pytest.approx(np.tile([2, -1], (4, 1)), abs=0.35)
    found = compare(X, y, site, [strategy], cv="forward", order=year)
    assert list(found.by_task[strategy]) == [0, 1, 3]
    assert f"{(site == 3).sum() / 300:.1%} were of a task with no earlier row" in found.verdict


@pytest.mark.parametrize(("years", "tested"), [((2008, 2009), 2009), ((2000, 2001), 2001)])
def test_the_periods_follow_a_target(tuning_folds, years, tested):
    X, y, site, year = panel()
    site = np.where((site == 2) & ~np.isin(year, years), 0, site)
    forward("offset", target=2).fit(X, y, site, order=year)
    assert {(train.max(), *np.unique(valid)) for train, valid in tuning_folds} == {(tested - 1, tested)}


def test_groups_recur_but_copies_do_not_leak():
    X, y, _, year = panel()
    again = np.flatnonzero(year == 2001)
    rows, time = np.r_[np.arange(300), again], np.r_[year, np.full(len(again), 2009)]
    seen = forward()._observe(X.to_numpy()[rows], y[rows], groups=rows % 20, order=time)
    train, valid = (seen.row[side] for side in split_forward(seen, None)[-1])
    assert set(time[valid]) == {2009}
    assert set(time[train]) == set(range(2000, 2009)) - {2001}


def test_folds_wait_for_the_first_event(tuning_folds):
    X, y, site, year = panel()
    TransferClassifier("pooled", cv="forward").fit(X, (y > 0) & (year >= 2007), site, order=year)
    assert {valid.min() for _, valid in tuning_folds} == {2008, 2009}
    with pytest.raises(InputError, match="one value or no event"):
        TransferClassifier(cv="forward").fit(X, (y > 0) & (year == 2009), site, order=year)


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", ["multinomial", "ordinal", "cox"])
def test_compare_when_a_class_or_all_events_come_late(family):
    X, y, site, year = panel()
    if family == "cox":
        outcome = np.c_[np.exp(-y), year >= 2006]
    else:
        outcome = (y > -1) + 1 * ((y > 1) & (year >= 2007))
    found = compare(X, outcome, site, ["auto"], family=family, cv="forward", order=year)
    assert np.isfinite(found.error["auto"])
    assert "Nothing predicts" not in found.verdict


@pytest.mark.parametrize("strategy", ["pooled", pytest.param("auto", marks=pytest.mark.full)])
def test_forward_folds_foresee_the_error_of_a_drifting_panel(strategy):
    X, y, site, year = panel(years=11, per_year=400, drift=0.3)
    past, new = year < 2010, year == 2010
    rows = X[past], y[past], site[past]
    model = forward(strategy).fit(*rows, order=year[past])
    true = np.mean((model.predict(X[new], site[new]) - y[new]) ** 2)
    assert compare(*rows, [strategy]).error[strategy] < true / 3

    # A fit to k years lags (k + 1)/2 steps behind the next in three effects, so its error rises with k.
    expected = 0.25 + 3 * (0.3 * (np.arange(5, 10) + 1) / 2) ** 2
    ahead = compare(*rows, [strategy], cv="forward", order=year[past])
    by_period = list(map(float, ahead.verdict.rpartition(" was ")[2].rstrip(".").split(",")))
    assert by_period == pytest.approx(expected, rel=0.25)
    assert ahead.error[strategy] == pytest.approx(expected.mean(), rel=0.1)
    assert by_period[-1] == pytest.approx(true, rel=0.3)


def test_the_standard_error_takes_periods_as_units_if_they_differ():
    X, y, site, year = panel()
    y = y + 3 * (year == 2008)
    found = compare(X, y, site, ["pooled"], cv="forward", order=year)
    rows = found.predictions["row"]
    by_year = pd.Series((found.predictions["prediction"] - y[rows]) ** 2).groupby(year[rows]).mean()
    assert found.standard_error["pooled"] == pytest.approx(by_year.sem())


@pytest.mark.parametrize(
    ("name", "suffix", "told"),
    [
        ("Year", "", True),
        ("seen", "-01-01", True),
        ("wave", "Q1", True),
        ("date_of_birth", "-01-01", False),
        ("years", "", False),
    ],
)
def test_shuffled_folds_say_what_they_answer_in_a_dated_table(name, suffix, told):
    X, y, site, year = panel()
    X[name] = [f"{one}{suffix}" for one in year] if suffix else year
    verdict = compare(X, y, site, ["pooled"], cv=2).verdict
    assert (f"and not on later ones. For those, give cv='forward' and order={name!r}" in verdict) == told


def test_a_saved_model_is_cross_validated_forward(tmp_path):
    X, y, site, year = panel(drift=0.3)
    X["date"] = pd.to_datetime(year.astype(str))
    forward().fit(X, y, site, order="date").save(tmp_path / "model.kin")
    model = pickle.loads(pickle.dumps(load(tmp_path / "model.kin")))
    expected = compare(X, y, site, ["pooled"], cv="forward", order=year).evaluation("pooled").table
    np.testing.assert_equal(evaluate(model, X, y, site).table, expected)
    np.testing.assert_equal(evaluate(model, X[list("abcd")], y, site, order=year).table, expected)
    with pytest.raises(InputError, match="needs each row's time"):
        evaluate(model, X[list("abcd")], y, site)
    new = panel(seed=1)[:3]
    assert "cross-validation" not in evaluate(model, *new).sentence
    assert model.recalibrate(*new).cv == "forward"


def test_effects_are_those_of_the_whole_table():
    X, y, site, year = panel()
    models = forward().fit(X, y, site, order=year), TransferRegressor("pooled").fit(X, y, site)
    np.testing.assert_equal(*(effects(model, X, y, site, cv=2).by_task for model in models))


def test_scikit_learn_routes_the_order(tuning_folds):
    X, y, _, year = panel()
    rows = np.argsort(year)
    with sklearn.config_context(enable_metadata_routing=True):
        model = forward().set_fit_request(order=True)
        cross_val_score(model, X.iloc[rows], y[rows], cv=TimeSeriesSplit(2), params={"order": year[rows]})
    assert max(valid.max() for _, valid in tuning_folds) == 2006


@pytest.mark.full
def test_a_study_notices_another_order(tmp_path):
    X, y, site, year = panel()
    model = forward("offset", tuner=Optuna(2, storage=str(tmp_path / "study.log")))
    model.fit(X, y, site, order=year).fit(X, y, site, order=year - 2000)
    with pytest.raises(InputError, match="the folds"):
        model.fit(X, y, site, order=-year)


@pytest.mark.full
def test_a_dask_frame_is_refused_by_fit_and_gathered_by_compare():
    X, y, _, year = panel()
    X = X.assign(year=year)
    frame = pytest.importorskip("dask.dataframe").from_pandas(X.assign(y=y), npartitions=2)
    with pytest.raises(InputError, match="needs the rows in memory"):
        forward().fit(frame, "y", order="year")
    with pytest.raises(InputError, match=r"Without the rows, .* not 'forward'"):
        forward().fit(frame, "y")
    settings = {"strategies": ["pooled"], "cv": "forward", "order": "year"}
    assert compare(frame, "y", **settings).error == pytest.approx(compare(X, y, **settings).error)


@pytest.mark.exhaustive
def test_the_commands(tmp_path):
    X, y, site, year = panel(drift=0.3)
    X.assign(y=y, site=site, date=[f"{one}-06-30" for one in year]).to_csv(tmp_path / "t.csv", index=False)
    table = "t.csv --y y --task site --strategy pooled --cv forward --order Date"
    expected = compare(X, y, site, ["pooled"], cv="forward", order=year)
    assert f"{expected.error['pooled']:#.4g}" in run(tmp_path, "compare", table).stdout
    assert run(tmp_path, "fit", table, "--drop date -o m.kin").returncode == 0
    assert load(tmp_path / "m.kin").coef_ == pytest.approx(forward().fit(X, y, site, order=year).coef_)
    assert f"{expected.error['pooled']:.3g}" in run(tmp_path, "evaluate m.kin t.csv").stdout
    assert run(tmp_path, "report m.kin --data t.csv -o r.html").returncode == 0
    assert "errors on later rows" in (tmp_path / "r.html").read_text()
    shuffled = run(tmp_path, "compare t.csv --y y --strategy pooled --drop date").stdout
    assert "order='date'" in shuffled
    assert run(tmp_path, "tune", table, "--trials 2 -o n.kin").returncode == 0
    assert "not summaries or a folder" in run(tmp_path, "fit . --y y --order date -o o.kin").stderr


@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "more"), [("seen", ""), ("date", "--drop date")])
def test_the_report_of_shuffled_folds_knows_of_dates_that_the_model_lacks(tmp_path, name, more):
    X, y, _, year = panel()
    X.assign(y=y, **{name: [f"{one}-06-30" for one in year]}).to_csv(tmp_path / "t.csv", index=False)
    assert run(tmp_path, "fit t.csv --y y --strategy pooled -o m.kin", more).returncode == 0
    assert f"order={name!r}" in run(tmp_path, "report m.kin --data t.csv -o r.html").stdout
    assert (tmp_path / "r.html").read_text().count("from the same period") == 1
