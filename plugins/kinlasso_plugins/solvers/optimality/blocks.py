"""Any penalty on blocks of coordinates: its value, its prox, and how far they are from its optimum.

The coordinates are those of a subproblem's fits, one after the other. Block b is the features
`blocks[b]:blocks[b + 1]` of all of them. Each function has a fast method for separable penalties.
"""

import math
from typing import Any

import numpy as np

from kinlasso.plugin import (
    Floats,
    Generic,
    Ints,
    Penalty,
    compiled,
    conjugate,
    dual_norm,
    prox,
    sliced,
    traits,
    value,
)
from kinlasso_plugins.solvers.linalg.vectors import allocation_free
from kinlasso_plugins.solvers.optimality.coordinates import (
    INSIDE,
    NEGLIGIBLE,
    SHORT,
    Coordinates,
    check_coordinates,
    has_gap,
)
from kinlasso_plugins.solvers.proximal import block_prox


def _separable(kind: type) -> bool:
    return traits(kind).separable


@Generic
def proximal_step(
    penalty: Penalty, at: Coordinates, blocks: Ints, b: int, lam: float, share: float, new: Floats
) -> Any:
    """Write a share of a block's proximal gradient step into `new`, and return its squared length."""


@Generic
def penalty_value(penalty: Penalty, at: Coordinates, blocks: Ints, listed: Ints, lam: float) -> Any:
    """Return the penalty on the blocks in a list."""


@Generic
def check_optimality(
    penalty: Penalty, at: Coordinates, blocks: Ints, lam: float, unit: float, spare: Floats
) -> Any:
    """Do as `check_coordinates` does, for any penalty and all blocks."""


@proximal_step.when(_separable)
def _step_of_numbers(
    penalty: Penalty, at: Coordinates, blocks: Ints, b: int, lam: float, share: float, new: Floats
) -> float:
    length, j = 0.0, b
    while j < len(new):
        new[j], step = at.v[j], share * at.step[j]
        if step > 0:
            moved = prox(
                sliced(penalty, int(at.place[j])), new[j] - step * at.gradient[j], step, lam * at.weight[j]
            )
            new[j] = max(moved, at.floor[j])
        length += (new[j] - at.v[j]) ** 2
        j += blocks[-1]
    return length


@penalty_value.when(_separable)
def _value_of_numbers(penalty: Penalty, at: Coordinates, blocks: Ints, listed: Ints, lam: float) -> float:
    result = 0.0
    for first in range(0, len(at.v), blocks[-1]):
        for i in range(len(listed)):
            j = first + listed[i]
            result += value(sliced(penalty, int(at.place[j])), at.v[j], lam * at.weight[j])
    return result


@check_optimality.when(_separable)
def _check_numbers(
    penalty: Penalty, at: Coordinates, blocks: Ints, lam: float, unit: float, spare: Floats
) -> Any:
    return check_coordinates(penalty, at, len(at.v), lam, unit)


@allocation_free
def block_summary(at: Coordinates, blocks: Ints, b: int) -> tuple[float, float, bool]:
    """Return a block's least positive weight or 0, its least step (infinite if held), and whether it is 0."""
    weight, step, zero = 0.0, math.inf, True
    for first in range(0, len(at.v), blocks[-1]):
        for j in range(first + blocks[b], first + blocks[b + 1]):
            zero &= at.v[j] == 0
            if at.step[j] > 0:
                step = min(step, at.step[j])
                weight = at.weight[j] if weight == 0 or 0 < at.weight[j] < weight else weight
    return weight, step, zero


@allocation_free
def _stretch(at: Coordinates, k: int, weight: float) -> float:
    """Return the factor by which the penalty sees a coordinate of a block, which is 1 for equal weights.

    Stepping in the stretched coordinates keeps the prox exact. The factor is 0 for an unpenalised
    coordinate among penalised ones, which takes a plain gradient step.
    """
    return 1.0 if at.weight[k] == weight or at.step[k] == 0 else float(at.weight[k] / weight)


