import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.multitest import multipletests
from typer.testing import CliRunner

from kinlasso import TransferClassifier, TransferRegressor, effects, plots
from kinlasso._cli import app
from kinlasso._errors import InputError
from kinlasso._interfaces.registry import registry

pytestmark = pytest.mark.filterwarnings("ignore::kinlasso._errors.DataWarning")

GLM = {"gaussian": sm.families.Gaussian, "logistic": sm.families.Binomial, "poisson": sm.families.Poisson}
FAMILIES = [*GLM, "cox"]


def estimator(family="gaussian", strategy="pooled", **settings):
    if family == "logistic":
        return TransferClassifier(strategy, cv=2, **settings)
    return TransferRegressor(strategy, family=family, cv=2, **settings)


def run(X, y, task=None, family="gaussian", **arguments):
    return effects(estimator(family), X, y, task, cv=2, **arguments)


def outcome(family, eta, rng):
    if family.startswith("cox"):  # Rounding makes ties.
        event, censoring = rng.exponential(np.exp(-eta)), rng.exponential(2, len(eta))
        return np.c_[np.minimum(event, censoring).round(1) + 0.1, event <= censoring]
    if family == "logistic":
        return (rng.random(len(eta)) < expit(eta)).astype(int)
    return rng.poisson(np.exp(eta)) if family == "poisson" else eta + rng.normal(size=len(eta))


def two_tasks(family, rows=2000):
    """The first effect is shared, the second differs, and the third is 0. The units are far apart."""
    rng = np.random.default_rng(0)
    X, task = rng.normal(size=(2 * rows, 3)) + rng.normal(0, 0.5, (2 * rows, 1)), np.repeat([0, 1], rows)
    coef = np.array([[0.4, 0.3, 0], [0.4, -0.3, 0]])
    return X * [1, 100, 0.01] + 3, outcome(family, (X * coef[task]).sum(axis=1) + 0.3 * task, rng), task


def oracle(family, X, y, weights=None, offset=None, **covariance):
    """Return statsmodels' coefficients and their covariance, without the intercept."""
    if family.startswith("cox"):
        ties = "efron" if family == "cox-efron" else "breslow"
        fit = sm.PHReg(y[:, 0], X, y[:, 1], ties=ties, offset=offset).fit()
        return fit.params, fit.cov_params()
    fit = sm.GLM(y, sm.add_constant(X), GLM[family](), var_weights=weights, offset=offset).fit(**covariance)
    return fit.params[1:], fit.cov_params()[1:, 1:]


def assert_agrees(table, rows, coef, covariance, rtol=0.08):
    error = np.sqrt(np.diag(covariance))
    assert_allclose(table["estimate"][rows] / error, coef / error, atol=1e-3)
    assert_allclose(table["standard_error"][rows], error, rtol=rtol)
    assert_allclose(table["high"][rows] - table["low"][rows], 2 * 1.96 * error, rtol=rtol + 0.02)


def clinic(family="gaussian"):
    """Age and the stage act everywhere, the dose in the south alone, and the west has no carrier."""
    rng, site = np.random.default_rng(1), np.repeat(["north", "south", "west"], 400)
    X = pd.DataFrame(rng.normal(size=(1200, 3)), columns=["age", "dose", "noise"])
    X["stage"], X["carrier"] = (
        rng.choice(["I", "II", "III"], 1200),
        rng.integers(0, 2, 1200) * (site != "west"),
    )
    eta = 0.6 * X.age + X.dose * (site == "south") + X.stage.map({"I": 0, "II": 0.5, "III": 1})
    return X, outcome(family, eta.to_numpy() - 0.5, rng), site


def frames(found):
    by_task, by_feature = pd.DataFrame(found.by_task), pd.DataFrame(found.by_feature)
    return by_task.set_index(["task", "feature"]), by_feature.set_index("feature")


@pytest.fixture(scope="module")
def odds():
    X, y, site = clinic("logistic")
    return run(X, np.where(y, "yes", "no"), site, "logistic", fdr=0.01)


