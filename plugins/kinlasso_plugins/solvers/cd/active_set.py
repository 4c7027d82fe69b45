"""Minimises a quadratic plus a separable penalty: sweeps find the support, Newton steps solve on it.

A sweep of coordinate descent also reveals the penalty's slope and curvature at each coefficient, from
its prox alone. With them one Newton step is exact for the Lasso and the elastic net, however collinear
the features, and the Cholesky factor that it needs is carried from one λ to the next.
"""

import math
from typing import NamedTuple

from kinlasso.plugin import Floats, Ints, Penalty, prox, sliced, value
from kinlasso_plugins.solvers.cd import cholesky
from kinlasso_plugins.solvers.linalg.vectors import add, allocation_free
from kinlasso_plugins.solvers.optimality.coordinates import Coordinates, check_coordinates

PROBE = 1e-4
"""The prox is differentiated by a finite difference of this relative size."""
ROUNDING = 1e-14


class Support(NamedTuple):
    """The Cholesky factor of the Hessian on the coordinates that are on no kink and no bound."""

    factor: Floats
    members: Ints
    """Each position of the factor holds one of these coordinates. The last entry is their number."""
    factored: Floats
    """Each member has the penalty's curvature as the factor holds it, and any other coordinate has −1."""
    slope: Floats
    """Each coordinate has the penalty's first derivative."""
    curvature: Floats
    """Each coordinate has the penalty's second derivative, which is infinite on a kink, or 0 if negative."""
    scratch: Floats
    """These four vectors are work space."""


@allocation_free
def forget(support: Support) -> None:
    """Empty the factor, as a new Hessian requires."""
    support.members[-1], support.factored[:] = 0, -1.0


@allocation_free
def _sweep(
    penalty: Penalty, hessian: Floats, at: Coordinates, support: Support, size: int, lam: float, admit: bool
) -> tuple[bool, float]:
    """Make a pass, over zeros too if `admit`. Return whether any moved, and the smooth part's change."""
    v, gradient, moved, rise = at.v, at.gradient[:size], False, 0.0
    for j in range(size):
        step, level = at.step[j], lam * at.weight[j]
        if step == 0 or (v[j] == 0 and not admit):
            continue
        x = v[j] - step * gradient[j]
        own = sliced(penalty, int(at.place[j]))
        free = prox(own, x, step, level)
        new = max(free, at.floor[j])
        if new != 0:
            rate = (prox(own, x + PROBE * x, step, level) - free) / (PROBE * x)
            support.slope[j] = (x - free) * hessian[j, j]
            stiffness = 1 / rate - 1 if rate > 0 else math.inf  # On a kink, the rate may be −0.
            support.curvature[j] = stiffness * hessian[j, j] if rate < 1 - 1e-10 else 0.0
        if abs(new - v[j]) > ROUNDING * abs(new):
            rise += (new - v[j]) * (gradient[j] + 0.5 * (new - v[j]) * hessian[j, j])
            add(gradient, new - v[j], hessian[j])
            v[j], moved = new, True
    return moved, rise


@allocation_free
def _drop_member(support: Support, position: int) -> None:
    members = support.members
    cholesky.remove(support.factor, members[-1], position, support.scratch[0])
    support.factored[members[position]] = -1.0
    members[-1] -= 1
    for i in range(position, members[-1]):
        members[i] = members[i + 1]


@allocation_free
def _refactor(hessian: Floats, at: Coordinates, support: Support, size: int) -> None:
    """Make the factor match the present support and curvatures."""
    members, factored, column = support.members, support.factored, support.scratch[0]
    for i in range(members[-1] - 1, -1, -1):
        j = members[i]
        is_stale = abs(factored[j] - support.curvature[j]) > 1e-3 * factored[j]
        if at.v[j] == 0 or at.v[j] == at.floor[j] or is_stale:
            _drop_member(support, i)
    for j in range(size):
        if factored[j] < 0 and at.v[j] != 0 and at.v[j] != at.floor[j] and support.curvature[j] < math.inf:
            k = members[-1]
            for i in range(k):
                column[i] = hessian[j, members[i]]
            cholesky.append(support.factor, k, column, hessian[j, j] + support.curvature[j])
            members[k], factored[j] = j, support.curvature[j]
            members[-1] += 1


