"""How much more the scores vary than the loss's curvature says, which sets the weight of the evidence."""

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Ints, Loss, Tasks, traits

LEAST_FREE = 0.2
"""This share of a task's degrees of freedom counts as left, however many the fit has taken."""


class Dispersion:
    """An estimate for each task, which covers noise, overdispersion, sampling weights and dependent rows.

    `units` labels the rows of X that err together. With `counts`, a weight stands for that many rows. `unit`
    is the scale of the linear predictor's variance.
    """

    def __init__(self, data: Tasks, loss: Loss, units: Ints | None, counts: bool, unit: float) -> None:
        kind, y = traits(loss), data.y[:, 0]
        # The y of a task of one class has been smoothed, and is no proportion.
        fractions = (y % 1 > 0) & (y[data.bounds[data.task]] != y[data.bounds[data.task + 1] - 1])
        is_averaged = not (kind.in_units_of_y or kind.has_baseline) and fractions.any()
        self._data, self._by_row = data, kind.has_dispersion
        self._least = 1e-10 * unit if kind.in_units_of_y or (kind.has_dispersion and is_averaged) else 1.0
        self._sampling = np.ones(len(y)) if counts else data.weight
        # The trials of a proportion, and the exposure of a rate, make one precise row and not many.
        self._copies = data.weight if counts and not is_averaged else np.ones(len(y))
        self._is_grouped = units is not None
        self._labels = data.rows if units is None else units[data.rows]
        self.rows = float(np.sum(data.sizes**2 / self._squares(data.weight).clip(1e-300)).round(6))
        """The effective number of independent rows."""
        self.dof = np.full(data.n_tasks, 1e12)
        """The degrees of freedom of each task's last estimate, if the loss has a dispersion."""

    def __call__(self, gradient: Floats, curvature: Floats, spent: Floats) -> Floats:
        """Return each task's dispersion, after a fit that has `spent` degrees of freedom."""
        data, total = self._data, self._data.sum_by_task(curvature).clip(1e-300)
        expected = data.sum_by_task(curvature * self._sampling).clip(1e-300)
        squares = self._squares(gradient)
        if self._by_row:  # Errors that cancel within a unit still disturb the features that vary within it.
            squares = np.maximum(squares, data.sum_by_task(gradient**2 / self._copies))
        rows = total**2 / self._squares(curvature).clip(1e-300)
        free = np.maximum(rows - spent, LEAST_FREE * rows)
        ratio = squares / expected * rows / free.clip(1e-300)
        # A task whose outcome is constant has no residuals, and tells nothing of the noise.
        ratio, dof = _moderated(ratio, np.where(ratio > 1e-3 * self._least, free, 0))
        self.dof = dof.clip(1) if self._by_row else self.dof
        return np.asarray(ratio.clip(self._least) * expected / total * self._between_tasks(gradient))

    def _by_unit(self, values: Floats) -> sparse.csr_array:
        """Sum values as units × tasks."""
        shape = self._labels.max() + 1, self._data.n_tasks
        return sparse.csr_array((values, (self._labels, self._data.task)), shape)

    def _squares(self, values: Floats) -> Floats:
        """Sum for each task the squares of its independent terms. A group's counted rows are one term."""
        if self._is_grouped and len(self._labels) > self._by_unit(self._copies).nnz:
            return np.asarray(self._by_unit(values).power(2).sum(axis=0))
        return self._data.sum_by_task(values**2 / self._copies)

    def _between_tasks(self, gradient: Floats) -> float:
        """Return the most by which units that span tasks inflate the variance of any contrast of them."""
        if not self._is_grouped:
            return 1.0
        sums = self._by_unit(gradient)
        if np.diff(sums.indptr).max() < 2:
            return 1.0
        products = (sums.T @ sums).toarray()
        norms = np.sqrt(products.diagonal()).clip(1e-150)
        return max(float(np.linalg.eigvalsh(products / np.outer(norms, norms))[-1]), 1.0)


def gain_of_heavy_tails(squares: Floats, weight: Floats) -> float:
    """Return the log likelihood ratio of errors under a mixture of normals, against the best single one.

    No variance is below 1. The shares are fitted to the errors' `squares` by expectation and maximisation.
    """
    variances = np.geomspace(1, max(squares.max(), 4), 5)[:, None]
    logs = (squares * (1 - 1 / variances) - np.log(variances)) / 2
    top = logs.max(axis=0)
    ratios, shares = np.exp(logs - top), np.array([0.96, 0.01, 0.01, 0.01, 0.01])
    for _ in range(30):
        shares *= ratios @ (weight / (shares @ ratios)) / weight.sum()
    single = max(np.average(squares, weights=weight), 1)
    return max(float(weight @ (top + np.log(shares @ ratios) - (single - 1 - np.log(single)) / 2)), 0)


def _moderated(variances: Floats, dof: Floats) -> tuple[Floats, Floats]:
    """Shrink the tasks' variances together, as far as chance explains their spread. Return their dof too."""
    if not dof.any():
        return variances, dof
    logs, precision = np.log(variances.clip(1e-300)), dof / 2
    apart = logs - np.average(logs, weights=precision)
    # This is DerSimonian and Laird's estimate of the variance between tasks.
    scale = precision.sum() - precision @ precision / precision.sum()
    between = max(precision @ apart**2 - (np.count_nonzero(dof) - 1), 0) / max(scale, 1e-9)
    # An inverse gamma prior with that spread has 2/between degrees of freedom.
    own = between * precision / (1 + between * precision)
    common = np.average(variances, weights=precision / (1 + between * precision))
    return own * variances + (1 - own) * common, (dof + 2 / max(between, 1e-12)).clip(max=dof.sum())
