"""A quantile of a real y: a family with measures of its own, and a wrapper that finishes each of its fits."""

import math
from dataclasses import dataclass, replace
from functools import partial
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
    Path,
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
    warn_about_data,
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

        def update(rows: HeldOut, effective_size: float | None) -> Update:
            if (size := effective_size or rows.weight.sum()) < _rows_needed(level):
                raise InputError(
                    f"To recalibrate a quantile at the level {level:g}, each task needs {_rows_needed(level)}"
                    f" rows, and one has only {size:.3g}."
                )
            return Update(np.array([_for_new_rows(_residuals(rows), level, rows.weight, size)]), 1.0)

        return update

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
        return "", [f"The share below the prediction should be {self.tau:g}, unless values of y tie there."]

    def _shift(self, rows: HeldOut) -> Estimate:
        """Return the residuals' quantile. The spacing of two others, about it, estimates 1/density."""
        tau, residual = self.tau, _residuals(rows)
        reach = min(2 * math.sqrt(tau * (1 - tau) / len(residual)), tau, 1 - tau)
        low, value, high = (_quantile(residual, tau + step, rows.weight) for step in (-reach, 0, reach))
        return Estimate(value, rows.average((residual > value) * (high - low) / (2 * reach)).influence)


class AtLevel(Wrapper):
    """Shift each task's model of a quantile until the right share of its held-out rows lies below it.

    Smoothing, overfitting, averaging and projecting would each move that share. Where nothing is
    cross-validated, the training rows serve. Tasks with too few rows to reach the level share one shift.
    Fits of other families pass through.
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
        index, residual = _held_out(job, fit)
        level, task, weight = job.setup.loss.level, data.task[index], data.weight[index]
        is_small = (np.bincount(task, minlength=data.n_tasks) < _rows_needed(level)) & _typical(job)
        shift = np.zeros((data.n_tasks, 1))
        for own in partition(np.where(is_small[task], data.n_tasks, task)):
            size = len(own) if fit.folds else math.inf  # Training residuals are not like a new row's.
            shift[task[own]] = _for_new_rows(residual[own], level, weight[own], size)
            if len(own) < _rows_needed(level):
                warn_about_data(
                    f"A quantile at the level {level:g} needs {_rows_needed(level)} held-out rows. Tasks that"
                    " have fewer get one that is too near their median."
                )
        return fit.changed(
            intercept=fit.intercept + shift[job.targets],
            folds=[replace(fold, intercept=fold.intercept + shift[job.targets]) for fold in fit.folds],
            pooled_shift=_pooled_shift(job, fit),
        )


def _pooled_shift(job: Job, fit: Fit) -> float:
    """Return how far overfitting has moved the quantile of the pooled model's training residuals.

    The folds have no pooled model, so the mean of the tasks' models stands in, if it has the same rows.
    """
    if not (fit.folds and np.isin(job.pool, job.targets).all()):
        return 0.0
    data, typical = job.data, _typical(job)

    def mean(path: Path) -> Path:
        average = partial(np.average, axis=1, weights=(data.sizes * typical)[job.targets], keepdims=True)
        intercept = average(path.intercept).repeat(len(job.targets), axis=1)
        return replace(path, coef=average(path.coef), intercept=intercept)

    index, held_out = _held_out(job, fit.changed(folds=[mean(fold) for fold in fit.folds]))
    trained = (data.y[:, 0] - linear_predictors(data, mean(fit.solution), job.targets)[0, 0])[index]
    level, weight = job.setup.loss.level, (data.weight * typical[data.task])[index]
    return _quantile(held_out, level, weight) - _quantile(trained, level, weight) if weight.any() else 0.0


def _typical(job: Job) -> Bools:
    """Mark the tasks whose y is on one scale."""
    return np.ones(job.data.n_tasks, bool) if job.rescaling is None else job.rescaling.typical


def _held_out(job: Job, fit: Fit) -> tuple[Ints, Floats]:
    """Return the places and residuals of the targets' held-out rows or, without folds, of all their rows."""
    data = job.data
    if fit.folds:
        index, eta = fit.held_out_rows(job)
    else:
        index, eta = np.arange(len(data.y)), linear_predictors(data, fit.solution, job.targets)[0]
    own = np.isin(data.task[index], job.targets)
    return index[own], (data.y[index, 0] - eta[0])[own]


def _rows_needed(level: float) -> int:
    """Count the rows of which the most extreme one reaches a level."""
    return math.ceil(1 / min(level, 1 - level) - 1 - 1e-9)


def _for_new_rows(residual: Floats, level: float, weight: Floats, size: float) -> float:
    """Return a new residual's quantile. It lies below the kth of n others with the probability k/(n + 1)."""
    return _quantile(residual, level + (level - 0.5) / size, weight)


def _residuals(rows: HeldOut) -> Floats:
    return rows.y[:, 0] - rows.eta[:, 0]


def _quantile(values: Floats, level: float, weight: Floats) -> float:
    return float(np.quantile(values, np.clip(level, 0, 1), weights=weight, method="inverted_cdf"))
