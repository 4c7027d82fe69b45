"""Which sources help the targets: ranked by agreement, then checked on the targets' held-out rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from kinlasso.plugin import (
    Bools,
    Floats,
    Ints,
    Job,
    Path,
    Smooth,
    Trial,
    lambda_max,
    linear_predictors,
    pooled_candidate,
    profile,
    report_progress,
)

SKETCH = np.array([0.5, 0.25])
"""The path, in shares of each task's λmax, to a rough model that is never empty."""
LEVEL = 0.05
"""The chance of taking some unrelated source for one that agrees."""
MOST_POOLS = 8


class Ranking(NamedTuple):
    """Sources, each next the one that agrees most with the targets and all before it."""

    order: Ints
    evidence: Floats
    """Each one's agreement with those before it, as a z-value."""

    @property
    def agrees(self) -> Bools:
        return np.asarray(self.evidence > ndtri(1 - LEVEL / max(len(self.order), 1)))

    @property
    def run(self) -> int:
        """How many belong together. A small target may be unsure of the first, though the next are sure."""
        return 1 + int(np.cumprod(self.agrees[1:]).sum())


def helpful_pool(job: Job) -> Ints:
    """The targets, and the sources that should lend to them."""
    if len(job.pool) == len(job.targets):
        return job.pool
    z = _agreement(job)
    ranking = _ranked(z, job.targets, np.setdiff1d(job.pool, job.targets))
    if ranking.evidence[0] < 0:  # All point the wrong way, so one that validates well does so by chance.
        return job.targets
    pool, trial = _best_pool(job, ranking)
    # A first source that no other backs may lead by chance, ahead of several that belong together.
    if ranking.run == 1:
        second = _ranked(z, job.targets, ranking.order[1:])
        if second.run > 1 and second.evidence[0] > 0:
            rival, rival_trial = _best_pool(job, second)
            if _clearly_worse(trial, rival_trial):
                return rival
    return pool


def _best_pool(job: Job, ranking: Ranking) -> tuple[Ints, Trial]:
    """The targets with as many of the first sources as their held-out rows support."""
    order, run = ranking.order, ranking.run
    counts = {len(order), *np.linspace(run, 1, MOST_POOLS).round().astype(int).tolist()}
    if not ranking.agrees[0]:  # Otherwise some stay: a pool that fits badly can still be worth a share.
        counts.add(0)

    pools = {count: np.union1d(job.targets, order[:count]) for count in sorted(counts, reverse=True)}
    trials: dict[int, Trial] = {}
    for count, pool in pools.items():
        report_progress("Choosing sources", len(trials), len(pools))
        (trials[count],) = job.scorer.score([pooled_candidate(job.data, job.setup, pool)], job.targets)
    best = min(trials, key=lambda count: trials[count].curve.min())
    if ranking.evidence[0] < ndtri(1 - LEVEL) and not _clearly_worse(trials[0], trials[best]):
        best = 0
    elif 0 < best <= run:
        best = next(n for n in pools if n <= run and not _clearly_worse(trials[n], trials[best]))
    return pools[best], trials[best]


def _agreement(job: Job) -> Floats:
    """Tasks × tasks: score tests of whether each one's own model predicts the other's rows, as z-values."""
    data, setup, everyone = job.data, job.setup, np.arange(job.data.n_tasks)
    problem = setup.problem(data, everyone)
    top = lambda_max(problem)[:, None]
    models = setup.solve(problem.changed(weights=problem.weights * np.where(top > 0, top, 1)), SKETCH).coef[
        -1
    ]
    residual = -profile(Smooth.of(problem), problem.centre).losses.gradient

    z = np.zeros((data.n_tasks, data.n_tasks))
    no_intercepts = np.zeros((1, data.n_tasks, data.n_outputs))
    for task, coef in enumerate(models):
        path = Path(coef[None, None], no_intercepts, np.zeros(1))
        eta = linear_predictors(data, path, everyone)[0] - data.offset
        eta -= np.array([data.sum_by_task(data.weight * output) / data.sizes for output in eta])[:, data.task]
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
    return Ranking(np.array(members[len(targets) :]), np.array(evidence))


def _clearly_worse(trial: Trial, best: Trial) -> bool:
    """Whether the excess loss is above its standard error over the folds."""
    excess = (trial.losses[:, trial.best_step()] - best.losses[:, best.best_step()]).sum(axis=1)
    return bool(excess.mean() > excess.std() / np.sqrt(max(len(excess) - 1, 1)))
