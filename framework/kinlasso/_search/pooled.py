"""The pooled stage: one model for many tasks, each with its own intercept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self, cast

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.hyperparameters import Params, Range, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.mechanism import Knowledge, Learner
from kinlasso._interfaces.problem import Path, Problem
from kinlasso._interfaces.setup import Setup, largest_lambdas
from kinlasso._interfaces.stage import Stage
from kinlasso._interfaces.trial import Trial
from kinlasso._search.staged import StagedCandidate

LAMBDA_RATIOS = 0.8 ** np.arange(60)
"""A path, as multiples of λmax. It reaches 2e-6 because nearly noiseless data wants that."""


@dataclass(frozen=True)
class Pooled(Stage):
    """Fit one penalised model u to the rows of the whole pool, with an intercept for each task.

    Its λ, `lambda_pool`, is the one with the least held-out loss unless the user fixes it. In a recipe's
    space, `lambda_pool` counts in multiples of that best value. After a stage that has set
    `Knowledge.clusters` there is one model for each cluster. Pretrained coefficients take its place.

    Parameters
    ----------
    multiple : float, default 1
        What the best λ is multiplied by.

    Examples
    --------
    >>> from kinlasso.plugin import Pooled, Recipe
    >>> from kinlasso_plugins.mechanisms import Offset
    >>> sorted(Recipe("Start from a sparser pooled model.", [Pooled(2)], [Offset()]).hyperparameters())
    ['kappa', 'lambda_pool', 'lambda_task']
    """

    multiple: float = 1.0

    hyperparameters: ClassVar[Mapping[str, Range | None]] = {"lambda_pool": None}
    takes_pretrained: ClassVar[bool] = True

    def prepare(self, job: Job) -> Job:
        if "lambda_pool" in job.fixed and job.pretrained is not None:
            raise InputError("pretrained takes the place of the pooled stage, so lambda_pool cannot be set.")
        return job

    def adapt(self, job: Job, space: Space) -> Space:
        return {k: v for k, v in space.items() if k != "lambda_pool" or job.pretrained is None}

    def with_params(self, params: Params) -> Self:
        return replace(self, multiple=params.get("lambda_pool", self.multiple))

    def candidates(self, job: Job) -> Sequence[Candidate]:
        return [_candidate(job)] if job.pretrained is None and "lambda_pool" not in job.fixed else []

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        if job.pretrained is not None:
            lender, lacking = job.lender or Pretrained(job.pretrained), not_pretrained(job)
            stage = Completed(lender, lacking, job.pool) if lacking.any() else lender
            return job.changed(stages=(*job.stages, stage))
        if not trials:
            return TunedPooled(_candidate(job), job.fixed["lambda_pool"]).select(job, [])
        (trial,) = trials
        candidate, step = trial.candidate, trial.best_step(job.one_se)
        fitted = zip(job.scorer.folds[candidate.direct], trial.paths, strict=True)
        solved = {fold.train.key: path.at(step) for fold, path in fitted if path and self.multiple == 1}
        lam = self.multiple * float(candidate.lambdas[step])
        return TunedPooled(candidate, lam, replace(trial, paths=()), solved).select(job, [])


@dataclass(frozen=True, eq=False)
class Pretrained(Stage):
    """A stage that gives the same coefficients, outputs × features, whatever the rows."""

    coef: Floats

    def learn(self, data: Tasks, known: Knowledge, setup: Setup) -> Knowledge:
        return known.changed(pooled=self.coef)


@dataclass(frozen=True, eq=False)
class Completed(Stage):
    """Pretrained coefficients, with those of the forced features that they lack fitted to the pool."""

    lender: Learner
    lacking: Bools
    pool: Ints

    def learn(self, data: Tasks, known: Knowledge, setup: Setup) -> Knowledge:
        weights = np.where(self.lacking, 0, np.inf)[None]
        centre = np.asarray(self.lender.learn(data, known, setup).pooled)[None]
        problem = setup.problem(data, self.pool, shared=True).changed(centre=centre, weights=weights)
        return known.changed(pooled=setup.solve(problem, np.ones(1)).coef[0, 0])


@dataclass(frozen=True, eq=False)
class TunedPooled(Stage):
    """The pooled stage at one λ. It fits u to the given rows alone, so that no validation row leaks in."""

    candidate: Candidate
    lam: float
    trial: Trial | None = field(default=None, compare=False)
    """The scores by which `lam` was chosen, if it was."""
    solved: dict[bytes, Path] = field(default_factory=dict, compare=False)
    """The solutions at `lam` that the search has found already, by the key of their rows."""

    def solution(self, data: Tasks, lam: float | None = None) -> Path:
        """Return the fit to `data` at `lam`, by default the chosen one, as a path of length one."""
        if lam in (None, self.lam) and data.key in self.solved:
            return self.solved[data.key]
        return data.cached(_solve, self.candidate, self.lam if lam is None else lam)

    def learn(self, data: Tasks, known: Knowledge, setup: Setup) -> Knowledge:
        coef = self.solution(data).coef[0]
        if known.clusters is None:
            return known.changed(pooled=coef[0])
        # A task outside the pool gets its cluster's model, or zeros if no task of its cluster lends.
        lenders = known.clusters[:, None] == known.clusters[self.candidate.tasks]
        return known.changed(pooled=coef[lenders.argmax(axis=1)] * lenders.max(axis=1)[:, None, None])

    def report(self, fit: Fit, candidate: Candidate, data: Tasks, coef: Floats) -> Fit:
        return fit.changed(gap=max(fit.gap, float(self.solution(data).gap[0])), pooled_trial=self.trial)


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledCandidate(StagedCandidate):
    """One model for all of `tasks`, or for each cluster that the earlier stages find among them."""

    joint: bool = True

    def problem(self, data: Tasks) -> Problem:
        problem = self.transferred(self.setup.problem(data, self.tasks, shared=True), Knowledge())
        return problem.changed(transform=self.transform(data))

    def fit(self, data: Tasks, lambdas: Floats, start: Path | None = None) -> Path:
        if (clusters := self.knowledge(data).clusters) is None:
            return super().fit(data, lambdas, start)
        clusters, shape = clusters[self.tasks], (len(lambdas), len(self.tasks), data.n_outputs)
        path = Path(np.empty((*shape, data.n_features)), np.empty(shape), np.zeros(len(lambdas)))
        for members in np.equal.outer(np.unique(clusters), clusters):
            problem = replace(self, tasks=self.tasks[members]).problem(data)
            found = self.setup.solve(problem, lambdas, None if start is None else start.coef[-1, members][:1])
            path.coef[:, members], path.intercept[:, members] = found.coef, found.intercept
            np.maximum(path.gap, found.gap, out=path.gap)
        return path


def pooled_candidate(data: Tasks, setup: Setup, tasks: Ints) -> PooledCandidate:
    """Describe one model for some tasks, each with its own intercept, on a path from its λmax on `data`.

    `tasks` are in rising order. The result is a frozen dataclass, whose field `mechanisms` may be replaced to
    change the pooled problem.
    """
    top = data.cached(largest_lambdas, setup, tasks, True)[0] or 1.0
    lambdas = top * LAMBDA_RATIOS
    return PooledCandidate(setup=setup, params=setup.fields, tasks=tasks, lambdas=lambdas, direct=True)


def not_pretrained(job: Job) -> Bools:
    """Mark the forced features that the pretrained model lacks. One level of a text column covers all."""
    if (forced := job.setup.forced) is None or job.pretrained is None:
        return np.zeros(job.data.n_features, dtype=bool)
    groups = job.data.groups
    covered = np.logical_or.reduceat(forced & job.pretrained.any(axis=0), groups[:-1])
    return np.asarray(forced & ~covered.repeat(np.diff(groups)))


def _candidate(job: Job) -> PooledCandidate:
    candidate = pooled_candidate(job.data, job.setup, job.pool)
    if not job.stages:
        return candidate
    # A cluster's gradient can be steeper than that of the whole pool, though not than every task's.
    candidate = replace(candidate, stages=cast(tuple[Stage, ...], job.stages), direct=False)
    return replace(candidate, lambdas=(candidate.lambda_max(job).max() or 1.0) * LAMBDA_RATIOS)


def _solve(data: Tasks, candidate: Candidate, lam: float) -> Path:
    return candidate.fit(data, np.append(candidate.lambdas[candidate.lambdas > lam][::2], lam)).at(-1)