@allocation_free
def _newton_target(at: Coordinates, support: Support, lam: float, target: Floats) -> None:
    """Walk `target` toward the Newton point. A member that meets zero or its floor stays there."""
    members, direction, force = support.members, support.scratch[0], support.scratch[1]
    for i in range(members[-1]):
        force[members[i]] = -at.gradient[members[i]] - support.slope[members[i]]
    remaining = 1.0
    while members[-1] > 0:
        k = members[-1]
        for i in range(k):
            direction[i] = remaining * force[members[i]]
        cholesky.solve(support.factor, k, direction)
        length, blocker, barrier = 1.0, -1, 0.0
        for i in range(k):
            j = members[i]
            kink = target[j] * direction[i] < 0 and lam * at.weight[j] > 0
            stop = at.floor[j] if direction[i] < 0 and not (kink and at.floor[j] < 0) else 0.0
            if (kink or direction[i] < 0) and abs(stop - target[j]) < length * abs(direction[i]):
                length, blocker, barrier = abs((stop - target[j]) / direction[i]), i, stop
        for i in range(k):
            target[members[i]] = max(target[members[i]] + length * direction[i], at.floor[members[i]])
        if blocker < 0:
            break
        target[members[blocker]] = barrier
        _drop_member(support, blocker)
        remaining *= 1 - length


@allocation_free
def _newton_step(
    penalty: Penalty, hessian: Floats, at: Coordinates, support: Support, size: int, lam: float
) -> float:
    """Move toward the Newton point, or part of the way if the penalty is far from quadratic.

    Returns the smooth part's change.
    """
    v, target, change = at.v, support.scratch[2, :size], support.scratch[3, :size]
    for j in range(size):
        target[j], change[j] = v[j], 0.0
    _newton_target(at, support, lam, target)
    for j in range(size):
        if target[j] != v[j]:
            # At λ = 0, the prox only moves a point into any box.
            target[j] = prox(sliced(penalty, int(at.place[j])), target[j], at.step[j], 0.0)
            add(change, target[j] - v[j], hessian[j])
    length = 1.0
    while length > 1e-3:
        rise = penalty_rise = noise = 0.0
        for j in range(size):
            if target[j] != v[j]:
                own = sliced(penalty, int(at.place[j]))
                before = value(own, v[j], lam * at.weight[j])
                penalty_rise += value(own, target[j], lam * at.weight[j]) - before
                rise += (target[j] - v[j]) * (at.gradient[j] + 0.5 * length * change[j])
                noise += ROUNDING * abs(before)
        if rise + penalty_rise <= noise:
            for j in range(size):
                v[j] = target[j]
                at.gradient[j] += length * change[j]
            return rise
        length /= 2
        for j in range(size):
            target[j] = 0.5 * (target[j] + v[j])
    return 0.0


@allocation_free
def minimise_quadratic(
    penalty: Penalty,
    hessian: Floats,
    at: Coordinates,
    support: Support,
    size: int,
    lam: float,
    smooth: float,
    unit: float,
    tol: float,
    max_iter: int,
) -> tuple[float, int]:
    """Solve on the first `size` coordinates, from a point where the smooth part's value is `smooth`.

    Returns the new value of the smooth part and the passes taken, which are 0 if nothing can move.
    """
    passes, stuck, changed = 0, False, False
    while True:
        scale, gap = check_coordinates(penalty, at, size, lam, unit)
        if ((1 - scale) * (1 - scale) * smooth + gap) / unit <= tol or passes >= max_iter or stuck:
            return smooth, 0 if stuck and not changed else passes
        # The support answers a new λ first: most zeros that look promising before that are not.
        admit = passes > 0 or support.members[-1] == 0 or max_iter == 1
        moved, rise = _sweep(penalty, hessian, at, support, size, lam, admit)
        _refactor(hessian, at, support, size)
        smooth += rise + _newton_step(penalty, hessian, at, support, size, lam)
        passes, stuck, changed = passes + 1, admit and not moved, changed or moved
