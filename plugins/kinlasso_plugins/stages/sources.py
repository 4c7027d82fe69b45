"""Which sources help the targets: ranked by agreement, then checked on the targets' held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import ndtri

from kinlasso.plugin import (
    Bools,
    Candidate,
    Floats,
    Ints,
    Job,
    Setup,
    Smooth,
    Stage,
    Tasks,
    Trial,
    bare_predictor,
    lambda_max,
    means_by,
    pooled_candidate,
    profile,
)
from kinlasso_plugins.selectors.noise import negative_log_likelihood

ROUGH_PATH = np.array([0.5, 0.25])
"""The path, in shares of each task's λmax, to a rough model that is never empty."""
LEVEL = 0.05
"""The significance level: the chance of taking some unrelated source for one that agrees."""
MOST_POOLS = 8
WINDOW = 3.0
"""A pool's weight falls in a line, to 0 where its held-out log-likelihood is this far below the best."""


@dataclass(frozen=True)
class Sources(Stage):
    """Leave out of the pool the sources that do not help the targets, if the user has named targets.

    A score test asks whether each task's rough Lasso predicts each other task's rows. The sources are ranked
    by these tests, and nested pools of them are cross-validated on the targets' rows. Where those rows cannot
    tell pools apart, the search averages their models. With pretrained coefficients, no source lends.

    Examples
    --------
    >>> from kinlasso.plugin import Pooled, Recipe
    >>> from kinlasso_plugins.mechanisms import Offset
    >>> from kinlasso_plugins.stages import Sources
    >>> careful = Recipe("Offset from the helpful sources.", [Sources(), Pooled()], [Offset()])
    """

    chooses_pool: ClassVar[bool] = True

    def candidates(self, job: Job) -> Sequence[Candidate]:
        pools = (ranking.pool(count) for ranking in _rankings(job) for count in ranking.counts)
        return [pooled_candidate(job.data, job.setup, pool) for pool in pools]

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        if job.pools:
            return job.changed(pool=job.pools[0][0])
        if not trials:
            return job.changed(pool=job.targets) if job.choose_sources else job
        scores = iter(trials)
        scored = [(one, {count: next(scores) for count in one.counts}) for one in _rankings(job)]
        first, *second = (one.best(own) for one, own in scored)
        chosen = second[0] if second and _clearly_worse(first, second[0]) else first
        if job.in_study or job.one_se or "lambda_task" in job.fixed:  # These ask for a single model.
            return job.changed(pool=chosen.candidate.tasks)
        rivals = [own[n] for one, own in scored for n in own if n in (len(one.order), one.run, 0)]
        pools = _shares(job, [chosen, *rivals])
        return job.changed(pool=pools[0][0], pools=pools)


class Ranking(NamedTuple):
    """Sources in order, each next the one that agrees most with the targets and all sources before it."""

    targets: Ints
    order: Ints
    evidence: Floats
    """Each source's agreement with those before it, as a z-value."""

    @property
    def agrees(self) -> Bools:
        """Whether each source's agreement is significant, after Bonferroni's correction."""
        return np.asarray(self.evidence > ndtri(1 - LEVEL / max(len(self.order), 1)))

    @property
    def run(self) -> int:
        """The number of leading sources that agree. The first always counts: a small target tests weakly."""
        return 1 + int(np.cumprod(self.agrees[1:]).sum())

    @property
    def counts(self) -> list[int]:
        """The numbers of sources in the pools that are worth scoring, largest first."""
        counts = {len(self.order), *np.linspace(self.run, 1, MOST_POOLS).round().astype(int).tolist()}
        # If the first source agrees, some stay: a pool that fits badly can still be worth a share.
        return sorted(counts if self.agrees[0] else counts | {0}, reverse=True)

    def pool(self, count: int) -> Ints:
        """Return the targets with the first `count` sources."""
        return np.union1d(self.targets, self.order[:count])

    def best(self, trials: dict[int, Trial]) -> Trial:
        """Choose the largest pool that the targets' held-out rows support, from the trials by count."""
        best = min(trials, key=lambda count: trials[count].curve.min())
        if self.evidence[0] < ndtri(1 - LEVEL) and not _clearly_worse(trials[0], trials[best]):
            best = 0
        elif 0 < best <= self.run:
            best = next(n for n in trials if n <= self.run and not _clearly_worse(trials[n], trials[best]))
        return trials[best]


