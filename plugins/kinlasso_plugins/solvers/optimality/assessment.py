"""The kernel that evaluates the penalty and its share of the error at given coefficients."""

import math

import numpy as np

from kinlasso.plugin import Floats, Ints, Penalty, kernel
from kinlasso_plugins.solvers.optimality.blocks import (
    block_summary,
    check_optimality,
    largest_distance,
    penalty_value,
    proximal_step,
)
from kinlasso_plugins.solvers.optimality.coordinates import Coordinates
from kinlasso_plugins.solvers.optimality.regulariser import Regulariser, load


@kernel
def assess(
    penalty: Penalty,
    reg: Regulariser,
    blocks: Ints,
    curvature: Floats,
    coef: Floats,
    gradient: Floats,
    lam: float,
    unit: Floats,
    certified: bool,
    found: Floats,
    scores: Floats,
) -> None:
    """Evaluate `coef`, subproblems × coordinates, at which the loss has `gradient`.

    `found`, 3 × subproblems, gets the value of the penalty and the pull; the dual point's scale; and their
    share of the duality gap if `certified`, or else the distance to the subdifferential. A block's entry
    in `scores` grows if a step would move it.
    """
    subproblems, size = coef.shape
    work, every = np.empty((6, size)), np.empty(len(blocks) - 1, np.intp)
    at, spare = Coordinates(work[0], work[1], work[2], work[3], work[4]), work[5]
    for b in range(len(every)):
        every[b] = b
    for t in range(subproblems):
        load(reg, t, curvature[t], coef[t], at)
        pull = 0.0
        for k in range(size):
            apart = coef[t, k] - reg.anchor[t, k]
            pull += 0.5 * reg.pull[t, k] * apart * apart
            at.gradient[k] = gradient[t, k] + reg.pull[t, k] * apart
        if certified:
            scale, error = check_optimality(penalty, at, blocks, lam, unit[t], spare)
        else:
            scale, error = 1.0, largest_distance(penalty, at, blocks, lam, spare)
        found[0, t] = pull + penalty_value(penalty, at, blocks, every, lam)
        found[1, t], found[2, t] = scale, error + (1 - scale) ** 2 * pull
        for b in range(len(scores)):
            step = block_summary(at, blocks, b)[1]
            if step < math.inf:
                scores[b] += proximal_step(penalty, at, blocks, b, lam, step, spare) / step
