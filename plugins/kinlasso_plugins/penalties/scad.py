"""Fan and Li's smoothly clipped absolute deviation."""

import math
from typing import NamedTuple

from kinlasso.plugin import Bounds, Range, declare, dual_norm, prox, subdifferential_distance, value


@declare(
    separable=True,
    hyperparameters={"scad_gamma": Range((3.7, 10.0), 2.5, 30, log=True)},
    bounds={"scad_gamma": Bounds(2, strict=True)},
)
class SCAD(NamedTuple):
    """The smoothly clipped absolute deviation: the Lasso for small coefficients, with large ones unshrunk.

    Its registered name is "scad". Its slope is λ up to |w| = λ, and falls linearly to zero at |w| = γλ:

        P(w; λ) = λ·|w|                            if |w| ≤ λ
                  λ·|w| − (|w| − λ)²/(2(γ − 1))    if λ < |w| ≤ γλ
                  (γ + 1)·λ²/2                     otherwise

    Parameters
    ----------
    scad_gamma : float, default 3.7
        γ, which must be above 2. As it grows, the penalty approaches the Lasso.

    Examples
    --------
    >>> from kinlasso.plugin import prox
    >>> from kinlasso_plugins.penalties import SCAD
    >>> [prox(SCAD(), x, 1.0, 1.0) for x in (0.5, 1.5, 5.0)]
    [0.0, 0.5, 5.0]
    """

    scad_gamma: float = 3.7


@value.register(SCAD)
def _value(penalty: SCAD, w: float, lam: float) -> float:
    size = min(abs(w), penalty.scad_gamma * lam)
    return lam * size - max(size - lam, 0.0) ** 2 / (2 * (penalty.scad_gamma - 1))


@prox.register(SCAD)
def _prox(penalty: SCAD, x: float, step: float, lam: float) -> float:
    gamma, size = penalty.scad_gamma, abs(x)
    near, far = min(max(size - step * lam, 0.0), lam), max(size, gamma * lam)
    if step >= gamma - 1:  # Concave from λ to γλ, so the minimum is on one of the outer parts.
        rise = step * (value(penalty, far, lam) - value(penalty, near, lam))
        w = near if (near - size) ** 2 - (far - size) ** 2 <= 2 * rise else far
    elif size <= (1 + step) * lam:
        w = near
    else:
        w = min(((gamma - 1) * size - step * gamma * lam) / (gamma - 1 - step), size)
    return math.copysign(w, x) if w else 0.0


@subdifferential_distance.register(SCAD)
def _distance(penalty: SCAD, w: float, gradient: float, lam: float) -> float:
    slope = min(max(penalty.scad_gamma * lam - abs(w), 0.0) / (penalty.scad_gamma - 1), lam)
    return max(abs(gradient) - lam, 0.0) if w == 0 else abs(gradient + math.copysign(slope, w))


@dual_norm.register(SCAD)
def _dual_norm(penalty: SCAD, z: float) -> float:
    return abs(z)