@pytest.mark.parametrize("family", [*FAMILIES, "cox-efron"])
def test_many_rows_give_what_statsmodels_does(family):
    X, y, task = two_tasks(family)
    offset = np.random.default_rng(2).normal(0, 0.1, len(y))
    found = run(X, y, task, family, offset=offset)
    for t in (0, 1):
        own = task == t
        expected = oracle(family, X[own], y[own], offset=offset[own])
        # Rounded times break the model, so that the sandwich departs from statsmodels' inverse information.
        assert_agrees(
            found.by_task, found.by_task["task"] == t, *expected, 0.13 if "efron" in family else 0.08
        )
    assert list(found.by_feature["q_differs"] < 0.001) == [False, True, False]
    ratios = {"logistic": "odds ratio", "poisson": "rate ratio", "gaussian": None}
    assert found.ratio == ratios.get(family, "hazard ratio")


def test_proportions_weigh_by_their_trials():
    rng = np.random.default_rng(0)
    X, trials = rng.normal(size=(1500, 2)), rng.integers(1, 20, 1500)
    y = rng.binomial(trials, expit(0.3 * X[:, 0])) / trials
    found = run(X, y, family="binomial", sample_weight=trials)
    assert_agrees(found.by_task, ..., *oracle("logistic", X, y, trials))


def test_the_tests_across_tasks_are_those_of_a_meta_analysis():
    by_task, by_feature = frames(run(*clinic()))
    for feature in ("age", "dose", "noise"):
        own, row = by_task.xs(feature, level="feature"), by_feature.loc[feature]
        meta = combine_effects(own.estimate.to_numpy(), own.standard_error.to_numpy() ** 2, method_re="dl")
        assert row.p_differs == pytest.approx(stats.chi2.sf(meta.q, 2), abs=0.01)
        assert row.tau**2 == pytest.approx(max(meta.tau2, 0))
        assert row.estimate == pytest.approx(own.estimate.mean(), abs=0.01)
    dose = by_task.xs("dose", level="feature")
    meta = combine_effects(dose.estimate.to_numpy(), dose.standard_error.to_numpy() ** 2, method_re="dl")
    population = by_feature.loc["dose", ["population_low", "population_high"]].astype(float)
    assert_allclose(population, meta.conf_int(use_t=True)[3])
    columns = by_feature.drop_duplicates("column")
    assert_allclose(columns.q, multipletests(columns.p, method="fdr_bh")[1])
    assert_allclose(columns.q_differs, multipletests(columns.p_differs, method="fdr_bh")[1])
    assert by_feature.stability["age"] == 1


@pytest.mark.parametrize("sizes", [[300] * 3, [400, *[20] * 30]])
def test_a_population_is_never_known_better_than_its_tasks(sizes):
    rng, task = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(task), 12))
    table = run(X, rng.normal(size=len(task)) * (1 + 2 * (task == 0)), task).by_feature
    assert (table["population_high"] - table["population_low"] >= table["high"] - table["low"] - 1e-12).all()


@pytest.mark.parametrize("family", GLM)
def test_groups_give_the_cluster_robust_errors(family):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(500), 6)
    X = rng.normal(size=(500, 2))[groups]
    y = outcome(family, 0.2 * X[:, 0] + rng.uniform(-2, 2, 500)[groups], rng)
    grouped, plain = run(X, y, None, family, groups=groups).by_task, run(X, y, None, family).by_task
    assert_agrees(grouped, ..., *oracle(family, X, y, cov_type="cluster", cov_kwds={"groups": groups}))
    assert (grouped["standard_error"] > 1.3 * plain["standard_error"]).all()


def test_unequal_noise_gives_the_robust_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    y = X[:, 0] * rng.normal(size=4000)
    assert_agrees(run(X, y).by_task, ..., *oracle("gaussian", X, y, cov_type="HC1"))


