"""How far `job.scorer.score` walks along a path, as a tuner and a criterion see it."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kinlasso import TransferRegressor
from kinlasso.plugin import Criterion, Tuner, pooled_candidate
from samples import estimator, related

STEPS = np.arange(60)
FALLING = 0.9**STEPS


class Calling(Tuner):
    """Keeps what a function makes of the job, and then fits any model."""

    def __init__(self, function):
        self.function = function

    def tune(self, strategy, job):
        self.result = self.function(strategy, job)
        return strategy.refit(job, strategy.candidate(job, {"kappa": 0, "delta": 0}), 0)


class Scripted(Criterion):
    """Gives each candidate its curve: a mean deviance for each step, or for each step and task."""

    def __init__(self, curves):
        self.curves, self.asked = curves, []

    def score(self, candidate, fold, lambdas, start):
        steps = np.flatnonzero(np.isin(candidate.lambdas, lambdas))
        self.asked += steps.tolist()
        curve = np.asarray(self.curves[int(candidate.params["curve"])], dtype=float)
        return curve[steps].reshape(len(steps), -1) * fold.valid.sizes / 2, None


def scored(*curves, rows=None, family="gaussian", tasks=(0, 1, 2), **options):
    """A trial for each curve, and the steps that the criterion was asked for."""

    def score(strategy, job):
        pooled = pooled_candidate(job.data, job.setup, job.pool)
        candidates = [
            replace(pooled, params={"curve": k}, lambdas=0.9 ** np.arange(len(curve)))
            for k, curve in enumerate(curves)
        ]
        return job.scorer.score(candidates, np.array(tasks), **options)

    tuner, criterion = Calling(score), Scripted(curves)
    estimator(family, "separate", tuner=tuner, criterion=criterion, cv=2).fit(
        *rows or related(sizes=[20] * 3)
    )
    return tuner.result, criterion.asked


def walked(curve, **options):
    (trial,), _ = scored(curve, **options)
    return len(trial.curve)


def valley(best):
    return 1 + 0.05 * np.abs(STEPS - best)


@pytest.mark.parametrize("best", [0, 4, 9, 10, 23, 38])
def test_it_stops_soon_after_the_curve_has_turned_up(best):
    (trial,), asked = scored(valley(best))
    length = len(trial.curve)
    assert best + 2 < length <= best + 12
    assert trial.best_step() == best
    assert_allclose(trial.curve, valley(best)[:length])
    assert sorted(asked) == sorted(2 * list(range(length))), "Each fold scores each step once, and no other."


@pytest.mark.parametrize("level", [5, 18, 33])
def test_it_stops_soon_after_the_curve_has_levelled_off(level):
    assert level + 3 < walked(np.maximum(FALLING, FALLING[level]) - 1e-7 * STEPS) <= level + 13


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("start", "stops"),
    [
        pytest.param([3, 2, 1, 1.01, 1.015], True, id="up by 1.5%"),
        pytest.param([3, 2, 1, 1.003, 1.007], False, id="up by 0.7%"),
        pytest.param([4, 3, 2, 1, 1.5], False, id="up for one step only"),
        pytest.param([3, 1, 1.5, 1.2, 1.005], False, id="up and down again"),
        pytest.param([3, 1.0007, 1.0004, 1.0002, 1], True, id="down by 0.07% in three steps"),
        pytest.param([3, 1.0015, 1.001, 1.0005, 1], False, id="down by 0.15% in three steps"),
        pytest.param([3, 2, 1, 1, 1], False, id="level for two steps only"),
        pytest.param([1, 1, 0.9999, 0.9997, 0.9995], False, id="level from the start"),
    ],
)
def test_where_a_curve_counts_as_turned_up_or_level_in_any_unit(start, stops, scale):
    assert (walked(scale * np.r_[start, FALLING / 2], steps=len(start)) == len(start)) == stops


def test_it_goes_on_while_the_curve_is_flat_at_the_start():
    (trial,), _ = scored(np.minimum(valley(35), 1.4))
    assert trial.best_step() == 35
    assert len(trial.curve) < 60


@pytest.mark.parametrize("curve", [FALLING, np.ones(60)], ids=["falling", "constant"])
@pytest.mark.parametrize("length", [1, 2, 10, 11, 37, 60])
@pytest.mark.parametrize("each_task", [False, True])
def test_it_reaches_the_end_of_the_path(curve, length, each_task):
    assert walked(curve[:length], each_task=each_task) == length


def test_with_each_task_it_goes_on_while_a_single_task_gains():
    curves = np.c_[10 * valley(3), 10 * valley(3), valley(31)]
    (trial,), _ = scored(curves, each_task=True)
    assert trial.by_task.argmin(axis=0).tolist() == [3, 3, 31]
    assert len(trial.curve) < 60
    assert walked(curves) <= 15
    assert walked(curves, each_task=True, tasks=(0, 1)) <= 15, "A task that is not scored has no say."


@pytest.mark.parametrize(
    ("last", "stops"),
    [
        pytest.param([1, 1, 1, 1, 0.985], False, id="gains 1.5%"),
        pytest.param([1, 1, 1, 1, 0.993], True, id="gains 0.7%"),
        pytest.param([1, 0.5, 1, 0.9, 0.8], True, id="was better before"),
    ],
)
def test_where_a_task_counts_as_gaining(last, stops):
    curves = np.c_[valley(0), valley(0), np.r_[last, np.ones(55)]]
    assert (walked(curves, each_task=True, steps=5) == 5) == stops


@pytest.mark.parametrize(("steps", "length"), [(4, 4), (27, 27), (60, 60), (1000, 60)])
def test_it_takes_the_steps_that_it_is_told_to(steps, length):
    assert walked(valley(1), steps=steps) == length


@pytest.mark.parametrize("steps", [1, 4, 27])
def test_after_those_steps_it_goes_on_as_usual(steps):
    assert 32 < walked(valley(30), steps=steps) <= 42


def test_each_candidate_stops_on_its_own():
    curves = valley(25), valley(2), FALLING[:43]
    trials, _ = scored(*curves)
    for trial, curve in zip(trials, curves, strict=True):
        assert_allclose(trial.curve, curve[: walked(curve)])


@pytest.mark.parametrize("failure", [np.nan, np.inf])
def test_a_loss_that_is_not_finite_counts_as_a_rise(failure):
    (trial,), _ = scored(np.where(STEPS > 14, failure, FALLING))
    assert trial.best_step() == 14
    assert len(trial.curve) < 30


@pytest.mark.full
def test_it_looks_at_the_curve_sooner_on_large_data():
    assert walked(valley(2), rows=related(sizes=[340] * 3, features=1000)) < walked(valley(2))


@pytest.mark.parametrize("best", [4, 7, 10])
def test_with_classes_it_takes_no_step_beyond_the_two_that_show_the_turn(best):
    rows = related("multinomial", sizes=[200] * 3, features=30)
    assert walked(valley(best), rows=rows, family="multinomial") == best + 3


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("kappa", "features"), [(0, 8), (0, 40), (0.5, 40)])
def test_on_real_fits_it_finds_the_best_step_of_a_full_walk(seed, kappa, features):
    def both(strategy, job):
        candidate = strategy.candidate(job, {"kappa": kappa, "delta": 0})
        whole = len(candidate.lambdas)
        return [job.scorer.score([candidate], job.targets, steps=steps)[0] for steps in (None, whole)]

    tuner = Calling(both)
    TransferRegressor("offset", tuner=tuner, cv=3, tol=1e-9).fit(*related(seed=seed, features=features))
    early, full = tuner.result
    assert len(early.curve) < len(full.curve) == len(full.candidate.lambdas)
    assert early.best_step() == full.best_step()
    assert [len(path.coef) for path in early.paths] == [len(early.curve)] * 3, "Small paths are kept."
    assert_allclose(early.curve, full.curve[: len(early.curve)], rtol=1e-3)
