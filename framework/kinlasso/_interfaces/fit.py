"""The result of a search, and how it is rescaled, averaged and checked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso._interfaces.candidate import Candidate
from kinlasso._interfaces.criterion import Fold
from kinlasso._interfaces.evaluation import linear_predictors
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.part import Parts
from kinlasso._interfaces.penalty import Penalty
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
    pooled_shift : float, default 0
        What to add to the pooled model's intercept, which is otherwise the best for the training rows.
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
    pooled_shift: float = 0.0
    parts: Parts = field(default_factory=Parts)
    extras: Mapping[str, Any] = field(default_factory=dict)

    @property
    def solution(self) -> Path:
        """The models as a path of length one."""
        return Path(self.coef[None], self.intercept[None], np.array([self.gap]))

    def held_out_predictions(self, job: Job) -> list[Floats]:
        """Predict each fold's validation rows by the model that was fitted without them.

        Array k has the linear predictors, outputs × observations, of `job.scorer.folds[False][k].valid`. Only
        those of the targets mean anything.
        """
        return [linear_predictors(fold.valid, model, job.targets)[0] for fold, model in self._by_fold(job)]

    def held_out_rows(self, job: Job) -> tuple[Ints, Floats]:
        """Join the `held_out_predictions`, and return them after their observations' places in `job.data`."""
        index = np.nonzero([fold.valid.kept for fold, _ in self._by_fold(job)])[1]
        return index, np.concatenate(self.held_out_predictions(job), axis=1)

    def held_out_losses(self, job: Job) -> tuple[Floats, Floats]:
        """Return for each fold the targets' summed loss on its validation rows, and those rows' weight."""
        pairs, targets = self._by_fold(job), job.targets
        loss = [fold.losses(model, targets)[0, targets].sum() for fold, model in pairs]
        return np.array(loss), np.array([fold.valid.sizes[targets].sum() for fold, _ in pairs])

    def held_out_deviance(self, job: Job) -> float:
        """Return twice the targets' mean loss on the folds' validation rows, or NaN without folds."""
        loss, rows = self.held_out_losses(job)
        return float(2 * loss.sum() / (rows.sum() or np.nan))

    def _by_fold(self, job: Job) -> list[tuple[Fold, Path]]:
        return list(zip(job.scorer.folds[False], self.folds, strict=True)) if self.folds else []

    def widened(self, n_features: int) -> Self:
        """Copy the fit for a widened job, with coefficients of 0 for the added features."""

        def padded(coef: Floats) -> Floats:
            return np.pad(coef, [(0, 0)] * (coef.ndim - 1) + [(0, n_features - coef.shape[-1])])

        folds = [replace(path, coef=padded(path.coef)) for path in self.folds]
        pooled = None if self.pooled is None else padded(self.pooled)
        return self.changed(coef=padded(self.coef), pooled=pooled, folds=folds)

    def changed(self, **values: Any) -> Self:
        """Return a copy with other values in some fields."""
        return replace(self, **values)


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
