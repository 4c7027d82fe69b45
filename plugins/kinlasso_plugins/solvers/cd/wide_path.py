"""Paths of a separable penalty where a Gram matrix of all features would be too large.

Only a working set of features has one. Each round solves on that set, takes the gradient of all features
in one pass over X, and admits those that are furthest from optimal.
"""

import math
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Ints, Penalty, kernel
from kinlasso_plugins.solvers.cd.active_set import Support, minimise_quadratic
from kinlasso_plugins.solvers.linalg.rows import Dense, Sample
from kinlasso_plugins.solvers.linalg.vectors import add, allocation_free, dot, vectorised
from kinlasso_plugins.solvers.optimality.coordinates import Coordinates, error, violation
from kinlasso_plugins.solvers.optimality.regulariser import Regulariser, load


class WeightedRows(NamedTuple):
    """One fit's observations."""

    X: Floats
    rows: Ints
    bounds: Ints
    """The strata's bounds are counted from `bounds[0]`. One entry alone means no intercepts."""
    root: Floats
    """These are the square roots of the weights."""


class WorkingSet(NamedTuple):
    """Features in numbered slots, the first `features[-1]` of which are in use."""

    features: Ints
    taken: Floats
    """A feature has 1 here if it has a slot."""
    columns: Floats
    """The columns are slots × observations, centred and weighted."""
    hessian: Floats


@allocation_free
def _standardise(data: WeightedRows, column: Floats) -> None:
    """Centre a column in each stratum, and weight it."""
    for stratum in range(len(data.bounds) - 1):
        span = slice(data.bounds[stratum] - data.bounds[0], data.bounds[stratum + 1] - data.bounds[0])
        part, root = column[span], data.root[span]
        total = mass = 0.0
        for i in range(len(part)):
            total += root[i] ** 2 * (part[i] - part[0])
            mass += root[i] ** 2
        mean = part[0] + total / mass if mass > 0 else 0.0
        for i in range(len(part)):
            part[i] -= mean
    for i in range(len(data.root)):
        column[i] *= data.root[i]


@vectorised
def _correlate(data: WeightedRows, residual: Floats, gradient: Floats) -> None:
    """Subtract Xᵀ(root·residual) from the gradient, four rows at a time to spare loads and stores."""
    X, rows, root, n = data.X, data.rows, data.root, len(data.rows)
    for i in range(0, n - 3, 4):
        x0, x1, x2, x3 = X[rows[i]], X[rows[i + 1]], X[rows[i + 2]], X[rows[i + 3]]
        r0, r1 = root[i] * residual[i], root[i + 1] * residual[i + 1]
        r2, r3 = root[i + 2] * residual[i + 2], root[i + 3] * residual[i + 3]
        for j in range(len(gradient)):
            gradient[j] -= r0 * x0[j] + r1 * x1[j] + r2 * x2[j] + r3 * x3[j]
    for i in range(n - n % 4, n):
        for j in range(len(gradient)):
            gradient[j] -= root[i] * residual[i] * X[rows[i], j]


@allocation_free
def _copy(source: Coordinates, j: int, target: Coordinates, k: int) -> None:
    target.v[k], target.gradient[k], target.weight[k] = source.v[j], source.gradient[j], source.weight[j]
    target.floor[k], target.step[k] = source.floor[j], source.step[j]


@allocation_free
def _admit(
    data: WeightedRows, every: Coordinates, j: int, pull: float, working: WorkingSet, at: Coordinates
) -> None:
    """Give feature j the next slot, yet without its products with the others."""
    slot, n = working.features[-1], len(data.rows)
    column = working.columns[slot, :n]
    for i in range(n):
        column[i] = data.X[data.rows[i], j]
    _standardise(data, column)
    working.hessian[slot, slot] = dot(column, column) + pull
    _copy(every, j, at, slot)
    at.step[slot] = 1 / working.hessian[slot, slot] if at.step[slot] > 0 else 0.0
    working.features[slot], working.taken[j] = j, 1.0
    working.features[-1] += 1


