"""A problem's penalty applied to all its blocks at once, for solvers that work on whole arrays."""

import math
from typing import Any

import numpy as np

from kinlasso.plugin import Floats, Generic, Ints, Penalty, Problem, kernel, traits, value
from kinlasso_plugins.solvers.proximal import shifted_prox


def uneven_weights(problem: Problem) -> str | None:
    """Return a solver's refusal if a block spans several models and its weight differs between them."""
    if traits(problem.penalty).couples_tasks and (problem.weights != problem.weights[0]).any():
        return "a penalty that couples tasks needs the same penalty weights in all of them"
    return None


class Blocks:
    """The penalty at one λ. Arrays are shaped like the coefficients, or hold a number per model.

    Under a penalty that couples the models, each of them gets the result for all together.
    """

    def __init__(self, problem: Problem, lam: float) -> None:
        self._problem, kind = problem, traits(problem.penalty)
        models, outputs, features = problem.centre.shape
        # Kernels see stacks × rows × features, and a block is some columns of one stack.
        stacks = 1 if kind.couples_tasks else models * outputs if kind.separable else models
        self._shape = stacks, models * outputs // stacks, features
        self._model = np.arange(stacks) * models // stacks
        weights = problem.weights[self._model][:, problem.blocks[:-1]]
        levels = np.multiply(lam, weights, out=np.full(weights.shape, np.inf), where=weights < np.inf)
        self._layout = problem.penalty, problem.blocks, levels
        self._centre = self._stacked(np.array(problem.centre))

    def prox(self, x: Floats, step: Floats) -> Floats:
        """Return the feasible w that minimises ½‖w − x‖² + step·P(w − centre)."""
        w, nonnegative = np.empty(self._shape), bool(self._problem.nonnegative)
        _prox(*self._layout, self._stacked(x), self._centre, step[self._model], nonnegative, w)
        return w.reshape(x.shape)

    def value(self, w: Floats) -> Floats:
        """Return P(w − centre), without the blocks that an infinite weight holds in place."""
        per_stack, models = np.zeros(self._shape[0]), len(self._problem.weights)
        _value(*self._layout, self._stacked(w) - self._centre, per_stack)
        return np.resize(per_stack.reshape(min(models, len(per_stack)), -1).sum(axis=1), models)

    def _stacked(self, array: Floats) -> Floats:
        return np.ascontiguousarray(array).reshape(self._shape)


@Generic
def _part(penalty: Penalty, array: Floats, stack: int, edges: Ints, b: int) -> Any:
    """Return a block as the penalty's methods take it."""


@Generic
def _store(penalty: Penalty, array: Floats, stack: int, first: int, part: Any) -> Any:
    """Write a block that starts at the column `first`."""


@_part.when(lambda kind: traits(kind).separable)
def _number(penalty: Penalty, array: Floats, stack: int, edges: Ints, b: int) -> Any:
    return array[stack, 0, b]


@_part.when(lambda kind: True)
def _columns(penalty: Penalty, array: Floats, stack: int, edges: Ints, b: int) -> Any:
    return array[stack, :, edges[b] : edges[b + 1]]


@_store.when(lambda kind: traits(kind).separable)
def _store_number(penalty: Penalty, array: Floats, stack: int, first: int, part: Any) -> None:
    array[stack, 0, first] = part


@_store.when(lambda kind: True)
def _store_columns(penalty: Penalty, array: Floats, stack: int, first: int, part: Any) -> None:
    for i in range(part.shape[0]):
        for j in range(part.shape[1]):
            array[stack, i, first + j] = part[i, j]


@kernel
def _prox(
    penalty: Penalty,
    edges: Ints,
    levels: Floats,
    x: Floats,
    centre: Floats,
    step: Floats,
    nonnegative: bool,
    w: Floats,
) -> None:
    for s, b in np.ndindex(levels.shape):
        point, origin = _part(penalty, x, s, edges, b), _part(penalty, centre, s, edges, b)
        _store(
            penalty, w, s, edges[b], shifted_prox(penalty, point, origin, step[s], levels[s, b], nonnegative)
        )


@kernel
def _value(penalty: Penalty, edges: Ints, levels: Floats, v: Floats, total: Floats) -> None:
    for s, b in np.ndindex(levels.shape):
        if levels[s, b] < math.inf:
            total[s] += value(penalty, _part(penalty, v, s, edges, b), levels[s, b])
