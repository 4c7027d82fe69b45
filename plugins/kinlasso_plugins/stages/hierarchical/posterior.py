"""The Gaussian posterior of the effects, given the variances.

The reduced rows have the covariance K = a·X·diag(d)·Xᵀ + diag(D), where D holds the noise and the tasks' own
effects. All else follows from α = P·y and from P, which is K⁻¹ with the fixed effects projected out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from kinlasso.plugin import Floats
from kinlasso_plugins.stages.hierarchical.rows import Reduced


@dataclass(frozen=True, eq=False)
class Variances:
    """The prior: u_j ~ N(0, a·d_j), v_tj ~ N(0, b_t·e_j), level_t ~ N(m, c) and noise ~ N(0, σ_t²)."""

    shared: float
    shared_relevance: Floats
    own: Floats
    own_relevance: Floats
    level: float
    noise: Floats


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Reduced rows with what stays the same while only the scalar variances change."""

    rows: Reduced
    relevance: Floats
    """The relative variances d of the shared effects."""
    directions: Floats
    """Features × fixed effects: the combinations of features whose shared effect has a prior of its own."""
    precision: Floats
    """The prior precision of each."""

    @cached_property
    def fixed(self) -> tuple[Floats, Floats]:
        """The columns of the fixed effects and their precisions. The last is the mean level, if any."""
        columns, is_mean = self.rows.X @ self.directions, np.arange(len(self.rows.y)) >= len(self.rows.task)
        if not is_mean.any():
            return columns, self.precision
        return np.column_stack([columns, is_mean]), np.append(self.precision, 0)


class Gaussian:
    """The posterior of one linear predictor.

    With few rows, K⁻¹ is F·Fᵀ for a triangular F. With many, it is diag(1/D) − F·Fᵀ, by Woodbury's identity.
    """

    def __init__(self, linear: LinearModel, prior: Variances) -> None:
        rows, self.linear, self.prior = linear.rows, linear, prior
        within = prior.noise[rows.task] + prior.own[rows.task] * rows.eigenvalues
        variance = np.concatenate([within, prior.level + prior.noise / rows.mass])[: len(rows.y)]
        if rows.kernel is None:
            root, deviations = variance[:, None] ** -0.5, np.sqrt(prior.shared * linear.relevance)
            weighted = rows.X * root
            factor = _inverse_factor(weighted.T @ weighted * deviations * deviations[:, None], 1.0)
            weighted *= root
            self._factor = _times_triangle(weighted, factor * deviations[:, None])
            self._sign, self._base = -1, 1 / variance
        else:
            self._factor = _inverse_factor(prior.shared * rows.kernel, variance)
            self._sign, self._base = 1, np.zeros(len(variance))

        columns, precision = linear.fixed
        solved = self._times(columns)
        covariance = np.linalg.inv(columns.T @ solved + np.diag(precision))
        self.fixed = covariance @ (solved.T @ rows.y)
        """The posterior mean of the fixed effects."""
        self.alpha = self._times((rows.y - columns @ self.fixed)[:, None])[:, 0]
        self._fixed_part = solved @ np.linalg.cholesky(covariance)
        diagonal = self._base + self._sign * _row_squares(self._factor) - _row_squares(self._fixed_part)
        self.diagonal = np.maximum(diagonal, 0)
        """The diagonal of P."""
        used = len(precision) - precision @ covariance.diagonal()
        self.shared_dof = max(len(variance) - self.diagonal @ variance - used, 0.0)
        """The effective number of shared effects."""
        self.score = self.alpha @ rows.X * np.sqrt(linear.relevance)
        """Xᵀα·√d, of which the shared effects are a multiple."""

    @cached_property
    def own_scores(self) -> Floats:
        """X_tᵀα_t for each task, of which its own effects are a multiple."""
        rows = self.linear.rows
        scores = np.empty((len(rows.mass), rows.X.shape[1]))
        for tasks, (alpha, X) in rows.stacked(self.alpha[:, None], rows.X):
            scores[tasks] = (alpha.mT @ X)[:, 0]
        return scores

    def information(self) -> tuple[Floats, Floats]:
        """Return x_jᵀP·x_j for each feature, and the sum of b_t times that in each task's rotated rows."""
        rows, sign, factor = self.linear.rows, self._sign, self._factor
        if rows.kernel is None:
            shared = self._base @ rows.X**2 - _row_squares(rows.X.T @ factor)
        else:
            shared = _row_squares(_times_triangle(rows.X.T, factor))
        shared -= _row_squares(rows.X.T @ self._fixed_part)
        own = np.zeros(len(shared))
        for tasks, (X, F, fixed, base) in rows.stacked(rows.X, factor, self._fixed_part, self._base[:, None]):
            block = base * np.eye(X.shape[1]) + sign * (F @ F.mT) - fixed @ fixed.mT
            own += self.prior.own[tasks] @ np.einsum("tij,tij->tj", X, block @ X).clip(0)
        return shared.clip(0), own

    def average_information(self) -> Floats:
        """Return VᵀP·V, where V holds the parts of y that are put down to u and to the v_t."""
        rows, prior, split = self.linear.rows, self.prior, len(self.linear.rows.task)
        parts = np.zeros((len(rows.y), 2))
        parts[:, 0] = rows.X @ (prior.shared * np.sqrt(self.linear.relevance) * self.score)
        parts[:split, 1] = prior.own[rows.task] * rows.eigenvalues * self.alpha[:split]
        fixed, rest = parts.T @ self._fixed_part, parts.T @ self._factor
        return np.asarray(parts.T * self._base @ parts + self._sign * rest @ rest.T - fixed @ fixed.T)

    def _times(self, columns: Floats) -> Floats:
        """Multiply by K⁻¹."""
        return self._base[:, None] * columns + self._factor @ (self._sign * (self._factor.T @ columns))


def _inverse_factor(matrix: Floats, diagonal: Floats | float) -> Floats:
    """Return the upper triangular F with F·Fᵀ = (matrix + diag(diagonal))⁻¹. The matrix is overwritten."""
    if not len(matrix):
        return matrix
    # The extra 1e-12 keeps rounding from making it singular.
    matrix.flat[:: len(matrix) + 1] = diagonal + matrix.diagonal() * (1 + 1e-12)
    lower, failed = linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The hierarchical model's covariance is not positive definite.")
    return np.asarray(linalg.lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T)


def _times_triangle(matrix: Floats, upper: Floats) -> Floats:
    """Return matrix·upper in half the time of a full product."""
    if not matrix.size:
        return matrix
    if matrix.flags.f_contiguous:
        return np.asarray(linalg.blas.dtrmm(1, upper.T, matrix, side=1, lower=True, trans_a=True))
    return np.asarray(linalg.blas.dtrmm(1, upper.T, matrix.T, lower=True).T)


def _row_squares(matrix: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))
