"""The projection of a fit to a panel of few features, whose size is chosen on held-out rows."""

import math

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from kinlasso.plugin import (
    Fit,
    Floats,
    Fold,
    InputError,
    Ints,
    Job,
    Members,
    NonNegative,
    Panels,
    Path,
    linear_predictors,
    traits,
)
from kinlasso_plugins.projection.covariance import Covariance, curvature
from kinlasso_plugins.projection.evidence import supported
from kinlasso_plugins.projection.forward_selection import ForwardSelection, features_in_use

SHARE_OF_LOSS, SHARE_OF_GAIN = 0.01, 0.06
"""A panel may cost these shares of the held-out loss, and of what all features together gain in it."""
NEGLIGIBLE = 1e-3
"""The selection ends once its distance D is this share of the held-out loss."""
STEP = 1.2
"""The ratio of one scored panel's size to that of the one before."""
_CELLS = 2**17


def project(job: Job, fit: Fit, needs_evidence: bool) -> Fit:
    """Reduce the tasks' models and the pooled one to a panel of input columns.

    With `needs_evidence`, the panel is no larger than held-out rows support, and so is empty on noise.
    """
    fit = _on_panel(job, fit, needs_evidence)
    return fit if fit.pooled is None else fit.changed(pooled=_pooled_on_panel(job, fit, fit.pooled))


def _on_panel(job: Job, fit: Fit, needs_evidence: bool) -> Fit:
    """Project the tasks on the fewest input columns that cost little, or on the best `max_features`."""
    cap = job.max_features if isinstance(job.max_features, int) else math.inf
    used = _columns_used(job, fit)
    # A model that is no average is sparse already, so it stays if it is within the cap and supported.
    may_stay = used <= cap and not _is_averaged(fit)
    if not used or (may_stay and not needs_evidence):
        return fit
    if isinstance(fit.penalty, NonNegative):
        raise InputError(
            f"The model uses {used} columns, and a projection to max_features={cap} would not keep its"
            " coefficients nonnegative. Raise lambda_task instead."
        )
    folds = list(zip(job.scorer.folds[False], fit.folds, strict=True)) if fit.folds else []
    whole, rows = fit.held_out_losses(job)
    enough = NEGLIGIBLE * whole.sum() / (rows.sum() or 1)
    if may_stay and rows.sum():
        empty = [ForwardSelection(job, fold.train, model, 0, enough).at(0) for fold, model in folds]
        null = fit.changed(folds=empty).held_out_losses(job)[0].sum()
        if supported(job, fit, np.array([0, used]), np.array([null, whole.sum()]))[-1]:
            return fit
    selection = ForwardSelection(job, job.data, fit.solution, cap, enough)
    if selection.sizes[0] > cap:
        raise InputError(
            f"{selection.sizes[0]} columns are unpenalised, which is more than max_features={cap}."
        )
    if selection.n_eligible == 0:
        raise InputError(
            f"A feature group enters whole, and each that the model uses has more than max_features={cap}"
            " columns. Raise max_features, or make the groups smaller."
        )
    if not rows.sum():  # Nothing was held out, so only a cap can choose.
        return _with_models(fit, selection.at(used)) if used > cap else fit

    # A panel of all columns differs from the whole model if it can leave out some curves and pairs.
    bends = bool(fit.coef[..., job.data.groups[-1 - len(job.added)] :].any())
    sizes = _thinned(np.array(selection.sizes), used + bends)
    by_fold = [ForwardSelection(job, fold.train, model, sizes[-1], enough) for fold, model in folds]
    loss, distance = np.stack(
        [_scores(job, *pair, own, sizes) for pair, own in zip(folds, by_fold, strict=True)], axis=1
    )
    rise, distance = (loss - whole[:, None]).sum(axis=0), distance.sum(axis=0)
    dispersion = 2 * whole.sum() / rows.sum() if traits(job.setup.loss).has_dispersion else 1
    cost = np.r_[_expected_rise(rise, distance, whole.sum(), dispersion), 0 if used <= cap else math.inf]
    counts = np.r_[sizes, used]
    if needs_evidence:
        cost[~supported(job, fit, counts, np.c_[loss, whole].sum(axis=0))] = math.inf
    if cap == math.inf:
        # Each halving of the panel is worth the allowance, which the panel must also keep to.
        allowance = min(SHARE_OF_LOSS * whole.sum(), SHARE_OF_GAIN * max(rise[0], distance[0]))
        cost -= cost[np.isfinite(cost)][-1]  # If the whole model is not supported, a panel takes its place.
        doublings = np.log2(counts + 1) + bends * (np.arange(len(counts)) == len(sizes))
        cost = np.where(cost <= allowance, cost + allowance * doublings, math.inf)
    chosen = int(cost.argmin())
    panels = Panels(counts, *_deviances(np.c_[loss, whole], rows), chosen)
    fit = fit.changed(parts=fit.parts.adding(panels))
    if chosen == len(sizes):
        return fit
    fit = fit.changed(folds=[own.at(sizes[chosen]) for own in by_fold])
    return _with_models(fit, selection.at(sizes[chosen]))


