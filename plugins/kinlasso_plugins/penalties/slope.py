"""SLOPE, the sorted ℓ₁ norm of Bogdan, van den Berg, Sabatti, Su and Candès (2015)."""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Bounds, Floats, compiled, conjugate, declare, dual_norm, prox, value


@declare(convex=True, couples_features=True, bounds={"slope_q": Bounds(0, 1, strict=True)})
class Slope(NamedTuple):
    """SLOPE, which penalises the largest coefficients most: λ·Σ_i s_i·|w|_(i).

    The i-th largest of p coefficients has the Benjamini–Hochberg weight s_i = Φ⁻¹(1 − i·q/2p), divided by
    the first of these.

    Attributes
    ----------
    slope_q : float, default 0.1
        The rate q. The weights fall faster as it rises, and near 0 the penalty is the Lasso's.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import value
    >>> from kinlasso_plugins.penalties import Slope
    >>> round(value(Slope(), np.array([[1.0, -2.0]]), 1.0), 3)
    2.839
    """

    slope_q: float = 0.1


@compiled
def _sequence(q: float, p: int) -> Floats:
    """Find each normal quantile from the one before, by Newton's method on the logarithm of the tail."""
    weights, z = np.empty(p), math.sqrt(2 * math.log(2 * p / q))
    for i in range(p):
        step = math.inf
        while abs(step) > 1e-8:
            tail = math.erfc(z / math.sqrt(2))
            step = math.log(tail * p / (q * (i + 1))) * tail * math.exp(z * z / 2) * math.sqrt(math.pi / 2)
            z += step
        weights[i] = z
    return weights / weights[0] if p > 1 else np.ones(1)


@compiled
def _ranked(w: Floats) -> tuple[Floats, Floats]:
    """Return the sizes of a block's entries in falling order, and their places in the flattened block."""
    sizes = np.abs(w).ravel()
    order = np.argsort(-sizes)
    return sizes[order], order  # type: ignore[return-value]


@value.register(Slope)
def _value(penalty: Slope, w: Floats, lam: float) -> float:
    return lam * float((_ranked(w)[0] * _sequence(penalty.slope_q, w.size)).sum())


@prox.register(Slope)
def _prox(penalty: Slope, x: Floats, step: float, lam: float) -> Floats:
    """Shrink the sorted sizes, and pool adjacent ones until they fall again."""
    (sizes, order), weights = _ranked(x), _sequence(penalty.slope_q, x.size)
    sums, starts, pools = np.empty(x.size), np.empty(x.size, np.intp), 0
    for i in range(x.size):
        sums[pools], starts[pools] = sizes[i] - step * lam * weights[i], i
        while pools > 0:
            last, before = i + 1 - starts[pools], starts[pools] - starts[pools - 1]
            if sums[pools] / last < sums[pools - 1] / before:
                break
            sums[pools - 1] += sums[pools]
            pools -= 1
        pools += 1
    w, end = np.empty(x.shape), x.size
    for pool in range(pools - 1, -1, -1):
        for place in order[starts[pool] : end]:
            at = divmod(place, x.shape[1])
            w[at] = math.copysign(max(sums[pool] / (end - starts[pool]), 0.0), x[at])
        end = starts[pool]
    return w


@dual_norm.register(Slope)
def _dual_norm(penalty: Slope, z: Floats) -> float:
    return float((np.cumsum(_ranked(z)[0]) / np.cumsum(_sequence(penalty.slope_q, z.size))).max())


@conjugate.register(Slope)
def _conjugate(penalty: Slope, z: Floats, lam: float) -> float:
    return 0.0 if dual_norm(penalty, z) <= lam * (1 + 1e-13) else math.inf
