"""The result of a search, and how weighted candidates become one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import Candidate, averaged
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.job import Job, Rescaling
from kinlasso._interfaces.penalty import NonNegative, Penalty
from kinlasso._interfaces.problem import Path
from kinlasso._interfaces.trial import Trial

Mixture: TypeAlias = Sequence[tuple[Candidate, Floats]]
"""Candidates, each with weights of shape (lambdas, targets). A target's weights sum to 1 over all."""


class Member(NamedTuple):
    """One strategy's part in an average."""

    name: str
    share: float
    loss: float
    """Its own mean held-out deviance, or NaN if that was not measured."""
    left_out: str = ""
    """Why it could not take part, as a sentence. Its share is then 0."""


class Panels(NamedTuple):
    """The held-out loss of the projections to growing sets of features. The last is the whole model."""

    features: Ints
    """The number of input columns that any task uses, in rising order."""
    loss: Floats
    """The mean held-out deviance of each."""
    standard_error: Floats
    """The standard error of each loss less the whole model's, from the folds. It is NaN for one fold."""
    chosen: int
    """The place of the panel that the model has."""


@dataclass(frozen=True, eq=False)
class Fit:
    """The models of a job's targets, on standardised features.

    Parameters
    ----------
    coef : array of shape (targets, outputs, features)
        The coefficients.
    intercept : array of shape (targets, outputs)
        The intercepts.
    params : sequence of mappings
        The hyperparameters of each target.
    gap : float
        The largest value of what `tol` bounds.
    penalty : Penalty
        The penalty that was used.
    trials : sequence of Trial, optional
        The scores of the candidates, for `cv_results_`.
    pooled : array of shape (outputs, features), optional
        The coefficients of the pooled stage.
    pooled_trial : Trial, optional
        The scores by which the pooled stage was tuned.
    links : array of shape (groups, givers, receivers), optional
        B, between the tasks of the job's pool.
    flow : array of shape (groups, givers, receivers), optional
        B times the norm of the giver's coefficients.
    group_names : sequence of str, optional
        Names for the first axis of `links`, if that is not the job's feature groups.
    strategy : str, optional
        The strategy's name, if the tuner chose it.
    study : optuna.Study, optional
        The tuner's study.
    mixture : sequence of (Candidate, array), optional
        The candidates and their weights, lambdas × targets, by which the model can be fitted to a fold.
    folds : sequence of Path, optional
        Those fits to each fold's training rows, once they have been made.
    optimism : float, default 0
        How far the summed held-out loss of `folds` lies below that of the best single candidate. Tasks that
        each choose by their own rows gain that much even on noise.
    members : sequence of Member, optional
        The name, the share and the held-out loss of each strategy in an average.
    panels : Panels, optional
        The held-out loss against the number of features, if the model was projected.
    rescaling : Rescaling, optional
        The factors by which tasks were brought to one scale, if any was.
    extras : mapping from str to numbers, text or arrays of these
        What else the strategy has found, such as clusters. Users get it as `extras_`, and it is saved.
    """

    coef: Floats
    intercept: Floats
    params: Sequence[Params]
    gap: float
    penalty: Penalty
    trials: Sequence[Trial] = ()
    pooled: Floats | None = None
    pooled_trial: Trial | None = None
    links: Floats | None = None
    flow: Floats | None = None
    group_names: Sequence[str] | None = None
    strategy: str | None = None
    study: Any = field(default=None, repr=False)
    _: KW_ONLY
    mixture: Mixture = field(default=(), repr=False)
    folds: Sequence[Path] = field(default=(), repr=False)
    optimism: float = 0.0
    members: Sequence[Member] = ()
    panels: Panels | None = None
    rescaling: Rescaling | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)

    def changed(self, **values: Any) -> Self:
        """Copy the fit with other values in some fields.

        Parameters
        ----------
        **values : Any
            The new values, by the names of their fields.

        Returns
        -------
        Fit
            The copy.
        """
        return replace(self, **values)


def one_step(job: Job, candidate: Candidate, step: int) -> Mixture:
    """Return the mixture that gives all targets one candidate at one step of its path."""
    return [(candidate, np.outer(np.arange(step + 1) == step, np.ones(len(job.targets))))]


def mixture_of(trials: Sequence[Trial], weights: Floats) -> Mixture:
    """Divide weights that have a row for each step of each trial among the trials' candidates."""
    ends = np.cumsum([len(trial.curve) for trial in trials])
    return list(zip((trial.candidate for trial in trials), np.split(weights, ends[:-1]), strict=True))


def fit_mixture(job: Job, mixture: Mixture) -> Fit:
    """Fit candidates to all rows and average them.

    Each target reports the hyperparameters of its heaviest candidate and λ, and the fit reports the stages
    of the candidate that is heaviest overall.
    """
    mixture = [(candidate.tuned(), weights) for candidate, weights in mixture if weights.any()]
    calls, places = _calls(job, mixture)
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
    return candidate._report(fit, job.data, paths[heaviest].coef[0] / np.where(share > 0, share, 1))


def fit_folds(job: Job, fit: Fit) -> Fit:
    """Add to a fit the same mixture of candidates, fitted to each fold's training rows."""
    if fit.folds or not fit.mixture:
        return fit
    calls, places = _calls(job, fit.mixture)
    kept = {id(trial.candidate): trial.paths for trial in fit.trials if not trial.candidate.direct}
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
    loss, rows = (part.sum() for part in held_out(job, fit))
    best = min((trial.curve.min() for trial in fit.trials), default=0)
    return fit.changed(optimism=float(max(best * rows / 2 - loss, 0)))


def held_out(job: Job, fit: Fit) -> tuple[Floats, Floats]:
    """Return the targets' validation loss under each of `fit.folds`, and the weight of the rows behind it."""
    pairs = list(zip(job.scorer.folds[False], fit.folds, strict=True)) if fit.folds else []
    loss = [fold.losses(model, job.targets)[0, job.targets].sum() for fold, model in pairs]
    return np.array(loss), np.array([fold.valid.sizes[job.targets].sum() for fold, _ in pairs])


def mean_fit(shares: Floats, fits: Sequence[Fit]) -> Fit:
    """Average the models of several fits and of their folds. All else is as in the first."""

    def mean(arrays: Iterable[Floats]) -> Floats:
        return np.tensordot(shares, list(arrays), 1)

    return fits[0].changed(
        coef=mean(fit.coef for fit in fits),
        intercept=mean(fit.intercept for fit in fits),
        gap=max(fit.gap for fit in fits),
        optimism=max(fit.optimism for fit in fits),
        extras={name: value for fit in reversed(fits) for name, value in fit.extras.items()},
        folds=[
            Path(mean(p.coef for p in paths), mean(p.intercept for p in paths), paths[0].gap)
            for paths in zip(*(fit.folds for fit in fits), strict=False)
        ],
        mixture=[(one, s * w) for s, fit in zip(shares, fits, strict=True) for one, w in fit.mixture if s],
    )


def _calls(job: Job, mixture: Mixture) -> tuple[Mixture, list[Ints]]:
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
    own = [(path.coef[:, place], path.intercept[:, place]) for path, place in zip(paths, places, strict=True)]
    coef, intercept = (np.ascontiguousarray(np.sum(parts, axis=0)) for parts in zip(*own, strict=True))
    return Path(coef, intercept, np.max([path.gap for path in paths], axis=0))
