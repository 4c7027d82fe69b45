"""An ordinary penalised problem, its solutions along a path, and the solver interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.penalty import Penalty
from kinlasso._interfaces.traits import traits


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise, over the coefficients w of each model m and an intercept per task,

        Σ_m [ loss_weight_m·L_m(w_m) + ½·Σ_j pull_mj·(w_mj − anchor_mj)² ] + Σ_blocks P(w − centre; λ·weight)

    If `shared`, there is one model, and L is the weighted mean loss over all observations of `tasks`.
    Otherwise each of `tasks` has a model, and L is the mean over its own. A mean over nothing is 0.
    Coefficients are models × outputs × features.
    """

    data: Tasks
    tasks: Ints
    """The tasks of `data` that take part, in rising order."""
    shared: bool
    loss: Loss
    penalty: Penalty
    weights: Floats
    """Models × features, equal within a block. 0 is never penalised; infinity holds w at the centre."""
    centre: Floats
    """The point that the penalty shrinks toward, shaped like the coefficients."""
    loss_weight: Floats
    """One positive number per model."""
    pull: Floats
    """Models × features: the strength of the quadratic pull toward `anchor`."""
    anchor: Floats
    """Shaped like the coefficients."""
    nonnegative: bool = False
    """Whether w, not w − centre, is constrained to be at least 0."""
    fit_intercept: bool = True

    @classmethod
    def plain(
        cls, data: Tasks, loss: Loss, penalty: Penalty, tasks: Ints, *, shared: bool, **settings: bool
    ) -> Self:
        """The problem before any mechanism. Its arrays are broadcast views, which take no memory."""
        models = 1 if shared else len(tasks)
        shape = models, data.n_features
        zeros = np.broadcast_to(0.0, (models, data.n_outputs, data.n_features))
        weights, pull = np.broadcast_to(1.0, shape), np.broadcast_to(0.0, shape)
        return cls(
            data, tasks, shared, loss, penalty, weights, zeros, np.ones(models), pull, zeros, **settings
        )

    def changed(self, **values: Any) -> Self:
        """A copy with other values in some fields, as a mechanism returns it."""
        return replace(self, **values)

    @cached_property
    def blocks(self) -> Ints:
        """Block b is the features `blocks[b]:blocks[b + 1]`: one feature, or a group."""
        return np.arange(self.data.n_features + 1) if traits(self.penalty).separable else self.data.groups

    def support(self, coef: Floats) -> Bools:
        """For coefficients … × outputs × features: whether each feature's block has one that is not 0."""
        in_use = np.logical_or.reduceat((coef != 0).any(axis=-2), self.blocks[:-1], axis=-1)
        return np.repeat(in_use, np.diff(self.blocks), axis=-1)


@dataclass(frozen=True, eq=False)
class Path:
    """The solutions of one problem at falling values of λ."""

    coef: Floats
    """Lambdas × models × outputs × features, the centre included."""
    intercept: Floats
    """Lambdas × the problem's tasks × outputs; 0 for a task with no observations."""
    gap: Floats
    """For each λ, the largest value over the models of what `tol` bounds."""

    def at(self, step: int) -> Self:
        """A copy of one solution, as a path of length one. A subclass's fields also run over λ."""
        return type(self)(*(getattr(self, field.name)[[step]] for field in fields(self)))

    @classmethod
    def joined(cls, paths: Sequence[Self]) -> Self:
        """Paths, one after the other."""
        return cls(*(np.concatenate([getattr(path, field.name) for path in paths]) for field in fields(cls)))


class Solver(ABC):
    """Solves problems. It knows nothing of transfer."""

    priority: float = 0
    """Of the solvers that take a problem, `solver="auto"` uses the one with the highest."""

    @abstractmethod
    def refusal(self, problem: Problem) -> str | None:
        """Why this solver cannot take the problem ("it needs a convex penalty"), or None if it can."""

    @abstractmethod
    def solve(
        self, problem: Problem, lambdas: Floats, start: Floats | None, tol: float, max_iter: int
    ) -> Path:
        """Solve at each λ in turn, the first from the coefficients `start`, or else from the centre.

        `tol` bounds the duality gap, relative to the objective with all coefficients zero and the
        intercepts fitted. Without conjugates it bounds the distance to the subdifferential, relative
        to λmax. `max_iter` bounds the passes at each λ. The result depends on the arguments alone.
        """
