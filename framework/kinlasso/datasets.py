"""Seeded generators of the synthetic data of the Trans-Lasso and GAMTL papers, with the true coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinlasso._data.arrays import Floats, Ints
from kinlasso._errors import InputError
from kinlasso.theory._setting import Setting

__all__ = ["LinkedSample", "Sample", "make_gamtl", "make_two_stage"]


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of several tasks, drawn from linear models with normal noise and no intercept.

    For a row x of task t, `y = x·coef[t] + noise[t]·N(0, 1)`.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_features)
        The features, one task after another.
    y : ndarray of shape (n_rows,)
        The outcomes.
    task : ndarray of shape (n_rows,)
        Each row's task, counted from 0.
    coef : ndarray of shape (n_tasks, n_features)
        The true coefficients.
    noise : ndarray of shape (n_tasks,)
        The standard deviation of each task's noise.
    """

    X: Floats
    y: Floats
    task: Ints
    coef: Floats
    noise: Floats


@dataclass(frozen=True, eq=False)
class LinkedSample(Sample):
    """A sample in which some tasks' coefficients are linear combinations of other tasks', group by group.

    Attributes
    ----------
    X, y, task, coef, noise : ndarray
        These are as in `Sample`.
    feature_groups : ndarray of shape (n_features,)
        Each feature's group, counted from 0.
    links : ndarray of shape (n_groups, n_tasks, n_tasks)
        The combinations' weights B, indexed by group, giving task and receiving task.
    """

    feature_groups: Ints
    links: Floats


def make_two_stage(
    n_features: int = 500,
    *,
    alpha: Sequence[float] = (0.4, 0.8),
    pi: Sequence[float] = (0.10, 0.09, 0.09),
    sigma: float | Sequence[float] = 0.1,
    random_state: int | np.random.Generator | None = 0,
) -> Sample:
    """Draw the generalized Trans-Lasso paper's data, whose limit `kinlasso.theory` describes.

    The entries of X are independent and normal with variance 1/N, and the nonzero coefficients are standard
    normal. Counts of rows and features are rounded.

    Parameters
    ----------
    n_features : int
        The number of features, N.
    alpha : sequence of float
        Task t has `alpha[t]·N` rows.
    pi : sequence of float
        The first `pi[0]·N` features have the same coefficients in all tasks. Then each task t has
        `pi[t + 1]·N` features of its own. The remaining features have no effect.
    sigma : float or sequence of float
        The standard deviation of the noise, for all tasks or for each.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    Sample
        The data and the true coefficients.

    Examples
    --------
    >>> from kinlasso.datasets import make_two_stage
    >>> data = make_two_stage(100, alpha=(0.4, 0.8))
    >>> data.X.shape, data.coef.shape
    ((120, 100), (2, 100))
    """
    setting = Setting(alpha, pi, sigma)
    _check_count("n_features", n_features)
    rows = np.rint(np.array(setting.alpha) * n_features).astype(np.intp)
    if not rows.all():
        raise InputError(f"With {n_features} features, alpha = {min(setting.alpha):g} gives a task no rows.")
    rng = np.random.default_rng(random_state)
    ends = np.rint(np.cumsum(setting.pi) * n_features)
    block = np.searchsorted(ends, np.arange(n_features), side="right")
    matters = (block == 0) | (block == np.arange(1, len(rows) + 1)[:, None])
    coef = np.where(matters, rng.standard_normal(n_features), 0.0)
    noise = np.array(setting.sigma)
    return Sample(*_draw(rng, rows, coef, noise, scale=n_features**-0.5), coef, noise)


def make_gamtl(n_rows: int = 100, random_state: int | np.random.Generator | None = 0) -> LinkedSample:
    """Draw the GAMTL paper's data: 8 tasks, and 50 standard normal features in two groups.

    Tasks 0 and 1 have standard normal coefficients on the first group only, and tasks 2 and 3 on the second
    only. Tasks 4 to 7 combine those four with half-normal weights. The noise has a standard deviation of 0.3
    in the first four tasks, and of 0.9 in the others.

    Parameters
    ----------
    n_rows : int
        The number of rows in each task.
    random_state : int, Generator or None
        The seed. One seed gives the same coefficients for any `n_rows`.

    Returns
    -------
    LinkedSample
        The data, the true coefficients, the groups and the true links.
    """
    _check_count("n_rows", n_rows)
    rng = np.random.default_rng(random_state)
    groups = np.repeat(np.arange(2), 25)
    coef, links = np.zeros((8, 50)), np.zeros((2, 8, 8))
    for group, givers in enumerate([slice(0, 2), slice(2, 4)]):
        coef[givers, groups == group] = rng.standard_normal((2, 25))
        links[group, givers, 4:] = np.abs(rng.standard_normal((2, 4)))
        coef[4:] += links[group, givers, 4:].T @ coef[givers]
    noise = np.repeat([0.3, 0.9], 4)
    return LinkedSample(*_draw(rng, np.full(8, n_rows), coef, noise, scale=1.0), coef, noise, groups, links)


def _draw(
    rng: np.random.Generator, rows: Ints, coef: Floats, noise: Floats, scale: float
) -> tuple[Floats, Floats, Ints]:
    task = np.repeat(np.arange(len(rows)), rows)
    X = rng.normal(scale=scale, size=(len(task), coef.shape[1]))
    parts = np.split(X, np.cumsum(rows)[:-1])
    signal = np.concatenate([part @ w for part, w in zip(parts, coef, strict=True)])
    return X, signal + rng.normal(scale=noise[task]), task


def _check_count(name: str, count: int) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {count!r}.")
