"""Overdispersed counts: a loss with a field that its family learns from the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from kinlasso.plugin import (
    Bounds,
    Floats,
    HeldOut,
    Job,
    Likelihood,
    Measures,
    Params,
    Quadratic,
    Wrapper,
    declare,
    derivatives,
    loss_value,
    registered,
)
from kinlasso_plugins.families.counts import CountMeasures, Counts
from kinlasso_plugins.families.likelihoods import PoissonLikelihood, relative_exp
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
        return {"dispersion": _likeliest_dispersion(y, weight, lambda _: np.exp(eta.clip(max=300)))}

    def likelihood(self, y: Floats, weight: Floats, offset: Floats, counts: bool) -> Likelihood:
        return _NegativeBinomialLikelihood(y, weight, offset, counts, self.loss.dispersion)


@dataclass(frozen=True, eq=False)
class _NegativeBinomialLikelihood(PoissonLikelihood):
    """One task's likelihood. A dispersion of 0 is profiled out, as in `glm.nb`."""

    has_expected_information = True

    dispersion: float

    def around(self, eta: Floats) -> Quadratic:
        y, weight, relative = self.y[:, 0], self.weight, relative_exp(eta + self.offset)
        if not y.any():
            return super().around(eta)

        def best_mean(alpha: float) -> Floats:
            def score(shift: float) -> float:
                mean = relative * math.exp(shift)
                return float(weight @ ((y - mean) / (1 + alpha * mean)))

            low, high = np.average(y, weights=weight) / (2 + alpha * y.max()), 2 * y.max() / relative.min()
            return relative * math.exp(optimize.brentq(score, math.log(low), math.log(high)))

        alpha = self.dispersion or _likeliest_dispersion(y, weight, best_mean)
        mean = best_mean(alpha)
        return Quadratic(weight * (y - mean) / (1 + alpha * mean), weight * mean / (1 + alpha * mean))


def _likeliest_dispersion(y: Floats, weight: Floats, mean_at: Callable[[float], Floats]) -> float:
    """Solve the score equation of α, around means that may depend on it."""

    def score(log_alpha: float) -> float:
        size, mean = math.exp(-log_alpha), mean_at(math.exp(log_alpha))
        ways = special.digamma(y + size) - special.digamma(size)
        return float(size * weight @ (np.log1p(mean / size) + (y - mean) / (size + mean) - ways))

    low, high = np.log([LEAST, MOST])
    if score(low) <= 0:
        return LEAST
    return MOST if score(high) >= 0 else math.exp(optimize.brentq(score, low, high))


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
