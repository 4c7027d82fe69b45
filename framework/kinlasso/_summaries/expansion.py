"""One step of Newton's method as least squares: the moments of a working response."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from kinlasso._data.arrays import Floats, Ints
from kinlasso._input.labels import Label, places
from kinlasso._model.model import Model
from kinlasso._summaries.terms import Terms

_LEAST_VARIANCE = 1e-5
"""No row's curvature is taken as less, as in glmnet, so that its working response stays finite."""


@dataclass(frozen=True, eq=False)
class Start:
    """The coefficients at which the likelihood is expanded. The last row serves any other task."""

    terms: Terms
    tasks: tuple[Label, ...]
    coef: Floats
    intercept: Floats

    @classmethod
    def of(cls, model: Model) -> "Start":
        coef = np.vstack([model.coef[:, 0], model.pooled_coef])
        intercept = np.r_[model.intercept[:, 0], model.pooled_intercept]
        return cls(Terms.of(model.encoder), model.tasks, coef, intercept)

    def expressed(self, terms: Terms, tasks: tuple[Label, ...]) -> tuple[Floats, Floats]:
        """Return some tasks' coefficients and intercepts in other terms."""
        A, b = terms.spelt_as(self.terms).map_to(self.terms)
        own = [-1 if t is None else t for t in places(tasks, self.tasks)]
        return self.coef[own] @ A, self.coef[own] @ b + self.intercept[own]

    def predictor(self, terms: Terms, values: Floats, tasks: tuple[Label, ...], task: Ints) -> Floats:
        """Return the linear predictor, without the offset, of rows in other terms."""
        coef, intercept = self.expressed(terms, tasks)
        return np.asarray(np.einsum("ij,ij->i", values, coef[task]) + intercept[task])


def working_response(counts: bool, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each row's Newton step in η, its curvature and its deviance, for counts or for proportions.

    The curvature is raised where the quadratic would promise a row less than no deviance. Otherwise a badly
    fitted row passes for a strong signal, and the rounds diverge. It changes their path, not their limit.
    """
    if counts:
        mean = variance = np.exp(eta.clip(max=200))
        half = special.xlogy(y, y) - y * eta - y + mean
    else:
        mean = special.expit(eta)
        variance = mean * special.expit(-eta)
        half = np.logaddexp(0, eta) - y * eta - special.entr(y) - special.entr(1 - y)
    anchored = np.divide((y - mean) ** 2, 2 * half, out=np.zeros_like(mean), where=half > 1e-9 * (1 + y))
    variance = np.maximum(variance, anchored).clip(_LEAST_VARIANCE)
    return (y - mean) / variance, variance, 2 * half


def with_finite_intercept(counts: bool, y: Floats) -> Floats:
    """Give half an event to a task that has none, and take half from one that has nothing else."""
    lacking = not y.any() or (not counts and y.min() == 1)
    return y + lacking * (0.5 - y) / (len(y) + 1)


def best_intercept(counts: bool, eta: Floats, weight: Floats, total: float) -> float:
    """Return the constant to add to η so that the weighted sum of the fitted means is `total`."""
    if counts:
        return float(np.log(total) - special.logsumexp(eta, b=weight))
    overall = special.logit(total / weight.sum())
    bracket = overall - eta.max() - 1, overall - eta.min() + 1
    return float(optimize.brentq(lambda a: weight @ special.expit(eta + a) - total, *bracket, maxiter=2000))
