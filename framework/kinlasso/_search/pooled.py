"""The pooled stage: one model for all tasks, each with its own intercept."""

from dataclasses import dataclass, field

import numpy as np

from kinlasso._data.arrays import Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.criterion import Candidate
from kinlasso._interfaces.null import lambda_max
from kinlasso._interfaces.problem import Path, Problem
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.trial import Trial
from kinlasso._search.scorer import Scorer

FALL = 0.8 ** np.arange(60)
"""A path, as shares of λmax. It reaches 2e-6 because nearly noiseless data wants that."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledCandidate(Candidate):
    """One model for all of `tasks`."""

    direct: bool = True

    def problem(self, data: Tasks) -> Problem:
        return self.setup.problem(data, self.tasks, shared=True)


@dataclass(frozen=True, eq=False)
class PooledStage:
    """Gives u for any training rows, fitted to those rows alone, so that no validation row leaks in."""

    candidate: PooledCandidate
    lam: float
    trial: Trial | None = None
    """The scores by which `lam` was chosen, if it was."""
    known: dict[bytes, Path] = field(default_factory=dict)
    """The solutions at `lam` that the search has found already, by the key of their rows."""

    def solution(self, data: Tasks, lam: float | None = None) -> Path:
        """The fit to `data` at `lam`, by default the chosen one: a path of length one."""
        lam = self.lam if lam is None else lam
        if lam == self.lam and data.key in self.known:
            return self.known[data.key]
        lambdas = np.append(self.candidate.lambdas[self.candidate.lambdas > lam][::2], lam)
        return data.memo((self.candidate.token, lam), lambda: self.candidate.fit(data, lambdas).at(-1))


def pooled_candidate(data: Tasks, setup: Setup, tasks: Ints) -> PooledCandidate:
    """One model for `tasks`, on a path from its λmax."""
    top = lambda_max(setup.problem(data, tasks, shared=True))[0]
    return PooledCandidate(setup=setup, params=setup.fields, tasks=tasks, lambdas=(top or 1.0) * FALL)


def choose_pooled(scorer: Scorer, candidate: PooledCandidate, one_se: bool) -> PooledStage:
    """The pooled stage at the λ with the least held-out loss."""
    (trial,) = scorer.score([candidate], candidate.tasks, keep_paths=True)
    step = trial.best_step(one_se)
    fitted = zip(scorer.folds[True], trial.paths, strict=True)
    known = {fold.train.key: path.at(step) for fold, path in fitted if path is not None}
    scores = Trial(candidate, trial.losses, trial.sizes)
    return PooledStage(candidate, float(candidate.lambdas[step]), scores, known)
