"""`compare` with other estimators, repeats, scoring, storage and workers, and `combine`."""

import csv
import datetime
import io
import re
import signal
import subprocess
import sys
import types
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import metrics
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LassoCV, LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from typer.testing import CliRunner

from kinlasso import TransferClassifier, TransferRegressor, combine, compare, plots
from kinlasso._cli import app
from kinlasso.plugin import InputError
from kinlasso_plugins.tuners import Optuna
from samples import folds_by, related

ROOT = Path(__file__).parents[2]
X, Y, TASK = related(sizes=(30, 30, 30))
ONE_HOT, SPLITS = np.c_[X, np.eye(3)[TASK]], folds_by(np.arange(90))
RIDGES = {"weak": Ridge(1), "strong": Ridge(300)}


def outcome(family):
    return related(family, sizes=(30, 30, 30))[1]


@pytest.mark.parametrize(
    ("family", "estimator", "measure"),
    [
        ("gaussian", LassoCV(cv=2), metrics.mean_squared_error),  # Its folds follow the order of the rows.
        ("poisson", PoissonRegressor(), metrics.mean_poisson_deviance),
        ("logistic", LogisticRegression(), metrics.log_loss),
        ("multinomial", LogisticRegression(), metrics.log_loss),
    ],
)
@pytest.mark.parametrize("weight", [None, np.resize([0.5, 1.5], 90)])
def test_an_estimator_has_the_error_that_scikit_learn_finds(family, estimator, measure, weight):
    y, method = outcome(family), "predict_proba" if measure is metrics.log_loss else "predict"
    found = compare(X, y, TASK, {"it": estimator}, cv=SPLITS, family=family, sample_weight=weight)
    given = {"sample_weight": weight}
    predicted = cross_val_predict(estimator, ONE_HOT, y, cv=SPLITS, method=method, params=given)
    assert found.error["it"] == pytest.approx(measure(y, predicted, **given), rel=1e-5)
    assert not hasattr(estimator, "coef_")


@pytest.mark.full
def test_ordered_classes_and_a_class_that_a_fold_lacks():
    y = pd.Categorical(outcome("multinomial"), ["top", "mid", "low"], ordered=True)
    found = compare(
        X, y, TASK, ["pooled", LogisticRegression()], cv=SPLITS, family="ordinal", scoring="neg_log_loss"
    )
    expected = cross_val_score(LogisticRegression(), ONE_HOT, np.array(y), cv=SPLITS, scoring="neg_log_loss")
    assert found.error["LogisticRegression"] == pytest.approx(-expected.mean(), rel=1e-4)
    assert found.scores["pooled"]["log_loss"] == pytest.approx(found.error["pooled"])
    assert len(found.predictions["class"]) == 2 * 3 * 90
    rare = np.r_[["alone"], outcome("multinomial")[1:]]
    assert compare(X, rare, TASK, LogisticRegression(), cv=SPLITS).predictions["prediction"][0] < 1e-12


def test_sparse_rows_a_pipeline_with_weights_and_several_outcomes():
    def error(X, estimator, y=Y, task=TASK, **more):
        return compare(X, y, task, {"it": estimator}, cv=SPLITS, **more).error["it"]

    assert error(sparse.csr_array(X), Lasso(0.1)) == pytest.approx(error(X, Lasso(0.1)), rel=1e-3)
    piped, weight = make_pipeline(StandardScaler(with_std=False), Ridge()), np.arange(90.0) + 1
    assert error(X, piped, sample_weight=weight) == pytest.approx(error(X, Ridge(), sample_weight=weight))
    both = np.c_[Y, Y + X[:, 0]]
    assert error(X, Ridge(), both * [1, 1000], None) == pytest.approx(error(X, Ridge(), both, None))


class Spy(BaseEstimator):
    seen = []  # noqa: RUF012

    def __init__(self, categorical_features=None):
        self.categorical_features = categorical_features

    def fit(self, X, y, groups=None):
        self.seen[:] = X, groups
        return self

    def predict(self, X):
        self.seen.append(X)
        return np.zeros(len(X))


