"""Paths of any penalty by block coordinate descent on a working set, with Anderson acceleration.

It factors nothing, so it also serves supports of thousands. It solves one subproblem at a time: a single
fit, or all of them under a penalty that couples tasks.
"""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Ints, Penalty, kernel
from kinlasso_plugins.solvers.cd.anderson import MEMORY, History, extrapolate
from kinlasso_plugins.solvers.cd.columns import Columns, explained, move, partial_derivative
from kinlasso_plugins.solvers.linalg.vectors import allocation_free, dot
from kinlasso_plugins.solvers.optimality.blocks import (
    block_summary,
    check_optimality,
    penalty_value,
    proximal_step,
)
from kinlasso_plugins.solvers.optimality.coordinates import Coordinates
from kinlasso_plugins.solvers.optimality.regulariser import Regulariser, load


class Subproblem(NamedTuple):
    """Fits that are solved together."""

    first: int
    """This is the index of the first fit."""
    scale: Floats
    """Each fit has this loss weight."""
    state: Floats
    centre: Floats
    pull: Floats
    anchor: Floats
    blocks: Ints
    steps: Floats
    """Each block's step is 1 over the largest curvature in it."""
    new: Floats
    """This is work space, with a value per coordinate."""


@allocation_free
def _span(columns: Columns, sub: Subproblem, row: int) -> slice:
    """Return the slice of the subproblem's state that belongs to one fit."""
    edges = columns.edges[sub.first :]
    return slice(edges[row] - edges[0], edges[row + 1] - edges[0])


@allocation_free
def _differentiate(columns: Columns, sub: Subproblem, at: Coordinates, first: int, last: int) -> None:
    """Bring the gradient of a range of features up to date."""
    p = sub.blocks[-1]
    for row in range(len(sub.scale)):
        state = sub.state[_span(columns, sub, row)]
        for j in range(first, last):
            k = row * p + j
            loss = partial_derivative(columns, sub.first * p + k, j, state) if at.step[k] > 0 else 0.0
            at.gradient[k] = sub.scale[row] * loss + sub.pull[k] * (sub.centre[k] + at.v[k] - sub.anchor[k])


@allocation_free
def _rebuild(columns: Columns, sub: Subproblem, at: Coordinates) -> None:
    """Compute the state and the gradient afresh, free of the rounding that extrapolation magnifies."""
    p, origin = sub.blocks[-1], columns.origin[columns.edges[sub.first] :]
    for i in range(len(sub.state)):
        sub.state[i] = origin[i]
    for row in range(len(sub.scale)):
        state = sub.state[_span(columns, sub, row)]
        for k in range(row * p, (row + 1) * p):
            if sub.centre[k] + at.v[k] != 0:
                move(columns, sub.first * p + k, sub.centre[k] + at.v[k], state)
    _differentiate(columns, sub, at, 0, p)


@allocation_free
def _smooth(columns: Columns, sub: Subproblem, at: Coordinates) -> float:
    """Return the loss and the pull, less the loss at zero."""
    p, result = sub.blocks[-1], 0.0
    for k in range(len(at.v)):
        result += 0.5 * sub.pull[k] * (sub.centre[k] + at.v[k] - sub.anchor[k]) ** 2
    for row in range(len(sub.scale)):
        state, centre, v = sub.state[_span(columns, sub, row)], sub.centre[row * p :], at.v[row * p :]
        result -= sub.scale[row] * explained(columns, sub.first + row, state, centre, v)
    return result


@allocation_free
def _top_eigenvalue(columns: Columns, column: int, first: int, x: Floats, state: Floats) -> float:
    """Estimate the largest eigenvalue of a block's Gram matrix by power iteration, to a factor of 2."""
    for j in range(len(x)):
        x[j] = 1.5 + math.sin(2.0 * j * j)  # Not constant, which one-hot columns would cancel.
    for _ in range(8):
        norm = math.sqrt(dot(x, x))
        for i in range(len(state)):
            state[i] = 0.0
        for j in range(len(x) if norm > 0 else 0):
            move(columns, column + j, x[j] / norm, state)
        for j in range(len(x)):
            x[j] = partial_derivative(columns, column + j, first + j, state)
    return math.sqrt(dot(x, x))


