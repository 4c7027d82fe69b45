"""One task's effects: by maximum likelihood if it has the rows for that, and otherwise debiased.

Either way, the estimate b of a feature x solves the linearised score equation

    zᵀ(g − H·x∘(b − w)) = 0

in which g and H are the gradient and the information at the starting coefficients, w holds each row's
starting coefficient of x, and the instrument z is the part of x that the other features do not explain.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from kinlasso._analysis.effects.noise import Noise
from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._input.observations import Observations
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.likelihood import Likelihood, Quadratic
from kinlasso._model.separation import separate_together

ROWS_PER_FEATURE, EVENTS_PER_FEATURE = 5, 10
"""A task with this many rows and events for each feature is fitted by maximum likelihood."""
RIDGE = 0.05
"""The instruments' ridge is this times features / rows. More would shorten the intervals, and bias them."""
LONGEST_STEP = 5.0
"""No step of Newton's method moves a row's linear predictor by more than this."""
NEIGHBOURS = 20
"""A column's parts are sought among this many columns, which are those that correlate most with it."""
_NEWTON_STEPS, _SCORING_STEPS, _BLOCK, _TINY = 25, 200, 256, 1e-10
_SATURATED = 30.0
"""A linear predictor with a wider range than this may have stopped only because its residuals underflow."""


@dataclass(frozen=True, eq=False)
class Task:
    """One task's rows, with the coefficients of the fits that did not see them."""

    family: Family
    likelihood: Likelihood
    X: Floats
    start: Floats
    """It has the shape of X."""
    fills: Floats
    """The features that any task never measured. They are 0 unless this is such a task."""
    unit: Ints
    """Each observation's group or, without groups, its row."""
    grouped: bool
    separating: Bools
    """The features whose estimate is infinite, whichever others are in the model."""

    @cached_property
    def held_out(self) -> Quadratic:
        return self.likelihood.around((self.X * self.start).sum(axis=1))

    @cached_property
    def weighting(self) -> Quadratic:
        """The weights under which instruments are made. They must not depend on the rows' outcomes.

        Cox's information does, through the times. Instruments fitted to it would shrink in just the rows that
        it weighs, and the variance would be too small.
        """
        rows = self.likelihood
        return Quadratic(np.zeros(len(self.X)), rows.weight) if rows.has_risk_sets else self.held_out

    @property
    def rows(self) -> float:
        return float(self.likelihood.copies.sum())

    @cached_property
    def obstacle(self) -> str:
        """Why the task says nothing of any effect, or ""."""
        if self.rows < 4 or (self.grouped and len(np.unique(self.unit)) < 3):
            return "too few groups" if self.rows >= 4 else "too few rows"
        return "" if self.likelihood.events > 0 else "constant outcome"


@dataclass(frozen=True, eq=False)
class Estimates:
    """One task's estimates for each feature, which are NaN where the data do not determine them."""

    estimate: Floats
    noise: Noise
    method: str
    predictor: Floats
    """Each row's linear predictor, at the maximum or from the fit that did not see it."""
    separating: Bools
    """The features with no finite estimate. Their values come from a penalised fit, for the tests to use."""
    leak: Floats
    """How much of the effect of each of the task's `fills` each estimate takes on."""
    inflation: Floats
    """Each feature's variance inflation factor."""
    attenuation: float
    """The share by which an omitted covariate of variance 1 shrinks the effects, to first order."""


def likelihood_of(seen: Observations, rows: Ints | slice) -> Likelihood:
    counts = seen.weight_kind != "sampling" and not (seen.weight % 1).any()
    return seen.family.likelihood(seen.y[rows], seen.weight[rows], seen.first_offset[rows], counts)


