"""The trade between held-out error and the number of features, which every trial's path traces."""

from collections.abc import Iterator, Sequence

import numpy as np
import optuna
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from kinlasso.plugin import Candidate, Floats, Job, Range, Space, Strategy
from kinlasso_plugins.tuners.optuna.storage import quiet_study

_AT_ONCE = 10
"""This many solutions of a path are held at a time."""


def wider_spaces(strategy: Strategy, job: Job) -> Sequence[Space]:
    """Let the pooled stage's λ rise too, since a task that starts from that model uses all its features."""
    has_pool = "lambda_pool" in strategy.hyperparameters() and job.pretrained is None
    multiples: Space = {"lambda_pool": Range((1, 4, 16), low=1, high=64, log=True)} if has_pool else {}
    return [{**multiples, **space} for space in strategy.spaces(job)]


def count_features(job: Job, candidate: Candidate, steps: int) -> list[int]:
    """Fit the first steps of a path to all rows, and count at each the input columns that any target uses."""
    columns = np.arange(job.data.n_features) if job.columns is None else job.columns
    counts, path = [], None
    for first in range(0, steps, _AT_ONCE):
        path = candidate.fit(job.data, candidate.lambdas[:steps][first : first + _AT_ONCE], path)
        used = np.count_nonzero(path.coef[:, np.isin(candidate.tasks, job.targets)], axis=(1, 2)) > 0
        counts += [len(np.unique(columns[own])) for own in used]
    return counts


def empty_loss(job: Job) -> float:
    """Return the mean held-out deviance of the model with no feature."""
    total = rows = 0.0
    for fold in job.scorer.folds[False]:
        problem = job.setup.problem(fold.train, job.targets)
        path = job.setup.solve(problem.changed(weights=np.full(problem.weights.shape, np.inf)), np.ones(1))
        total += fold.losses(path, job.targets)[0, job.targets].sum()
        rows += fold.valid.sizes[job.targets].sum()
    return float(2 * total / rows)


def area(losses: Floats, features: list[int], most: int, empty: float) -> float:
    """Average a path's least loss with at most k features, over k from 1 to `most` on a log scale."""
    budgets = np.geomspace(1, most, 50)[:, None] * (1 + 1e-9)
    return float(np.where(np.array(features) <= budgets, losses, empty).min(axis=1, initial=empty).mean())


def two_objectives(study: optuna.Study) -> optuna.Study:
    """Return a study of (loss, features) with a trial for each λ of each complete trial of another."""
    both = quiet_study(study_name=study.study_name, directions=["minimize", "minimize"])
    for trial in study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]):
        both.add_trials(list(_points(trial)))
    return both


def _points(trial: FrozenTrial) -> Iterator[FrozenTrial]:
    about = trial.user_attrs
    distributions = trial.distributions | {
        "step": IntDistribution(0, 10_000),
        "lambda_task": FloatDistribution(0, np.finfo(float).max),
    }
    for step, (lam, *values) in enumerate(
        zip(about["lambdas"], about["losses"], about["features"], strict=True)
    ):
        yield create_trial(
            params=trial.params | {"step": step, "lambda_task": lam},
            distributions=distributions,
            values=values,
            user_attrs={"trial": trial.number, "contender": about["contender"]},
        )
