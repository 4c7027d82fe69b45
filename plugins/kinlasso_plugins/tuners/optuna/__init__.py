"""A search by Optuna over strategies, penalties and their hyperparameters."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

from kinlasso.plugin import Fit, InputError, Job, Strategy, Tuner

if TYPE_CHECKING:
    import optuna


@dataclass(frozen=True)
class Optuna(Tuner):
    """Tune the strategy, the penalty and their hyperparameters with an Optuna study.

    Each trial fixes every hyperparameter but λ, and scores a path of λ by the estimator's criterion. Its
    value is the least mean held-out deviance along that path. The best trial is then fitted to all rows. If
    its strategy has a selector other than `Best`, that weighs all the strategy's complete trials instead.

    The estimator's `study_` holds the study. A complete trial's user attributes `lambdas`, `losses` and
    `features` have a number for each λ; `features` counts the columns in use in a fit to all rows.

    Parameters
    ----------
    n_trials : int, default=60
        The total number of trials, counting pruned ones and those that the study has already. A finite
        search space can end the study earlier, because no point is tried twice.
    strategies : sequence of str or mapping, optional
        The strategies to search, as registered names, or as a mapping from a title to a name or a
        `Strategy`. The default is the estimator's strategy or, if that is "auto", every registered strategy
        that suits the data and the settings.
    penalties : sequence of str or mapping, optional
        The penalties to search, in the same forms. The default is the estimator's penalty or, if that is
        "auto", each strategy's own.
    sampler : optuna.samplers.BaseSampler, optional
        The sampler that suggests trials. The default is the tree-structured Parzen estimator (TPE), seeded
        by the estimator's `random_state`. Each fit starts from a copy, so one with a `seed` repeats itself.
    pruner : optuna.pruners.BasePruner, optional
        The rule that stops trials early; each fold is one of its steps. By default a trial stops once its
        loss on two or more folds exceeds the median of at least five complete trials on the same folds.
    study : optuna.Study or str, default="kinlasso"
        The name of the study in `storage`, or a study to add trials to. A study object must minimise, and
        brings its own sampler, pruner and storage.
    storage : str or path-like, optional
        A journal file, or a database URL such as "sqlite:///study.db". A stored study resumes when it is
        run again, and several processes can share it. By default the study stays in memory.
    pareto : bool, default=False
        Whether to study the error against the number of features. The search then favours paths that are
        good at every size, and prunes none. `study_` has two objectives and a trial for each λ, so that its
        `best_trials` are the Pareto front. The model is the front's least error within `max_features`.

    Raises
    ------
    InputError
        If `n_trials` is not a positive integer, `storage` is neither a path nor a URL, a study object
        comes with a `sampler`, a `pruner` or a `storage`, or `pareto` comes with a `pruner`.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso.datasets import make_two_stage
    >>> from kinlasso_plugins.tuners import Optuna
    >>> data = make_two_stage(30)
    >>> model = TransferRegressor("offset", tuner=Optuna(5)).fit(data.X, data.y, task=data.task)
    >>> len(model.study_.trials)
    5
    >>> model.study_.best_params == {"kappa": model.params_["kappa"]}
    True
    """

    n_trials: int = 60
    _: KW_ONLY
    strategies: Sequence[str] | Mapping[str, Any] | None = None
    penalties: Sequence[str] | Mapping[str, Any] | None = None
    sampler: "optuna.samplers.BaseSampler | None" = None
    pruner: "optuna.pruners.BasePruner | None" = None
    study: "optuna.Study | str" = "kinlasso"
    storage: str | os.PathLike[str] | None = field(default=None, repr=False)  # A URL may hold a password.
    pareto: bool = False

    runs_study: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not isinstance(self.n_trials, Integral) or self.n_trials < 1:
            raise InputError(f"n_trials must be a positive whole number, not {self.n_trials!r}.")
        if not isinstance(self.study, str) and (self.sampler or self.pruner or self.storage):
            raise InputError("A study brings its own sampler, pruner and storage. Give them to create_study.")
        if not isinstance(self.storage, str | os.PathLike | None):
            raise InputError(
                "storage must be a file or a URL. For an Optuna storage, pass a study made on it."
            )
        if self.pareto and self.pruner:
            raise InputError("A study with pareto needs every trial's whole path, so it takes no pruner.")
        if self.sampler or not isinstance(self.study, str):  # The caller has imported Optuna already.
            import_module(f"{__name__}.copying").allow_copies()

    def tune(self, strategy: Strategy, job: Job) -> Fit:
        """Run the trials that the study lacks, and return the fit of the best one with the study attached."""
        # Importing Optuna takes longer than many fits, so it is done late. It gets its own thread because
        # Optuna keeps the tracebacks of its optional imports, which would keep this fit's data alive.
        with ThreadPoolExecutor(1) as thread:
            module = thread.submit(import_module, f"{__name__}.search").result()
        settings = module.Settings(*(getattr(self, name) for name in module.Settings._fields))
        fit: Fit = module.search(settings, strategy, job)
        return fit
