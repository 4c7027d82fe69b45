"""An ordinary penalised problem, its solutions along a path, and the solver interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._data.tasks import Tasks
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.parameters import map_parameters
from kinlasso._interfaces.penalty import Penalty
from kinlasso._interfaces.traits import traits
from kinlasso._interfaces.transform import Transform


@dataclass(frozen=True, eq=False)
class Problem:
    """A penalised regression problem for one or more models, which mechanisms change and solvers solve.

    The objective, over the coefficients w of each model m and an intercept for each task, is

        Σ_m [loss_weight_m·L_m(w_m) + ½·Σ_j pull_mj·(w_mj − anchor_mj)²] + Σ_blocks P(w − centre; λ·weight)

    where L_m is the weighted mean loss over the model's observations, or 0 if it has none. Coefficients have
    the shape (n_models, n_outputs, n_features), with one output, or one for each class.

    Attributes
    ----------
    tasks : ndarray of int
        The tasks of `data` that take part, in increasing order.
    shared : bool
        Whether one model is fitted to the observations of all `tasks`. Otherwise each task has its own.
    loss, penalty : Loss and Penalty
        The loss behind L, and the penalty P.
    weights : ndarray of shape (n_models, n_features)
        The factors of λ, equal within a feature group that is a block. 0 means unpenalised, and infinity
        holds w at the centre. A penalty that couples features takes a model's least positive weight as its
        own, and sees each coefficient multiplied by the ratio of that coefficient's weight to it.
    centre : ndarray of shape (n_models, n_outputs, n_features)
        The point that the penalty shrinks toward.
    loss_weight : ndarray of shape (n_models,)
        The positive weight of each model's loss.
    pull : ndarray of shape (n_models, n_features)
        The strength of the ridge term, which shrinks toward `anchor`.
    anchor : ndarray of shape (n_models, n_outputs, n_features)
        The point that the ridge term shrinks toward.
    nonnegative : bool
        Whether w, not w − centre, is constrained to be at least 0.
    fit_intercept : bool
        Whether the intercepts are fitted. Otherwise they are 0.
    transform : Transform or None
        Other features, on which `Setup.solve` solves it. A solver never receives such a problem.

    Examples
    --------
    >>> import numpy as np
    >>> from kinlasso.plugin import Problem, Tasks
    >>> from kinlasso_plugins.losses import Squared
    >>> from kinlasso_plugins.penalties import L1
    >>> data = Tasks(
    ...     X=np.eye(4, 3), rows=np.arange(4), bounds=np.array([0, 2, 4]), y=np.ones((4, 1)),
    ...     weight=np.ones(4), offset=np.zeros((1, 4)), groups=np.arange(4),
    ... )
    >>> problem = Problem.plain(data, Squared(), L1(), np.arange(2), shared=False)
    >>> problem.centre.shape
    (2, 1, 3)
    >>> problem.changed(weights=problem.weights * [0, 1, 1]).weights.tolist()  # Frees the first feature.
    [[0.0, 1.0, 1.0], [0.0, 1.0, 1.0]]
    """

    data: Tasks
    tasks: Ints
    shared: bool
    loss: Loss
    penalty: Penalty
    weights: Floats
    centre: Floats
    loss_weight: Floats
    pull: Floats
    anchor: Floats
    nonnegative: bool = False
    fit_intercept: bool = True
    transform: Transform | None = None

    @classmethod
    def plain(
        cls, data: Tasks, loss: Loss, penalty: Penalty, tasks: Ints, *, shared: bool, **settings: Any
    ) -> Self:
        """Make the problem that no mechanism has changed: weights of 1, a centre of 0 and no ridge term.

        `settings` are `nonnegative` and `fit_intercept`. The arrays are read-only views that take no memory.
        """
        models = 1 if shared else len(tasks)
        shape = models, data.n_features
        zeros = np.broadcast_to(0.0, (models, data.n_outputs, data.n_features))
        weights, pull = np.broadcast_to(1.0, shape), np.broadcast_to(0.0, shape)
        return cls(
            data, tasks, shared, loss, penalty, weights, zeros, np.ones(models), pull, zeros, **settings
        )

    def changed(self, **values: Any) -> Self:
        """Return a copy with other values in some fields, which is how a mechanism changes a problem."""
        return replace(self, **values)

    @cached_property
    def blocks(self) -> Ints:
        """The bounds of the blocks that the penalty acts on: single features, feature groups or all features.

        Block b is the features `blocks[b]:blocks[b + 1]`.
        """
        kind, features = traits(self.penalty), self.data.n_features
        if kind.couples_features:
            return np.array([0, features])
        return np.arange(features + 1) if kind.separable else self.data.groups

    def spread_penalty(self, *shape: int) -> Penalty:
        """Lay out the penalty's parameters as a solver lays out the coefficients, for `sliced` to cut.

        `shape` is that to which the solver reshapes an array of (n_models, n_outputs, n_features).
        """

        def spread(array: Floats) -> Floats:
            return np.array(np.broadcast_to(array, self.centre.shape), np.float64, order="C").reshape(shape)

        return map_parameters(spread, self.penalty)

    def support(self, coef: Floats) -> Bools:
        """Mark the features whose block has a nonzero in `coef`, of shape (..., n_outputs, n_features).

        The result lacks the axis of outputs. Under a penalty that couples features, each counts by itself.
        """
        if traits(self.penalty).couples_features:
            return np.asarray((coef != 0).any(axis=-2))
        in_use = np.logical_or.reduceat((coef != 0).any(axis=-2), self.blocks[:-1], axis=-1)
        return np.repeat(in_use, np.diff(self.blocks), axis=-1)


@dataclass(frozen=True, eq=False)
class Path:
    """The solutions of one problem at decreasing values of λ.

    Attributes
    ----------
    coef : ndarray of shape (n_lambdas, n_models, n_outputs, n_features)
        The coefficients w, which include the centre.
    intercept : ndarray of shape (n_lambdas, n_tasks, n_outputs)
        The intercepts of the problem's tasks. A task with no observations has 0.
    gap : ndarray of shape (n_lambdas,)
        The value that the stopping criterion reached, at its largest over the models.
    """

    coef: Floats
    intercept: Floats
    gap: Floats

    def at(self, step: int) -> Self:
        """Copy one solution, as a path of length one. A subclass's own fields must also run over λ first."""
        return type(self)(*(getattr(self, field.name)[[step]] for field in fields(self)))

    @classmethod
    def joined(cls, paths: Sequence[Self]) -> Self:
        """Concatenate paths along λ."""
        return cls(*(np.concatenate([getattr(path, field.name) for path in paths]) for field in fields(cls)))


