"""Tasks on one scale, so that a noisy or oddly scaled task cannot take over what all of them share.

A task whose coefficients are g times the typical ones, and whose noise is s times as large, is fitted with
y/s and X·g/s. That is weighted least squares for the model w_t = g_t·w. Only clear departures from 1 count,
so most data sets are left exactly as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import chdtr

from kinlasso.plugin import (
    Bools,
    Candidate,
    Floats,
    Job,
    Stage,
    Tasks,
    Trial,
    linear_predictors,
    losses,
    pooled_candidate,
    traits,
)

LEVEL = 1e-4
"""The significance level for a task's spread or noise, on each side."""
Z = 4
"""The standard errors by which a task's calibration slope must differ."""
LEAST_SPREAD, LEAST_NOISE, LEAST_EFFECT = 2.0, 1.5, 1.25
"""Smaller ratios to the typical task are never corrected, however significant."""
LEAST_ROWS = 5
"""In a task of fewer rows, a wide spread of y is taken for noise: one outlier would explain it."""
MOST_WEIGHT = 4
"""The rows of a precise task count for at most this many rows of a typical one."""


@dataclass(frozen=True)
class CommonSpread(Stage):
    """Divide each task's X, and a real y, by its spread if that is clearly not the typical task's."""

    rescales: ClassVar[bool] = True

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        data, y_ratio = job.data, np.ones(job.data.n_tasks)
        # The rivals in a study must see the same data. If no other task lends, none can do harm.
        if job.in_study or job.linearised or (job.pretrained is not None and job.choose_sources):
            return job
        if job.rescaling:  # The tasks now look alike, and factors of 1 would undo what made them so.
            return job
        if traits(job.setup.loss).in_units_of_y:
            y = data.y[:, 0] - data.offset[0]
            y = y - y[data.bounds[data.task]]  # This is exactly 0 where y is constant.
            y = y - (data.sum_by_task(data.weight * y) / data.sizes)[data.task]
            y_ratio = _clear_ratio(data.sum_by_task(data.weight * y**2), data.sizes - 1, LEAST_SPREAD)
        x_ratio = _clear_ratio(data.sizes * data.spreads() ** 2, data.sizes - 1, LEAST_SPREAD)
        few = data.sizes < LEAST_ROWS
        noise = np.where(few, y_ratio.clip(1), y_ratio)
        return job.rescaled(noise if _too_large_to_copy(job) else np.where(few, 1, y_ratio) / x_ratio, noise)


@dataclass(frozen=True)
class CommonEffects(Stage):
    """Rescale each task by regressing its outcomes on the pooled model's held-out predictions.

    It follows `CommonSpread`, which cannot tell large effects from much noise.
    """

    rescales: ClassVar[bool] = True

    def candidates(self, job: Job) -> Sequence[Candidate]:
        if job.in_study or job.pretrained is not None or len(job.pool) < 2 or _too_large_to_copy(job):
            return []
        return [pooled_candidate(job.data, job.setup, job.pool)]

    def select(self, job: Job, trials: Sequence[Trial]) -> Job:
        if not trials or not all(trials[0].paths):
            return job
        slope, error, squares, dof = _calibration(job, trials[0])
        effects, noise = job.rescaling or np.ones((2, len(slope)))
        new_effects = np.where(dof > 0, _effects(job, effects, slope, error, dof > 0), effects)
        if not traits(job.setup.loss).in_units_of_y:
            return job.rescaled(new_effects, noise)
        new_noise = np.where(
            dof > 0, _clear_ratio(squares * noise**2, dof, LEAST_NOISE, new_effects != 1), noise
        )
        spread = job.data.spreads()
        least = (
            new_effects / effects * noise * spread / (_median(spread, job.data.sizes) or 1) / MOST_WEIGHT**0.5
        )
        odd = (new_effects != 1) | (new_noise != 1)
        return job.rescaled(new_effects, np.where(odd, np.maximum(new_noise, least), 1))


