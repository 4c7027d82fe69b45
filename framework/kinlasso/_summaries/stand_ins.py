"""Synthetic rows that have given moments exactly, so that any strategy for least squares can be fitted.

A fold needs no more rows than it has columns, however many it stands for. Every step is a continuous function
of the moments, so moments that differ by rounding give rows that do.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats

from kinlasso._data.arrays import Floats, Ints

_TINY = 1e-12
"""An eigenvalue of a correlation matrix below this is taken for rounding."""


class Sample(NamedTuple):
    """The moments of some rows."""

    rows: int
    mass: float
    mean: Floats
    scatter: Floats


class Rows(NamedTuple):
    values: Floats
    weight: Floats
    fold: Ints


def of_folds(folds: list[Sample], random: Generator) -> Rows:
    """Return rows with the moments of each fold."""
    width, parts = len(folds[0].mean), []
    for number, fold in enumerate(folds):
        if count := min(fold.rows, width + 1):
            weight = np.full(count, fold.mass / count)
            values = _matched(random.normal(size=(count, width)), weight, fold)
            parts.append(Rows(values, weight, np.full(count, number)))
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def with_simulated_folds(whole: Sample, n_folds: int, first: int, random: Generator) -> Rows:
    """Return rows with the moments of a task, whose folds differ as those of Gaussian rows would.

    The folds from `first` on get the odd rows.
    """
    width, folds = len(whole.mean), []
    for count in np.roll(whole.rows // n_folds + (np.arange(n_folds) < whole.rows % n_folds), first).tolist():
        if count > width:
            scatter = np.atleast_2d(stats.wishart.rvs(count - 1, np.eye(width), random_state=random))
        else:
            draws = random.normal(size=(max(count - 1, 0), width))
            scatter = draws.T @ draws
        folds.append(Sample(count, count, random.normal(size=width) / np.sqrt(count or 1), scatter))
    standard = of_folds(folds, random)
    weight = standard.weight * (whole.mass / whole.rows)
    return Rows(_matched(standard.values, weight, whole), weight, standard.fold)


def deviations(sample: Sample) -> Floats:
    """Return the roots of the scatter's diagonal, with 0 for a column that is constant but for rounding."""
    roots = np.sqrt(np.diag(sample.scatter).clip(0))
    return np.where(roots > 16 * np.finfo(float).eps * abs(sample.mean) * np.sqrt(sample.mass), roots, 0)


def spectrum(sample: Sample, most: int) -> tuple[Floats, Floats, Floats]:
    """Return the deviations, and at most `most` eigenvalues and eigenvectors of the correlation matrix."""
    scale = deviations(sample)
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    values, vectors = np.linalg.eigh(sample.scatter * np.outer(inverse, inverse))
    kept = np.flatnonzero(values > _TINY)[::-1][:most]
    return scale, values[kept], vectors[:, kept]


def explained(features: Sample, cross: Floats) -> tuple[float, int]:
    """Return the sum of squares that features explain of a column with these products, and their rank."""
    scale, values, vectors = spectrum(features, features.rows - 1)
    cross = np.divide(cross, scale, out=np.zeros_like(scale), where=scale > 0)
    return float(((cross @ vectors) ** 2 / values).sum()), len(values)


def _matched(draws: Floats, weight: Floats, sample: Sample) -> Floats:
    """Return the rows with the sample's moments whose whitened form is nearest to the draws."""
    scale, values, vectors = spectrum(sample, len(draws) - 1)
    root = np.sqrt(weight)[:, None]
    left, _, right = np.linalg.svd(root * (draws - np.average(draws, 0, weight)) @ vectors, False)
    return np.asarray(sample.mean + (left @ right * np.sqrt(values)) @ vectors.T * scale / root)
