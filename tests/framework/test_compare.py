import numpy as np
import pytest
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error

from kinlasso import compare
from kinlasso._model.measures import concordance
from samples import estimator, folds_by, related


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


def test_concordance_counts_the_pairs_whose_order_is_known():
    y = np.array([[1, 1], [2, 0], [3, 1], [4, 1], [1, 1], [2, 1]], dtype=float)
    risk, stratum = np.array([3.0, 9, 1, 1, 0, -1]), np.array([0, 0, 0, 0, 1, 1])
    assert concordance(y, risk, np.ones(6), stratum) == (0 + 1 + 1 + 0.5 + 1) / 5


@pytest.mark.parametrize(
    "settings", [{"target": 0, "sources": [1, 3]}, {"target": [0, 3]}, {"params": {"kappa": {0: 1, 3: 0.5}}}]
)
def test_a_named_task_may_be_missing_from_a_fold(settings):
    X, y, task = related(sizes=(40, 40, 40, 1))
    assert compare(X, y, task, ["offset"], cv=3, **settings).by_task["offset"][0] < y[task == 0].var() / 2
