"""One search from start to end: prepare, tune, project, and undo any rescaling of the tasks."""

from collections.abc import Sequence

import numpy as np

from kinlasso._data.arrays import Ints
from kinlasso._errors import InputError
from kinlasso._interfaces.fit import Fit, fit_folds, mean_fit
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.problem import Path
from kinlasso._interfaces.strategy import Strategy, Tuner
from kinlasso._search.projection import project
from kinlasso._search.validation import check_fit, expect


def search(
    strategy: Strategy, tuner: Tuner, job: Job, fixed: Sequence[tuple[Params, Ints]]
) -> tuple[Job, Fit]:
    """Fit all targets, given in groups with the same fixed hyperparameters. Returns the prepared job too."""
    every = {name: value for params, _ in reversed(fixed) for name, value in params.items()}
    asked = job.changed(fixed=every, in_study=tuner.runs_study, _reads=set())
    prepared, job = _prepared(strategy, asked)
    projects = isinstance(job.max_features, int) or (prepared.projected and job.max_features is None)
    fit = _tuned(prepared, job, tuner, fixed, projects)
    if others := [_prepared(strategy, asked.changed(pools=[pool])) for pool in job.pools[1:]]:
        fits = [fit, *(_tuned(*other, tuner, fixed, projects) for other in others)]
        shares = np.array([share for _, share in job.pools])
        pooled = [own.coef.mean(axis=0) if own.pooled is None else own.pooled for own in fits]
        fit = mean_fit(shares, fits).changed(pooled=np.tensordot(shares, pooled, 1))
    if fit.pooled is None:
        fit = fit.changed(pooled=job.pretrained)
    fit = project(job, fit, needs_evidence=prepared.projected) if projects else fit
    if job.rescaling is None:
        return job, fit
    effects, noise = (factor[job.targets, None] for factor in job.rescaling)
    coef, intercept = fit.coef * effects[..., None], fit.intercept * noise
    return job, fit.changed(coef=coef, intercept=intercept, rescaling=job.rescaling)


def _prepared(strategy: Strategy, job: Job) -> tuple[Strategy, Job]:
    prepared = strategy.prepare(job)
    expect(prepared, tuple, strategy, "prepare", "a strategy and the job")
    return prepared


def _tuned(
    strategy: Strategy, job: Job, tuner: Tuner, fixed: Sequence[tuple[Params, Ints]], with_folds: bool
) -> Fit:
    """Tune a prepared strategy for each group of targets, and join the fits."""
    name, fits = job.names.get("strategy", type(strategy).__name__), []
    for params, targets in fixed:
        part = job.changed(fixed=params, targets=targets)
        fit = tuner.tune(strategy, part)
        check_fit(fit, part, name)
        if "pretrained" not in job._reads and job.pretrained is not None:
            raise InputError(
                f"The strategy {name!r} never reads job.pretrained, so it would ignore that model."
            )
        fits.append(fit_folds(part, fit) if with_folds and fit.trials else fit)
    return _joined(fits, np.argsort(np.concatenate([targets for _, targets in fixed])))


def _joined(fits: Sequence[Fit], order: Ints) -> Fit:
    """Join the fits of groups of targets, and put the targets in order."""
    if len(fits) == 1:
        return fits[0]

    def joined(paths: Sequence[Path]) -> Path:
        coef, intercept = np.hstack([p.coef for p in paths]), np.hstack([p.intercept for p in paths])
        return Path(coef[:, order], intercept[:, order], paths[0].gap)

    params = [own for fit in fits for own in fit.params]
    return fits[0].changed(
        coef=np.concatenate([fit.coef for fit in fits])[order],
        intercept=np.concatenate([fit.intercept for fit in fits])[order],
        params=[params[k] for k in order],
        gap=float(np.max([fit.gap for fit in fits])),
        optimism=sum(fit.optimism for fit in fits),
        trials=[trial for fit in fits for trial in fit.trials],
        pooled=next((fit.pooled for fit in fits if fit.pooled is not None), None),
        folds=list(map(joined, zip(*(fit.folds for fit in fits), strict=False))),
    )
