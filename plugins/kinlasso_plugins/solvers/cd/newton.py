"""Proximal Newton for any loss: solve a weighted least-squares model of it, then search along the step.

Steps are taken for all subproblems at once, and each has its own damping and step length. A subproblem is
a model with all its classes, or all models if the penalty couples them.
"""

import math

import numpy as np
from scipy.special import softmax

from kinlasso.plugin import Floats, Ints, Matrix, Path, Problem, traits
from kinlasso_plugins.solvers.cd.classes import solve_pairs, suits_pairs
from kinlasso_plugins.solvers.cd.mixing import Anderson, Target
from kinlasso_plugins.solvers.cd.squares import PathArguments, Squares, suits_gram
from kinlasso_plugins.solvers.likelihood import Iterate, Likelihood
from kinlasso_plugins.solvers.optimality import Assessment, Optimality
from kinlasso_plugins.solvers.optimality.coordinates import has_gap

LEAST_DAMPING, MOST_DAMPING = 1e-3, 1e9
"""The model's curvature is at least damping·|derivative|/eta_scale, which bounds each row's step."""
FORCING = 0.01
"""A model's solution may keep this share of the present error."""
HALVINGS = 5
SATURATED = 0.01
"""Under a bounded penalty, separable classes have no minimum. A fit stops at this share of its null loss."""
CLASS_STIFFNESS = 1.5
"""A row's Hessian over classes is 1 to 2 times its diagonal, so on that alone a step may only oscillate."""


def newton_path(problem: Problem, lambdas: Floats, start: Floats, tol: float, max_iter: int) -> Path:
    """Solve at each λ from `start`, fits × features."""
    newton = _Newton(problem, tol)
    point = newton.loss.start(newton.optimality.feasible(start))
    coef, intercept, gap = np.empty((len(lambdas), *start.shape)), [], np.empty(len(lambdas))
    before = point.eta
    for i, lam in enumerate(lambdas):
        ahead = None
        if i > 1 and lambdas[i - 2] > lambdas[i - 1] > lam > 0:  # The predictor is nearly straight in log λ.
            ratio = math.log(lambdas[i - 1] / lam) / math.log(lambdas[i - 2] / lambdas[i - 1])
            ahead = point.eta + min(ratio, 1.0) * (point.eta - before)
        with np.errstate(over="ignore", invalid="ignore"):  # A step that overflows is refused.
            before, (point, gap[i]) = point.eta, newton.solve(point, float(lam), ahead, max_iter)
        coef[i] = point.coef
        intercept.append(point.intercept)
    return Path(coef.reshape(len(lambdas), *problem.centre.shape), np.array(intercept), gap)


