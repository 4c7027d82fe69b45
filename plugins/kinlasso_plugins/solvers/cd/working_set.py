"""The inner solver for a separable penalty on rows: only a working set of coordinates has a Hessian.

Each round admits the coordinates that are furthest from optimal, takes Newton steps on the set, and ends
with the gradient of all coordinates, in one pass over X.
"""

import math
from typing import NamedTuple

from kinlasso.plugin import Floats, Ints, Penalty, sliced, value
from kinlasso_plugins.solvers.cd import newton
from kinlasso_plugins.solvers.cd import subproblem as steps
from kinlasso_plugins.solvers.cd.active_set import Support, forget, minimise_quadratic
from kinlasso_plugins.solvers.cd.newton import (
    CHANGE,
    DIFFERENCES,
    FROZEN,
    QUADRATIC,
    RESIDUAL,
    SOFTMAX,
    RowLoss,
    extent,
)
from kinlasso_plugins.solvers.cd.subproblem import OUT_OF_SLOTS, Subproblem, pull_rise
from kinlasso_plugins.solvers.linalg.blas import dot_products
from kinlasso_plugins.solvers.linalg.rows import read_column
from kinlasso_plugins.solvers.linalg.vectors import add, allocation_free, copy, dot, multiply, shift, total
from kinlasso_plugins.solvers.optimality.coordinates import (
    Coordinates,
    check_coordinates,
    violation,
)

FORCING = 0.01
"""The solution of a Newton model may keep this share of the present error."""
MOST_STEPS = 10
"""After this many Newton steps on one working set, all coordinates are checked again."""


class WorkingSet(NamedTuple):
    """Coordinates in numbered slots, the first `members[-1]` of which are in use."""

    members: Ints
    taken: Ints
    """A coordinate has 1 here if it has a slot."""
    at: Coordinates
    support: Support
    hessian: Floats
    columns: Floats
    """The columns of X are slots × observations, centred in each stratum to spare them huge means.

    Under a softmax, each is followed by its `softmax_root`.
    """
    products: Floats
    dots: Floats
    """These two hold a batch of columns times the loss's Hessian, and their products with all columns."""
    best: Ints
    scores: Floats


@allocation_free
def _copy(source: Coordinates, j: int, target: Coordinates, k: int) -> None:
    target.v[k], target.gradient[k], target.weight[k] = source.v[j], source.gradient[j], source.weight[j]
    target.floor[k], target.step[k], target.place[k] = source.floor[j], source.step[j], source.place[j]


@allocation_free
def _admit(working: WorkingSet, loss: RowLoss, sub: Subproblem, k: int) -> None:
    """Give coordinate k the next slot, yet without its row of the Hessian."""
    slot, bounds = working.members[-1], sub.bounds
    read_column(loss.X, loss.sample.rows[bounds[0] : bounds[-1]], k % sub.blocks[-1], working.columns[slot])
    for s in range(len(bounds) - 1 if loss.sample.centred else 0):
        part = working.columns[slot, bounds[s] - bounds[0] : bounds[s + 1] - bounds[0]]
        shift(part, -total(part) / max(len(part), 1))
    _copy(sub.at, k, working.at, slot)
    working.members[slot], working.taken[k], working.members[-1] = k, 1, slot + 1


@allocation_free
def _evict(working: WorkingSet, slot: int) -> None:
    """Free the slot of a zero coefficient, by moving the last slot into it."""
    last, hessian, support = working.members[-1] - 1, working.hessian, working.support
    working.taken[working.members[slot]] = 0
    working.members[slot], working.members[-1] = working.members[last], last
    _copy(working.at, last, working.at, slot)
    copy(working.columns[slot], working.columns[last])
    for other in range(last):
        hessian[slot, other] = hessian[other, slot] = hessian[last, last if other == slot else other]
    support.factored[slot], support.factored[last] = support.factored[last], -1.0
    for i in range(support.members[-1]):
        if support.members[i] == last:
            support.members[i] = slot


@allocation_free
def _top_violators(
    penalty: Penalty, at: Coordinates, taken: Ints, lam: float, scores: Floats, best: Ints
) -> int:
    """List in `best` the coordinates without a slot that would gain most at `lam`. Returns their number."""
    count = 0
    for k in range(len(taken)):
        if taken[k] == 0 and at.step[k] > 0:
            score = violation(penalty, at, k, lam, at.step[k]) ** 2 * at.step[k]
            if score > (scores[count - 1] if count == len(best) else 0.0):
                count = min(count + 1, len(best))
                place = count - 1
                while place > 0 and scores[place - 1] < score:
                    scores[place], best[place] = scores[place - 1], best[place - 1]
                    place -= 1
                scores[place], best[place] = score, k
    return count


