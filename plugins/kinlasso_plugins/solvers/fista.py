"""Beck and Teboulle's accelerated proximal gradient method, with O'Donoghue and Candès's restarts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kinlasso.plugin import Floats, Path, Point, Problem, Solver
from kinlasso_plugins.solvers.blocks import Blocks, uneven_weights
from kinlasso_plugins.solvers.objective import Objective


@dataclass(frozen=True)
class Fista(Solver):
    """Accelerated proximal gradient descent, for any loss and any penalty."""

    priority = -1
    slices_parameters = True

    def refusal(self, problem: Problem) -> str | None:
        return uneven_weights(problem)

    def solve(
        self, problem: Problem, lambdas: Floats, start: Floats | None, tol: float, max_iter: int
    ) -> Path:
        with np.errstate(over="ignore", invalid="ignore"):  # A step that overflows is just too long.
            objective = Objective(problem)
            return objective.follow(_Descent(objective), lambdas, start, tol, max_iter)


class _Descent:
    """Each model has its own step and momentum. The steps carry over from one λ to the next."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.step = objective, objective.step.copy()

    def __call__(self, blocks: Blocks, point: Point) -> Iterator[Point]:
        objective, ahead = self.objective, point
        run, before = np.zeros(len(self.step)), np.full(len(self.step), np.inf)
        while True:
            new = self._descend(blocks, ahead)
            yield new
            move, total = new.coef - point.coef, objective.joint(new.value) + blocks.value(new.coef)
            overshot = (objective.dot(ahead.coef - new.coef, move) > 0) | (total > before * (1 + 1e-12))
            run, before, point = np.where(overshot, 0, run + 1), total, new
            ahead = objective.at(new.coef + (run / (run + 3))[:, None, None] * move)

    def _descend(self, blocks: Blocks, start: Point) -> Point:
        """Take a proximal gradient step, halved until the smooth part stays under its quadratic model."""
        objective = self.objective
        for _ in range(100):
            new = objective.at(blocks.prox(start.coef - self.step[:, None, None] * start.gradient, self.step))
            move = new.coef - start.coef
            room = objective.dot(move, move) / (2 * self.step)
            rise = objective.joint(new.value - start.value) - objective.dot(start.gradient, move)
            # Near the solution rounding swamps the values. The gradients then bound the same rise.
            clear = room > 1e-10 * objective.joint(start.value + objective.zero.value)
            fits = np.where(clear, rise, objective.dot(new.gradient - start.gradient, move) / 2) <= room
            if fits.all():
                break
            self.step[~fits] /= 2
        self.step[room > 0] *= 1.05
        return new
