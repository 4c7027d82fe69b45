"""The penalty Σ_rows (l1·‖row‖₁ + l2·‖row‖₂) on a block, from which the group penalties are made.

The functions are plain loops, because numba compiles those several times faster than array expressions.
"""

import math

import numpy as np

from kinlasso.plugin import Floats, Penalty, compiled, dual_norm


@compiled
def row_value(w: Floats, l1: float, l2: float) -> float:
    total = 0.0
    for i in range(w.shape[0]):
        squares = 0.0
        for j in range(w.shape[1]):
            total += l1 * abs(w[i, j])
            squares += w[i, j] ** 2
        total += l2 * math.sqrt(squares)
    return total


@compiled
def row_prox(x: Floats, l1: float, l2: float) -> Floats:
    """Soft-threshold each entry by `l1`, then shrink each row's norm by `l2`."""
    w = np.empty(x.shape)
    for i in range(x.shape[0]):
        squares = 0.0
        for j in range(x.shape[1]):
            w[i, j] = x[i, j] - min(max(x[i, j], -l1), l1)
            squares += w[i, j] ** 2
        norm = math.sqrt(squares)
        for j in range(x.shape[1]):
            w[i, j] = w[i, j] * (1 - l2 / norm) if norm > l2 else 0.0
    return w


@compiled
def row_distance(w: Floats, gradient: Floats, l1: float, l2: float) -> float:
    """Return the distance from −gradient to the subdifferential at w."""
    total = 0.0
    for i in range(w.shape[0]):
        length = squares = 0.0
        for j in range(w.shape[1]):
            length += w[i, j] ** 2
        for j in range(w.shape[1]):
            if w[i, j] == 0 or length == 0:
                squares += max(abs(gradient[i, j]) - l1, 0.0) ** 2
            else:
                slope = math.copysign(l1, w[i, j]) + l2 * w[i, j] / math.sqrt(length)
                squares += (gradient[i, j] + slope) ** 2
        total += squares if length > 0 else max(math.sqrt(squares) - l2, 0.0) ** 2
    return math.sqrt(total)


@compiled
def row_dual_norm(z: Floats, l1: float, l2: float) -> float:
    """Return the least λ for which every row, soft-thresholded by λ·l1, has a norm of at most λ·l2.

    The norm's excess is convex and decreasing in λ, so Newton's method converges to its root from below.
    """
    lam = 0.0
    for i in range(z.shape[0]):
        while True:
            absolute = squares = 0.0
            for j in range(z.shape[1]):
                left = max(abs(z[i, j]) - lam * l1, 0.0)
                absolute += left
                squares += left**2
            length = math.sqrt(squares)
            rise = (length - lam * l2) / (l2 + l1 * absolute / length) if length > 0 else 0.0
            if not rise > 1e-15 * lam:
                break
            lam += rise
    return lam


def norm_conjugate(penalty: Penalty, z: Floats, lam: float) -> float:
    """Return the conjugate of λ times a norm: 0 in the dual norm's ball of radius λ, and infinite outside."""
    return 0.0 if dual_norm(penalty, z) <= lam else math.inf
