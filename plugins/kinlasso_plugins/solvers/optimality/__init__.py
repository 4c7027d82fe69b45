"""The error that `tol` bounds, by which every built-in solver stops.

With f the smooth part (the loss and the pull), v = w − centre and z = −s·∇f(w), the duality gap is

    [L(η) + L*(s·∇L) − s·∇L·η] + (1 − s)²·pull + Σ_blocks [P(v) + P*(z) − z·v]

where s ≤ 1 is the largest scale at which P*(z) is finite. For least squares the first two terms are
(1 − s)²·f. No scale makes z feasible for an unpenalised coefficient, so `coordinates.penalty_gap` estimates
its term, and that of a coefficient on the bound w ≥ 0. The estimate is 0 at the solution, but it is too low
if unpenalised features are nearly collinear. Where the penalty or the loss is not convex or has no
conjugate, the error is the distance to the subdifferential. Either is divided by its `normaliser`.

A *subproblem* is a part of a problem that is independent of the rest: one model with all its classes, or
all models if the penalty couples them. Each has its own error. The least-squares kernels of `cd` call
`coordinates` and `blocks` from compiled code, and all other solvers go through `Optimality`.
"""

from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Floats, Problem, stratum_conjugate, traits
from kinlasso_plugins.solvers.likelihood import Iterate, Likelihood
from kinlasso_plugins.solvers.optimality.assessment import assess
from kinlasso_plugins.solvers.optimality.coordinates import has_gap
from kinlasso_plugins.solvers.optimality.normaliser import normaliser
from kinlasso_plugins.solvers.optimality.regulariser import regulariser_of


class Assessment(NamedTuple):
    """The state of an iterate at one λ. All fields but the last hold one number per subproblem."""

    objective: Floats
    loss: Floats
    scale: Floats
    """The gradient times this scale is a feasible dual point."""
    error: Floats
    """This is what `tol` bounds, less the loss's share of the gap, which `Optimality.error` adds."""
    scores: Floats
    """If requested, each block has a score, which is positive if a proximal gradient step would move it."""


class Optimality:
    """The optimality check of one problem, at any iterate and λ."""

    def __init__(self, problem: Problem, loss: Likelihood) -> None:
        self.problem, self.loss, self.reg = problem, loss, regulariser_of(problem)
        self.subproblems = 1 if traits(problem.penalty).couples_tasks else loss.models
        self._stacked = self.reg.by_subproblem(self.subproblems)
        self._weight = np.repeat(problem.loss_weight, problem.data.n_outputs)[:, None]
        self._curvature = (self._weight * loss.null.curvature).reshape(self.subproblems, -1)
        kind = traits(problem.loss)
        has_dual = kind.least_squares or (kind.convex and stratum_conjugate.defined_for(problem.loss))
        self.certified = has_dual and has_gap(type(problem.penalty))
        """This says whether the error is a duality gap."""
        self.null = normaliser(problem, self.reg, loss.null, of_gap=True)
        self.unit = self.null if self.certified else normaliser(problem, self.reg, loss.null, of_gap=False)

    def feasible(self, coef: Floats) -> Floats:
        """Return `coef`, fits × features, within its bounds and at the centre where it cannot move."""
        held = (self.reg.weights == np.inf) | (self.loss.null.curvature + self.reg.pull == 0)
        coef = np.where(held, self.reg.centre, coef)
        return np.maximum(coef, 0) if self.reg.nonnegative else coef

    def assess(self, point: Iterate, lam: float, *, by_block: bool = False) -> Assessment:
        """Evaluate the objective and the error at a feasible iterate, and score the blocks if `by_block`."""
        problem, loss, found = self.problem, self.loss, np.empty((3, self.subproblems))
        scores = np.zeros(len(problem.blocks) - 1 if by_block else 0)
        coef = point.coef.reshape(self.subproblems, -1)
        gradient = (self._weight * point.gradient).reshape(coef.shape)
        inputs = self._stacked, problem.blocks, self._curvature, coef, gradient, lam, self.unit
        assess(problem.penalty, *inputs, self.certified, found, scores)
        error, value = found[2] / self.unit, self._weighted_sum(point.value)
        if loss.fit_intercept:  # An intercept counts like an unpenalised coefficient.
            slopes = loss.by_model(np.abs(loss.by_stratum(point.first))).sum(axis=1)
            error += self._weighted_sum(loss.eta_scale * slopes) / self.null
        return Assessment(value + found[0], value, found[1], error, scores)

    def error(self, point: Iterate, state: Assessment) -> Floats:
        """Return all that `tol` bounds. The loss's share of the gap takes another pass over the rows."""
        if not (state.scale < 1).any():
            return state.error
        shares = self.loss.gap(point, np.resize(state.scale, self.loss.models))
        return state.error + self._weighted_sum(shares) / self.unit

    def _weighted_sum(self, per_model: Floats) -> Floats:
        return np.asarray((self.problem.loss_weight * per_model).reshape(self.subproblems, -1).sum(axis=1))
