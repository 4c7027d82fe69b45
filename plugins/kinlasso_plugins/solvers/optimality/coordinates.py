"""A separable penalty on a set of coordinates, and how far they are from its optimum."""

import math
from typing import Any, NamedTuple

from kinlasso.plugin import Floats, Generic, Penalty, conjugate, dual_norm, prox, sliced, traits, value
from kinlasso_plugins.solvers.linalg.vectors import allocation_free

INSIDE = 1 - 1e-15
"""This factor keeps a rescaled dual point feasible in spite of rounding."""
NEGLIGIBLE = 1e-20
"""A λ whose square, in units of the objective, is below this is lost in the gradient's rounding."""

SHORT = 1 / 64
"""This share of a step sees only the penalty's slope, and not another valley of one that is not convex."""


class Coordinates(NamedTuple):
    """The state of some coordinates. Each field holds one number per coordinate."""

    v: Floats
    """This is the coefficient less its centre."""
    gradient: Floats
    """This is the gradient of the smooth part, which is the loss plus the pull."""
    weight: Floats
    """The penalty weight is finite here. A coordinate whose weight is infinite has a step of 0 instead."""
    floor: Floats
    """The lower bound on v is minus the centre under w ≥ 0, and otherwise minus infinity."""
    step: Floats
    """The step is 1 over the smooth part's curvature, or 0 for a coordinate that is held where it is.

    It is infinite for a coordinate without curvature, which takes the step of the others in its block.
    """
    place: Floats
    """This is the coordinate's index into the penalty's arrays of parameters."""


def has_gap(kind: type) -> bool:
    """Say whether a type of penalty has what a duality gap needs."""
    return traits(kind).convex and None not in (conjugate.find(kind), dual_norm.find(kind))


@allocation_free
def violation(penalty: Penalty, at: Coordinates, j: int, lam: float, step: float) -> float:
    """Return how far a proximal gradient step moves coordinate j, over the step: 0 if j is stationary."""
    moved = prox(sliced(penalty, int(at.place[j])), at.v[j] - step * at.gradient[j], step, lam * at.weight[j])
    return float(abs(max(moved, at.floor[j]) - at.v[j]) / step)


@Generic
def check_coordinates(penalty: Penalty, at: Coordinates, size: int, lam: float, unit: float) -> Any:
    """Return the dual point's scale and the penalty's share of the gap, on the first `size` coordinates.

    For a penalty without a gap, return 1 and the largest distance from −gradient to the subdifferential.
    """


@check_coordinates.when(has_gap)
def gap_of_coordinates(
    penalty: Penalty, at: Coordinates, size: int, lam: float, unit: float
) -> tuple[float, float]:
    scale, total = 1.0, 0.0
    for j in range(size):  # The scale is the largest at which the conjugate is finite.
        own, z, level = sliced(penalty, int(at.place[j])), -at.gradient[j], lam * at.weight[j]
        pressed = z < 0 and at.v[j] == at.floor[j]
        penalised = level * level * at.step[j] > NEGLIGIBLE * unit
        if penalised and not pressed and conjugate(own, scale * z, level) == math.inf:
            scale = INSIDE * level / dual_norm(own, z)
    for j in range(size):
        v, z, level, step = at.v[j], -scale * at.gradient[j], lam * at.weight[j], at.step[j]
        if level * level * step > NEGLIGIBLE * unit and v != at.floor[j]:
            own = sliced(penalty, int(at.place[j]))
            total += value(own, v, level) + conjugate(own, z, level) - z * v
        elif step > 0:
            # Unpenalised or on its floor, the conjugate has no slack to absorb an error. Such a
            # coordinate is charged its slope over the distance in which it would explain all of y.
            total += violation(penalty, at, j, lam, step) * math.sqrt(2 * unit * step)
    return scale, total


@check_coordinates.when(lambda kind: True)
def distance_of_coordinates(
    penalty: Penalty, at: Coordinates, size: int, lam: float, unit: float
) -> tuple[float, float]:
    worst = 0.0
    for j in range(size):
        if at.step[j] > 0:
            worst = max(worst, violation(penalty, at, j, lam, SHORT * at.step[j]))
    return 1.0, worst