@pytest.mark.parametrize("family", FAMILIES)
def test_counts_are_repeated_rows(family):
    X, y, task = two_tasks(family, 300)
    weight = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = run(X, y, task, family, sample_weight=weight, weight_kind="counts")
    rows = (np.repeat(values, weight, axis=0) for values in (X, y, task))
    repeated = effects(estimator(family, as_is=True), *rows, cv=2)
    for name in ("estimate", "low", "high"):
        assert_allclose(weighted.by_task[name], repeated.by_task[name], rtol=1e-5)
    assert "Each weight counts as that many rows" in str(weighted)
    assert "weights" not in str(repeated)


@pytest.mark.parametrize("scale", [0.001, 1000])
@pytest.mark.parametrize("family", GLM)
def test_weights_are_sampling_weights_of_any_scale(family, scale):
    X, y, _ = (values[:2000] for values in two_tasks(family))
    weight = np.random.default_rng(0).integers(2, 30, len(y))
    found = run(X, y, None, family, sample_weight=scale * weight)
    assert_agrees(found.by_task, ..., *oracle(family, X, y, weight, cov_type="HC0"))


def test_a_text_column_is_set_against_its_first_level_and_tested_whole():
    rng = np.random.default_rng(3)
    X = pd.DataFrame({"arm": rng.choice(["c", "a", "b"], 3000), "age": rng.normal(size=3000)})
    y, task = 0.08 * (X.arm == "b").to_numpy() + rng.normal(size=3000), np.repeat([0, 1], 1500)
    coded = pd.get_dummies(X, drop_first=True, dtype=float)[["arm_b", "arm_c", "age"]].to_numpy()
    (b, V), (c, W) = (oracle("gaussian", coded[task == t], y[task == t]) for t in (0, 1))

    def wald(coef, covariance):
        return pytest.approx(
            stats.chi2.sf(coef[:2] @ np.linalg.solve(covariance[:2, :2], coef[:2]), 2), rel=0.2
        )

    one, both = run(X[:1500], y[:1500]).by_feature, run(X, y, task).by_feature
    assert list(one["feature"]) == ["arm=a", "arm=b", "arm=c", "age"]
    assert (one["note"][0], np.isnan(one["estimate"][0])) == ("reference", True)
    assert_agrees(one, slice(1, None), b, V)
    assert list(one["p"][:3]) == [wald(b, V)] * 3
    assert list(both["p_differs"][:3]) == [wald(b - c, V + W)] * 3


def test_what_a_task_cannot_show_is_marked_and_has_no_estimate():
    X, y, site = clinic()
    X.loc[site == "north", "noise"] = np.nan
    X.loc[site == "south", "stage"] = X.stage.replace("I", "II")
    X["twin"] = np.where(site == "north", 2 * X.age, np.random.default_rng(0).normal(size=len(y)))
    site[:2] = "tiny"
    by_task, by_feature = frames(run(X, y, site))
    assert by_task.note["west", "carrier"] == "constant"
    assert by_task.note["north", "noise"] == "unmeasured"
    assert by_task.note["south", "stage=III"] == "no reference"
    assert by_task.note["north", "age"] == by_task.note["north", "twin"] == "collinear"
    assert by_task.note["tiny", "dose"] == "too few rows"
    for name in ("estimate", "low", "high", "p", "standard_error"):
        assert (by_task[name].isna() == (by_task.note != "")).all()
    assert list(by_feature.tasks[["dose", "carrier", "noise", "age"]]) == [3, 2, 2, 2]


def separated(family, sites, level="III"):
    """In some sites, every row of a level has the event or, for counts and times, none has."""
    X, y, site = clinic(family)
    rows = ((X.stage == level) & np.isin(site, sites)).to_numpy()
    y[(rows, 1) if family == "cox" else rows] = family == "logistic"
    return X.drop(columns="carrier"), y, site, rows


