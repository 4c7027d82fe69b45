"""The null model, at which a path starts: its intercepts, and λmax."""

import math
from typing import Any, NamedTuple

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.parameters import sliced
from kinlasso._interfaces.penalty import Penalty, dual_norm, prox
from kinlasso._interfaces.problem import Problem
from kinlasso._interfaces.smooth import Losses, Smooth, losses
from kinlasso._interfaces.traits import traits
from kinlasso._jit.dispatch import Generic
from kinlasso._jit.kernel import kernel

_RIDGE_FACTOR = 1e3
"""For a penalty that selects nothing, such as ridge, λmax is this times the gradient, as in glmnet."""


def best_intercepts(loss: Loss, data: Tasks, eta: Floats) -> Floats:
    """Return the intercepts, tasks × outputs, that minimise each task's loss.

    `eta`, outputs × observations, is the linear predictor without intercepts or offset. The intercepts are 0
    for a task with no observations, and where a baseline absorbs them. Where the minimum is at infinity, as
    for a task of one class, the intercept is large enough to make the loss negligible.
    """
    kind = traits(loss)
    if kind.has_baseline:
        return np.zeros((data.n_tasks, data.n_outputs))
    eta = eta + data.offset
    sizes = np.where(data.sizes > 0, data.sizes, 1)[:, None]

    def mean(values: Floats) -> Floats:
        return _by_task(data, data.weight * values) / sizes

    guess = mean(data.y.T - eta if kind.in_units_of_y else -eta)
    if kind.least_squares:
        return guess
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if kind.outcome == "count":  # Newton's method descends an exponential by only 1 a step.
            ratio = np.log(mean(data.y.T) / mean(np.exp(eta + guess[data.task].T)))
            guess += np.where(np.isfinite(ratio), ratio, 0)
        elif kind.outcome == "classes":  # The classes' shares are the answer if eta is constant.
            shares = np.log(mean(data.y.T).clip(1e-12))
            guess += shares - shares.mean(axis=1, keepdims=True)
        return _newton(loss, data, eta, guess, sizes)


def _by_task(data: Tasks, values: Floats) -> Floats:
    return np.column_stack([data.sum_by_task(output) for output in values])


def _newton(loss: Loss, data: Tasks, eta: Floats, intercept: Floats, sizes: Floats) -> Floats:
    """Minimise over the intercepts of all tasks at once, by Newton's method with backtracking."""

    def at(intercept: Floats) -> tuple[Floats, Floats, Floats]:
        total, gradient, curvature = losses(loss, data, eta + intercept[data.task].T)
        return total, _by_task(data, gradient), _by_task(data, curvature)

    total, gradient, curvature = at(intercept)
    # A deviance is a difference of logarithms, so even one near 0 has their rounding.
    rounding = 1e-15 * data.sizes * (not traits(loss).in_units_of_y)
    negligible, moving = 1e-15 * total + rounding / 100, data.sizes > 0
    unit = np.eye(data.n_outputs)
    for _ in range(60):
        if data.n_outputs == 1:
            hessian = curvature[:, :, None]
        else:  # A loss gives only the diagonal, on which the steps would zigzag.
            hessian = np.stack([(at(intercept + 1e-5 * e)[1] - gradient) / 1e-5 for e in unit], axis=2)
            hessian += 1e-8 * curvature.max(axis=1)[:, None, None] * unit
        step = -np.linalg.solve(hessian + 1e-14 * sizes[:, :, None] * unit, gradient[:, :, None])[:, :, 0]
        if data.n_outputs > 1:  # A shift of all classes changes nothing, and would let them drift.
            step -= step.mean(axis=1, keepdims=True)
        step[~moving] = 0
        moving &= -(gradient * step).sum(axis=1) > negligible
        for _ in range(100):
            trial = at(intercept + step)
            worse = ~(trial[0] <= total + 0.1 * (gradient * step).sum(axis=1) + 1e-13 * total + rounding)
            if not (worse & moving).any():
                break
            step[worse] /= 2
        intercept = intercept + step
        total, gradient, curvature = trial
        if not moving.any():
            break
    return intercept


class Point(NamedTuple):
    """The smooth part of a problem, evaluated at some coefficients and the best intercepts for them.

    Attributes
    ----------
    coef : ndarray of shape (n_models, n_outputs, n_features)
        The coefficients.
    intercept : ndarray of shape (n_tasks, n_outputs)
        The intercepts, for every task of the data.
    eta : ndarray of shape (n_outputs, n_observations)
        The linear predictor, with the intercepts and the offset.
    losses : tuple of ndarray
        The result of the function `losses` at `eta`.
    value : ndarray of shape (n_models,)
        Each model's weighted mean loss plus its ridge term.
    gradient : ndarray of shape (n_models, n_outputs, n_features)
        The gradient of `value` with respect to the coefficients.
    """

    coef: Floats
    intercept: Floats
    eta: Floats
    losses: Losses
    value: Floats
    gradient: Floats


def profile(smooth: Smooth, coef: Floats) -> Point:
    """Evaluate the smooth part at `coef`, models × outputs × features, with the best intercepts for it."""
    problem, data = smooth.problem, smooth.data
    eta, intercept = smooth.predictor(coef), np.zeros((data.n_tasks, data.n_outputs))
    if problem.fit_intercept:
        intercept = best_intercepts(problem.loss, data, eta)
    eta += intercept[data.task].T + data.offset
    found, (pull, pull_gradient) = losses(problem.loss, data, eta), smooth.pull(coef)
    gradient = smooth.adjoint(found.gradient) + pull_gradient
    return Point(coef, intercept, eta, found, smooth.by_model(found.total) + pull, gradient)


