"""Lowers GAMTL's objective by steps in B and in W, with momentum.

F(W, B) = Σ_t [ (1 + lambda_links·Σ_g Σ_s |B^g[t, s]|)·L_t(w_t) + P(w_t; lambda_task)
                + lambda_pull/2·Σ_g ‖w_t^g − Σ_s B^g[s, t]·w_s^g‖² ]
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Knowledge, Params, Path, Problem, Setup, Smooth, losses, profile
from kinlasso_plugins.mechanisms.asymmetric import Asymmetric, linked_groups, unexplained
from kinlasso_plugins.solvers.blocks import Blocks
from kinlasso_plugins.stages.links.link_step import best_links

SLACK = 200
"""F has converged once it falls by less than this many times `tol`. Its tail is very slow."""
PASSES = 6
"""The passes of either step while F is still falling, since new links will change their problems anyway."""
MECHANISM = Asymmetric(simultaneous=True)


class State(NamedTuple):
    """An iterate of the alternation."""

    solution: Path
    """W and the intercepts, as a path of length one."""
    links: Floats
    losses: Floats
    """The loss L_t of each task."""
    value: float
    """F, or infinity before the first round."""


class Alternation:
    """The objective F on some training rows, and the steps that lower it.

    `problem` holds all of F but the links: other mechanisms may have given it a centre, weights or a pull.
    """

    def __init__(self, problem: Problem, setup: Setup, params: Params, n_groups: int, signed: bool) -> None:
        self.problem, self.setup, self.params, self.signed = problem, setup, params, signed
        self.tol = min(setup.tolerance(problem.data), 10 * setup.tol)
        """In a fold, F need only be low enough to rank the candidates."""
        self._smooth = Smooth.of(problem)
        self._no_links = np.zeros((n_groups, len(problem.tasks), len(problem.tasks)))
        self.groups = linked_groups(problem, self._no_links)

    def at(self, coef: Floats, passes: int) -> State:
        """Complete some coefficients with their best intercepts, and links found anew in that many passes."""
        point = profile(self._smooth, coef)
        solution = Path(coef[None], point.intercept[None, self.problem.tasks], np.zeros(1))
        own = self._smooth.by_model(point.losses.total)
        return State(solution, self._links(coef, own, self._no_links, passes), own, math.inf)

    def follow(self, lambdas: Floats, coef: Floats | None) -> list[State]:
        """Minimise at each λ in turn, starting from `coef` or else from the centre."""
        states: list[State] = []
        for lam in lambdas:
            states.append(self.minimise(np.array(self.problem.centre) if coef is None else coef, lam))
            coef = states[-1].solution.coef[0]
        return states

    def minimise(self, coef: Floats, lam: float) -> State:
        """Descend until F has converged or `rounds` are spent. Only `max_iter` leaves F's fall in the gap."""
        setup, allowed = self.setup, self.params.get("rounds", math.inf)
        for count, state in enumerate(self.rounds(coef, lam)):
            if count and (state.solution.gap[0] <= self.tol or count == setup.max_iter):
                break
            if count + 1 >= allowed:
                return self._step(state, state.solution.coef[0], setup, lam, Blocks(self.problem, lam))
        return state

    def rounds(self, coef: Floats, lam: float) -> Iterator[State]:
        """Yield the start, and then iterates without end along which F never rises.

        A round steps from a point ahead of W. If that overshoots, it is undone and the momentum is dropped.
        A state's gap is F's recent fall over `SLACK`, or that of a step in W that did not converge.
        """
        setup, penalty = self.setup, Blocks(self.problem, lam)
        inexact = replace(setup, max_iter=min(setup.max_iter, PASSES))
        state, before, run, fall = self.at(coef, 5 * PASSES), coef, 0, math.inf
        values: list[float] = []
        yield state
        while True:
            ahead = coef + run / (run + 3) * (coef - before)
            is_exact = fall <= self.tol or not state.links.any()
            new = self._step(state, ahead, setup if is_exact else inexact, lam, penalty)
            if new.value <= state.value:
                state, before, coef, run = new, coef, new.solution.coef[0], run + 1
            elif run:
                run = 0
                continue
            values.append(state.value)
            fall = 0.0 if is_exact and self._stays_unlinked(new) else _fall(values) / SLACK
            gap = np.maximum(new.solution.gap * (new.solution.gap > setup.tolerance(self.problem.data)), fall)
            yield State(Path(state.solution.coef, state.solution.intercept, gap), *state[1:])

    def _step(self, state: State, ahead: Floats, setup: Setup, lam: float, penalty: Blocks) -> State:
        """Update B, and then every task's coefficients in one solve."""
        params, smooth = self.params, self._smooth
        links = self._links(ahead, state.losses, state.links, PASSES)
        problem = MECHANISM.apply(self.problem, Knowledge(coef=ahead, links=links), params)
        solution = setup.solve(problem, np.array([lam]), ahead)
        coef = solution.coef[0]
        eta = smooth.predictor(coef) + solution.intercept[0, smooth.model].T + smooth.data.offset
        found = smooth.by_model(losses(problem.loss, smooth.data, eta).total)
        pull = params["lambda_pull"] / 2 * np.square(unexplained(coef, links, self.groups)).sum()
        rest = pull + (smooth.pull(coef)[0] + penalty.value(coef)).sum()
        return State(solution, links, found, (problem.loss_weight / self.problem.loss_weight) @ found + rest)

    def _stays_unlinked(self, state: State) -> bool:
        """Tell whether B = 0 gave this W and is also the best for it, so that no round would move either."""
        if state.links.any():
            return False
        return not self._links(state.solution.coef[0], state.losses, state.links, 1).any()

    def _links(self, coef: Floats, losses: Floats, start: Floats, passes: int) -> Floats:
        params = self.params
        if params["lambda_pull"] == 0:
            return self._no_links
        price = params["lambda_links"] / params["lambda_pull"] * losses
        coef = np.ascontiguousarray(coef[:, 0])
        return best_links(coef, self.groups, price, self.signed, start, passes)


def _fall(values: Sequence[float]) -> float:
    """Return the share that F has lost in the last fifth of the rounds, and at least the last three."""
    window = max(3, len(values) // 5)
    return (values[-1 - window] - values[-1]) / (values[-1] or 1) if len(values) > window else math.inf