@pytest.mark.parametrize("family", ["logistic", "poisson", "cox"])
def test_a_level_that_separates_is_marked_and_spoils_nothing(family):
    X, y, site, settled = separated(family, ["north"])
    found = run(X, y, site, family)
    by_task, by_feature = frames(found)
    assert list(by_task.index[by_task.note == "separates"]) == [("north", "stage=III")]
    assert by_task.loc[("north", "stage=III"), ["estimate", "low", "high", "p"]].isna().all()
    assert by_feature.note["stage=III"] == "separates in 1 task"
    assert by_feature.q_differs["stage=III"] < 0.05
    assert "(separates in 1 task)" in str(found)
    # As the level's coefficient grows, its rows cease to count.
    rest = (site == "north") & ~settled
    coef, covariance = oracle(family, np.c_[X.iloc[:, :3], X.stage == "II"][rest], y[rest])
    others = by_task.loc["north"].loc[["age", "dose", "noise", "stage=II"]]
    assert_allclose(others.estimate, coef, atol=0.01)
    assert_allclose(others.standard_error, np.diag(covariance) ** 0.5, rtol=0.15)


@pytest.mark.parametrize(("level", "marked"), [("III", ["stage=III"]), ("I", ["stage=II", "stage=III"])])
def test_a_level_that_separates_everywhere_has_no_mean_but_is_found(level, marked):
    X, y, site, _ = separated("logistic", ["north", "south", "west"], level)
    found = run(X, y, site, "logistic")
    by_feature = frames(found)[1]
    assert list(by_feature.index[by_feature.note == "separates"]) == marked
    assert by_feature.loc[marked, ["estimate", "low", "population_high", "tau"]].isna().all(axis=None)
    assert by_feature.q["stage=III"] < 0.001
    assert f"separate the classes of some rows: {', '.join(marked)}." in str(found)
    labels = [label.get_text() for label in plots.forest(found).axes[0].get_yticklabels()]
    assert "stage=III vs I (separates)" in labels


@pytest.mark.parametrize(
    ("features", "weights", "marked"), [(3, [1, 0], [0]), (3, [1, -1], [0, 1]), (200, [1, 0], [0])]
)
def test_numbers_that_separate_are_marked(features, weights, marked):
    X = np.random.default_rng(0).normal(size=(300, features))
    found = run(X, X[:, :2] @ weights > 0, family="logistic")
    assert list(np.flatnonzero(found.by_task["note"] == "separates")) == marked
    assert found.by_feature["p"][0] < 0.05
    assert np.nanmin(found.by_feature["q"][2:]) > 0.05
    plots.forest(found, top=1)


@pytest.mark.parametrize(("features", "parts"), [(50, 30), (300, 4)])
def test_a_total_and_its_parts_are_collinear_in_wide_tasks(features, parts):
    rng, task = np.random.default_rng(0), np.repeat(np.arange(3), 60)
    X = rng.normal(size=(180, features))
    X[:, -1] = X[:, :parts].sum(axis=1)
    notes = run(X, X[:, 0] + rng.normal(size=180), task).by_feature["note"]
    assert list(np.flatnonzero(notes == "collinear")) == [*range(parts), features - 1]


@pytest.mark.parametrize("family", FAMILIES)
def test_wide_tasks_have_intervals_that_cover(family):
    rng, task = np.random.default_rng(0), np.repeat(np.arange(4), 80)
    X, coef = rng.normal(size=(320, 100)), np.r_[[0.5, -0.5] * 2, np.zeros(96)]
    y = outcome(family, X @ coef, rng)
    table, truth = run(X, y, task, family).by_task, np.tile(coef, 4)
    assert set(table["method"]) == {"debiased"}
    assert 0.92 <= np.mean((table["low"] <= truth) & (truth <= table["high"])) <= 0.985


@pytest.mark.parametrize(
    ("family", "size"), [("cox", 0.5), pytest.param("cox", 1, marks=pytest.mark.full), ("logistic", 1)]
)
def test_strong_effects_in_wide_tasks_have_their_full_size(family, size):
    rng, task = np.random.default_rng(0), np.repeat(np.arange(4), 80)
    coef, found, expected = size * np.array([1, -1, 1, -1]), [], []
    for _ in range(10):
        X = rng.normal(size=(320, 100))
        y = outcome(family, X[:, :4] @ coef, rng)
        found.append(run(X, y, task, family).by_feature["estimate"][:4] @ coef)
        expected.append(oracle(family, X[:, :4], y)[0] @ coef)  # It knows which features matter.
    assert np.mean(found) == pytest.approx(np.mean(expected), rel=0.05)


