"""Transfer of the pooled support."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from kinlasso.plugin import InputError, Knowledge, Mechanism, Params, Problem, Range


class Support(Mechanism):
    """Multiply the penalty by 1 + delta outside the pooled support.

    An infinite delta confines each task to the features that the pooled model uses.

    Examples
    --------
    >>> from kinlasso.plugin import Pooled, Recipe
    >>> from kinlasso_plugins.mechanisms import Support
    >>> confined = Recipe("Only pooled features.", [Pooled()], [Support()], {"delta": float("inf")})
    """

    hyperparameters: ClassVar[Mapping[str, Range]] = {
        "delta": Range((0, 0.3, 1, 3, math.inf), low=0.03, high=30, log=True)
    }
    neutral: ClassVar[Params] = {"delta": 0}

    def apply(self, problem: Problem, known: Knowledge, params: Params) -> Problem:
        pooled = known.pooled_for("The support mechanism")
        if params["delta"] < 0:
            raise InputError(f"delta must be at least 0, not {params['delta']:g}.")
        # A forced feature, with weight 0, stays forced even if delta is infinite.
        spared = problem.support(pooled) | (problem.weights == 0)
        return problem.changed(weights=problem.weights * np.where(spared, 1, 1 + params["delta"]))
