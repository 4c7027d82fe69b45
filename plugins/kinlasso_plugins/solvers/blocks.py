"""A problem's penalty applied to all its blocks at once, for solvers that work on whole arrays."""

import math
from typing import Any

import numpy as np

from kinlasso.plugin import (
    Floats,
    Generic,
    Ints,
    Penalty,
    Problem,
    conjugate,
    dual_norm,
    kernel,
    subdifferential_distance,
    traits,
    value,
)
from kinlasso_plugins.solvers.proximal import shifted_prox

_INSIDE = 1 - 1e-14
"""Keeps a rescaled dual point feasible in spite of rounding."""


def uneven_weights(problem: Problem) -> str | None:
    """A solver's refusal of a block that spans several models, if its weight differs between them."""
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
        self.penalises_all = bool(levels.all())

    def prox(self, x: Floats, step: Floats) -> Floats:
        """The feasible w that minimises ½‖w − x‖² + step·P(w − centre)."""
        w, nonnegative = np.empty(self._shape), bool(self._problem.nonnegative)
        _prox(*self._layout, self._stacked(x), self._centre, step[self._model], nonnegative, w)
        return w.reshape(x.shape)

    def value(self, w: Floats) -> Floats:
        """P(w − centre), without the blocks that an infinite weight holds in place."""
        return self._per_model(np.add, _value, self._stacked(w) - self._centre)

    def distance(self, w: Floats, gradient: Floats, step: Floats) -> Floats:
        """The largest distance over the blocks from −gradient to the subdifferential.

        Without a formula for it, it is the speed of a proximal gradient step, which should be short.
        """
        if subdifferential_distance.defined_for(self._problem.penalty) and not self._problem.nonnegative:
            return self._per_model(
                np.maximum, _distance, self._stacked(w) - self._centre, self._stacked(gradient)
            )
        moved = self._stacked(w - self.prox(w - step[:, None, None] * gradient, step))
        squares = np.add.reduceat((moved**2).sum(axis=1), self._problem.blocks[:-1], axis=1)
        return self._reduce(np.maximum, np.sqrt(squares.max(axis=1))) / step

    def dual_scale(self, z: Floats) -> Floats:
        """The largest s ≤ 1 at which the conjugate is finite at s·z."""
        return self._per_model(np.minimum, _dual_scale, self._stacked(z))

    def gap(self, w: Floats, z: Floats) -> Floats:
        """P(v) + P*(z) − z·v at v = w − centre: the penalty's share of the duality gap."""
        free = np.where(self._problem.weights[:, None] < np.inf, w - self._problem.centre, 0)
        products = self._reduce(np.add, self._stacked(z * free).sum(axis=(1, 2)))
        return self.value(w) + self._per_model(np.add, _conjugate, self._stacked(z)) - products

    def _stacked(self, array: Floats) -> Floats:
        return np.ascontiguousarray(array).reshape(self._shape)

    def _per_model(self, combine: np.ufunc, loop: Any, *arrays: Floats) -> Floats:
        per_stack = np.zeros(self._shape[0])
        loop(*self._layout, *arrays, per_stack)
        return self._reduce(combine, per_stack)

    def _reduce(self, combine: np.ufunc, per_stack: Floats) -> Floats:
        models = len(self._problem.weights)
        return np.resize(combine.reduce(per_stack.reshape(min(models, len(per_stack)), -1), axis=1), models)


@Generic
def _part(penalty: Penalty, array: Floats, stack: int, edges: Ints, b: int) -> Any:
    """A block as the penalty's methods take it."""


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


@kernel
def _conjugate(penalty: Penalty, edges: Ints, levels: Floats, z: Floats, total: Floats) -> None:
    for s, b in np.ndindex(levels.shape):
        if levels[s, b] < math.inf:
            total[s] += conjugate(penalty, _part(penalty, z, s, edges, b), levels[s, b])


@kernel
def _dual_scale(penalty: Penalty, edges: Ints, levels: Floats, z: Floats, scale: Floats) -> None:
    scale.fill(1.0)
    for s, b in np.ndindex(levels.shape):
        part = _part(penalty, z, s, edges, b)
        if levels[s, b] < math.inf and conjugate(penalty, part, levels[s, b]) == math.inf:
            scale[s] = min(scale[s], _INSIDE * levels[s, b] / dual_norm(penalty, part))


@kernel
def _distance(
    penalty: Penalty, edges: Ints, levels: Floats, v: Floats, gradient: Floats, worst: Floats
) -> None:
    for s, b in np.ndindex(levels.shape):
        if levels[s, b] < math.inf:
            at, slope = _part(penalty, v, s, edges, b), _part(penalty, gradient, s, edges, b)
            worst[s] = max(worst[s], subdifferential_distance(penalty, at, slope, levels[s, b]))
