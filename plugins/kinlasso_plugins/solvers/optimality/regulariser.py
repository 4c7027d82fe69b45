"""What a problem adds to its loss, in the one array layout that the kernels are compiled for.

A *fit* is one linear predictor: a model's only output, or one of its classes.
"""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Ints, Problem
from kinlasso_plugins.solvers.linalg.vectors import allocation_free
from kinlasso_plugins.solvers.optimality.coordinates import Coordinates


class Regulariser(NamedTuple):
    """The penalty's weights and centre, the pull and the bound of a `Problem`. Arrays are fits × features."""

    weights: Floats
    centre: Floats
    pull: Floats
    anchor: Floats
    nonnegative: bool

    def by_subproblem(self, subproblems: int) -> "Regulariser":
        """Return the arrays with the fits of each subproblem in one row."""
        weights, centre, pull, anchor = (array.reshape(subproblems, -1) for array in self[:4])
        return Regulariser(weights, centre, pull, anchor, self.nonnegative)

    def restricted(self, features: Ints) -> "Regulariser":
        """Return the arrays for some features only."""
        weights, centre, pull, anchor = (array.take(features, axis=1) for array in self[:4])
        return Regulariser(weights, centre, pull, anchor, self.nonnegative)


def regulariser_of(problem: Problem) -> Regulariser:
    """Return the problem's arrays, with a row per fit."""
    models, outputs, features = problem.centre.shape
    packed = np.empty((4, models, outputs, features))
    packed[0], packed[1] = problem.weights[:, None], problem.centre
    packed[2], packed[3] = problem.pull[:, None], problem.anchor
    weights, centre, pull, anchor = packed.reshape(4, models * outputs, features)
    return Regulariser(weights, centre, pull, anchor, bool(problem.nonnegative))


@allocation_free
def load(reg: Regulariser, fit: int, curvature: Floats, start: Floats, at: Coordinates) -> None:
    """Set all but the gradient of `at`, from the loss's `curvature` and the coefficients `start`."""
    for j in range(len(start)):
        total = curvature[j] + reg.pull[fit, j]
        free = total > 0 and reg.weights[fit, j] < math.inf
        at.weight[j] = reg.weights[fit, j] if free else 0.0
        at.step[j] = 1 / total if free else 0.0
        at.floor[j] = -reg.centre[fit, j] if reg.nonnegative else -math.inf
        at.v[j] = max(start[j] - reg.centre[fit, j] if free else 0.0, at.floor[j])
