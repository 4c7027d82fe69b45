"""The projection to few features, and the cap `max_features`."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from kinlasso import TransferRegressor, compare
from kinlasso.plugin import Average, Members, Panels, Recipe
from kinlasso_plugins.stages import Hierarchical
from kinlasso_plugins.wrappers import Projected
from tests.samples import estimator, related


def used(model):
    return np.flatnonzero(model.coef_.reshape(-1, model.coef_.shape[-1]).any(axis=0)).tolist()


def test_the_default_keeps_the_true_features_and_few_others():
    data = related(sizes=(100, 100, 100), features=40)
    few, dense = TransferRegressor().fit(*data), TransferRegressor(max_features="all").fit(*data)
    assert len(used(dense)) == 40
    assert set(range(6)) <= set(used(few))
    assert len(used(few)) <= 10
    panels = few.parts_[Panels]
    assert panels.features[panels.chosen] == len(used(few))
    assert panels.loss[panels.chosen] < 1.02 * panels.loss[-1]


def test_a_panel_is_the_least_squares_imitation_of_the_whole_model():
    X, y, task = related(sizes=(3000, 3000, 3000), features=6)
    X = X + X[:, ::-1] / 2 + X[:, [0]] + task[:, None]
    whole, panel = (TransferRegressor("hierarchical", max_features=cap).fit(X, y, task) for cap in ("all", 3))
    kept, within = used(panel), X - np.array([X[task == t].mean(axis=0) for t in range(3)])[task]
    assert len(kept) == 3
    expected = np.linalg.lstsq(within[:, kept], within @ whole.coef_.T)[0].T
    assert_allclose(panel.coef_[:, kept], expected, atol=0.01)
    shift = panel.predict(X, task) - whole.predict(X, task)
    assert_allclose(np.bincount(task, shift) / 3000, 0, atol=1e-10)


@pytest.mark.parametrize(
    ("family", "strategy"),
    [
        ("gaussian", "auto"),
        ("gaussian", "separate"),
        ("logistic", "auto"),
        ("multinomial", "pooled"),
        ("cox", "auto"),
    ],
)
def test_a_cap_holds_for_all_tasks_together(family, strategy):
    model = estimator(family, strategy, max_features=2).fit(*related(family, sizes=(80, 80, 80)))
    assert len(used(model)) == 2
    assert used(model)[0] == 0
    assert np.flatnonzero(model._model.needed).tolist() == used(model)


def test_a_cap_holds_when_nothing_is_tuned():
    model = TransferRegressor("separate", params={"lambda_task": 0.01}, max_features=1)
    assert used(model.fit(*related(sizes=(80, 80, 80)))) == [0]
    assert np.flatnonzero(model._model.needed).tolist() == [0]


def test_a_sparse_model_within_the_cap_is_left_alone():
    free, capped = (TransferRegressor("pooled", max_features=cap).fit(*related()) for cap in (None, 8))
    assert (free.coef_ == capped.coef_).all()


def test_a_text_column_counts_once_and_enters_whole():
    X, y, task = related(sizes=(80, 80, 80))
    level = np.arange(len(y)) % 4
    table = pl.DataFrame(X).with_columns(stage=pl.Series(np.array(list("abcd"))[level]))
    model = TransferRegressor(max_features=2).fit(table, y + 3 * level, task)
    names = [model.coef_names_[j] for j in used(model)]
    assert names[0] == "column_0"
    assert len(names) >= 4
    assert all(name.startswith("stage") for name in names[1:])


def test_a_column_that_groups_share_counts_once():
    groups = {"first": [0, 6, 7], "second": [1, 6, 7]}
    model = TransferRegressor("hierarchical", max_features=4, feature_groups=groups)
    assert used(model.fit(*related(sizes=(80, 80, 80)))) == [0, 1, 6, 7]


def test_a_cap_below_every_group_is_an_error():
    with pytest.raises(ValueError, match=r"group enters whole.*max_features=3"):
        TransferRegressor(max_features=3, feature_groups=np.arange(8) // 4).fit(*related())


def test_the_pooled_model_is_its_least_squares_imitation_on_the_panel():
    X, y, task = related(sizes=(3000, 3000, 3000), features=6)
    X = X + X[:, ::-1] / 2 + X[:, [0]] + task[:, None]
    whole, panel = (TransferRegressor("offset", max_features=cap).fit(X, y, task) for cap in ("all", 3))
    kept, within = used(panel), X - np.array([X[task == t].mean(axis=0) for t in range(3)])[task]
    expected = np.zeros(6)
    expected[kept] = np.linalg.lstsq(within[:, kept], within @ whole.pooled_coef_)[0]
    assert np.count_nonzero(whole.pooled_coef_) > 3
    assert_allclose(panel.pooled_coef_, expected, atol=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_features": 2},
        {"max_features": 2, "target": 0},
        {"max_features": 2, "pretrained": dict.fromkeys(["x0", "x5", "x6", "x7"], 1), "params": {"kappa": 0}},
        *({"max_features": 2, "strategy": name} for name in ("support", "ridge", "hierarchical")),
    ],
    ids=str,
)
def test_a_new_task_gets_only_the_columns_of_the_panel(settings):
    X, y, task = related(features=20)
    model = TransferRegressor(unknown_task="pooled", **settings).fit(X, y, task)
    assert 0 < len(used(model)) < 20
    assert set(np.flatnonzero(model.pooled_coef_)) <= set(used(model))


def test_held_out_tasks_are_predicted_from_the_panel():
    X, y, task = related(sizes=(80, 80, 80))
    found = compare(X, y, task, ["auto"], cv="tasks", max_features=1).predictions
    for rows in found["task"] == np.arange(3)[:, None]:
        assert np.corrcoef(found["prediction"][rows], X[found["row"][rows], 0])[0, 1] == pytest.approx(1)


def test_the_projection_stays_when_a_member_is_left_out():
    too_small = Recipe("", [Hierarchical(most_work=1)], space={"lambda_task": 0})
    data, strategy = (
        related(sizes=(100, 100, 100), features=40),
        Projected(Average("", ["two-stage-average"], optional={"dense": too_small})),
    )
    few, whole = (TransferRegressor(strategy, max_features=cap).fit(*data) for cap in (None, "all"))
    assert few.parts_[Members].members[1].left_out
    assert set(range(6)) <= set(used(few))
    assert len(used(few)) <= 10 < len(used(whole))
