"""One run of a study: open it, add the trials that it lacks, and refit the best."""

import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import optuna
from optuna.study import StudyDirection
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from kinlasso.plugin import Candidate, Fit, InputError, Job, Strategy, Trial
from kinlasso_plugins.tuners.optuna.contenders import Contender, Pair, enlist, is_open
from kinlasso_plugins.tuners.optuna.fingerprint import FORMAT, KEY, check_format, check_same, fingerprint
from kinlasso_plugins.tuners.optuna.ledger import FINISHED, Draft, Ledger
from kinlasso_plugins.tuners.optuna.pruner import BehindTheMedian
from kinlasso_plugins.tuners.optuna.space import SearchSpace, Tree, as_tree
from kinlasso_plugins.tuners.optuna.storage import Kept, keep, quiet_study

if TYPE_CHECKING:
    from kinlasso_plugins.tuners.optuna import Optuna

MARGIN = 3
"""Before a trial may be pruned, it walks this many steps past the λ that its rivals have found best."""


def search(tuner: "Optuna", strategy: Strategy, job: Job) -> Fit:
    with keep(tuner.study, tuner.storage) as kept:
        contenders = enlist(strategy, job, tuner.strategies, tuner.penalties)
        strategies = "auto" if is_open(job, tuner.strategies) else sorted({name for name, _ in contenders})
        penalties = (
            sorted({name for _, name in contenders}) if tuner.penalties else job.names.get("penalty", "")
        )
        with kept.exclusive():
            space = SearchSpace(_agree(kept, fingerprint(job, strategies, penalties), contenders))
            # A resumed study needs a seed of its own, or it would draw the first points again.
            seed = (job.random_state + len(kept.study.get_trials(deepcopy=False))) % 2**32
        sampler = copy.deepcopy(tuner.sampler) or optuna.samplers.TPESampler(seed=seed)
        pruner = tuner.pruner or BehindTheMedian()
        if kept.study is tuner.study:
            sampler, pruner = kept.study.sampler, kept.study.pruner
        ledger = Ledger(kept, Draft(sampler, pruner), space, tuner.n_trials, seed)
        run = _Run(contenders, space, ledger)
        job.scorer.workers.repeat(run.step)
        study = kept.study
        if tuner.storage is not None:  # A copy can be pickled, and read when the storage is out of reach.
            with kept.exclusive():
                study = quiet_study(study_name=kept.study.study_name)
                study.set_user_attr(KEY, kept.study.user_attrs[KEY])
                study.add_trials(kept.study.get_trials(states=FINISHED))
    return run.conclude(study.best_trial).changed(study=study)


def _agree(kept: Kept, own: dict[str, Any], contenders: dict[Pair, Contender]) -> Tree:
    """Stamp a new study, or check an old one. It keeps its first space, whatever is installed later."""
    study = kept.study
    if study.directions != [StudyDirection.MINIMIZE]:
        raise InputError(f"{kept.where} must have the one direction 'minimize': its value is a loss.")
    if KEY not in study.user_attrs:
        if study.get_trials(deepcopy=False, states=FINISHED):
            raise InputError(f"{kept.where} has trials that kinlasso did not make. Start another study.")
        tree = as_tree({pair: one.strategy.spaces(one.job) for pair, one in contenders.items()})
        study.set_user_attr(KEY, {"format": FORMAT, **own, "space": tree})
    stored = study.user_attrs[KEY]
    check_format(stored, kept.where)
    check_same(stored, own, kept.where)
    space: Tree = stored["space"]
    for strategy, penalties in space.items():
        if missing := [penalty for penalty in penalties if (strategy, penalty) not in contenders]:
            raise InputError(
                f"{kept.where} searches the strategy {strategy!r} with the penalty {missing[0]!r}, which is"
                " not installed here or no longer fits."
            )
    return space


@dataclass(eq=False)
class _Run:
    contenders: dict[Pair, Contender]
    space: SearchSpace
    ledger: Ledger
    scored: list[tuple[Pair, dict[str, Any], Trial]] = field(default_factory=list)
    """The trials that this process has completed, each with its parameters in the study."""

    def step(self) -> bool:
        """Run one trial, if one is still wanted."""
        if (trial := self.ledger.ask()) is None:
            return False
        try:
            scores = self._score(trial)
        except optuna.TrialPruned:
            self.ledger.tell(trial, None)
        else:
            self.ledger.tell(trial, float(scores.curve.min()))
        return True

    def conclude(self, best: FrozenTrial) -> Fit:
        pair, candidate = self._candidate(best.params)
        strategy, job = self.contenders[pair].strategy, self.contenders[pair].job
        trials = [scores for other, _, scores in self.scored if other == pair]
        winner = next((scores for _, params, scores in self.scored if params == best.params), None)
        if winner is None:  # It is an earlier run's, or another process's.
            (winner,) = job.scorer.score([candidate], job.targets, steps=best.user_attrs["steps"])
            trials.append(winner)
        if strategy.each_task:  # Its own conclusion, task by task, is not what the trial scored.
            fit = strategy.refit(job, winner.candidate, winner.best_step(job.one_se))
        else:
            fit = strategy.conclude(job, [winner])
        return fit.changed(trials=trials, strategy=pair[0])

    def _candidate(self, params: dict[str, Any]) -> tuple[Pair, Candidate]:
        pair, point = self.space.draw(FixedTrial(params))
        candidate = self.contenders[pair].strategy.candidate(self.contenders[pair].job, point)
        # A criterion may score direct candidates in another way, and rivals must be scored alike.
        return pair, replace(candidate, direct=False) if len(self.space.tree) > 1 else candidate

    def _score(self, trial: optuna.Trial) -> Trial:
        pair, candidate = self._candidate(trial.params)
        job = self.contenders[pair].job
        last_fold = len(job.scorer.folds[candidate.direct]) - 1

        def watch(fold: int, loss: float) -> None:
            trial.report(loss, fold)
            if fold < last_fold and trial.should_prune():
                raise optuna.TrialPruned

        if steps := self._steps_to_judge(pair):
            (scores,) = job.scorer.score([candidate], job.targets, steps=steps, watch=watch)
        else:
            (scores,) = job.scorer.score([candidate], job.targets)
            for fold in range(last_fold + 1):
                so_far = Trial(candidate, scores.losses[: fold + 1], scores.sizes[: fold + 1])
                trial.report(float(so_far.curve.min()), fold)
        trial.set_user_attr("contender", list(pair))
        trial.set_user_attr("steps", len(scores.curve))
        trial.set_user_attr("best_step", scores.best_step())
        self.scored.append((pair, trial.params, scores))
        return scores

    def _steps_to_judge(self, pair: Pair) -> int:
        """How far along its path a trial must go to be judged fairly; 0 if no like trial has shown that."""
        complete = (trial.user_attrs for trial in self.ledger.finished if trial.state == TrialState.COMPLETE)
        return max(
            (one["best_step"] + 1 + MARGIN for one in complete if one["contender"] == list(pair)), default=0
        )
