"""Coordinate descent on working sets, with exact steps on the support and proximal Newton around it.

One `driver` follows every path. It is compiled for a form of the loss, an inner solver, and separable or
block penalties. The loss and the penalty themselves are behind function pointers.

| The loss | Inner solver | When |
|---|---|---|
| `gram`: least squares from moments | `gram.FullSet` | a separable penalty; few features, or many rows |
| `newton`: any loss on rows | `working_set` | a separable penalty |
| either | `descent` | a block penalty, a large sparse X, or a support too large to factor |
"""

import numpy as np

from kinlasso.plugin import (
    Floats,
    Ints,
    Loss,
    Path,
    Penalty,
    Problem,
    Smooth,
    Solver,
    Tasks,
    linear_predictors,
    losses,
    traits,
    varies,
)
from kinlasso_plugins.solvers.blocks import uneven_weights
from kinlasso_plugins.solvers.cd.design import Design, RowDesign, design_of, suits_gram
from kinlasso_plugins.solvers.cd.driver import ROUGH, Subproblems, follow_path
from kinlasso_plugins.solvers.cd.erased_penalty import erase_penalty
from kinlasso_plugins.solvers.cd.flat import is_least_at_centre, isolated, least_penalised
from kinlasso_plugins.solvers.cd.subproblem import STATE
from kinlasso_plugins.solvers.cd.workspace import methods
from kinlasso_plugins.solvers.linalg.moments import moments_of
from kinlasso_plugins.solvers.optimality.normaliser import normalisers

TALL = 10
"""At a rough tolerance, folds with this much information for each feature get a quadratic model."""

EVEN = 0.4
"""For equal variances, no feature's curvature may be below both this share of the median and 1 a row."""


class CoordinateDescent(Solver):
    """Coordinate descent with working sets and exact steps on the support: any penalty, any loss."""

    priority = 100
    slices_parameters = True

    def refusal(self, problem: Problem) -> str | None:
        return uneven_weights(problem, stretches=True)

    def solve(
        self, problem: Problem, lambdas: Floats, start: Floats | None, tol: float, max_iter: int
    ) -> Path:
        observed = problem.loss, problem.tasks, problem.shared, bool(problem.fit_intercept)
        design = problem.data.cached(design_of, *observed)
        rough = problem.data.for_tuning and tol > ROUGH and isinstance(design, RowDesign)
        # Constraints would keep every fit away from the likelihood's maximum.
        is_constrained = problem.nonnegative or varies(problem.penalty)
        if rough and not is_constrained and np.isfinite(problem.weights).all():
            design = problem.data.cached(_quadratic_model, design, problem.penalty, *observed) or design
        return solve_on(design, problem, lambdas, start, tol, max_iter)


def _quadratic_model(
    data: Tasks, design: RowDesign, penalty: Penalty, loss: Loss, tasks: Ints, shared: bool, intercept: bool
) -> Design | None:
    """Expand a fold's likelihood around its maximum, if there are so many rows that this ranks fits well.

    Every fit worth choosing is then close to that point, and all candidates share the moments.
    """
    kind, sample, least = traits(loss), design.sample, TALL * data.n_features
    share = sample.share[:: sample.strata]
    if kind.outcome == "real" or not (kind.separable and kind.convex and traits(penalty).convex):
        return None
    if 1 / share.max() < least or not suits_gram(data.X, len(sample.rows), len(share)):
        return None
    problem = Problem.plain(data, loss, penalty, tasks, shared=shared, fit_intercept=intercept)
    ridged = problem.changed(pull=design.curvature[:, 0] * share[:, None])  # One row's worth keeps it finite.
    top = solve_on(design, ridged, np.zeros(1), None, 1e-2, 20)
    own = Smooth.of(problem).data
    eta = linear_predictors(own, top, tasks)[0]
    _, first, second = losses(loss, own, eta)
    if top.gap[0] > 1e-2 or np.add.reduceat(second[0], sample.bounds[: -1 : sample.strata]).min() < least:
        return None
    weight = np.maximum(second[0], 1e-9 * own.weight)
    working = sample._replace(y=(eta - first / weight).T.copy(), weight=weight)
    model, variance = Design(moments_of(data.X, working, gram=True)), design.moments.diagonal[:, :-1]
    # A rare feature that all but decides its rows has no curvature there, and would seem worthless.
    ratios = [
        own[spread > 0] / spread[spread > 0]
        for own, spread in zip(model.curvature[:, 0], variance, strict=True)
    ]
    return model if all(len(own) and own.min() > min(EVEN * np.median(own), 1) for own in ratios) else None


def solve_on(
    design: Design, problem: Problem, lambdas: Floats, start: Floats | None, tol: float, max_iter: int
) -> Path:
    """Solve a problem whose observations the design stands for. No row of `problem.data` is read."""
    kind, shape, steps = traits(problem.penalty), problem.centre.shape, len(lambdas)
    count, weight = 1 if kind.couples_tasks else shape[0], np.asarray(problem.loss_weight, np.float64)
    # Copies, since a kernel is compiled anew for every layout of an array.
    arrays = np.empty((6, *shape))
    arrays[0], arrays[1], arrays[2] = problem.weights[:, None], problem.centre, problem.pull[:, None]
    arrays[3], arrays[4] = problem.anchor, weight[:, None, None] * design.curvature
    arrays[5] = problem.centre if start is None else start
    alone = None if design.curvature.min() > 0 else isolated(problem, design.curvature[:, 0])
    if alone is not None:
        np.copyto(arrays[0], np.inf, where=alone[:, None])
    weights, centre, pull, anchor, curvature, first = arrays.reshape(6, count, -1)
    null, unit = normalisers(problem, count, design.null, design.gradient, design.curvature)
    scale = weight.repeat(shape[1]).reshape(count, -1)
    every = Subproblems(
        scale, weights, centre, pull, anchor, curvature, first, null, unit,
        design.bounds, np.array(problem.blocks, np.intp), bool(problem.nonnegative), kind.convex,
    )  # fmt: skip
    coef, errors = np.empty((steps, *every.start.shape)), np.empty((steps, count))
    intercept, work = np.empty((steps, len(problem.tasks), shape[1])), np.empty((7, coef.shape[2]))
    settings = np.array(lambdas, np.float64), float(tol), int(max_iter), work, np.zeros(1, STATE)
    penalty, _memory = erase_penalty(problem, count)
    for loss, inner in methods(problem, design, every):
        if not steps or follow_path(penalty, loss, inner, every, *settings, coef, intercept, errors):
            break
    coef = coef.reshape(steps, *shape)
    if alone is not None and alone.any() and not is_least_at_centre(problem):
        for w, b, lam in zip(coef, intercept, lambdas, strict=True):
            least = least_penalised(problem, alone, w, lam)
            b -= ((least - w) * design.moments.means[:, None, :-1]).sum(axis=2)  # No prediction changes.
            w[:] = least
    if not problem.fit_intercept or traits(problem.loss).has_baseline:
        intercept[:] = 0
    elif shape[1] > 1:  # A shift of all classes changes nothing.
        intercept -= intercept.mean(axis=2, keepdims=True)
    elif isinstance(design, RowDesign):
        intercept += design.shift
    return Path(coef, intercept, errors.max(axis=1))
