"""Proximal Newton for any loss: solve a weighted least-squares model of it, then search along the step.

Steps are taken for all teams at once, and each has its own damping and step length. Here a team is a
model with all its classes, or all models if the penalty couples them.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from kinlasso.plugin import Floats, Ints, Matrix, Path, Problem, stratum_conjugate, traits
from kinlasso_plugins.solvers.cd.assessment import assess
from kinlasso_plugins.solvers.cd.classes import solve_pairs, suits_pairs
from kinlasso_plugins.solvers.cd.coordinates import has_gap
from kinlasso_plugins.solvers.cd.likelihood import Likelihood, Point
from kinlasso_plugins.solvers.cd.mixing import Mixer, Target
from kinlasso_plugins.solvers.cd.squares import Request, Squares, suits_gram
from kinlasso_plugins.solvers.cd.terms import terms_of
from kinlasso_plugins.solvers.cd.units import gradient_unit, objective_unit

LEAST_DAMPING, MOST_DAMPING = 1e-3, 1e9
"""The model's curvature is at least damping·|derivative|/reach, so no row aims beyond reach/damping."""
FORCING = 0.01
"""How much of the present error a model's solution may keep."""
HALVINGS = 5
SATURATED = 0.01
"""Under a bounded penalty, separable classes have no minimum. A team stops at this share of its null loss."""
CLASS_STIFFNESS = 1.5
"""A row's Hessian over classes is 1 to 2 times its diagonal, so on that alone a step may only oscillate."""


class Verdict(NamedTuple):
    """A point as the penalty sees it at one λ, per team."""

    objective: Floats
    scale: Floats
    """Of the dual point."""
    error: Floats
    """What `tol` bounds, but for the loss's share of the gap."""
    wanted: Floats
    """By block: positive where some team would move."""


