"""One fit, from validated observations and the user's settings to a model."""

import warnings
from functools import cache
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._input.arguments import Arguments
from kinlasso._input.observations import Observations
from kinlasso._input.training import TrainingSet
from kinlasso._interfaces.fit import Fit
from kinlasso._interfaces.job import Job
from kinlasso._model.assembly import assemble
from kinlasso._model.model import Model
from kinlasso._model.pretrained import match_pretrained
from kinlasso._search.scorer import Scorer

_blas = cache(ThreadpoolController)


def fit_model(seen: Observations, settings: Arguments) -> tuple[Model, Any]:
    """The model, and the tuner's study if it made one."""
    # The matrices are small and many, so cores are better spent on `n_jobs` than inside BLAS.
    with _blas().limit(limits=1, user_api="blas"):
        prepared = TrainingSet.of(seen, settings)
        strategy, tuner = settings.plugin("strategy"), settings.plugin("tuner")
        job = _job(prepared, settings, strategy.penalty)
        fixed = settings.fixed(strategy, job.setup, prepared.seen.tasks, job.targets)
        fits: list[tuple[Job, Fit]] = []
        strategy, job = strategy.prepare(job.changed(fixed=fixed[0][0]))
        for params, targets in fixed:
            part = job.changed(fixed=params, targets=targets)
            fits.append((part, tuner.tune(strategy, part)))
        model = assemble(prepared, settings, fits)
    if not (gap := max(fit.gap for _, fit in fits)) <= settings.tol:
        warnings.warn(
            f"The solver stopped at a relative gap of {gap:.2g}, above tol={settings.tol:g}."
            f" Raise max_iter (now {settings.max_iter}) or tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return model, fits[0][1].study


def _pretrained(prepared: TrainingSet, given: Any) -> Floats:
    """The coefficients in the fit's units, without those that `penalty_weights` keeps out."""
    if np.ptp(prepared.task_scale) > 0:
        raise InputError(
            "pretrained is in one unit of y, but these tasks are each scaled by their own. Fit one outcome"
            " at a time or, if all have that unit, set scale_tasks=False."
        )
    coef = prepared.design.in_column_units(match_pretrained(given, prepared.encoder, prepared.seen))
    if prepared.penalty_weights is not None:
        coef = np.where(np.isinf(prepared.penalty_weights), 0, coef)
    return coef / prepared.typical_scale


def _job(prepared: TrainingSet, settings: Arguments, default_penalty: str) -> Job:
    setup = settings.setup(prepared.seen.outcome, default_penalty, prepared.penalty_weights, prepared.y_scale)
    criterion = settings.plugin("criterion")
    scorer = Scorer(prepared.data, criterion, lambda: prepared.folds(settings, setup.loss), settings.n_jobs)
    return Job(
        scorer,
        setup,
        targets=np.sort(prepared.targets),
        pool=prepared.pool,
        pretrained=None if settings.pretrained is None else _pretrained(prepared, settings.pretrained),
        choose_sources=settings.target is not None,
        one_se=settings.one_se,
        random_state=settings.seed,
        names=settings.names(prepared.seen.outcome),
    )