@pytest.mark.filterwarnings("ignore:Filled")
def test_text_and_empty_cells_are_learnt_from_the_training_rows():
    table = pd.DataFrame({"age": X[:, 0], "task": np.resize(["a", "b", None], 90)})
    table.loc[[0, 80], "age"], table.loc[89, "task"] = np.nan, "late"
    cv, task = [(np.arange(70), np.arange(70, 90))], np.arange(90) % 2
    compare(table, Y, task, Spy(), cv=cv, groups=np.arange(90) // 2)
    plain, groups, _ = Spy.seen
    assert plain.shape == (70, 1 + 2 + 2)
    assert np.array_equal(groups, np.arange(70) // 2)
    compare(table.assign(age=table.age + 3 * (table.index >= 70)), Y, task, Spy(), cv=cv)
    assert np.array_equal(Spy.seen[0], plain)
    compare(table, Y, task, Spy("from_dtype"), cv=cv)
    assert Spy.seen[0]["task"].cat.categories.tolist() == ["a", "b", "(unknown)"]
    assert Spy.seen[0]["task_"].tolist() == list(task[:70].astype(str))
    assert Spy.seen[0]["age"].isna().sum() == Spy.seen[2]["age"].isna().sum() == 1


def test_native_categories_new_tasks_and_later_rows():
    by_name = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["task"]), remainder="passthrough"
    )
    methods = {"pooled": Ridge(), "named": make_pipeline(by_name, Ridge())}
    methods["trees"] = HistGradientBoostingRegressor(max_iter=3)
    found = compare(X, Y, TASK, methods, cv="forward", order=np.arange(90) % 4)
    assert found.error["named"] == pytest.approx(found.error["pooled"])
    verdict = compare(X, Y, TASK, methods | {"ours": "pooled"}, cv="tasks").verdict
    assert "from ours: that is" in verdict
    assert "the other estimators: the error of ours is" in verdict


@pytest.mark.parametrize(
    ("family", "method", "more", "cause"),
    [
        ("logistic", SVC(), {}, "needs a classifier with predict_proba"),
        ("gaussian", LogisticRegression(), {}, "needs a regressor"),
        ("gaussian", Ridge, {}, r"Did you mean Ridge\(\)"),
        ("poisson", Ridge(), {}, "It predicted -"),
        ("cox", Ridge(), {}, "log relative hazards"),
        ("gaussian", Ridge(), {"offset": Y / 9}, "takes no offset"),
        ("gaussian", KNeighborsRegressor(), {"sample_weight": 1 + TASK}, "takes no sample_weight"),
        ("poisson", TransferRegressor(), {}, "cannot be judged as 'poisson'"),
        ("gaussian", TransferClassifier(), {}, "cannot be judged as 'gaussian'"),
        ("gaussian", TransferRegressor(family="quantile"), {}, "judged by the mean squared error"),
        ("gaussian", TransferRegressor(target=1), {}, "target must hold for all"),
    ],
)
def test_what_an_estimator_cannot_do_is_refused(family, method, more, cause):
    with pytest.raises(InputError, match=f"Cannot compare 'it'.*{cause}"):
        compare(X, outcome(family), TASK, {"it": method}, family=family, **more)


@pytest.mark.full
def test_a_quantile_is_judged_only_at_its_own_level():
    high = {"family": "quantile", "params": {"level": 0.9}}
    methods = {"ours": TransferRegressor("pooled", **high), "theirs": Ridge()}
    with pytest.raises(
        InputError, match=r"level 0\.9, but would be judged by the pinball loss at the level 0\.5"
    ):
        compare(X, Y, TASK, methods, family="quantile")
    found = compare(X, Y, TASK, methods, cv=SPLITS, **high)
    predicted = cross_val_predict(Ridge(), ONE_HOT, Y, cv=SPLITS)
    assert found.error["theirs"] == pytest.approx(metrics.mean_pinball_loss(Y, predicted, alpha=0.9))


def test_the_verdict_knows_each_method_by_what_it_is():
    methods = {
        "lasso": TransferRegressor("separate"),
        "mine": "offset",
        "pooled": Ridge(1e4),
        "x": Ridge(1e5),
    }
    found = compare(X, Y, TASK, methods, cv=3)
    ours, theirs = found.verdict.split(" kinlasso ")
    assert "the error of mine is" in ours
    assert ours.endswith("that of lasso.")
    assert theirs.startswith("did better than the other estimators")
    assert theirs.endswith("below that of pooled, the best of 2.")
    assert found.error["lasso"] == compare(X, Y, TASK, "separate", cv=3).error["separate"]
    assert "Transfer" not in compare(X, Y, TASK, ["separate", Ridge()], cv=2).verdict


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_the_standard_error_is_that_of_nadeau_and_bengio(scoring):
    found = compare(X, Y, TASK, RIDGES, repeats=4, scoring=scoring)
    table = pd.DataFrame(found.predictions).assign(error=lambda own: (own.prediction - Y[own.row]) ** 2)
    errors = table.groupby(["strategy", "fold"]).error.mean()
    gaps, line = errors["strong"] - errors["weak"], pd.DataFrame(found.differences).iloc[0]
    assert len(set(gaps)) == 20
    assert found.folds["estimate"][:20] == pytest.approx(errors["weak"].to_numpy())
    assert (line.strategy, line.finding, line.difference) == ("strong", "worse", pytest.approx(gaps.mean()))
    assert line.standard_error == pytest.approx(np.sqrt((1 / 20 + 18 / 72) * gaps.var()))
    reach = stats.t(19).ppf(0.975) if scoring else 2
    assert line.high == pytest.approx(line.difference + reach * line.standard_error)