class _Newton:
    def __init__(self, problem: Problem, tol: float) -> None:
        self.penalty, self.blocks, self.tol = problem.penalty, problem.blocks, tol
        self.loss = loss = Likelihood.of(problem)
        self.weight = np.array(problem.loss_weight, dtype=np.float64)
        self.scale = np.repeat(self.weight, problem.data.n_outputs)
        self.optimality = Optimality(problem, loss)
        self.reg, self.subproblems = self.optimality.reg, self.optimality.subproblems
        kind, fits = traits(self.penalty), len(self.scale)
        self.inner_subproblems = 1 if kind.couples_tasks else fits
        self.separable = kind.separable and not kind.couples_tasks
        self.inner_unit = self.optimality.null if has_gap(type(self.penalty)) else self.optimality.unit
        self.saturates = not kind.convex and traits(problem.loss).outcome not in ("real", "count")
        self.damping = np.full(self.subproblems, 0.01)
        # Each step forms its Gram matrices anew, so a working set pays up to taller data than for squares.
        self.restricts = not suits_gram(loss.X, loss.data.offset.size, fits * problem.data.n_outputs, tall=8)
        self._working: tuple[Ints, Matrix] = np.array([-1]), np.zeros((loss.X.shape[0], 1))

    def solve(self, point: Iterate, lam: float, ahead: Floats | None, max_iter: int) -> tuple[Iterate, float]:
        """Return the solution at one λ and its largest error. `ahead` is a guess at its predictor."""
        state, forcing = self._assess(point, lam), np.full(self.subproblems, FORCING)
        best, stalled = np.full(self.subproblems, np.inf), np.zeros(self.subproblems)
        self.damping = np.minimum(self.damping, 1)
        anderson = Anderson(self.reg.centre.reshape(self.subproblems, -1))
        for steps in range(max_iter + 1):
            error = state.error
            # Rounding ends the progress toward a tolerance that is too tight.
            stalled, best = np.where(error < 0.99 * best, 0, stalled + 1), np.minimum(best, error)
            may_continue = (stalled < 100) & (self.damping < MOST_DAMPING) & (steps < max_iter)
            if not (may_continue & (error > self.tol)).any():
                error = self.optimality.error(point, state)
            if not (unfinished := may_continue & (error > self.tol)).any():
                break
            goal = np.maximum(forcing * np.minimum(error, 1), forcing / FORCING * self.tol / 4)
            goal[~unfinished] = np.inf
            around = point
            if steps == 0 and ahead is not None:
                _, first, second = self.loss.expansion(ahead)
                around, goal = point._replace(eta=ahead, first=first, second=second), goal * FORCING**2
            target = self._newton_target(around, lam, state, goal, min(max_iter, 1000))
            # The model's measure of error may be more lenient than the loss's.
            unmoved = (target.coef == point.coef).reshape(self.subproblems, -1).all(axis=1)
            forcing[unfinished & unmoved] *= 0.01
            if steps > 1 and not traits(self.loss.loss).separable:
                target = self._accelerated(anderson, point, target)
            point, state = self._search(point, state, target, lam, unfinished)
        return point, float(error.max())

    def _spread(self, values: Floats, count: int) -> Floats:
        return values if count == self.subproblems else values.repeat(count // self.subproblems)

    def _assess(self, point: Iterate, lam: float) -> Assessment:
        state = self.optimality.assess(point, lam, by_block=self.restricts)
        if self.saturates:
            state.error[state.loss < SATURATED * self.optimality.null] = 0
        return state

    def _columns(self, point: Iterate, state: Assessment) -> tuple[Ints | None, Matrix, Ints]:
        """Return the features that a step may change (None for all), their columns of X, and their blocks."""
        if self.restricts:
            sizes, in_use = np.diff(self.blocks), (point.coef != 0).any(axis=0)
            chosen = np.logical_or.reduceat(in_use, self.blocks[:-1])
            scores = np.where(chosen, 0, state.scores)
            most = min(32 + int(chosen.sum()), len(scores))
            best = np.argpartition(scores, -most)[-most:]
            chosen[best[scores[best] > 0]] = True
            chosen[0] |= not chosen.any()
            features = np.flatnonzero(np.repeat(chosen, sizes))
            if 2 * len(features) < len(in_use):
                return features, self._gather(features), np.concatenate([[0], np.cumsum(sizes[chosen])])
        return None, self.loss.X, self.blocks

    def _gather(self, features: Ints) -> Matrix:
        """Return some columns of X. Most are copied from the last call's, which are still in the cache."""
        X, (held, columns) = self.loss.X, self._working
        if np.array_equal(features, held):
            return columns
        if not isinstance(X, np.ndarray):
            columns = X[:, features]
        else:
            place = np.minimum(np.searchsorted(held, features), len(held) - 1)
            columns, new = columns.take(place, axis=1, mode="clip"), held[place] != features
            columns[:, new] = X.take(features[new], axis=1)
        self._working = features, columns
        return columns

    def _newton_target(
        self, point: Iterate, lam: float, state: Assessment, goal: Floats, max_iter: int
    ) -> Target:
        """Return the minimiser of the quadratic model of the loss at a point, plus the penalty."""
        loss, (features, X, blocks) = self.loss, self._columns(point, state)
        floor = loss.by_row(self._spread(self.damping, loss.models) / loss.eta_scale) * np.abs(point.first)
        outputs = len(point.eta)
        paired = self.separable and suits_pairs(loss.models, outputs, X.shape[1])
        if paired:
            weight = loss.sample.weight * softmax(point.eta + loss.data.offset, axis=0)
        else:
            weight = point.second * (CLASS_STIFFNESS if outputs > 1 else 1)
        weight = np.maximum(weight, floor) + 1e-30 * loss.sample.weight
        sample = loss.sample._replace(weight=weight, response=point.eta - point.first / weight)
        reg = self.reg if features is None else self.reg.restricted(features)
        start = point.coef if features is None else point.coef.take(features, axis=1)
        arguments = PathArguments(self.weight, reg, np.array([lam]), start, self.inner_unit, goal, max_iter)
        if paired:
            found, intercept = solve_pairs(self.penalty, X, sample, arguments)
        else:
            unit, goal = (self._spread(values, self.inner_subproblems) for values in (self.inner_unit, goal))
            arguments = arguments._replace(
                scale=self.scale, unit=unit, tol=goal * self.subproblems / len(goal)
            )
            squares = Squares(X, sample)
            found = squares.path(self.penalty, blocks, arguments)[0][0]
            intercept = squares.intercept(found.reshape(loss.models, outputs, -1))
        coef = found
        if features is not None:
            coef = np.zeros_like(point.coef)
            coef[:, features] = found
        if not loss.fit_intercept:
            intercept = point.intercept
        elif outputs > 1:  # A shift of all classes changes nothing, and would let them drift.
            intercept -= intercept.mean(axis=1, keepdims=True)
        return Target(coef, intercept, loss.shifted(loss.predictor(X, found), intercept))

    def _accelerated(self, anderson: Anderson, point: Iterate, target: Target) -> Target:
        """Return the target after Anderson acceleration."""
        parts = list(target)
        for share, earlier in zip(anderson.shares(point.coef, target), anderson.targets, strict=False):
            for k, factor in enumerate(self._factors(share)):
                parts[k] = parts[k] + factor * (earlier[k] - target[k])
        return Target(self.optimality.feasible(parts[0]), *parts[1:])

    def _factors(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Broadcast one number per subproblem, so that it can multiply each field of a `Target`."""
        models = self._spread(values, self.loss.models)
        strata = models.repeat(self.loss.sample.strata)[:, None]
        return self._spread(values, len(self.scale))[:, None], strata, self.loss.by_row(models)

    def _between(self, point: Iterate, target: Target, length: Floats) -> Iterate:
        """Return the point a part of the way to a target, for each subproblem."""
        if (length == 1).all():
            return self.loss.at(*target)
        parts = zip(self._factors(length), point[:3], target, strict=True)
        return self.loss.at(*(np.where(t == 1, b, np.where(t == 0, a, a + t * (b - a))) for t, a, b in parts))

    def _search(
        self, point: Iterate, state: Assessment, target: Target, lam: float, unfinished: Floats
    ) -> tuple[Iterate, Assessment]:
        """Halve each subproblem's step until its objective falls. A short step raises the damping."""
        length, ceiling = unfinished.astype(np.float64), state.objective + 1e-14 * self.optimality.null
        while True:
            trial = self._between(point, target, length)
            found = self._assess(trial, lam)
            if not (worse := ~(found.objective <= ceiling) & (length > 0)).any():
                break
            length[worse] = np.where(length[worse] > 0.5**HALVINGS, length[worse] / 2, 0)
        change = np.where(length == 1, 0.25, np.where(length == 0, 100, 2 / np.maximum(length, 0.01)))
        self.damping = np.where(unfinished, np.maximum(self.damping * change, LEAST_DAMPING), self.damping)
        return trial, found
