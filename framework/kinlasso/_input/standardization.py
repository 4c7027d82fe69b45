"""Standardisation of X into groups of adjacent columns, and its inverse for coefficients."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Floats, Ints, Matrix

_MANY = 10_000
"""With more columns than this, and than entries, a sparse X is fitted without its constant columns."""
_CELLS = 2**18
"""A step reads this many cells of X at once, so that its temporary arrays stay small."""


@dataclass(frozen=True, eq=False)
class Standardization:
    """Column k of `X` is (feature `source[k]` − shift)·factor. Groups that overlap have copies."""

    X: Matrix
    source: Ints
    groups: Ints
    """The bounds of the groups of columns."""
    shift: Floats
    factor: Floats
    """Each feature is multiplied by its factor, which is 0 if the feature is constant."""
    deviation: Floats
    """Each feature's weighted standard deviation."""

    @classmethod
    def of(
        cls,
        X: Matrix,
        weight: Floats,
        groups: list[list[int]],
        *,
        centre: bool,
        standardize: bool,
        known: Floats | None = None,
    ) -> "Standardization":
        """Standardise by the rows' weights. After `groups`, each other feature is a group of its own.

        The deviations are those of X, unless they are `known`.
        """
        mean, deviation, full = column_moments(X, weight)
        deviation = deviation if known is None else known
        # A sparse column is centred only if it has no zeros to fill.
        shift = np.where(full, mean, 0) if centre else np.zeros_like(mean)
        # Without an intercept, a constant column is the user's own.
        spread = deviation if centre else np.where(deviation > 0, deviation, abs(mean))
        factor = np.divide(1, spread if standardize else 1, out=np.zeros_like(mean), where=spread > 0)

        grouped = np.array([j for members in groups for j in members], dtype=np.intp)
        alone = np.ones(X.shape[1], bool)
        if sparse.issparse(X) and X.shape[1] > max(X.nnz, _MANY) and factor.any():
            alone = factor > 0  # The cost of a fit then follows the entries, and not the empty columns.
        alone[grouped] = False
        source = np.r_[grouped, np.flatnonzero(alone)]
        sizes = [*map(len, groups), *[1] * (len(source) - len(grouped))]
        if sparse.issparse(X):
            X = X[:, source] if groups or not alone.all() else X.copy()
            X.data = (X.data - shift[source][X.indices]) * factor[source][X.indices]
            X.eliminate_zeros()
            X.sort_indices()
            if X.nnz < 2**31:  # Kernels are compiled anew for each type of index.
                X.indices, X.indptr = (index.astype(np.int32, copy=False) for index in (X.indices, X.indptr))
        else:
            X = np.take(X, source, axis=1) if groups else np.array(X, order="C")
            X -= shift[source]
            X *= factor[source]
        return cls(X, source, np.cumsum([0, *sizes]), shift, factor, deviation)

    def in_user_units(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """Convert coefficients on the standardised columns, and intercepts, to the original features."""
        summed = np.zeros((*coef.shape[:-1], len(self.factor)))
        np.add.at(summed.T, self.source, coef.T)
        summed *= self.factor
        return summed + 0.0, intercept - summed @ self.shift  # Adding 0.0 clears negative zeros.

    def in_column_units(self, coef: Floats) -> Floats:
        """Convert coefficients to the standardised columns. A feature's copies get equal parts."""
        scale = self.factor * np.bincount(self.source, minlength=len(self.factor))
        return np.divide(coef, scale, out=np.zeros_like(coef), where=scale > 0)[..., self.source]


def column_moments(X: Matrix, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each column's weighted mean and standard deviation, and whether it has no implicit zeros."""
    share, n_features = weight / weight.sum(), X.shape[1]
    if sparse.issparse(X):
        mean, entry = share @ X, np.repeat(share, np.diff(X.indptr))
        full = np.bincount(X.indices, entry > 0, n_features) == np.count_nonzero(share)
        mean += full * np.bincount(X.indices, entry * (X.data - mean[X.indices]), n_features)
        zeros = np.where(full, 0, np.maximum(1 - np.bincount(X.indices, entry, n_features), 0))
        variance = (
            np.bincount(X.indices, entry * (X.data - mean[X.indices]) ** 2, n_features) + zeros * mean**2
        )
    else:
        mean, full = share @ X, np.ones(n_features, dtype=bool)
        error, variance = np.zeros(n_features), np.zeros(n_features)
        step = max(_CELLS // n_features, 1)
        for first in range(0, len(X), step):
            part, apart = share[first : first + step], X[first : first + step] - mean
            error += part @ apart
            variance += part @ np.square(apart, out=apart)
        mean, variance = mean + error, np.maximum(variance - error**2, 0)
    deviation = np.sqrt(variance)
    return mean, np.where(deviation > 4 * np.finfo(float).eps * abs(mean), deviation, 0), full
