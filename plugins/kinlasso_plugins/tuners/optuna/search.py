"""Opens a study, runs the trials that it lacks, and fits the best one to all rows."""

import copy
import math
import os
from typing import Any, NamedTuple

import optuna
from optuna.study import StudyDirection

from kinlasso.plugin import Fit, InputError, Job, Strategy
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
    in_stored_order,
    plugins,
)
from kinlasso_plugins.tuners.optuna.pareto import (
    empty_loss,
    two_objectives,
    wider_spaces,
)
from kinlasso_plugins.tuners.optuna.pruner import BehindTheMedian
from kinlasso_plugins.tuners.optuna.run import Run, takes_the_best
from kinlasso_plugins.tuners.optuna.scheduler import FINISHED, LocalStudy, Scheduler
from kinlasso_plugins.tuners.optuna.space import SearchSpace, as_tree
from kinlasso_plugins.tuners.optuna.storage import SharedStudy, open_study, quiet_study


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
            else:
                check_format(stored := shared.study.user_attrs[KEY], shared.label)
                own = in_stored_order(own, stored, job)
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
        run = Run(contenders, space, scheduler, empty_loss(job) if tuner.pareto else None)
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