def _rankings(job: Job) -> list[Ranking]:
    """Return the rankings whose pools are scored: none, the plain one, or also one without its leader."""
    if job.pools or not job.choose_sources or job.pretrained is not None or len(job.pool) == len(job.targets):
        return []
    z = job.data.cached(_agreement, job.setup)
    first = _ranked(z, job.targets, np.setdiff1d(job.pool, job.targets))
    if first.evidence[0] < 0:  # All point the wrong way, so one that validates well does so by chance.
        return []
    # A first source that no other backs may lead by chance, ahead of several that belong together.
    second = _ranked(z, job.targets, first.order[1:])
    return [first, second] if first.run == 1 and second.run > 1 and second.evidence[0] > 0 else [first]


def _shares(job: Job, trials: Sequence[Trial]) -> list[tuple[Ints, float]]:
    """Weigh the pools of some trials by their held-out likelihoods. The largest pool comes first."""
    distinct = {trial.candidate.tasks.tobytes(): trial for trial in trials}.values()
    trials = sorted(distinct, key=lambda trial: -len(trial.candidate.tasks))
    losses = np.array([trial.by_task[trial.best_step()] for trial in trials])
    scores = negative_log_likelihood(job.setup.loss, losses, trials[0].sizes.sum(axis=0)).sum(axis=1)
    weights = np.maximum(scores.min() + WINDOW - scores, 0)
    shares = (weights / weights.sum()).tolist()
    return [(trial.candidate.tasks, share) for trial, share in zip(trials, shares, strict=True) if share]


def _agreement(data: Tasks, setup: Setup) -> Floats:
    """Test whether each task's own model predicts each other's rows. Returns z-values, tasks × tasks."""
    everyone = np.arange(data.n_tasks)
    problem = setup.problem(data, everyone)
    top = lambda_max(problem)[:, None]
    scaled = problem.changed(weights=problem.weights * np.where(top > 0, top, 1))
    models = setup.solve(scaled, ROUGH_PATH).coef[-1]
    residual = -profile(Smooth.of(problem), problem.centre).losses.gradient

    z = np.zeros((data.n_tasks, data.n_tasks))
    for task, coef in enumerate(models):
        eta = bare_predictor(data, coef[None], everyone)
        eta -= means_by(data.task, eta.T, data.weight)[data.task].T
        score = (residual * eta).sum(axis=0)
        spread = np.sqrt(data.sum_by_task(score**2 / data.weight))
        np.divide(data.sum_by_task(score), spread, out=z[task], where=spread > 0)
    return np.asarray((z + z.T) / 2)


def _ranked(z: Floats, targets: Ints, sources: Ints) -> Ranking:
    members, left, evidence = targets.tolist(), sources.tolist(), []
    # Tasks that agree repeat each other's evidence, so a sum of their z-values varies more than chance.
    own = np.sqrt(np.maximum(z.diagonal(), 1))
    correlation = np.clip(z / np.outer(own, own), 0, 1)
    np.fill_diagonal(correlation, 1)
    total, variance = z[targets].sum(axis=0), correlation[np.ix_(targets, targets)].sum()
    while left:
        source = left.pop(int(np.argmax(total[left])))
        evidence.append(total[source] / np.sqrt(variance))
        total, variance = total + z[source], variance + 1 + 2 * correlation[source, members].sum()
        members.append(source)
    return Ranking(targets, np.array(members[len(targets) :]), np.array(evidence))


def _clearly_worse(trial: Trial, best: Trial) -> bool:
    """Tell whether the excess loss is above its standard error over the folds."""
    excess = (trial.losses[:, trial.best_step()] - best.losses[:, best.best_step()]).sum(axis=1)
    return bool(excess.mean() > excess.std() / np.sqrt(max(len(excess) - 1, 1)))
