"""The moments of some rows, which are all that least squares sees of them."""

from typing import NamedTuple

import numpy as np

from kinlasso._data.arrays import Floats

_TINY = 1e-12
"""An eigenvalue of a correlation matrix below this is taken for rounding."""


class Sample(NamedTuple):
    """The moments of some rows.

    Attributes
    ----------
    rows : int
        The number of rows.
    mass : float
        The sum of their weights.
    mean : ndarray of shape (n_columns,)
        The weighted means.
    scatter : ndarray of shape (n_columns, n_columns)
        The weighted sums of products of the deviations from the means.
    """

    rows: int
    mass: float
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, values: Floats, weight: Floats) -> "Sample":
        """Reduce rows to their moments.

        Parameters
        ----------
        values : ndarray of shape (n_rows, n_columns)
            At least one row.
        weight : ndarray of shape (n_rows,)
            The rows' weights.

        Returns
        -------
        Sample
            The moments, in which a constant column has a scatter of exactly 0.
        """
        apart, mass = values - values[0], float(weight.sum())  # No large mean then cancels the scatter.
        centre = weight @ apart / mass
        if (weight != 1).any():
            apart *= np.sqrt(weight)[:, None]
        return cls(len(values), mass, values[0] + centre, apart.T @ apart - mass * np.outer(centre, centre))

    def explained(self, products: Floats) -> tuple[float, int]:
        """Regress a further column on these.

        Parameters
        ----------
        products : ndarray of shape (n_columns,)
            The further column's entries in the scatter matrix.

        Returns
        -------
        tuple of (float, int)
            The sum of squares that these columns explain, and their rank.
        """
        scale, values, vectors = spectrum(self, self.rows - 1)
        products = np.divide(products, scale, out=np.zeros_like(scale), where=scale > 0)
        return float(((products @ vectors) ** 2 / values).sum()), len(values)


def mapped(sample: Sample, A: Floats) -> Sample:
    """Return the moments of A·z, for the sample's rows z."""
    return sample._replace(mean=A @ sample.mean, scatter=A @ sample.scatter @ A.T)


def deviations(sample: Sample) -> Floats:
    """Return the roots of the scatter's diagonal, with 0 for a column that is constant but for rounding."""
    roots = np.sqrt(np.diag(sample.scatter).clip(0))
    return np.where(roots > 16 * np.finfo(float).eps * abs(sample.mean) * np.sqrt(sample.mass), roots, 0)


def spectrum(sample: Sample, most: int) -> tuple[Floats, Floats, Floats]:
    """Return the deviations, and at most `most` eigenvalues and eigenvectors of the correlation matrix."""
    scale = deviations(sample)
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    values, vectors = np.linalg.eigh(sample.scatter * np.outer(inverse, inverse))
    kept = np.flatnonzero(values > _TINY)[::-1][:most]
    return scale, values[kept], vectors[:, kept]
