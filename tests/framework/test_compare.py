import pickle

import numpy as np
import pytest
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error, roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut

from kinlasso import compare
from kinlasso._input.splits import split_by_task
from kinlasso.plugin import InputError
from kinlasso_plugins.families.survival.measures import risk
from samples import estimator, folds_by, related


@pytest.mark.full
@pytest.mark.parametrize(
    ("family", "measure"),
    [("gaussian", mean_squared_error), ("poisson", mean_poisson_deviance), ("logistic", log_loss)],
)
def test_the_error_is_that_of_fits_tuned_inside_each_fold(family, measure):
    X, y, task = related(family)
    splits = folds_by(np.arange(len(y)))
    found = compare(X, y, task, ["auto"], cv=splits, family=family)
    method = "predict_proba" if family == "logistic" else "predict"
    predicted = [
        getattr(estimator(family).fit(X[a], y[a], task[a]), method)(X[b], task[b]) for a, b in splits
    ]
    expected = measure(np.concatenate([y[b] for _, b in splits]), np.concatenate(predicted))
    assert found.error["auto"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.full
def test_no_leak_on_pure_noise():
    ratios = []
    for rng in map(np.random.default_rng, range(6)):
        X, y = rng.normal(size=(45, 300)), rng.normal(size=45)
        found = compare(X, y, np.arange(45) % 3, ["separate", "pooled", "auto", "offset"], cv=3)
        ratios.append(np.array(list(found.error.values())) / y.var())
        assert "Transfer helped" not in found.verdict
    assert np.mean(ratios, axis=0).min() > 1


def test_the_verdict_where_transfer_helps():
    found = compare(*related(sizes=[40] * 6, features=40))
    assert found.verdict.startswith("Transfer helped: the error of auto is")
    assert found.error["auto"] + 2 * found.standard_error["auto"] > 1
    assert np.mean(list(found.by_task["auto"].values())) == pytest.approx(found.error["auto"])


def test_the_default_strategies_are_those_that_released_programs_unpack():
    assert list(compare(*related(), cv=2).error) == ["separate", "pooled", "auto"]


def test_ridge_counts_as_a_baseline():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 80))
    y, task = X @ rng.choice([-1, 1], 80) + rng.normal(size=120), np.arange(120) % 3
    found = compare(X, y, task, ["separate", "pooled", "ridge", "support"], cv=2)
    assert found.verdict.startswith("Transfer did not help: the error of support is")
    assert found.verdict.endswith("above that of ridge, the best baseline.")


@pytest.mark.parametrize(
    "settings", [{"target": 0, "sources": [1, 3]}, {"target": [0, 3]}, {"params": {"kappa": {0: 1, 3: 0.5}}}]
)
def test_a_named_task_may_be_missing_from_a_fold(settings):
    X, y, task = related(sizes=(40, 40, 40, 1))
    assert compare(X, y, task, ["offset"], cv=3, **settings).by_task["offset"][0] < y[task == 0].var() / 2


def test_noise_gets_no_credit_for_the_prevalence_of_tasks():
    rng = np.random.default_rng(0)
    task = np.arange(900) % 3
    y = rng.random(900) < np.array([0.1, 0.5, 0.9])[task]
    found = compare(rng.normal(size=(900, 3)), y, task, ["separate", "pooled"])
    assert roc_auc_score(y, found.predictions["prediction"][:900]) > 0.8
    assert [own["AUC"] for own in found.scores.values()] == pytest.approx([0.5, 0.5], abs=0.05)


@pytest.mark.parametrize("family", ["gaussian", "logistic", "multinomial", "cox"])
def test_the_predictions_and_their_evaluation_are_out_of_fold(family):
    X, y, task = related(family)
    splits = folds_by(np.arange(len(y)), 2)
    found = pickle.loads(pickle.dumps(compare(X, y, task, ["pooled"], cv=splits, family=family)))
    table, evaluation = found.predictions, found.evaluation("pooled")
    assert np.array_equal(table["task"], task[table["row"]])
    assert np.array_equal(table["fold"], table["row"] % 2)
    train, test = splits[1]
    model = estimator(family, "pooled").fit(X[train], y[train], task[train])
    expected = getattr(model, "predict_proba", model.predict)(X[test], task[test])
    expected = expected[:, 1] if family == "logistic" else expected.ravel()
    assert table["prediction"][table["fold"] == 1] == pytest.approx(expected, abs=1e-4)
    first = evaluation.table["estimate"][np.equal(evaluation.table["task"], None)][0]
    assert first == pytest.approx(found.scores["pooled"].get("concordance", found.error["pooled"]))
    if family == "cox":
        rows = evaluation._rows.select(evaluation._rows.fold == 1)
        curves = model.predict_survival(X[test], [5], task[test])
        assert np.sort(risk(rows, 5)) == pytest.approx(np.sort(1 - curves[:, 0]), abs=1e-4)


@pytest.mark.filterwarnings("ignore:.*pooled")
def test_each_task_is_held_out_whole():
    X, y, task = related()
    found = compare(X, y, task, ["separate", "pooled"], cv="tasks")
    for name, errors in found.by_task.items():
        model = estimator("gaussian", name, unknown_task="pooled").fit(
            X[task > 0], y[task > 0], task[task > 0]
        )
        assert errors[0] == pytest.approx(mean_squared_error(y[task == 0], model.predict(X[task == 0], 0)))
    errors = found.by_task[min(found.error, key=found.error.get)].values()
    assert found.verdict.startswith("A new task, with no rows of its own, can expect mean squared error")
    assert f"({min(errors):.3g} to {max(errors):.3g})" in found.verdict
    assert found == compare(X, y, task, ["separate", "pooled"], cv=LeaveOneGroupOut(), groups=task)


def test_a_group_that_spans_tasks_is_not_trained_on():
    X, y, task = related()
    groups = np.r_[np.arange(len(y) - 1), 0]
    seen = estimator("gaussian")._observe(X, y, task=task, groups=groups)
    assert sorted(seen.row[split_by_task(seen)[0][0]]) == list(range(30, len(y) - 1))


def test_holding_out_tasks_needs_tasks_and_is_not_for_tuning():
    X, y, task = related()
    with pytest.raises(InputError, match="needs task labels"):
        compare(X, y, cv="tasks")
    with pytest.raises(InputError, match="give it to compare"):
        estimator("gaussian", cv="tasks").fit(X, y, task)


def test_an_evaluation_ignores_class_weights():
    X, y, task = related("logistic")
    found = compare(X, y, task, ["pooled"], cv=2, class_weight={"ill": 5})
    expected = log_loss(y, found.predictions["prediction"])
    assert found.evaluation("pooled").table["estimate"][-5] == pytest.approx(expected)
