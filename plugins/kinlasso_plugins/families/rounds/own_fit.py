"""A site's own ridge fit, which gives it a risk score that no coordinator has chosen."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kinlasso.plugin import Cohort, Floats, Quadratic

_NEGLIGIBLE = 0.01
"""A risk score with a smaller range is taken as 0."""
_MOST_STEPS, _LONGEST_STEP = 50, 3.0


class OwnFit(NamedTuple):
    """Each array has a number for each row."""

    y: Floats
    """The outcome, smoothed if the intercept would be infinite."""
    score: Floats
    """The linear predictor, without the offset and the intercept."""
    residual: Floats
    """The gradient of the log likelihood there."""
    fitted: Floats
    """The weight times the fitted mean."""
    exposure: Floats | None
    """If the mean is a rate, what it multiplies: for survival, the cumulative baseline hazard."""
    dispersion: float
    null_dispersion: float
    """The dispersion about the intercept alone, which includes what the features would explain."""


def fit_ridge(
    rows: Cohort, around: Callable[[Floats], Quadratic], least_dispersion: float | None
) -> tuple[Floats, float, float]:
    """Return the score, and the dispersion with and without it. MacKay's evidence sets the penalty."""
    X, score, unit = rows.centred, np.zeros(len(rows)), float(rows.weight.mean())

    def dispersion(score: Floats, leverage: Floats) -> float:
        if least_dispersion is None:
            return unit
        at = around(score)
        return float((at.residual**2 / (1 - leverage).clip(0.05)).sum() / at.curvature.sum())

    X, null = X[:, X.any(axis=0)], dispersion(score, score)
    if not X.size:
        return score, null, null
    X /= X.std(axis=0)
    coef, penalty = np.zeros(X.shape[1]), unit * X.shape[1]
    for _ in range(_MOST_STEPS):
        at = around(score)
        values, vectors = np.linalg.eigh(X.T @ at.information(X))
        values = values.clip(0)
        step = vectors @ ((at.residual @ X - penalty * coef) @ vectors / (values + penalty))
        coef += step / max(abs(X @ step).max() / _LONGEST_STEP, 1)
        before, score = score, X @ coef
        leverage = at.curvature * ((at.centred(X) @ vectors) ** 2 @ (1 / (values + penalty)))
        leverage += at.curvature / at.curvature.sum()
        if abs(score - before).max() < 1e-4:
            break
        noise = max(dispersion(score, leverage), min(unit, 1) * (least_dispersion or 0))
        dof = (values / (values + penalty)).sum()
        penalty = np.clip(noise * dof / max(coef @ coef, 1e-12), 0.1 * noise, 1e8 * noise)
    score = score * (np.ptp(score) > _NEGLIGIBLE)
    return score, dispersion(score, leverage), null
