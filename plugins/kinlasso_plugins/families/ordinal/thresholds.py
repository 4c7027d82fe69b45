"""The thresholds that are likeliest given a linear predictor, by Newton's method.

A row of class k lies between the thresholds θ_{k−1} and θ_k, and its negative log likelihood is

    softplus(η − θ_k) + softplus(θ_{k−1} − η) − log(1 − exp(θ_{k−1} − θ_k))

Only the last term joins two thresholds, so the Hessian is tridiagonal. Here y has a column of shares for each
class, and none of those columns is all 0.
"""

import math

import numpy as np

from kinlasso.plugin import Floats, compiled

_STEPS, _HALVINGS = 200, 60


@compiled
def softplus(x: float) -> tuple[float, float, float]:
    """Return log(1 + exp x) and its first two derivatives."""
    odds = math.exp(-abs(x))
    rarer = odds / (1 + odds)
    return max(x, 0.0) + math.log1p(odds), 1 - rarer if x > 0 else rarer, rarer * (1 - rarer)


@compiled
def expand(y: Floats, eta: Floats, weight: Floats, theta: Floats) -> tuple[float, Floats, Floats, Floats]:
    """Return the negative log likelihood, its gradient in θ, and its Hessian's diagonal and couplings.

    The coupling k is minus the Hessian's entry for the thresholds k − 1 and k.
    """
    count, total = len(theta), 0.0
    gradient, diagonal, coupling, sizes = np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count)
    for i in range(len(weight)):
        for k in range(count):
            sizes[k] += weight[i] * y[i, k]
            for share, side in (y[i, k], -1.0), (y[i, k + 1], 1.0):
                if share > 0:
                    value, first, second = softplus(side * (theta[k] - eta[i]))
                    total += weight[i] * share * value
                    gradient[k] += weight[i] * share * side * first
                    diagonal[k] += weight[i] * share * second
    for k in range(1, count):
        gap = theta[k] - theta[k - 1]
        if not gap > 0:
            return math.inf, gradient, diagonal, coupling
        inside = -math.expm1(-gap)
        push = sizes[k] * math.exp(-gap) / inside
        total -= sizes[k] * math.log(inside)
        gradient[k - 1] += push
        gradient[k] -= push
        coupling[k] = push / inside
    return total, gradient, diagonal, coupling


@compiled
def pivots(diagonal: Floats, coupling: Floats) -> Floats:
    """Return D of the Hessian's factors L·D·Lᵀ, without a subtraction. `diagonal` lacks the couplings."""
    found, carried = np.empty(len(diagonal)), 0.0
    for k in range(len(diagonal)):
        own = diagonal[k] + carried + 1e-100
        following = coupling[k + 1] if k + 1 < len(diagonal) else 0.0
        found[k], carried = own + following, own * following / (own + following)
    return found


@compiled
def _newton_step(gradient: Floats, diagonal: Floats, coupling: Floats) -> Floats:
    pivot, step = pivots(diagonal, coupling), -gradient
    for k in range(1, len(step)):
        step[k] += coupling[k] * step[k - 1] / pivot[k - 1]
    for k in range(len(step) - 1, -1, -1):
        step[k] = (step[k] + (coupling[k + 1] * step[k + 1] if k + 1 < len(step) else 0.0)) / pivot[k]
    return step


@compiled
def _first_guess(y: Floats, eta: Floats, weight: Floats) -> Floats:
    """Return the thresholds that would be likeliest if all rows had the mean predictor."""
    sizes, centre = np.zeros(y.shape[1]), 0.0
    for i in range(len(weight)):
        centre += weight[i] * eta[i]
        for k in range(len(sizes)):
            sizes[k] += weight[i] * y[i, k]
    theta = np.empty(len(sizes) - 1)
    for k in range(len(theta)):
        theta[k] = centre / sizes.sum() + math.log(sizes[: k + 1].sum() / sizes[k + 1 :].sum())
        if k:  # A class may weigh so little that rounding closes its gap.
            theta[k] = max(theta[k], theta[k - 1] + 1e-12 * (1 + abs(theta[k])))
    return theta


@compiled
def likeliest(y: Floats, eta: Floats, weight: Floats) -> Floats:
    """Return the thresholds of greatest likelihood."""
    theta, reach = _first_guess(y, eta, weight), 4 + eta.max() - eta.min()
    total, gradient, diagonal, coupling = expand(y, eta, weight, theta)
    for _ in range(_STEPS):
        # Far from all rows the loss is linear, so the gradient bounds the step. Near the optimum it vanishes.
        step = _newton_step(gradient, diagonal + np.abs(gradient) / reach, coupling)
        decrement, ceiling = -(gradient * step).sum(), total * (1 + 1e-13)
        for _ in range(_HALVINGS):
            total, gradient, diagonal, coupling = expand(y, eta, weight, theta + step)
            if total <= ceiling - 0.01 * decrement:
                theta += step
                break
            step, decrement = step / 2, decrement / 2
        if not decrement > 1e-14 * weight.sum():
            break
    return theta
