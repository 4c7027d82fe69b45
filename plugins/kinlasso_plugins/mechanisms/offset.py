"""Transfer of the pooled coefficients."""

import math
from collections.abc import Mapping
from typing import ClassVar

from kinlasso.plugin import InputError, Knowledge, Mechanism, Params, Problem, Range


class Offset(Mechanism):
    """Shrink toward kappa times the pooled coefficients, not toward zero.

    The penalty P(w) becomes P(w − kappa·u), as in the Trans-Lasso.

    Examples
    --------
    >>> from kinlasso.plugin import Pooled, Recipe
    >>> from kinlasso_plugins.mechanisms import Offset
    >>> trans_lasso = Recipe("The Trans-Lasso.", [Pooled()], [Offset()], {"kappa": 1})
    """

    hyperparameters: ClassVar[Mapping[str, Range]] = {
        "kappa": Range((0, 0.25, 0.5, 0.75, 1, 1.25, 1.5), low=0, high=1.5)
    }
    neutral: ClassVar[Params] = {"kappa": 0}

    def apply(self, problem: Problem, known: Knowledge, params: Params) -> Problem:
        pooled = known.pooled_for("The offset mechanism")
        if math.isinf(params["kappa"]):
            raise InputError("kappa must be finite.")
        return problem.changed(centre=problem.centre + params["kappa"] * pooled)