@compiled
def _stretched(values: Floats, at: Coordinates, blocks: Ints, b: int, weight: float) -> Floats:
    """Return a copy of one block of some values, as the penalty sees it."""
    block = np.empty((len(values) // blocks[-1], blocks[b + 1] - blocks[b]))
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            k = i * blocks[-1] + blocks[b] + j
            block[i, j] = values[k] * _stretch(at, k, weight)
    return block


@allocation_free
def _columns(blocks: Ints, b: int) -> tuple[slice, slice]:
    return slice(None), slice(blocks[b], blocks[b + 1])


@compiled
def _prox_around_fixed(
    penalty: Penalty,
    at: Coordinates,
    blocks: Ints,
    b: int,
    x: Floats,
    centre: Floats,
    step: float,
    lam: float,
) -> Any:
    """Take a block's prox while its held and its unpenalised coordinates stay as the penalty sees them.

    A norm leaves them there anyway. A fused penalty would move them, so their multipliers are added to `x`.
    """
    weight, bounded, rounds = block_summary(at, blocks, b)[0], at.floor[0] > -math.inf, 0
    while True:
        level, miss, size = lam * weight, 0.0, 0.0
        w = block_prox(penalty, x, centre, step, level, bounded) if bounded else prox(penalty, x, step, level)
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                k, size = i * blocks[-1] + blocks[b] + j, max(size, abs(x[i, j]))
                if at.step[k] == 0 or _stretch(at, k, weight) == 0:
                    apart = (max(centre[i, j], 0.0) if bounded else 0.0) - w[i, j]
                    x[i, j], miss = x[i, j] + apart, max(miss, abs(apart))
        rounds += 1
        if miss <= 1e-14 * size or rounds == 10_000:
            return w


@proximal_step.when(lambda kind: not _separable(kind))
def _step_of_block(
    penalty: Penalty, at: Coordinates, blocks: Ints, b: int, lam: float, share: float, new: Floats
) -> float:
    weight, step, _ = block_summary(at, blocks, b)
    x, step = _stretched(at.v, at, blocks, b, weight), share * step
    bounded = at.floor[0] > -math.inf
    centre = _stretched(at.floor, at, blocks, b, weight) if bounded else x
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            k = i * blocks[-1] + blocks[b] + j
            if at.step[k] > 0 and _stretch(at, k, weight) > 0:
                x[i, j] -= step * at.gradient[k] / _stretch(at, k, weight)
            if bounded:
                x[i, j], centre[i, j] = x[i, j] - centre[i, j], -centre[i, j]
    x = _prox_around_fixed(sliced(penalty, _columns(blocks, b)), at, blocks, b, x, centre, step, lam)
    length = 0.0
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            k = i * blocks[-1] + blocks[b] + j
            factor = _stretch(at, k, weight)
            if at.step[k] == 0:
                new[k] = at.v[k]
            elif factor == 0:
                new[k] = max(at.v[k] - step * at.gradient[k], at.floor[k])
            else:
                new[k] = x[i, j] / factor + (at.floor[k] if bounded else 0.0)
            length += (max(factor, 1.0) ** 2 * (new[k] - at.v[k])) ** 2
    return length


@penalty_value.when(lambda kind: not _separable(kind))
def _value_of_blocks(penalty: Penalty, at: Coordinates, blocks: Ints, listed: Ints, lam: float) -> float:
    result = 0.0
    for b in listed:
        weight, _, zero = block_summary(at, blocks, b)
        if not zero:
            result += value(
                sliced(penalty, _columns(blocks, b)), _stretched(at.v, at, blocks, b, weight), lam * weight
            )
    return result


@compiled
def _dual_block(
    at: Coordinates, blocks: Ints, b: int, weight: float, scale: float
) -> tuple[Floats, float, bool]:
    """Return z = −scale·gradient less what a floor holds back, z·v, and whether z is a valid dual point."""
    z, product, proper = np.zeros((len(at.v) // blocks[-1], blocks[b + 1] - blocks[b])), 0.0, True
    for i in range(z.shape[0]):
        for j in range(z.shape[1]):
            k = i * blocks[-1] + blocks[b] + j
            if _stretch(at, k, weight) == 0:
                proper = False
            elif at.step[k] == 0 or (at.v[k] == at.floor[k] and (at.gradient[k] > 0 or at.v[k] != 0)):
                proper &= at.v[k] == 0
            else:
                z[i, j] = -scale * at.gradient[k] / _stretch(at, k, weight)
                product -= scale * at.gradient[k] * at.v[k]
    return z, product, proper


@check_optimality.when(has_gap)
def gap_of_blocks(
    penalty: Penalty, at: Coordinates, blocks: Ints, lam: float, unit: float, spare: Floats
) -> tuple[float, float]:
    scale, gap = 1.0, 0.0
    for last_round in range(2):  # The first round finds the scale.
        for b in range(len(blocks) - 1):
            weight, step, zero = block_summary(at, blocks, b)
            if step == math.inf:
                continue
            own, level = sliced(penalty, _columns(blocks, b)), lam * weight
            z, product, proper = _dual_block(at, blocks, b, weight, scale)
            if proper and level * level * step > NEGLIGIBLE * unit:
                excess = conjugate(own, z, level)
                if last_round:
                    cost = 0.0 if zero else value(own, _stretched(at.v, at, blocks, b, weight), level)
                    gap += excess - product + cost
                elif excess == math.inf:
                    scale *= INSIDE * level / dual_norm(own, z)
            elif last_round:  # Charged like an unpenalised coordinate.
                gap += math.sqrt(2 * unit * proximal_step(penalty, at, blocks, b, lam, 1.0, spare) / step)
    return scale, gap


@check_optimality.when(lambda kind: True)
def distance_of_blocks(
    penalty: Penalty, at: Coordinates, blocks: Ints, lam: float, unit: float, spare: Floats
) -> tuple[float, float]:
    worst = 0.0
    for b in range(len(blocks) - 1):
        step = SHORT * block_summary(at, blocks, b)[1]
        if step < math.inf:
            worst = max(worst, math.sqrt(proximal_step(penalty, at, blocks, b, lam, SHORT, spare)) / step)
    return 1.0, worst
