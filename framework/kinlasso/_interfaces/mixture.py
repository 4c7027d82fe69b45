"""How weighted candidates are fitted and averaged, on all rows and on each fold."""

from collections.abc import Sequence

import numpy as np

from kinlasso._data.arrays import Ints
from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import averaged
from kinlasso._interfaces.fit import Fit, Mixture
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.penalty import NonNegative
from kinlasso._interfaces.problem import Path


def fit_mixture(job: Job, mixture: Mixture) -> Fit:
    """Fit candidates to all rows and average them.

    Each target reports the hyperparameters of its heaviest candidate and λ, and the fit reports the stages
    of the candidate that is heaviest overall.
    """
    mixture = [(candidate, weights) for candidate, weights in mixture if weights.any()]
    calls, places = _over_all_tasks(job, mixture)
    paths = job.scorer.refit(calls)

    totals = np.array([weights.sum(axis=0)[place] for (_, weights), place in zip(calls, places, strict=True)])
    params = []
    for target, part in enumerate(totals.argmax(axis=0)):
        (candidate, weights), place = calls[part], places[part][target]
        params.append(candidate._params_at(int(weights[:, place].argmax()), place))
    heaviest = int(totals.sum(axis=1).argmax())
    (candidate, weights), setup = calls[heaviest], calls[heaviest][0].setup
    total = _total(paths, places)
    fit = Fit(
        coef=total.coef[0],
        intercept=total.intercept[0],
        params=params,
        gap=float(total.gap[0]),
        penalty=NonNegative(setup.penalty) if setup.nonnegative else setup.penalty,
        mixture=mixture,
    )
    share = weights.sum(axis=0)[:, None, None]
    reported: Fit = candidate._report(fit, job.data, paths[heaviest].coef[0] / np.where(share > 0, share, 1))
    return reported


def fit_folds(job: Job, fit: Fit) -> Fit:
    """Add to a fit the same mixture of candidates, fitted to each fold's training rows."""
    if fit.folds or not fit.mixture:
        return fit
    calls, places = _over_all_tasks(job, fit.mixture)
    kept = {
        id(trial.candidate): trial.paths for trial in fit.trials if job.scorer.fits_folds(trial.candidate)
    }
    known = [[path for path in kept.get(id(candidate), ()) if path] for candidate, _ in calls]
    refitted = job.scorer.refit_folds([call for call, paths in zip(calls, known, strict=True) if not paths])
    folds = []
    for fold, others in enumerate(map(iter, refitted)):
        own = [
            averaged(paths[fold], call[1]) if paths else next(others)
            for call, paths in zip(calls, known, strict=True)
        ]
        folds.append(_total(own, places))
    fit = fit.changed(folds=folds)
    loss, rows = (part.sum() for part in fit.held_out_losses(job))
    best = min((trial.curve.min() for trial in fit.trials), default=0)
    return fit.changed(optimism=float(max(best * rows / 2 - loss, 0)))


def _over_all_tasks(job: Job, mixture: Mixture) -> tuple[Mixture, list[Ints]]:
    """Extend the weights to all of each candidate's tasks, and find the targets' places among those."""
    calls, places = [], []
    for candidate, weights in mixture:
        # A task that is fitted without being a target gets the targets' mean weights.
        spread = np.repeat(weights.mean(axis=1, keepdims=True), len(candidate.tasks), axis=1)
        places.append(np.searchsorted(candidate.tasks, job.targets))
        if not np.isin(job.targets, candidate.tasks).all() or (np.diff(candidate.tasks) <= 0).any():
            raise InputError(
                f"The tasks of {type(candidate).__name__} must include job.targets, in increasing order, but"
                f" are {candidate.tasks.tolist()} for the targets {job.targets.tolist()}."
            )
        spread[:, places[-1]] = weights
        calls.append((candidate, spread))
    return calls, places


def _total(paths: Sequence[Path], places: Sequence[Ints]) -> Path:
    """Sum the targets' solutions, which lie at other places in each path."""
    own = [(path.coef[:, place], path.intercept[:, place]) for path, place in zip(paths, places, strict=True)]
    coef, intercept = (np.ascontiguousarray(np.sum(parts, axis=0)) for parts in zip(*own, strict=True))
    return Path(coef, intercept, np.max([path.gap for path in paths], axis=0))