@pytest.mark.exhaustive
@pytest.mark.parametrize("strategy", [entry.name for entry in registry().entries("strategy")])
def test_any_strategy_finds_the_effect(strategy):
    rng, task = np.random.default_rng(0), np.repeat(np.arange(3), 24)
    X = rng.normal(size=(72, 6))
    table = effects(estimator(strategy=strategy), X, 2 * X[:, 0] + rng.normal(size=72), task, cv=2).by_feature
    assert table["estimate"][0] == pytest.approx(2, abs=0.4)
    assert table["q"][0] < 0.001 < table["q"][1:].min()


def test_outcomes_that_share_rows_are_compared_in_pairs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    Y = X @ [[0.04, 0.04], [0.04, 0.05], [0, 0]] + rng.normal(size=(2000, 1)) + rng.normal(0, 0.1, (2000, 2))
    table = effects(estimator(scale_tasks=False), X, Y, cv=2).by_feature
    difference, covariance = oracle("gaussian", X, Y[:, 0] - Y[:, 1])
    assert_allclose(stats.norm.isf(table["p_differs"] / 2), abs(difference) / np.diag(covariance) ** 0.5, 0.1)
    assert_allclose(table["standard_error"], np.diag(oracle("gaussian", X, Y.mean(axis=1))[1]) ** 0.5, 0.05)
    assert np.isnan(table["population_low"]).all()


