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
    return _step_numbers(penalty, at, blocks[-1], b, lam, share, new)


@allocation_free
def _step_numbers(
    penalty: Penalty, at: Coordinates, p: int, j: int, lam: float, share: float, new: Floats
) -> float:
    length = 0.0
    while j < len(new):
        new[j], step = at.v[j], share * at.step[j]
        if step > 0:
            new[j] = max(prox(penalty, new[j] - step * at.gradient[j], step, lam * at.weight[j]), at.floor[j])
        length += (new[j] - at.v[j]) ** 2
        j += p
    return length


@penalty_value.when(_separable)
def _value_of_numbers(penalty: Penalty, at: Coordinates, blocks: Ints, listed: Ints, lam: float) -> float:
    result = 0.0
    for first in range(0, len(at.v), blocks[-1]):
        for i in range(len(listed)):
            result += value(penalty, at.v[first + listed[i]], lam * at.weight[first + listed[i]])
    return result


@check_optimality.when(_separable)
def _check_numbers(
    penalty: Penalty, at: Coordinates, blocks: Ints, lam: float, unit: float, spare: Floats
) -> Any:
    return check_coordinates(penalty, at, len(at.v), lam, unit)


@allocation_free
def block_summary(at: Coordinates, blocks: Ints, b: int) -> tuple[float, float, bool]:
    """Return a block's weight, its least coordinate step (infinite if all are held), and whether it is 0."""
    weight, step, zero = 0.0, math.inf, True
    for first in range(0, len(at.v), blocks[-1]):
        for j in range(first + blocks[b], first + blocks[b + 1]):
            zero &= at.v[j] == 0
            if at.step[j] > 0:
                weight, step = at.weight[j], min(step, at.step[j])
    return weight, step, zero


@compiled
def _block_copy(values: Floats, blocks: Ints, b: int, factor: float) -> Floats:
    """Return a copy of one block of some values, times a factor."""
    block = np.empty((len(values) // blocks[-1], blocks[b + 1] - blocks[b]))
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            block[i, j] = factor * values[i * blocks[-1] + blocks[b] + j]
    return block


@proximal_step.when(lambda kind: not _separable(kind))
def _step_of_block(
    penalty: Penalty, at: Coordinates, blocks: Ints, b: int, lam: float, share: float, new: Floats
) -> float:
    weight, step, _ = block_summary(at, blocks, b)
    x, level, step = _block_copy(at.v, blocks, b, 1.0), lam * weight, share * step
    bounded = at.floor[0] > -math.inf
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            k = i * blocks[-1] + blocks[b] + j
            x[i, j] -= (step * at.gradient[k] if at.step[k] > 0 else 0.0) + (at.floor[k] if bounded else 0.0)
    if bounded:
        x = block_prox(penalty, x, _block_copy(at.floor, blocks, b, -1.0), step, level, bounded)
    else:
        x = prox(penalty, x, step, level)
    length = 0.0
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            k = i * blocks[-1] + blocks[b] + j
            new[k] = x[i, j] + (at.floor[k] if bounded else 0.0) if at.step[k] > 0 else at.v[k]
            length += (new[k] - at.v[k]) ** 2
    return length


@penalty_value.when(lambda kind: not _separable(kind))
def _value_of_blocks(penalty: Penalty, at: Coordinates, blocks: Ints, listed: Ints, lam: float) -> float:
    result = 0.0
    for i in range(len(listed)):
        weight, _, zero = block_summary(at, blocks, listed[i])
        if not zero:
            result += value(penalty, _block_copy(at.v, blocks, listed[i], 1.0), lam * weight)
    return result


@compiled
def _dual_block(at: Coordinates, blocks: Ints, b: int, scale: float) -> tuple[Floats, float, bool]:
    """Return z = −scale·gradient less what a floor holds back, z·v, and whether z is a valid dual point."""
    z, product, proper = _block_copy(at.gradient, blocks, b, -scale), 0.0, True
    for i in range(z.shape[0]):
        for j in range(z.shape[1]):
            k = i * blocks[-1] + blocks[b] + j
            if at.step[k] == 0 or (at.v[k] == at.floor[k] and (z[i, j] < 0 or at.v[k] != 0)):
                z[i, j], proper = 0.0, proper and at.v[k] == 0
            product += z[i, j] * at.v[k]
    return z, product, proper


@check_optimality.when(has_gap)
def _gap_of_blocks(
    penalty: Penalty, at: Coordinates, blocks: Ints, lam: float, unit: float, spare: Floats
) -> tuple[float, float]:
    scale, gap = 1.0, 0.0
    for last_round in range(2):  # The first round finds the scale.
        for b in range(len(blocks) - 1):
            weight, step, zero = block_summary(at, blocks, b)
            if step == math.inf:
                continue
            level, (z, product, proper) = lam * weight, _dual_block(at, blocks, b, scale)
            if proper and level * level * step > NEGLIGIBLE * unit:
                excess = conjugate(penalty, z, level)
                if last_round:
                    gap += (
                        excess
                        - product
                        + (0.0 if zero else value(penalty, _block_copy(at.v, blocks, b, 1.0), level))
                    )
                elif excess == math.inf:
                    scale *= INSIDE * level / dual_norm(penalty, z)
            elif last_round:  # Charged like an unpenalised coordinate.
                gap += math.sqrt(2 * unit * proximal_step(penalty, at, blocks, b, lam, 1.0, spare) / step)
    return scale, gap


@check_optimality.when(lambda kind: True)
def _distance_of_blocks(
    penalty: Penalty, at: Coordinates, blocks: Ints, lam: float, unit: float, spare: Floats
) -> tuple[float, float]:
    worst = 0.0
    for b in range(len(blocks) - 1):
        step = SHORT * block_summary(at, blocks, b)[1]
        if step < math.inf:
            worst = max(worst, math.sqrt(proximal_step(penalty, at, blocks, b, lam, SHORT, spare)) / step)
    return 1.0, worst
