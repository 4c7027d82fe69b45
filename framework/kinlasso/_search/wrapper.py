"""Strategies that wrap another, and the innermost one, which fits it for each pool and group of targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinlasso._data.arrays import Ints
from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.fit import Fit, mean_fit
from kinlasso._interfaces.hyperparameters import Params, Space
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.problem import Path, side_by_side
from kinlasso._interfaces.registry import registry
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso._interfaces.trial import Trial
from kinlasso._search.validation import expect


def _delegated(name: str) -> Any:
    return property(lambda self: getattr(self.wrapped, name), doc=f"The wrapped strategy's `{name}`.")


@dataclass(frozen=True, eq=False)
class Wrapper(Strategy):
    """A strategy that changes the job of another before the search, or its fit afterwards.

    A subclass is a frozen dataclass that extends `prepare`, `fit` or both, and calls them through `super()`.
    All else is as in the wrapped strategy. The hook `register_wrappers` puts a subclass around every fit.

    Parameters
    ----------
    strategy : Strategy or str
        The wrapped strategy, or its registered name.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso.datasets import make_two_stage
    >>> from kinlasso.plugin import Wrapper
    >>> class Counted(Wrapper):
    ...     def fit(self, job, tuner):
    ...         fit = super().fit(job, tuner)
    ...         return fit.changed(extras={**fit.extras, "candidates": len(fit.trials)})
    >>> data = make_two_stage(20, alpha=(2, 2))
    >>> TransferRegressor(Counted("offset")).fit(data.X, data.y, task=data.task).extras_
    {'candidates': 7}
    """

    strategy: Strategy | str

    takes_pretrained = True  # The wrapped strategy is asked when it is prepared.
    about = _delegated("about")
    penalty = _delegated("penalty")
    joint = _delegated("joint")
    each_task = _delegated("each_task")
    projected = _delegated("projected")
    chooses_terms = _delegated("chooses_terms")

    @property
    def wrapped(self) -> Strategy:
        """The wrapped strategy. A name is looked up late, since its plugin may still be loading at first."""
        found = (
            registry().resolve("strategy", self.strategy) if isinstance(self.strategy, str) else self.strategy
        )
        if not isinstance(found, Strategy):
            raise InputError(f"{type(self).__name__} wraps a strategy or the name of one, not {found!r}.")
        return found

    @property
    def innermost(self) -> Strategy:
        """The strategy inside all wrappers."""
        return self.wrapped.innermost

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        inner, own = prepared(self.wrapped, job)
        if not isinstance(inner, Wrapper):
            # The choice of sources may have left several pools, and each may need another strategy.
            several = own.pools if len(own.pools) > 1 else ()
            by_pool = [prepared(self.wrapped, job.changed(pools=[pool]))[0] for pool in several]
            inner = _ByPoolAndGroup(inner, by_pool)
        return replace(self, strategy=inner), own

    def fit(self, job: Job, tuner: Tuner) -> Fit:
        return self.wrapped.fit(job, tuner)

    def hyperparameters(self) -> set[str]:
        return self.wrapped.hyperparameters()

    def constants(self) -> Params:
        return self.wrapped.constants()

    def spaces(self, job: Job) -> Sequence[Space]:
        return self.wrapped.spaces(job)

    def candidate(self, job: Job, params: Params) -> Candidate:
        return self.wrapped.candidate(job, params)

    def conclude(self, job: Job, trials: Sequence[Trial]) -> Fit:
        return self.wrapped.conclude(job, trials)

    def refit(self, job: Job, candidate: Candidate, step: int) -> Fit:
        return self.wrapped.refit(job, candidate, step)


def prepared(strategy: Strategy, job: Job) -> tuple[Strategy, Job]:
    """Prepare a strategy, and refuse one that would ignore a pretrained model."""
    result = strategy.prepare(job)
    expect(result, tuple, strategy, "prepare", "a strategy and the job")
    if job.pretrained is not None and not result[0].takes_pretrained:
        raise InputError(
            f"The strategy {registry().name('strategy', strategy)!r} would ignore the pretrained model. If it"
            " reads job.pretrained, it must set takes_pretrained = True."
        )
    return result


@dataclass(frozen=True, eq=False)
class _ByPoolAndGroup(Wrapper):
    """Fits a prepared strategy for each of the job's pools, and for each group of its targets."""

    by_pool: Sequence[Strategy] = ()

    def fit(self, job: Job, tuner: Tuner) -> Fit:
        if not self.by_pool:
            fit = _fit_groups(self.wrapped, job, tuner)
            return fit.changed(pooled=job.pretrained) if fit.pooled is None else fit
        fits = [
            _fit_groups(strategy, job.changed(pool=pool, pools=[(pool, share)]), tuner)
            for strategy, (pool, share) in zip(self.by_pool, job.pools, strict=True)
        ]
        shares = np.array([share for _, share in job.pools])
        pooled = [fit.coef.mean(axis=0) if fit.pooled is None else fit.pooled for fit in fits]
        return mean_fit(shares, fits).changed(pooled=np.tensordot(shares, pooled, 1))


def _fit_groups(strategy: Strategy, job: Job, tuner: Tuner) -> Fit:
    """Fit each group of targets with the hyperparameters that the user has fixed for it."""
    if len(job.fixed_by_group) < 2:
        return strategy.fit(job, tuner)
    parts = [job.changed(fixed=fixed, targets=own, fixed_by_group=()) for fixed, own in job.fixed_by_group]
    order = np.argsort(np.concatenate([part.targets for part in parts]))
    return _joined([strategy.fit(part, tuner) for part in parts], order)


def _joined(fits: Sequence[Fit], order: Ints) -> Fit:
    """Join the fits of groups of targets, and put the targets in order."""

    def joined(paths: Sequence[Path]) -> Path:
        path = side_by_side(paths)
        return Path(path.coef[:, order], path.intercept[:, order], path.gap)

    whole, params = joined([fit.solution for fit in fits]), [own for fit in fits for own in fit.params]
    return fits[0].changed(
        coef=whole.coef[0],
        intercept=whole.intercept[0],
        params=[params[k] for k in order],
        gap=float(whole.gap[0]),
        optimism=sum(fit.optimism for fit in fits),
        trials=[trial for fit in fits for trial in fit.trials],
        pooled=next((fit.pooled for fit in fits if fit.pooled is not None), None),
        folds=list(map(joined, zip(*(fit.folds for fit in fits), strict=False))),
    )
