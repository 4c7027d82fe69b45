"""A problem's penalty applied to all its blocks at once, for solvers that work on whole arrays."""

import math
from typing import Any

import numpy as np

from kinlasso.plugin import Floats, Generic, Ints, Penalty, Problem, kernel, sliced, traits, value, varies
from kinlasso_plugins.solvers.proximal import shifted_prox


def uneven_weights(problem: Problem, *, stretches: bool = False) -> str | None:
    """Return a solver's refusal if the weights differ within a block, beyond what it can stretch away."""
    kind, weights = traits(problem.penalty), problem.weights
    if kind.couples_tasks and (weights != weights[0]).any():
        return "a penalty that couples tasks needs the same penalty weights in all of them"
    if kind.couples_features and (weights != weights[:, :1]).any():
        if not stretches:
            return "it needs equal penalty weights under a penalty that couples features"
        if varies(problem.penalty):
            return (
                "a penalty that couples features needs equal penalty weights if it has bounds or other"
                " parameters per coefficient. The strategy 'offset' leaves them equal"
            )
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
        self._layout = problem.spread_penalty(*self._shape), problem.blocks, levels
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
def _block(penalty: Penalty, stack: int, edges: Ints, b: int) -> Any:
    """Return the index that gives a block as the penalty's methods take it."""


@Generic
def _store(penalty: Penalty, array: Floats, stack: int, first: int, part: Any) -> Any:
    """Write a block that starts at the column `first`."""


@_block.when(lambda kind: traits(kind).separable)
def _number(penalty: Penalty, stack: int, edges: Ints, b: int) -> Any:
    return stack, 0, b


@_block.when(lambda kind: True)
def _columns(penalty: Penalty, stack: int, edges: Ints, b: int) -> Any:
    return stack, slice(None), slice(edges[b], edges[b + 1])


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
        at = _block(penalty, s, edges, b)
        moved = shifted_prox(sliced(penalty, at), x[at], centre[at], step[s], levels[s, b], nonnegative)
        _store(penalty, w, s, edges[b], moved)


@kernel
def _value(penalty: Penalty, edges: Ints, levels: Floats, v: Floats, total: Floats) -> None:
    for s, b in np.ndindex(levels.shape):
        if levels[s, b] < math.inf:
            at = _block(penalty, s, edges, b)
            total[s] += value(sliced(penalty, at), v[at], levels[s, b])
