"""The quantity that `tol` is relative to. It does not depend on λ or on the penalty's centre."""

import numpy as np

from kinlasso.plugin import Floats, Problem, traits
from kinlasso_plugins.solvers.linalg.moments import NullModel
from kinlasso_plugins.solvers.optimality.regulariser import Regulariser


def normaliser(problem: Problem, reg: Regulariser, null: NullModel, *, of_gap: bool) -> Floats:
    """Return each subproblem's normaliser, of the duality gap or of the distance to the subdifferential.

    Both are taken from the smooth part, the loss plus the pull, with all coefficients zero and the
    intercepts fitted. The gap's is its value. The distance's is its largest gradient in a block, as a norm
    over the root of the block's width, which for the plain Lasso is λmax.

    The penalty at zero is left out. With a centre it grows with λ, and would loosen `tol` without limit.
    """
    models, blocks = len(problem.weights), problem.blocks
    subproblems = 1 if traits(problem.penalty).couples_tasks else models
    pull = np.einsum("fj,fj,fj->f", reg.pull, reg.anchor, reg.anchor).reshape(subproblems, -1).sum(axis=1)
    value = _positive((problem.loss_weight * null.value).reshape(subproblems, -1).sum(axis=1) + pull / 2)
    if of_gap:
        return value
    weight = np.repeat(problem.loss_weight, problem.data.n_outputs)[:, None]
    gradient = weight * null.gradient - reg.pull * reg.anchor
    squares = np.square(gradient).reshape(subproblems, -1, blocks[-1]).sum(axis=1)
    if len(blocks) <= blocks[-1]:
        squares = np.add.reduceat(squares, blocks[:-1], axis=1) / np.diff(blocks)
    # A gradient far below the largest that this value and curvature allow is only rounding.
    least = 1e-6 * np.sqrt(value * (weight * null.curvature).reshape(subproblems, -1).max(axis=1))
    return _positive(np.sqrt(squares.max(axis=1))).clip(least)


def _positive(unit: Floats) -> Floats:
    """Replace zeros. A constant y has no scale of its own, and borrows that of the other subproblems."""
    if not unit.all():
        unit[unit == 0] = 1e-3 * (unit.max() or 1)
    return unit
