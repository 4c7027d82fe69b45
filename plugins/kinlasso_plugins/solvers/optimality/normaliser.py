"""The quantity that `tol` is relative to. It does not depend on λ or on the penalty's centre."""

import numpy as np

from kinlasso.plugin import Floats, Problem
from kinlasso_plugins.solvers.optimality.coordinates import has_gap


def normalisers(
    problem: Problem, subproblems: int, loss: Floats, gradient: Floats, curvature: Floats
) -> tuple[Floats, Floats]:
    """Return each subproblem's smooth part at zero, and its error's normaliser, from the loss at zero.

    The normaliser of a gap is that value. That of a distance is the largest gradient in a block, as a norm
    over the root of the block's width, which for the plain Lasso is λmax. The penalty at zero is left out:
    with a centre it grows with λ, and would loosen `tol` without limit.
    """
    blocks, weight, pull = problem.blocks, problem.loss_weight[:, None, None], problem.pull[:, None]
    of_pull = (pull * problem.anchor**2).sum(axis=(1, 2)) / 2 if problem.anchor.any() else 0
    value = _positive((problem.loss_weight * loss + of_pull).reshape(subproblems, -1).sum(axis=1))
    if has_gap(type(problem.penalty)):
        return value, value
    squares = (
        np.square(weight * gradient - pull * problem.anchor).reshape(subproblems, -1, blocks[-1]).sum(axis=1)
    )
    squares = np.add.reduceat(squares, blocks[:-1], axis=1) / np.diff(blocks)
    # A gradient far below the largest that this value and curvature allow is only rounding.
    least = 1e-6 * np.sqrt(value * (weight * curvature).reshape(subproblems, -1).max(axis=1))
    return value, _positive(np.sqrt(squares.max(axis=1))).clip(least)


def _positive(unit: Floats) -> Floats:
    """Replace zeros. A constant y has no scale of its own, and borrows that of the other subproblems."""
    if not unit.all():
        unit[unit == 0] = 1e-3 * (unit.max() or 1)
    return unit