def test_outcomes_in_other_units_do_not_differ():
    X, y, _ = (values[:500] for values in two_tasks("gaussian"))
    found = run(X, np.c_[y, 1000 * (y + np.random.default_rng(5).normal(0, 0.1, 500))])
    assert_allclose(found.by_task["estimate"][3], 1000 * found.by_task["estimate"][0], rtol=0.05)
    assert found.by_feature["q_differs"].min() > 0.05
    assert "in standard deviations of each task's y" in str(found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": TransferClassifier(), "y": np.arange(40) % 3}, "two classes, but y has 3"),
        ({"model": TransferRegressor(family="huber")}, "not for 'huber'"),
        ({"model": "model.kin"}, "kinlasso.load reads one"),
        ({"level": 95}, "level must be between 0 and 1"),
        ({"fdr": 0}, "fdr must be between 0 and 1"),
        ({"cv": "tasks"}, "cv must be a number of folds"),
        ({"cv": 1}, "at least 2"),
        ({"task": np.arange(40) // 3, "cv": 3}, "No task can show an effect.*too few rows"),
    ],
)
def test_refusals_name_their_cause(change, message):
    rng = np.random.default_rng(0)
    arguments = {"model": estimator(), "X": rng.normal(size=(40, 2)), "y": rng.normal(size=40), "cv": 2}
    with pytest.raises(InputError, match=message):
        effects(**arguments | change)


def test_a_fitted_model_is_left_alone_and_needs_its_columns():
    X, y, site = clinic()
    model = estimator().fit(X, y, site)
    before = model.coef_.copy()
    assert str(effects(model, X, y, site, cv=2)) == str(run(X, y, site))
    assert (model.coef_ == before).all()
    with pytest.raises(InputError, match="seen at fit are missing: 'dose'"):
        effects(model, X.drop(columns="dose"), y, site)


def test_the_sentence_names_what_is_common_and_what_differs(odds):
    assert odds.sentence == (
        "Of 5 columns, at a false discovery rate of 1%, 2 have an effect with no sign that it differs between"
        " tasks: age, stage. 1 has an effect that differs between tasks: dose."
    )


def test_the_sentence_is_short_if_nothing_is_found():
    X, y, site = clinic()
    assert run(X[["noise"]], y, site, fdr=0.01).sentence.endswith("1%, none is shown to have an effect.")


def test_the_table_prints_ratios(odds):
    lines = {line.split()[0]: line.split() for line in str(odds).splitlines() if line}
    ratio, low, high = np.exp(frames(odds)[1].loc["age", ["estimate", "low", "high"]].astype(float))
    assert lines["feature"][1:5] == ["odds", "ratio", "95%", "interval"]
    assert lines["age"][1:6] == [f"{ratio:.2f}", f"{low:.2f}", "to", f"{high:.2f}", "<0.001"]
    assert lines["stage=I"][1] == "reference"
    assert odds.sentence in str(odds)
    assert "The odds are those of the outcome 'yes'." in str(odds)


def test_the_table_and_the_plot_give_a_ratio_for_the_same_round_step():
    X, y, site = clinic("logistic")
    X = X.assign(age=1200 * X.age, dose=0.2 * X.dose, noise=(5 * X.noise).round(), carrier=X.carrier + 1)
    found = run(X.assign(arm=20 * (np.arange(1200) % 2)), y, site, "logistic")
    by_task, by_feature = frames(found)
    steps = {"age": 1000, "dose": 0.1, "noise": 5, "stage=II": 1, "carrier": 1, "arm": 20}
    assert dict(by_feature.step[[*steps]]) == dict(by_task.step["west"][[*steps]]) == steps
    per_unit = by_feature.loc["age", ["estimate", "low", "high"]].to_numpy(float)
    assert per_unit[0] == pytest.approx(0.6 / 1200, rel=0.25)
    lines = [" ".join(line.split()) for line in str(found).splitlines()]
    assert any(
        line.startswith("age, per 1,000 {:.2f} {:.2f} to {:.2f}".format(*np.exp(1000 * per_unit)))
        for line in lines
    )
    (axes,) = plots.forest(found).axes
    place = [label.get_text() for label in axes.get_yticklabels()].index("age, per 1,000")
    assert_allclose(axes.collections[0].get_segments()[place][:, 0], 1000 * per_unit[1:])
    assert found.assumption is None


def test_names_stay_text():
    X, y, site = clinic()
    found = run(X.rename(columns={"age": "<b>$a^$\x1b"}), y, site)
    assert "<b>" not in found._repr_html_()
    assert "\x1b" not in str(found)
    plots.forest(found).savefig(io.BytesIO(), format="svg")


def test_the_forest_plot_draws_the_intervals(odds):
    (axes,) = plots.forest(odds).axes
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert {"age", "dose (differs)", "stage=II vs I", "carrier"} < set(names)
    means, _, *own = axes.collections
    by_task, by_feature = frames(odds)
    for name in "carrier", "age":
        drawn = means.get_segments()[names.index(name)][:, 0]
        assert_allclose(drawn, by_feature.loc[name, ["low", "high"]].astype(float))
    north, _, west = (lines.get_segments()[names.index("carrier")] for lines in own[::2])
    assert_allclose(north[:, 0], by_task.loc[("north", "carrier"), ["low", "high"]].astype(float))
    assert not len(west)
    assert_allclose(np.exp(axes.get_xticks()), [float(label.get_text()) for label in axes.get_xticklabels()])
    assert len(plots.forest(odds, top=2).axes[0].get_yticks()) == 2
    with pytest.raises(InputError, match="takes the result of"):
        plots.forest(estimator())


def test_the_command_prints_and_writes_both_tables(tmp_path, monkeypatch):
    def kinlasso(command):
        result = CliRunner().invoke(app, command.split())
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    X, y, site = clinic()
    X.assign(y=y, site=site).to_csv("data.csv", index=False)
    kinlasso("fit data.csv --y y --task site --strategy pooled -o model.kin")
    command, expected = "effects model.kin data.csv --cv 2 --level 0.9", run(X, y, site, level=0.9)
    assert expected.sentence in kinlasso(command)
    assert ["west", "constant"] in [line.split() for line in kinlasso(f"{command} --by-task").splitlines()]
    for flags, table in ("--csv", expected.by_feature), ("--csv --by-task", expected.by_task):
        written = pd.read_csv(io.StringIO(kinlasso(f"{command} {flags}")))
        assert list(written) == list(table)
        assert_allclose(written["low"], table["low"], rtol=1e-5)
