"""A separable loss for a mean that is an amount or a probability, evaluated on whole arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

from kinlasso.plugin import Floats, Loss, StoredFamily, derivatives, kernel, loss_value, traits

_PROBES = np.array([-1.3, 0.2, 1.1])
"""The values of η at which a loss shows its form."""


@dataclass(frozen=True, eq=False)
class RowLoss:
    """A loss with its link. Its form is read from its derivatives, so its name never counts."""

    loss: Loss
    link: StoredFamily

    def at(self, y: Floats, eta: Floats) -> Floats:
        """Return the loss and its first two derivatives, as 3 × rows."""
        found = np.empty((3, len(eta)))
        _evaluate(self.loss, np.array(y, np.float64), eta.clip(*self._range), found)
        return found

    @property
    def is_bounded(self) -> bool:
        """Whether the mean is a probability."""
        return traits(self.loss).outcome == "binary"

    def mean(self, eta: Floats) -> Floats:
        usual = self.link.on_usual_scale(eta.clip(*self._range))
        return np.asarray(special.expit(usual) if self.is_bounded else np.exp(usual))

    def predictor(self, mean: Floats) -> Floats:
        """Apply the link."""
        return self._from_usual_scale(special.logit(mean) if self.is_bounded else np.log(mean))

    def best_intercept(self, y: Floats, eta: Floats, weight: Floats) -> float:
        """Return the constant to add to η for the least loss. The outcomes must be informative."""
        if self.is_poisson:
            return float(np.log(weight @ y) - special.logsumexp(eta, b=weight))

        def slope(shift: float) -> float:
            return float(weight @ self.at(y, eta + shift)[1])

        bracket = self._range[0] - eta.max(), self._range[1] - eta.min()
        middle = self.predictor(np.array([weight @ y / weight.sum()]))[0]
        if slope(low := middle - eta.max() - 1) < 0 < slope(high := middle - eta.min() + 1):
            bracket = low, high
        return float(optimize.brentq(slope, *bracket, maxiter=2000))

    def information(self, eta: Floats) -> Floats:
        """Return the expected second derivative, which Fisher's scoring uses."""
        return np.asarray(self.at(self.mean(eta), eta)[2])

    @cached_property
    def is_deviance(self) -> bool:
        """Whether the derivative is a multiple of the mean less y, so that rows enter through sums of y."""
        far = np.array([0.001, 0.4, 0.999] if self.is_bounded else [0.001, 2.0, 1000.0])
        eta, y = (own.ravel() for own in np.meshgrid(_PROBES, far))
        multiples = (self.at(y, eta)[1] / (self.mean(eta) - y)).reshape(len(far), -1)
        return bool(np.allclose(multiples, multiples[0]) and (multiples > 0).all())

    @cached_property
    def is_canonical(self) -> bool:
        """Whether that multiple is 1."""
        return bool(np.allclose(self.at(np.full(3, 0.4), _PROBES)[1], self.mean(_PROBES) - 0.4))

    @property
    def is_poisson(self) -> bool:
        """Whether an offset acts as a weight on the mean, which is then a rate."""
        return self.is_canonical and self.link.has_usual_link and not self.is_bounded

    @cached_property
    def _range(self) -> Floats:
        """The least and the greatest η at which the loss is evaluated, so that nothing in it overflows."""
        return self._from_usual_scale(np.array([-1.0, 1.0]) * (200 if self.link.has_usual_link else 30))

    def _from_usual_scale(self, usual: Floats) -> Floats:
        """Return the η that has some log odds or log mean, by bisection on the scale of asinh."""
        if self.link.has_usual_link:
            return usual
        found = np.zeros_like(usual)
        for step in 32 * 0.5 ** np.arange(56):
            found += np.where(self.link.on_usual_scale(np.sinh(found)) < usual, step, -step)
        return np.sinh(found)


@kernel
def _evaluate(loss: Loss, y: Floats, eta: Floats, found: Floats) -> None:
    for i in range(len(y)):
        first, second = derivatives(loss, y[i], eta[i])
        found[0, i] = loss_value(loss, y[i], eta[i])
        found[1, i] = first
        found[2, i] = second