def test_few_folds_or_tasks_widen_the_interval():
    found = compare(X, Y, TASK, RIDGES, cv=[(np.arange(60), np.arange(60, 90))])
    errors = (found.predictions["prediction"].reshape(2, 30) - Y[60:]) ** 2
    expected = np.sqrt(1 + 30 / 60) * stats.sem(errors[1] - errors[0])
    assert found.differences["standard_error"][0] == pytest.approx(expected)
    line = pd.DataFrame(compare(X, Y, TASK, RIDGES, cv="tasks").differences).iloc[0]
    assert line.high == pytest.approx(line.difference + stats.t(2).ppf(0.975) * line.standard_error)


def test_repeats_do_not_shrink_the_standard_errors_away():
    once, often = (compare(X, Y, TASK, RIDGES, cv=2, repeats=count) for count in (4, 20))
    assert often.differences["standard_error"] > 0.7 * once.differences["standard_error"]
    assert often.standard_error["weak"] > 0.8 * once.standard_error["weak"]
    with pytest.raises(InputError, match="cv must be a number"):
        compare(X, Y, TASK, RIDGES, cv="tasks", repeats=2)


@pytest.mark.parametrize(
    ("family", "scoring", "name", "title"),
    [
        ("gaussian", "r2", "r2", "r2, of which higher"),
        ("gaussian", metrics.r2_score, "r2", "r2_score, of which higher"),
        ("gaussian", lambda model, X, y: model.score(X, y), "r2", "score, of which higher"),
        ("gaussian", "neg_mean_absolute_error", "neg_mean_absolute_error", "absolute_error, of which lower"),
        ("gaussian", lambda y, found: abs(y - found).mean(), "neg_mean_absolute_error", "of which lower"),
        ("logistic", metrics.brier_score_loss, "neg_brier_score", "of which lower"),
        ("logistic", metrics.roc_auc_score, "roc_auc", "of which higher"),
        ("logistic", "f1", "f1", "of which higher"),
    ],
)
def test_scoring_is_as_in_scikit_learn_and_knows_which_way_is_better(family, scoring, name, title):
    y, more = (outcome(family), {"event_value": "ill"}) if family == "logistic" else (Y, {})
    good, poor = (LogisticRegression(), LogisticRegression(C=1e-4)) if more else RIDGES.values()
    found = compare(X, y, TASK, {"poor": poor, "good": good}, cv=SPLITS, scoring=scoring, **more)
    expected = cross_val_score(good, ONE_HOT, y == "ill" if more else y, cv=SPLITS, scoring=name)
    assert found.folds["estimate"][3:] == pytest.approx(abs(expected), rel=1e-4)
    assert title in str(found)
    assert combine({"set": found}).table["rank"].tolist() == [2, 1]


@pytest.mark.parametrize(
    "scoring",
    [
        metrics.make_scorer(metrics.mean_absolute_error),
        metrics.make_scorer(metrics.r2_score, greater_is_better=False),
        lambda model, X, y: abs(y - model.predict(X)).mean(),
    ],
)
def test_a_scorer_that_is_upside_down_is_told(scoring):
    with pytest.warns(UserWarning, match="upside down"):
        compare(X, Y, TASK, RIDGES, cv=2, scoring=scoring)


def test_a_stored_run_takes_more_methods_and_repeats_without_fitting_again(tmp_path):
    first = compare(X, Y, TASK, ["pooled"], cv=2, storage=tmp_path)
    methods = {"../forest": RandomForestRegressor(2), "pooled": "pooled"}
    more = compare(X, Y, TASK, methods, cv=2, repeats=2, storage=tmp_path)
    assert np.array_equal(more.folds["seconds"][4:6], first.folds["seconds"])
    assert more == compare(X, Y, TASK, methods, cv=2, repeats=2, n_jobs=2)
    (path := next(tmp_path.rglob("*.npz"))).write_bytes(path.read_bytes()[:99])
    with pytest.raises(InputError, match="is damaged"):
        compare(X, Y, TASK, methods, cv=2, repeats=2, storage=tmp_path)