def lambda_max(problem: Problem) -> Floats:
    """Return each model's λmax, the least λ at which all its penalised coefficients stay at the centre.

    Features of weight 0 are fitted first. If the penalty is not convex, the centre is a local minimum from
    λmax on. It is 0 if no coefficient can move, and the same for all models under a penalty that couples
    them.
    """
    smooth, kind = Smooth.of(problem), traits(problem.penalty)
    coef = np.maximum(problem.centre, 0) if problem.nonnegative else np.array(problem.centre)
    if (problem.weights == 0).any():
        coef = _fit_forced(smooth, coef)
    point = profile(smooth, coef)
    check_finite(problem.loss, point.value, point.gradient)
    z = -point.gradient
    if problem.nonnegative:
        z[(coef == 0) & (z < 0)] = 0

    weights = problem.weights[:, problem.blocks[:-1]]
    if kind.couples_features:
        positive = np.where(problem.weights > 0, problem.weights, np.inf)
        weights = positive.min(axis=1, keepdims=True)
        z *= (np.where(weights < np.inf, weights, 0) / positive)[:, None]
    if kind.couples_tasks:
        z, weights = z.reshape(1, -1, z.shape[2]), weights.min(axis=0, keepdims=True)
    entry = np.empty(z.shape if kind.separable else weights.shape)
    if kind.separable:
        _entry_lambdas(problem.spread_penalty(-1), z.reshape(-1), entry.reshape(-1))
        entry = entry.max(axis=1)
    else:
        _block_entry_lambdas(problem.spread_penalty(*z.shape), z, problem.blocks, entry)
    if np.isinf(entry).any():
        steepest = np.maximum.reduceat(abs(z).max(axis=1), problem.blocks[:-1], axis=1)
        entry = np.where(np.isinf(entry), _RIDGE_FACTOR * steepest, entry)
    return np.resize((entry / np.where(weights > 0, weights, np.inf)).max(axis=1), len(coef))


def check_finite(loss: Loss, *values: Floats) -> None:
    """Raise an `InputError` unless some values of a loss, or of its derivatives, are all finite."""
    if not all(np.isfinite(array).all() for array in values):
        raise InputError(
            f"The loss {type(loss).__name__} or its derivative is not finite on these rows. If it is meant"
            " for some y only, declare its `domain`; and it must be finite at every linear predictor."
        )


def _fit_forced(smooth: Smooth, start: Floats) -> Floats:
    """Fit the unpenalised coefficients, and leave the others as they are in `start`."""
    from scipy.optimize import Bounds, minimize

    problem, data = smooth.problem, smooth.data
    forced = np.broadcast_to((problem.weights == 0)[:, None], start.shape)
    null = profile(smooth, start).value.sum()
    if null == 0:
        return start
    # L-BFGS takes its first step in the units it is given, so free them of those of X and y.
    unit = np.ones(data.n_features)
    for j in np.flatnonzero(forced.any(axis=(0, 1))):
        column = data.X[:, [j]]
        unit[j] = (column.max() - column.min()) or abs(column.max()) or 1
    spread = math.sqrt(null) if traits(problem.loss).in_units_of_y else 1
    unit = np.broadcast_to(spread / unit, start.shape)[forced]
    coef = start.copy()

    def objective(free: Floats) -> tuple[float, Floats]:
        coef[forced] = unit * free
        point = profile(smooth, coef)
        return point.value.sum() / null, unit * point.gradient[forced] / null

    bounds = Bounds(0, np.inf) if problem.nonnegative else None
    options = {"ftol": 0, "gtol": 1e-11, "maxiter": 1000, "maxcor": 30}
    best = minimize(
        objective, start[forced] / unit, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    coef[forced] = unit * best.x
    return coef


@kernel
def _entry_lambdas(penalty: Penalty, z: Floats, entry: Floats) -> None:
    for j in range(len(z)):
        entry[j] = _entry_lambda(sliced(penalty, j), z[j])


@kernel
def _block_entry_lambdas(penalty: Penalty, z: Floats, blocks: Ints, entry: Floats) -> None:
    for model in range(len(z)):
        for b in range(len(blocks) - 1):
            block = model, slice(None), slice(blocks[b], blocks[b + 1])
            entry[model, b] = _entry_lambda(sliced(penalty, block), z[block])


@Generic
def _entry_lambda(penalty: Penalty, z: Any) -> Any:
    """Return the λ below which a block whose gradient is −z enters the model."""


@_entry_lambda.when(lambda kind: dual_norm.find(kind) is not None)
def _by_dual_norm(penalty: Penalty, z: Any) -> Any:
    return dual_norm(penalty, z)


@Generic
def _total(penalty: Penalty, x: Any) -> Any:
    """Return the sum of a number or of a block, whichever the penalty takes."""


_total.when(lambda kind: traits(kind).separable)(lambda penalty, x: x)
_total.when(lambda kind: True)(lambda penalty, x: x.sum())


@_entry_lambda.when(lambda kind: True)
def _by_bisection(penalty: Penalty, z: Any) -> float:
    step = 1e-4  # Short, so that the prox of a concave penalty does not jump to a far minimum.
    size = math.sqrt(_total(penalty, z * z))
    low, high = 0.0, 1e6 * size
    rest = prox(penalty, 0.0 * z, step, high)  # This is 0, unless the penalty is off centre.
    for halvings in range(71):
        middle = (low + high) / 2 if halvings else high
        moved = np.abs(prox(penalty, rest + step * z, step, middle) - rest)
        if _total(penalty, moved > 1e-12 * np.abs(rest)):
            low = middle
        else:
            high = middle
        if low == high > 0 and not halvings:
            return math.inf
    return high
