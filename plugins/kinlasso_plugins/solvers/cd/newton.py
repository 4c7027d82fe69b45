"""Any loss on rows, by proximal Newton: its quadratic model, and the search along the model's step.

The model's Hessian H in the linear predictor is frozen by `linearise`, and serves for as many steps as the
inner solver likes. The intercepts are minimised out of the model, so inner solvers never see them. Least
squares is the case in which the first model is exact. Vectors are outputs × observations, flat.
"""

import math
from typing import Any, NamedTuple

from kinlasso.plugin import Floats
from kinlasso_plugins.solvers.cd import cholesky
from kinlasso_plugins.solvers.cd import subproblem as steps
from kinlasso_plugins.solvers.cd.erased import CONJUGATE, DERIVATIVES, VALUE, Erased, call
from kinlasso_plugins.solvers.cd.subproblem import Subproblem, start_from_pull
from kinlasso_plugins.solvers.linalg.rows import Rows, Sample, add_rows, row_dot
from kinlasso_plugins.solvers.linalg.vectors import (
    add,
    allocation_free,
    assign,
    copy,
    dot,
    multiply,
    shift,
    total,
    vectorised,
)

QUADRATIC, DIAGONAL, SOFTMAX, DIFFERENCES = range(4)
"""H is constant; or is taken as diagonal; or couples each row's classes; or couples rows, as risk sets do."""
ETA, FIRST, SECOND, RESIDUAL, CHANGE, METRIC, FROZEN, FROZEN_FIRST, TRIAL, PROBE, SPARE, VECTORS = range(12)
"""The rows of `RowLoss.vectors`. The residual is the first derivative once the intercepts have moved."""

LEAST_DAMPING, MOST_DAMPING = 1e-3, 1e9
"""The model's curvature is at least damping·|derivative|/eta_scale, which bounds each row's step."""
HALVINGS = 5
CLASS_STIFFNESS = 1.5
"""A row's Hessian over classes is 1 to 2 times its diagonal, so on that alone a step may only oscillate."""


class RowLoss(NamedTuple):
    """A loss on the rows of X. The sample's shares include the loss weights."""

    X: Rows
    sample: Sample
    function: Erased
    hessian: int
    has_intercepts: bool
    """This says whether the model has intercepts. A diagonal one gains from them even under Cox's loss."""
    has_conjugate: bool
    saturated: float
    """A fit stops at this share of its null loss."""
    null_intercept: Floats
    eta_scale: Floats
    """For each subproblem, this is the size of a large change in the linear predictor."""
    vectors: Floats
    factors: Floats
    """Each stratum has a Cholesky factor of the Hessian in its intercepts, and a row of work space."""


@allocation_free
def extent(loss: RowLoss, sub: Subproblem) -> tuple[int, int]:
    """Return the subproblem's number of observations, and the length of its vectors."""
    n = sub.bounds[-1] - sub.bounds[0]
    return n, n * len(loss.sample.offset)


@allocation_free
def _span(sub: Subproblem, output: int, first: int, last: int) -> slice:
    """Return the part of a vector for one output and a range of the subproblem's strata."""
    start = output * (sub.bounds[-1] - sub.bounds[0]) - sub.bounds[0]
    return slice(sub.bounds[first] + start, sub.bounds[last] + start)


@allocation_free
def _evaluate(loss: RowLoss, sub: Subproblem, what: int, eta: Floats, first: Floats, second: Floats) -> Any:
    size, sample, strata = extent(loss, sub)[1], loss.sample, len(sub.bounds) - 1
    observed = sub.bounds, sample.share[sub.number * strata :], sample.y, sample.weight
    arguments = what, *observed, eta[:size], first[:size], second[:size]
    return call(loss.function.address, loss.function.fields.ctypes.data, arguments)


@vectorised
def _times_softmax(q: Floats, r: Floats, direction: Floats, common: Floats, out: Floats) -> None:
    """Multiply by each row's diag(q) − rrᵀ. `common` is work space, with a number for each row."""
    n, common[:] = len(common), 0.0
    for start in range(0, len(direction), max(n, 1)):
        own, part = r[start:], direction[start:]
        for i in range(n):
            common[i] += own[i] * part[i]
    for start in range(0, len(direction), max(n, 1)):
        own, part, diagonal, target = r[start:], direction[start:], q[start:], out[start:]
        for i in range(n):
            target[i] = diagonal[i] * part[i] - own[i] * common[i]


