"""What an error is for each kind of outcome: how it becomes a standard score, and a score a value of y."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import special, stats

from kinlasso.plugin import Floats, InputError, StoredFamily

Shape: TypeAlias = dict[str, float]
"""The parameters of an outcome's distribution that all tasks share."""

_LARGE = 1e6
"""A count whose mean or deviation exceeds this is as good as continuous."""
_RAREST = 1e-15


class Residuals(ABC):
    """A distribution of y around a linear predictor η. It may be rough, as its scores are calibrated."""

    @abstractmethod
    def shape(self, y: Floats, eta: Floats, weight: Floats) -> Shape:
        """Describe what the distribution needs to know of all rows."""

    @property
    @abstractmethod
    def trends(self) -> Floats:
        """The values to try of how the deviation changes with η. The first is the usual one."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """Return the prediction of y."""

    @abstractmethod
    def deviation(self, eta: Floats, shape: Shape, trend: Floats) -> Floats:
        """Return the standard deviation of y, but for a factor that each task has."""

    @abstractmethod
    def reach(self, y: Floats) -> float:
        """Return the number of deviations beyond which an error is an outlier, and counts no more."""

    @abstractmethod
    def scores(self, y: Floats, eta: Floats, deviation: Floats, shape: Shape) -> Floats:
        """Return scores that are standard normal if the distribution is right."""

    @abstractmethod
    def outcomes(self, scores: Floats, eta: Floats, deviation: Floats, shape: Shape) -> Floats:
        """Return the values of y that have some scores."""


class Differences(Residuals):
    """A real y less its prediction. The deviation may rise or fall along a line in the prediction."""

    def shape(self, y: Floats, eta: Floats, weight: Floats) -> Shape:
        varies = eta.std() > 1e-9 * abs(y).max()
        return {"centre": float(eta.mean()), "unit": float(eta.std()) if varies else np.inf}

    @property
    def trends(self) -> Floats:
        steps = np.array([0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1])
        return np.concatenate([[0], steps, -steps])

    def mean(self, eta: Floats) -> Floats:
        return eta

    def deviation(self, eta: Floats, shape: Shape, trend: Floats) -> Floats:
        return np.maximum(1 + trend * (eta - shape["centre"]) / shape["unit"], 0.2)

    def reach(self, y: Floats) -> float:
        return 3.0

    def scores(self, y: Floats, eta: Floats, deviation: Floats, shape: Shape) -> Floats:
        return (y - eta) / deviation

    def outcomes(self, scores: Floats, eta: Floats, deviation: Floats, shape: Shape) -> Floats:
        return eta + scores * deviation


@dataclass(frozen=True)
class QuantileResiduals(Residuals):
    """Dunn and Smyth's randomised quantile residuals of an amount whose variance goes as μ·(1 + α·μ).

    Whole counts are negative binomial. Other amounts are gamma, and if some are 0, that value has the
    probability that it has in a Tweedie distribution of power 1.5.
    """

    stored: StoredFamily

    def shape(self, y: Floats, eta: Floats, weight: Floats) -> Shape:
        whole, typical = self.stored.power == 1 and not (y % 1).any(), np.exp(np.log(self.mean(eta)).mean())
        if self.stored.power == 1 and not whole and np.ptp(weight):
            raise InputError(
                "The error of a rate depends on its exposure, which new rows do not tell. Fit the counts,"
                " with the logarithm of the exposure as their offset."
            )
        return {"whole": float(whole), "zeros": float(not y.all()), "typical": float(typical)}

    @property
    def trends(self) -> Floats:
        """The share of α·μ² in the variance at a typical mean. It is 0 for Poisson and 1 for gamma."""
        return np.array([np.clip(self.stored.power - 1, 0, 1), 0, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 1])

    def mean(self, eta: Floats) -> Floats:
        return np.asarray(np.exp(self.stored.on_usual_scale(eta).clip(-60, 60)))

    def deviation(self, eta: Floats, shape: Shape, trend: Floats) -> Floats:
        mean = self.mean(eta)
        return np.asarray(np.sqrt(mean * (1 - trend + trend * mean / shape["typical"])))

    def reach(self, y: Floats) -> float:
        return float(5 * np.sqrt(len(y) / max(int(np.count_nonzero(y)), 1)))

    def scores(self, y: Floats, eta: Floats, deviation: Floats, shape: Shape) -> Floats:
        mean = self.mean(eta)
        if shape["whole"]:
            below, upto = stats.nbinom.cdf([y - 1, y], *_negative_binomial(mean, deviation))
        else:
            zero, form, scale = _gamma(mean, deviation, shape["zeros"])
            upto = zero + (1 - zero) * special.gammainc(form, y / scale)
            below = upto * (y > 0)
        chance = below + np.random.default_rng(0).random(len(y)) * (upto - below)
        return np.asarray(special.ndtri(chance.clip(_RAREST, 1 - _RAREST)))

    def outcomes(self, scores: Floats, eta: Floats, deviation: Floats, shape: Shape) -> Floats:
        mean, chance = self.mean(eta), special.ndtr(scores).clip(_RAREST, 1 - _RAREST)
        zero, form, scale = _gamma(mean, deviation, shape["zeros"] and not shape["whole"])
        y: Floats = scale * special.gammaincinv(form, ((chance - zero) / (1 - zero)).clip(0, 1 - _RAREST))
        if shape["whole"]:
            y, small = y.round(), np.maximum(mean, deviation) < _LARGE
            y[small] = stats.nbinom.ppf(chance[small], *_negative_binomial(mean[small], deviation[small]))
        return y


def _negative_binomial(mean: Floats, deviation: Floats) -> tuple[Floats, Floats]:
    """Return scipy's parameters n and p. The variance is at least Poisson's."""
    excess = np.maximum(deviation**2 / mean - 1, 1e-4)
    return mean / excess, 1 / (1 + excess)


def _gamma(mean: Floats, deviation: Floats, has_zeros: float) -> tuple[Floats, Floats, Floats]:
    """Return the probability of 0, and the shape and the scale of the other values, by their moments."""
    ratio = ((mean / deviation) ** 2).clip(1e-8, 1e12)
    positive = -np.expm1(-2 * ratio) if has_zeros else np.ones_like(ratio)
    form = 1 / (positive / ratio - (1 - positive))
    return 1 - positive, form, mean / positive / form
