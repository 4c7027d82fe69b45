"""Minimises GAMTL's objective F(W, B) by steps in W and in B, with momentum."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Knowledge, Path, Smooth, Tasks, losses
from kinlasso_plugins.mechanisms.asymmetric import Asymmetric, linked_groups, unexplained
from kinlasso_plugins.solvers.blocks import Blocks
from kinlasso_plugins.strategies.multi_task.links import best_links
from kinlasso_plugins.strategies.multi_task.together import Plain

WINDOW = 3
LOOSER = 100
PASSES = 20
INNER = 1.0
MECHANISM = Asymmetric(simultaneous=True)


class State(NamedTuple):
    """Where the alternation stands."""

    solution: Path
    """W and the intercepts, as a path of length one."""
    links: Floats
    losses: Floats
    """L_t, for each task."""
    value: float
    """F."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Alternation(Plain):
    """GAMTL at one `lambda_links` and `lambda_pull`."""

    n_groups: int
    signed: bool

    def fit(self, data: Tasks, lambdas: Floats, start: Path | None = None) -> Path:
        objective, solutions = Objective(self, data), []
        state = objective.first(start)
        for lam in lambdas:
            state = objective.minimise(state, lam)
            solutions.append(state.solution)
        return Path.joined(solutions)


class Objective:
    """F on some training rows."""

    def __init__(self, candidate: Alternation, data: Tasks) -> None:
        self.setup, self.params, self.signed = candidate.setup, candidate.params, candidate.signed
        self.problem = candidate.problem(data)
        self.smooth = Smooth.of(self.problem)
        self.no_links = np.zeros((candidate.n_groups, len(candidate.tasks), len(candidate.tasks)))
        self.groups = linked_groups(self.problem, self.no_links)

    def first(self, start):
        if start is None:
            coef = np.zeros(self.problem.centre.shape)
            return State(Path(coef[None], None, None), self.no_links, np.zeros(len(coef)), np.inf)
        solution = start.at(-1)
        return State(solution, self.final_links(solution.coef[0]), self._losses(solution), np.inf)

    def final_links(self, coef):
        from kinlasso.plugin import profile

        return self._links(coef, profile(self.smooth, coef).value, self.no_links, 1000, 1e-9)

    def minimise(self, state: State, lam: float) -> State:
        values = []
        for state in self.descend(state, lam):
            values.append(state.value)
            fall = (
                (values[-1 - WINDOW] - values[-1]) / (LOOSER * values[-1] or 1)
                if len(values) > WINDOW
                else np.inf
            )
            if fall <= self.setup.tol or len(values) >= self.setup.max_iter:
                break
        return state

    def descend(self, state: State, lam: float) -> Iterator[State]:
        blocks, run = Blocks(self.problem, lam), 0
        before = state.solution.coef[0]
        state = state._replace(value=np.inf)
        while True:
            coef = state.solution.coef[0]
            ahead = coef + run / (run + 3) * (coef - before)
            links = self._links(ahead, state.losses, state.links, PASSES, 1e-4)
            problem = MECHANISM.apply(self.problem, Knowledge(coef=ahead, links=links), self.params)
            solution = self.setup.solve(problem, np.array([lam]), ahead)
            found, rest = self._losses(solution), unexplained(solution.coef[0], links, self.groups)
            value = (
                problem.loss_weight @ found
                + self.params["lambda_pull"] / 2 * np.vdot(rest, rest)
                + blocks.value(solution.coef[0]).sum()
            )
            if value <= state.value:
                state, before, run = State(solution, links, found, value), coef, run + 1
            else:
                run = 0
            yield state

    def _links(self, coef, losses, start, passes, tol):
        if self.params["lambda_pull"] == 0:
            return self.no_links
        price = self.params["lambda_links"] / self.params["lambda_pull"] * losses
        return best_links(coef[:, 0], self.groups, price, self.signed, start, passes, tol)

    def _losses(self, solution: Path) -> Floats:
        smooth = self.smooth
        eta = smooth.predictor(solution.coef[0]) + solution.intercept[0, smooth.model].T + smooth.data.offset
        return smooth.by_model(losses(self.problem.loss, smooth.data, eta).total)
