"""The inner solver for any penalty: block coordinate descent on a working set, with Anderson acceleration.

It factors nothing, so it also serves supports of thousands.
"""

import math
from typing import Any, NamedTuple

from kinlasso.plugin import Floats, Ints, Penalty, by_reference
from kinlasso_plugins.solvers.cd import subproblem as steps
from kinlasso_plugins.solvers.cd.anderson import MEMORY, History, extrapolate
from kinlasso_plugins.solvers.cd.columns import GRAM, Columns, Fit, derivative, move, prepare, squared_length
from kinlasso_plugins.solvers.cd.newton import is_stuck
from kinlasso_plugins.solvers.cd.subproblem import Subproblem, pull_rise
from kinlasso_plugins.solvers.linalg.vectors import allocation_free, copy, dot
from kinlasso_plugins.solvers.optimality.blocks import block_summary, penalty_value, proximal_step
from kinlasso_plugins.solvers.optimality.coordinates import Coordinates

GRADIENT, STEP, ORIGIN, EARLIER = range(4)
"""The rows of `Descent.vectors`: the model's gradient, its steps, and v before this round and the last λ."""


class Descent(NamedTuple):
    """The model and the work space. `metric` and `factors` are those that a `RowLoss` keeps up to date."""

    columns: Columns
    exact: bool
    """This says whether the model is the loss itself."""
    outputs: int
    metric: Floats
    factors: Floats
    means: Floats
    eigenvalues: Floats
    """These are fits × blocks, for a loss weight of 1, and negative where not yet known."""
    places: Ints
    """Each fit has its first column, the start and end of its state, and the start of its sums."""
    state: Floats
    vectors: Floats
    listed: Ints
    entries: Ints
    history: History


@allocation_free
def _fit(d: Descent, sub: Subproblem, row: int, state: Floats) -> Fit:
    at, p = d.places[row], sub.blocks[-1]
    own, sums = slice(at[1], at[2]), state[at[3] : at[3] + d.means.shape[1]]
    return Fit(at[0], sub.scale[row], d.metric[own], d.means[row * p : (row + 1) * p], state[own], sums)


@allocation_free
def _top_eigenvalue(columns: Columns, fit: Fit, first: int, x: Floats) -> float:
    """Estimate the largest eigenvalue of a block's Hessian by power iteration, to a factor of 2."""
    for j in range(len(x)):
        x[j] = 1.5 + math.sin(2.0 * j * j)  # Not constant, which one-hot columns would cancel.
    for _ in range(8):
        norm, fit.state[:], fit.sums[:] = math.sqrt(dot(x, x)), 0.0, 0.0
        for j in range(len(x) if norm > 0 else 0):
            move(columns, fit, first + j, x[j] / norm)
        for j in range(len(x)):
            x[j] = derivative(columns, fit, first + j)
    return math.sqrt(dot(x, x))


@allocation_free
def _set_steps(d: Descent, sub: Subproblem, b: int) -> None:
    """Give a block's coordinates steps that are safe when all of them move together."""
    p, first, last, strata = sub.blocks[-1], sub.blocks[b], sub.blocks[b + 1], len(sub.bounds) - 1
    for row in range(len(sub.scale)):
        fit = _fit(d, sub, row, d.history.results[MEMORY])
        known, largest = d.eigenvalues[sub.number * len(sub.scale) + row], 0.0
        stratum, output = row // d.outputs * strata * d.outputs // len(sub.scale), row % d.outputs
        for j in range(first, last):
            factors = d.factors[stratum:, output, output]
            largest = max(largest, prepare(d.columns, fit, j, sub.bounds[stratum:], factors))
        if last - first > 1 and (known[b] < 0 or not d.exact):
            known[b] = _top_eigenvalue(d.columns, fit, first, sub.spare[first:last]) / fit.scale
        for k in range(row * p + first, row * p + last):
            curvature = max(largest, known[b] * fit.scale) + sub.pull[k]
            rough = sub.at.step[k]
            d.vectors[STEP, k] = 1 / max(curvature, 1e-20 / rough) if 0 < rough < math.inf else rough


