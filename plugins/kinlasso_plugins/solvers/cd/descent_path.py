"""Paths of any penalty by block coordinate descent on a working set, with Anderson acceleration.

It factors nothing, so it also serves supports of thousands. It solves one team of fits at a time: a single
fit, or all of them under a penalty that couples tasks.
"""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Ints, Penalty, kernel
from kinlasso_plugins.solvers.cd.anderson import MEMORY, History, extrapolate
from kinlasso_plugins.solvers.cd.blocks import audit, describe, propose, total
from kinlasso_plugins.solvers.cd.columns import Columns, explained, move, slope
from kinlasso_plugins.solvers.cd.coordinates import Coordinates
from kinlasso_plugins.solvers.cd.terms import Terms, load
from kinlasso_plugins.solvers.cd.vectors import dot, lean


class Team(NamedTuple):
    """Fits that are solved together."""

    first: int
    """The number of the first."""
    scale: Floats
    """Each one's loss weight."""
    state: Floats
    centre: Floats
    pull: Floats
    anchor: Floats
    blocks: Ints
    steps: Floats
    """By block: 1 over the largest curvature in it."""
    new: Floats
    """Room for a value per coordinate."""


@lean
def _span(columns: Columns, team: Team, row: int) -> slice:
    """Where one fit's state lies in the team's."""
    edges = columns.edges[team.first :]
    return slice(edges[row] - edges[0], edges[row + 1] - edges[0])


@lean
def _differentiate(columns: Columns, team: Team, at: Coordinates, first: int, last: int) -> None:
    """Bring the gradient of a range of features up to date."""
    p = team.blocks[-1]
    for row in range(len(team.scale)):
        state = team.state[_span(columns, team, row)]
        for j in range(first, last):
            k = row * p + j
            loss = slope(columns, team.first * p + k, j, state) if at.step[k] > 0 else 0.0
            at.gradient[k] = team.scale[row] * loss + team.pull[k] * (
                team.centre[k] + at.v[k] - team.anchor[k]
            )


@lean
def _rebuild(columns: Columns, team: Team, at: Coordinates) -> None:
    """Compute the state and the gradient afresh, free of the rounding that extrapolation magnifies."""
    p, origin = team.blocks[-1], columns.origin[columns.edges[team.first] :]
    for i in range(len(team.state)):
        team.state[i] = origin[i]
    for row in range(len(team.scale)):
        state = team.state[_span(columns, team, row)]
        for k in range(row * p, (row + 1) * p):
            if team.centre[k] + at.v[k] != 0:
                move(columns, team.first * p + k, team.centre[k] + at.v[k], state)
    _differentiate(columns, team, at, 0, p)


@lean
def _smooth(columns: Columns, team: Team, at: Coordinates) -> float:
    """The loss and the pull, less the loss at zero."""
    p, result = team.blocks[-1], 0.0
    for k in range(len(at.v)):
        result += 0.5 * team.pull[k] * (team.centre[k] + at.v[k] - team.anchor[k]) ** 2
    for row in range(len(team.scale)):
        state, centre, v = team.state[_span(columns, team, row)], team.centre[row * p :], at.v[row * p :]
        result -= team.scale[row] * explained(columns, team.first + row, state, centre, v)
    return result


@lean
def _top_eigenvalue(columns: Columns, column: int, first: int, x: Floats, state: Floats) -> float:
    """Of a block's Gram matrix, by power iteration. Descent needs it only to within a factor of 2."""
    for j in range(len(x)):
        x[j] = 1.5 + math.sin(2.0 * j * j)  # Not constant, which one-hot columns would cancel.
    for _ in range(8):
        norm = math.sqrt(dot(x, x))
        for i in range(len(state)):
            state[i] = 0.0
        for j in range(len(x) if norm > 0 else 0):
            move(columns, column + j, x[j] / norm, state)
        for j in range(len(x)):
            x[j] = slope(columns, column + j, first + j, state)
    return math.sqrt(dot(x, x))


@lean
def _block_step(
    columns: Columns, team: Team, b: int, step: float, eigenvalues: Floats, spare: Floats
) -> float:
    """Shorten a block's least coordinate step to one that is safe for all its coordinates together."""
    p, first, last = team.blocks[-1], team.blocks[b], team.blocks[b + 1]
    for row in range(len(team.scale) if last - first > 1 else 0):
        fit, state = team.first + row, spare[: len(team.state[_span(columns, team, row)])]
        if eigenvalues[fit, b] < 0:
            eigenvalues[fit, b] = _top_eigenvalue(
                columns, fit * p + first, first, team.new[first:last], state
            )
        for k in range(row * p + first, row * p + last):
            step = min(step, 1 / (team.scale[row] * eigenvalues[fit, b] + team.pull[k]))
    return step


@lean
def _sweep(
    penalty: Penalty, columns: Columns, team: Team, at: Coordinates, listed: Ints, lam: float, taken: Floats
) -> None:
    """A proximal gradient step in each listed block. `taken` gets the moves, each over √step."""
    p, count = team.blocks[-1], 0
    for i in range(len(listed)):
        b = listed[i]
        _differentiate(columns, team, at, team.blocks[b], team.blocks[b + 1])
        propose(penalty, at, team.blocks, b, lam, team.steps[b], team.new)
        for row in range(len(team.scale)):
            for k in range(row * p + team.blocks[b], row * p + team.blocks[b + 1]):
                change, at.v[k] = team.new[k] - at.v[k], team.new[k]
                if change != 0:
                    move(columns, team.first * p + k, change, team.state[_span(columns, team, row)])
                taken[count], count = change / math.sqrt(team.steps[b]), count + 1


