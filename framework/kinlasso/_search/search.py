"""One search from start to end: prepare, tune, project, and undo any rescaling of the tasks."""

from collections.abc import Sequence

import numpy as np

from kinlasso._data.arrays import Ints
from kinlasso._errors import InputError
from kinlasso._interfaces.fit import Fit, fit_folds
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
    capped = isinstance(job.max_features, int)
    every = {name: value for params, _ in reversed(fixed) for name, value in params.items()}
    name, lent = job.names.get("strategy", type(strategy).__name__), job.pretrained is not None
    prepared = strategy.prepare(job.changed(fixed=every, in_study=tuner.runs_study, _reads=set()))
    expect(prepared, tuple, strategy, "prepare", "a strategy and the job")
    strategy, job = prepared
    projects = capped or (strategy.projected and job.max_features is None)
    fits = []
    for params, targets in fixed:
        part = job.changed(fixed=params, targets=targets)
        fit = tuner.tune(strategy, part)
        check_fit(fit, part, name)
        if lent and "pretrained" not in job._reads:
            raise InputError(
                f"The strategy {name!r} never reads job.pretrained, so it would ignore that model."
            )
        fits.append(fit_folds(part, fit) if projects and fit.trials else fit)
    fit = _joined(fits, np.argsort(np.concatenate([targets for _, targets in fixed])))
    fit = project(job, fit) if projects else fit
    if job.rescaling is None:
        return job, fit
    effects, noise = (factor[job.targets, None] for factor in job.rescaling)
    coef, intercept = fit.coef * effects[..., None], fit.intercept * noise
    return job, fit.changed(coef=coef, intercept=intercept, rescaling=job.rescaling)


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
        trials=[trial for fit in fits for trial in fit.trials],
        pooled=next((fit.pooled for fit in fits if fit.pooled is not None), None),
        folds=list(map(joined, zip(*(fit.folds for fit in fits), strict=False))),
    )
