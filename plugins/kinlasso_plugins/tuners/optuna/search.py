"""Opens a study, runs the trials that it lacks, and fits the best one to all rows."""

import copy
import math
import os
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.study import StudyDirection
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from kinlasso.plugin import Candidate, Fit, InputError, Job, Params, Strategy, Trial
from kinlasso_plugins.tuners.grid import grid_points
from kinlasso_plugins.tuners.optuna.conclusion import fit_of_one, takes_the_best
from kinlasso_plugins.tuners.optuna.contenders import (
    Choices,
    Contender,
    Pair,
    check_fixed,
    declared,
    enlist,
    is_open,
)
from kinlasso_plugins.tuners.optuna.fingerprint import (
    FORMAT,
    KEY,
    check_format,
    check_same,
    fingerprint,
    plugins,
)
from kinlasso_plugins.tuners.optuna.pareto import (
    area,
    count_features,
    empty_loss,
    two_objectives,
    wider_spaces,
)
from kinlasso_plugins.tuners.optuna.pruner import BehindTheMedian
from kinlasso_plugins.tuners.optuna.scheduler import FINISHED, LocalStudy, Scheduler
from kinlasso_plugins.tuners.optuna.space import SearchSpace, as_tree
from kinlasso_plugins.tuners.optuna.storage import SharedStudy, open_study, quiet_study

EXTRA_STEPS = 3
"""A trial's path goes this many steps past the best λ of comparable trials before it may be pruned."""
REPEATABLE = 0.01
"""A trial that is scored again has the same loss to within this share, which allows for rough fits."""


class Settings(NamedTuple):
    """The arguments of the tuner `Optuna`."""

    n_trials: int
    strategies: Choices
    penalties: Choices
    sampler: optuna.samplers.BaseSampler | None
    pruner: optuna.pruners.BasePruner | None
    study: optuna.Study | str
    storage: str | os.PathLike[str] | None
    pareto: bool


def search(tuner: Settings, strategy: Strategy, job: Job) -> Fit:
    with open_study(tuner.study, tuner.storage) as shared:
        contenders = enlist(strategy, job, tuner.strategies, tuner.penalties)
        strategies = "auto" if is_open(job, tuner.strategies) else sorted({name for name, _ in contenders})
        penalties = (
            sorted({name for _, name in contenders}) if tuner.penalties else job.names.get("penalty", "")
        )
        given = shared.study.sampler if shared.study is tuner.study else tuner.sampler
        finite = isinstance(given, optuna.samplers.BruteForceSampler)
        own = fingerprint(job, strategies, penalties, tuner.pareto)
        own["plugins"] = plugins(job, contenders, declared(strategy, job, tuner.strategies))
        with shared.locked():
            if KEY not in shared.study.user_attrs:
                _check_heeded(tuner, job, contenders)
            space = _stored_space(shared, own, contenders, finite)
            # A resumed study needs a seed of its own, or it would draw the first points again.
            seed = (job.random_state + len(shared.study.get_trials(deepcopy=False))) % 2**32
        sampler = copy.deepcopy(tuner.sampler) or optuna.samplers.TPESampler(seed=seed)
        pruner = tuner.pruner or BehindTheMedian()
        if type(pruner).__module__.startswith("optuna."):  # Some keep what they learn from their first study.
            pruner = copy.deepcopy(pruner)
        if shared.study is tuner.study:
            sampler, pruner = shared.study.sampler, shared.study.pruner
        scheduler = Scheduler(shared, LocalStudy(sampler, pruner), space, tuner.n_trials, seed)
        run = _Run(contenders, space, scheduler, empty_loss(job) if tuner.pareto else None)
        run.check_best(shared.label)
        job.scorer.workers.repeat(run.step)
        study = shared.study
        if tuner.storage is not None:  # A copy can be pickled, and read when the storage is out of reach.
            with shared.locked():
                study = quiet_study(study_name=shared.study.study_name)
                study.set_user_attr(KEY, shared.study.user_attrs[KEY])
                study.add_trials(shared.study.get_trials(states=FINISHED))
    if not tuner.pareto:
        return run.conclude(study.best_trial).changed(study=study)
    both, cap = two_objectives(study), job.max_features if isinstance(job.max_features, int) else math.inf
    point = min(both.best_trials, key=lambda one: (max(one.values[1] - cap, 0), one.values[0]))
    (source,) = (trial for trial in study.trials if trial.number == point.user_attrs["trial"])
    return run.conclude(source, None if cap == math.inf else point.params["step"]).changed(study=both)


def _check_heeded(tuner: Settings, job: Job, contenders: dict[Pair, Contender]) -> None:
    """Refuse to start a study that would ignore something that the user has asked for."""
    if is_open(job, tuner.strategies):
        return
    check_fixed(contenders, job)
    if tuner.pareto and isinstance(job.max_features, int):
        for (name, _), (strategy, _) in contenders.items():
            if name != "auto" and not takes_the_best(strategy):
                raise InputError(
                    f"With pareto and max_features, the model is one point of the front, so the strategy"
                    f" {name!r} could not weigh its candidates. Leave out pareto or max_features."
                )


def _stored_space(
    shared: SharedStudy, own: dict[str, Any], contenders: dict[Pair, Contender], finite: bool
) -> SearchSpace:
    """Store the fingerprint and search space in a new study, or check an old one's. Return the space.

    A study searches the space that it was created with, whatever plugins are installed later.
    """
    study = shared.study
    if study.directions != [StudyDirection.MINIMIZE]:
        raise InputError(f"{shared.label} must have the one direction 'minimize': its value is a loss.")
    if KEY not in study.user_attrs:
        if study.get_trials(deepcopy=False, states=FINISHED):
            raise InputError(f"{shared.label} has trials that kinlasso did not make. Start another study.")
        spaces_of = wider_spaces if own["settings"]["pareto"] else lambda strategy, job: strategy.spaces(job)
        tree = as_tree({pair: spaces_of(*contender) for pair, contender in contenders.items()}, finite)
        study.set_user_attr(KEY, {"format": FORMAT, **own, "space": tree})
    stored = study.user_attrs[KEY]
    check_format(stored, shared.label)
    check_same(stored, own, shared.label)
    for strategy, penalties in stored["space"].items():
        if missing := [penalty for penalty in penalties if (strategy, penalty) not in contenders]:
            raise InputError(
                f"{shared.label} searches the strategy {strategy!r} with the penalty {missing[0]!r}, which is"
                " not installed here or no longer fits."
            )
    space = SearchSpace(stored["space"])
    if finite and math.isinf(space.size):
        raise InputError(
            f"{shared.label} searches intervals, which BruteForceSampler cannot exhaust. Start another study."
        )
    return space


@dataclass(eq=False)
class _Run:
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
        return fit_of_one(strategy, job, winner, step).changed(trials=trials, strategy=pair[0])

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