def _effects(job: Job, guess: Floats, slope: Floats, error: Floats, scored: Bools) -> Floats:
    """Return the size of each task's effects, from its slope after they were divided by a guess."""
    weight = scored * np.minimum(error**-2, np.median(error[job.pool] ** -2))
    if job.choose_sources:  # The typical task is one that resembles the targets.
        own = job.targets[error[job.targets].argmin()]
        weight = weight * (abs(slope - slope[own]) <= 2 * np.hypot(error, error[own]))
    typical, typical_error = _median(slope, weight), (weight.sum() or 1e-300) ** -0.5
    if typical < Z * typical_error:  # The pooled model predicts too little to measure by.
        return guess
    ratio, error = slope / typical, np.hypot(error, typical_error) / typical
    # A task is like the others if that is likelier than the guess, and not clearly false.
    miss = abs(ratio - 1 / guess)
    # Rescaling repeats the pooled stage, which on large, wide data is worth it only for a gross factor.
    costly = job.data.X.size > 2**20 and job.data.n_features > len(job.data.y)
    least = LEAST_SPREAD if costly else LEAST_EFFECT
    near = (ratio * guess > 1 / least) & (ratio * guess < least)
    same = near | ((miss < Z * error) & (miss <= abs(ratio - 1)))
    return np.where(same, 1, guess * np.where(ratio > 2 * error, ratio, 1))


def _calibration(job: Job, trial: Trial) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each task's calibration slope, its standard error, and the residual squares with their count."""
    data, step = job.data, trial.best_step()
    sums = np.zeros((3, data.n_tasks))
    for fold, path in zip(job.scorer.folds[False], trial.paths, strict=False):
        valid = fold.valid if fold.both is None else fold.both
        assert path is not None
        held_out = np.isin(valid.task, job.pool) & (
            True if fold.both is None else np.isin(valid.rows, fold.valid.rows)
        )
        eta = linear_predictors(valid, path.at(step), job.pool)[0]
        _, gradient, curvature = losses(fold.loss, valid, eta)
        # The predictions are centred by the training rows, whose mean the task's intercept has absorbed.
        train, trained = fold.train, linear_predictors(fold.train, path.at(step), job.pool)[0]
        signal = (eta - valid.offset - _means(train, trained - train.offset)[:, valid.task]) * held_out
        if traits(fold.loss).piecewise_linear:  # Its gradient tells no error's size, so least squares judges.
            residual = eta - valid.y.T - _means(train, trained - train.y.T)[:, valid.task]
            gradient, curvature = valid.weight * residual, valid.weight[None]
        parts = -gradient * signal, curvature * signal**2, held_out * gradient**2 / valid.weight
        sums += [valid.sum_by_task(part.sum(axis=0)) for part in parts]
    score, information, squares = sums
    information, dof = np.maximum(information, 1e-300), np.zeros(data.n_tasks)
    dof[job.pool] = np.maximum(trial.sizes.sum(axis=0) - 2, 0)
    squares = np.maximum(squares - score**2 / information, 0)
    dispersion = np.ones(data.n_tasks)
    if traits(job.setup.loss).in_units_of_y:
        dispersion = (squares + 3 * _median(squares / dof.clip(1), dof)) / (dof + 3)
    elif traits(job.setup.loss).has_dispersion:
        dispersion[job.pool] = np.maximum(2 * trial.by_task[step] / dof[job.pool].clip(1), 1)
    return 1 + score / information, np.sqrt(dispersion.clip(1e-300)) / np.sqrt(information), squares, dof


def _means(data: Tasks, values: Floats) -> Floats:
    """Return the weighted means, outputs × tasks, of values that are outputs × observations."""
    return np.array([data.sum_by_task(data.weight * one) / data.sizes.clip(1e-300) for one in values])


def _clear_ratio(squares: Floats, dof: Floats, least: float, anyway: Bools | bool = False) -> Floats:
    """Return each task's deviation over the typical task's, or 1 unless that is large and significant."""
    known = (dof > 0) & (squares > 0)
    variance = np.divide(squares, dof, out=np.zeros(len(dof)), where=known)
    ratio = np.where(known, variance / (_median(variance, known * np.minimum(dof, np.median(dof))) or 1), 1)
    tail = chdtr(dof.clip(1), dof.clip(1) * ratio)
    clear = (np.minimum(tail, 1 - tail) < LEVEL) & (abs(np.log(ratio)) > 2 * np.log(least))
    return np.sqrt(np.where(clear | anyway, ratio, 1))


def _median(values: Floats, weight: Floats | Bools) -> float:
    return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf")) if weight.any() else 0.0


def _too_large_to_copy(job: Job) -> bool:
    """Tell whether rescaling X by task would take too much memory, as each outcome needs its own rows."""
    copies = len(job.data.rows) / job.data.X.shape[0]
    return bool(copies > 1 and copies * job.data.X.size > 2**26)
