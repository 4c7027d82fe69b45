"""Lowers GAMTL's objective by steps in B and in W, with momentum.

F(W, B) = Σ_t [ (1 + lambda_links·Σ_g Σ_s |B^g[t, s]|)·L_t(w_t) + P(w_t; lambda_task)
                + lambda_pull/2·Σ_g ‖w_t^g − Σ_s B^g[s, t]·w_s^g‖² ]
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Knowledge, Path, Setup, Smooth, Tasks, losses, profile
from kinlasso_plugins.mechanisms.asymmetric import Asymmetric, linked_groups, unexplained
from kinlasso_plugins.solvers.blocks import Blocks
from kinlasso_plugins.strategies.multi_task.links import best_links
from kinlasso_plugins.strategies.multi_task.together import Plain

SLACK = 200
"""F has settled once it falls by less than this many times `tol`. Its tail is too slow to follow to `tol`."""
PASSES = 6
"""Of either step, while F is still falling: the next round changes their problems anyway."""
GENTLE = 0.2
"""The share of `lambda_links` and `lambda_pull` on the second way to a final fit."""
STUCK = 3
"""How many times lower that way's F must end. A minimum that is only a little lower mostly predicts worse."""
MECHANISM = Asymmetric(simultaneous=True)


class State(NamedTuple):
    """Where the descent stands."""

    solution: Path
    """W and the intercepts, as a path of length one."""
    links: Floats
    losses: Floats
    """Each task's L_t."""
    value: float
    """F, or infinity before the first round."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Alternation(Plain):
    """GAMTL at one `lambda_links` and `lambda_pull`, from W = 0, with at most `rounds` rounds at each λ."""

    n_groups: int
    """How many matrices B has: one for each feature group, or one for all."""
    signed: bool
    approach: Floats = field(default_factory=lambda: np.empty(0))
    """The λ to pass through before the first of `lambdas`. F is not convex, so the way there matters."""

    def fit(self, data: Tasks, lambdas: Floats, start: Path | None = None) -> Path:
        descent, solutions = Descent(self, data), []
        coef = np.zeros(descent.problem.centre.shape) if start is None else start.coef[-1]
        for lam in np.r_[self.approach, lambdas] if start is None else lambdas:
            solutions.append(descent.settle(coef, lam).solution)
            coef = solutions[-1].coef[0]
        return Path.joined(solutions[-len(lambdas) :])


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoWays(Alternation):
    """A final fit at one λ, by the way that validation took or, if that gets stuck, by a gentler one.

    While B = 0 a strong pull is a strong ridge. That can keep every loss so high that no link is worth its
    price, on these rows though not on the folds'.
    """

    def fit(self, data: Tasks, lambdas: Floats, start: Path | None = None) -> Path:
        weaker = {name: GENTLE * self.params[name] for name in MECHANISM.hyperparameters}
        descent, ends = Descent(self, data), []
        for way in descent, Descent(replace(self, params={**self.params, **weaker}), data):
            coef = np.zeros(descent.problem.centre.shape)
            for lam in self.approach:
                coef = way.settle(coef, lam).solution.coef[0]
            ends.append(descent.settle(coef, lambdas[0]))
        validated, gentle = ends
        return (gentle if STUCK * gentle.value < validated.value else validated).solution


class Descent:
    """A candidate's F on some training rows, and the steps that lower it."""

    def __init__(self, candidate: Alternation, data: Tasks) -> None:
        self.candidate, self.problem = candidate, candidate.problem(data)
        self._smooth = Smooth.of(self.problem)
        self._no_links = np.zeros((candidate.n_groups, len(candidate.tasks), len(candidate.tasks)))
        self.groups = linked_groups(self.problem, self._no_links)

    def at(self, coef: Floats, passes: int) -> State:
        """Some coefficients, with their best intercepts, and links found anew in that many passes."""
        point = profile(self._smooth, coef)
        solution = Path(coef[None], point.intercept[None, self.problem.tasks], np.zeros(1))
        return State(solution, self._links(coef, point.value, self._no_links, passes), point.value, math.inf)

    def settle(self, coef: Floats, lam: float) -> State:
        """Descend until F has settled or `rounds` are spent. Only `max_iter` leaves F's fall in the gap."""
        setup, allowed = self.candidate.setup, self.candidate.params.get("rounds", math.inf)
        for count, state in enumerate(self.rounds(coef, lam)):
            if count and (state.solution.gap[0] <= setup.tol or count == setup.max_iter):
                break
            if count + 1 >= allowed:
                return self._step(state, state.solution.coef[0], setup, lam, Blocks(self.problem, lam))
        return state

    def rounds(self, coef: Floats, lam: float) -> Iterator[State]:
        """The start, then states without end in which F never rises.

        A round steps from a point ahead of W. If that overshoots, it is undone and the momentum is dropped.
        A state's gap is that of its step in W or, if that is larger, F's recent fall over `SLACK`.
        """
        setup, penalty = self.candidate.setup, Blocks(self.problem, lam)
        hasty = replace(setup, max_iter=min(setup.max_iter, PASSES))
        state, before, run, fall = self.at(coef, 5 * PASSES), coef, 0, math.inf
        values: list[float] = []
        yield state
        while True:
            ahead = coef + run / (run + 3) * (coef - before)
            new = self._step(state, ahead, setup if fall <= setup.tol else hasty, lam, penalty)
            if new.value <= state.value:
                state, before, coef, run = new, coef, new.solution.coef[0], run + 1
            elif run:
                run = 0
                continue
            values.append(state.value)
            fall = _fall(values) / SLACK
            gap = np.maximum(new.solution.gap, fall)
            yield State(Path(state.solution.coef, state.solution.intercept, gap), *state[1:])

    def _step(self, state: State, ahead: Floats, setup: Setup, lam: float, penalty: Blocks) -> State:
        """Update B, and then every task's coefficients in one solve."""
        params, smooth = self.candidate.params, self._smooth
        links = self._links(ahead, state.losses, state.links, PASSES)
        problem = MECHANISM.apply(self.problem, Knowledge(coef=ahead, links=links), params)
        solution = setup.solve(problem, np.array([lam]), ahead)
        coef = solution.coef[0]
        eta = smooth.predictor(coef) + solution.intercept[0, smooth.model].T + smooth.data.offset
        found = smooth.by_model(losses(problem.loss, smooth.data, eta).total)
        pull = params["lambda_pull"] / 2 * np.square(unexplained(coef, links, self.groups)).sum()
        return State(solution, links, found, problem.loss_weight @ found + pull + penalty.value(coef).sum())

    def _links(self, coef: Floats, losses: Floats, start: Floats, passes: int) -> Floats:
        params = self.candidate.params
        if params["lambda_pull"] == 0:
            return self._no_links
        price = params["lambda_links"] / params["lambda_pull"] * losses
        coef = np.ascontiguousarray(coef[:, 0])
        return best_links(coef, self.groups, price, self.candidate.signed, start, passes)


def _fall(values: Sequence[float]) -> float:
    """The share that F has lost in the last fifth of the rounds, or in the last three if that is more."""
    window = max(3, len(values) // 5)
    return (values[-1 - window] - values[-1]) / (values[-1] or 1) if len(values) > window else math.inf
