"""One noisy or oddly scaled task does not harm the others."""

import numpy as np
import pytest

from kinlasso import TransferRegressor
from kinlasso.plugin import Scales
from studies import simulations
from tests.samples import related


@pytest.mark.full
@pytest.mark.parametrize(
    ("what", "factor"), [("y", 1e-3), ("y", 100), ("X", 1e-3), ("X", 100), ("noise", 100)]
)
def test_every_task_does_as_well_as_alone_or_without_the_odd_one(what, factor):
    draws = [simulations.uneven(np.random.default_rng(seed), what, factor) for seed in range(3)]
    without, others, separate, odd = np.mean(draws, axis=0)
    assert others < 1.1 * without
    assert odd < 1.1 * separate


@pytest.mark.full
@pytest.mark.parametrize("size", ["three times as large", "a third as large"])
def test_sources_of_the_wrong_size_cost_a_target_nothing(size):
    draws = [simulations.with_sources(np.random.default_rng(seed), 4, size, 15) for seed in range(2)]
    informed, auto = (
        np.mean([simulations.error(data, own, target=0, sources=sources) for own, data in draws])
        for sources in (range(1, 5), None)
    )
    assert auto < 1.1 * informed


@pytest.mark.parametrize(("x_unit", "y_unit", "told"), [(1, 1000, r"noise ×.*e\+0[23]"), (100, 1, "×0.0")])
def test_a_task_in_other_units_is_named(x_unit, y_unit, told):
    X, y, task = related(sizes=(60, 60, 60, 60))
    X[task == 2] *= x_unit
    y[task == 2] *= y_unit
    with pytest.warns(UserWarning, match=f"scale of 'c' .*{told}.*other units"):
        TransferRegressor().fit(X, y, np.array(list("abcd"))[task])


def test_even_tasks_are_left_as_they_are():
    assert Scales not in TransferRegressor().fit(*related(sizes=(60, 60, 60, 60))).parts_


@pytest.mark.filterwarnings("ignore:.*other units")
@pytest.mark.parametrize("strategy", ["auto", "hierarchical"])
def test_the_pooled_model_is_in_the_typical_units_and_the_odd_task_in_its_own(strategy):
    X, y, task = related(sizes=(60, 60, 60, 60))
    model = TransferRegressor(strategy).fit(X, (y + 10) * np.where(task == 3, 0.01, 1), task)
    assert model.pooled_intercept_ == pytest.approx(10, abs=0.5)
    np.testing.assert_allclose(model.coef_[:, 0] / [1, 1, 1, 0.01], 1.5, atol=0.4)


def test_a_task_whose_features_are_shifted_leaves_the_shared_effects_alone():
    X, y, task = related(sizes=(60, 60, 60, 60))
    model = TransferRegressor("hierarchical").fit(X + 300 * (task == 3)[:, None], y, task)
    np.testing.assert_allclose(model.pooled_coef_[:3], [1.5, -1, 0.7], atol=0.35)


@pytest.mark.filterwarnings("ignore:.*other units")
def test_an_outlier_in_a_tiny_task_is_not_taken_for_large_effects():
    X, y, task = related(sizes=(60, 60, 60, 2))
    y[-1] = 1e6
    model = TransferRegressor().fit(X, y, task)
    assert model.parts_[Scales].by_task[3].effects == 1
    np.testing.assert_allclose(model.coef_[:3, 0], 1.5, atol=0.3)
