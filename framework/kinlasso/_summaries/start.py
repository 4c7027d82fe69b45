"""The coefficients at which a round approximates the deviance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kinlasso._data.arrays import Floats, Label
from kinlasso._input.labels import places
from kinlasso._model.model import Model
from kinlasso._summaries.variables import Variables


@dataclass(frozen=True, eq=False)
class Start:
    """There is a row of coefficients for each task, and a last that serves any other."""

    variables: Variables
    tasks: tuple[Label, ...]
    coef: Floats
    intercept: Floats

    @classmethod
    def of(cls, model: Model) -> Self:
        coef = np.vstack([model.coef[:, 0], model.pooled_coef])
        intercept = np.r_[model.intercept[:, 0], model.pooled_intercept]
        return cls(Variables.of(model.schema), model.tasks, coef, intercept)

    def expressed(self, variables: Variables, tasks: tuple[Label, ...]) -> tuple[Floats, Floats]:
        """Return some tasks' coefficients and intercepts in other variables."""
        A, b = variables.spelt_as(self.variables).map_to(self.variables)
        own = [-1 if t is None else t for t in places(tasks, self.tasks)]
        return self.coef[own] @ A, self.coef[own] @ b + self.intercept[own]
