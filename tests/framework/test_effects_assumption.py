"""The test of proportional hazards, against R's survival 3.5-3."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kinlasso import TransferRegressor, effects, plots
from kinlasso._analysis.effects.result import ByTask

pytestmark = pytest.mark.filterwarnings("ignore::kinlasso._errors.DataWarning")


def trial():
    """The effect of the dose fades in both sites, and that of age differs between them. Times tie."""
    rng, site = np.random.RandomState(0), np.repeat(["a", "b"], 200)
    d = pd.DataFrame({"age": rng.normal(60, 10, 400).round(), "dose": rng.normal(size=400).round(2)})
    d["arm"], d["site"], d["count"] = rng.choice(["x", "y", "z"], 400), site, rng.randint(1, 4, 400)
    rate = np.exp((d.age - 60) * np.where(site == "a", 0.05, -0.02) + 0.4 * (d.arm == "z"))
    early, late = rng.exponential(np.exp(-0.6 * d.dose) / rate), 0.4 + rng.exponential(1 / rate)
    event, censoring = np.where(early < 0.4, early, late), rng.exponential(np.where(site == "a", 4, 2))
    d["stop"], d["event"] = np.ceil(20 * np.minimum(event, censoring)), 1 * (event <= censoring)
    d["start"] = np.floor(d.stop * rng.uniform(-1, 1, 400)).clip(0)
    return d.assign(family=np.arange(400) % 130)


def run(d, family="cox", y=("stop", "event"), **arguments):
    model = TransferRegressor("pooled", family=family, cv=2, as_is=True)
    return effects(model, d[["age", "dose", "arm"]], d[[*y]], cv=2, **arguments)


@pytest.mark.parametrize(
    ("family", "y", "counted", "expected"),
    [
        ("cox", ("stop", "event"), False, [0.492141, 0.00204404, 0.349476]),
        ("cox-efron", ("stop", "event"), False, [0.456019, 0.00129008, 0.332917]),
        ("cox-efron", ("start", "stop", "event"), False, [0.966052, 0.0325318, 0.149314]),
        ("cox-efron", ("stop", "event"), True, [0.951768, 3.94437e-06, 0.133487]),
    ],
)
def test_one_task_agrees_with_cox_zph(family, y, counted, expected):
    # cox.zph(coxph(Surv(...) ~ age + dose + arm, d, ties = ...)), with counts on d[rep(1:400, d$count), ]
    d = trial()
    weights = {"sample_weight": d["count"], "weight_kind": "counts"} if counted else {}
    found = run(d, family, y, **weights)
    for table in found.by_feature, found.by_task:
        assert_allclose(table["p_assumption"], np.repeat(expected, [1, 1, 3]), rtol=1e-5)


def test_tasks_agree_with_cox_zph_of_strata_that_have_their_own_coefficients():
    # S <- model.matrix(~ 0 + site, d); A <- S * d$age; D <- S * d$dose
    # R <- cbind(S * (d$arm == "y"), S * (d$arm == "z"))
    # cox.zph(coxph(Surv(stop, event) ~ strata(site) + A + D + R, d, ties = "breslow"), terms = ...)
    found = run(d := trial(), task=d.site)
    by_task = found.by_task["p_assumption"].reshape(2, -1)[:, :2]
    assert_allclose(by_task, [[0.384999, 0.0359717], [0.781431, 0.211267]], rtol=1e-5)
    # The dose's drift is shared. Its p is that of coxph's score test of adding dose * g, after survSplit.
    assert_allclose(found.by_feature["p_assumption"][1:3], [2 * 0.01751234, 2 * 0.298014], rtol=1e-5)
    assert "p, proportional hazards" in str(ByTask(found))


@pytest.mark.parametrize(
    ("argument", "column", "expected"),
    [("sample_weight", "count", [0.974587, 0.004368537]), ("groups", "family", [0.4983096, 0.001691599])],
)
def test_sampling_weights_and_groups_give_the_robust_score_test(argument, column, expected):
    # After survSplit, f is coxph with x * g added, at the first fit's coefficients and with iter.max = 0.
    # e <- resid(f, "dfbeta", collapse = unit, weighted = TRUE)[, 5]; the statistic is sum(e)^2 / sum(e^2).
    d = trial()
    assert_allclose(run(d, **{argument: d[column] / 7}).by_feature["p_assumption"][:2], expected, rtol=1e-5)


def test_a_column_that_fails_is_named_and_marked():
    found = run(trial())
    assert found.by_feature["q_assumption"][1] == pytest.approx(3 * 0.00204404, rel=1e-5)
    assert found.sentence.endswith(
        "The assumption of proportional hazards fails for dose. Its hazard ratio changes over time, and the"
        " table gives only an average."
    )
    labels = [label.get_text() for label in plots.forest(found).axes[0].get_yticklabels()]
    assert {"dose (changes over time)", "age, per 10"} < set(labels)


def test_events_at_one_time_allow_no_test():
    found = run(trial().assign(stop=1.0))
    assert np.isnan(found.by_feature["p_assumption"]).all()
    assert "cannot test the assumption" in found.sentence


def test_an_early_event_with_nobody_else_at_risk_changes_nothing():
    d = trial().assign(start=0.5)
    first = d[:1].assign(start=0, stop=0.2, event=1)
    p = [
        run(rows, y=("start", "stop", "event")).by_feature["p_assumption"]
        for rows in (d, pd.concat([d, first]))
    ]
    assert_allclose(*p, rtol=1e-5)


def test_wide_tasks_hold_the_level_and_find_an_effect_that_reverses():
    rng, task = np.random.default_rng(0), np.repeat(np.arange(4), 80)
    X = rng.normal(size=(320, 200))
    early, late = rng.exponential(np.exp(-0.7 * X[:, 0])), 0.5 + rng.exponential(np.exp(0.7 * X[:, 0]))
    y = np.c_[np.where(early < 0.5, early, late), np.ones(320)]
    found = effects(TransferRegressor("pooled", family="cox", cv=2), X, y, task, cv=2)
    assert set(found.by_task["method"]) == {"debiased"}
    assert list(np.flatnonzero(found.by_feature["q_assumption"] < 0.05)) == [0]
    assert "\nx0 " in str(found)  # It is listed although its mean effect is among the weakest.
    assert 0.02 < np.mean(found.by_task["p_assumption"].reshape(4, -1)[:, 1:] < 0.05) < 0.07
