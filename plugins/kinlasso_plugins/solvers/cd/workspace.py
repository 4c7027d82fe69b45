"""The choice of a loss's form and of an inner solver for a problem, and the memory that they work in."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from kinlasso.plugin import Problem, stratum_conjugate, traits
from kinlasso_plugins.solvers.cd import design as designs
from kinlasso_plugins.solvers.cd import newton
from kinlasso_plugins.solvers.cd.active_set import Support
from kinlasso_plugins.solvers.cd.anderson import MEMORY, History
from kinlasso_plugins.solvers.cd.descent import Descent
from kinlasso_plugins.solvers.cd.design import Design, RowDesign
from kinlasso_plugins.solvers.cd.driver import Subproblems
from kinlasso_plugins.solvers.cd.gram import FullSet, GramLoss
from kinlasso_plugins.solvers.cd.working_set import WorkingSet
from kinlasso_plugins.solvers.optimality.coordinates import Coordinates

MOST_DENSIFIED = 2**21
"""With more numbers in the columns of a sparse X once dense, descent is cheaper."""
BATCH = 64
"""About this many rows of a Hessian come from one matrix product."""
SATURATED = 0.01
"""Under a bounded penalty, separable classes have no minimum. A fit stops at this share of its null loss."""


def methods(problem: Problem, design: Design, every: Subproblems) -> Iterator[tuple[Any, Any]]:
    """Yield the pairs of a loss and an inner solver that can solve a problem, the fastest first."""
    kind, outputs, (count, size) = traits(problem.penalty), problem.centre.shape[1], every.start.shape
    separable = kind.separable and count == len(problem.weights)
    if not isinstance(design, RowDesign):
        gram = GramLoss(*design.moments)
        yield (
            gram,
            FullSet(np.empty((size, size)), _support(size)) if separable else _descent(design, every, 1),
        )
        return
    strata = (len(design.bounds) - 1) // count
    longest = int(np.diff(design.bounds[::strata]).max())
    # A Lasso's support is no larger than the number of rows. Other penalties may run out of slots.
    slots = min(size, 2 * outputs * longest + 40, designs.MOST_SLOTS)
    densifies = sparse.issparse(design.X) and slots * longest > MOST_DENSIFIED
    if separable and not densifies:
        loss = _row_loss(problem, design, every, longest, full=True)
        width = 2 * longest + strata * outputs if loss.hessian == newton.SOFTMAX else longest
        yield loss, _working_set(size, slots, outputs, longest, width)
    loss = _row_loss(problem, design, every, longest, full=False)
    yield loss, _descent(design, every, outputs, loss)


def _support(slots: int) -> Support:
    factored, slope, curvature = np.empty((3, slots))
    members = np.empty(slots + 1, np.intp)
    return Support(np.empty((slots, slots)), members, factored, slope, curvature, np.empty((4, slots)))


def _working_set(size: int, slots: int, outputs: int, longest: int, width: int) -> WorkingSet:
    batch = outputs * min(max(BATCH // outputs, 4), slots)
    return WorkingSet(
        members=np.empty(slots + 1, np.intp),
        taken=np.empty(size, np.intp),
        at=Coordinates(*np.empty((6, slots))),
        support=_support(slots),
        hessian=np.empty((slots, slots)),
        columns=np.empty((slots, width)),
        products=np.empty(batch * longest),
        dots=np.empty((batch, slots)),
        best=np.empty(slots, np.intp),
        scores=np.empty(slots),
    )


def _row_loss(
    problem: Problem, design: RowDesign, every: Subproblems, longest: int, *, full: bool
) -> newton.RowLoss:
    """Return the loss with its full Hessian, or with only the diagonal."""
    kind, sample = traits(problem.loss), design.sample
    outputs, count = problem.centre.shape[1], len(every.null)
    hessian = newton.QUADRATIC if kind.least_squares else newton.DIAGONAL
    if full and kind.convex and not (kind.separable or kind.least_squares):
        hessian = newton.SOFTMAX if outputs > 1 else newton.DIFFERENCES
    real, discrete = kind.outcome == "real", kind.outcome not in ("real", "count")
    return newton.RowLoss(
        design.rows,
        sample._replace(share=sample.share * problem.loss_weight),
        design.function,
        hessian,
        has_intercepts=bool(problem.fit_intercept or (sample.centred and not full)),
        has_conjugate=kind.least_squares or (kind.convex and stratum_conjugate.defined_for(problem.loss)),
        saturated=SATURATED if discrete and not every.convex else 0.0,
        null_intercept=design.null_intercept,
        eta_scale=np.sqrt(every.null / every.scale.sum(axis=1)) if real else np.ones(count),
        vectors=np.empty((newton.VECTORS, outputs * longest)),
        factors=np.empty((len(sample.share) // count, outputs + 1, outputs)),
    )


def _descent(design: Design, every: Subproblems, outputs: int, loss: newton.RowLoss | None = None) -> Descent:
    size, fits, blocks = every.start.shape[1], every.scale.shape[1], len(every.blocks) - 1
    exact, strata = loss is None or loss.hessian == newton.QUADRATIC, 0
    metric, factors = np.empty(size), np.empty((len(design.bounds), 1, 1))
    if loss is not None:
        metric, factors = loss.vectors[newton.METRIC], loss.factors
        strata = loss.sample.strata * loss.has_intercepts
    known = design.eigenvalues if exact else {}
    eigenvalues = known.setdefault(every.blocks.tobytes(), np.full((every.scale.size, blocks), -1.0))
    state, small = np.empty(len(metric) + fits * strata), np.empty((2 * MEMORY + 1, MEMORY))
    rings = np.empty((MEMORY + 1, size + len(state))), np.empty((MEMORY, size))
    listed, entries = np.empty((2, size), np.intp)
    return Descent(
        design.columns(), exact, outputs, metric, factors, np.empty((size, strata)), eigenvalues,
        np.empty((fits, 4), np.intp), state, np.empty((4, size)), listed, entries,
        History(*rings, small[:MEMORY], small[MEMORY:-1], small[-1]),
    )  # fmt: skip
