"""A tuner or a criterion heeds each setting, or refuses it."""

import numpy as np
import optuna
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import TimeSeriesSplit

from kinlasso import TransferRegressor
from kinlasso.plugin import Average, Best, InputError, Pooled, Range, Recipe, Selector
from kinlasso_plugins.mechanisms import Offset
from kinlasso_plugins.tuners import Optuna
from samples import related

DATA = related()


def fit(strategy, tuner, **settings):
    return TransferRegressor(strategy, tuner=tuner, **{"cv": 3} | settings).fit(*DATA)


class BestOfEach(Selector):
    def __init__(self, each_task):
        self.each_task = each_task

    def weights(self, job, trials):
        best = np.concatenate([np.arange(len(t.curve)) == t.best_step() for t in trials])
        return np.outer(best / best.sum(), np.ones(len(job.targets)))


@pytest.mark.parametrize("selector", [BestOfEach(False), BestOfEach(True), Best(one_se=True)])
def test_a_study_of_the_whole_grid_gives_the_grids_model(selector):
    strategy = Recipe("", [Pooled()], [Offset()], {"kappa": Range((0, 0.5, 1))}, selector=selector)
    assert_allclose(fit(strategy, Optuna(3)).coef_, fit(strategy, "grid").coef_, atol=1e-6)


def test_the_one_standard_error_rule_of_a_selector_by_task():
    plain, sparse = (
        fit(Recipe("", [], selector=Best(each_task=True, one_se=one_se)), Optuna(1))
        for one_se in (False, True)
    )
    assert abs(sparse.coef_).sum() < 0.99 * abs(plain.coef_).sum()


@pytest.mark.parametrize("trials", [1, 2])
def test_every_member_of_an_average_takes_part(trials):
    mean = (fit("separate", "grid").coef_ + fit("pooled", "grid").coef_) / 2
    assert_allclose(fit(Average("", ["separate", "pooled"]), Optuna(trials)).coef_, mean, atol=1e-4)


def test_one_se_moves_a_capped_point_of_the_front():
    plain, sparse = (
        fit("separate", Optuna(1, pareto=True), max_features=8, one_se=one_se) for one_se in (False, True)
    )
    assert abs(sparse.coef_).sum() < 0.99 * abs(plain.coef_).sum()


@pytest.mark.parametrize(
    ("strategy", "options", "settings", "message"),
    [
        ("auto", {"strategies": ["offset", "pooled"]}, {"params": {"kappa": 0}}, "'pooled' fixes it at 1"),
        ("pretraining", {"strategies": ["offset"]}, {"params": {"s": 0.5}}, "no strategy in the search has"),
        ("offset", {"pareto": True, "pruner": optuna.pruners.MedianPruner()}, {}, "takes no pruner"),
        ("two-stage-average", {"pareto": True}, {"max_features": 2}, "could not weigh its candidates"),
    ],
)
def test_what_a_study_cannot_heed_is_refused(strategy, options, settings, message):
    with pytest.raises(InputError, match=message):
        fit(strategy, Optuna(2, **options), **settings)


def test_leave_one_out_never_trains_on_rows_that_the_splits_withhold():
    X, y, _ = DATA
    alo, cv = (
        TransferRegressor("separate", criterion=name, cv=TimeSeriesSplit(3)).fit(X, y)
        for name in ("alo", "cv")
    )
    assert_allclose(alo.cv_results_["loss"], cv.cv_results_["loss"])
