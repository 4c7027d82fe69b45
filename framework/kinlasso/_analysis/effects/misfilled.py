"""The rows whose filled cells would bias the estimates, because the fill is linear and the columns are not.

What a fill misses of a column's effect is an omitted covariate, and the features that predict it take it on.
Rows in which the column was measured show which those are. Leaving the other rows out biases nothing, unless
their being empty depends on y.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from kinlasso._analysis.effects.contrasts import Contrasts
from kinlasso._analysis.effects.folds import Folds
from kinlasso._analysis.effects.terms import term_names
from kinlasso._data.arrays import Bools, Floats, means_by, sums_by
from kinlasso._errors import quiet
from kinlasso._input.observations import Observations

MOST_COLUMNS = 20
"""This many columns are checked, which are those whose empty cells hide most of the predictor."""
LEVEL = 0.01
"""The chance that a column's fill is rejected although it is right."""
LEAST_SHARE = 0.2
"""A task keeps this share of its rows. If it could not, the features that would be biased get no estimate."""


def without_misfilled(
    seen: Observations, contrasts: Contrasts, folds: Folds, encode: Callable[[Observations], Contrasts]
) -> tuple[Observations, Contrasts, Folds]:
    """Leave those rows out or, in a task that cannot spare them, note the estimates that they would bias."""
    if not contrasts.filled:
        return seen, contrasts, folds
    kept, faulty, biased = np.ones(len(seen.y), bool), list[str](), []
    for column, empty, proxies in _faults(seen, contrasts, folds.start(seen, contrasts)):
        spares = np.bincount(seen.task, kept & ~empty) >= LEAST_SHARE * np.bincount(seen.task)
        biased.append((~spares, proxies))
        if (dropped := empty & spares[seen.task]).any():
            kept, faulty = kept & ~dropped, [*faulty, column]
    if faulty:
        with quiet():
            contrasts = encode(seen := seen.select(kept))
    notes = contrasts.notes.copy()
    for tasks, proxies in biased:
        notes[np.outer(tasks, np.isin(term_names(contrasts.schema), proxies)) & (notes == "")] = "confounded"
    fits = [(test[kept], model) for test, model in folds.fits]
    return seen, replace(contrasts, notes=notes, misfilled=tuple(faulty)), Folds(fits)


def _faults(
    seen: Observations, contrasts: Contrasts, start: Floats
) -> Iterator[tuple[str, Bools, list[str]]]:
    """Yield each column whose fill fails, its empty observations, and the terms that take on its effect."""
    schema, coef = contrasts.schema, start * (contrasts.X != 0)
    hidden = np.bincount(schema.origins, contrasts.empty.sum(axis=0) * (coef**2).mean(axis=0))
    for j in filter(hidden.item, np.argsort(-hidden)[:MOST_COLUMNS]):
        column = np.arange(len(schema.columns)) == j
        own, empty = schema.features_of(column), contrasts.empty[:, schema.origins.searchsorted(j)]
        if empty.all() or not empty.any():
            continue
        with quiet():
            X = schema.encode(seen.X, task=seen.task_of_rows, ignored=column)[0][seen.row] / contrasts.scale
        missed = ((contrasts.X + contrasts.means[seen.task] - X) * coef)[:, own].sum(axis=1)
        lines, squares = _predictors(missed[~empty], X[~empty], seen.select(~empty)) & ~own
        # A square biases the estimates only if the empty rows differ from the task's others.
        if (lines | squares).any():
            yield schema.columns[j], empty, term_names(schema)[lines].tolist()


def _predictors(missed: Floats, X: Floats, seen: Observations) -> Bools:
    """Mark the features, and then their squares, that correlate with `missed` within the tasks."""

    def centred(values: Floats) -> Floats:
        return np.asarray(values - means_by(seen.task, values, seen.weight)[seen.task]).round(9)

    X, missed = centred(X), seen.weight[:, None] * centred(missed[:, None])
    scores = sums_by(seen.unit, missed * np.c_[X, centred(X**2)])
    critical = special.chdtri(1, LEVEL / scores.shape[1])
    return np.asarray(scores.sum(axis=0) ** 2 > critical * (scores**2).sum(axis=0)).reshape(2, -1)
