"""The effects of curves, pairs, groups and descriptors, and effects beside empty cells."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from kinlasso import TransferClassifier, TransferRegressor, effects, plots
from kinlasso.plugin import InputError, Line, Product, Term
from studies.effects import fixed_curves

pytestmark = pytest.mark.filterwarnings("ignore::kinlasso._errors.DataWarning")


def run(X, y, task=None, reference=None, **settings):
    return effects(TransferRegressor("pooled", cv=2, **settings), X, y, task, cv=2, reference=reference)


def by_feature(found):
    return pd.DataFrame(found.by_feature).set_index("feature")


def normal(rows, names, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, len(names))), columns=names), rng.normal(size=rows)


def assert_same_evidence(p, expected):
    assert stats.norm.isf(p / 2) == pytest.approx(stats.norm.isf(expected / 2), abs=0.2)


def test_a_curve_is_a_linear_spline_with_its_tests_and_its_band():
    X, noise = normal(1500, ["age", "dose"])
    X["dose"] += X.age**2
    y = 0.25 * abs(X.age) + 0.05 * X.age + noise
    found = run(X, y, terms={"age": "curve"})
    table = by_feature(found)
    curve = table.dropna(subset="knot")
    knots = curve.knot.to_numpy()

    def hinges(age):
        return np.column_stack([age, *(np.maximum(age - knot, 0) for knot in knots[1:-1])])

    expected = sm.OLS(y, np.c_[hinges(X.age), X.dose, np.ones(1500)]).fit()
    at_knots = expected.t_test(np.pad(np.delete(hinges(knots) - hinges(knots)[4], 4, 0), [(0, 0), (0, 2)]))
    assert (table.note["age"], curve.note.iloc[4]) == ("curve", "reference")
    assert_allclose(curve.estimate.dropna(), at_knots.effect, rtol=1e-6)
    assert_allclose(curve.standard_error.dropna(), at_knots.sd, rtol=0.15)
    assert table.estimate["dose"] == pytest.approx(expected.params.iloc[8])
    assert_same_evidence(table.p["age"], expected.f_test(np.eye(10)[:8]).pvalue)
    assert_same_evidence(table.p_bends["age"], expected.f_test(np.eye(10)[1:8]).pvalue)

    (axes,) = plots.bands(found).axes
    assert_allclose(axes.lines[0].get_xydata(), np.c_[knots, curve.estimate.fillna(0)])
    edges = {*axes.collections[0].get_paths()[0].vertices[:, 1]}
    assert edges == {0, *curve.low.dropna(), *curve.high.dropna()}
    assert len(plots.forest(found).axes[0].get_yticks()) == 3
    with pytest.raises(InputError, match="No column is shown to bend"):
        plots.bands(run(X, y))


def test_slopes_that_differ_are_no_bend_but_opposite_bends_are():
    (X, noise), side = normal(1200, ["a", "b", "c"]), np.repeat([-1, 1], 600)
    X["a"] += side  # Neither task reaches all knots.
    y = 3 * side * X.a + side * abs(X.b) + abs(X.c) + noise
    table = by_feature(run(X, y, side, terms=dict.fromkeys("abc", "curve"))).loc[["a", "b", "c"]]
    assert list(table.p_bends < 0.01) == [False, True, True]
    assert list(table.p_differs < 0.01) == [True, True, False]


def test_the_terms_that_a_fit_chose_pay_for_the_choice():
    (X, noise), task = normal(600, ["a", "b", "c"]), np.arange(600) % 2
    y = 0.8 * abs(X.a) + X.b + noise
    model = TransferRegressor("pooled", cv=2, terms="curves").fit(X, y, task)
    found = effects(model, X, y, task, cv=2)
    chosen, fixed = by_feature(found), by_feature(run(X, y, task, terms={"a": "curve"}))
    assert list(chosen.index) == list(fixed.index)
    assert_allclose(chosen.estimate, fixed.estimate)
    assert chosen.p_bends["a"] / fixed.p_bends["a"] == pytest.approx(10)
    assert chosen.p["a"] / max(fixed.p["a"], 10 * min(fixed.p["a"], fixed.p_bends["a"])) == pytest.approx(1)
    assert chosen.p_bends["b"] > 0.05
    assert "made lines, and such pairs dropped: b" in str(found)


def test_the_default_adjusts_for_its_curves_and_pairs():
    (X, noise), task = normal(600, ["age", "follower", "dose"]), np.arange(600) % 2
    X["follower"] += 2 * abs(X.age)
    X["sex"] = np.random.default_rng(1).choice(["f", "m"], 600)
    y = 2 * abs(X.age) + X.dose * np.where(X.sex == "m", 1, -1) + noise
    model = TransferRegressor(feature_groups=[0, 0, 1, 2, 2])
    found = effects(model, X, y, task, cv=2, reference={"sex": "m"})
    tests = by_feature(found).groupby("column").first()
    assert set(tests.index[tests.q < 0.01]) == {"age", "dose:sex"}
    assert list(found.by_group["q"] < 0.01) == [True, False, False]
    assert found.sentence.startswith("Of 4 columns and 1 pair")
    assert ["dose:sex", "pair", "<0.001"] in [line.split()[:3] for line in str(found).splitlines()]
    plots.bands(found).savefig(io.BytesIO(), format="svg")


def test_a_plain_product_leaves_nothing_for_a_pair_with_a_proxy():
    X, noise = normal(2000, ["dose", "proxy", "age"])
    X["proxy"] += 2 * X.dose
    found = run(X, 3 * X.dose * X.age + noise, terms={("dose", "age"): "pair", ("proxy", "age"): "pair"})
    tests = by_feature(found).groupby("column").first()
    assert tests.p["dose:age"] < 1e-9 < 0.05 < tests.p["proxy:age"]
    assert tests.estimate["dose"] == pytest.approx(3 * X.age.mean(), abs=0.1)


class Times(Term):
    takes = "numbers", "numbers"

    def learn(self, first, second):
        return [Product(Line(first.name), Line(second.name))]


def test_a_pair_and_a_group_are_tested_as_in_least_squares():
    X, noise = normal(2000, ["a", "b", "c", "d"])
    X["d"] = X.c + 0.05 * X.d  # Neither can be told from the other.
    y = 0.05 * X.a * X.b + 0.07 * X.c + noise
    found = run(X, y, terms={("a", "b"): Times()}, feature_groups={"both": ["c", "d"]})
    table, expected = by_feature(found), smf.ols("y ~ a * b + c + d", X.assign(y=y)).fit()
    assert_allclose(table.estimate, expected.params[table.index])
    assert_same_evidence(table.p["a:b"], expected.pvalues["a:b"])
    assert list(found.by_group["group"]) == ["both"]
    assert_same_evidence(found.by_group["p"][0], expected.f_test("c = 0, d = 0").pvalue)


def test_terms_are_kept_in_a_table_that_lacks_a_left_out_column():
    X, noise = normal(200, [2, 1])
    X[1], y = (X[1] > 0) * 5, abs(X[2]) + noise
    model = TransferRegressor("pooled", cv=2, terms={2: "curve", 1: "levels"})
    model.fit(pd.DataFrame({3: pd.Timestamp("2020-01-01"), 2: X[2], 1: X[1]}), y)
    table = by_feature(effects(model, X[[1, 2]][:150], y[:150], cv=2))
    assert (table.knot.count(), list(table.index[-2:])) == (9, ["1=0", "1=5"])


def schools(rows=40):
    rng, school = np.random.default_rng(0), np.repeat(np.arange(30), rows)
    size, sector = rng.normal(50, 10, 30)[school], rng.choice(["private", "public"], 30)[school]
    X = pd.DataFrame({"size": size, "sector": sector, "ses": size / 10 - 5 + rng.normal(size=len(school))})
    return X, 0.5 * X.ses + (sector == "public") + rng.normal(0, 0.5, 30)[school], school, rng


def test_descriptors_have_the_estimates_of_a_mixed_model():
    X, eta, school, rng = schools()
    y = eta + rng.normal(size=len(eta))
    found = run(X, y, school)
    table = by_feature(found).loc[["sector=public", "size"]]
    expected = smf.mixedlm("y ~ sector + size + ses", X.assign(y=y), groups=school).fit()
    assert_allclose((table.estimate - expected.params.values[1:3]) / table.standard_error, 0, atol=0.2)
    assert_allclose(table.standard_error, expected.bse.values[1:3], rtol=0.05)
    assert_allclose(table.high - table.estimate, stats.t.ppf(0.975, 27) * table.standard_error)
    assert list(table.tasks) == [30, 30]
    assert found.sentence.endswith("1 has an effect between tasks: sector.")
    two = np.isin(school, [0, 1])
    assert by_feature(run(X[two], y[two], school[two])).note["size"] == "constant"


def test_a_descriptors_odds_are_those_of_the_event_even_if_a_task_has_none():
    X, eta, school, rng = schools()
    y = (eta + rng.logistic(size=len(eta)) > 2.5) & (school > 0)
    expected = smf.logit("y ~ sector + size + ses", X.assign(y=y * 1)).fit(disp=False).params.values[1]
    for event, sign in (True, 1), (False, -1):
        found = effects(TransferClassifier("pooled", cv=2, event_value=event), X, y, school, cv=2)
        assert by_feature(found).estimate["sector=public"] == pytest.approx(sign * expected, abs=0.2)


def test_a_pair_with_a_descriptor_is_a_regression_of_the_tasks_slopes():
    X, eta, school, rng = schools(100)
    y = eta + X.ses * (0.05 * X["size"] + rng.normal(0, 0.5, 30)[school]) + rng.normal(size=len(eta))
    found = run(X, y, school, terms={("size", "ses"): "pair"})
    slopes = found.by_task["estimate"][found.by_task["feature"] == "ses"]
    expected = smf.ols("slope ~ sector + size", X[::100].assign(slope=slopes)).fit()
    row = by_feature(found).loc["ses:size"]
    assert_allclose([row.estimate, row.standard_error], [expected.params["size"], expected.bse["size"]], 0.03)


@pytest.mark.parametrize("whole_site", [False, True])
def test_empty_cells_of_a_confounder_leave_the_effects_unbiased(whole_site):
    (X, noise), site = normal(4000, ["cause", "null"]), np.arange(4000) // 1000
    X["null"] = 0.7 * X.cause + 0.7 * X.null
    X["cause"] += 3 * (site == 0)
    y = X.cause + noise
    complete = by_feature(run(X[site > 0], y[site > 0], site[site > 0]))
    found = run(X.assign(cause=X.cause.mask(site == 0 if whole_site else X.index % 4 == 0)), y, site)
    table, own = by_feature(found), pd.DataFrame(found.by_task).query("feature == 'null'")
    assert_allclose(table.estimate, [1, 0], atol=0.06)
    assert_allclose(own.estimate, 0, atol=0.12)
    # Filled rows say nothing of how the two columns share the effect, so they must not narrow its interval.
    assert_allclose(table.standard_error, complete.standard_error, rtol=0.12)
    assert table.p_differs["null"] > 0.01


@pytest.mark.parametrize("where", ["at random", "at high doses", "in one site"])
def test_a_column_that_follows_a_bend_does_not_take_its_effect_in_empty_rows(where):
    (X, noise), site = normal(1500, ["age", "dose", "other"]), np.arange(1500) % 3
    X["dose"] += X.age**2
    y = 2 * abs(X.age) + X.other + noise
    empty = {"at random": X.index % 7 == 0, "at high doses": X.dose > 2.5, "in one site": site == 0}[where]
    found = run(X.assign(age=X.age.mask(empty)), y, site, terms={"age": "curve"})
    table = by_feature(found)
    assert table.p["dose"] > 0.05
    assert_allclose(table.estimate[["dose", "other"]], [0, 1], atol=0.07)
    assert list(table.tasks[["dose", "other"]]) == [2 if where == "in one site" else 3, 3]
    assert ("'age' is empty are left out" in " ".join(str(found).split())) == (where != "in one site")


def test_filled_cells_do_not_bias_a_rate_ratio():
    X, _ = normal(50000, ["cause", "null"])
    X["null"] = 0.7 * X.cause + 0.7 * X.null
    y = np.random.default_rng(1).poisson(np.exp(X.cause))
    found = run(X.assign(cause=X.cause.mask(X.index % 4 == 0)), y, family="poisson")
    assert_allclose(found.by_feature["estimate"], [1, 0], atol=0.02)


def test_a_long_tail_keeps_its_slope():
    X, noise = normal(600, ["dose", "other"])
    X["dose"] = np.exp(1.5 * X.dose)
    found = effects(TransferRegressor(), X, 0.1 * X.dose.clip(upper=25) + noise, np.arange(600) % 2, cv=2)
    assert not any("(log" in name for name in found.by_feature["feature"])
    assert found.by_feature["q"][0] < 0.001


def test_overdispersed_counts_make_no_false_bends():
    rng, task, bends = np.random.default_rng(0), np.arange(600) % 4, []
    for _ in range(20):
        X = rng.normal(size=(600, 2))
        y = rng.negative_binomial(1, 1 / (1 + np.exp(1 + 0.8 * X[:, 0])))
        bends.append(by_feature(run(X, y, task, family="poisson", terms={0: "curve"})).p_bends["x0"])
    assert np.sum(np.less(bends, 0.05)) <= 3


@pytest.mark.exhaustive
def test_straight_columns_of_small_cox_tasks_bend_no_more_often_than_the_level():
    draws = [fixed_curves("cox", np.random.default_rng([seed, 77]))["false bend"][0] for seed in range(200)]
    assert np.mean(draws) <= 0.075
