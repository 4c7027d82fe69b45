"""Synthetic rows that have given moments exactly, so that any strategy for least squares can be fitted.

A fold needs no more rows than it has columns, however many it stands for. Every step is a continuous function
of the moments, so moments that differ by rounding give rows that do.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats

from kinlasso._data.arrays import Floats, Ints
from kinlasso._data.sample import Sample


class Rows(NamedTuple):
    values: Floats
    weight: Floats
    fold: Ints


def draw(
    wholes: list[Sample], folds: list[list[Sample]], names: Sequence[str], n_folds: int, seed: int
) -> list[Rows]:
    """Return each task's stand-ins, in its own folds if it has any, and otherwise in simulated ones.

    They are drawn in the order of the features' names, so that the order of the columns does not count.
    """
    order = np.eye(len(names) + 1)[np.r_[np.argsort(names), -1]]
    rows, first = [], 0
    for t, (whole, own) in enumerate(zip(wholes, folds, strict=True)):
        random = np.random.default_rng([seed, t])
        if own:
            drawn = of_folds([fold.mapped(order) for fold in own], random)
        else:
            drawn = with_simulated_folds(whole.mapped(order), n_folds, first, random)
            first = (first + whole.rows) % n_folds
        rows.append(drawn._replace(values=drawn.values @ order))
    return rows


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


def _matched(draws: Floats, weight: Floats, sample: Sample) -> Floats:
    """Return the rows with the sample's moments whose whitened form is nearest to the draws."""
    values, vectors = replace(sample, rows=len(draws)).spectrum()
    root = np.sqrt(weight)[:, None]
    left, _, right = np.linalg.svd(root * (draws - np.average(draws, 0, weight)) @ vectors, False)
    return np.asarray(sample.mean + (left @ right * np.sqrt(values)) @ vectors.T * sample.norms / root)
