"""Starting coefficients without the shrinkage of the strong effects.

Odds ratios and hazard ratios are not collapsible: whatever the starting predictor misses acts as an omitted
covariate, and pulls every estimate toward 0. Most of what a penalised fit misses is the part of the strong
effects that it shrank away, and those are few enough to be fitted without a penalty.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from kinlasso._analysis.effects.within import EVENTS_PER_FEATURE, LONGEST_STEP, Estimates, Task
from kinlasso._data.arrays import Bools, Floats, Ints, sums_by

SCREEN = 0.01
"""An effect is a candidate if its first estimate has a p-value below this."""
LEVEL = 0.05
"""The chance of taking any noise for a strong effect. Fitting it would inflate the true ones."""
_RIDGE = 0.1
"""It is worth less than one row, and keeps the fit finite if the strong features separate together."""
_NEWTON_STEPS = 50


def unshrunk(tasks: list[Task], first: list[Estimates]) -> list[Task]:
    """Refit the effects that stand out in the first estimates, and one factor on all other coefficients.

    One Newton step then takes each row out of that fit, so that its residual is still held out.
    """
    scopes, features, tests = _candidates(tasks, first)
    if len(features):
        kept = _significant(*_maximum(tasks, _columns(tasks, scopes, features)), LEVEL / tests)
        scopes, features = scopes[:, kept], features[kept]
    if not len(features):
        return tasks
    columns = _columns(tasks, scopes, features)
    coef, information = _maximum(tasks, columns)
    if coef[0] < 0:  # Held-out predictions of noise correlate negatively with the outcome.
        columns = [own * (np.arange(len(coef)) > 0) for own in columns]
        coef, information = _maximum(tasks, columns)
    refitted = []
    for task, X, scope in zip(tasks, columns, scopes, strict=True):
        held_out = coef - _scores(task, X, coef) @ np.linalg.inv(information)
        start = held_out[:, :1] * _rest(task, features[scope])
        np.add.at(start.T, features, (held_out[:, 1:] * scope).T)
        refitted.append(replace(task, start=start))
    return refitted


def _candidates(tasks: list[Task], first: list[Estimates]) -> tuple[Bools, Ints, Ints]:
    """Find the mean effects, and the departures of one task from a mean, that may be strong.

    Return for each a column that marks its tasks, its feature, and the number of its kind that were tested.
    """
    estimate, events = np.array([one.estimate for one in first]), [task.likelihood.events for task in tasks]
    variance = np.where(np.isnan(estimate), np.inf, [one.noise.variance for one in first])
    estimate = np.nan_to_num(estimate)
    finite = np.isfinite(variance) & ~np.array([one.separating for one in first])
    with np.errstate(divide="ignore", invalid="ignore"):
        mean_variance = 1 / np.sum(1 / variance, axis=0)
        mean = np.sum(estimate / variance, axis=0) * mean_variance
        shared = mean**2 / mean_variance
        own = (estimate - mean) ** 2 / (variance - mean_variance)
    may_depart = finite & (np.isfinite(variance).sum(axis=0) > 1) & (np.c_[events] >= EVENTS_PER_FEATURE)
    evidence = np.where(np.vstack([finite.any(axis=0), may_depart]), np.vstack([shared, own]), 0)
    count = min(np.sum(evidence > special.chdtri(1, SCREEN)), int(sum(events) / EVENTS_PER_FEATURE))
    scope, features = np.unravel_index(np.argsort(-evidence, axis=None)[:count], evidence.shape)
    scopes = (scope == 0) | (scope == np.c_[1 : len(tasks) + 1])
    return scopes, features, np.where(scope == 0, mean.size, estimate.size)


def _significant(coef: Floats, information: Floats, levels: Floats) -> Ints:
    """Drop the weakest effect until each passes Wald's test. The first coefficient is the rest's factor."""
    coef, covariance = coef[1:], np.linalg.inv(information)[1:, 1:]
    kept, needed = np.arange(len(coef)), special.chdtri(1, levels)
    while len(kept) and (evidence := coef[kept] ** 2 / np.diag(covariance)[kept] / needed[kept]).min() < 1:
        weakest = kept[evidence.argmin()]
        slopes = covariance[weakest] / covariance[weakest, weakest]
        coef, covariance = coef - slopes * coef[weakest], covariance - np.outer(slopes, covariance[weakest])
        kept = kept[kept != weakest]
    return kept


def _columns(tasks: list[Task], scopes: Bools, features: Ints) -> list[Floats]:
    """Return each task's held-out predictor without the strong features, and then those features."""
    return [
        np.c_[(task.X * _rest(task, features[scope])).sum(axis=1), task.X[:, features] * scope]
        for task, scope in zip(tasks, scopes, strict=True)
    ]


def _rest(task: Task, features: Ints) -> Floats:
    return task.start * ~np.isin(np.arange(task.X.shape[1]), features)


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
    unit = np.unique(task.unit, return_inverse=True)[1]
    return sums_by(unit, scores)[unit]
