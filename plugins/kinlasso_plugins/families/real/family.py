"""The family of real numbers."""

from functools import partial

import numpy as np

from kinlasso.plugin import Floats, Likelihood, Measures, Recalibrator, traits
from kinlasso_plugins.families.likelihoods import GaussianLikelihood
from kinlasso_plugins.families.real.measures import RealMeasures, recalibrate
from kinlasso_plugins.families.uncensored import Uncensored
from kinlasso_plugins.losses import Huber


class Real(Uncensored):
    """Real numbers, which the linear predictor estimates directly."""

    @property
    def measures(self) -> Measures:
        return RealMeasures(self.stored)

    @property
    def recalibration(self) -> Recalibrator | None:
        if isinstance(self.loss, Huber):
            return partial(recalibrate, robust=True)
        # Another loss may estimate a quantile, which least squares would move to the mean.
        return recalibrate if traits(self.loss).least_squares else None

    def clipping(self, y: Floats, weight: Floats) -> tuple[float, float]:
        """A robust loss is clipped about the median. Ties there do not make the robust deviation 0."""
        kind = traits(self.loss)
        if kind.least_squares or not kind.separable or not np.ptp(y):
            return super().clipping(y, weight)
        centre = _median(y, weight)
        return centre, 1.4826 * _median(abs(y - centre), weight * (y != centre))

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        if traits(self.loss).least_squares and not self.stored.error:
            return GaussianLikelihood(y, weight, offset, counts)
        return super().likelihood(y, weight, offset, counts)


def _median(values: Floats, weight: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf"))