@allocation_free
def _choose(
    working: WorkingSet, penalty: Penalty, loss: RowLoss, sub: Subproblem, path: Floats, done: int
) -> int:
    """Evict idle coordinates and admit promising ones. Returns the first new slot, or `OUT_OF_SLOTS`."""
    at, slots, lam = working.at, len(working.hessian), path[-1]
    # The strong rule: gradients seldom change faster than λ, so look as far ahead as it just fell.
    ahead, batch = max(2 * lam - path[max(len(path) - 2, 0)], 0.7 * lam), 12 + working.members[-1] // 4
    crowded = working.members[-1] + batch > slots < len(working.taken)
    for slot in range(working.members[-1] - 1, -1, -1):
        at.gradient[slot] = sub.at.gradient[working.members[slot]]
        idle = at.v[slot] == 0 and working.support.factored[slot] < 0 and (crowded or done == 0)
        if idle and (crowded or violation(penalty, at, slot, 0.9 * ahead, at.step[slot]) == 0):
            _evict(working, slot)
    first, best = working.members[-1], working.best[: min(batch, slots)]
    for k in range(len(working.taken) if first == 0 else 0):  # A warm start's support enters whole.
        if sub.at.v[k] != 0 and sub.at.step[k] > 0:
            if working.members[-1] == slots:
                return OUT_OF_SLOTS
            _admit(working, loss, sub, k)
    # Among collinear features, those that only look ahead could crowd out the violators for ever.
    count = _top_violators(penalty, sub.at, working.taken, lam if done else ahead, working.scores, best)
    room = slots - working.members[-1]
    for rank in range(min(count, room)):
        _admit(working, loss, sub, best[rank])
    return OUT_OF_SLOTS if count > 0 and room == 0 else int(first)


@allocation_free
def _hessian_by_products(working: WorkingSet, loss: RowLoss, sub: Subproblem, start: int, stop: int) -> None:
    """Fill some slots' rows of the Hessian up to the diagonal, from their columns' products with H."""
    (n, size), p, members = extent(loss, sub), sub.blocks[-1], working.members
    direction, outputs = loss.vectors[CHANGE, :size], len(sub.scale)
    for slot in range(start, stop):
        product, output = working.products[(slot - start) * size :], members[slot] // p
        add(direction[output * n : (output + 1) * n], 1.0, working.columns[slot])
        newton.times_hessian(loss, sub, direction, product)
        if loss.has_intercepts:
            newton.absorb(loss, sub, product, direction)
            newton.times_hessian(loss, sub, direction, product)
        direction[:] = 0.0
    dot_products(working.dots, working.products, n, (stop - start) * outputs, working.columns[:stop, :n], n)
    for other in range(stop):
        row = members[other] // p - start * outputs
        for slot in range(max(start, other), stop):
            working.hessian[slot, other] = working.dots[row + slot * outputs, other]


