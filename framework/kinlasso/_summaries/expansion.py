"""One step of Newton's method as least squares: the moments of a working response."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from kinlasso._data.arrays import Floats, Ints
from kinlasso._input.labels import Label, places
from kinlasso._model.likelihood import Likelihood
from kinlasso._model.model import Model
from kinlasso._model.risk_sets import RiskSets
from kinlasso._summaries.terms import Terms

_LEAST_VARIANCE = 1e-5
"""No row's curvature is taken as less, as in glmnet, so that its working response stays finite."""
_MOST_TIMES = 50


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

    def predictor(self, terms: Terms, values: Floats, tasks: tuple[Label, ...], task: Ints) -> Floats:
        """Return the linear predictor, without the offset, of rows in other terms."""
        A, b = terms.map_to(self.terms)
        own = [-1 if t is None else t for t in places(tasks, self.tasks)]
        coef, intercept = self.coef[own] @ A, self.coef[own] @ b + self.intercept[own]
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


def cox_moments(
    rows: Likelihood, values: Floats, eta: Floats, residual: Floats
) -> tuple[float, Floats, Floats]:
    """Return a mass, means and a scatter that have the partial likelihood's score and information."""
    at = rows.around(eta)
    columns = np.column_stack([values, eta, eta])
    mean = columns[0] + at.curvature @ (columns - columns[0]) / at.curvature.sum()
    columns = columns - mean
    scatter, score = columns.T @ at.information(columns), residual @ columns
    scatter[-2] += score
    scatter[:, -2] += score
    return float(at.curvature.sum()), mean, (scatter + scatter.T) / 2


def cox_baseline(rows: Likelihood, eta: Floats, min_count: int) -> Floats:
    """Return a coarse baseline, as times and log cumulative hazards.

    Each point is the mean over at least `min_count` consecutive event times, so that none is one person's.
    """
    risk_sets = RiskSets.of(rows.y, eta + rows.offset, rows.weight)
    curve = np.array([risk_sets.times, np.exp(risk_sets.log_cumulative_hazard(rows.efron))])
    stretches = np.array_split(curve, np.clip(curve.shape[1] // min_count, 1, _MOST_TIMES), axis=1)
    times, hazard = np.array([stretch.mean(axis=1) for stretch in stretches]).T
    # A step halfway to each point keeps the curve level with the true one, on average.
    times[1:] = (times[1:] + times[:-1]) / 2 if len(stretches) < curve.shape[1] else times[1:]
    return np.array([times, np.log(hazard)])
