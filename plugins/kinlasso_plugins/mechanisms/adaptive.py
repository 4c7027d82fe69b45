"""Transfer of the pooled coefficients' sizes."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from kinlasso.plugin import InputError, Knowledge, Mechanism, Params, Problem, Range, traits


class Adaptive(Mechanism):
    """Divide each feature's penalty by (|u| + epsilon) to the power gamma, for the pooled coefficient u.

    These are the weights of Zou's adaptive Lasso. With several classes, or under a group penalty, |u| is
    the root mean square over the block. epsilon is in the units of u, which are y's for least squares.

    Examples
    --------
    >>> from kinlasso.plugin import Recipe
    >>> from kinlasso_plugins.mechanisms import Adaptive, Offset
    >>> sorted(Recipe(mechanisms=[Offset(), Adaptive()]).hyperparameters())
    ['epsilon', 'gamma', 'kappa', 'lambda_pool', 'lambda_task']
    """

    hyperparameters: ClassVar[Mapping[str, Range]] = {
        "gamma": Range((0, 0.5, 1, 2), low=0, high=3),
        "epsilon": Range((0.1,), low=1e-3, high=3, log=True),
    }
    neutral: ClassVar[Params] = {"gamma": 0}

    def apply(self, problem: Problem, known: Knowledge, params: Params) -> Problem:
        pooled = known.pooled_for("The adaptive mechanism")
        gamma, epsilon = params["gamma"], params["epsilon"]
        if not (0 <= gamma < math.inf and 0 < epsilon < math.inf):
            raise InputError(f"gamma must be at least 0 and epsilon above 0, not {gamma:g} and {epsilon:g}.")
        squares = np.mean(pooled**2, axis=0)
        if not traits(problem.penalty).couples_features:
            sizes = np.diff(problem.blocks)
            squares = (np.add.reduceat(squares, problem.blocks[:-1]) / sizes).repeat(sizes)
        return problem.changed(weights=problem.weights / (np.sqrt(squares) + epsilon) ** gamma)