@allocation_free
def softmax_root(loss: RowLoss, sub: Subproblem, x: Floats, output: int, out: Floats) -> None:
    """Write the vector z of a column x in one class, such that their Hessian is δ·xᵀdiag(q)x′ − z·z′.

    Here δ is 1 for two columns in the same class. z has a number for each row, and then one for each
    intercept, which minimises it out of the model.
    """
    n, outputs, r = len(x), len(loss.sample.offset), loss.vectors[METRIC]
    multiply(out[:n], x, r[output * n :])
    for s in range(len(sub.bounds) - 1 if loss.has_intercepts else 0):
        rows, mixed = _span(sub, 0, s, s + 1), out[n + s * outputs :]
        for k in range(outputs):
            mixed[k] = -dot(out[rows], r[_span(sub, k, s, s + 1)])
        mixed[output] += dot(x[rows], loss.vectors[FROZEN, _span(sub, output, s, s + 1)])
        cholesky.forward(loss.factors[s], outputs, mixed)


@allocation_free
def times_hessian(loss: RowLoss, sub: Subproblem, direction: Floats, out: Floats) -> None:
    """Write H·direction into `out`."""
    (n, size), vectors = extent(loss, sub), loss.vectors
    metric, frozen, probe = vectors[METRIC], vectors[FROZEN], vectors[PROBE]
    if loss.hessian == SOFTMAX:
        _times_softmax(frozen, metric, direction[:size], vectors[SPARE, :n], out)
        return
    multiply(out[:size], metric, direction)
    length = math.sqrt(dot(direction[:size], direction)) if loss.hessian == DIFFERENCES else 0.0
    if length > 0:
        h = 1e-6 * loss.eta_scale[sub.number] / length
        assign(vectors[TRIAL, :size], frozen, h, direction)
        _evaluate(loss, sub, DERIVATIVES, vectors[TRIAL], probe, vectors[SPARE])
        add(probe[:size], -1.0, vectors[FROZEN_FIRST])
        add(out[:size], 1 / h, probe)


@allocation_free
def absorb(loss: RowLoss, sub: Subproblem, derivative: Floats, direction: Floats) -> None:
    """Add to `direction` the Newton step in the intercepts that answers a derivative."""
    outputs = len(loss.sample.offset)
    for s in range(len(sub.bounds) - 1 if loss.has_intercepts else 0):
        sums = loss.factors[s, outputs]
        for k in range(outputs):
            sums[k] = total(derivative[_span(sub, k, s, s + 1)])
        cholesky.solve(loss.factors[s], outputs, sums)
        for k in range(outputs):
            shift(direction[_span(sub, k, s, s + 1)], -sums[k])


@allocation_free
def _update_residual(loss: RowLoss, sub: Subproblem) -> None:
    """Update the residual and the intercepts' slope, and clear the change for the next step."""
    size = extent(loss, sub)[1]
    first, residual, change = loss.vectors[FIRST], loss.vectors[RESIDUAL, :size], loss.vectors[CHANGE, :size]
    sub.state.slope, change[:] = 0.0, 0.0
    absorb(loss, sub, first, change)
    times_hessian(loss, sub, change, residual)
    add(residual, 1.0, first)
    change[:] = 0.0
    for s in range(len(sub.bounds) - 1 if loss.has_intercepts else 0):
        for k in range(len(loss.sample.offset)):
            sub.state.slope += abs(total(first[_span(sub, k, s, s + 1)]))


