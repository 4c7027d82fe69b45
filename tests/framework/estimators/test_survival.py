"""Survival as it is recorded: late entry, ties, and the columns of y."""

import datetime
import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from kinlasso import TransferRegressor, compare, regularization_path
from kinlasso._errors import DataWarning
from kinlasso._input.observations import observe
from kinlasso._input.splits import split
from kinlasso._interfaces.families import as_family
from kinlasso.plugin import InputError, declare, registered
from samples import folds_by, related
from tiers import tier

pytestmark = pytest.mark.filterwarnings("error")

i = np.arange(60)
X, SITE, WEIGHT = np.c_[np.sin(i * 1.7), i * 7 % 5 - 2], i % 2, 1 + i // 2 % 3
START, EVENT = i * 3 % 4, (i % 5 != 3) & (i % 7 != 0)
STOP = START + 1 + np.floor(i * 11 % 7 * np.exp(-X[:, 0] / 2) / 1.5)
Y = np.c_[START, STOP, EVENT]

# R's survival on the repeated rows: coxph(Surv([start,] stop, event) ~ a + b + strata(site), ties = ...), its
# survfit for a = 0.5 and b = 1 at the times 2, 4 and 6 in each site, and its concordance.
R = {
    ("cox", 2): ([0.8006585, 0.1792116], [0.758369, 0.350829, 0.074498, 1, 0.581216, 0.193648], 0.6892292),
    ("cox", 3): ([0.8270697, 0.1537065], [0.558433, 0.260158, 0.055347, 1, 0.386053, 0.130423], 0.7310867),
    ("cox-efron", 2): ([0.9308853, 0.2230949], [0.739287, 0.2689, 0.023556, 1, 0.530208, 0.107895], 0.687747),
    ("cox-efron", 3): (
        [0.9722347, 0.1987448],
        [0.50934, 0.186483, 0.015918, 1, 0.277404, 0.055833],
        0.7400275,
    ),
}


def unpenalised(family="cox"):
    return TransferRegressor("pooled", family=family, params={"lambda_pool": 1e-10}, tol=1e-10)


@pytest.mark.parametrize(("family", "columns"), R)
def test_coefficients_curves_and_concordance_are_those_of_r(family, columns):
    y, (coef, curves, concordance) = Y[:, -columns:], R[family, columns]
    model = unpenalised(family).fit(X, y, SITE, WEIGHT)
    assert_allclose(model.coef_, [coef] * 2, atol=1e-6)
    assert_allclose(model.predict_survival([[0.5, 1]] * 2, [2, 4, 6], [0, 1]).ravel(), curves, atol=2e-6)
    assert model.score(X, y, WEIGHT, SITE) == pytest.approx(concordance, abs=1e-6)


@pytest.mark.parametrize("family", ["cox", "cox-efron"])
def test_a_path_takes_late_entry(family):
    rows = np.repeat(i, WEIGHT)
    apart = Y + np.outer(100 * SITE, [1, 1, 0])  # Times that never meet make strata.
    path = regularization_path(X[rows], apart[rows], [1e-10], family=family, tol=1e-10)
    assert_allclose(path.coef[0], R[family, 3][0], atol=1e-6)


def divided(y):
    """Two rows for each person, the second of which enters when the first is censored."""
    return np.r_[np.c_[0 * y[:, 0], y[:, 0] / 2, 0 * y[:, 0]], np.c_[y[:, 0] / 2, y]]


QUICK, RARE = (
    ("separate", "offset", "hierarchical"),
    ("mt-sgl", "mtrl", "mtfl", "transfer-lasso", "data-shared"),
)


@pytest.mark.parametrize(
    "strategy",
    [
        pytest.param(name, marks=tier(name, QUICK, RARE))
        for name in registered("strategy")
        if name != "unilasso"
    ],
)
def test_a_persons_time_can_be_divided_into_rows(strategy):
    X, y, task = related("cox")
    person = np.tile(np.arange(len(y)), 2)
    model = TransferRegressor(strategy, family="cox-efron", cv=folds_by(person[: len(y)]))
    whole = model.fit(X, y, task).coef_
    model.set_params(cv=folds_by(person)).fit(X[person], divided(y), task[person], groups=person)
    assert_allclose(model.coef_, whole, atol=3e-3)


def test_compare_judges_divided_rows_as_whole_ones():
    X, y, task = related("cox")
    person, settings = np.tile(np.arange(len(y)), 2), {"family": "cox-efron", "params": {"lambda_pool": 1e-9}}
    found = []
    for rows, outcome in (person[: len(y)], y), (person, divided(y)):
        cv = folds_by(rows, 2)
        found.append(compare(X[rows], outcome, task[rows], ["pooled"], cv=cv, groups=rows, **settings))
    assert found[0].scores["pooled"] == pytest.approx(found[1].scores["pooled"])
    assert found[0].error["pooled"] == pytest.approx(2 * found[1].error["pooled"], rel=1e-4)


def test_folds_keep_a_person_whole_and_share_out_the_events():
    person = np.tile(i, 2)
    seen = observe(X[person], divided(np.c_[STOP, i < 10]), family=as_family("cox"), groups=person)
    for train, valid in split(seen, 5, 0):
        assert not set(person[seen.row[train]]) & set(person[seen.row[valid]])
        assert seen.y[valid, 1].sum() == 2


