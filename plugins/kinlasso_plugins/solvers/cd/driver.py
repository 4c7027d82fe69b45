"""The one loop over a path: check the optimality of all coordinates, and improve until it is within `tol`."""

import math
from typing import Any, NamedTuple

from kinlasso.plugin import Floats, Ints, Penalty, by_reference, kernel, sliced
from kinlasso_plugins.solvers.cd.subproblem import (
    OUT_OF_SLOTS,
    Subproblem,
    begin,
    differentiate,
    improve,
    record,
    relative_error,
    reset,
)
from kinlasso_plugins.solvers.optimality.blocks import check_optimality
from kinlasso_plugins.solvers.optimality.coordinates import Coordinates

ROUGH = 1e-6
"""A tolerance above this is rough."""
PATIENCE = 100
"""After this many rounds that change neither the least error nor the loss, only rounding is left."""


class Subproblems(NamedTuple):
    """A problem as arrays with a row for each subproblem."""

    scale: Floats
    weights: Floats
    centre: Floats
    pull: Floats
    anchor: Floats
    curvature: Floats
    """This is roughly the diagonal of the loss's Hessian, and exactly 0 for a constant column."""
    start: Floats
    null: Floats
    unit: Floats
    bounds: Ints
    blocks: Ints
    nonnegative: bool
    convex: bool


@kernel
def follow_path(
    penalty: Penalty,
    form: Any,
    solver: Any,
    every: Subproblems,
    lambdas: Floats,
    tol: float,
    max_iter: int,
    work: Floats,
    state: Any,
    coef: Floats,
    intercept: Floats,
    errors: Floats,
) -> bool:
    """Fill the last three arrays, whose first axis is λ. Return False if `solver` runs out of slots."""
    loss, inner = by_reference(form), by_reference(solver)
    coordinates = Coordinates(work[0], work[1], work[2], work[3], work[4], work[6])
    strata = len(intercept[0]) // len(every.null)
    for t in range(len(every.null)):
        centre, pull, bounds = every.centre[t], every.pull[t], every.bounds[t * strata : (t + 1) * strata + 1]
        sub = by_reference(Subproblem(
            t, every.scale[t], bounds, every.blocks, coordinates, centre, pull, every.anchor[t], work[5],
            every.null[t], every.unit[t], every.convex, state[0],
        ))  # fmt: skip
        own, at = sliced(penalty, t), sub.at
        for k in range(len(centre)):
            curvature, free = every.curvature[t, k] + pull[k], every.weights[t, k] < math.inf
            step = 1 / curvature if curvature > 0 else math.inf
            at.weight[k], at.step[k] = (every.weights[t, k], step) if free else (0.0, 0.0)
            at.floor[k], at.place[k] = -centre[k] if every.nonnegative else -math.inf, k
            at.v[k] = max(every.start[t, k] - centre[k] if free else 0.0, at.floor[k])
            coef[0, t, k] = centre[k] + at.v[k]
        begin(loss, sub, coef[0, t], max_iter == 0)
        differentiate(loss, sub)
        reset(inner, loss, sub)
        for i in range(len(lambdas)):
            passes, least, patience = 0, math.inf, PATIENCE
            # A rough tolerance is tightened once little of the loss is left, lest it swamp the rest.
            sub.state.tol = goal = max(tol * min(10 * sub.state.smooth / sub.null, 1), min(tol, ROUGH))
            while True:
                last = passes >= max_iter or patience == 0
                scale, gap = check_optimality(own, at, every.blocks, lambdas[i], sub.unit, sub.spare)
                errors[i, t] = error = relative_error(loss, sub, scale, gap, math.inf if last else goal)
                if last or error <= goal:
                    break
                before = sub.state.smooth
                used = improve(inner, own, loss, sub, lambdas[: i + 1], error, passes, max_iter - passes)
                if used == OUT_OF_SLOTS:
                    return False
                moving = error < least or abs(sub.state.smooth - before) > 1e-10 * sub.null
                least, patience = min(error, least), PATIENCE if moving else patience - 1
                passes += used if used else max_iter
            for k in range(len(centre)):
                coef[i, t, k] = centre[k] + at.v[k]
            record(loss, sub, coef[i, t], intercept[i])
    return True
