"""exp and log of whole arrays, in arithmetic without branches, which compiles to vector instructions.

The C library takes one number at a time, and most of a likelihood's cost is there. These are several times
as fast, and within a few units in the last place.
"""

import math

import numpy as np

from kinlasso.plugin import Floats, compiled

_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
"""These sum to log 2, and the first has so few digits that its multiples are exact."""
_ROUNDER = 1.5 * 2.0**52
"""Adding this rounds a number to an integer, which the sum then holds in its last bits."""
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = np.array([1 / math.factorial(k) for k in range(13, 1, -1)])
_LOG_SERIES = np.array([2 / k for k in range(21, 1, -2)])


@compiled
def exponentials(x: Floats, less: float) -> None:
    """Replace each x by exp(x) − `less`. With `less` = 1 that is as precise as `expm1`."""
    for i in range(len(x)):
        t = x[i]
        t = -746.0 if t < -746.0 else t
        t = 710.0 if t > 710.0 else t
        rounded = t * (1 / math.log(2)) + _ROUNDER
        r = (t - (rounded - _ROUNDER) * _LOG2_HIGH) - (rounded - _ROUNDER) * _LOG2_LOW
        odd = even = 0.0
        for n in range(len(_EXP_SERIES) // 2):
            odd, even = odd * (r * r) + _EXP_SERIES[2 * n], even * (r * r) + _EXP_SERIES[2 * n + 1]
        # exp x = 2ᵏ·exp r. The power is applied in two halves, so that neither overflows early.
        k = np.float64(rounded).view(np.int64) - np.float64(_ROUNDER).view(np.int64)
        half, rest = np.int64((k >> 1) + 1023 << 52), np.int64(k - (k >> 1) + 1023 << 52)
        power, inverse = half.view(np.float64), np.int64((2046 << 52) - rest).view(np.float64)
        x[i] = (power * (r + r * r * (even + r * odd)) + (power - less * inverse)) * rest.view(np.float64)


@compiled
def logarithms(x: Floats, plus: float) -> None:
    """Replace each finite x by log(x + `plus`), or by about −709 where that sum is 0.

    With `plus` = 1 that is as precise as `log1p`.
    """
    for i in range(len(x)):
        total = x[i] + plus
        bits = np.float64(total).view(np.int64)
        k = (bits - _ROOT_HALF_BITS) >> 52  # The sum is 2ᵏ·m, with m between √½ and √2.
        m = np.int64(bits - (k << 52)).view(np.float64)
        excess = m - 1 + (x[i] - (total - plus) if k == 0 else 0.0)
        s, series = excess / (2 + excess), 0.0
        for n in range(len(_LOG_SERIES)):
            series = series * (s * s) + _LOG_SERIES[n]
        x[i] = k * _LOG2_HIGH + (k * _LOG2_LOW + s * (2 + s * s * series)) + (total - total)
