"""The choices that every problem of one fit shares."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kinlasso._data.arrays import Bools, Floats, Ints, dense
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError, warn
from kinlasso._interfaces.combinators import confined
from kinlasso._interfaces.hyperparameters import Params, Range
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.null import lambda_max
from kinlasso._interfaces.parameters import check_parameters, parts, settable, varies, with_values
from kinlasso._interfaces.penalty import NonNegative, Penalty
from kinlasso._interfaces.problem import Path, Problem, Solver
from kinlasso._interfaces.smoothness import roughness
from kinlasso._interfaces.traits import traits
from kinlasso._interfaces.transform import Transform

RELAXED = 1e-6
"""The share of λ that a relaxed fit keeps, so that it stays finite and unique on too few rows."""


@dataclass(frozen=True, eq=False)
class Setup:
    """The loss, the penalty and the solvers of one fit, which make and solve its problems.

    It holds no data, so it is cheap to send to a worker.

    Parameters
    ----------
    penalty : Penalty
        The penalty, without `NonNegative` around it.
    solvers : mapping from str to Solver
        The solvers by name, in order of preference.
    tol : float, default 1e-6
        The bound on the relative duality gap.
    max_iter : int, default 10000
        The most passes at each λ.
    fit_intercept : bool, default True
        Whether each task has an unpenalised intercept.
    nonnegative : bool, default False
        Whether the coefficients must be at least 0.
    relax : bool, default False
        Whether each solution is fitted again on its support, unshrunk.
    penalty_weights : array of shape (features,), optional
        The user's factor of λ for each feature.
    y_scale : float, default 1
        A robust deviation of y, for penalties and losses with a field of that name.
    forced : array of bool of shape (features,), optional
        The features that every task keeps. Their `penalty_weights` are 0, but where a stage learns pooled
        coefficients, a task starts from those and its departure is penalised.
    bounds : array of shape (2, tasks, features), optional
        The least and the greatest value of each coefficient, which `solve` keeps to. They say nothing about
        a problem on other features than the data's, unless its `transform` relates the two.
    """

    loss: Loss
    penalty: Penalty
    solvers: Mapping[str, Solver]
    tol: float = 1e-6
    max_iter: int = 10_000
    fit_intercept: bool = True
    nonnegative: bool = False
    relax: bool = False
    penalty_weights: Floats | None = None
    y_scale: float = 1.0
    _: KW_ONLY
    forced: Bools | None = None
    bounds: Floats | None = None
    _feature_ranges: Floats | None = field(default=None, repr=False)
    """Each bounded feature's least and greatest value, by which a problem on other features is recognised."""

    @property
    def hyperparameters(self) -> dict[str, Range]:
        """The ranges that the penalty and the loss declare for their hyperparameters."""
        own = [*parts(self.penalty), self.loss]
        return {k: v for part in own for k, v in traits(part).hyperparameters.items() if k in self.fields}

    @property
    def fields(self) -> dict[str, float]:
        """The fields of the penalty and the loss that `params` may fix, with their values."""
        return settable(self.penalty) | settable(self.loss)

    def with_penalty(self, penalty: Penalty) -> Self:
        """Return a copy with another penalty, which may be `NonNegative`."""
        nonnegative = isinstance(penalty, NonNegative)
        changed = replace(self, penalty=penalty.penalty if nonnegative else penalty, nonnegative=nonnegative)
        return changed.with_params({})

    def with_params(self, params: Params) -> Self:
        """Return a copy with these values in the fields of the penalty and the loss. Others are ignored."""
        values = {**params, "y_scale": self.y_scale}
        return replace(self, penalty=with_values(self.penalty, values), loss=with_values(self.loss, values))

    def problem(self, data: Tasks, tasks: Ints, *, shared: bool = False) -> Problem:
        """Make the problem of some tasks, in rising order, with the user's penalty weights.

        With `shared`, one model is fitted to all of them. No mechanism has acted on it.
        """
        settings = {"fit_intercept": self.fit_intercept, "nonnegative": self.nonnegative}
        problem = Problem.plain(data, self.loss, self.penalty, tasks, shared=shared, **settings)
        check_parameters(self.penalty, problem.centre.shape, data.n_tasks, len(problem.blocks) - 1)
        if self.penalty_weights is None:
            return problem
        problem = problem.changed(weights=np.broadcast_to(self.penalty_weights, problem.weights.shape))
        if splits_a_group(problem):
            raise InputError("With a group penalty, the features of a group must have equal penalty_weights.")
        return problem

    def solver(self, problem: Problem) -> Solver:
        """Find the first solver that takes a problem, or raise an `InputError` with their reasons."""
        if rough := roughness(problem.loss):
            raise InputError(f"No solver takes this problem, because {rough}.")
        reasons = []
        for name, solver in self.solvers.items():
            unable = varies(problem.penalty) and not getattr(solver, "slices_parameters", False)
            reason = "it takes no bounds or parameters per coefficient" if unable else solver.refusal(problem)
            if reason is None:
                return solver
            reasons.append(f"The solver {name!r} does not fit: {reason}.")
        raise InputError(" ".join(reasons) or "No solver is installed.")

    def tolerance(self, data: Tasks) -> float:
        """Return the relative gap that is good enough for a fit to some rows.

        It is `tol`, except in folds, where a tenth of a unit of log-likelihood changes no ranking. There it
        is 0.1 over the largest task's rows, within 1 to 1,000 times `tol`.
        """
        return min(max(0.1 / data.sizes.max(), self.tol), 1e3 * self.tol) if data.for_tuning else self.tol

    def solve(self, problem: Problem, lambdas: Floats, start: Floats | None = None) -> Path:
        """Solve a problem at falling values of λ, and relax each solution if that is asked for.

        `start` is a warm start for the first of them, as models × outputs × features.
        """
        if problem.transform:
            return self._solve_transformed(problem, problem.transform, lambdas, start)
        # With a separable penalty on such a loss, a fold's looser tolerance would save no time.
        exact = traits(problem.loss).in_units_of_y and traits(problem.penalty).separable
        tol = self.tol if exact else self.tolerance(problem.data)
        path = self._solve_within_bounds(problem, lambdas, start, tol)
        if not self.relax:
            return path
        refits = []
        for lam, coef in zip(lambdas, path.coef, strict=True):
            free = problem.support(coef - problem.centre) | (problem.weights == 0)
            selected = problem.changed(weights=np.where(free, problem.weights, np.inf))
            refits.append(self._solve_within_bounds(selected, np.array([RELAXED * lam]), coef, tol))
        return Path.joined(refits)

    def _solve_transformed(
        self, problem: Problem, transform: Transform, lambdas: Floats, start: Floats | None
    ) -> Path:
        """Solve for the coefficients θ of the transformed features, and return w = slope·θ."""
        inner, slope = transformed(problem, transform)
        setup = self._bounding(inner.data, transform._bounds(self.bounds, problem.nonnegative))
        path = setup.solve(inner, lambdas, None if start is None else _divided(start, slope))
        shift = (path.coef * transform._by_task(transform.shift)[problem.tasks, None]).sum(axis=-1)
        return Path(path.coef * slope, path.intercept + shift, path.gap)

    def _bounding(self, data: Tasks, bounds: Floats | None) -> Self:
        """Return a copy with bounds on the coefficients of some data's features."""
        return replace(self, bounds=bounds, _feature_ranges=None if bounds is None else data.cached(_ranges))

    def _solve_within_bounds(
        self, problem: Problem, lambdas: Floats, start: Floats | None, tol: float
    ) -> Path:
        """Hand the bounds to the solver as a box on the penalty, which measures from the centre."""
        ranges = self._feature_ranges
        on_other_features = ranges is not None and not np.array_equal(ranges, problem.data.cached(_ranges))
        if self.bounds is None or on_other_features:
            return self.solver(problem).solve(problem, lambdas, start, tol, self.max_iter)
        lower, upper = self.bounds[:, problem.tasks, None]
        if problem.shared:
            lower, upper = lower.max(axis=0, keepdims=True), upper.min(axis=0, keepdims=True)
        lower = lower.clip(0) if problem.nonnegative else lower
        centre = np.where(
            np.isinf(problem.weights)[:, None], problem.centre.clip(lower, upper), problem.centre
        )
        penalty = confined(problem.penalty, lower - centre, upper - centre)
        problem = problem.changed(penalty=penalty, centre=centre, nonnegative=False)
        start = (centre if start is None else start).clip(lower, upper)
        path = self.solver(problem).solve(problem, lambdas, start, tol, self.max_iter)
        return replace(path, coef=path.coef.clip(lower, upper))

    def _warn_unless_converged(self, gap: float, advice: str = "") -> None:
        if not gap <= self.tol:
            message = (
                f"The solver stopped at a relative gap of {gap:.2g}, above tol={self.tol:g}."
                f" Raise max_iter (now {self.max_iter}) or tol.{advice}"
            )
            warn(ConvergenceWarning(message), stacklevel=4)


