"""Which sources help the targets: ranked by agreement, then checked on the targets' held-out rows."""

import numpy as np
from scipy.special import ndtri

from kinlasso.plugin import (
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


def helpful_pool(job: Job) -> Ints:
    """The targets, and the sources that should lend to them."""
    if len(job.pool) == len(job.targets):
        return job.pool
    order, evidence = _ranked(_agreement(job), job.targets, np.setdiff1d(job.pool, job.targets))
    agrees = evidence > ndtri(1 - LEVEL / len(order))
    # A small target may be unsure of its first source, though the next ones are sure of that one.
    run = 1 + int(np.cumprod(agrees[1:]).sum())
    counts = {len(order), *np.linspace(run, 1, MOST_POOLS).round().astype(int).tolist()}
    if not agrees[0]:  # Otherwise some stay: a pool that fits the targets badly can still be worth a share.
        counts.add(0)

    pools = {count: np.union1d(job.targets, order[:count]) for count in sorted(counts, reverse=True)}
    trials: dict[int, Trial] = {}
    for count, pool in pools.items():
        report_progress("Choosing sources", len(trials), len(pools))
        (trials[count],) = job.scorer.score([pooled_candidate(job.data, job.setup, pool)], job.targets)
    best = min(trials, key=lambda count: trials[count].curve.min())
    if evidence[0] < ndtri(1 - LEVEL) and not _clearly_worse(trials[0], trials[best]):
        return job.targets
    if best == 0 or best > run:
        return pools[best]
    return next(pools[n] for n in pools if n <= run and not _clearly_worse(trials[n], trials[best]))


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


def _ranked(z: Floats, targets: Ints, sources: Ints) -> tuple[Ints, Floats]:
    """The sources, each next the one that agrees most with all before it, and that agreement as a z-value."""
    members, left, evidence = targets.tolist(), sources.tolist(), []
    total = z[targets].sum(axis=0)
    while left:
        source = left.pop(int(np.argmax(total[left])))
        evidence.append(total[source] / np.sqrt(len(members)))
        members.append(source)
        total += z[source]
    return np.array(members[len(targets) :]), np.array(evidence)


def _clearly_worse(trial: Trial, best: Trial) -> bool:
    """Whether the excess loss is above its standard error over the folds."""
    excess = (trial.losses[:, trial.best_step()] - best.losses[:, best.best_step()]).sum(axis=1)
    return bool(excess.mean() > excess.std() / np.sqrt(max(len(excess) - 1, 1)))