@allocation_free
def _block_step(
    columns: Columns, sub: Subproblem, b: int, step: float, eigenvalues: Floats, spare: Floats
) -> float:
    """Shorten a block's least coordinate step to one that is safe for all its coordinates together."""
    p, first, last = sub.blocks[-1], sub.blocks[b], sub.blocks[b + 1]
    for row in range(len(sub.scale) if last - first > 1 else 0):
        fit, state = sub.first + row, spare[: len(sub.state[_span(columns, sub, row)])]
        if eigenvalues[fit, b] < 0:
            eigenvalues[fit, b] = _top_eigenvalue(columns, fit * p + first, first, sub.new[first:last], state)
        for k in range(row * p + first, row * p + last):
            step = min(step, 1 / (sub.scale[row] * eigenvalues[fit, b] + sub.pull[k]))
    return step


@allocation_free
def _sweep(
    penalty: Penalty,
    columns: Columns,
    sub: Subproblem,
    at: Coordinates,
    listed: Ints,
    lam: float,
    out: Floats,
) -> None:
    """Take a proximal gradient step in each listed block. `out` gets the moves, each over √step."""
    p, count = sub.blocks[-1], 0
    for i in range(len(listed)):
        b = listed[i]
        _differentiate(columns, sub, at, sub.blocks[b], sub.blocks[b + 1])
        proximal_step(penalty, at, sub.blocks, b, lam, sub.steps[b], sub.new)
        for row in range(len(sub.scale)):
            for k in range(row * p + sub.blocks[b], row * p + sub.blocks[b + 1]):
                change, at.v[k] = sub.new[k] - at.v[k], sub.new[k]
                if change != 0:
                    move(columns, sub.first * p + k, change, sub.state[_span(columns, sub, row)])
                out[count], count = change / math.sqrt(sub.steps[b]), count + 1


@allocation_free
def _save_or_restore(sub: Subproblem, at: Coordinates, entries: Ints, vector: Floats, restore: bool) -> bool:
    """Save or restore the working set's coefficients and the state. Returns whether they are feasible."""
    feasible, state = True, vector[len(entries) :]
    for i in range(len(entries)):
        if restore:
            at.v[entries[i]] = vector[i]
        vector[i] = at.v[entries[i]]
        feasible &= vector[i] >= at.floor[entries[i]]
    source, target = (state, sub.state) if restore else (sub.state, state)
    for i in range(len(sub.state)):
        target[i] = source[i]
    return feasible


@allocation_free
def _descend(
    penalty: Penalty,
    columns: Columns,
    sub: Subproblem,
    at: Coordinates,
    listed: Ints,
    entries: Ints,
    history: History,
    lam: float,
    reduction: float,
    max_iter: int,
) -> int:
    """Sweep until the steps have shrunk by `reduction`. Returns the passes, or 0 if nothing moves."""
    size, count, goal = len(entries), 0, 0.0
    mix = history.results[MEMORY, : size + len(sub.state)]
    for passes in range(1, max_iter + 1):
        taken, result = history.steps[count % MEMORY, :size], history.results[count % MEMORY]
        _sweep(penalty, columns, sub, at, listed, lam, taken)
        length, count = math.sqrt(dot(taken, taken)), count + 1
        goal = reduction * length if passes == 1 else goal
        if length <= goal or passes == max_iter:
            return passes if goal > 0 else 0
        _save_or_restore(sub, at, entries, result, passes < 0)
        extrapolate(history, count, size, mix)
        if count > 1:
            before = _smooth(columns, sub, at)
            penalty_before = penalty_value(penalty, at, sub.blocks, listed, lam)
            feasible = _save_or_restore(sub, at, entries, mix, passes > 0)
            after = _smooth(columns, sub, at)
            rise = after - before + penalty_value(penalty, at, sub.blocks, listed, lam) - penalty_before
            if not (feasible and rise <= 1e-14 * (abs(before) + penalty_before)):
                _save_or_restore(sub, at, entries, result, passes > 0)
                count = 0 if count >= MEMORY else count
    return max_iter