@lean
def _exchange(team: Team, at: Coordinates, entries: Ints, vector: Floats, restore: bool) -> bool:
    """Save or restore the working set's coefficients and the state. Returns whether they are feasible."""
    feasible, state = True, vector[len(entries) :]
    for i in range(len(entries)):
        if restore:
            at.v[entries[i]] = vector[i]
        vector[i] = at.v[entries[i]]
        feasible &= vector[i] >= at.floor[entries[i]]
    source, target = (state, team.state) if restore else (team.state, state)
    for i in range(len(team.state)):
        target[i] = source[i]
    return feasible


@lean
def _descend(
    penalty: Penalty,
    columns: Columns,
    team: Team,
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
    mix = history.results[MEMORY, : size + len(team.state)]
    for passes in range(1, max_iter + 1):
        taken, result = history.steps[count % MEMORY, :size], history.results[count % MEMORY]
        _sweep(penalty, columns, team, at, listed, lam, taken)
        length, count = math.sqrt(dot(taken, taken)), count + 1
        goal = reduction * length if passes == 1 else goal
        if length <= goal or passes == max_iter:
            return passes if goal > 0 else 0
        _exchange(team, at, entries, result, passes < 0)
        extrapolate(history, count, size, mix)
        if count > 1:
            before = _smooth(columns, team, at)
            charge = total(penalty, at, team.blocks, listed, lam)
            feasible = _exchange(team, at, entries, mix, passes > 0)
            rise = _smooth(columns, team, at) - before + total(penalty, at, team.blocks, listed, lam) - charge
            if not (feasible and rise <= 1e-14 * (abs(before) + charge)):
                _exchange(team, at, entries, result, passes > 0)
                count = 0 if count >= MEMORY else count
    return max_iter


@lean
def _choose(
    penalty: Penalty, team: Team, at: Coordinates, lam: float, listed: Ints, entries: Ints
) -> tuple[int, int]:
    """List the blocks that are not zero or should not be, and their coordinates. Returns both counts."""
    count = size = 0
    for b in range(len(team.blocks) - 1):
        _, step, zero = describe(at, team.blocks, b)
        if step < math.inf and (not zero or propose(penalty, at, team.blocks, b, lam, step, team.new) > 0):
            listed[count], count = b, count + 1
            team.steps[b] = step
            for first in range(0, len(at.v), team.blocks[-1]):
                for k in range(first + team.blocks[b], first + team.blocks[b + 1]):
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
    terms: Terms,
    lambdas: Floats,
    start: Floats,
    unit: Floats,
    tol: Floats,
    max_iter: int,
    coef: Floats,
    errors: Floats,
) -> None:
    """Like `gram_path`, with a row per team in all arrays but `eigenvalues` and `scale`.

    `eigenvalues`, fits × blocks, is negative where not yet known, and filled as needed.
    """
    teams, size = start.shape
    rows, longest = size // blocks[-1], 0
    for t in range(teams):
        longest = max(longest, columns.edges[(t + 1) * rows] - columns.edges[t * rows])
    work, states, small = np.empty((7, size)), np.empty((2, longest)), np.empty((2 * MEMORY + 1, MEMORY))
    at, indices = Coordinates(work[0], work[1], work[2], work[3], work[4]), np.empty((2, size), np.intp)
    rings = np.empty((MEMORY + 1, size + longest)), np.empty((MEMORY, size))
    history = History(rings[0], rings[1], small[:MEMORY], small[MEMORY:-1], small[-1])
    for t in range(teams):
        first, centre = t * rows, terms.centre[t]
        state = states[0, : columns.edges[first + rows] - columns.edges[first]]
        team = Team(
            first,
            scale[first : first + rows],
            state,
            centre,
            terms.pull[t],
            terms.anchor[t],
            blocks,
            work[5],
            work[6],
        )
        load(terms, t, curvature[t], start[t], at)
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
                    _rebuild(columns, team, at)
                dual, gap = audit(penalty, at, blocks, lam, unit[t], team.new)
                errors[i, t] = ((1 - dual) ** 2 * (null[t] + _smooth(columns, team, at)) + gap) / unit[t]
                stale = errors[i, t] > tol[t] and passes < max_iter
                if not stale:
                    break
                count, live = _choose(penalty, team, at, lam, indices[0], indices[1])
                listed, entries = indices[0, :count], indices[1, :live]
                for b in listed:
                    team.steps[b] = _block_step(columns, team, b, team.steps[b], eigenvalues, states[1])
                # The error falls like the steps. Early rounds are short, since the working set is a guess.
                reduction = min(max(0.5 * tol[t] / errors[i, t], 1e-3 if passes else 3e-2), 0.5)
                used = _descend(
                    penalty, columns, team, at, listed, entries, history, lam, reduction, max_iter - passes
                )
                passes = passes + used if used else max_iter
            for k in range(size):
                coef[i, t, k] = centre[k] + at.v[k]
