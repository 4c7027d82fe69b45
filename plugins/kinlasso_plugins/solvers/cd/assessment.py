"""The kernels with which proximal Newton judges a point: one for the penalty and one for the loss."""

import math

import numpy as np

from kinlasso.plugin import Floats, Ints, Loss, Penalty, kernel, stratum_conjugate
from kinlasso_plugins.solvers.cd.blocks import audit, describe, farthest, propose, total
from kinlasso_plugins.solvers.cd.coordinates import Coordinates
from kinlasso_plugins.solvers.cd.terms import Terms, load


@kernel
def assess(
    penalty: Penalty,
    terms: Terms,
    blocks: Ints,
    curvature: Floats,
    coef: Floats,
    gradient: Floats,
    lam: float,
    unit: Floats,
    certified: bool,
    found: Floats,
    wanted: Floats,
) -> None:
    """Judge `coef`, teams × coordinates, at which the loss has `gradient`.

    `found`, 3 × teams, gets the value of the penalty and the pull; the dual point's scale; and their share
    of the duality gap if `certified`, or else the distance to the subdifferential. `wanted`, by block,
    grows where a step would move.
    """
    teams, size = coef.shape
    work, every = np.empty((6, size)), np.empty(len(blocks) - 1, np.intp)
    at, spare = Coordinates(work[0], work[1], work[2], work[3], work[4]), work[5]
    for b in range(len(every)):
        every[b] = b
    for t in range(teams):
        load(terms, t, curvature[t], coef[t], at)
        pull = 0.0
        for k in range(size):
            apart = coef[t, k] - terms.anchor[t, k]
            pull += 0.5 * terms.pull[t, k] * apart * apart
            at.gradient[k] = gradient[t, k] + terms.pull[t, k] * apart
        if certified:
            scale, error = audit(penalty, at, blocks, lam, unit[t], spare)
        else:
            scale, error = 1.0, farthest(penalty, at, blocks, lam, spare)
        found[0, t] = pull + total(penalty, at, blocks, every, lam)
        found[1, t], found[2, t] = scale, error + (1 - scale) ** 2 * pull
        for b in range(len(wanted)):
            step = describe(at, blocks, b)[1]
            if step < math.inf:
                wanted[b] += propose(penalty, at, blocks, b, lam, step, spare) / step


@kernel
def conjugates(loss: Loss, y: Floats, z: Floats, weight: Floats, bounds: Ints, found: Floats) -> None:
    """Fill `found` with the conjugate of each task's loss."""
    for task in range(len(found)):
        a, b = bounds[task], bounds[task + 1]
        found[task] = stratum_conjugate(loss, y[a:b], z[:, a:b], weight[a:b]) if a < b else 0.0
