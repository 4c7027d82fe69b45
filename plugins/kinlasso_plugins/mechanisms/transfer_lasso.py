"""The Transfer Lasso of Takada and Fujisawa (2020): λ·(α·‖w‖₁ + (1 − α)·‖w − u‖₁)."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from kinlasso.plugin import (
    Floats,
    InputError,
    Knowledge,
    Mechanism,
    Params,
    Problem,
    Range,
    declare,
    prox,
    value,
)


@declare(convex=True, separable=True, per_coefficient=["other"])
class TwoKinks(NamedTuple):
    """λ·((1 − share)·|v| + share·|v − other|), less its value at 0. It is least there if share ≤ ½."""

    share: float = 0.25
    other: Floats | float = 0.0


@value.register(TwoKinks)
def _value(penalty: TwoKinks, v: float, lam: float) -> float:
    away = np.abs(v - penalty.other) - np.abs(penalty.other)
    total: float = lam * ((1 - penalty.share) * abs(v) + penalty.share * away)
    return total


@prox.register(TwoKinks)
def _prox(penalty: TwoKinks, x: float, step: float, lam: float) -> float:
    other, outside = float(penalty.other), step * lam
    between = x - (1 - 2 * penalty.share) * (outside if other > 0 else -outside)
    inside = min(max(between, min(other, 0.0)), max(other, 0.0))
    return min(max(inside, x - outside), x + outside)


class TransferLasso(Mechanism):
    """Shrink toward zero and toward the pooled coefficients u at once, in the ratio alpha : 1 − alpha."""

    hyperparameters: ClassVar[Mapping[str, Range]] = {"alpha": Range((1, 0.75, 0.5, 0.25, 0), low=0, high=1)}
    neutral: ClassVar[Params] = {"alpha": 1}

    def apply(self, problem: Problem, known: Knowledge, params: Params) -> Problem:
        pooled = known.pooled_for("The Transfer Lasso")
        if not 0 <= (alpha := params["alpha"]) <= 1:
            raise InputError(f"alpha must be from 0 to 1, not {alpha:g}.")
        # The stronger of the two points becomes the centre, at which a large λ leaves the model.
        u = np.where(problem.weights[:, None] == 0, 0, pooled)
        if alpha >= 0.5:
            return problem.changed(penalty=TwoKinks(1.0 - alpha, u))
        return problem.changed(penalty=TwoKinks(float(alpha), -u), centre=problem.centre + u)
