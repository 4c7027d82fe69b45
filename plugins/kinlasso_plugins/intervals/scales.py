"""The size of each task's errors, alone and shrunk toward that of the other tasks."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from kinlasso.plugin import Floats, HeldOut, Ints, means_by
from kinlasso_plugins.intervals.residuals import Residuals, Shape

EVIDENCE = 3
"""Another trend of the deviation must raise the log likelihood by this much."""
FEWEST_OWN = 4
"""A task with fewer errors takes the others' scale, since its own would give a person's error away."""
ODD_SHARE, ODD_VARIANCE = 0.1, 1.0
"""This share of the tasks is expected to be unlike the rest, with this much more variance in log scale."""
MOST_DOUBT = 0.25
"""A log scale of this variance has two degrees of freedom. More doubt raises the scale instead."""
_SPREADS = np.geomspace(0.03, 3, 14)
"""The equally likely values of the deviation of the tasks' log scales."""


@dataclass(frozen=True, eq=False)
class Errors:
    """The size of some rows' errors, given each task's trend of the deviation."""

    scale: Floats
    """Each task's root mean square, in which an outlier counts as if it lay at the residuals' reach."""
    sizes: Floats
    """Each task's number of independent errors."""
    size: float
    """The same of all rows, of which several tasks may share a group."""
    noise: float
    """The variance of a log scale, times its number of errors. It is ½ if they are normal."""

    @classmethod
    def of(cls, rows: HeldOut, residuals: Residuals, shape: Shape, trend: Floats) -> Self:
        y, eta, task, n_tasks = rows.y[:, 0], rows.eta[:, 0], rows.task, len(trend)
        deviation, reach = residuals.deviation(eta, shape, trend[task]), residuals.reach(y)
        errors = (y - residuals.mean(eta)) / deviation
        # The floor is the rounding of y. From below, the iteration is not led astray by gross outliers.
        least = 1e-12 * _means(rows, abs(y) / deviation, n_tasks) + 1e-150
        scale = np.exp(_means(rows, np.log(abs(errors) + least[task]), n_tasks))
        for _ in range(30):
            kept = (errors / scale[task]).clip(-reach, reach)
            scale, before = np.maximum(scale * np.sqrt(_means(rows, kept**2, n_tasks)), least), scale
            if np.allclose(scale, before, rtol=0.01, atol=0):
                break
        noise = max(float(np.average((kept**2 - 1) ** 2, weights=rows.weight)) / 4, 0.5)
        size = _independent(rows, kept, np.zeros_like(task), 1)[0]
        return cls(scale, _independent(rows, kept, task, n_tasks), float(size), noise)


def best_trends(rows: HeldOut, residuals: Residuals, shape: Shape, n_tasks: int) -> Floats:
    """Choose each task's trend of the deviation, and then the common one, by the normal likelihood.

    The common trend is the usual one, and a task's is the common one, unless the rows speak against it.
    """
    y, eta, trends = rows.y[:, 0], rows.eta[:, 0], residuals.trends
    usual = Errors.of(rows, residuals, shape, np.full(n_tasks, trends[0]))
    limit = 2 * residuals.reach(y) * usual.scale[rows.task] * residuals.deviation(eta, shape, trends[0])
    errors = abs(y - residuals.mean(eta)).clip(1e-6 * limit, limit)

    def cost(trend: Floats) -> Floats:
        deviation = residuals.deviation(eta, shape, trend)
        squares = _means(rows, (errors / deviation) ** 2, n_tasks).clip(1e-300)
        return np.asarray(np.log(squares) / 2 + _means(rows, np.log(deviation), n_tasks))

    def preferred(costs: Floats, default: Any) -> Any:
        return np.where(costs[default] - costs.min(axis=0) > EVIDENCE, costs.argmin(axis=0), default)

    costs = np.array(list(map(cost, trends))) * (usual.sizes - 1).clip(0) / (2 * usual.noise)
    common = preferred(costs.sum(axis=1), 0)
    return np.asarray(trends[np.r_[preferred(costs * (usual.sizes >= FEWEST_OWN), common), common]])


def shrunk(log_scale: Floats, sizes: Floats, noise: float) -> tuple[Floats, Floats]:
    """Return the posterior mean and variance of each task's log scale.

    The prior is normal around the tasks' median, of a deviation that is integrated out. A few tasks come from
    a much wider one, so that a task which is clearly noisier is not drawn back to the many that are alike.
    """
    if not (own := sizes >= FEWEST_OWN).any():
        pooled = special.logsumexp(2 * log_scale, b=sizes / sizes.sum()) / 2
        return np.full(len(own), pooled), np.zeros(len(own))
    variance = noise / (sizes[own] - 1)  # A task's errors share its intercept.
    observed = log_scale[own] + variance.clip(max=MOST_DOUBT)  # The log of a root mean square is biased.
    centre = np.quantile(observed, 0.5, weights=1 / (variance + 0.05), method="inverted_cdf")
    apart, error = np.zeros(len(own)), np.full(len(own), 1e12)
    apart[own], error[own] = observed - centre, variance

    # The axes are the deviation, whether a task is odd, and the task.
    prior = _SPREADS[:, None, None] ** 2 + np.array([[0], [ODD_VARIANCE]])
    density = (
        np.log([[1 - ODD_SHARE], [ODD_SHARE]]) - (np.log(prior + error) + apart**2 / (prior + error)) / 2
    )
    evidence = special.logsumexp(density, axis=1, keepdims=True)
    chance = special.softmax(evidence.sum(axis=2, keepdims=True), axis=0) * np.exp(density - evidence)
    trust = prior / (prior + error)
    mean = (chance * trust * apart).sum(axis=(0, 1))
    return centre + mean, (chance * (trust * error + (trust * apart - mean) ** 2)).sum(axis=(0, 1))


def for_prediction(log_scale: Any, variance: Any) -> tuple[Floats, Floats]:
    """Return the scale and the freedom of a t that is like a normal whose log scale has this variance."""
    variance = np.clip(variance, 1e-9, 4 * MOST_DOUBT)
    doubt = np.minimum(variance, MOST_DOUBT)
    return np.exp(log_scale + variance - 2 * doubt), 1 / (2 * doubt)


def _means(rows: HeldOut, values: Floats, n_tasks: int) -> Floats:
    return means_by(rows.task, values, rows.weight, n_tasks)


def _independent(rows: HeldOut, errors: Floats, label: Ints, n_labels: int) -> Floats:
    """Return Kish's size of the rows of each label, divided by the design effect of their units."""
    cells, cell = np.unique(rows.unit * n_labels + label, return_inverse=True)

    def squares(values: Floats) -> tuple[Floats, Floats]:
        together = np.bincount(cells % n_labels, np.bincount(cell, values) ** 2, n_labels)
        return together.clip(1e-300), np.bincount(label, values**2, n_labels).clip(1e-300)

    (by_unit, by_row), (together, apart) = squares(rows.weight), squares(rows.weight * errors)
    effect = np.clip(together / apart, 1, np.maximum(by_unit / by_row, 1))
    return np.asarray((np.bincount(label, rows.weight, n_labels) ** 2 / by_row / effect).round(6))
