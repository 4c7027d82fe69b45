"""What a problem adds to its loss, in the one array layout that the kernels are compiled for.

A *fit* is one linear predictor: a model's only output, or one of its classes.
"""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Ints, Problem
from kinlasso_plugins.solvers.cd.coordinates import Coordinates
from kinlasso_plugins.solvers.cd.vectors import lean


class Terms(NamedTuple):
    """Fits × features in each field, as in `Problem`."""

    weights: Floats
    centre: Floats
    pull: Floats
    anchor: Floats
    nonnegative: bool

    def by_team(self, teams: int) -> "Terms":
        """With the fits of each team in one row."""
        weights, centre, pull, anchor = (array.reshape(teams, -1) for array in self[:4])
        return Terms(weights, centre, pull, anchor, self.nonnegative)

    def restricted(self, features: Ints) -> "Terms":
        """Of some features only."""
        weights, centre, pull, anchor = (array.take(features, axis=1) for array in self[:4])
        return Terms(weights, centre, pull, anchor, self.nonnegative)


def terms_of(problem: Problem) -> Terms:
    """The problem's arrays, with a row per fit."""
    models, outputs, features = problem.centre.shape
    packed = np.empty((4, models, outputs, features))
    packed[0], packed[1] = problem.weights[:, None], problem.centre
    packed[2], packed[3] = problem.pull[:, None], problem.anchor
    weights, centre, pull, anchor = packed.reshape(4, models * outputs, features)
    return Terms(weights, centre, pull, anchor, bool(problem.nonnegative))


@lean
def load(terms: Terms, fit: int, curvature: Floats, start: Floats, at: Coordinates) -> None:
    """Set all but the gradient of `at`, from the loss's `curvature` and the coefficients `start`."""
    for j in range(len(start)):
        total = curvature[j] + terms.pull[fit, j]
        free = total > 0 and terms.weights[fit, j] < math.inf
        at.weight[j] = terms.weights[fit, j] if free else 0.0
        at.step[j] = 1 / total if free else 0.0
        at.floor[j] = -terms.centre[fit, j] if terms.nonnegative else -math.inf
        at.v[j] = max(start[j] - terms.centre[fit, j] if free else 0.0, at.floor[j])