class Instruments:
    """Makes Z = X·S⁻¹, where S is a task's covariance, shrunk toward that within all tasks, with a ridge."""

    def __init__(self, tasks: list[Task]) -> None:
        self._tasks = tasks

    def of(self, task: Task) -> Floats:
        scale, basis, pooled, ridge, features = self._shared
        X = task.X / scale if basis is None else task.X / scale @ basis
        own = X.T @ task.weighting.information(X) / task.weighting.curvature.sum()
        covariance = (task.rows * own + features * pooled) / (task.rows + features)
        Z = linalg.cho_solve(linalg.cho_factor(covariance + ridge * np.eye(len(own))), X.T).T
        return np.asarray(Z if basis is None else Z @ basis.T)

    @cached_property
    def collinear(self) -> Bools:
        """The features that a few others determine in all tasks, for which there is no instrument.

        Among more columns than rows, each is a combination of many others, and the penalty tells them apart.
        It cannot tell a copy from its original, or a total from its few parts.
        """
        return _in_a_sum(np.vstack([task.X for task in self._tasks]))

    @cached_property
    def _shared(self) -> tuple[Floats, Floats | None, Floats, float, int]:
        X = np.vstack([task.X for task in self._tasks])
        HX = np.vstack([task.weighting.information(task.X) for task in self._tasks])
        HX /= sum(task.weighting.curvature.sum() for task in self._tasks)
        variance = (X * HX).sum(axis=0)
        scale, features = np.sqrt(np.where(variance > _TINY, variance, 1)), int(np.sum(variance > _TINY))
        X, HX, basis = X / scale, HX / scale, None
        if X.shape[1] > len(X):  # Z lies in the span of the rows, which is the smaller space.
            basis = linalg.qr(X.T, mode="economic")[0]
            X, HX = X @ basis, HX @ basis
        ridge = RIDGE * max(features, 1) / sum(task.rows for task in self._tasks)
        return scale, basis, X.T @ HX, max(ridge, _TINY), features


def estimate(task: Task, instruments: Instruments) -> Estimates:
    varying = np.asarray(task.X.any(axis=0))
    features = int(varying.sum())
    if features and task.rows >= 2 * features:
        span, determined = _span(task, varying)
        rows, events = task.rows / ROWS_PER_FEATURE, task.likelihood.events / EVENTS_PER_FEATURE
        if 0 < span.shape[1] <= min(rows, events):
            coef, task = _finite_maximum(task, span)
            if coef is not None:
                at, X = task.likelihood.around(task.X @ coef), task.X @ span
                Z = X @ np.linalg.solve(X.T @ at.information(X), span.T)
                return _solve(task, at, coef, Z, determined, span.shape[1] + 1, "maximum likelihood")
    else:
        determined = varying & ~_has_copy(task.X) & ~instruments.collinear
    return _solve(task, task.held_out, task.start, instruments.of(task), determined, 2, "debiased")


def _span(task: Task, varying: Bools) -> tuple[Floats, Bools]:
    """Return a basis of the coefficients that the rows can tell apart, and the features that lie in it."""
    X, at = task.X[:, varying], task.likelihood.around(-task.likelihood.offset)
    norm = np.sqrt(at.curvature @ X**2 + _TINY**2)
    values, vectors = np.linalg.eigh(X.T @ at.information(X) / np.outer(norm, norm))
    kept, determined = values > _TINY, varying.copy()
    determined[varying] = (vectors[:, ~kept] ** 2).sum(axis=1) < 1e-8
    span = np.zeros((len(varying), kept.sum()))
    span[varying] = vectors[:, kept] / norm[:, None] / np.sqrt(values[kept])
    return span, determined


def _finite_maximum(task: Task, span: Floats) -> tuple[Floats | None, Task]:
    """Return the maximum, if one is found, and the task with any features that separate only together."""
    rows = task.likelihood
    while True:
        coef = _maximum(task, span)
        if rows.is_quadratic or (coef is not None and np.ptp(task.X @ coef) < _SATURATED):
            return coef, task
        if not (more := separate_together(task.X * ~task.separating, rows.y, task.family)).any():
            return coef, task
        task = replace(task, separating=task.separating | more)


