"""A search by Optuna over strategies, penalties and their hyperparameters."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from numbers import Integral
from typing import TYPE_CHECKING, Any

from kinlasso.plugin import Fit, InputError, Job, Strategy, Tuner

if TYPE_CHECKING:
    import optuna


@dataclass(frozen=True)
class Optuna(Tuner):
    """An Optuna study over strategies, penalties and hyperparameters, with a path of λ in each trial.

    Parameters
    ----------
    n_trials : the total wanted, counting pruned trials and those that a study has already
    strategies : names, or a mapping from a title to a name or an object. By default the estimator's
        strategy, or if that is "auto", every registered one that fits the job.
    penalties : likewise. By default the estimator's penalty, or each strategy's own.
    sampler, pruner : Optuna's. By default TPE, and a trial stops once it falls behind the median.
    study : a study to add to, with its own sampler and pruner; or the study's name in `storage`
    storage : a journal file or a database URL, where the study outlasts the process and can be shared
    """

    n_trials: int = 60
    _: KW_ONLY
    strategies: Sequence[str] | Mapping[str, Any] | None = None
    penalties: Sequence[str] | Mapping[str, Any] | None = None
    sampler: "optuna.samplers.BaseSampler | None" = None
    pruner: "optuna.pruners.BasePruner | None" = None
    study: "optuna.Study | str" = "kinlasso"
    storage: str | os.PathLike[str] | None = field(default=None, repr=False)  # A URL may hold a password.

    def __post_init__(self) -> None:
        if not isinstance(self.n_trials, Integral) or self.n_trials < 1:
            raise InputError(f"n_trials must be a positive whole number, not {self.n_trials!r}.")
        if not isinstance(self.study, str) and (self.sampler or self.pruner or self.storage):
            raise InputError("A study brings its own sampler, pruner and storage. Give them to create_study.")
        if not isinstance(self.storage, str | os.PathLike | None):
            raise InputError(
                "storage must be a file or a URL. For an Optuna storage, pass a study made on it."
            )

    def tune(self, strategy: Strategy, job: Job) -> Fit:
        # Imported late, as that takes longer than many a fit. And in a thread of its own, as Optuna keeps
        # the tracebacks of its optional imports, which would keep this fit's frames and data for good.
        with ThreadPoolExecutor(1) as thread:
            module = thread.submit(import_module, f"{__name__}.search").result()
        fit: Fit = module.search(self, strategy, job)
        return fit
