"""Coefficients on which the smooth part does not depend, such as that of a feature constant in its task.

The penalty alone decides them. One that shares a block with other coefficients moves with that block, since
a fused penalty draws it toward them. The rest are *isolated*: they belong where the penalty is least.
"""

import numpy as np

from kinlasso.plugin import Bools, Floats, Problem, traits, varies
from kinlasso_plugins.solvers.blocks import Blocks

MOST_STEPS = 20
"""Each proximal step is 8 times as long as the last, so this many reach a minimum at any distance."""


def isolated(problem: Problem, curvature: Floats) -> Bools:
    """Find, as models × features, the coefficients that are free to move in a block without curvature."""
    kind, free = traits(problem.penalty), problem.weights < np.inf
    curved = free & (curvature + problem.pull > 0)
    if not kind.separable:
        rows = curved.any(axis=0, keepdims=True) if kind.couples_tasks else curved
        by_block = np.logical_or.reduceat(rows, problem.blocks[:-1], axis=1)
        curved = by_block.repeat(np.diff(problem.blocks), axis=1)
    return np.asarray(free & ~curved)


def is_least_at_centre(problem: Problem) -> bool:
    """Tell whether the centre is sure to be feasible, and to minimise the penalty."""
    below_floor = problem.nonnegative and problem.centre.min() < 0
    return not (traits(problem.penalty).off_centre or varies(problem.penalty) or below_floor)


def least_penalised(problem: Problem, which: Bools, coef: Floats, lam: float) -> Floats:
    """Move some isolated coefficients to the penalty's minimum, by the proximal point method."""
    blocks = Blocks(problem.changed(weights=np.where(which, problem.weights, np.inf)), lam)
    for step in 8.0 ** np.arange(MOST_STEPS) / (lam or 1):
        last, coef = coef, np.where(which[:, None], blocks.prox(coef, np.full(len(coef), step)), coef)
        if np.allclose(coef, last, rtol=1e-12, atol=0):
            break
    return coef