@allocation_free
def linearise(loss: RowLoss, sub: Subproblem) -> None:
    """Freeze H at the present point."""
    (n, size), sample, vectors, strata = extent(loss, sub), loss.sample, loss.vectors, len(sub.bounds) - 1
    outputs, first, second, metric = len(sample.offset), vectors[FIRST], vectors[SECOND], vectors[METRIC]
    damping = 0.0 if loss.hessian == QUADRATIC else sub.state.damping / loss.eta_scale[sub.number]
    for s in range(strata):
        for k in range(outputs):
            for row in range(sub.bounds[s], sub.bounds[s + 1]):
                i = k * n + row - sub.bounds[0]
                weight = sample.share[sub.number * strata + s] * sample.weight[row]
                floor, vectors[FROZEN_FIRST, i] = damping * abs(first[i]), first[i]
                if loss.hessian <= DIAGONAL:
                    stiffness = CLASS_STIFFNESS if outputs > 1 else 1
                    metric[i] = max(second[i] * stiffness, floor) + 1e-30 * weight
                elif loss.hessian == SOFTMAX:
                    q = first[i] + weight * sample.y[row, k]
                    vectors[FROZEN, i] = max(q, floor) + 1e-30 * weight
                else:  # This is added to H, and covers the error of its differences.
                    metric[i] = max(floor - second[i], 0.0) + 1e-5 * second[i] + 1e-9 * weight
                    vectors[FROZEN, i] = vectors[ETA, i]
    for row in range(n if loss.hessian == SOFTMAX else 0):  # H = diag(q) − rrᵀ, with r = q/√Σq as the metric.
        mass = 0.0
        for k in range(outputs):
            mass += vectors[FROZEN, k * n + row]
        for k in range(outputs):
            metric[k * n + row] = vectors[FROZEN, k * n + row] / math.sqrt(mass)
    ones, product = vectors[CHANGE, :size], vectors[RESIDUAL]
    for k in range(outputs if loss.has_intercepts else 0):
        ones[:] = 0.0
        ones[k * n : (k + 1) * n] = 1.0
        times_hessian(loss, sub, ones, product)
        for s in range(strata):
            sums = loss.factors[s, outputs]
            for other in range(k + 1):
                sums[other] = total(product[_span(sub, other, s, s + 1)])
            cholesky.append(loss.factors[s], k, sums, sums[k] + 1e-200)
    sub.state.age = 0.0
    _update_residual(loss, sub)


@allocation_free
def line_search(loss: RowLoss, sub: Subproblem, rise: float) -> float:
    """Take the step in CHANGE, halved until the objective falls, and return its length.

    `rise` is the whole step's change in the pull and the penalty. If those are convex, a part of the step
    costs no more than that part of it. Otherwise a step is taken whole or not at all.
    A short step raises the damping, and asks for a new H.
    """
    size, vectors, state, length = extent(loss, sub)[1], loss.vectors, sub.state, 1.0
    eta, trial = vectors[ETA, :size], vectors[TRIAL, :size]
    change, product = vectors[CHANGE], vectors[RESIDUAL]
    if loss.has_intercepts:
        times_hessian(loss, sub, change, product)
        add(product[:size], 1.0, vectors[FIRST])
        absorb(loss, sub, product, change)
    ceiling = state.loss + 1e-13 * (sub.null + state.loss)
    while True:
        assign(trial, eta, length, change if length > 0 else eta)
        state.loss = _evaluate(loss, sub, VALUE, trial, vectors[FIRST], vectors[SECOND])
        if length == 0 or loss.hessian == QUADRATIC or state.loss + length * rise <= ceiling:
            break
        length = length / 2 if length > 0.5**HALVINGS and sub.convex else 0.0
    copy(eta, trial)
    factor = 0.25 if length == 1 else 2 / length if length > 0 else 100.0
    state.damping = max(state.damping * factor, LEAST_DAMPING)
    state.age = state.age + 1 if length == 1 else math.inf
    _update_residual(loss, sub)
    return length


@allocation_free
def is_stuck(sub: Subproblem) -> bool:
    """Tell whether no step succeeds however much it is damped, and if so let the next λ start afresh."""
    stuck = sub.state.damping > MOST_DAMPING
    sub.state.damping = 1.0 if stuck else sub.state.damping
    return bool(stuck)


