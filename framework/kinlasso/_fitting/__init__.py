"""One fit, from validated observations and the user's settings to a model."""

import warnings
from functools import cache
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from kinlasso._core.job import Job
from kinlasso._core.scorer import Scorer
from kinlasso._core.strategy import Fit
from kinlasso._fitting.assembly import assemble
from kinlasso._fitting.prepared import Prepared
from kinlasso._fitting.settings import Settings
from kinlasso._input.observations import Observations
from kinlasso._input.pretrained import match_pretrained
from kinlasso._model import Model

_blas = cache(ThreadpoolController)


def fit_model(seen: Observations, settings: Settings) -> tuple[Model, Any]:
    """The model, and the tuner's study if it made one."""
    # The matrices are small and many, so cores are better spent on `n_jobs` than inside BLAS.
    with _blas().limit(limits=1, user_api="blas"):
        prepared = Prepared.of(seen, settings)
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


def _job(prepared: Prepared, settings: Settings, default_penalty: str) -> Job:
    setup = settings.setup(prepared.seen.outcome, default_penalty, prepared.penalty_weights, prepared.y_scale)
    pretrained = None
    if settings.pretrained is not None:
        coef = match_pretrained(settings.pretrained, prepared.encoder, prepared.seen)
        pretrained = prepared.design.in_column_units(coef) / prepared.typical_scale
    criterion = settings.plugin("criterion")
    scorer = Scorer(prepared.data, criterion, lambda: prepared.folds(settings, setup.loss), settings.n_jobs)
    return Job(
        scorer,
        setup,
        targets=np.sort(prepared.targets),
        pool=prepared.pool,
        pretrained=pretrained,
        choose_sources=settings.target is not None,
        one_se=settings.one_se,
        random_state=settings.seed,
        names=settings.names(prepared.seen.outcome),
    )
