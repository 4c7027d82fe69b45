"""The result of a search, and how weighted candidates become one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import Candidate, averaged
from kinlasso._interfaces.criterion import Fold
from kinlasso._interfaces.evaluation import linear_predictors
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.part import Parts
from kinlasso._interfaces.penalty import NonNegative, Penalty
from kinlasso._interfaces.problem import Path
from kinlasso._interfaces.trial import Trial

Mixture: TypeAlias = Sequence[tuple[Candidate, Floats]]
"""Candidates, each with weights of shape (lambdas, targets). A target's weights sum to 1 over all."""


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
    strategy : str, optional
        The strategy's name, if the tuner chose it.
    study : optuna.Study, optional
        The tuner's study.
    mixture : sequence of (Candidate, array), optional
        The candidates and their weights, lambdas × targets, by which the model can be fitted to a fold.
    folds : sequence of Path, optional
        Those fits to each fold's training rows, if the job is `with_folds`.
    optimism : float, default 0
        How far the summed held-out loss of `folds` lies below that of the best single candidate. Tasks that
        each choose by their own rows gain that much even on noise.
    parts : Parts, optional
        Results that the model keeps as they are, such as the members of an average.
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
    _: KW_ONLY
    strategy: str | None = None
    study: Any = field(default=None, repr=False)
    mixture: Mixture = field(default=(), repr=False)
    folds: Sequence[Path] = field(default=(), repr=False)
    optimism: float = 0.0
    parts: Parts = field(default_factory=Parts)
    extras: Mapping[str, Any] = field(default_factory=dict)

    @property
    def solution(self) -> Path:
        """The models as a path of length one."""
        return Path(self.coef[None], self.intercept[None], np.array([self.gap]))

    def held_out_predictions(self, job: Job) -> list[Floats]:
        """Predict each fold's validation rows by the model that was fitted without them.

        Parameters
        ----------
        job : Job
            The job of this fit. The rows of fold k are `job.scorer.folds[False][k].valid`.

        Returns
        -------
        list of array of shape (outputs, observations)
            The linear predictors, for each of `folds`. Only those of the targets mean anything.
        """
        return [linear_predictors(fold.valid, model, job.targets)[0] for fold, model in self._by_fold(job)]

    def held_out_losses(self, job: Job) -> tuple[Floats, Floats]:
        """Sum the targets' loss over each fold's validation rows.

        Parameters
        ----------
        job : Job
            The job of this fit.

        Returns
        -------
        loss, rows : array of shape (folds,)
            The sum under each of `folds`, and the weight of the rows behind it.
        """
        pairs, targets = self._by_fold(job), job.targets
        loss = [fold.losses(model, targets)[0, targets].sum() for fold, model in pairs]
        return np.array(loss), np.array([fold.valid.sizes[targets].sum() for fold, _ in pairs])

    def _by_fold(self, job: Job) -> list[tuple[Fold, Path]]:
        return list(zip(job.scorer.folds[False], self.folds, strict=True)) if self.folds else []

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
    mixture = [(candidate, weights) for candidate, weights in mixture if weights.any()]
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
    reported: Fit = candidate._report(fit, job.data, paths[heaviest].coef[0] / np.where(share > 0, share, 1))
    return reported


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
    loss, rows = (part.sum() for part in fit.held_out_losses(job))
    best = min((trial.curve.min() for trial in fit.trials), default=0)
    return fit.changed(optimism=float(max(best * rows / 2 - loss, 0)))


def converted(fit: Fit, source: Job, job: Job) -> Fit:
    """Convert the models of a fit from one job's rescaling of the tasks to another's."""
    if source.rescaling is job.rescaling:
        return fit
    unscaled = np.ones((2, job.data.n_tasks))
    factors = np.divide(source.rescaling or unscaled, job.rescaling or unscaled)
    effects, noise = factors[:, job.targets, None]
    return fit.changed(
        coef=fit.coef * effects[..., None],
        intercept=fit.intercept * noise,
        folds=[Path(own.coef * effects[..., None], own.intercept * noise, own.gap) for own in fit.folds],
    )


def mean_fit(shares: Floats, fits: Sequence[Fit]) -> Fit:
    """Average the models of several fits and of their folds. The first's other results take precedence."""

    def mean(arrays: Iterable[Floats]) -> Floats:
        return np.tensordot(shares, list(arrays), 1)

    return fits[0].changed(
        coef=mean(fit.coef for fit in fits),
        intercept=mean(fit.intercept for fit in fits),
        gap=max(fit.gap for fit in fits),
        optimism=max(fit.optimism for fit in fits),
        extras={name: value for fit in reversed(fits) for name, value in fit.extras.items()},
        parts=Parts(part for fit in reversed(fits) for part in fit.parts),
        folds=[
            Path(mean(p.coef for p in paths), mean(p.intercept for p in paths), paths[0].gap)
            for paths in zip(*(fit.folds for fit in fits), strict=False)
        ],
        mixture=[(one, s * w) for s, fit in zip(shares, fits, strict=True) for one, w in fit.mixture if s],
    )


def check_fit(fit: Fit, job: Job) -> None:
    """Refuse a result that is not a finite model for each of the job's targets."""
    shape = len(job.targets), job.data.n_outputs, job.data.n_features
    strategy = job.names.get("strategy")
    if not isinstance(fit, Fit):
        raise InputError(f"The strategy {strategy!r} or its tuner returns {fit!r} where a Fit is due.")
    if np.shape(fit.coef) != shape or np.shape(fit.intercept) != shape[:2]:
        raise InputError(
            f"The strategy {strategy!r} returns coefficients of the shape {np.shape(fit.coef)}, not {shape}."
            " It must make one model for each of job.targets, and for no other task."
        )
    if not (np.isfinite(fit.coef).all() and np.isfinite(fit.intercept).all()):
        raise InputError(
            f"The strategy {strategy!r} gives coefficients that are not finite, with the loss"
            f" {type(job.setup.loss).__name__} and the penalty {type(job.setup.penalty).__name__}."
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
