"""Moments of standard normal variables beyond thresholds, in closed form."""

import math

import numpy as np

from kinlasso._jit.kernel import compiled

FAR = 12.0
"""Beyond this many standard deviations, a normal tail is too small to change 1 in double precision."""

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)


@compiled
def density(p: float) -> float:
    return math.exp(-p * p / 2) / math.sqrt(2 * math.pi)


@compiled
def tail(p: float) -> float:
    """Return P(a > p) for a standard normal a."""
    return math.erfc(p / math.sqrt(2)) / 2


@compiled
def corner(p: float, q: float, r: float) -> tuple[float, float, float, float]:
    """Integrate a standard normal pair (a, b) of correlation r over the quadrant a > p, b > q.

    Return its probability, E[(b − q)²], E[(a − p)(b − q)], and the integral of b − q along the edge a = p.
    """
    if max(p, q) > FAR:
        return 0.0, 0.0, 0.0, 0.0
    r = min(max(r, -1 + 1e-15), 1 - 1e-15)
    s = math.sqrt((1 - r) * (1 + r))
    q_given_p, p_given_q = (q - r * p) / s, (p - r * q) / s
    # Owen (1956): the corner is two wedges, cut along the ray from the origin through (p, q).
    mass = _wedge(p, q_given_p) + _wedge(q, p_given_q) - (0.5 if (p < 0) != (q < 0) else 0.0)
    edge_p, edge_q = density(p) * tail(q_given_p), density(q) * tail(p_given_q)
    tip = s * density(p) * density(q_given_p)
    square = (1 + q * q) * mass + r * (r * p - 2 * q) * edge_p - q * edge_q + r * tip
    product = (r + p * q) * mass - q * edge_p - p * edge_q + tip
    return mass, square, product, tip - s * q_given_p * edge_p


@compiled
def _wedge(p: float, y: float) -> float:
    """Return P(a > p)/2 − T(p, y/p), where T is Owen's function."""
    sign = 1.0 if (p < 0) == (y < 0) else -1.0
    x, y = abs(p), abs(y)
    if y <= x:
        return tail(p) / 2 - sign * _owen(x, y / x)
    beyond_x, beyond_y = tail(x), tail(y)
    return tail(p) / 2 - sign * ((beyond_x + beyond_y) / 2 - beyond_x * beyond_y - _owen(y, x / y))


@compiled
def _owen(h: float, slope: float) -> float:
    """Compute Owen's T(h, slope) for a slope up to 1, by Gauss–Legendre quadrature of an even integrand."""
    if h > FAR:
        return 0.0
    total = 0.0
    for i in range(len(_NODES) // 2):
        stretch = 1 + (slope * _NODES[i]) ** 2
        total += _WEIGHTS[i] * math.exp(-h * h * stretch / 2) / stretch
    return slope * total / (2 * math.pi)
