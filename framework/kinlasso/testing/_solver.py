"""The rules for solvers."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from hypothesis import strategies as st

from kinlasso._data.arrays import Floats
from kinlasso._interfaces.combinators import translated
from kinlasso._interfaces.null import profile
from kinlasso._interfaces.parameters import sliced
from kinlasso._interfaces.penalty import value
from kinlasso._interfaces.problem import Problem, Solver
from kinlasso._interfaces.smooth import Smooth, losses
from kinlasso._interfaces.traits import traits
from kinlasso.testing._cases import POSITIVE, numbers, problems
from kinlasso.testing._rules import require, unchanged, verify

_TOL = 1e-8
_MAX_ITER = 5000
_USUAL = "l1", "group"


def check_solver(
    solver: Solver,
    *,
    losses: Sequence[Any] = ("gaussian", "logistic"),
    penalties: Sequence[Any] = _USUAL,
    examples: int = 50,
) -> None:
    """Check that a solver finds a minimum of the problems that it accepts, and mutates nothing.

    The problems have the `losses` and the `penalties`, as names or objects, and it must accept at least one.
    With the default penalties, it must also solve or refuse the elastic net and the multi-task penalty.
    """
    require(isinstance(solver, Solver), f"{solver!r} is not an instance of a Solver.")
    taken = []

    def rule(problem: Problem, lam: float, start: Floats | None) -> None:
        """A solver refuses a problem, or finds its minimum and leaves its arguments as they are."""
        if solver.refusal(problem) is None:
            taken.append(problem)
            _solves(solver, problem, np.array([2 * lam, lam]), start)

    batches = [[problems(loss, penalty) for loss in losses for penalty in penalties]]
    if penalties is _USUAL:  # A solver that is written for these two must refuse the others.
        batches.append([problems(losses[0], penalty) for penalty in ("elastic-net", "multitask")])
    batches.append([problems(losses[0], penalties[0]).map(_with_everything)])
    if solver.slices_parameters:
        batches.append([problems(losses[0], penalties[0]).flatmap(_with_parameters)])
    for kinds in batches:
        problem = st.shared(st.one_of(kinds))
        start = st.none() | problem.flatmap(lambda problem: numbers(*problem.centre.shape))
        verify(rule, examples=examples, problem=problem, lam=POSITIVE.map(lambda lam: lam / 10), start=start)
    require(taken, f"It refuses every problem tried, with the losses {losses} and the penalties {penalties}.")


def _with_everything(problem: Problem) -> Problem:
    """Set a constraint, a centre and a pull at once, which random problems seldom have."""
    centre, anchor = np.random.default_rng(len(problem.data.y)).normal(size=(2, *problem.centre.shape))
    return problem.changed(nonnegative=True, centre=centre + 0.5, anchor=anchor, pull=problem.pull + 1)


def _with_parameters(problem: Problem) -> st.SearchStrategy[Problem]:
    return numbers(*problem.centre.shape).map(
        lambda by: problem.changed(penalty=translated(problem.penalty, by / 4))
    )


def _solves(solver: Solver, problem: Problem, lambdas: Floats, start: Floats | None) -> None:
    with unchanged(problem=problem, lambdas=lambdas, start=start):
        path = solver.solve(problem, lambdas, start, _TOL, _MAX_ITER)
    found = path.coef.shape, path.intercept.shape, path.gap.shape
    wanted = (2, *problem.centre.shape), (2, len(problem.tasks), problem.data.n_outputs), (2,)
    require(found == wanted, f"the shapes in its path are {found}, not {wanted}.")
    require((path.gap <= _TOL).all(), f"it stops at a gap of {path.gap.max():.2g}, with tol = {_TOL}.")
    again = solver.solve(problem, lambdas, start, _TOL, _MAX_ITER)
    require(np.array_equal(path.coef, again.coef), "a second call gives other coefficients.")

    for coef, intercept, lam in zip(path.coef, path.intercept, lambdas, strict=True):
        _is_a_minimum(problem, coef, intercept, lam)


def _is_a_minimum(problem: Problem, coef: Floats, intercept: Floats, lam: float) -> None:
    smooth = Smooth.of(problem)
    require(
        np.allclose(coef, _feasible(problem, coef), rtol=0, atol=1e-12), f"{coef.tolist()} is not feasible."
    )
    require(problem.fit_intercept or not intercept.any(), "it fits intercepts that were not asked for.")
    intercepts = intercept[np.searchsorted(problem.tasks, smooth.data.task)].T
    eta = smooth.predictor(coef) + intercepts + smooth.data.offset
    fit = smooth.by_model(losses(problem.loss, smooth.data, eta).total) + smooth.pull(coef)[0]
    reached = fit.sum() + _penalty(problem, coef, lam)
    for rival in _rivals(problem, coef):
        total = profile(smooth, rival).value.sum() + _penalty(problem, rival, lam)
        require(
            reached <= total + 1e-6 * (1 + abs(total)),
            f"{coef.tolist()} with the intercepts {intercept.tolist()} scores {reached:.7g},"
            f" while {rival.tolist()} with its best intercepts scores {total:.7g}.",
        )


def _rivals(problem: Problem, coef: Floats) -> Iterator[Floats]:
    """Yield feasible points to compare with. They are nearby, so that a local minimum passes too."""
    yield coef
    for way in (*np.eye(coef.size).reshape(-1, *coef.shape), coef - problem.centre):
        for length in (-0.003, 0.003):
            yield _feasible(problem, coef + length * way)


def _feasible(problem: Problem, coef: Floats) -> Floats:
    held = np.where(np.isinf(problem.weights[:, None]), problem.centre, coef)
    return np.maximum(held, 0) if problem.nonnegative else held


def _penalty(problem: Problem, coef: Floats, lam: float) -> float:
    kind, apart, total = traits(problem.penalty), coef - problem.centre, 0.0
    stacks = apart.reshape(1, -1, apart.shape[2]) if kind.couples_tasks else apart
    penalty = problem.spread_penalty(*stacks.shape)
    for stack, weights in enumerate(problem.weights[: len(stacks)]):
        for first, last in pairwise(problem.blocks):
            blocks: list[Any] = [(stack, row, first) for row in range(stacks.shape[1])]
            for at in blocks if kind.separable else [(stack, slice(None), slice(first, last))]:
                if weights[first] < np.inf:
                    total += value(sliced(penalty, at), stacks[at].copy(), lam * weights[first])
    return total
