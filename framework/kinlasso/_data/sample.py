"""The moments of some rows, which are all that least squares sees of them."""

from dataclasses import dataclass, replace

import numpy as np

from kinlasso._data.arrays import Floats

_TINY = 1e-12
"""An eigenvalue of a correlation matrix below this is taken for rounding."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The number of some rows, their total weight, their weighted means and their scatter matrix about those.

    The sum of two samples has the rows of both.
    """

    rows: int
    mass: float
    mean: Floats
    scatter: Floats

    @classmethod
    def of(cls, values: Floats, weight: Floats) -> "Sample":
        """Reduce rows × columns to their moments. A constant column gets a scatter of exactly 0."""
        if not (mass := float(weight.sum())):
            return cls(len(values), 0.0, np.zeros(values.shape[1]), np.zeros((values.shape[1],) * 2))
        apart = values - values[0]  # No large mean then cancels the scatter.
        centre = weight @ apart / mass
        if (weight != 1).any():
            apart *= np.sqrt(weight)[:, None]
        return cls(len(values), mass, values[0] + centre, apart.T @ apart - mass * np.outer(centre, centre))

    def __add__(self, other: "Sample") -> "Sample":
        mass, apart = self.mass + other.mass, other.mean - self.mean
        share = other.mass / (mass or 1)
        scatter = self.scatter + other.scatter + np.outer(self.mass * share * apart, apart)
        return Sample(self.rows + other.rows, mass, self.mean + share * apart, scatter)

    def mapped(self, A: Floats, b: Floats | float = 0.0) -> "Sample":
        """Return the moments of A·z + b, for these rows z."""
        return replace(self, mean=A @ self.mean + b, scatter=A @ self.scatter @ A.T)

    @property
    def norms(self) -> Floats:
        """The roots of the scatter's diagonal, with 0 for a column that is constant but for rounding."""
        roots = np.sqrt(np.diag(self.scatter).clip(0))
        return np.where(roots > 16 * np.finfo(float).eps * abs(self.mean) * np.sqrt(self.mass), roots, 0)

    def spectrum(self) -> tuple[Floats, Floats]:
        """Return the correlation matrix's positive eigenvalues, the largest first, and their eigenvectors."""
        scale = np.where(self.norms, self.norms, np.inf)
        values, vectors = np.linalg.eigh(self.scatter / np.outer(scale, scale))
        kept = np.flatnonzero(values > _TINY)[::-1][: self.rows - 1]
        return values[kept], vectors[:, kept]

    def explained(self, products: Floats) -> tuple[float, int]:
        """Return the sum of squares explained of a further column with these products, and the rank."""
        values, vectors = self.spectrum()
        products = products / np.where(self.norms, self.norms, np.inf)
        return float(((products @ vectors) ** 2 / values).sum()), len(values)
