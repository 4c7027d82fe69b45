"""The strategy and tuner interfaces, and the fit that they produce."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._interfaces.criterion import Candidate
from kinlasso._interfaces.hyperparameters import Params, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.penalty import NonNegative, Penalty
from kinlasso._interfaces.trial import Trial, first_least


@dataclass(frozen=True, eq=False)
class Fit:
    """The models of a job's targets, on standardised features."""

    coef: Floats
    """Targets × outputs × features."""
    intercept: Floats
    """Targets × outputs."""
    params: Sequence[Params]
    """Each target's hyperparameters."""
    gap: float
    """The worst value of what `tol` bounds."""
    penalty: Penalty
    trials: Sequence[Trial] = ()
    pooled: Floats | None = None
    """Outputs × features, if the strategy has a pooled stage."""
    pooled_trial: Trial | None = None
    links: Floats | None = None
    """Groups × giver × receiver, over the job's pool."""
    flow: Floats | None = None
    """Like `links`, times the norm of the giver's coefficients."""
    group_names: Sequence[str] | None = None
    """Names for the first axis of `links`, if that is not the job's feature groups."""
    strategy: str | None = None
    """The strategy's name, if the tuner chose it."""
    study: Any = field(default=None, repr=False)

    def changed(self, **values: Any) -> Self:
        """A copy with other values in some fields."""
        return replace(self, **values)


class Strategy(ABC):
    """A named recipe: what is searched, how a candidate is fitted, and how the scores become a model."""

    about: str = ""
    """One line for users."""
    penalty: str = "l1"
    """The penalty to use unless the user names one."""
    joint: bool = False
    """Whether the tasks are fitted together, so that none can have hyperparameters of its own."""
    each_task: bool = False
    """Whether it chooses for each task on its own, so that a path must go on while any task gains."""

    def prepare(self, job: Job) -> tuple["Strategy", Job]:
        """What to tune in its place, and on what job: a chance to choose sources, or to refuse."""
        return self, job

    @abstractmethod
    def hyperparameters(self) -> set[str]:
        """The names that `params` may fix, besides those of the penalty and the loss."""

    def constants(self) -> Params:
        """The values that make the strategy what it is, which `params` may repeat but not change."""
        return {}

    @abstractmethod
    def spaces(self, job: Job) -> Sequence[Space]:
        """The regions to search, with `job.fixed` applied. `lambda_task` is in them only if it is fixed."""

    @abstractmethod
    def candidate(self, job: Job, params: Params) -> Candidate:
        """The recipe at one point of a space."""

    def conclude(self, job: Job, trials: Sequence[Trial]) -> Fit:
        """The model that the scores speak for. By default, the best candidate and λ for all tasks."""
        best = trials[int(first_least(np.array([trial.curve.min() for trial in trials])))]
        return self.refit(job, best.candidate, best.best_step(job.one_se)).changed(trials=trials)

    def refit(self, job: Job, candidate: Candidate, step: int) -> Fit:
        """Fit one candidate to all rows, at one step of its path."""
        return mixed_fit(job, [(candidate, chosen_steps(np.full(len(job.targets), step)))])


class Tuner(ABC):
    """Decides which candidates to try."""

    @abstractmethod
    def tune(self, strategy: Strategy, job: Job) -> Fit:
        """Score candidates from `strategy.spaces` with `job.scorer`, and let the strategy conclude."""


def chosen_steps(steps: Ints) -> Floats:
    """Weights for `mixed_fit` that pick one step for each target, or none where the step is −1."""
    return np.equal.outer(np.arange(steps.max() + 1), steps).astype(np.float64)


def heaviest_steps(parts: Sequence[tuple[Candidate, Floats]]) -> list[tuple[int, int]]:
    """For each target, its heaviest part and the heaviest step within that."""
    owners = np.argmax([weights.sum(axis=0) for _, weights in parts], axis=0)
    return [(int(part), int(parts[part][1][:, target].argmax())) for target, part in enumerate(owners)]


def mixed_fit(job: Job, parts: Sequence[tuple[Candidate, Floats]]) -> Fit:
    """Fit candidates to all rows, and average them with weights, lambdas × targets, that sum to 1.

    Each target reports the hyperparameters of its heaviest candidate and λ.
    """
    parts = [(candidate, weights) for candidate, weights in parts if weights.any()]
    places = [np.searchsorted(candidate.tasks, job.targets) for candidate, _ in parts]
    calls = []
    for (candidate, weights), place in zip(parts, places, strict=True):
        spread = np.zeros((len(weights), len(candidate.tasks)))
        spread[:, place] = weights
        calls.append((candidate, spread))
    paths = job.scorer.refit(calls)

    params = []
    for target, (part, step) in enumerate(heaviest_steps(parts)):
        candidate, _ = parts[part]
        unit = (
            candidate.unit[places[part][target]] if isinstance(candidate.unit, np.ndarray) else candidate.unit
        )
        lam = float(candidate.lambdas[step] * unit)
        params.append({**candidate.params, "lambda_task": lam})
    setup = parts[0][0].setup
    return Fit(
        coef=np.sum([path.coef[0, place] for path, place in zip(paths, places, strict=True)], axis=0),
        intercept=np.sum(
            [path.intercept[0, place] for path, place in zip(paths, places, strict=True)], axis=0
        ),
        params=params,
        gap=max(float(path.gap[0]) for path in paths),
        penalty=NonNegative(setup.penalty) if setup.nonnegative else setup.penalty,
    )
