"""Whether some observations are the ones that a model was fitted to."""

import numpy as np

from kinlasso._data.arrays import Floats, Ints, Matrix
from kinlasso._errors import InputError
from kinlasso._input.labels import Label, places
from kinlasso._input.observations import Observations
from kinlasso._input.standardization import column_moments
from kinlasso._model.model import Model
from kinlasso._model.training import encode_quietly, moments

ROUNDING = 2e-6
"""A mean may differ by this share of its column's largest value, as after writing six digits to a file."""


def is_training_table(model: Model, seen: Observations) -> bool | None:
    """Tell whether the observations have the training table's rows, features, outcomes and tasks.

    The order of rows and columns does not count, nor do weights and offsets. A model without `training` has
    kept nothing of y, so it gives None if all else agrees. Rows that recalibrated it do not count.
    """
    absent = [k is None for k in places(model.tasks, seen.tasks)]
    kept = [t for t, task in enumerate(model.tasks) if not (absent[t] and task in (model.recalibrated or ()))]
    task = _numbers(model, tuple(model.tasks[t] for t in kept) + model.lenders, seen)
    if task is None or not np.array_equal(np.bincount(task)[: len(kept)], model.rows[kept]):
        return False
    classes = places(seen.classes or (), model.classes or ())
    if None in classes or len(classes) != len(model.classes or ()):
        return False
    try:
        X, _ = encode_quietly(model.encoder, seen)
    except InputError:
        return False
    if (known := model.training) is None:
        return None if _has_the_same_spread(model, seen, X) else False
    if np.isnan(known.outcome_moments).any():  # It was fitted from moments, which do not identify a table.
        return None
    y = np.array(classes, np.float64)[seen.y.astype(np.intp)] if classes else seen.y
    of_y, of_X = moments(X, seen.row, task, y)
    if of_y.shape != known.outcome_moments.shape or of_y[0] != known.outcome_moments[0]:
        return False
    return _agree(of_y[1:], known.outcome_moments[1:], np.tile(abs(y).max(axis=0), 2)) and _agree(
        of_X, known.feature_moments, np.maximum(abs(known.low), abs(known.high))
    )


def _numbers(model: Model, labels: tuple[Label, ...], seen: Observations) -> Ints | None:
    """Return each observation's place among the labels, or None if those are not its tasks."""
    if len(seen.tasks) != len(labels):
        return None
    found = places(seen.tasks, labels)
    if None in found and seen.layout == model.layout == "wide":  # One side's columns had no names.
        unnamed = set(range(len(labels)))
        if set(labels) == unnamed:
            found = places(range(len(labels)), labels)
        elif set(seen.tasks) == unnamed and not model.lenders:
            return seen.task
    return None if None in found else np.array(found)[seen.task]


def _has_the_same_spread(model: Model, seen: Observations, X: Matrix) -> bool:
    """Compare the weighted means and deviations, which are all that an older model knows of its features."""
    used = (*model.tasks, *(model.lenders if model.sources is None else model.sources))
    # The sources are those that the search chose, while the features were standardised by all on offer.
    kept = np.array([place is not None for place in places(seen.tasks, used)])[seen.task]
    for rows in seen, seen.select(kept) if kept.any() else seen:
        mean, deviation, _ = column_moments(X, rows.row_weight)
        size, fill = abs(mean) + 3 * deviation, model.encoder.fill
        if _agree(deviation, model.feature_scale, size) and (fill is None or _agree(mean, fill, size)):
            return True
    return False


def _agree(found: Floats, stored: Floats, size: Floats) -> bool:
    return bool((abs(found - stored) <= ROUNDING * size).all())