def test_separation_is_judged_by_the_rows_at_risk():
    # Every event leads the rows then at risk, but not those that enter later.
    y, x = np.c_[i // 2, i // 2 + 1, i % 2], i[:, None] * 0.5
    model = TransferRegressor("separate", family="cox", forced=[0], params={"lambda_task": 1}, tol=1e-2)
    model.fit(x, y[:, 1:])
    with pytest.warns(DataWarning, match="order the events perfectly"):
        model.fit(x, y)


def test_a_loss_that_ignores_start_times_is_refused():
    @declare(outcome="survival")
    class Mine(NamedTuple):
        pass

    for fit in TransferRegressor(family=Mine()).fit, lambda X, y: regularization_path(X, y, family=Mine()):
        with pytest.raises(InputError, match="Mine does not declare the trait late_entry"):
            fit(X, Y)


@pytest.mark.parametrize(
    "names", [("start", "stop", "event"), ("entryAge", "age", "dead"), ("t0", "OS.time", "OS_STATUS")]
)
@pytest.mark.parametrize("start", [START, START > 1])
def test_named_columns_may_come_in_any_order(names, start):
    frame = pl.DataFrame(dict(zip(names, [1 * start, STOP, 1 * EVENT], strict=True)))
    for used in names, names[1:]:
        expected = observe(X, frame[used].to_numpy(), family=as_family("cox")).y
        for order in itertools.permutations(used):
            assert_allclose(observe(X, frame[order], family=as_family("cox")).y, expected)


def test_names_do_not_overrule_the_values():
    frame = pl.DataFrame({"death": STOP, "within_5_years": EVENT})
    assert_allclose(
        observe(X, frame, family=as_family("cox")).y, observe(X, Y[:, 1:], family=as_family("cox")).y
    )


DAY = datetime.date(2020, 1, 1)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y[:, [1, 0, 2]], "must start before it stops, but row 0"),
        (np.c_[np.where(i == 7, STOP, START), STOP, EVENT], "must start before it stops, but row 7"),
        (Y - [1, 0, 0], "cannot be negative"),
        (Y[:, [2, 1]], "in the order time, event"),
        (np.c_[Y, EVENT], "start, stop and event. It has 4"),
        (np.c_[STOP, 1 + EVENT], "holds 1, 2.*event_value=2"),
        ({"status": 1 + EVENT, "stop": STOP, "start": 0 * START}, "'status'.*event_value=2"),
        ({"time": STOP, "status": np.where(EVENT, "1:DECEASED", "0:LIVING")}, "event_value='1:DECEASED'"),
        ({"vital_status": np.where(EVENT, "Dead", "Living"), "days": STOP}, "event_value='Dead'"),
        ({"time": pd.date_range(DAY, periods=60, unit="ns"), "event": EVENT}, "holds dates"),
        ({"time": [DAY] * 59 + [None], "event": EVENT}, "holds dates"),
    ],
)
def test_a_wrong_y_is_refused_with_the_way_out(y, message):
    with pytest.raises(InputError, match=message):
        unpenalised().fit(X, pd.DataFrame(y) if isinstance(y, dict) else y)


@pytest.mark.parametrize("name", ["censored", "CNSR", "is_alive"])
def test_a_column_whose_name_suggests_the_opposite_is_refused(name):
    with pytest.raises(InputError, match="event_value=0 or event_value=1"):
        observe(X, pl.DataFrame({"time": STOP, name: EVENT}), family=as_family("cox"))


@pytest.mark.parametrize("names", [("time", "event"), ("OS_MONTHS", "os_status"), ("futime", "fustat")])
def test_survival_columns_without_the_family_are_refused(names):
    with pytest.raises(InputError, match='family="cox"'):
        TransferRegressor("pooled").fit(X, pd.DataFrame(dict(zip(names, [STOP, 1 + EVENT], strict=True))))
    observe(X, pd.DataFrame(dict(zip(names, [STOP, X[:, 0]], strict=True))), family=as_family("gaussian"))


@pytest.mark.parametrize("unit", ["ns", "s"])
def test_durations_are_days(unit):
    start, stop, times = (pd.to_timedelta(days, "D").as_unit(unit) for days in (START, STOP, [2, 4, 6]))
    model = unpenalised().fit(X, pd.DataFrame({"start": start, "stop": stop, "event": EVENT}), SITE, WEIGHT)
    for asked in times, times.tolist(), [2, 4, 6]:
        assert_allclose(model.predict_survival([[0.5, 1]], asked, 0)[0], R["cox", 3][1][:3], atol=2e-6)


def test_the_coefficients_reproduce_predict_however_x_is_stored():
    far = np.c_[1e4 + X[:, 0], X[:, 1]]
    for stored in far, sparse.csr_array(far):
        model = unpenalised().set_params(unknown_task="pooled").fit(stored, Y, SITE, WEIGHT, offset=0 * i)
        assert not model.intercept_.any()
        assert model.pooled_intercept_ == 0
        assert_allclose(model.predict(stored, SITE, i), far @ model.coef_[0] + i)
        with pytest.warns(DataWarning, match="gets the pooled model"):
            curves = model.predict_survival([[1e4 + 0.5, 1]] * 3, [2, 4, 6], [0, 1, 9], np.zeros(3))
        assert_allclose(curves[:2].ravel(), R["cox", 3][1], atol=2e-6)
        assert ((curves[0] <= curves[2]) & (curves[2] <= curves[1])).all()
