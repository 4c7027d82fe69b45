"""The equations of state, in the form and the notation of docs/methods/theory.md.

One system serves both stages: the pooled stage is a second stage that follows a fit of zeros.
A state is the array (log θ, log τ², ϱ, A).
"""

import math
from typing import NamedTuple

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._jit.kernel import compiled
from kinlasso.theory._gaussian import FAR, corner, density, tail


class Stage(NamedTuple):
    """One Lasso stage: its data, the solution of the stage before it, and how it uses that solution."""

    pi: Floats
    """Each block's share of the features."""
    reach: Floats
    """Each block's features affect the outcome in this proportion of the rows."""
    alpha: float
    """The number of rows, divided by the number of features."""
    power: float
    """ρ, the variance of y."""
    pooled_reach: Floats
    pooled_alpha: float = math.inf
    pooled_threshold: float = 100.0
    """The threshold θ1. The default is so high that the stage before is a fit of zeros."""
    pooled_variance: float = 1.0
    kappa: float = 0.0
    delta: float = 0.0
    delta_lambda: float = 0.0
    """Outside the pooled support the penalty is λ·(1 + delta) + delta_lambda. Either may be infinite."""
    table: Floats = np.empty((5, 0))
    """Any other mechanisms, as `tabulate` gives them. With these, kappa is 0 and x2 includes the centre."""
    leeway: float = 1.0
    """The table's small weights and large centres raise by this factor the threshold that nothing passes."""


@compiled
def equations(stage: Stage, lam: float, state: Floats, residual: Floats) -> float:
    """Fill `residual`, which is zero at a solution, and return the error ε that `state` implies."""
    threshold, variance, correlation, A = math.exp(state[0]), math.exp(state[1]), state[2], state[3]
    B = 1 - stage.kappa + A
    delta = stage.delta + stage.delta_lambda / lam
    covariance = correlation * math.sqrt(stage.pooled_variance * variance)
    P1 = q1 = M1 = P2 = q2 = M2 = qr = D = 0.0
    for block in range(len(stage.pi)):
        pi, reach, m1 = stage.pi[block], stage.reach[block], stage.pooled_reach[block]
        m2 = B * reach
        var_h = stage.pooled_variance + m1 * m1
        active1, square1 = _first(var_h, stage.pooled_threshold)
        var_g, cov = variance + m2 * m2, covariance + m1 * m2
        if stage.table.shape[1]:
            active2, square2, product, slope = _tabulated(var_h, var_g, cov, A, threshold, stage.table)
        else:
            active2, square2, product, slope = _second(
                var_h, var_g, cov, A, stage.pooled_threshold, threshold, delta
            )
        P1 += pi * active1
        q1 += pi * square1
        M1 += pi * reach * m1 * active1
        P2 += pi * active2
        q2 += pi * square2
        M2 += pi * reach * (m1 * slope + m2 * active2)
        qr += pi * product
        D += pi * slope

    rho, kappa = stage.power, stage.kappa
    new_variance = (q2 + A * A * q1 + 2 * A * qr + B * B * rho - 2 * B * (M2 + A * M1)) / stage.alpha
    new_covariance = (B * rho - M2 - (A + B) * M1 + A * q1 + qr) / stage.pooled_alpha
    residual[0] = math.log((P2 + lam / threshold) / stage.alpha)
    residual[1] = math.log(new_variance / variance)
    residual[2] = new_covariance / math.sqrt(stage.pooled_variance * new_variance) - correlation
    residual[3] = kappa - (kappa * P1 + D) / stage.pooled_alpha - A
    return stage.alpha * (q2 + kappa * kappa * q1 + 2 * kappa * qr + rho - 2 * (M2 + kappa * M1))


@compiled
def _first(var_h: float, threshold: float) -> tuple[float, float]:
    """Return P(x1 ≠ 0) and E[x1²], for x1 = soft(h, threshold)."""
    p = threshold / math.sqrt(var_h)
    beyond = tail(p)
    return 2 * beyond, 2 * var_h * ((1 + p * p) * beyond - p * density(p))


@compiled
def _second(
    var_h: float, var_g: float, cov: float, A: float, theta1: float, theta2: float, delta: float
) -> tuple[float, float, float, float]:
    """Return P(x2 ≠ 0), E[x2²], E[x1·x2] and E[∂x2/∂h], for x2 = soft(g − A·x1, θ2·(1 + δ·1[x1 = 0])).

    x2 is linear in (h, g) on each of six regions. Three are taken here; the rest are their mirror images.
    """
    sd_h = math.sqrt(var_h)
    p = theta1 / sd_h

    # Off the pooled support, and x2 > 0: a strip, which is the difference of two corners.
    sd_g = math.sqrt(var_g)
    q, r = theta2 * (1 + delta) / sd_g, cov / (sd_h * sd_g)
    outer, inner = corner(-p, q, r), corner(p, q, r)
    active, square = outer[0] - inner[0], var_g * (outer[1] - inner[1])
    product, slope = 0.0, sd_g / sd_h * (outer[3] - inner[3])

    # x1 > 0, and x2 of either sign: its field is w + A·θ1, with w = g − A·h.
    var_w = max(var_g - 2 * A * cov + A * A * var_h, 1e-15 * var_g)  # With one task, w can be constant.
    sd_w = math.sqrt(var_w)
    r = (cov - A * var_h) / (sd_h * sd_w)
    for sign in (1.0, -1.0):
        mass, second, mixed, edge = corner(p, (theta2 - sign * A * theta1) / sd_w, sign * r)
        active += mass
        square += var_w * second
        product += sign * sd_h * sd_w * mixed
        slope += sign * sd_w / sd_h * edge - A * mass
    return 2 * active, 2 * square, 2 * product, 2 * slope


@compiled
def _tabulated(
    var_h: float, var_g: float, cov: float, A: float, theta2: float, table: Floats
) -> tuple[float, float, float, float]:
    """Do as `_second` does for x2 = c + soft(g − A·x1 − c, θ2·ω), with a centre c and a weight ω for each x1.

    Given h, the integral over g has a closed form. Stein's lemma gives E[∂x2/∂h] from E[h·x2].
    """
    sd_h, sd = math.sqrt(var_h), math.sqrt(max(var_g - cov * cov / var_h, 1e-12 * var_g))
    active = square = product = moment = 0.0
    for i in range(table.shape[1]):
        h, x1, centre = table[0, i], table[2, i], table[3, i]
        if abs(h) > FAR * sd_h:
            continue
        mass, field = table[1, i] * density(h / sd_h) / sd_h, cov / var_h * h - A * x1 - centre
        first = second = 0.0
        for sign in (1.0, -1.0):
            p = (theta2 * table[4, i] - sign * field) / sd
            if p < FAR:
                beyond, edge = tail(p), density(p)
                active += mass * beyond
                first += sign * sd * (edge - p * beyond)
                second += sd * sd * ((1 + p * p) * beyond - p * edge)
        square += mass * (centre * centre + 2 * centre * first + second)
        product += mass * x1 * (centre + first)
        moment += mass * h * (centre + first)
    return active, square, product, (moment - cov * active) / var_h
