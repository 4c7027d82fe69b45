"""The projection of a fit to few features, with the number chosen on held-out rows."""

import math
from collections.abc import Sequence

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._interfaces.criterion import Fold
from kinlasso._interfaces.evaluation import linear_predictors
from kinlasso._interfaces.fit import Fit, Panels
from kinlasso._interfaces.job import Job
from kinlasso._interfaces.problem import Path
from kinlasso._search.forward_selection import ForwardSelection, curvature

OF_LOSS, OF_GAIN = 0.005, 0.03
"""A panel may cost this share of the held-out loss, and this share of what the features gain in it."""
TRUST = 0.5
FLOOR = 1e9
STEP = 1.25
"""The ratio of one panel's size to that of the one before."""


def project(job: Job, fit: Fit) -> Fit:
    """Replace a fit by the nearest one on the fewest input columns that cost little, or at most `max_features`."""
    whole = Path(fit.coef[None], fit.intercept[None], np.zeros(1))
    used, cap = _count(job, fit.coef), job.max_features if isinstance(job.max_features, int) else math.inf
    if not used:
        return fit
    if not fit.folds:  # Nothing was cross-validated, so only a cap can choose.
        return _with(fit, ForwardSelection(job, job.data, whole, cap, 0).at(used)) if used > cap else fit

    folds = list(zip(job.scorer.folds[False], fit.folds, strict=True))
    rows = np.array([fold.valid.sizes[job.targets].sum() for fold, _ in folds])
    own = np.array([_loss(job, fold, model) for fold, model in folds])
    enough = OF_LOSS / 20 * own.sum() / (rows.sum() or 1)
    selection = ForwardSelection(job, job.data, whole, cap, enough)
    sizes = _sizes(np.array(selection.sizes), used)
    loss, distance = np.moveaxis([_scores(job, *pair, sizes, enough) for pair in folds], 1, 0)

    rise = (loss - own[:, None]).sum(axis=0)
    cost = np.r_[TRUST * rise + (1 - TRUST) * distance.sum(axis=0), 0 if used <= cap else math.inf]
    if cap == math.inf:
        price = min(OF_LOSS * own.sum(), OF_GAIN * max(rise[0], distance[:, 0].sum()))
        total = np.maximum(cost, -FLOOR * price) + price * np.log2(np.r_[sizes, used] + 1)
        chosen = int(np.where(cost <= 2 * price, total, np.inf).argmin())
    else:
        chosen = int(cost.argmin())
    deviance = 2 * np.c_[loss, own][rows > 0] / rows[rows > 0, None]
    share, apart = rows[rows > 0] / rows.sum(), deviance - deviance[:, -1:]
    error = np.sqrt(share @ (apart - share @ apart) ** 2 / (len(share) - 1 if len(share) > 1 else math.nan))
    fit = fit.changed(panels=Panels(np.r_[sizes, used], share @ deviance, error, chosen))
    return fit if chosen == len(sizes) else _with(fit, selection.at(sizes[chosen]))


def _scores(job: Job, fold: Fold, model: Path, sizes: Ints, enough: float) -> tuple[Floats, Floats]:
    """Project a fold's own model. Return each panel's validation loss, and its distance D on those rows."""
    selection = ForwardSelection(job, fold.train, model, sizes[-1], enough)
    valid = fold.valid
    weight = curvature(job, valid, model) * np.isin(valid.task, job.targets)
    whole, mass = linear_predictors(valid, model, job.targets), valid.sum_by_task(weight).clip(1e-300)
    loss, distance = [], []
    for batch in np.array_split(sizes, 1 + len(sizes) * max(model.coef.size, whole.size) // 2**17):
        if len(batch):
            path = Path.joined([selection.at(size) for size in batch])
            loss += fold.losses(path, job.targets)[:, job.targets].sum(axis=1).tolist()
            for apart in linear_predictors(valid, path, job.targets) - whole:
                if fold.both is not None:  # A baseline hazard absorbs a shift.
                    apart -= (valid.sum_by_task(weight * apart[0]) / mass)[valid.task]
                distance.append((apart**2 @ weight).sum() / 2)
    return np.array(loss), np.array(distance)


def _loss(job: Job, fold: Fold, model: Path) -> float:
    return float(fold.losses(model, job.targets)[0, job.targets].sum())


def _sizes(reached: Ints, used: int) -> Ints:
    """Thin the sizes that the selection went through to a geometric sequence, which ends with the largest."""
    reached = np.unique(reached[(reached < used) | (reached == reached[0])])
    steps = np.floor(np.log(np.maximum(reached, 0.5)) / np.log(STEP))
    return reached[(np.diff(steps, prepend=-np.inf) > 0) | (reached == reached[-1])]


def _count(job: Job, coef: Floats) -> int:
    features = np.flatnonzero(coef.any(axis=(0, 1)))
    return len(features if job.columns is None else np.unique(job.columns[features]))


def _with(fit: Fit, model: Path) -> Fit:
    return fit.changed(coef=model.coef[0], intercept=model.intercept[0])
