"""A quantile of a real y: a family with measures of its own, and a wrapper that finishes each of its fits."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics import d2_pinball_score

from kinlasso.plugin import (
    Bools,
    Bounds,
    CalibrationCurve,
    Estimate,
    Fit,
    Floats,
    HeldOut,
    InputError,
    Ints,
    Job,
    Measures,
    Params,
    Recalibrator,
    Strategy,
    Tuner,
    Update,
    Wrapper,
    declare,
    derivatives,
    linear_predictors,
    loss_conjugate,
    loss_value,
    partition,
)
from kinlasso_plugins.families.measures import ranks
from kinlasso_plugins.families.real import Real

_LEVELS, _WIDTHS = Bounds(0.001, 0.999), Bounds(0, strict=True)


@declare(convex=True, separable=True, piecewise_linear=True, bounds={"level": _LEVELS, "smoothing": _WIDTHS})
class Pinball(NamedTuple):
    """The pinball loss max(τ·r, (τ − 1)·r) of the residual r = y − η, with its kink rounded off.

    It is r²/(2h) from r = (τ − 1)·h to τ·h, and nowhere more than h/2 below the exact loss. It is
    multiplied by `y_scale`, so that λ has the units of y, as it has for least squares.

    Attributes
    ----------
    level : float, default 0.5
        τ, the share of y that should lie below the prediction.
    smoothing : float, default 0.01
        The width h, in units of `y_scale`. The estimators lower it if some task has a far smaller scale.
    y_scale : float, default 1.0
        The unit of y. The estimators set it to a robust standard deviation of y.

    Examples
    --------
    >>> from kinlasso import TransferRegressor
    >>> from kinlasso_plugins.families import Pinball
    >>> model = TransferRegressor(family=Pinball(level=0.9))
    """

    level: float = 0.5
    smoothing: float = 0.01
    y_scale: float = 1.0


@derivatives.register(Pinball)
def _derivatives(loss: Pinball, y: float, eta: float) -> tuple[float, float]:
    low, high = -loss.level * loss.y_scale, (1 - loss.level) * loss.y_scale
    slope = min(max((eta - y) / loss.smoothing, low), high)
    return slope, 1 / loss.smoothing if low < slope < high else 0.0


@loss_value.register(Pinball)
def _value(loss: Pinball, y: float, eta: float) -> float:
    slope = derivatives(loss, y, eta)[0]
    return float(slope * (eta - y - slope * loss.smoothing / 2))


@loss_conjugate.register(Pinball)
def _conjugate(loss: Pinball, y: float, z: float) -> float:
    # Most rows' derivatives are on the boundary, and weighting them may round them across.
    is_inside = -loss.level - 1e-12 <= z / loss.y_scale <= 1 - loss.level + 1e-12
    return z * (y + z * loss.smoothing / 2) if is_inside else math.inf


class Quantile(Real):
    """A real y, of which the linear predictor estimates a quantile."""

    usual_scale = "the quantile of y"

    @property
    def measures(self) -> Measures:
        return _QuantileMeasures(self.loss.level)

    @property
    def recalibration(self) -> Recalibrator:
        level = self.loss.level
        return lambda rows, _: Update(np.array([_quantile(_residuals(rows), level, rows.weight)]), 1.0)

    @property
    def intervals(self) -> None:
        return None

    def learn(self, job: Job) -> Params:
        """Narrow the bend if a task's y is on a far smaller scale. Within it, the loss is least squares."""
        data, scale = job.data, job.setup.y_scale
        y = data.y[:, 0] - data.offset[0]
        least = min(self.clipping(y[own], data.weight[own])[1] for own in partition(data.task))
        share = max(10 * least / scale, 0.01)
        return {"smoothing": share * job.setup.loss.smoothing} if share < 1 else {}

    def score(self, y: Floats, predicted: Floats, weight: Floats) -> float:
        return float(d2_pinball_score(y, predicted, sample_weight=weight, alpha=self.loss.level))