@pytest.mark.parametrize("family", ["gaussian", "cox"])
def test_a_stored_fit_is_evaluated_as_a_fresh_one(family, tmp_path):
    runs = [compare(X, outcome(family), TASK, "pooled", cv=2, family=family, storage=tmp_path) for _ in "12"]
    assert str(runs[0].evaluation("pooled")) == str(runs[1].evaluation("pooled"))


def own_ridge(code):
    exec(
        f"class Mine(Ridge):\n def predict(self, X): return {code}",
        space := {"Ridge": Ridge, "__name__": "mine"},
    )
    return space["Mine"]()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"X": X + (X > 2)}, "in X"),
        ({"y": Y + 1}, "in y"),
        ({"sample_weight": 1 + TASK}, "in the weights"),
        ({"random_state": 1}, r"in fold 0 \(cv or random_state\)"),
        ({"relax": True}, r"in relax \(False then, True now\)"),
        ({"strategies": {"ours": "ridge"}}, "in strategy"),
        ({"strategies": {"ours": Ridge()}}, r"in strategy \(.* then, absent now"),
        ({"strategies": {"own": "pooled"}}, "in estimator"),
        ({"strategies": {"own": own_ridge("X[:, 0]").set_params(alpha=2)}}, r"estimator.alpha \(1.0 then, 2"),
        ({"strategies": {"own": own_ridge("X[:, 1]")}}, "in estimator.predict"),
    ],
)
def test_a_changed_run_is_refused(change, cause, tmp_path):
    methods = {"ours": "pooled", "own": own_ridge("X[:, 0]")}
    run = {"X": X, "y": Y, "task": TASK, "strategies": methods, "cv": 2, "storage": tmp_path}
    compare(**run)
    with pytest.raises(InputError, match=cause):
        compare(**run | change)


class ByTask(BaseEstimator):
    def __init__(self, setting=None):
        self.setting, self._model = setting, None

    def fit(self, X, y, task):
        return self

    def predict(self, X, task):
        return np.zeros(len(X))


def calling(code):
    exec(f"def clean(X): return {code}", vars(helpers := types.ModuleType("helpers")))
    return eval("lambda X: helpers.clean(X)", {"helpers": helpers, "__name__": "mine"})


@pytest.mark.parametrize(
    "make",
    [lambda k: datetime.date(2020, 1, k), np.random.default_rng, lambda k: calling(f"X + {k}")],
    ids=["date", "generator", "module"],
)
def test_a_change_within_a_parameter_is_refused(make, tmp_path):
    for _ in range(2):
        compare(X, Y, TASK, ByTask(make(1)), cv=2, storage=tmp_path)
    with pytest.raises(InputError, match=r"in estimator\.setting"):
        compare(X, Y, TASK, ByTask(make(2)), cv=2, storage=tmp_path)


@pytest.mark.filterwarnings("ignore:.*'note'")
def test_a_change_in_a_column_that_only_other_estimators_read_is_refused(tmp_path):
    table = pd.DataFrame({"x": X[:, 0], "note": [f"note {k}" for k in range(90)]})
    compare(table, Y, TASK, ByTask(), cv=2, storage=tmp_path)
    with pytest.raises(InputError, match="in X"):
        compare(table.assign(note=table.note + "!"), Y, TASK, ByTask(), cv=2, storage=tmp_path)


def test_a_method_that_never_finished_may_change_and_other_folders_are_left_alone(tmp_path):
    with pytest.raises(ValueError, match="alpha"):
        compare(X, Y, TASK, Ridge(-1), storage=tmp_path / "runs")
    compare(X, Y, TASK, Ridge(1), storage=tmp_path / "runs")
    with pytest.raises(InputError, match="holds no comparison"):
        compare(X, Y, TASK, Ridge(1), storage=tmp_path)


def test_an_estimators_warning_is_told_once_and_again_on_resuming(tmp_path):
    for _ in range(2):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            compare(X, Y, TASK, Lasso(1e-3, max_iter=1), storage=tmp_path)
        assert [one.category for one in caught] == [ConvergenceWarning]
        assert str(caught[0].message).startswith("While comparing 'Lasso'")


