"""Starting coefficients without the shrinkage of the strong effects.

Odds ratios and hazard ratios are not collapsible: whatever the starting predictor misses acts as an omitted
covariate, and pulls every estimate toward 0. Most of what a penalised fit misses is the part of the strong
effects that it shrank away, and those are few enough to be fitted without a penalty.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from kinlasso._analysis.effects.within import EVENTS_PER_FEATURE, LONGEST_STEP, Estimates, Task
from kinlasso._data.arrays import Floats, Ints
from kinlasso._model.likelihood import sums_by

NOT_COLLAPSIBLE = "binary", "proportion", "survival"
LEVEL = 0.05
"""The chance of taking noise for a strong effect. Fitting it would inflate the true ones."""
_RIDGE = 0.1
"""It is worth less than one row, and keeps the fit finite if the strong features separate together."""
_NEWTON_STEPS = 50


def unshrunk(tasks: list[Task], first: list[Estimates]) -> list[Task]:
    """Refit the effects that stand out in the first estimates, and one factor on all other coefficients.

    One Newton step then takes each row out of that fit, so that its residual is still held out.
    """
    scopes, features = _strong(tasks, first)
    if not len(features):
        return tasks
    rests, columns = [], []
    for task, scope in zip(tasks, scopes, strict=True):
        rests.append(task.start * (np.bincount(features, scope, task.X.shape[1]) == 0))
        columns.append(np.c_[(task.X * rests[-1]).sum(axis=1), task.X[:, features] * scope])
    coef, information = _maximum(tasks, columns)
    if coef[0] < 0:  # Held-out predictions of noise correlate negatively with the outcome.
        columns = [own * (np.arange(len(coef)) > 0) for own in columns]
        coef, information = _maximum(tasks, columns)
    refitted = []
    for task, X, rest, scope in zip(tasks, columns, rests, scopes, strict=True):
        held_out = coef - _scores(task, X, coef) @ np.linalg.inv(information)
        start = held_out[:, :1] * rest
        np.add.at(start.T, features, (held_out[:, 1:] * scope).T)
        refitted.append(replace(task, start=start))
    return refitted


def _strong(tasks: list[Task], first: list[Estimates]) -> tuple[Floats, Ints]:
    """Find the mean effects, and the departures of one task, that are significant by Bonferroni's rule.

    Return their tasks, as a column of 0 and 1 for each, and their features.
    """
    estimate, events = np.array([one.estimate for one in first]), [task.likelihood.events for task in tasks]
    variance = np.where(np.isnan(estimate), np.inf, [one.noise.variance for one in first])
    estimate, finite = (
        np.nan_to_num(estimate),
        np.isfinite(variance) & ~np.array([o.separating for o in first]),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        mean_variance = 1 / np.sum(1 / variance, axis=0)
        mean = np.sum(estimate / variance, axis=0) * mean_variance
        shared = mean**2 / mean_variance / special.chdtri(1, LEVEL / mean.size)
        own = (estimate - mean) ** 2 / (variance - mean_variance) / special.chdtri(1, LEVEL / estimate.size)
    may_depart = finite & (np.isfinite(variance).sum(axis=0) > 1) & (np.c_[events] >= EVENTS_PER_FEATURE)
    evidence = np.where(np.vstack([finite.any(axis=0), may_depart]), np.vstack([shared, own]), 0)
    count = min(np.sum(evidence > 1), int(sum(events) / EVENTS_PER_FEATURE))
    scope, features = np.unravel_index(np.argsort(-evidence, axis=None)[:count], evidence.shape)
    return ((scope == 0) | (scope == np.c_[1 : len(tasks) + 1])).astype(float), features


def _maximum(tasks: list[Task], columns: list[Floats]) -> tuple[Floats, Floats]:
    """Fit coefficients that all tasks share, by Newton's method. Return them and their information."""
    coef = np.zeros(columns[0].shape[1])
    for _ in range(_NEWTON_STEPS):
        gradient, information = -_RIDGE * coef, _RIDGE * np.eye(len(coef))
        for task, X in zip(tasks, columns, strict=True):
            at = task.likelihood.around(X @ coef)
            gradient, information = gradient + X.T @ at.residual, information + X.T @ at.information(X)
        step = np.linalg.solve(information, gradient)
        length = max(abs(X @ step).max() for X in columns)
        coef = coef + step / max(1, length / LONGEST_STEP)
        if length < 1e-6:
            break
    return coef, information


def _scores(task: Task, X: Floats, coef: Floats) -> Floats:
    """Return the part of the gradient that goes when a row is held out: its group's, or that of one copy."""
    scores = task.likelihood.around(X @ coef).scores(X)
    if not task.grouped:
        return np.asarray(scores / task.likelihood.copies[:, None])
    units, unit = np.unique(task.unit, return_inverse=True)
    return sums_by(unit, scores, len(units))[unit]
