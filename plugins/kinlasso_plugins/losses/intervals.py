"""Sums over the intervals `low[i]`…i of positions, by a segment tree, in O(n log n).

A running sum would have to subtract the rows that leave it, which can cancel all of its digits. The tree only
adds. Each of its numbers is a pair (level, amount) that stands for amount·exp(level), so none overflows.
"""

import math

import numpy as np

from kinlasso.plugin import Floats, Ints, compiled

_STEP = 200.0
"""Levels are multiples of this. Most are therefore equal, and adding their numbers needs no exponential."""


@compiled
def log_sums_covering(low: Ints, factor: Floats, exponent: Floats) -> Floats:
    """Return, at each position, log Σ factor_i·exp(exponent_i) over the intervals i that cover it."""
    n, nodes = len(low), np.empty(128, np.intp)
    level, amount = np.full(2 * n, -math.inf), np.zeros(2 * n)
    for i in range(n):
        term = _number(factor[i], exponent[i])
        for k in range(_cover(n + low[i], n + i + 1, nodes)):
            level[nodes[k]], amount[nodes[k]] = _plus((level[nodes[k]], amount[nodes[k]]), term)
    for k in range(2, 2 * n):
        level[k], amount[k] = _plus((level[k], amount[k]), (level[k // 2], amount[k // 2]))
    sums = np.empty(n)
    for i in range(n):
        sums[i] = _log((level[n + i], amount[n + i]))
    return sums


@compiled
def log_sums_within(low: Ints, factor: Floats, exponent: Floats) -> Floats:
    """Return, for each interval, log Σ factor_k·exp(exponent_k) over the positions k within it."""
    n, nodes = len(low), np.empty(128, np.intp)
    level, amount = np.empty(2 * n), np.empty(2 * n)
    for k in range(n):
        level[n + k], amount[n + k] = _number(factor[k], exponent[k])
    for k in range(n - 1, 0, -1):
        level[k], amount[k] = _plus((level[2 * k], amount[2 * k]), (level[2 * k + 1], amount[2 * k + 1]))
    sums = np.empty(n)
    for i in range(n):
        total = -math.inf, 0.0
        for k in range(_cover(n + low[i], n + i + 1, nodes)):
            total = _plus(total, (level[nodes[k]], amount[nodes[k]]))
        sums[i] = _log(total)
    return sums


@compiled
def _cover(left: int, right: int, nodes: Ints) -> int:
    """Write the nodes that make up the leaves `left:right` into `nodes`, and return their count."""
    count = 0
    while left < right:
        nodes[count] = left
        count += left & 1
        nodes[count] = right - 1
        count += right & 1
        left, right = (left + 1) >> 1, right >> 1
    return count


@compiled
def _number(factor: float, exponent: float) -> tuple[float, float]:
    if factor == 0:
        return -math.inf, 0.0
    level = _STEP * np.rint(exponent / _STEP)
    return level, factor * math.exp(exponent - level)


@compiled
def _plus(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    if a[0] == b[0] or a[1] == 0 or b[1] == 0:
        return max(a[0], b[0]), a[1] + b[1]
    level = max(a[0], b[0])
    return level, a[1] * math.exp(a[0] - level) + b[1] * math.exp(b[0] - level)


@compiled
def _log(number: tuple[float, float]) -> float:
    return -math.inf if number[1] == 0 else number[0] + math.log(number[1])