@steps.begin.register(RowLoss)
def _begin(loss: RowLoss, sub: Subproblem, coef: Floats, precise: bool) -> None:
    sample, p, strata, eta = loss.sample, sub.blocks[-1], len(sub.bounds) - 1, loss.vectors[ETA]
    outputs, nonzero = len(sample.offset), dot(coef, coef) > 0
    for s in range(strata):
        own = slice(sub.bounds[s], sub.bounds[s + 1])
        for k in range(outputs):
            part, w = eta[_span(sub, k, s, s + 1)], coef[(s // sample.strata * outputs + k) * p :]
            for i in range(len(part)):
                part[i] = row_dot(loss.X, sample.rows[own.start + i], w) if nonzero else 0.0
            mean = dot(part, sample.weight[own]) / total(sample.weight[own]) if sample.centred else 0.0
            shift(part, loss.null_intercept[sub.number * strata + s, k] - mean)
            add(part, 1.0, sample.offset[k, own])
    sub.state.damping = 0.01
    sub.state.loss = _evaluate(loss, sub, VALUE, eta, loss.vectors[FIRST], loss.vectors[SECOND])
    for _ in range(60):
        linearise(loss, sub)
        if sub.state.slope * loss.eta_scale[sub.number] <= (1e-14 if precise else 0.03) * sub.null:
            return
        line_search(loss, sub, 0.0)
    linearise(loss, sub)


@steps.differentiate.register(RowLoss)
def _differentiate(loss: RowLoss, sub: Subproblem) -> None:
    """Make one pass over X for each output."""
    sample, p, outputs = loss.sample, sub.blocks[-1], len(loss.sample.offset)
    sub.state.smooth = sub.state.loss + start_from_pull(sub)
    for fit in range(len(sub.scale)):
        first, last = fit // outputs * sample.strata, (fit // outputs + 1) * sample.strata
        residual = loss.vectors[RESIDUAL, _span(sub, fit % outputs, first, last)]
        rows = sample.rows[sub.bounds[first] : sub.bounds[last]]
        add_rows(sub.at.gradient[fit * p : (fit + 1) * p], loss.X, rows, residual)


@steps.relative_error.register(RowLoss)
def _relative_error(loss: RowLoss, sub: Subproblem, scale: float, gap: float, matters_below: float) -> float:
    """An intercept counts like an unpenalised coefficient."""
    state, vectors, slack = sub.state, loss.vectors, 1 - scale
    if state.loss < loss.saturated * sub.null:
        return 0.0
    known = (gap + slack * slack * (state.smooth - state.loss)) / sub.unit
    known += loss.eta_scale[sub.number] * state.slope / sub.null
    bound = slack * state.loss / sub.unit  # The loss's share is convex in the scale, and 0 at 1.
    if loss.hessian == QUADRATIC or (loss.has_conjugate and known > matters_below):
        return float(known + slack * bound)
    if not loss.has_conjugate and known < 1e-4 * bound:  # At so small a λ, rounding would keep the bound up.
        return float(known + min(100 * slack, 1) * bound)
    if not loss.has_conjugate or known + bound <= matters_below < math.inf:
        return float(known + bound)
    sample, strata, z = loss.sample, len(sub.bounds) - 1, vectors[PROBE]
    for s in range(strata):
        for k in range(len(sample.offset)):
            span = _span(sub, k, s, s + 1)
            for i in range(span.start, span.stop):
                z[i] = scale * vectors[FIRST, i] / sample.share[sub.number * strata + s]
    share = state.loss + _evaluate(loss, sub, CONJUGATE, z, z, z)
    share -= scale * dot(vectors[FIRST, : extent(loss, sub)[1]], vectors[ETA])
    return float(known + (max(share, 0.0) / sub.unit if share < bound * sub.unit else bound))


@steps.accept.register(RowLoss)
def _accept(loss: RowLoss, sub: Subproblem, derivative: Floats, rise: float) -> float:
    for i in range(extent(loss, sub)[1]):
        loss.vectors[CHANGE, i] = derivative[i] / loss.vectors[METRIC, i]
    length = line_search(loss, sub, rise)
    if loss.hessian != QUADRATIC:
        linearise(loss, sub)
    return length


@steps.record.register(RowLoss)
def _record(loss: RowLoss, sub: Subproblem, coef: Floats, intercept: Floats) -> None:
    sample, p, strata, outputs = loss.sample, sub.blocks[-1], len(sub.bounds) - 1, intercept.shape[1]
    for s in range(strata):
        for k in range(outputs):
            row, found = sub.bounds[s], 0.0
            if row < sub.bounds[s + 1]:
                found = loss.vectors[ETA, _span(sub, k, s, s).start] - sample.offset[k, row]
                found -= row_dot(loss.X, sample.rows[row], coef[(s // sample.strata * outputs + k) * p :])
            intercept[sub.number * strata + s, k] = found
