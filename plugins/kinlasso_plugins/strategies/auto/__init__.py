"""The default strategy: a few two-stage recipes, averaged by how well each does on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from kinlasso.plugin import (
    Fit,
    Floats,
    Job,
    PooledStage,
    Range,
    Setup,
    Strategy,
    Trial,
    TwoStage,
    lambda_max,
)
from kinlasso_plugins.strategies.auto.intercepts import shrunk_intercepts
from kinlasso_plugins.strategies.auto.noise import Noise, negative_log_likelihood
from kinlasso_plugins.strategies.auto.sources import helpful_pool
from kinlasso_plugins.strategies.auto.steady import steady_setup
from kinlasso_plugins.strategies.two_stage import BOTH, TWO_STAGE

LEVELS = 5.6 * 0.65 ** np.arange(32)
"""Values of lambda_task, in standard errors of a task's gradient. Noise seldom passes the first."""
TEMPER = 0.25
"""Folds share training rows, so held-out likelihoods overstate the evidence. They count this much."""
OPEN_MIND = 0.25
"""The share of a task's prior that ignores the other tasks' verdict, so that an odd task can depart."""
NEGLIGIBLE = 0.02
"""A weight below this share of the task's largest is dropped: it would add features and little else."""


class Auto(TwoStage):
    """All tasks together give a prior over the candidates and λ; each task's own rows update it."""

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        if job.choose_sources:
            job = job.changed(pool=helpful_pool(job) if job.pretrained is None else job.targets)
        if job.pretrained is None and len(np.union1d(job.pool, job.targets)) == 1:
            only_pooled = job.fixed.keys() & self.hyperparameters() == {"lambda_pool"}
            return TWO_STAGE["pooled" if only_pooled else "separate"], job
        return self, job

    def pooled_stage(self, job: Job, setup: Setup) -> PooledStage:
        plain = job.pooled_stage(setup)
        if plain.trial is None or "lambda_task" in job.fixed:
            return plain
        if not (steady := steady_setup(job, setup, plain.trial)):
            return plain
        rival = job.pooled_stage(steady)
        return rival if rival.trial and rival.trial.curve.min() < plain.trial.curve.min() else plain

    def path(self, job: Job, setup: Setup) -> tuple[Floats, Floats]:
        def make() -> tuple[Floats, Floats]:
            noise = Noise.at_null(job, setup)
            if job.pretrained is None and (trial := self.pooled_stage(job, setup).trial):
                noise = noise.held_out(job.pool, trial.by_task[trial.best_step()], trial.sizes.sum(axis=0))
            unit = noise.gradient_error[job.targets]
            top = max(np.max(lambda_max(setup.problem(job.data, job.targets)) / unit), LEVELS[0])
            # Where a weight stands for many rows, λ has far to fall before it reaches the levels.
            approach = LEVELS[0] * 3.0 ** np.arange(np.log(top / LEVELS[0]) // np.log(3), 0, -1)
            return np.r_[1e3 * top, approach, LEVELS], unit

        key = "auto", setup.key, job.fixed.get("lambda_pool"), job.pool.tobytes(), job.targets.tobytes()
        return job.data.memo(key, make)

    def conclude(self, job: Job, trials: Sequence[Trial]) -> Fit:
        if job.one_se or "lambda_task" in job.fixed:
            return super().conclude(job, trials)
        if job.choose_sources and len(job.pool) > len(job.targets):
            return self._conclude_with_sources(job, trials)
        setup, sizes = trials[0].candidate.setup, trials[0].sizes.sum(axis=0)
        losses = np.concatenate([trial.by_task for trial in trials])
        weights = _weights(negative_log_likelihood(setup.loss, losses, sizes))
        ends = np.cumsum([len(trial.curve) for trial in trials])
        fit = self.mix(
            job, list(zip((t.candidate for t in trials), np.split(weights, ends[:-1]), strict=True))
        )
        noise = Noise.at_null(job, setup).held_out(job.targets, (weights * losses).sum(axis=0), sizes)
        return replace(fit, intercept=shrunk_intercepts(job, fit, noise), trials=trials)

    def _conclude_with_sources(self, job: Job, trials: Sequence[Trial]) -> Fit:
        """A target is often too small to choose for itself, so its sources join in the prior."""
        wider = job.changed(targets=job.pool)
        searched = {name for space in self.spaces(job) for name in space}
        points = [{name: trial.candidate.params[name] for name in searched} for trial in trials]
        candidates = [self.candidate(wider, point) for point in points]
        fit = self.conclude(wider, job.scorer.score(candidates, job.pool))
        own = np.searchsorted(job.pool, job.targets)
        params = [fit.params[place] for place in own]
        return replace(fit, coef=fit.coef[own], intercept=fit.intercept[own], params=params, trials=trials)


def _weights(scores: Floats) -> Floats:
    """Posterior weights, options × tasks, from negative log-likelihoods of the same shape."""
    prior = (1 - OPEN_MIND) * softmax(-TEMPER * scores.sum(axis=1)) + OPEN_MIND / len(scores)
    weights = softmax(np.log(prior)[:, None] - TEMPER * scores, axis=0)
    weights[weights < NEGLIGIBLE * weights.max(axis=0)] = 0
    return np.asarray(weights / weights.sum(axis=0))


AUTO = Auto(
    "The default: borrows as much as held-out rows support, task by task.",
    BOTH,
    {"kappa": Range((0, 0.5, 1), low=0, high=1.5), "delta": Range((0, 2), low=0.03, high=30, log=True)},
    each_task=False,
)
