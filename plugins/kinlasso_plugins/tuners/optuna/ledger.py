"""Hands out trials and books their results: exactly the wanted number, and no point twice."""

import itertools
import threading
from collections.abc import Hashable

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial, TrialState

from kinlasso.plugin import report_progress
from kinlasso_plugins.tuners.optuna.space import SearchSpace
from kinlasso_plugins.tuners.optuna.storage import Kept, quiet_study

FINISHED = TrialState.COMPLETE, TrialState.PRUNED
PATIENCE = 3
"""After this many known points in a row from the sampler, a new one is drawn at random."""


class Draft(optuna.Study):
    """A study in memory, which a sampler that has run out may stop even outside `optimize`."""

    def __init__(self, sampler: BaseSampler, pruner: BasePruner) -> None:
        storage = optuna.storages.InMemoryStorage()
        super().__init__(
            quiet_study(storage=storage, study_name="draft").study_name, storage, sampler, pruner
        )
        self.stopped = False

    def stop(self) -> None:
        self.stopped = True


class Ledger:
    """Trials run in a private draft of the study, and each enters the kept one whole, once it has finished.

    So a killed process leaves no running trial behind, and nobody has to guess whether one is alive.
    """

    def __init__(self, kept: Kept, draft: Draft, space: SearchSpace, wanted: int, seed: int) -> None:
        self._kept, self._draft, self._space = kept, draft, space
        self._wanted = int(min(wanted, space.size))
        self._chance = RandomSampler(seed)
        self._lock = threading.Lock()
        self.finished: list[FrozenTrial] = []
        self._booked: dict[int, Hashable] = {}
        """The points of `finished`, by trial number."""
        self._known: set[Hashable] = set()
        """The points that the draft has, finished or running."""
        self._running: dict[Hashable, optuna.Trial] = {}
        with kept.exclusive():
            self._catch_up()

    def ask(self) -> optuna.Trial | None:
        """A trial with its point drawn, or None if enough have finished or are about to."""
        with self._lock:
            count = len(self.finished) + len(self._running.keys() - self._booked.values())
            if count >= self._wanted or self._draft.stopped:
                return None
            trial = self._enqueued() or self._new()
            self._known.add(_key(trial))
            self._running[_key(trial)] = trial
            return trial

    def tell(self, trial: optuna.Trial, value: float | None) -> None:
        """Book a trial's value, or None if it was pruned, unless another process has got there first."""
        with self._lock, self._kept.exclusive():
            self._running.pop(_key(trial), None)
            result = trial.study.tell(trial, value, TrialState.PRUNED if value is None else None)
            if trial.study is self._draft:
                self._catch_up()
                if _key(trial) in self._booked.values():
                    self._draft.sampler.reseed_rng()  # Processes that start together draw alike.
                elif len(self.finished) < self._wanted:
                    self._kept.study.add_trial(result)
            else:
                self._draft.add_trial(result)
            self._catch_up()

    def _catch_up(self) -> None:
        self.finished = self._kept.study.get_trials(deepcopy=False, states=FINISHED)
        for trial in self.finished:
            if trial.number in self._booked:
                continue
            point = self._booked[trial.number] = _key(trial)
            if point not in self._known:
                self._known.add(point)
                self._draft.add_trial(trial)
        report_progress("Tuning", min(len(self.finished), self._wanted), self._wanted)

    def _enqueued(self) -> optuna.Trial | None:
        """A trial that the user has put in the queue. It can only run in the study where it waits."""
        with self._kept.exclusive():
            if not self._kept.study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
                return None
            trial = self._kept.study.ask()
            self._space.draw(trial)
            return trial

    def _new(self) -> optuna.Trial:
        """Each strategy gets one trial before the sampler may favour any."""
        seen = {trial.params.get("strategy") for trial in (*self.finished, *self._running.values())}
        if len(self._space.tree) > 1 and (untried := [name for name in self._space.tree if name not in seen]):
            self._draft.enqueue_trial({"strategy": untried[0]})
        for attempt in itertools.count():
            insists = attempt >= PATIENCE
            trial = self._drawn(self._chance if insists else self._draft.sampler)
            if _key(trial) not in self._known:
                break
            # To a sampler, a pruned trial is a poor place to go, and a failed one is nothing.
            self._draft.tell(trial, state=TrialState.FAIL if insists else TrialState.PRUNED)
        return trial

    def _drawn(self, sampler: BaseSampler) -> optuna.Trial:
        usual, self._draft.sampler = self._draft.sampler, sampler
        try:
            trial = self._draft.ask()
            self._space.draw(trial)
        finally:
            self._draft.sampler = usual
        return trial


def _key(trial: optuna.Trial | FrozenTrial) -> Hashable:
    return frozenset(trial.params.items())
