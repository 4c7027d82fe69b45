"""What the path driver works on, and what it asks of a loss and of an inner solver."""

from typing import Any, NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Generic, Ints, Penalty
from kinlasso_plugins.solvers.linalg.vectors import allocation_free
from kinlasso_plugins.solvers.optimality.coordinates import Coordinates

STATE = np.dtype([(name, float) for name in ("tol", "loss", "smooth", "slope", "damping", "age")])
"""The numbers that change as a subproblem is solved. `smooth` is the value of the loss plus the pull.

Proximal Newton keeps the rest: the size of the intercepts' gradient, the damping, and the number of steps
that its Hessian has served.
"""
OUT_OF_SLOTS = -1


class Subproblem(NamedTuple):
    """A part of a problem that is independent of the rest.

    That is one model, or all of them if the penalty couples them. A *fit* is one linear predictor: a model's
    only output, or one of its classes. The coordinates are those of the fits, one after the other.
    """

    number: int
    scale: Floats
    """Each fit has this loss weight."""
    bounds: Ints
    """These are the bounds of its strata among all observations."""
    blocks: Ints
    at: Coordinates
    centre: Floats
    pull: Floats
    anchor: Floats
    spare: Floats
    """This is work space, with a value per coordinate."""
    null: float
    """This is the smooth part's value with all coefficients zero."""
    unit: float
    """The error is relative to this."""
    convex: bool
    state: Any


@Generic
def begin(loss: Any, sub: Subproblem, coef: Floats, precise: bool) -> Any:
    """Prepare a loss for a subproblem at its start `coef`, and find the intercepts, precisely or roughly."""


@Generic
def differentiate(loss: Any, sub: Subproblem) -> Any:
    """Bring the smooth part's value, and its gradient in every coordinate, up to date."""


@Generic
def relative_error(loss: Any, sub: Subproblem, scale: float, gap: float, matters_below: float) -> Any:
    """Add the smooth part's share to the penalty's `gap`. Above `matters_below`, an estimate will do."""


@Generic
def accept(loss: Any, sub: Subproblem, derivative: Floats, rise: float) -> Any:
    """Return the length of a step of block descent, which changes all but the loss by `rise`."""


@Generic
def record(loss: Any, sub: Subproblem, coef: Floats, intercept: Floats) -> Any:
    """Write the intercepts that go with `coef` into the subproblem's strata of `intercept`."""


@Generic
def reset(inner: Any, loss: Any, sub: Subproblem) -> Any:
    """Prepare an inner solver for a subproblem."""


@Generic
def improve(
    inner: Any, penalty: Penalty, loss: Any, sub: Subproblem, path: Floats, error: float, done: int, most: int
) -> Any:
    """Lower the objective at the last λ of `path`, which has had `done` passes, and update the gradient.

    Returns the number of passes taken, which is 0 if nothing can move, or `OUT_OF_SLOTS`.
    """


@allocation_free
def start_from_pull(sub: Subproblem) -> float:
    """Set the gradient to that of the pull, and return the pull's value."""
    total, gradient = 0.0, sub.at.gradient
    for k in range(len(gradient)):
        apart = sub.centre[k] + sub.at.v[k] - sub.anchor[k]
        gradient[k] = sub.pull[k] * apart
        total += gradient[k] * apart
    return total / 2


@allocation_free
def pull_rise(sub: Subproblem, k: int, before: float, after: float) -> float:
    """Return the change in the pull's value when one coordinate's v moves."""
    return float(sub.pull[k] * (after - before) * (sub.centre[k] + (before + after) / 2 - sub.anchor[k]))