def newton_path(problem: Problem, lambdas: Floats, start: Floats, tol: float, max_iter: int) -> Path:
    """Solve at each λ from `start`, fits × features."""
    newton = _Newton(problem, tol)
    point = newton.loss.start(newton.feasible(start))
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
        self.penalty, self.blocks, self.tol, self.terms = (
            problem.penalty,
            problem.blocks,
            tol,
            terms_of(problem),
        )
        facts = problem.tasks.tobytes(), problem.shared, problem.fit_intercept
        key = "likelihood", id(type(problem.loss)), problem.loss, *facts
        self.loss = loss = problem.data.memo(key, lambda: Likelihood(problem))
        self.weight = np.array(problem.loss_weight, dtype=np.float64)
        self.scale = np.repeat(self.weight, problem.data.n_outputs)
        coupled, fits = traits(self.penalty).couples_tasks, len(self.scale)
        self.teams, self.inner_teams = (1, 1) if coupled else (loss.models, fits)
        self.separable = traits(self.penalty).separable and not coupled
        self.team_terms = self.terms.by_team(self.teams)
        self.curvature = (self.scale[:, None] * loss.curvature).reshape(self.teams, -1)

        self.null = objective_unit(self.weight * loss.null_value, self.terms, self.teams)
        steepest = gradient_unit(
            self.scale[:, None] * loss.null.gradient, self.terms, self.blocks, self.teams
        )
        steepest = np.maximum(steepest, 1e-6 * np.sqrt(self.null * self.curvature.max(axis=1)))
        self.inner_unit = self.null if has_gap(type(self.penalty)) else steepest
        self.certified = has_gap(type(self.penalty)) and stratum_conjugate.defined_for(problem.loss)
        self.unit = self.null if self.certified else steepest
        self.saturates = not traits(self.penalty).convex and traits(problem.loss).outcome not in (
            "real",
            "count",
        )
        self.damping = np.full(self.teams, 0.01)
        # Each step forms its Gram matrices anew, so a working set pays up to taller data than for squares.
        self.restricts = not suits_gram(loss.X, loss.null.eta.size, fits * problem.data.n_outputs, tall=8)
        self._working: tuple[Ints, Matrix] = np.array([-1]), np.zeros((loss.X.shape[0], 1))

    def feasible(self, coef: Floats) -> Floats:
        """The coefficients with those that cannot move at the centre, and none negative that may not be."""
        held = (self.terms.weights == np.inf) | (self.loss.curvature + self.terms.pull == 0)
        coef = np.where(held, self.terms.centre, coef)
        return np.maximum(coef, 0) if self.terms.nonnegative else coef

    def solve(self, point: Point, lam: float, ahead: Floats | None, max_iter: int) -> tuple[Point, float]:
        """The solution at one λ, and the largest error of a team. `ahead` is a guess at its predictor."""
        verdict, forcing = self._judge(point, lam), np.full(self.teams, FORCING)
        best, idle = np.full(self.teams, np.inf), np.zeros(self.teams)
        self.damping, mixer = np.minimum(self.damping, 1), Mixer(self.team_terms.centre)
        for steps in range(max_iter + 1):
            error = verdict.error
            # Rounding ends the progress toward a tolerance that is too tight.
            idle, best = np.where(error < 0.99 * best, 0, idle + 1), np.minimum(best, error)
            able = (idle < 100) & (self.damping < MOST_DAMPING) & (steps < max_iter)
            if self.certified and not (able & (error > self.tol)).any() and (verdict.scale < 1).any():
                shares = self.weight * self.loss.gap(point, self._spread(verdict.scale, self.loss.models))
                error = error + self._by_team(shares) / self.unit
            if not (busy := able & (error > self.tol)).any():
                break
            goal = np.where(
                busy, np.maximum(forcing * np.minimum(error, 1), forcing / FORCING * self.tol / 4), np.inf
            )
            around = point
            if steps == 0 and ahead is not None:
                _, first, second = self.loss.expansion(ahead)
                around, goal = point._replace(eta=ahead, first=first, second=second), goal * FORCING**2
            target = self._aim(around, lam, verdict, goal, min(max_iter, 1000))
            # The model's measure of error may be more lenient than the loss's.
            forcing[busy & (target.coef == point.coef).reshape(self.teams, -1).all(axis=1)] *= 0.01
            if steps > 1 and not traits(self.loss.loss).separable:
                target = self._mixed(mixer, point, target)
            point, verdict = self._search(point, verdict, target, lam, busy)
        return point, float(error.max())

    def _by_team(self, per_model: Floats) -> Floats:
        return np.asarray(per_model.reshape(self.teams, -1).sum(axis=1))

    def _spread(self, per_team: Floats, count: int) -> Floats:
        return per_team if count == self.teams else per_team.repeat(count // self.teams)

    def _judge(self, point: Point, lam: float) -> Verdict:
        loss, found = self.loss, np.empty((3, self.teams))
        wanted = np.zeros(len(self.blocks) - 1 if self.restricts else 0)
        gradient = (self.scale[:, None] * point.gradient).reshape(self.teams, -1)
        place = self.curvature, point.coef.reshape(self.teams, -1), gradient
        assess(
            self.penalty, self.team_terms, self.blocks, *place, lam, self.unit, self.certified, found, wanted
        )
        error = found[2] / self.unit
        if loss.fit_intercept:  # Charged like an unpenalised coordinate.
            slopes = loss.by_model(np.abs(loss.by_stratum(point.first))).sum(axis=1)
            error += self._by_team(self.weight * loss.reach * slopes) / self.null
        value = self._by_team(self.weight * point.value)
        if self.saturates:
            error[value < SATURATED * self.null] = 0
        return Verdict(value + found[0], found[1], error, wanted)

    def _columns(self, point: Point, verdict: Verdict) -> tuple[Ints | None, Matrix, Ints]:
        """The features that a step may change (None for all), their columns of X, and their blocks."""
        if self.restricts:
            sizes, in_use = np.diff(self.blocks), (point.coef != 0).any(axis=0)
            chosen = np.logical_or.reduceat(in_use, self.blocks[:-1])
            wanted = np.where(chosen, 0, verdict.wanted)
            most = min(32 + int(chosen.sum()), len(wanted))
            best = np.argpartition(wanted, -most)[-most:]
            chosen[best[wanted[best] > 0]] = True
            chosen[0] |= not chosen.any()
            features = np.flatnonzero(np.repeat(chosen, sizes))
            if 2 * len(features) < len(in_use):
                return features, self._gather(features), np.concatenate([[0], np.cumsum(sizes[chosen])])
        return None, self.loss.X, self.blocks

    def _gather(self, features: Ints) -> Matrix:
        """Some columns of X. Most are copied from the last call's, which unlike X are in the cache."""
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

    def _aim(self, point: Point, lam: float, verdict: Verdict, goal: Floats, max_iter: int) -> Target:
        """The coefficients, intercepts and linear predictor that solve the model of the loss at a point."""
        loss, (features, X, blocks) = self.loss, self._columns(point, verdict)
        floor = loss.by_row(self._spread(self.damping, loss.models) / loss.reach) * np.abs(point.first)
        outputs = len(point.eta)
        paired = self.separable and suits_pairs(loss.models, outputs, X.shape[1])
        if paired:
            weight = loss.sample.weight * softmax(point.eta + loss.data.offset, axis=0)
        else:
            weight = point.second * (CLASS_STIFFNESS if outputs > 1 else 1)
        weight = np.maximum(weight, floor) + 1e-30 * loss.sample.weight
        sample = loss.sample._replace(weight=weight, response=point.eta - point.first / weight)
        terms = self.terms if features is None else self.terms.restricted(features)
        start = point.coef if features is None else point.coef.take(features, axis=1)
        request = Request(self.weight, terms, np.array([lam]), start, self.inner_unit, goal, max_iter)
        if paired:
            found, intercept = solve_pairs(self.penalty, X, sample, request)
        else:
            unit, goal = (self._spread(values, self.inner_teams) for values in (self.inner_unit, goal))
            request = request._replace(scale=self.scale, unit=unit, tol=goal * self.teams / len(goal))
            squares = Squares(X, sample)
            found = squares.path(self.penalty, blocks, request)[0][0]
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

    def _mixed(self, mixer: Mixer, point: Point, target: Target) -> Target:
        """The accelerated target."""
        parts = list(target)
        for share, earlier in zip(mixer.shares(point.coef, target), mixer.targets, strict=False):
            for k, factor in enumerate(self._factors(share)):
                parts[k] = parts[k] + factor * (earlier[k] - target[k])
        return Target(self.feasible(parts[0]), *parts[1:])

    def _factors(self, per_team: Floats) -> tuple[Floats, Floats, Floats]:
        """One number per team, ready to multiply each field of a `Target`."""
        models = self._spread(per_team, self.loss.models)
        strata = models.repeat(self.loss.sample.strata)[:, None]
        return self._spread(per_team, len(self.scale))[:, None], strata, self.loss.by_row(models)

    def _between(self, point: Point, target: Target, length: Floats) -> Point:
        """The point a part of the way to a target, for each team."""
        if (length == 1).all():
            return self.loss.at(*target)
        parts = zip(self._factors(length), point[:3], target, strict=True)
        return self.loss.at(*(np.where(t == 1, b, np.where(t == 0, a, a + t * (b - a))) for t, a, b in parts))

    def _search(
        self, point: Point, verdict: Verdict, target: Target, lam: float, busy: Floats
    ) -> tuple[Point, Verdict]:
        """Halve each team's step until its objective falls. A short step raises the damping."""
        length, ceiling = busy.astype(np.float64), verdict.objective + 1e-14 * self.null
        while True:
            trial = self._between(point, target, length)
            found = self._judge(trial, lam)
            if not (worse := ~(found.objective <= ceiling) & (length > 0)).any():
                break
            length[worse] = np.where(length[worse] > 0.5**HALVINGS, length[worse] / 2, 0)
        change = np.where(length == 1, 0.25, np.where(length == 0, 100, 2 / np.maximum(length, 0.01)))
        self.damping = np.where(busy, np.maximum(self.damping * change, LEAST_DAMPING), self.damping)
        return trial, found
