"""The kit catches selectors and tuners that judge by training rows, however they reach them."""

import numpy as np
import pytest
from scipy.optimize import nnls

from kinlasso import testing
from kinlasso.plugin import Average, Best, Range, Selector, Tuner, linear_predictors


def errors(trial, train, judge):
    """Return the errors on some rows, steps × rows, of a trial's path when it is fitted to others."""
    candidate = trial.candidate
    path = candidate.fit(train, candidate.lambdas[: len(trial.curve)])
    return linear_predictors(judge, path, candidate.tasks)[:, 0] - judge.y[:, 0]


ROWS = {
    "all rows": lambda job: [(job.data, job.data)],
    "the folds' training rows": lambda job: [(fold.train, fold.train) for fold in job.scorer.folds[False]],
    "the folds' models on all rows": lambda job: [(fold.train, job.data) for fold in job.scorer.folds[False]],
    "one model on the validation rows": lambda job: [(job.data, f.valid) for f in job.scorer.folds[False]],
}


class Stacks(Selector):
    def __init__(self, rows, honest_lambda=False):
        self.rows, self.honest_lambda = rows, honest_lambda

    def weights(self, job, trials):
        if job.one_se:
            return Best().weights(job, trials)
        found = np.vstack([np.hstack([errors(t, *pair) for pair in self.rows(job)]) for t in trials])
        best = np.concatenate([np.arange(len(t.curve)) == t.best_step() for t in trials])
        free, weights = best | (not self.honest_lambda), np.zeros(len(found))
        system = np.vstack([found[free].T / np.linalg.norm(found), np.ones(free.sum())])
        weights[free] = nnls(system, np.r_[np.zeros(found.shape[1]), 1], maxiter=10_000)[0]
        return np.outer(weights / weights.sum(), np.ones(len(job.targets)))


class Peeks(Tuner):
    def __init__(self, honest_lambda):
        self.honest_lambda = honest_lambda

    def tune(self, strategy, job):
        candidates = [
            strategy.candidate(job, {k: v.grid[at] if isinstance(v, Range) else v for k, v in space.items()})
            for space in strategy.spaces(job)
            for at in (0, -1)
        ]
        trials = job.scorer.score(candidates, job.targets)
        curves = [np.mean(errors(trial, job.data, job.data) ** 2, axis=1) for trial in trials]
        k = np.argmin([curve.min() for curve in curves])
        step = trials[k].best_step() if self.honest_lambda else curves[k].argmin()
        return strategy.refit(job, candidates[k], int(step)).changed(trials=trials)


SELECTORS = {name: Stacks(rows) for name, rows in ROWS.items()}
SELECTORS["only the choice of candidates"] = Stacks(ROWS["all rows"], honest_lambda=True)


@pytest.fixture(autouse=True)
def _no_shrinking(monkeypatch):
    monkeypatch.setattr("kinlasso.testing._rules._SHRINKING", 0)


@pytest.mark.parametrize("name", SELECTORS)
def test_a_selector_that_stacks_on_training_rows(name):
    strategy = Average("", ["separate", "offset"], selector=SELECTORS[name])
    with pytest.raises(testing.ConformanceError, match=r"never by training rows\.\nBut its model leans"):
        testing.check_strategy(strategy, examples=1)


@pytest.mark.parametrize("honest_lambda", [False, True])
def test_a_tuner_that_chooses_by_training_rows(honest_lambda):
    with pytest.raises(testing.ConformanceError, match="harms every held-out fold"):
        testing.check_tuner(Peeks(honest_lambda), examples=1)
