"""The Gaussian, Poisson and binomial likelihoods of one task, each with its canonical link."""

from functools import cached_property

import numpy as np
from scipy import optimize, special

from kinlasso.plugin import Bools, Floats, Likelihood, Quadratic

TINY = 1e-9
"""Standardised features that differ by no more than this are equal."""
_RANGE = 200.0


def relative_exp(eta: Floats) -> Floats:
    """Return exp η over its largest value, but at least exp(−200), so that no sum of them is 0."""
    return np.asarray(np.exp((eta - eta.max()).clip(-_RANGE)))


def logistic_intercept(y: Floats, eta: Floats, weight: Floats) -> float:
    """Return the shift of the log odds at which the event is expected as often as it is seen."""
    overall = special.logit(np.average(y, weights=weight))
    bracket = overall - eta.max() - 1, overall - eta.min() + 1
    return float(optimize.brentq(lambda shift: weight @ (y - special.expit(eta + shift)), *bracket))


class GaussianLikelihood(Likelihood):
    """Least squares, whose variance is unknown."""

    is_quadratic = is_collapsible = True

    def around(self, eta: Floats) -> Quadratic:
        residual = self.y[:, 0] - self.offset - eta
        return Quadratic(self.weight * (residual - np.average(residual, weights=self.weight)), self.weight)

    def separating(self, X: Floats) -> Bools:
        return np.zeros(X.shape[1], bool)

    @property
    def events(self) -> float:
        return np.inf if np.ptp(self.y[:, 0] - self.offset) > 0 else 0.0

    @property
    def dispersion_range(self) -> tuple[float, float]:
        return 0.0, np.inf


class _OfCounts(Likelihood):
    """A likelihood of counts, or of their means over the trials or the exposure that the weights give."""

    @cached_property
    def is_averaged(self) -> bool:
        return bool((self.y % 1).any())

    @property
    def copies(self) -> Floats:
        # The trials of a proportion, and the exposure of a rate, make one precise row and not many.
        return np.ones_like(self.weight) if self.is_averaged else super().copies

    @property
    def dispersion_range(self) -> tuple[float, float]:
        totals = self.y[:, 0] * self.weight / self.sampling_weight
        return float(np.allclose(totals, totals.round())), np.inf

    def total(self, values: Floats) -> float:
        # Sampling weights have an arbitrary scale, which must not make events seem many or few.
        return float((self.weight if self.is_averaged else self.copies) @ values)


class PoissonLikelihood(_OfCounts):
    """The likelihood of counts or rates, which may be overdispersed."""

    is_collapsible = True

    def around(self, eta: Floats) -> Quadratic:
        y, relative = self.y[:, 0], relative_exp(eta + self.offset)
        mean = relative * (self.weight @ y) / (self.weight @ relative)
        return Quadratic(self.weight * (y - mean), self.weight * mean)

    def separating(self, X: Floats) -> Bools:
        return _lie_apart(X[self.y[:, 0] > 0], X)

    @property
    def events(self) -> float:
        return self.total(self.y[:, 0])


class BinomialLikelihood(_OfCounts):
    """The likelihood of two classes, or of proportions, which may be overdispersed."""

    def around(self, eta: Floats) -> Quadratic:
        y, weight, eta = self.y[:, 0], self.weight, eta + self.offset
        eta = eta + logistic_intercept(y, eta, weight)
        mean = special.expit(eta)
        return Quadratic(weight * (y - mean), weight * mean * special.expit(-eta))

    def separating(self, X: Floats) -> Bools:
        return _lie_apart(X[self.y[:, 0] > 0], X[self.y[:, 0] < 1])

    @property
    def events(self) -> float:
        return min(self.total(self.y[:, 0]), self.total(1 - self.y[:, 0]))

    @property
    def dispersion_range(self) -> tuple[float, float]:
        return super().dispersion_range if self.is_averaged else (1.0, 1.0)


def _lie_apart(some: Floats, others: Floats) -> Bools:
    """Mark the columns that vary, and in which some rows all lie on one side of the others."""
    above, below = some.min(axis=0) - others.max(axis=0), others.min(axis=0) - some.max(axis=0)
    return np.asarray((np.maximum(above, below) > -TINY) & (np.minimum(above, below) < -TINY))
