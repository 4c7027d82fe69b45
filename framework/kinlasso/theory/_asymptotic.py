"""The asymptotic errors of both stages along a path of λ, from the hyperparameters alone.

A mechanism with no closed form enters as a table of centres and weights at the nodes of a quadrature.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinlasso._data.arrays import Floats
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._interfaces.hyperparameters import Params
from kinlasso._interfaces.mechanism import Knowledge, Mechanism
from kinlasso._interfaces.problem import Problem
from kinlasso._interfaces.registry import registry
from kinlasso._search.validation import checked_problem
from kinlasso.theory._equations import Stage
from kinlasso.theory._gaussian import FAR
from kinlasso.theory._newton import solve_path
from kinlasso.theory._setting import Setting

_LEAST_NOISE = 1e-9
"""The least variance of the noise, relative to the signal's. Smaller errors would be lost to rounding."""
_PANELS, _INNER_PANELS, _ORDER = 26, 6, 5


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


class NotCoordinatewise(InputError):
    """A mechanism does more than map each pooled coefficient to a centre and a weight."""


def tabulate(mechanisms: Sequence[Mechanism], params: Params, threshold: float, variance: float) -> Floats:
    """Return, as rows, nodes h of the first stage's field, their quadrature weights, x1, centres and weights.

    The panels meet at ±θ1, where x1 leaves 0, and are narrowest there, where mechanisms vary most.
    """
    reach = 8 * np.sqrt(1 + variance)
    outer = threshold + np.r_[0, np.geomspace(1e-3 * np.sqrt(variance), reach, _PANELS)]
    edges = np.r_[-outer[::-1], np.linspace(-threshold, threshold, _INNER_PANELS + 1)[1:-1], outer]
    nodes, shares = np.polynomial.legendre.leggauss(_ORDER)
    half = np.diff(edges)[:, None] / 2
    h = (edges[:-1, None] + half * (1 + nodes)).ravel()
    x1 = h - h.clip(-threshold, threshold)
    return np.array([h, (half * shares).ravel(), x1, *_applied(mechanisms, params, x1, rows=2)])


def check_coordinatewise(mechanisms: Sequence[Mechanism], params: Params) -> None:
    """Refuse mechanisms whose result for one coefficient depends on the others, or on the rows."""
    x1 = np.array([0.0, 0.02, -0.3, 0.7, -1.5, 3.0])
    for mechanism in mechanisms:
        alone = _applied([mechanism], params, x1, rows=2)
        among = _applied([mechanism], params, np.r_[9.0, x1[::-1], 0.0, 0.1, 0.0], rows=5)
        if not np.allclose(alone, among[:, len(x1) : 0 : -1]):
            name = type(mechanism).__name__
            raise NotCoordinatewise(f"{name} does not act on each pooled coefficient alone")


def _applied(mechanisms: Sequence[Mechanism], params: Params, x1: Floats, rows: int) -> Floats:
    generator, p = np.random.default_rng(rows), len(x1)
    X, y = generator.normal(size=(rows, p)), np.sort(generator.normal(size=(rows, 1)), axis=0)
    data = Tasks(
        X, np.arange(rows), np.array([0, rows]), y, np.ones(rows), np.zeros((1, rows)), np.arange(p + 1)
    )
    loss, lasso = registry().resolve("loss", "gaussian"), registry().resolve("penalty", "l1")
    problem = Problem.plain(data, loss, lasso, np.arange(1), shared=False)
    for mechanism in mechanisms:
        name = type(mechanism).__name__
        try:
            changed = mechanism.apply(problem, Knowledge(x1[None]), params)
        except InputError as refusal:
            raise NotCoordinatewise(f"{name} refuses it. {str(refusal).rstrip('.')}") from refusal
        problem = checked_problem(mechanism, problem, changed)
        same = problem.penalty is lasso and problem.loss is loss and not problem.nonnegative
        if not same or problem.pull.any() or problem.loss_weight[0] != 1:
            raise NotCoordinatewise(f"{name} changes more than the centre and the weights")
    return np.array([problem.centre[0, 0], problem.weights[0]])