def transformed(problem: Problem, transform: Transform) -> tuple[Problem, Floats]:
    """Return a problem in the coefficients θ of the transformed features, and the slopes of its models."""
    slope = transform._by_task(transform.slope)[problem.tasks, None]
    if problem.shared and np.ptp(slope, axis=0).any():
        raise InputError("A pooled model needs the same Transform in all tasks, but its slopes differ.")
    if np.any(transform.shift) and not (problem.fit_intercept or traits(problem.loss).has_baseline):
        raise InputError("A Transform with a shift needs an intercept to absorb it, so fit_intercept=True.")
    slope = slope[: len(problem.centre)]
    inner = problem.changed(
        data=transform.transformed,
        centre=_divided(problem.centre, slope),
        anchor=_divided(problem.anchor, slope),
        nonnegative=transform.nonnegative,
        transform=None,
    )
    return inner, slope


def _divided(coef: Floats, slope: Floats) -> Floats:
    return np.divide(coef, slope, out=np.zeros(coef.shape), where=slope != 0)


def _ranges(data: Tasks) -> Floats:
    return np.array([dense(data.X.min(axis=0)), dense(data.X.max(axis=0))])


def splits_a_group(problem: Problem) -> bool:
    """Tell whether the weights differ within a feature group that the penalty takes as one block."""
    kind, blocks = traits(problem.penalty), problem.blocks
    if kind.separable or kind.couples_features:
        return False
    return bool(np.any(problem.weights != problem.weights[:, blocks[:-1]].repeat(np.diff(blocks), axis=1)))


def largest_lambdas(
    data: Tasks, setup: Setup, tasks: Ints, shared: bool, transform: Transform | None = None
) -> Floats:
    """Return λmax of each model before any mechanism."""
    problem = setup.problem(data, tasks, shared=shared)
    if transform:
        problem, _ = transformed(problem, transform)
    top = lambda_max(problem)
    if shared or setup.forced is None:
        return top
    # The forced features may leave nothing to explain, and yet their departures need a scale of λ.
    penalised = lambda_max(problem.changed(weights=np.where(setup.forced, 1.0, problem.weights)))
    return np.where(top > 1e-6 * penalised, top, penalised)