def _is_averaged(fit: Fit) -> bool:
    """Tell whether a fit comes from an `Average`, and gives some task more than one solution."""
    solutions = sum(np.count_nonzero(weights, axis=0).max() for _, weights in fit.mixture)
    return Members in fit.parts and solutions != 1


def _columns_used(job: Job, fit: Fit) -> int:
    return len(np.unique(job.columns_of(features_in_use(job, fit.solution))))


def _pooled_on_panel(job: Job, fit: Fit, pooled: Floats) -> Floats:
    """Return the nearest model to the pooled one, by the distance D, on the features that the tasks use."""
    inside = np.asarray(fit.coef.any(axis=(0, 1)))
    kept, features = pooled * inside, np.flatnonzero(inside | pooled.any(axis=0))
    constrained = isinstance(fit.penalty, NonNegative) or job.setup.bounds is not None
    if constrained or not inside.any() or inside[features].all():
        return kept
    model = fit.solution
    covariance, free = Covariance(job, job.data, model, features), inside[features]
    gram = LinearOperator((len(free),) * 2, lambda w: covariance.times(w[None] * free)[0] * free, dtype=float)
    for own, dropped in zip(kept, covariance.times((pooled - kept)[:, features]), strict=True):
        own[features] += cg(gram, dropped * free, rtol=1e-10)[0]
    return kept


def _expected_rise(rise: Floats, distance: Floats, loss: float, dispersion: float) -> Floats:
    """Return the posterior mean of the rise in the loss, given the rise that the held-out rows show.

    The true rise is D if the whole model is the truth, and −D if what a panel drops is noise. So its prior
    has the mean D and the deviation D, or at most a quarter of the loss, as no more of that is the model's
    noise. The observed rise is unbiased, with the variance 2·dispersion·D.
    """
    prior = np.minimum(distance, loss / 4) ** 2
    trust = prior / (prior + 2 * dispersion * distance).clip(1e-300)
    return np.asarray(trust * rise + (1 - trust) * distance)


def _scores(
    job: Job, fold: Fold, model: Path, selection: ForwardSelection, sizes: Ints
) -> tuple[Floats, Floats]:
    """Return the validation loss of each panel of a fold's own model, and its distance D on those rows."""
    valid = fold.valid
    weight = curvature(job, valid, model) * np.isin(valid.task, job.targets)
    whole, mass = linear_predictors(valid, model, job.targets), valid.sum_by_task(weight).clip(1e-300)
    loss, distance, batch = [], [], max(_CELLS // max(model.coef.size, whole.size), 1)
    for first in range(0, len(sizes), batch):
        path = Path.joined([selection.at(size) for size in sizes[first : first + batch]])
        loss += fold.losses(path, job.targets)[:, job.targets].sum(axis=1).tolist()
        for apart in linear_predictors(valid, path, job.targets) - whole:
            if fold.both is not None:  # A baseline hazard absorbs a shift.
                apart -= (valid.sum_by_task(weight * apart[0]) / mass)[valid.task]
            distance.append((apart**2 @ weight).sum() / 2)
    return np.array(loss), np.array(distance)


def _deviances(loss: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """Return the mean deviances, and the standard errors of their excess over the last, from sums by fold."""
    deviance, share = 2 * loss[rows > 0] / rows[rows > 0, None], rows[rows > 0] / rows.sum()
    excess = deviance - deviance[:, -1:]
    return share @ deviance, np.sqrt(share @ (excess - share @ excess) ** 2 / (len(share) - 1 or math.nan))


def _thinned(sizes: Ints, used: int) -> Ints:
    """Keep a geometric sequence of the sizes below the whole model's, with the smallest and the largest."""
    sizes = np.unique(sizes[(sizes < used) | (sizes == sizes[0])])
    steps = np.floor(np.log(np.maximum(sizes, 0.5)) / np.log(STEP))
    return np.asarray(sizes[(np.diff(steps, prepend=-np.inf) > 0) | (sizes == sizes[-1])])


def _with_models(fit: Fit, model: Path) -> Fit:
    return fit.changed(coef=model.coef[0], intercept=model.intercept[0])