@allocation_free
def _hessian_of_softmax(working: WorkingSet, loss: RowLoss, sub: Subproblem, start: int, stop: int) -> None:
    """Do as `_hessian_by_products` does, at a cost that hardly grows with the number of classes."""
    n, p, members, columns = extent(loss, sub)[0], sub.blocks[-1], working.members, working.columns
    length = n + loss.has_intercepts * (len(sub.bounds) - 1) * len(sub.scale)
    for slot in range(start, stop):
        newton.softmax_root(loss, sub, columns[slot, :n], members[slot] // p, columns[slot, n:])
    dot_products(working.dots, columns[start, n:], columns.shape[1], stop - start, columns[:stop, n:], length)
    for slot in range(start, stop):
        first, weighted = members[slot] // p * p, working.products[:n]
        multiply(weighted, columns[slot], loss.vectors[FROZEN, first // p * n :])
        for other in range(slot + 1):
            within = dot(weighted, columns[other]) if first <= members[other] < first + p else 0.0
            working.hessian[slot, other] = within - working.dots[slot - start, other]


@allocation_free
def _extend_hessian(working: WorkingSet, loss: RowLoss, sub: Subproblem, first: int) -> None:
    """Fill in the Hessian for the slots from `first` on."""
    members, hessian, is_softmax = working.members, working.hessian, loss.hessian == SOFTMAX
    batch = len(working.dots) // (1 if is_softmax else len(sub.scale))
    for start in range(first, members[-1], batch):
        stop = min(start + batch, members[-1])
        if sub.bounds[0] == sub.bounds[-1]:
            for slot in range(start, stop):
                hessian[slot, :stop] = 0.0
        elif is_softmax:
            _hessian_of_softmax(working, loss, sub, start, stop)
        else:
            _hessian_by_products(working, loss, sub, start, stop)
        for slot in range(start, stop):
            for other in range(slot):
                hessian[other, slot] = hessian[slot, other]
            least = 1e-20 / sub.at.step[members[slot]]
            hessian[slot, slot] = max(hessian[slot, slot] + sub.pull[members[slot]], least)
            working.at.step[slot] = 1 / hessian[slot, slot]


@allocation_free
def _differentiate(working: WorkingSet, loss: RowLoss, sub: Subproblem) -> None:
    """Bring the gradient in the slots up to date."""
    n = extent(loss, sub)[0]
    for slot in range(working.members[-1]):
        k = working.members[slot]
        of_loss = dot(working.columns[slot, :n], loss.vectors[RESIDUAL, k // sub.blocks[-1] * n :])
        working.at.gradient[slot] = of_loss + sub.pull[k] * (sub.centre[k] + sub.at.v[k] - sub.anchor[k])


@allocation_free
def _step(working: WorkingSet, penalty: Penalty, loss: RowLoss, sub: Subproblem, lam: float) -> float:
    """Move the subproblem toward the point in the slots, and return the length of the step."""
    n, at, v, rise = extent(loss, sub)[0], working.at, sub.at.v, 0.0
    for slot in range(working.members[-1]):
        k = working.members[slot]
        if at.v[slot] != v[k]:
            start, level = k // sub.blocks[-1] * n, lam * at.weight[slot]
            add(loss.vectors[CHANGE, start : start + n], at.v[slot] - v[k], working.columns[slot])
            own = sliced(penalty, int(at.place[slot]))
            rise += value(own, at.v[slot], level) - value(own, v[k], level)
            rise += pull_rise(sub, k, v[k], at.v[slot])
    length = newton.line_search(loss, sub, rise)
    for slot in range(working.members[-1]):
        k = working.members[slot]
        v[k] = at.v[slot] = at.v[slot] if length == 1 else v[k] + length * (at.v[slot] - v[k])
    return length


@allocation_free
def _steps_per_hessian(working: WorkingSet, loss: RowLoss, sub: Subproblem) -> float:
    """Return the number of steps that cost as much as a new Hessian, which is when it is renewed.

    Both costs are per row, so that a weight of 2 leads to the same steps as a repeated row.
    """
    outputs, k = len(sub.scale), working.members[-1]
    renewal = k * outputs * (k / 3 + (200 if loss.hessian == DIFFERENCES else 10))
    if loss.hessian == SOFTMAX:
        renewal = k * (k / 3 + k / outputs + 2 * outputs + 10) + 10 * outputs**2
    return math.inf if loss.hessian == QUADRATIC else float(renewal / (5 * k + 320 * outputs))


@steps.improve.register(WorkingSet)
def _improve(
    working: WorkingSet,
    penalty: Penalty,
    loss: RowLoss,
    sub: Subproblem,
    path: Floats,
    error: float,
    done: int,
    most: int,
) -> int:
    lam, at, state, exact = path[-1], working.at, sub.state, loss.hessian == QUADRATIC
    first = _choose(working, penalty, loss, sub, path, done)
    if first == OUT_OF_SLOTS:
        return OUT_OF_SLOTS
    size, taken = working.members[-1], 0
    while True:
        if state.age > _steps_per_hessian(working, loss, sub):
            newton.linearise(loss, sub)
            forget(working.support)
            _differentiate(working, loss, sub)
            first = 0
        _extend_hessian(working, loss, sub, first)
        goal = sub.state.tol / 2 if exact else FORCING * min(error, 1)
        quadratic = working.hessian, at, working.support, size, lam, state.smooth, sub.unit
        limit = most if exact else min(most, 1000)
        passes = minimise_quadratic(penalty, *quadratic, goal, limit)[1]
        if passes == 0 and not exact:  # The model's measure of error is more lenient than the loss's.
            minimise_quadratic(penalty, *quadratic, -goal, min(limit, 2))
        length, taken = _step(working, penalty, loss, sub, lam), taken + 1
        if exact or length < 1 or taken == min(most, MOST_STEPS) or 2 * size > len(working.taken):
            break
        _differentiate(working, loss, sub)
        scale, gap = check_coordinates(penalty, at, size, lam, sub.unit)
        before, error = error, steps.relative_error(loss, sub, scale, gap, -1.0)
        if error <= sub.state.tol / 2 or error > before:
            break
        first = size
    steps.differentiate(loss, sub)
    if exact:
        return max(passes, int(size > first))
    return 0 if newton.is_stuck(sub) else taken


@steps.reset.register(WorkingSet)
def _reset(inner: WorkingSet, loss: RowLoss, sub: Subproblem) -> None:
    forget(inner.support)
    inner.members[-1], inner.taken[:] = 0, 0
