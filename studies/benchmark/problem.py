"""A path problem, and the duality gap by which every solver is judged."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import entr, expit


@dataclass
class Problem:
    """The mean loss plus λ·Σ √size·‖group‖ over groups of `size` adjacent features: for 1, the Lasso.

    Least squares has an intercept. Logistic regression has none, since not every peer can fit one.
    """

    X: np.ndarray
    y: np.ndarray
    logistic: bool = False
    size: int = 1
    lambdas: np.ndarray = field(init=False)

    def __post_init__(self):
        residual = self.y - (0.5 if self.logistic else self.y.mean())
        self.lambdas = self._dual_norm(residual[None]) * np.geomspace(1, 0.01, 100)

    def gap(self, coef):
        """The largest gap along a path, lambdas × features, relative to the objective at zero.

        The dual point is the residual, scaled down until it is feasible.
        """
        eta, y = (self.X @ coef.T).T, self.y
        residual = y - expit(eta) if self.logistic else y - eta - (y - eta).mean(axis=1, keepdims=True)
        dual = residual / np.maximum(self._dual_norm(residual) / self.lambdas, 1)[:, None]
        if self.logistic:
            null, rows = np.log(2), np.logaddexp(0, eta) - y * eta - entr(y - dual) - entr(1 - y + dual)
        else:
            null, rows = y.var() / 2, (residual**2 + dual**2) / 2 - dual * (y - y.mean())
        penalty = self.lambdas * np.sqrt(self.size) * self._lengths(coef).sum(axis=1)
        return float((rows.mean(axis=1) + penalty).max() / null)

    def _dual_norm(self, residual):
        return self._lengths(residual @ self.X / len(self.y)).max(axis=1) / np.sqrt(self.size)

    def _lengths(self, values):
        return np.linalg.norm(values.reshape(len(values), -1, self.size), axis=2)
