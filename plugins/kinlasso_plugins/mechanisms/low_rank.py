"""Tasks that share a few directions, through the squared trace norm of their coefficients.

That is what remains of Zhang and Yeung's learnt task covariance Ω once it is minimised out: over all Ω of
trace 1, the least tr(WᵀΩ⁻¹W) is (Σσ)².
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import (
    Bounds,
    Floats,
    InputError,
    Job,
    Knowledge,
    Mechanism,
    Params,
    Problem,
    Range,
    Tasks,
    compiled,
    conjugate,
    declare,
    dual_norm,
    prox,
    value,
)
from kinlasso_plugins.selectors.noise import typical_curvature


class LowRank(Mechanism):
    """Let the penalty see all of W as one block, whatever the feature groups."""

    def apply(self, problem: Problem, known: Knowledge, params: Params) -> Problem:
        return problem.changed(data=problem.data.cached(_as_one_group))


def _as_one_group(data: Tasks) -> Tasks:
    return replace(data, groups=data.groups[[0, -1]])


def with_trace_norm(job: Job) -> Job:
    """Give a job the squared trace norm as its penalty."""
    if job.setup.penalty_weights is not None:
        raise InputError(
            "This strategy penalises directions, not features, so it takes no penalty_weights, nor forced."
        )
    return job.changed(setup=job.setup.with_penalty(SquaredTraceNorm()))


def low_rank_path(job: Job, *_: object) -> tuple[Floats, float]:
    """Return a path in units of the loss's curvature, since a quadratic penalty has no λmax."""
    return 100 * typical_curvature(job) * 0.5 ** np.arange(25), 1.0


@declare(
    convex=True,
    couples_tasks=True,
    hyperparameters={"trace_ratio": Range((0.1, 0.5, 0.9), 0.01, 1)},
    bounds={"trace_ratio": Bounds(0, 1)},
)
class SquaredTraceNorm(NamedTuple):
    """A penalty that favours coefficients of low rank, mixed with ridge.

    λ/2·(trace_ratio·(Σσ)² + (1 − trace_ratio)·Σσ²), over the singular values σ of W.
    """

    trace_ratio: float = 1.0


@compiled
def _spectrum(w: Floats) -> tuple[Floats, Floats, Floats]:
    """Return U, σ and Vᵀ of the transpose, which LAPACK takes as it lies in memory."""
    return np.linalg.svd(w.copy().T, full_matrices=False)


@compiled
def _threshold(sigma: Floats, on_sum: float, on_squares: float) -> float:
    """Find the θ at which s = max(σ − θ, 0)/on_squares maximises σ·s − on_sum/2·(Σs)² − on_squares/2·Σs²."""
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
