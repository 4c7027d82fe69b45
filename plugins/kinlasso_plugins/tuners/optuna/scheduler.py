"""Hands out trials and stores their results, so that a study has the wanted number and no duplicates."""

import itertools
import threading
from collections.abc import Hashable

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler, BruteForceSampler, GridSampler, RandomSampler
from optuna.trial import FrozenTrial, TrialState

from kinlasso.plugin import report_progress
from kinlasso_plugins.tuners.optuna.space import SearchSpace
from kinlasso_plugins.tuners.optuna.storage import SharedStudy, quiet_study

FINISHED = TrialState.COMPLETE, TrialState.PRUNED
MAX_DUPLICATES = 3
"""Once the sampler has suggested this many duplicates in a row, the next point is drawn at random."""


class LocalStudy(optuna.Study):
    """An in-memory study, which an exhausted sampler may stop even outside `optimize`."""

    def __init__(self, sampler: BaseSampler, pruner: BasePruner) -> None:
        storage = optuna.storages.InMemoryStorage()
        # Hyperband deals trials into brackets by the study's name, which by default is random.
        super().__init__(
            quiet_study(storage=storage, study_name="local").study_name, storage, sampler, pruner
        )
        self.stopped = False

    def stop(self) -> None:
        self.stopped = True


# `Study.optimize` does not replace this class. With several threads, `MaxTrialsCallback` overshoots. TPE
# repeats categorical points, and rejecting the repeats stores hundreds of failed trials. After a kill, the
# heartbeat leaves failed trials in a database, and a journal, which has no heartbeat, shows them as running.
class Scheduler:
    """Runs trials in a local copy of the study, and adds each to the shared study once it has finished.

    A killed process therefore leaves no running trial behind. A point is the set of a trial's parameters.
    """

    def __init__(
        self, shared: SharedStudy, local: LocalStudy, space: SearchSpace, n_trials: int, seed: int
    ) -> None:
        self._shared, self._local, self._space = shared, local, space
        self._n_trials = int(min(n_trials, space.size))
        self._random_sampler = RandomSampler(seed)
        self._lock = threading.Lock()
        self.finished: list[FrozenTrial] = []
        self._stored: dict[int, Hashable] = {}
        """This maps the number of each trial in `finished` to its point."""
        self._seen: set[Hashable] = set()
        """These points are in the local study, finished or running."""
        self._running: dict[Hashable, optuna.Trial] = {}
        with shared.locked():
            self._sync()

    def ask(self) -> optuna.Trial | None:
        """Return a trial with its parameters drawn, or None if enough trials are finished or running."""
        with self._lock:
            count = len(self.finished) + len(self._running.keys() - self._stored.values())
            if count >= self._n_trials or self._local.stopped:
                return None
            exhaustive = isinstance(self._local.sampler, GridSampler | BruteForceSampler)
            trial = self._ask_enqueued() or (self._ask_next() if exhaustive else self._ask_new())
            if trial is None:
                return None
            self._seen.add(_point(trial))
            self._running[_point(trial)] = trial
            return trial

    def tell(self, trial: optuna.Trial, value: float | None) -> None:
        """Store a trial's value, None if it was pruned, unless another process has stored the same point."""
        with self._lock, self._shared.locked():
            self._running.pop(_point(trial), None)
            result = trial.study.tell(trial, value, TrialState.PRUNED if value is None else None)
            if trial.study is self._local:
                self._sync()
                if _point(trial) in self._stored.values():
                    self._local.sampler.reseed_rng()  # Processes that start together have the same seed.
                elif len(self.finished) < self._n_trials:
                    self._shared.study.add_trial(result)
            else:
                self._local.add_trial(result)
            self._sync()

    def _sync(self) -> None:
        """Copy the trials that other processes have finished into the local study."""
        self.finished = self._shared.study.get_trials(deepcopy=False, states=FINISHED)
        for trial in self.finished:
            if trial.number not in self._stored:
                point = self._stored[trial.number] = _point(trial)
                if point not in self._seen:
                    self._seen.add(point)
                    self._local.add_trial(trial)
        report_progress("Tuning", min(len(self.finished), self._n_trials), self._n_trials)

    def _ask_enqueued(self) -> optuna.Trial | None:
        """Start a trial that the user has enqueued, if any. It can only run in the study where it waits."""
        with self._shared.locked():
            if not self._shared.study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
                return None
            trial = self._shared.study.ask()
            self._space.draw(trial)
            return trial

    def _ask_next(self) -> optuna.Trial | None:
        """Start a trial at an exhaustive sampler's next new point, or return None if it has no more."""
        while not self._local.stopped:
            if _point(trial := self._ask_with(self._local.sampler)) not in self._seen:
                return trial
            self._local.tell(trial, state=TrialState.PRUNED)
        return None

    def _ask_new(self) -> optuna.Trial:
        """Start a trial at a new point. Each strategy gets one trial before the sampler may favour any."""
        used = {trial.params.get("strategy") for trial in (*self.finished, *self._running.values())}
        if len(self._space.tree) > 1 and (untried := [name for name in self._space.tree if name not in used]):
            self._local.enqueue_trial({"strategy": untried[0]})
        for duplicates in itertools.count():
            at_random = duplicates >= MAX_DUPLICATES
            trial = self._ask_with(self._random_sampler if at_random else self._local.sampler)
            if _point(trial) not in self._seen:
                break
            # A sampler learns to avoid a pruned trial's point, and ignores a failed trial.
            self._local.tell(trial, state=TrialState.FAIL if at_random else TrialState.PRUNED)
        return trial

    def _ask_with(self, sampler: BaseSampler) -> optuna.Trial:
        usual, self._local.sampler = self._local.sampler, sampler
        try:
            trial = self._local.ask()
            self._space.draw(trial)
        finally:
            self._local.sampler = usual
        return trial


def _point(trial: optuna.Trial | FrozenTrial) -> Hashable:
    return frozenset(trial.params.items())