@dataclass
class _QuantileMeasures(Measures):
    """The exact pinball loss, the share of y below the prediction, and the shift that would mend that."""

    tau: float
    degree = 1
    level = "quantile"

    def __post_init__(self) -> None:
        self.error = f"pinball loss at the level {self.tau:g}"

    def predictions(self, rows: HeldOut) -> Floats:
        return rows.eta[:, 0]

    def errors(self, rows: HeldOut) -> Floats:
        return np.maximum(self.tau * _residuals(rows), (self.tau - 1) * _residuals(rows))

    def estimates(self, rows: HeldOut, time: float | None) -> dict[str, Estimate]:
        return {
            "pinball_loss": rows.average(self.errors(rows), "log"),
            "share_below": rows.average((_residuals(rows) < 0).astype(float), "logit"),
            "calibration_intercept": self._shift(rows),
        }

    def curves(self, rows: HeldOut, time: float | None) -> list[CalibrationCurve]:
        eta = rows.eta[:, 0]

        def observed(own: Ints) -> Estimate:
            shift = self._shift(part := rows.select(own))
            return shift._replace(value=shift.value + part.average(eta[own]).value)

        return [CalibrationCurve(f"{self.tau:g} quantile", rows, eta, ranks(eta, abs(eta).mean()), observed)]

    def cases(self, rows: HeldOut) -> list[Bools]:
        quantile = _quantile(_residuals(rows), self.tau, rows.weight)
        return [_residuals(rows) <= quantile, _residuals(rows) >= quantile]

    def describe(self, rows: HeldOut, time: float | None) -> tuple[str, list[str]]:
        return "", [f"The share below the prediction should be {self.tau:g}."]

    def _shift(self, rows: HeldOut) -> Estimate:
        """Return the residuals' quantile. The spacing of two others, about it, estimates 1/density."""
        tau, residual = self.tau, _residuals(rows)
        reach = min(2 * math.sqrt(tau * (1 - tau) / len(residual)), tau, 1 - tau)
        low, value, high = (_quantile(residual, tau + step, rows.weight) for step in (-reach, 0, reach))
        return Estimate(value, rows.average((residual > value) * (high - low) / (2 * reach)).influence)


class AtLevel(Wrapper):
    """Shift each task's model of a quantile until the right share of its held-out rows lies below it.

    Smoothing, overfitting, averaging and projecting would each move that share. Where nothing is
    cross-validated, the training rows serve. Fits of other families pass through.
    """

    def prepare(self, job: Job) -> tuple[Strategy, Job]:
        if not isinstance(loss := job.setup.loss, Pinball):
            return self.wrapped.prepare(job)
        if any(fixed.get("level", loss.level) != loss.level for fixed, _ in job.fixed_by_group):
            raise InputError("The level of a quantile cannot differ by task. Give one number.")
        return super().prepare(job.changed(with_folds=True))

    def fit(self, job: Job, tuner: Tuner) -> Fit:
        fit, data = super().fit(job, tuner), job.data
        if not job.setup.fit_intercept:
            return fit
        in_sample = np.arange(len(data.y)), linear_predictors(data, fit.solution, job.targets)[0]
        index, eta = fit.held_out_rows(job) if fit.folds else in_sample
        residual, weight, shift = data.y[index, 0] - eta[0], data.weight[index], np.zeros((data.n_tasks, 1))
        for own in partition(task := data.task[index]):
            level = job.setup.loss.level
            if fit.folds:  # A new row lies below the kth of n with the probability k/(n + 1).
                level += (level - 0.5) / len(own)
            shift[task[own[0]]] = _quantile(residual[own], level, weight[own])
        folds = [replace(fold, intercept=fold.intercept + shift[job.targets]) for fold in fit.folds]
        return fit.changed(intercept=fit.intercept + shift[job.targets], folds=folds)


def _residuals(rows: HeldOut) -> Floats:
    return rows.y[:, 0] - rows.eta[:, 0]


def _quantile(values: Floats, level: float, weight: Floats) -> float:
    return float(np.quantile(values, np.clip(level, 0, 1), weights=weight, method="inverted_cdf"))