@allocation_free
def _working_set(
    penalty: Penalty, sub: Subproblem, at: Coordinates, lam: float, listed: Ints, entries: Ints
) -> tuple[int, int]:
    """List the blocks that are not zero or should not be, and their coordinates. Returns both counts."""
    count = size = 0
    for b in range(len(sub.blocks) - 1):
        _, step, zero = block_summary(at, sub.blocks, b)
        if step < math.inf and (
            not zero or proximal_step(penalty, at, sub.blocks, b, lam, step, sub.new) > 0
        ):
            listed[count], count = b, count + 1
            sub.steps[b] = step
            for first in range(0, len(at.v), sub.blocks[-1]):
                for k in range(first + sub.blocks[b], first + sub.blocks[b + 1]):
                    entries[size], size = k, size + 1
    return count, size


@kernel
def descent_path(
    penalty: Penalty,
    columns: Columns,
    blocks: Ints,
    eigenvalues: Floats,
    curvature: Floats,
    null: Floats,
    convex: bool,
    scale: Floats,
    reg: Regulariser,
    lambdas: Floats,
    start: Floats,
    unit: Floats,
    tol: Floats,
    max_iter: int,
    coef: Floats,
    errors: Floats,
) -> None:
    """Solve as `gram_path` does. All arrays but `eigenvalues` and `scale` have a row per subproblem.

    `eigenvalues`, fits × blocks, is negative where not yet known, and filled as needed.
    """
    subproblems, size = start.shape
    rows, longest = size // blocks[-1], 0
    for t in range(subproblems):
        longest = max(longest, columns.edges[(t + 1) * rows] - columns.edges[t * rows])
    work, states, small = np.empty((7, size)), np.empty((2, longest)), np.empty((2 * MEMORY + 1, MEMORY))
    at, indices = Coordinates(work[0], work[1], work[2], work[3], work[4]), np.empty((2, size), np.intp)
    rings = np.empty((MEMORY + 1, size + longest)), np.empty((MEMORY, size))
    history = History(rings[0], rings[1], small[:MEMORY], small[MEMORY:-1], small[-1])
    for t in range(subproblems):
        first, centre = t * rows, reg.centre[t]
        state = states[0, : columns.edges[first + rows] - columns.edges[first]]
        own_scale, pull, anchor = scale[first : first + rows], reg.pull[t], reg.anchor[t]
        sub = Subproblem(first, own_scale, state, centre, pull, anchor, blocks, work[5], work[6])
        load(reg, t, curvature[t], start[t], at)
        stale = True
        for i in range(len(lambdas)):
            lam, passes = lambdas[i], 0
            if convex and i > 1 and lambdas[i - 1] < lambdas[i - 2]:
                # The path is nearly straight, so carry on along it.
                ratio = min((lambdas[i - 1] - lam) / (lambdas[i - 2] - lambdas[i - 1]), 1.0)
                for k in range(size):
                    if at.v[k] != 0 and at.step[k] > 0:
                        ahead = at.v[k] + ratio * (coef[i - 1, t, k] - coef[i - 2, t, k])
                        at.v[k], stale = max(ahead if ahead * at.v[k] > 0 else 0.0, at.floor[k]), True
            while True:
                if stale:
                    _rebuild(columns, sub, at)
                dual, gap = check_optimality(penalty, at, blocks, lam, unit[t], sub.new)
                errors[i, t] = ((1 - dual) ** 2 * (null[t] + _smooth(columns, sub, at)) + gap) / unit[t]
                stale = errors[i, t] > tol[t] and passes < max_iter
                if not stale:
                    break
                count, live = _working_set(penalty, sub, at, lam, indices[0], indices[1])
                listed, entries = indices[0, :count], indices[1, :live]
                for b in listed:
                    sub.steps[b] = _block_step(columns, sub, b, sub.steps[b], eigenvalues, states[1])
                # The error falls like the steps. Early rounds are short, since the working set is a guess.
                reduction = min(max(0.5 * tol[t] / errors[i, t], 1e-3 if passes else 3e-2), 0.5)
                used = _descend(
                    penalty, columns, sub, at, listed, entries, history, lam, reduction, max_iter - passes
                )
                passes = passes + used if used else max_iter
            for k in range(size):
                coef[i, t, k] = centre[k] + at.v[k]
