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
    def scaled(self) -> Floats:
        """X·diag(√d)."""
        return self.rows.X * np.sqrt(self.relevance)

    @cached_property
    def kernel(self) -> Floats | None:
        """X·diag(d)·Xᵀ, if there are fewer rows than features."""
        return self.scaled @ self.scaled.T if len(self.scaled) < 1.3 * len(self.relevance) else None

    @cached_property
    def fixed(self) -> tuple[Floats, Floats]:
        """The columns of the fixed effects and their precisions. The last is the mean level, if any."""
        columns, is_mean = self.rows.X @ self.directions, np.arange(len(self.rows.y)) >= len(self.rows.task)
        if not is_mean.any():
            return columns, self.precision
        return np.c_[columns, is_mean], np.r_[self.precision, 0]


class Gaussian:
    """The posterior of one linear predictor. P is F·Fᵀ − G·Gᵀ, where F is diagonal if there are many rows."""

    def __init__(self, linear: LinearModel, prior: Variances) -> None:
        rows, self.linear, self.prior = linear.rows, linear, prior
        within = prior.noise[rows.task] + prior.own[rows.task] * rows.eigenvalues
        self.variance = np.r_[within, prior.level + prior.noise / rows.mass][: len(rows.y)]
        root = self.variance**-0.5
        if linear.kernel is None:
            weighted = linear.scaled * (np.sqrt(prior.shared) * root)[:, None]
            factor = _inverse_factor(weighted.T @ weighted)
            self._plus, self._minus = root, root[:, None] * (weighted @ factor)
        else:
            factor = _inverse_factor(linear.kernel * (prior.shared * root) * root[:, None])
            self._plus, self._minus = root[:, None] * factor, np.empty((len(root), 0))

        columns, precision = linear.fixed
        solved = self._times(columns)
        covariance = np.linalg.inv(columns.T @ solved + np.diag(precision))
        self.fixed = covariance @ (solved.T @ rows.y)
        """The posterior mean of the fixed effects."""
        self.alpha = self._times((rows.y - columns @ self.fixed)[:, None])[:, 0]
        self._fixed_part = solved @ np.linalg.cholesky(covariance)
        own = self._plus**2 if self._plus.ndim == 1 else _row_squares(self._plus)
        self.diagonal = np.maximum(own - _row_squares(self._minus) - _row_squares(self._fixed_part), 0)
        """The diagonal of P."""
        used = len(precision) - precision @ covariance.diagonal()
        self.shared_dof = max(len(root) - self.diagonal @ self.variance - used, 0.0)
        """The effective number of shared effects."""
        self.score = self.alpha @ linear.scaled
        """Xᵀα·√d, of which the shared effects are a multiple."""

    def own_scores(self) -> Floats:
        """Return X_tᵀα_t for each task, of which its own effects are a multiple."""
        return np.array([self.alpha[span] @ self.linear.rows.X[span] for span in self._spans()])

    def information(self) -> tuple[Floats, Floats]:
        """Return x_jᵀP·x_j for each feature: over all rows, and over each task's rotated rows alone."""
        X, minus = self.linear.rows.X, np.c_[self._minus, self._fixed_part]
        if self._plus.ndim == 1:
            shared = self._plus**2 @ X**2
            blocks = (np.diag(self._plus[span] ** 2) for span in self._spans())
        else:
            shared = _row_squares(X.T @ self._plus)
            blocks = (self._plus[span] @ self._plus[span].T for span in self._spans())
        own = [
            np.einsum("ij,ij->j", X[span], (block - minus[span] @ minus[span].T) @ X[span])
            for block, span in zip(blocks, self._spans(), strict=True)
        ]
        return np.maximum(shared - _row_squares(X.T @ minus), 0), np.maximum(own, 0)

    def _spans(self) -> list[slice]:
        bounds = np.searchsorted(self.linear.rows.task, np.arange(len(self.prior.own) + 1))
        return list(map(slice, bounds[:-1], bounds[1:]))

    def _times(self, columns: Floats) -> Floats:
        """Multiply by K⁻¹."""
        if self._plus.ndim == 2:
            return np.asarray(self._plus @ (self._plus.T @ columns))
        return np.asarray(self._plus[:, None] ** 2 * columns - self._minus @ (self._minus.T @ columns))


def _inverse_factor(matrix: Floats) -> Floats:
    """Return F with F·Fᵀ = (I + matrix)⁻¹. The matrix is overwritten."""
    if not len(matrix):
        return matrix
    # The extra 1e-12 keeps rounding from making it singular.
    matrix.flat[:: len(matrix) + 1] = 1 + matrix.diagonal() * (1 + 1e-12)
    upper = linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.lapack.dtrtri(upper, overwrite_c=True)[0])


def _row_squares(matrix: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))
