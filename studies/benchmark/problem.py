"""A path problem, and the duality gap by which every solver is judged."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import entr, expit, kl_div, logsumexp, rel_entr, softmax


@dataclass
class Problem:
    """The mean loss plus λ·Σ √size·‖group‖ over groups of `size` adjacent features: for 1, the Lasso.

    Only least squares has an intercept, since not every peer can fit one in the other families. For Cox, y
    is time and event, in order of time and without ties.
    """

    X: np.ndarray
    y: np.ndarray
    family: str = "gaussian"
    size: int = 1
    lambdas: np.ndarray = field(init=False)

    def __post_init__(self):
        zero = np.zeros((1, self.outputs, len(self.y)))
        self.lambdas = self._dual_norm(self._expansion(zero)[1]) * np.geomspace(1, 0.01, 100)

    @property
    def outputs(self):
        return int(self.y.max()) + 1 if self.family == "multinomial" else 1

    def gap(self, coef):
        """The largest gap along a path, lambdas × (outputs·features), relative to the objective at zero.

        The dual point is the residual, scaled down until it is feasible.
        """
        eta = (self.X @ coef.reshape(-1, self.X.shape[1]).T).T.reshape(len(coef), self.outputs, -1)
        residual = self._expansion(eta)[1]
        scale = 1 / np.maximum(self._dual_norm(residual) / self.lambdas, 1)
        of_loss = self._expansion(eta, scale[:, None, None])[2] - scale * (residual * eta).sum(axis=(1, 2))
        penalty = self.lambdas * np.sqrt(self.size) * self._lengths(coef).sum(axis=1)
        return float((of_loss + len(self.y) * penalty).max() / self._expansion(0 * eta[:1])[0][0])

    def _expansion(self, eta, scale=1.0):
        """The loss, its residual, and the Fenchel–Young gap between η and the residual times `scale`."""
        y = self.y
        if self.family == "gaussian":
            residual = y - eta - (y - eta).mean(axis=2, keepdims=True)
            loss, slack = residual**2 / 2, ((1 - scale) * residual) ** 2 / 2
        elif self.family == "logistic":
            mean, residual = expit(eta), y - expit(eta)
            loss, dual = np.logaddexp(0, eta) - y * eta, y - scale * residual
            slack = np.logaddexp(0, eta) - dual * eta - entr(dual) - entr(1 - dual)
        elif self.family == "poisson":
            mean, residual = np.exp(eta), y - np.exp(eta)
            loss, slack = kl_div(y, mean), kl_div(y - scale * residual, mean)
        elif self.family == "multinomial":
            y, mean = np.eye(self.outputs)[y.astype(int)].T, softmax(eta, axis=1)
            loss = y * (logsumexp(eta, axis=1, keepdims=True) - eta)
            residual, slack = y - mean, rel_entr(y - scale * (y - mean), mean)
        else:  # The conjugate has no closed form, so convexity bounds its share.
            event, log_risk = y[:, 1], np.logaddexp.accumulate(eta[..., ::-1], axis=2)[..., ::-1]
            residual = event - np.exp(eta) * np.cumsum(event * np.exp(-log_risk), axis=2)
            loss = event * (log_risk - eta)
            slack = (1 - scale) * loss
        return loss.sum(axis=(1, 2)), residual, slack.sum(axis=(1, 2))

    def _dual_norm(self, residual):
        gradient = (residual.reshape(-1, len(self.y)) @ self.X).reshape(len(residual), -1) / len(self.y)
        return self._lengths(gradient).max(axis=1) / np.sqrt(self.size)

    def _lengths(self, values):
        return np.linalg.norm(values.reshape(len(values), -1, self.size), axis=2)
