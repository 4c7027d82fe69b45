"""The family of real numbers."""

from kinlasso.plugin import Floats, Likelihood, traits
from kinlasso_plugins.families.likelihoods import GaussianLikelihood
from kinlasso_plugins.families.uncensored import Uncensored


class Real(Uncensored):
    """Real numbers, which the linear predictor estimates directly.

    Parameters
    ----------
    loss : Loss
        A loss for the outcome "real".
    """

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        if traits(self.loss).least_squares and not self.stored.error:
            return GaussianLikelihood(y, weight, offset, counts)
        return super().likelihood(y, weight, offset, counts)
