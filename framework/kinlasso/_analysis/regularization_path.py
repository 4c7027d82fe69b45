"""Direct access to the solvers: a path of λ for one task, with X taken as it is."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Floats, Ints, Matrix
from kinlasso._data.tasks import Tasks
from kinlasso._errors import InputError
from kinlasso._input.arguments import check_arguments, resolve, resolve_solvers
from kinlasso._input.classes import refuse_one_class
from kinlasso._input.feature_groups import check_one_per_feature
from kinlasso._input.frames import Frame, default_names
from kinlasso._input.labels import as_vector, factorise
from kinlasso._input.matrices import as_matrix, check_finite
from kinlasso._input.outcomes import family_for, read_y, refuse_missing
from kinlasso._input.suspects.screening import AsIs
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.null import lambda_max
from kinlasso._interfaces.parameters import map_parameters
from kinlasso._interfaces.penalty import NonNegative
from kinlasso._interfaces.problem import Path
from kinlasso._interfaces.setup import Setup
from kinlasso._interfaces.traits import check_fields, traits
from kinlasso._model.outliers import ever_less_clipped, solves_both
from kinlasso._summaries.dask_frame import gathered


@dataclass(frozen=True, eq=False)
class RegularizationPath:
    """The solutions that `regularization_path` found, one for each λ.

    Attributes
    ----------
    lambdas : ndarray of shape (n_lambdas,)
        The values of λ, in the order given.
    coef : ndarray of shape (n_lambdas, n_features)
        The coefficients. For the family "multinomial", the shape is (n_lambdas, n_classes, n_features).
    intercept : ndarray of shape (n_lambdas,)
        The intercepts. For the family "multinomial", the shape is (n_lambdas, n_classes), and each row
        sums to 0.
    gap : ndarray of shape (n_lambdas,)
        The value that the stopping criterion reached, to be compared with `tol`.
    """

    lambdas: Floats
    coef: Floats
    intercept: Floats
    gap: Floats


def regularization_path(
    X: Any,
    y: Any,
    lambdas: Any = None,
    *,
    penalty: Any = "l1",
    family: Any = "gaussian",
    fit_intercept: bool = True,
    tol: float = 1e-6,
    feature_groups: Any = None,
    solver: Any = "auto",
    max_iter: int = 10_000,
) -> RegularizationPath:
    """Minimise the mean loss plus the penalty P(w; λ) for one task, along a path of λ with warm starts.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_rows, n_features)
        The features, which are not standardised.
    y : array-like of shape (n_rows,)
        Numbers, or class labels for "logistic" and "multinomial". For "binomial", two labels or proportions.
        For "cox" and "cox-efron", the columns time and event, or start, stop and event.
    lambdas : array-like, optional
        The values of λ, in any order, which the result keeps. The default is 100 values from λmax down to
        λmax/100, evenly spaced in the logarithm. λmax is the least λ at which all coefficients are 0.
    penalty : str or Penalty
        The penalty.
    family : str, Family or Loss
        The family, or its loss.
    fit_intercept : bool
        Whether to fit an unpenalised intercept. A Cox model has none.
    tol : float
        The duality gap at which the solver stops, relative to the loss with all coefficients zero and
        the intercept fitted. If the loss or the penalty has no conjugate, it bounds the distance to the
        subdifferential instead, relative to λmax.
    feature_groups : array-like of shape (n_features,), optional
        Each feature's group label, for a group penalty.
    solver : str or Solver
        The solver. "auto" takes the one of highest priority that accepts the problem.
    max_iter : int
        The most passes of the solver at each λ.

    Returns
    -------
    RegularizationPath
        The coefficients and the intercept at each λ.

    Examples
    --------
    On orthogonal features of unit variance, the Lasso soft-thresholds the least-squares coefficients (2, 1).

    >>> from kinlasso import regularization_path
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [3, 1, -1, -3]
    >>> abs(regularization_path(X, y, [1.5, 0.5]).coef).round(3).tolist()
    [[0.5, 0.0], [1.5, 0.5]]
    """
    X, y = gathered(X, y)
    check_arguments(tol=tol, max_iter=max_iter)
    family = family_for(family, y)
    setup = _setup(penalty, family, solver, bool(fit_intercept), float(tol), int(max_iter))
    X, shift = _finite_matrix(X), 0.0
    y, n_outputs = _outcomes(family, y, X)
    if not traits(family.loss).least_squares and (fit_intercept or family.has_baseline):
        X, shift = _near_origin(X)
    order, groups = _arrange(feature_groups, X.shape[1])
    if order is not None:
        X, setup = _reordered(X, setup, order)

    n = len(y)
    # Only a loss that sees all rows at once can tell their order, and X is fastest read as it lies.
    rows = np.arange(n) if traits(family.loss).separable else np.argsort(y[:, 0], kind="stable")
    data = Tasks(X, rows, np.array([0, n]), y[rows], np.ones(n), np.zeros((n_outputs, n)), groups)
    lambdas, path = _solve(setup, data, None if lambdas is None else _as_lambdas(lambdas))
    coef, intercept = path.coef[:, 0], path.intercept[:, 0]
    if order is not None:
        coef = coef[..., np.argsort(order)]
    if setup.fit_intercept and np.any(shift):
        intercept = intercept - coef @ shift
    if n_outputs == 1:
        return RegularizationPath(lambdas, coef[:, 0], intercept[:, 0], path.gap)
    return RegularizationPath(lambdas, coef, intercept - intercept.mean(axis=1, keepdims=True), path.gap)


def _solve(setup: Setup, data: Tasks, given: Floats | None) -> tuple[Floats, Path]:
    """Return the values of λ, and the solutions in their order."""
    problem = setup.problem(data, np.arange(1), shared=True)
    for clipped in ever_less_clipped(problem):  # A far outlier would swamp a robust loss's tolerance.
        lambdas = (lambda_max(clipped)[0] or 1.0) * np.geomspace(1, 0.01, 100) if given is None else given
        falling = np.argsort(-lambdas, kind="stable")
        path = setup.solve(clipped, lambdas[falling])
        if solves_both(path, clipped, problem):
            break
    setup._warn_unless_converged(path.gap.max(), " Standardising X may also help.")
    back = np.argsort(falling)
    return lambdas, Path(path.coef[back], path.intercept[back], path.gap[back])


def _setup(penalty: Any, family: Family, solver: Any, intercept: bool, tol: float, max_iter: int) -> Setup:
    # Unlike the estimators, a path leaves the fields of the penalty and the loss as given, y_scale included.
    penalty = resolve("penalty", penalty)
    check_fields(penalty)
    check_fields(family.loss)
    if unknown := family.unknown_fields:
        loss = type(family.loss).__name__
        raise InputError(f"A path learns no {unknown[0]}. Give it, as family={loss}({unknown[0]}=...).")
    nonnegative = isinstance(penalty, NonNegative)
    return Setup(
        family.loss,
        penalty.penalty if nonnegative else penalty,
        resolve_solvers(solver),
        fit_intercept=intercept and not family.has_baseline,
        nonnegative=nonnegative,
        tol=tol,
        max_iter=max_iter,
    )


def _finite_matrix(X: Any) -> Matrix:
    matrix = as_matrix(X)
    frame = Frame.of(X)
    check_finite(matrix, lambda: frame.columns if frame else default_names(matrix.shape[1]), squares=True)
    return matrix


def _near_origin(X: Matrix) -> tuple[Matrix, Any]:
    """Centre X if a column's mean is so large that it would swamp the gradients. Return X and the shift."""
    some = X[:: max(X.shape[0] // 64, 1)]
    if sparse.issparse(X) or not (np.abs(X[0]) > 100 * np.ptp(some, axis=0))[np.ptp(some, axis=0) > 0].any():
        return X, 0.0
    mean = X.mean(axis=0)
    return X - mean, mean


def _outcomes(family: Family, y: Any, X: Matrix) -> tuple[Floats, int]:
    """Return y as the loss takes it, and the number of linear predictors."""
    _, values, classes = read_y(family, y, X, AsIs.of(True))
    if (count := values.shape[1]) > 1:
        raise InputError(f"y has {count} columns, but a path is for one. TransferRegressor takes several.")
    refuse_missing(values)
    family.check(values[:, 0], np.arange(len(values)))
    if classes is not None:
        refuse_one_class(classes)
    count = len(classes or ())
    if count > 2 and (other := family.for_classes(count)) and other is not family:
        raise InputError(f"y has {count} classes, but this family needs two. Use family={other.name!r}.")
    return family.for_loss(values[:, 0], count), family.n_outputs(count)


def _arrange(labels: Any, n_features: int) -> tuple[Ints | None, Ints]:
    """Return the order of features that makes each group adjacent, or None if they are, and the bounds."""
    if labels is None:
        return None, np.arange(n_features + 1)
    check_one_per_feature("feature_groups", labels, n_features)
    codes = factorise(as_vector(labels, "feature_groups", n_features))[1]
    codes = np.where(codes < 0, -1 - np.arange(n_features), codes)  # No label means a group of its own.
    _, first, group = np.unique(codes, return_index=True, return_inverse=True)
    order = np.argsort(first[group], kind="stable")
    bounds = np.flatnonzero(np.diff(first[group][order], prepend=-1, append=-1))
    return None if (np.diff(order) > 0).all() else order, bounds


def _reordered(X: Matrix, setup: Setup, order: Ints) -> tuple[Matrix, Setup]:
    """Put the features in another order, and with them any parameters that the penalty has for each."""

    def moved(values: Any) -> Any:
        return np.take(values, order, axis=-1) if np.shape(values)[-1] == len(order) else values

    X = X[:, order] if sparse.issparse(X) else X.take(order, axis=1)
    return X, replace(setup, penalty=map_parameters(moved, setup.penalty))


def _as_lambdas(lambdas: Any) -> Floats:
    given = np.atleast_1d(np.asarray(lambdas, dtype=object))
    if not len(given) or not all(isinstance(lam, Real) and 0 <= float(lam) < np.inf for lam in given):
        raise InputError("lambdas must be one or more finite numbers, none of them negative.")
    return given.astype(np.float64)
