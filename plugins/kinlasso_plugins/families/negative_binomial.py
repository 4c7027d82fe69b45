"""Overdispersed counts: a loss with a field that its family learns from the data."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from kinlasso.plugin import (
    Bounds,
    Floats,
    HeldOut,
    InputError,
    Job,
    Likelihood,
    Measures,
    Params,
    Wrapper,
    declare,
    derivatives,
    loss_value,
    registered,
)
from kinlasso_plugins.families.counts import CountMeasures, Counts
from kinlasso_plugins.losses import Poisson
from kinlasso_plugins.penalties import L1

LEAST, MOST = 1e-6, 1e3
"""The range in which the dispersion is sought."""


@declare(convex=True, separable=True, outcome="count", bounds={"dispersion": Bounds(0)})
class NegativeBinomial(NamedTuple):
    """Negative binomial regression, for counts whose mean μ = exp η has the variance μ + α·μ².

        ℓ(y, η) = y·log(y/μ) + (y + 1/α)·log((1 + α·μ)/(1 + α·y))

    Attributes
    ----------
    dispersion : float, default 0
        α, which is 1/θ in R's `glm.nb`. At 0 the loss is Poisson's, and the estimators learn α instead. It is
        never tuned, since a larger α lowers every deviance.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso_plugins.families import NegativeBinomial
    >>> model = TransferRegressor(family=NegativeBinomial(dispersion=0.5))
    """

    dispersion: float = 0.0


@loss_value.register(NegativeBinomial)
def _value(loss: NegativeBinomial, y: float, eta: float) -> float:
    alpha = loss.dispersion
    if alpha == 0:
        return float(loss_value(Poisson(), y, eta))
    log_odds = eta + math.log(alpha)  # In this form, large counts do not cancel.
    events = y * (np.logaddexp(0.0, -log_odds) - math.log1p(1 / (alpha * y))) if y > 0 else 0.0
    return max(float(events + (np.logaddexp(0.0, log_odds) - math.log1p(alpha * y)) / alpha), 0.0)


@derivatives.register(NegativeBinomial)
def _derivatives(loss: NegativeBinomial, y: float, eta: float) -> tuple[float, float]:
    alpha, mean = loss.dispersion, math.exp(min(eta, 690.0))
    damping = 1 / (1 + alpha * mean)
    return (mean - y) * damping, mean * damping * (1 + alpha * y) * damping


class Overdispersed(Counts):
    """Counts that vary more than Poisson's, by a dispersion that all tasks share."""

    @property
    def unknown_fields(self) -> tuple[str, ...]:
        return () if self.loss.dispersion else ("dispersion",)

    @property
    def measures(self) -> Measures:
        return _PoissonMeasures(self.stored)

    @property
    def rounds(self) -> None:
        return None

    def learn(self, job: Job) -> Params:
        """Take the likeliest dispersion around held-out means, which no overfitting has drawn toward y."""
        if job.setup.loss.dispersion:
            return {}
        y, eta, weight = _pilot(job)

        def loss(log_alpha: float) -> float:
            size, log_odds = math.exp(-log_alpha), eta + log_alpha
            ways = -special.betaln(size, y + 1) - np.log(size + y)
            return -float(weight @ (ways + y * log_odds - (y + size) * np.logaddexp(0, log_odds)))

        return {"dispersion": math.exp(optimize.minimize_scalar(loss, bounds=np.log([LEAST, MOST])).x)}

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        raise InputError(
            f"Effects are not for the family {self.name!r}. Use 'poisson', which estimates the same rate"
            " ratios, with intervals that allow for overdispersion."
        )


def _pilot(job: Job) -> tuple[Floats, Floats, Floats]:
    """Return the held-out counts, their predictors under Trans-Lasso, and their weights."""
    setup = replace(job.setup.with_penalty(L1()), relax=False)
    job = job.changed(setup=setup, targets=np.arange(job.data.n_tasks), one_se=False, with_folds=True)
    strategy, job = Wrapper("trans-lasso").prepare(job)
    index, eta = strategy.fit(job, registered("tuner")["grid"]).held_out_rows(job)
    return job.data.y[index, 0], eta[0], job.data.weight[index]


class _PoissonMeasures(CountMeasures):
    """Deviances of different dispersions do not compare, so every model is judged by Poisson's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.error = "Poisson deviance"

    def describe(self, rows: HeldOut, time: float | None) -> tuple[str, list[str]]:
        return "", ["The deviance is Poisson's, so it does not depend on the dispersion."]