@pytest.mark.full
def test_each_inner_study_is_kept_and_an_unfinished_one_starts_again(tmp_path):
    tuned = TransferRegressor("offset", tuner=Optuna(8))
    first = compare(X, Y, TASK, tuned, cv=2, storage=tmp_path)
    assert first == compare(X, Y, TASK, clone(tuned), cv=2)
    journals = sorted(tmp_path.rglob("*.journal"))

    def drawn():
        return [re.findall(r'"value":([^,]*)', path.read_text()) for path in journals]

    unbroken, lines = drawn(), journals[0].read_text().splitlines(keepends=True)
    assert len(unbroken) == 2
    assert all(unbroken)
    journals[0].write_text("".join(lines[: len(lines) // 2]))
    journals[0].with_name("fold-0.npz").unlink()
    assert compare(X, Y, TASK, tuned, cv=2, storage=tmp_path) == first
    assert drawn() == unbroken


def test_comparisons_combine_into_a_table_and_a_figure():
    found = {"=a": compare(X, Y, TASK, RIDGES), "b": compare(X, Y, TASK, RIDGES, scoring="r2", repeats=2)}
    both = combine(found, "strong")
    lines = list(csv.DictReader(io.StringIO(both.csv)))
    assert [line["data"] for line in lines] == ["'=a", "'=a", "b", "b"]
    assert float(lines[0]["low"]) == pytest.approx(-found["=a"].differences["high"][0])
    assert [line["finding"] for line in lines] == ["better", "reference"] * 2
    assert str(both).splitlines()[3].split() == ["mean", "rank", "1.00", "2.00"]
    points = [axes.lines[0].get_xdata()[0] for axes in plots.differences(both).axes]
    assert points == both.table["difference"][::2].tolist()
    with pytest.raises(InputError, match="has no method 'auto'"):
        combine(found, "auto")


def test_the_command_repeats_scores_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X).add_prefix("x").assign(y=Y, site=TASK).to_csv("rows.csv", index=False)
    line = (
        "compare rows.csv --y y --task site --strategy pooled --cv 2 --repeats 2 --scoring r2 --storage runs"
    )
    first, again, other = (CliRunner().invoke(app, line + more) for more in ("", "", " --seed 1"))
    assert "ranked by r2" in first.stdout
    assert first.stdout == again.stdout
    assert len(list(tmp_path.rglob("*.npz"))) == 4
    assert (other.exit_code, "cv or random_state" in other.stderr) == (2, True)


def page(name):
    blocks = (ROOT / "docs" / name).read_text(encoding="utf-8").split("```python\n")[1:]
    return [block.partition("```")[0] for block in blocks]


def run(script, folder):
    (folder / "script.py").write_text(script, encoding="utf-8")
    return subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)


KILL = """
import os, signal, kinlasso._analysis.bench.storage as storage
def write(path, content, write=storage.write_atomically):
    write(path, content)
    if "diabetes/graded" in str(path) and path.name == "fold-3.npz":
        os.kill(os.getpid(), signal.SIGKILL)
storage.write_atomically = write
"""


@pytest.mark.full
def test_the_manuals_run_is_killed_midway_and_gives_the_same_table(tmp_path, monkeypatch):
    plugin, bench = page("benchmarking.md")
    assert len(bench.splitlines()) < 25
    (tmp_path / "studies").symlink_to(ROOT / "studies")
    assert run(KILL + plugin + bench, tmp_path).returncode == -signal.SIGKILL
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/*/*.npz")}
    assert len(kept) == 64
    assert (resumed := run(plugin + bench, tmp_path)).returncode == 0, resumed.stderr
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    table = (tmp_path / "table.csv").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(plugin + bench.replace(', storage=f"runs/{name}"', ""), unbroken := {})
    assert unbroken["results"].csv == table


ELSEWHERE = """
import warnings, joblib, distributed
from sklearn.linear_model import Lasso
from kinlasso import TransferRegressor, compare
from kinlasso.datasets import make_two_stage

if __name__ == "__main__":
    data = make_two_stage(20)
    methods = {"named": "adaptive", "penalised": TransferRegressor("pooled", penalty="berhu")}
    arguments = data.X, data.y, data.task, methods | {"rough": Lasso(1e-6, max_iter=1)}
    expected = compare(*arguments, cv=2)
    with distributed.Client(n_workers=1, threads_per_worker=2, dashboard_address=None):
        for backend in "loky", "dask":
            with joblib.parallel_config(backend), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                assert compare(*arguments, cv=2, n_jobs=2) == expected
            assert any("While comparing 'rough'" in str(one.message) for one in caught)
"""


@pytest.mark.exhaustive
def test_other_processes_get_a_scripts_plugins_and_send_back_warnings(tmp_path):
    plugins = page("tutorial-mechanism.md")[0] + page("tutorial-penalty.md")[0]
    done = run(plugins + ELSEWHERE, tmp_path)
    assert done.returncode == 0, done.stderr
