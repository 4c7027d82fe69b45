"""The squared trace norm, which is what remains of a learnt task covariance once it is minimised out."""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Bounds, Floats, Range, compiled, conjugate, declare, dual_norm, prox, value


@declare(
    convex=True,
    couples_tasks=True,
    hyperparameters={"trace_ratio": Range((0.1, 0.5, 0.9), 0.01, 1)},
    bounds={"trace_ratio": Bounds(0, 1)},
)
class SquaredTraceNorm(NamedTuple):
    """Favours coefficients of low rank, mixed with ridge.

    λ/2·(trace_ratio·(Σσ)² + (1 − trace_ratio)·Σσ²), over the singular values σ of W.
    """

    trace_ratio: float = 1.0


@compiled
def _spectrum(w: Floats) -> tuple[Floats, Floats, Floats]:
    """U, σ and Vᵀ of the transpose, which LAPACK takes as it lies in memory."""
    return np.linalg.svd(w.copy().T, full_matrices=False)


@compiled
def _threshold(sigma: Floats, on_sum: float, on_squares: float) -> float:
    """The θ for which s = max(σ − θ, 0)/on_squares maximises σ·s − on_sum/2·(Σs)² − on_squares/2·Σs²."""
    threshold = total = 0.0
    for k in range(len(sigma)):
        total += sigma[k]
        threshold = max(threshold, on_sum * total / (on_squares + on_sum * (k + 1)))
    return threshold


@value.register(SquaredTraceNorm)
def _value(penalty: SquaredTraceNorm, w: Floats, lam: float) -> float:
    total = squares = 0.0
    for sigma in _spectrum(w)[1]:
        total, squares = total + sigma, squares + sigma**2
    return lam / 2 * (penalty.trace_ratio * total**2 + (1 - penalty.trace_ratio) * squares)


@prox.register(SquaredTraceNorm)
def _prox(penalty: SquaredTraceNorm, x: Floats, step: float, lam: float) -> Floats:
    on_sum, on_squares = step * lam * penalty.trace_ratio, 1 + step * lam * (1 - penalty.trace_ratio)
    features, sigma, tasks = _spectrum(x)
    threshold, w = _threshold(sigma, on_sum, on_squares), np.zeros((len(x), x.shape[1]))
    for k in range(len(sigma)):
        for t in range(len(w) if sigma[k] > threshold else 0):
            share = (sigma[k] - threshold) / on_squares * tasks[k, t]
            for j in range(w.shape[1]):
                w[t, j] += share * features[j, k]
    return w


@conjugate.register(SquaredTraceNorm)
def _conjugate(penalty: SquaredTraceNorm, z: Floats, lam: float) -> float:
    on_sum, on_squares, sigma = lam * penalty.trace_ratio, lam * (1 - penalty.trace_ratio), _spectrum(z)[1]
    if lam == 0:
        return math.inf if sigma[0] > 0 else 0.0
    threshold = _threshold(sigma, on_sum, on_squares)
    total = threshold**2 / (2 * on_sum) if on_sum > 0 else 0.0
    for k in range(len(sigma) if on_squares > 0 else 0):
        total += max(sigma[k] - threshold, 0.0) ** 2 / (2 * on_squares)
    return total


@dual_norm.register(SquaredTraceNorm)
def _dual_norm(penalty: SquaredTraceNorm, z: Floats) -> float:
    return math.inf if np.any(z) else 0.0