def _maximum(task: Task, span: Floats) -> Floats | None:
    """Maximise the likelihood by Newton's method, or return None if that fails.

    A separating feature's effect u over its range has the log-F(1, 1) penalty, log cosh(u/2), which is worth
    half an event.
    """
    X, coef = task.X @ span, task.start.mean(axis=0)
    half_range = task.separating * np.ptp(task.X, axis=0) / 2
    # With the expected information this is Fisher's scoring, which converges only linearly.
    for _ in range(_SCORING_STEPS if task.likelihood.has_expected_information else _NEWTON_STEPS):
        at, pull = task.likelihood.around(task.X @ coef), np.tanh(half_range * coef)
        gradient = X.T @ at.residual - (half_range * pull) @ span
        information = X.T @ at.information(X) + span.T * (half_range**2 * (1 - pull**2)) @ span
        try:
            step = span @ linalg.cho_solve(linalg.cho_factor(information), gradient)
        except linalg.LinAlgError:
            return None
        length = abs(task.X @ step).max()
        if task.likelihood.is_quadratic or length < 1e-7:
            return np.asarray(coef + step)
        coef = coef + step * min(1, LONGEST_STEP / length)
    return None


def _solve(
    task: Task, at: Quadratic, start: Floats, Z: Floats, determined: Bools, fitted: int, method: str
) -> Estimates:
    """Solve the score equations at an expansion whose residuals have lost `fitted` degrees of freedom."""
    X, Z = task.X, at.centred(Z)
    HZ = at.information(Z)
    slope = (HZ * X).sum(axis=0)
    determined = determined & (slope > _TINY * np.sqrt((at.curvature @ Z**2) * (at.curvature @ X**2)))
    slope = np.where(determined, slope, np.nan)
    estimate = (at.residual @ Z + (HZ * X * start).sum(axis=0)) / slope
    explained = at.information(X * (estimate - start))
    noise = Noise.of(task.likelihood, at, Z / slope, explained, fitted, task.unit, task.grouped)
    return Estimates(
        np.where(noise.variance > 0, estimate, np.nan),
        noise,
        method,
        (X * start).sum(axis=1),
        task.separating,
        (HZ / slope).T @ task.fills,
        at.curvature @ (Z / slope) ** 2 * at.curvature.sum(),
        0 if task.likelihood.is_collapsible else at.curvature.sum() / task.likelihood.weight.sum(),
    )


def _has_copy(X: Floats) -> Bools:
    """Find the columns that are a multiple of another.

    Sorted by their angle to an arbitrary direction, such columns are neighbours.
    """
    unit = X / np.where(X.any(axis=0), np.linalg.norm(X, axis=0), 1)
    order = np.argsort(abs(np.random.default_rng(0).normal(size=len(X)) @ unit))
    same = abs((unit[:, order[1:]] * unit[:, order[:-1]]).sum(axis=0)) > 1 - _TINY
    found = np.empty(len(order), bool)
    found[order] = np.r_[same, False] | np.r_[False, same]
    return found


def _in_a_sum(X: Floats) -> Bools:
    """Find the columns that are in a linear relation which the shortage of rows does not explain."""
    found, varying = np.zeros(X.shape[1], bool), np.flatnonzero(X.any(axis=0))
    # Repeated rows would make the table seem taller than it is.
    keys = (X @ np.random.default_rng(0).normal(size=X.shape[1])).round(8)
    distinct = np.unique(keys, return_index=True)[1]
    columns = X.T[np.ix_(varying, distinct)]
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    if len(distinct) >= 2 * len(varying):
        found[varying] = _dependent(columns)
    elif size := min(NEIGHBOURS + 1, len(distinct) // 4):
        rough = columns.astype(np.float32)
        for first in range(0, len(varying), _BLOCK):
            near = np.argpartition(-abs(rough[first : first + _BLOCK] @ rough.T), size - 1)[:, :size]
            found[varying[near[_dependent(columns[near])]]] = True
    return found


def _dependent(vectors: Floats) -> Bools:
    """Mark, in each set of unit vectors, those that are combinations of the others."""
    values, axes = np.linalg.eigh(vectors @ vectors.swapaxes(-1, -2))
    return np.asarray((axes**2 * (values < _TINY)[..., None, :]).sum(axis=-1) > 1e-8)
