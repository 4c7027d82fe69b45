"""Whether some observations are, in large part, the ones that a model was fitted to."""

from dataclasses import replace

import numpy as np
from scipy import special

from kinlasso._data.arrays import Bools, Floats, Matrix, dense
from kinlasso._errors import InputError, quiet
from kinlasso._input.labels import places
from kinlasso._input.observations import Observations
from kinlasso._input.standardization import column_moments
from kinlasso._interfaces.findings import Recalibrations
from kinlasso._model.model import Model
from kinlasso._model.training import Training, event_counts

ROUNDING = 2e-6
"""A mean may differ by this share of its column's size, as after writing six digits to a file."""
_TOO_NEAR = 1e-4
"""The chance that the means of new rows pass for those of the training table."""
_MOST_COMPARED = 200
"""The means of at most this many features are compared."""


def has_training_rows(model: Model, observations: Observations) -> bool | None:
    """Tell whether the observations are the training table, a large part of it, or that and some more.

    The order of rows and columns does not count, nor do weights and offsets. A model that has kept nothing of
    y gives None if all else agrees. Rows that recalibrated it do not count.
    """
    if (seen := _in_model_terms(model, observations)) is None:
        return False
    try:
        with quiet():
            X, _ = model.schema.encode(seen.X, needed=(panel := model.needed))
    except InputError:
        return False
    if (known := model.training) is None:
        return None if _has_as_many_rows(model, seen) and _has_the_same_spread(model, seen, X) else False
    if (own := seen.task < len(model.tasks)).any():
        for sketch, features in (known.fingerprint, np.ones_like(panel)), (known.panel_fingerprint, panel):
            if sketch and sketch.matches(*known.keys_and_outcomes(X, seen.select(own), features)):
                return True
    if known.fingerprint:
        return False
    mean = np.bincount(seen.row, minlength=X.shape[0]) @ X / len(seen.row)
    if _has_as_many_rows(model, seen) and _agree(mean, known.mean, abs(mean) + 3 * model.feature_scale):
        return None if np.isnan(known.outcome_moments).any() else _has_the_same_outcomes(model, known, seen)
    return _has_means_too_near(known, seen, X)


def _in_model_terms(model: Model, seen: Observations) -> Observations | None:
    """Return the observations of the model's tasks and lenders, with its numbers for tasks and classes."""
    labels = model.tasks + model.lenders
    found, unnamed = places(seen.tasks, labels), list(range(len(labels)))
    if None in found and seen.layout == model.layout == "wide" and len(seen.tasks) == len(labels):
        if set(labels) == set(unnamed):  # One side's columns had no names.
            found = places(unnamed, labels)
        elif list(seen.tasks) == unnamed and not model.lenders:
            found = list(unnamed)
    if model.layout == "single":
        found = [0] * len(seen.tasks)
    task = np.array([-1 if place is None else place for place in found])[seen.task]
    classes = places(seen.classes or (), model.classes or ())
    if None in classes or not (kept := task >= 0).any():
        return None
    y = np.array(classes, np.float64)[seen.y.astype(np.intp)] if classes else seen.y
    return replace(seen.select(kept), tasks=labels, task=task[kept], y=y[kept], read_as=None)


def _has_as_many_rows(model: Model, seen: Observations) -> bool:
    """Tell whether each task has its training rows' number. One that recalibration added may be absent."""
    rows = np.bincount(seen.task, minlength=len(seen.tasks))[: len(model.tasks)]
    return bool(((rows == model.rows) | ((rows == 0) & _is_recalibrated(model))).all())


def _is_recalibrated(model: Model) -> Bools:
    done = model.parts[Recalibrations].by_task if Recalibrations in model.parts else {}
    return np.array([task in done for task in model.tasks])


def _has_the_same_outcomes(model: Model, known: Training, seen: Observations) -> bool:
    found = np.r_[seen.y.mean(axis=0), seen.y.std(axis=0)]
    if len(found) != len(known.outcome_moments[1:]):
        return False
    if known.events:
        if (events := event_counts(seen)) is None:
            return False
        if not ((events[: len(model.tasks)] == known.events) | _is_recalibrated(model)).all():
            return False
    return _agree(found, known.outcome_moments[1:], np.tile(abs(seen.y).max(axis=0), 2))


def _has_means_too_near(known: Training, seen: Observations, X: Matrix) -> bool:
    """Tell whether the means are nearer to the training table's than those of another sample could be.

    This is the lower tail of Hotelling's test. It knows the table less a few rows, and needs no fingerprint.
    """
    rows, trained = len(seen.row), known.outcome_moments[0]
    width = seen.y.shape[1]
    if not 0.5 < rows / trained < 2 or len(known.outcome_moments) != 1 + 2 * width:
        return False
    features = np.unique(np.linspace(0, X.shape[1] - 1, min(_MOST_COMPARED, rows // 3)).astype(np.intp))
    of_X, dimensions = _distance(dense(X[:, features][seen.row]), known.mean[features])
    mean, deviation = known.outcome_moments[1:].reshape(2, -1)
    of_y, outcomes = _distance(np.c_[seen.y, (seen.y - mean) ** 2], np.r_[mean, deviation**2])
    # Counts can agree exactly by luck, so each dimension is given at least the distance of one row.
    of_X += dimensions / rows**2
    # A design that is run again has the same features, but its outcomes differ as any sample's do.
    if not dimensions or of_y > 8 * outcomes * of_X / dimensions:
        return False
    return bool(special.chdtr(dimensions + outcomes, (of_X + of_y) / (1 / rows + 1 / trained)) < _TOO_NEAR)


def _distance(values: Floats, centre: Floats) -> tuple[float, int]:
    """Return the squared Mahalanobis distance of the rows' mean from a centre, and its dimensions."""
    used = (np.ptp(values, axis=0) > 0) & np.isfinite(centre)
    standard = (values[:, used] - centre[used]) / values[:, used].std(axis=0)
    shift = standard.mean(axis=0)
    variances, axes = np.linalg.eigh((standard - shift).T @ (standard - shift) / len(values))
    spanned = variances > 1e-8
    return float(((shift @ axes)[spanned] ** 2 / variances[spanned]).sum()), int(spanned.sum())


def _has_the_same_spread(model: Model, seen: Observations, X: Matrix) -> bool:
    """Compare the weighted means and deviations, which are all that an older model knows of its features."""
    used = (*model.tasks, *(model.lenders if model.sources is None else model.sources))
    # The sources are those that the search chose, while the features were standardised by all on offer.
    kept = np.array([label in used for label in seen.tasks])[seen.task]
    for rows in seen, seen.select(kept) if kept.any() else seen:
        mean, deviation, _ = column_moments(X, rows.row_weight)
        size, fill = abs(mean) + 3 * deviation, model.schema.fill
        if _agree(deviation, model.feature_scale, size) and (fill is None or _agree(mean, fill, size)):
            return True
    return False


def _agree(found: Floats, stored: Floats, size: Floats) -> bool:
    return bool((abs(found - stored) <= ROUNDING * size).all())
