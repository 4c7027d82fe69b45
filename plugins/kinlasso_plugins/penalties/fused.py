"""The fused Lasso on any graph of tasks, with an exact prox."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Ints, compiled, conjugate, declare, dual_norm, prox, value
from kinlasso_plugins.penalties.rows import row_value


@declare(convex=True, couples_tasks=True)
class FusedLasso(NamedTuple):
    """The penalty λ·(Σ_t ‖w_t‖₁ + strength·Σ ‖w_s − w_t‖₁), whose second sum is over pairs of neighbours.

    Column t of `neighbours` lists those of task t, and is filled up with t itself. If they are the tasks
    before and after t, `is_chain` allows a faster prox.
    """

    neighbours: Ints
    strength: float
    is_chain: bool = False


@value.register(FusedLasso)
def _value(penalty: FusedLasso, w: Floats, lam: float) -> float:
    outputs, apart = len(w) // penalty.neighbours.shape[1], 0.0
    for k, t in np.ndindex(penalty.neighbours.shape):
        for c, j in np.ndindex(outputs, w.shape[1]):
            apart += abs(w[t * outputs + c, j] - w[penalty.neighbours[k, t] * outputs + c, j])
    return row_value(w, lam, 0.0) + lam * penalty.strength * apart / 2


@prox.register(FusedLasso)
def _prox(penalty: FusedLasso, x: Floats, step: float, lam: float) -> Floats:
    """Fuse each feature's coefficients, and then soft-threshold them, which parts no fused pair."""
    outputs, w, level = len(x) // penalty.neighbours.shape[1], x.copy(), step * lam
    for k, j in np.ndindex(outputs, x.shape[1]):
        own = w[k::outputs, j]
        if penalty.is_chain:
            _fuse_chain(own, level * penalty.strength)
        elif max(own.max(), -own.min()) > level:
            _fuse_graph(own, penalty.neighbours, level * penalty.strength)
        for t in range(len(own)):
            own[t] -= min(max(own[t], -level), level)
    return w


@dual_norm.register(FusedLasso)
def _dual_norm(penalty: FusedLasso, z: Floats) -> float:
    """Maximise z·w/P(w) by Dinkelbach's method. Below that maximum, the prox of z has a ratio above λ."""
    lam, w = 0.0, z.copy()
    while w.any():
        ratio = (z * w).sum() / value(penalty, w, 1.0)
        if not ratio > lam:
            break
        lam, w = ratio, prox(penalty, z, 1.0, ratio)
    return lam


@conjugate.register(FusedLasso)
def _conjugate(penalty: FusedLasso, z: Floats, lam: float) -> float:
    """Allow for the rounding of the dual norm, which grows with the number of tasks."""
    return 0.0 if dual_norm(penalty, z) <= lam * (1 + 1e-11) else np.inf


@partial(compiled, allocates=False)
def _fuse_chain(x: Floats, capacity: float) -> None:
    """Replace x by the w that minimises ½‖w − x‖² + capacity·Σ|w_t − w_{t+1}|.

    The running sum of w is a string pulled taut within `capacity` of that of x. From each bend it runs
    straight as far as any slope fits, and then bends where it touched the tube.
    """
    start, carried = 0, 0.0
    while start < len(x):
        total, low, high, at_low, at_high, rises = carried, -np.inf, np.inf, start, start, False
        for t in range(start, len(x)):
            total, width, each = total + x[t], capacity * (t < len(x) - 1), 1 / (t - start + 1)
            least, most = (total - width) * each, (total + width) * each
            rises = least > high
            if rises or most < low:
                break
            if least >= low:
                low, at_low = least, t
            if most <= high:
                high, at_high = most, t
        end, slope, carried = (at_high, high, -capacity) if rises else (at_low, low, capacity)
        for t in range(start, end + 1):
            x[t] = slope
        start = end + 1


@compiled
def _fuse_graph(w: Floats, neighbours: Ints, capacity: float) -> None:
    """Do the same on any graph, by repeated minimum cuts. `w` starts as x.

    Tasks share a value if flows along the edges can level their x. Otherwise those that are left with a
    surplus part from the others, and each side is levelled anew.
    """
    n, excess = len(w), w.copy()
    w[:], room, widest = 0.0, np.full(neighbours.shape, capacity), np.empty(n)
    group, queue, slot, groups, g = np.zeros(n, np.intp), np.empty(n, np.intp), np.full(n, -1), 1, 0
    while g < groups:
        total, size, above = 0.0, 0, 0
        for t in range(n):
            if group[t] == g:
                total, size = total + excess[t], size + 1
        for t in range(n):
            if group[t] == g:
                w[t], excess[t] = w[t] + total / size, excess[t] - total / size
        for t in range(n):
            while excess[t] > 0 and group[t] == g:
                for k in range(_push(t, excess, neighbours, room, group, queue, slot, widest)):
                    group[queue[k]], above = groups, above + 1
        # If no task is left below, the surplus is a rounding error.
        for t in range(n if above == size else 0):
            group[t] = g if group[t] == groups else group[t]
        g, groups = (g, groups + 1) if 0 < above < size else (g + 1, groups)


@partial(compiled, allocates=False)
def _push(
    source: int,
    excess: Floats,
    near: Ints,
    room: Floats,
    group: Ints,
    queue: Ints,
    slot: Ints,
    widest: Floats,
) -> int:
    """Send surplus to the group's nearest task that lacks some. Failing that, count those in `queue`.

    `slot[t]` is the place, among the neighbours of t, of the task from which the search has come to it.
    """
    queue[0], slot[source], widest[source], done, count = source, 0, excess[source], 0, 1
    while done < count and excess[queue[done]] >= 0:
        s, done = queue[done], done + 1
        for k in range(len(near)):
            t = near[k, s]
            if room[k, s] > 0 and slot[t] < 0 and group[t] == group[source]:
                queue[count], slot[t], count = t, _slot(near, t, s), count + 1
                widest[t] = min(widest[s], room[k, s])
    if done < count:
        t = queue[done]
        amount = min(widest[t], -excess[t])
        excess[source], excess[t] = excess[source] - amount, excess[t] + amount
        while t != source:
            s = near[slot[t], t]
            room[slot[t], t] += amount
            room[_slot(near, s, t), s] -= amount
            t = s
    for k in range(count):
        slot[queue[k]] = -1
    return count if done == count else 0


@partial(compiled, allocates=False)
def _slot(near: Ints, task: int, other: int) -> int:
    k = 0
    while near[k, task] != other:
        k += 1
    return k
