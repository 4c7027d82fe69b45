"""The data-shared Lasso of Gross and Tibshirani, as a penalty on W, so that X is not copied for each task."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from kinlasso.plugin import (
    Candidate,
    Floats,
    InputError,
    Job,
    Knowledge,
    Mechanism,
    Params,
    Problem,
    Range,
    compiled,
    conjugate,
    declare,
    dual_norm,
    lambda_max,
    prox,
    value,
)


class DataShared(Mechanism):
    """Write w_t = u + v_t, under the penalty λ·(‖u‖₁ + Σ_t r_t·‖v_t‖₁) with r_t = task_ratio·√(n_t/n)."""

    hyperparameters: ClassVar[Mapping[str, Range]] = {"task_ratio": Range((0.6, 1, 1.6), 0.25, 4, log=True)}

    def apply(self, problem: Problem, known: Knowledge, params: Params) -> Problem:
        if not 0 < (ratio := params["task_ratio"]) < math.inf:
            raise InputError(f"task_ratio must be a finite number above 0, not {ratio:g}.")
        # Every row counts alike, so a task counts by its share of them. An empty task takes u as it is.
        sizes = problem.data.sizes[problem.tasks]
        shares = np.where(sizes > 0, sizes / (sizes.sum() or 1), 1.0)
        return problem.changed(loss_weight=shares, penalty=SharedPlusOwn(ratio * np.sqrt(shares)))


def data_shared_path(job: Job, candidate: Candidate, *_: object) -> tuple[Floats, float]:
    """Return a path from the λmax of the mechanism's penalty."""
    return float(lambda_max(candidate.problem(job.data)).max() or 1.0) * 0.7 ** np.arange(30), 1.0


@declare(convex=True, couples_tasks=True)
class SharedPlusOwn(NamedTuple):
    """The penalty λ·min over u of ‖u‖₁ + Σ_t r_t·‖w_t − u‖₁, where r is `ratios`."""

    ratios: Floats


@compiled
def _subgradient(x: Floats, ratios: Floats, level: float, u: float) -> float:
    """Return minus the tasks' slope in u, over λ. Each adds ±r_t, or less within r_t·level of x_t."""
    total = 0.0
    for t in range(len(x)):
        apart = x[t] - u
        total += apart / level if abs(apart) < level * ratios[t] else ratios[t] * np.sign(apart)
    return total


@compiled
def _common(x: Floats, ratios: Floats, level: float) -> float:
    """Find the shared part u of the prox at `level`, or at level 0 of x itself, where that slope is 1."""
    at_zero = _subgradient(x, ratios, level, 0.0)
    if abs(at_zero) <= 1:
        return 0.0
    # The slope is linear between its kinks, so close in on the two that bracket u.
    side, near, far, excess, lack = math.copysign(1, at_zero), 0.0, math.inf, abs(at_zero) - 1, 1.0
    for k in range(2 * len(x)):
        kink = side * x[k // 2] + (2 * (k % 2) - 1) * level * ratios[k // 2]
        if near < kink < far:
            left = side * _subgradient(x, ratios, level, side * kink) - 1
            near, far, excess, lack = (kink, far, left, lack) if left > 0 else (near, kink, excess, -left)
    if level == 0:  # Then the slope is constant between them.
        return side * (far if side * _subgradient(x, ratios, level, side * (near + far) / 2) > 1 else near)
    return side * (near + (far - near) * excess / (excess + lack))


@value.register(SharedPlusOwn)
def _value(penalty: SharedPlusOwn, w: Floats, lam: float) -> float:
    total = 0.0
    for j in range(w.shape[1]):
        u = _common(w[:, j], penalty.ratios, 0.0)
        total += abs(u)
        for t in range(len(w)):
            total += penalty.ratios[t] * abs(w[t, j] - u)
    return lam * total


@prox.register(SharedPlusOwn)
def _prox(penalty: SharedPlusOwn, x: Floats, step: float, lam: float) -> Floats:
    w = np.empty(x.shape)
    for j in range(x.shape[1]):
        u = _common(x[:, j], penalty.ratios, step * lam)
        for t in range(len(x)):
            reach = step * lam * penalty.ratios[t]
            w[t, j] = min(max(u, x[t, j] - reach), x[t, j] + reach)
    return w


@conjugate.register(SharedPlusOwn)
def _conjugate(penalty: SharedPlusOwn, z: Floats, lam: float) -> float:
    return 0.0 if dual_norm(penalty, z) <= lam else math.inf


@dual_norm.register(SharedPlusOwn)
def _dual_norm(penalty: SharedPlusOwn, z: Floats) -> float:
    norm = 0.0
    for j in range(z.shape[1]):
        total = 0.0
        for t in range(len(z)):
            total, norm = total + z[t, j], max(norm, abs(z[t, j]) / penalty.ratios[t])
        norm = max(norm, abs(total))
    return norm
