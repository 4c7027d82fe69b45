"""What `tol` is relative to."""

import numpy as np

from kinlasso.plugin import Floats, Ints
from kinlasso_plugins.solvers.cd.terms import Terms


def objective_unit(null: Floats, terms: Terms, teams: int) -> Floats:
    """Each team's objective at coefficients of zero, from the loss there, `null`, in as many equal parts."""
    pull = np.einsum("fj,fj,fj->f", terms.pull, terms.anchor, terms.anchor)
    return _positive(null.reshape(teams, -1).sum(axis=1) + pull.reshape(teams, -1).sum(axis=1) / 2)


def gradient_unit(gradient: Floats, terms: Terms, blocks: Ints, teams: int) -> Floats:
    """Each team's largest gradient in a block at zero, from the loss's. For the Lasso, this is λmax."""
    squares = np.square(gradient - terms.pull * terms.anchor).reshape(teams, -1, blocks[-1]).sum(axis=1)
    if len(blocks) <= blocks[-1]:
        squares = np.add.reduceat(squares, blocks[:-1], axis=1) / np.diff(blocks)
    return _positive(np.sqrt(squares.max(axis=1)))


def _positive(unit: Floats) -> Floats:
    """A constant y has no scale of its own, and borrows that of the other teams."""
    if not unit.all():
        unit[unit == 0] = 1e-3 * (unit.max() or 1)
    return unit