def side_by_side(paths: Sequence[Path]) -> Path:
    """Concatenate along the tasks the paths that different tasks have at the same values of λ."""
    coef, intercept = np.hstack([p.coef for p in paths]), np.hstack([p.intercept for p in paths])
    return Path(coef, intercept, np.max([path.gap for path in paths], axis=0))


class Solver(ABC):
    """The base class of solvers, which minimise a `Problem` and know nothing of transfer.

    Attributes
    ----------
    priority : float
        Of the solvers that accept a problem, `solver="auto"` uses the one with the highest priority.
    slices_parameters : bool
        Whether the solver gives a penalty the parameters of the coefficients at hand, with
        `Problem.spread_penalty` and `sliced`. Otherwise it is offered no penalty whose parameters differ by
        coefficient, and no fit with bounds.
    """

    priority: float = 0
    slices_parameters: bool = False

    @abstractmethod
    def refusal(self, problem: Problem) -> str | None:
        """Return None to accept a problem, or a reason not to, such as "it needs a convex penalty"."""

    @abstractmethod
    def solve(
        self, problem: Problem, lambdas: Floats, start: Floats | None, tol: float, max_iter: int
    ) -> Path:
        """Solve an accepted problem at falling values of λ. The result must depend on the arguments alone.

        Parameters
        ----------
        start : ndarray of shape (n_models, n_outputs, n_features) or None
            The warm start for the first λ. None means the problem's centre.
        tol : float
            The duality gap at which to stop, relative to the smooth part (the loss and the pull) with all
            coefficients zero and the intercepts fitted. If the loss or the penalty is not convex or has no
            conjugate, it bounds the distance to the subdifferential, relative to the largest gradient there.
        max_iter : int
            The most passes at each λ.
        """
