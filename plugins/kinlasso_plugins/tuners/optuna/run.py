"""Scores the trials of a study, and makes the model from the best one or from all."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import optuna
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from kinlasso.plugin import Average, Best, Candidate, Fit, InputError, Job, Params, Recipe, Strategy, Trial
from kinlasso_plugins.tuners.grid import grid_points
from kinlasso_plugins.tuners.optuna.contenders import Contender, Pair
from kinlasso_plugins.tuners.optuna.pareto import (
    area,
    count_features,
)
from kinlasso_plugins.tuners.optuna.scheduler import Scheduler
from kinlasso_plugins.tuners.optuna.space import SearchSpace

EXTRA_STEPS = 3
"""A trial's path goes this many steps past the best λ of comparable trials before it may be pruned."""
REPEATABLE = 0.01
"""A trial that is scored again has the same loss to within this share, which allows for rough fits."""


@dataclass(eq=False)
class Run:
    """The part of a study that this process runs."""

    contenders: dict[Pair, Contender]
    space: SearchSpace
    scheduler: Scheduler
    empty: float | None
    """In a study of error against features, this is the loss of the model with none."""
    scored: list[tuple[Pair, dict[str, Any], Trial]] = field(default_factory=list)
    """This lists the trials that this process has scored, each with its parameters in the study."""

    def step(self) -> bool:
        """Run one trial and return True, or return False if the study has enough."""
        if (trial := self.scheduler.ask()) is None:
            return False
        try:
            scores = self._score(trial)
        except optuna.TrialPruned:
            self.scheduler.tell(trial, None)
        else:
            value, job = float(scores.curve.min()), next(iter(self.contenders.values()))[1]
            if self.empty is not None:
                value = area(scores.curve, trial.user_attrs["features"], job.data.n_features, self.empty)
            self.scheduler.tell(trial, value)
        return True

    def check_best(self, label: str) -> None:
        """Score a resumed study's best trial again. Unlike a fingerprint, that shows changed code."""
        if not (complete := self._complete()):
            return
        best = min(complete, key=lambda trial: trial.values[0])
        stored = min(best.user_attrs.get("losses", best.values))
        found = self._scores_of(best).curve[: best.user_attrs["steps"]].min()
        if not math.isclose(found, stored, rel_tol=REPEATABLE, abs_tol=1e-20):
            raise InputError(
                f"{label} was made with other settings or code: its best trial had the loss {stored:.4g}, and"
                f" now has {found:.4g}. Use the same family, penalty and strategy, or start another study."
            )

    def conclude(self, best: FrozenTrial, step: int | None = None) -> Fit:
        pair = self.space.draw(FixedTrial(best.params))[0]
        (strategy, job), winner = self.contenders[pair], self._scores_of(best)
        if step is None and not takes_the_best(strategy):
            trials = self._all_scores(pair)
            return strategy.conclude(job, trials).changed(trials=trials, strategy=pair[0])
        trials = [scores for other, _, scores in self.scored if other == pair]
        return _fit_of_one(strategy, job, winner, step).changed(trials=trials, strategy=pair[0])

    def _complete(self) -> list[FrozenTrial]:
        return [trial for trial in self.scheduler.finished if trial.state == TrialState.COMPLETE]

    def _scores_of(self, trial: FrozenTrial) -> Trial:
        """Return a complete trial's scores. One from an earlier run or another process is scored again."""
        for _, params, scores in self.scored:
            if params == trial.params:
                return scores
        pair, candidate = self._candidate(trial.params)
        self.scored.append((pair, trial.params, self._scored(pair, candidate, trial.user_attrs["steps"])))
        return self.scored[-1][2]

    def _all_scores(self, pair: Pair) -> list[Trial]:
        """Score a pair's complete trials, and the grid of each case that has none, so that all take part."""
        strategy, job = self.contenders[pair]
        complete = [trial for trial in self._complete() if trial.user_attrs["contender"] == list(pair)]
        tried = {self.space.case(FixedTrial(trial.params), pair) for trial in complete}
        untried = [space for case, space in enumerate(strategy.spaces(job)) if case not in tried]
        grid = [self._at(pair, point) for space in untried for point in grid_points(space)]
        return [*map(self._scores_of, complete), *(self._scored(pair, candidate) for candidate in grid)]

    def _scored(self, pair: Pair, candidate: Candidate, steps: int | None = None, watch: Any = None) -> Trial:
        strategy, job = self.contenders[pair]
        each_task = strategy.each_task and not takes_the_best(strategy)
        return job.scorer.score([candidate], job.targets, each_task=each_task, steps=steps, watch=watch)[0]

    def _candidate(self, params: dict[str, Any]) -> tuple[Pair, Candidate]:
        pair, point = self.space.draw(FixedTrial(params))
        return pair, self._at(pair, point)

    def _at(self, pair: Pair, point: Params) -> Candidate:
        strategy, job = self.contenders[pair]
        candidate = strategy.candidate(job, point)
        # A criterion may score direct candidates in another way, and rivals must be scored alike.
        return replace(candidate, direct=False) if len(self.space.tree) > 1 else candidate

    def _score(self, trial: optuna.Trial) -> Trial:
        pair, candidate = self._candidate(trial.params)
        _, job = self.contenders[pair]
        last_fold = len(job.scorer.folds[candidate.direct]) - 1

        def watch(fold: int, loss: float) -> None:
            trial.report(loss, fold)
            if fold < last_fold and trial.should_prune():
                raise optuna.TrialPruned

        if self.empty is None and (steps := self._steps_before_pruning(pair)):
            scores = self._scored(pair, candidate, steps, watch)
        else:
            scores = self._scored(pair, candidate)
            for fold in range(last_fold + 1):
                so_far = Trial(candidate, scores.losses[: fold + 1], scores.sizes[: fold + 1])
                trial.report(float(so_far.curve.min()), fold)
        trial.set_user_attr("contender", list(pair))
        trial.set_user_attr("steps", len(scores.curve))
        trial.set_user_attr("best_step", scores.best_step())
        steps = len(scores.curve)
        trial.set_user_attr("lambdas", (candidate.lambdas[:steps] * np.median(candidate.unit)).tolist())
        trial.set_user_attr("losses", scores.curve.tolist())
        trial.set_user_attr("features", count_features(job, candidate, steps))
        self.scored.append((pair, trial.params, scores))
        return scores

    def _steps_before_pruning(self, pair: Pair) -> int:
        """Return how many λ a trial scores before pruning, or 0 if no trial of this pair is complete."""
        complete = (trial.user_attrs for trial in self._complete())
        best_steps = [one["best_step"] for one in complete if one["contender"] == list(pair)]
        return max(best_steps) + 1 + EXTRA_STEPS if best_steps else 0


def takes_the_best(strategy: Strategy) -> bool:
    """Tell whether a strategy only picks the least loss, which a study does for it."""
    conclude, selector = type(strategy.innermost).conclude, getattr(strategy.innermost, "selector", None)
    if conclude in (Recipe.conclude, Average.conclude):
        return type(selector) is Best
    return conclude is Strategy.conclude


def _fit_of_one(strategy: Strategy, job: Job, trial: Trial, step: int | None) -> Fit:
    """Fit a trial for all tasks, at a step or else its best, and apply the one-standard-error rule."""
    step = trial.best_step() if step is None else step
    if job.one_se or getattr(getattr(strategy.innermost, "selector", None), "one_se", False):
        step = trial.within_one_se(step)
    return strategy.refit(job, trial.candidate, step)
