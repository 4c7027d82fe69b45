"""On pure noise the default keeps next to no features and says so, while weak signals survive."""

import numpy as np
import pytest

from kinlasso import TransferRegressor, compare
from kinlasso._cli.overview import overview
from samples import estimator, related
from studies.noise import FAMILIES, TALL, WIDE, noise, size


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("gaussian", (1, 60, 100)),
        *(
            pytest.param(family, shape, marks=pytest.mark.full if shape == WIDE else pytest.mark.exhaustive)
            for family in FAMILIES
            for shape in (TALL, WIDE)
        ),
    ],
    ids=str,
)
def test_noise_leaves_at_most_five_features_in_nine_fits_of_ten(family, shape):
    sizes = [size(estimator(family).fit(*noise(seed, *shape, family))) for seed in range(10)]
    assert np.sort(sizes)[8] <= 5
    assert np.median(sizes) == 0


@pytest.mark.full
def test_many_tasks_that_each_choose_for_themselves_find_nothing_in_noise():
    assert size(estimator("logistic").fit(*noise(0, 120, 10, 8, "logistic"))) == 0


def test_repeated_rows_and_sampling_weights_are_no_further_evidence():
    repeated, weighted = [], []
    for seed in range(4):
        X, y, task = noise(seed, 3, 30, 12)
        row, weight = np.arange(90).repeat(10), np.random.default_rng(seed).lognormal(sigma=2, size=90)
        repeated.append(size(TransferRegressor().fit(X[row], y[row], task[row], groups=row)))
        weighted.append(size(TransferRegressor().fit(X, y, task, sample_weight=weight)))
    assert max(repeated) <= 5
    assert max(weighted) <= 5


def test_a_model_of_noise_predicts_the_means_and_says_so():
    X, y, task = noise(1, *TALL)
    model = TransferRegressor().fit(X, y, task)
    np.testing.assert_allclose(model.predict(X, task), (np.bincount(task, y) / 100)[task], atol=0.05)
    assert not model.pooled_coef_.any()
    assert "Nothing predicts" in overview(model._model)
    assert "strongest" not in overview(model._model)
    assert "Nothing predicts" not in overview(TransferRegressor().fit(*related())._model)


@pytest.mark.parametrize("shape", [(3, 40, 6), (30, 6, 4)])
def test_compare_says_that_nothing_predicts_where_tasks_differ_only_in_their_means(shape):
    X, y, task = noise(0, *shape)
    assert compare(X, y, task, cv=3).verdict.startswith("Nothing predicts")
    assert compare(X, y + 2 * X[:, 0], task, cv=3).verdict.startswith("Transfer")


def test_many_faint_effects_survive():
    X, y, task = noise(0, 3, 200, 60)
    model = TransferRegressor().fit(X, y + 0.07 * X.sum(axis=1), task)
    assert size(model) > 30
    assert np.mean((model.coef_ - 0.07) ** 2) < 0.5 * 0.07**2


def test_an_effect_in_one_task_of_many_survives():
    X, y, task = noise(0, 20, 40, 8)
    y = y + 1.5 * X[:, 0] * (task == 0)
    few, whole = (TransferRegressor(max_features=cap).fit(X, y, task).coef_[0, 0] for cap in (None, "all"))
    assert few == pytest.approx(whole, rel=0.05)
    assert few > 0.5


def test_a_tiny_target_keeps_what_its_sources_or_a_pretrained_model_show():
    X, y, task = noise(3, 4, 100, 10)
    y, kept = y + 0.5 * X[:, 0], np.arange(400) >= 88
    assert TransferRegressor(target=0).fit(X[kept], y[kept], task[kept]).coef_[0, 0] > 0.1
    assert TransferRegressor(pretrained={"x0": 0.5}).fit(X[88:100], y[88:100]).coef_[0, 0] > 0.1