@allocation_free
def _sweep(
    penalty: Penalty, d: Descent, sub: Subproblem, at: Coordinates, listed: Ints, lam: float, out: Floats
) -> None:
    """Take a proximal gradient step in each listed block. `out` gets the moves, each over √step."""
    p, count, origin = sub.blocks[-1], 0, d.vectors[ORIGIN]
    for b in listed:
        shortest = math.inf
        for row in range(len(sub.scale)):
            fit = _fit(d, sub, row, d.state)
            for j in range(sub.blocks[b], sub.blocks[b + 1]):
                k = row * p + j
                at.gradient[k] = 0.0  # Without curvature, anything else would be rounding.
                if 0 < at.step[k] < math.inf:
                    change = derivative(d.columns, fit, j) + sub.pull[k] * (at.v[k] - origin[k])
                    at.gradient[k], shortest = sub.at.gradient[k] + change, min(shortest, at.step[k])
        proximal_step(penalty, at, sub.blocks, b, lam, 1.0, sub.spare)
        for row in range(len(sub.scale)):
            fit = _fit(d, sub, row, d.state)
            for j in range(sub.blocks[b], sub.blocks[b + 1]):
                k = row * p + j
                change, at.v[k] = sub.spare[k] - at.v[k], sub.spare[k]
                if change != 0:
                    move(d.columns, fit, j, change)
                step = at.step[k] if at.step[k] < math.inf else shortest
                out[count], count = change / math.sqrt(step) if change != 0 else 0.0, count + 1


@allocation_free
def _model(d: Descent, sub: Subproblem, entries: Ints) -> float:
    """Return the model's change in the smooth part since the round began."""
    result, gram = 0.0, d.columns.form == GRAM
    for k in entries:
        step = sub.at.v[k] - d.vectors[ORIGIN, k]
        result += step * (sub.at.gradient[k] + (sub.pull[k] * step + (d.state[k] if gram else 0.0)) / 2)
    for row in range(0 if gram else len(sub.scale)):
        result += squared_length(_fit(d, sub, row, d.state)) / 2
    return result


@allocation_free
def _save_or_restore(state: Floats, at: Coordinates, entries: Ints, vector: Floats, restore: bool) -> bool:
    """Save or restore the working set's coefficients and the state. Returns whether they are feasible."""
    feasible, saved = True, vector[len(entries) :]
    for i in range(len(entries)):
        if restore:
            at.v[entries[i]] = vector[i]
        vector[i] = at.v[entries[i]]
        feasible &= vector[i] >= at.floor[entries[i]]
    if restore:
        copy(state, saved)
    else:
        copy(saved[: len(state)], state)
    return feasible


@allocation_free
def _descend(
    penalty: Penalty,
    d: Descent,
    sub: Subproblem,
    listed: Ints,
    entries: Ints,
    lam: float,
    reduction: float,
    most: int,
) -> int:
    """Sweep until the steps have shrunk by `reduction`. Returns the passes, or 0 if nothing moves."""
    at = by_reference(
        Coordinates(sub.at.v, d.vectors[GRADIENT], sub.at.weight, sub.at.floor, d.vectors[STEP], sub.at.place)
    )
    size, count, goal, history = len(entries), 0, 0.0, d.history
    state = d.state[: d.places[len(sub.scale) - 1, 3] + d.means.shape[1]]
    mix = history.results[MEMORY, : size + len(state)]
    for passes in range(1, most + 1):
        taken, result = history.steps[count % MEMORY, :size], history.results[count % MEMORY]
        _sweep(penalty, d, sub, at, listed, lam, taken)
        length, count = math.sqrt(dot(taken, taken)), count + 1
        goal = reduction * length if passes == 1 else goal
        if length <= goal or passes == most:
            return passes if goal > 0 else 0
        _save_or_restore(state, at, entries, result, passes < 0)
        extrapolate(history, count, size, mix)
        if count > 1:
            penalty_before = penalty_value(penalty, at, sub.blocks, listed, lam)
            before = _model(d, sub, entries)
            feasible = _save_or_restore(state, at, entries, mix, passes > 0)
            rise = _model(d, sub, entries) - before + penalty_value(penalty, at, sub.blocks, listed, lam)
            if not (feasible and rise - penalty_before <= 1e-14 * (abs(before) + penalty_before)):
                _save_or_restore(state, at, entries, result, passes > 0)
                count = 0 if count >= MEMORY else count
    return most