@vectorised
def _extend_hessian(working: WorkingSet, first: int, n: int) -> None:
    """Fill in the Hessian for the slots from `first` on: four at a time, so that each load serves four."""
    columns, hessian, last = working.columns, working.hessian, working.features[-1] - 1
    for slot in range(first, last + 1, 4):
        four = slot, min(slot + 1, last), min(slot + 2, last), min(slot + 3, last)
        x0, x1, x2, x3 = columns[four[0]], columns[four[1]], columns[four[2]], columns[four[3]]
        for other in range(four[3]):
            column, s0, s1, s2, s3 = columns[other, :n], 0.0, 0.0, 0.0, 0.0
            for i in range(len(column)):
                x = column[i]
                s0, s1, s2, s3 = s0 + x * x0[i], s1 + x * x1[i], s2 + x * x2[i], s3 + x * x3[i]
            for k in range(4):
                if other < four[k]:
                    hessian[four[k], other] = hessian[other, four[k]] = (s0, s1, s2, s3)[k]


@allocation_free
def _evict(working: WorkingSet, at: Coordinates, support: Support, slot: int) -> None:
    """Free the slot of a zero coefficient, by moving the last slot into it."""
    last, hessian = working.features[-1] - 1, working.hessian
    working.taken[working.features[slot]] = 0.0
    working.features[slot], working.features[-1] = working.features[last], last
    _copy(at, last, at, slot)
    for i in range(working.columns.shape[1]):
        working.columns[slot, i] = working.columns[last, i]
    for other in range(last):
        hessian[slot, other] = hessian[other, slot] = hessian[last, last if other == slot else other]
    support.factored[slot], support.factored[last] = support.factored[last], -1.0
    for i in range(support.members[-1]):
        if support.members[i] == last:
            support.members[i] = slot


@allocation_free
def _top_violators(
    penalty: Penalty, every: Coordinates, taken: Floats, lam: float, scores: Floats, best: Ints
) -> int:
    """List in `best` the features without a slot that would gain most at `lam`. Returns their number."""
    count = 0
    for j in range(len(taken)):
        if taken[j] == 0 and every.step[j] > 0:
            score = violation(penalty, every, j, lam, every.step[j]) ** 2 * every.step[j]
            if score > (scores[count - 1] if count == len(best) else 0.0):
                count = min(count + 1, len(best))
                place = count - 1
                while place > 0 and scores[place - 1] < score:
                    scores[place], best[place] = scores[place - 1], best[place - 1]
                    place -= 1
                scores[place], best[place] = score, j
    return count


@allocation_free
def _refresh(
    data: WeightedRows,
    target: Floats,
    reg: Regulariser,
    fit: int,
    working: WorkingSet,
    at: Coordinates,
    every: Coordinates,
    residual: Floats,
) -> float:
    """Bring the gradient of every feature up to date. Returns the smooth part's value."""
    for i in range(len(residual)):
        residual[i] = target[i]
    for slot in range(working.features[-1]):
        every.v[working.features[slot]] = at.v[slot]
        if at.v[slot] != 0:
            add(residual, -at.v[slot], working.columns[slot])
    for j in range(len(every.v)):
        every.gradient[j] = reg.centre[fit, j] + every.v[j] - reg.anchor[fit, j]
    smooth = dot(residual, residual)
    for j in range(len(every.v)):
        smooth += reg.pull[fit, j] * every.gradient[j] ** 2
        every.gradient[j] *= reg.pull[fit, j]
    for slot in range(working.features[-1]):
        # From the centred column, which a huge mean cannot blur.
        at.gradient[slot] = every.gradient[working.features[slot]] - dot(residual, working.columns[slot])
    _correlate(data, residual, every.gradient)
    for slot in range(working.features[-1]):
        every.gradient[working.features[slot]] = at.gradient[slot]
    return 0.5 * smooth


