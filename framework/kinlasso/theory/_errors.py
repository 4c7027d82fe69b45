"""The asymptotic errors of both stages along a path of λ, from the hyperparameters alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._errors import InputError
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.mechanism import Mechanism
from kinlasso.theory._equations import Stage
from kinlasso.theory._gaussian import FAR
from kinlasso.theory._mechanisms import tabulate
from kinlasso.theory._newton import solve_path
from kinlasso.theory._setting import Setting

_LEAST_NOISE = 1e-9
"""The least variance of the noise, relative to the signal's. Smaller errors would be lost to rounding."""


class Asymptotic:
    """The errors ε1 of the pooled stage and ε2 of the second, in the paper's units. They are NaN if unsolved.

    Each solve starts from the one before, so an instance serves one search at a time.
    """

    def __init__(self, setting: Setting, mechanisms: Sequence[Mechanism] = ()) -> None:
        self._mechanisms = mechanisms
        alpha = np.array(setting.alpha)
        self.pooled = _Solver(_first_stage(setting, alpha), np.zeros(4))
        self.target = _Solver(_first_stage(setting, alpha * (np.arange(len(alpha)) == 0)), np.zeros(4))
        self._lambda1 = math.nan

    def second(self, params: Params, lambdas: Floats) -> Floats:
        """Return ε2 at each λ."""
        if params["lambda1"] != self._lambda1 and not self._inherit(params["lambda1"]):
            return np.full(len(lambdas), math.nan)
        stage = self.target.stage
        if self._mechanisms:
            table = tabulate(self._mechanisms, params, stage.pooled_threshold, stage.pooled_variance)
            leeway = (1 + abs(table[3]).max() / FAR) / table[4].min(initial=1, where=table[4] > 1e-6)
            self.target.stage = stage._replace(table=table, leeway=float(leeway))
        else:
            kappa, delta, delta_lambda = (float(params[name]) for name in ("kappa", "delta", "delta_lambda"))
            self.target.stage = stage._replace(kappa=kappa, delta=delta, delta_lambda=delta_lambda)
        return self.target.errors(lambdas)

    def _inherit(self, lambda1: float) -> bool:
        """Solve the pooled stage, if that can be done, and hand it to the second."""
        if math.isnan(self.pooled.errors(np.array([lambda1]))[0]):
            return False
        self._lambda1 = lambda1
        self.target.stage = self.target.stage._replace(
            pooled_reach=self.pooled.stage.reach,
            pooled_alpha=self.pooled.stage.alpha,
            pooled_threshold=math.exp(self.pooled.state[0]),
            pooled_variance=math.exp(self.pooled.state[1]),
        )
        return True


@dataclass(eq=False)
class _Solver:
    stage: Stage
    state: Floats

    def errors(self, lambdas: Floats) -> Floats:
        errors = np.empty(len(lambdas))
        solve_path(self.stage, lambdas, self.state, errors)
        return errors


def _first_stage(setting: Setting, rows: Floats) -> Stage:
    """Describe a Lasso on `rows`·N rows of each task, after a stage whose threshold nothing passes."""
    pi = np.array([*setting.pi, max(0.0, 1 - sum(setting.pi))])
    signal, share = pi[0] + pi[1:-1], rows / rows.sum()
    power = float(share @ (signal + np.maximum(np.square(setting.sigma), _LEAST_NOISE * signal)))
    if power == 0:
        raise InputError("The first task has neither signal nor noise, so there is no error to predict.")
    return Stage(pi, np.array([1.0, *share, 0.0]), float(rows.sum()), power, pooled_reach=np.zeros_like(pi))