@allocation_free
def _working_set(penalty: Penalty, d: Descent, sub: Subproblem, lam: float) -> tuple[int, int]:
    """List the blocks that are not zero or should not be, and their coordinates. Returns both counts."""
    count = size = 0
    for b in range(len(sub.blocks) - 1):
        _, step, zero = block_summary(sub.at, sub.blocks, b)
        if step < math.inf and (
            not zero or proximal_step(penalty, sub.at, sub.blocks, b, lam, 1.0, sub.spare) > 0
        ):
            d.listed[count], count = b, count + 1
            if d.vectors[STEP, sub.blocks[b]] < 0 or not d.exact:
                _set_steps(d, sub, b)
            for first in range(0, len(sub.pull), sub.blocks[-1]):
                for k in range(first + sub.blocks[b], first + sub.blocks[b + 1]):
                    d.entries[size], d.vectors[ORIGIN, k], size = k, sub.at.v[k], size + 1
    return count, size


@allocation_free
def _follow_trend(d: Descent, sub: Subproblem, entries: Ints, path: Floats) -> None:
    """Start from the straight line through the last two solutions, to which a convex path stays close."""
    v, earlier, p = sub.at.v, d.vectors[EARLIER], sub.blocks[-1]
    falling = sub.convex and len(path) > 2 and path[-2] < path[-3]
    ratio = min((path[-2] - path[-1]) / (path[-3] - path[-2]), 1.0) if falling else 0.0
    for k in entries:
        ahead, earlier[k] = v[k] + ratio * (v[k] - earlier[k]), v[k]
        if ahead != v[k] and v[k] != 0 and sub.at.step[k] > 0:
            v[k] = max(ahead if ahead * v[k] > 0 else 0.0, sub.at.floor[k])
            move(d.columns, _fit(d, sub, k // p, d.state), k % p, v[k] - earlier[k])


@steps.improve.register(Descent)
def _improve(
    d: Descent, penalty: Penalty, loss: Any, sub: Subproblem, path: Floats, error: float, done: int, most: int
) -> int:
    lam, v, origin = path[-1], sub.at.v, d.vectors[ORIGIN]
    count, size = _working_set(penalty, d, sub, lam)
    listed, entries, d.state[:] = d.listed[:count], d.entries[:size], 0.0
    rise = -penalty_value(penalty, sub.at, sub.blocks, listed, lam)
    if done == 0:
        _follow_trend(d, sub, entries, path)
    # The error falls like the steps. Early rounds are short, since the working set is a guess.
    reduction = min(max(0.5 * sub.state.tol / error, 1e-3 if done and d.exact else 3e-2), 0.5)
    passes = _descend(penalty, d, sub, listed, entries, lam, reduction, most if d.exact else min(most, 1000))
    rise += penalty_value(penalty, sub.at, sub.blocks, listed, lam)
    for k in entries:
        rise += pull_rise(sub, k, origin[k], v[k])
    length = steps.accept(loss, sub, d.state, rise)
    for k in entries[: size if length < 1 else 0]:
        v[k] = origin[k] + length * (v[k] - origin[k])
    steps.differentiate(loss, sub)
    return max(passes, int(done == 0)) if d.exact else int(not is_stuck(sub))


@steps.reset.register(Descent)
def _reset(d: Descent, loss: Any, sub: Subproblem) -> None:
    fits, p, n, gram = len(sub.scale), sub.blocks[-1], sub.bounds[-1] - sub.bounds[0], d.columns.form == GRAM
    strata = (len(sub.bounds) - 1) * d.outputs // fits
    for row in range(fits):
        model, shift, at = row // d.outputs, row % d.outputs * n - sub.bounds[0], d.places[row]
        at[0], at[3] = (sub.number * fits // d.outputs + model) * p, fits * p if gram else d.outputs * n
        at[1] = row * p if gram else sub.bounds[model * strata] + shift
        at[2] = row * p + p if gram else sub.bounds[(model + 1) * strata] + shift
        at[3] += row * d.means.shape[1]
    for k in range(fits * p):
        d.vectors[STEP, k], d.vectors[EARLIER, k] = -1.0, sub.at.v[k]