@kernel
def wide_path(
    penalty: Penalty,
    X: Dense,
    sample: Sample,
    curvature: Floats,
    slots: int,
    scale: Floats,
    reg: Regulariser,
    lambdas: Floats,
    start: Floats,
    unit: Floats,
    tol: Floats,
    max_iter: int,
    coef: Floats,
    errors: Floats,
) -> bool:
    """Solve as `gram_path` does, given roughly the Hessian's diagonal. Return False if slots run out."""
    (fits, p), outputs, longest = start.shape, len(sample.weight), 0
    for first in range(0, len(sample.bounds) - 1, sample.strata):
        longest = max(longest, sample.bounds[first + sample.strata] - sample.bounds[first])
    by_feature, by_slot, by_row = np.empty((6, p)), np.empty((13, slots)), np.empty((3, longest))
    indices, scores = np.empty((3, slots + 1), np.intp), by_slot[12]
    every = Coordinates(by_feature[0], by_feature[1], by_feature[2], by_feature[3], by_feature[4])
    at = Coordinates(by_slot[0], by_slot[1], by_slot[2], by_slot[3], by_slot[4])
    support = Support(np.empty((slots, slots)), indices[0], by_slot[5], by_slot[6], by_slot[7], by_slot[8:12])
    working = WorkingSet(indices[1], by_feature[5], np.empty((slots, longest)), np.empty((slots, slots)))
    for fit in range(fits):
        model, output = divmod(fit, outputs)
        bounds = sample.bounds[model * sample.strata : (model + 1) * sample.strata + 1]
        rows, centre = sample.rows[bounds[0] : bounds[-1]], reg.centre[fit]
        root, target, residual = by_row[0, : len(rows)], by_row[1, : len(rows)], by_row[2, : len(rows)]
        data = WeightedRows(X.values, rows, bounds if sample.centred else bounds[:1], root)
        shifted = dot(centre, centre) > 0
        for i in range(len(rows)):
            root[i] = math.sqrt(scale[fit] * sample.weight[output, bounds[0] + i])
            target[i] = sample.response[output, bounds[0] + i]
            if shifted:
                target[i] -= dot(centre, X.values[rows[i]])
        _standardise(data, target)
        load(reg, fit, curvature[fit], start[fit], every)
        support.members[-1] = working.features[-1] = 0
        for slot in range(slots):
            support.factored[slot] = -1.0
        for j in range(p):
            working.taken[j] = 0.0
            if every.v[j] != 0:
                if working.features[-1] == slots:
                    return False
                _admit(data, every, j, reg.pull[fit, j], working, at)
        _extend_hessian(working, 0, len(rows))
        smooth = _refresh(data, target, reg, fit, working, at, every, residual)

        for i in range(len(lambdas)):
            lam, passes = lambdas[i], 0
            # The strong rule: gradients seldom change faster than λ, so look as far ahead as it just fell.
            ahead = max(2 * lam - lambdas[max(i - 1, 0)], 0.7 * lam)
            while True:
                errors[i, fit] = error(penalty, every, p, lam, smooth, unit[fit])
                if errors[i, fit] <= tol[fit] or passes >= max_iter:
                    break
                batch = 12 + support.members[-1] // 4
                crowded = working.features[-1] + batch > slots
                for slot in range(working.features[-1] - 1, -1, -1):
                    idle = at.v[slot] == 0 and support.factored[slot] < 0 and (crowded or passes == 0)
                    if idle and (crowded or violation(penalty, at, slot, 0.9 * ahead, at.step[slot]) == 0):
                        _evict(working, at, support, slot)
                best = indices[2, : min(batch, slots)]
                # Among collinear features, those that only look ahead could crowd out the violators for ever.
                count = _top_violators(penalty, every, working.taken, lam if passes else ahead, scores, best)
                room = slots - working.features[-1]
                if count > 0 and room == 0:
                    return False
                for rank in range(min(count, room)):
                    _admit(data, every, best[rank], reg.pull[fit, best[rank]], working, at)
                _extend_hessian(working, slots - room, len(rows))
                size, left = working.features[-1], max_iter - passes
                _, _, used = minimise_quadratic(
                    penalty, working.hessian, at, support, size, lam, smooth, unit[fit], tol[fit] / 2, left
                )
                if used == 0 and count == 0:
                    break
                smooth = _refresh(data, target, reg, fit, working, at, every, residual)
                passes += max(used, 1)
            for j in range(p):
                coef[i, fit, j] = centre[j] + every.v[j]
    return True
