"""What all problems on the same observations and loss share, in the form that suits their shape."""

from functools import cached_property

import numpy as np
from scipy import sparse

from kinlasso.plugin import Floats, Ints, Loss, Matrix, Problem, Smooth, Tasks, profile, traits
from kinlasso_plugins.losses import Squared
from kinlasso_plugins.solvers.cd.columns import Columns, from_gram, from_rows
from kinlasso_plugins.solvers.cd.erased import erase
from kinlasso_plugins.solvers.linalg.moments import Moments, moments_of
from kinlasso_plugins.solvers.linalg.rows import rows_of, sample_of

SMALL = 2**18
"""An array of this many numbers (2 MB) is always worth keeping."""
FEW = 10
"""With this many features, a model's Gram matrix is no larger than a short path of its coefficients."""
MOST_SLOTS = 2040
"""No matrix with a longer side is factored. Rows a power of two apart would compete for the cache."""


def suits_gram(X: Matrix, observations: int, models: int) -> bool:
    """Say whether the Gram matrices are small, or those of five folds together are no larger than X."""
    p = X.shape[1]
    if sparse.issparse(X):
        return bool(models * p * p <= SMALL and observations * p * p <= 2**27)
    return bool(p <= FEW or models * p * p <= SMALL or (p <= MOST_SLOTS and 4 * models * p <= observations))


class Design:
    """A least-squares problem given by its moments, which must have Gram matrices. It needs no rows."""

    def __init__(self, moments: Moments) -> None:
        self.moments, (means, products), diagonal = moments, moments, moments.diagonal
        self.bounds = np.zeros(len(means) + 1, np.intp)
        # A response that varies only by rounding is constant, and no gap could be small relative to that.
        rounding = 1e-28 * np.square(means[:, -1]).reshape(len(products), -1).max(axis=1)
        self.null = np.where(diagonal[:, -1] > rounding, diagonal[:, -1] / 2, 0.0)
        """Each model's mean loss, with all coefficients zero and the intercepts fitted."""
        self.gradient, self.curvature = -products[:, -1:, :-1], diagonal[:, None, :-1]
        """Its gradient and roughly its Hessian's diagonal there, models × outputs × features."""
        self.eigenvalues: dict[bytes, Floats] = {}

    def columns(self) -> Columns:
        return from_gram(self.moments.products)


class RowDesign(Design):
    """A problem on rows, under any loss."""

    def __init__(self, data: Tasks, loss: Loss, tasks: Ints, shared: bool, fit_intercept: bool) -> None:
        self.X, kind = data.X if sparse.issparse(data.X) else np.ascontiguousarray(data.X), traits(loss)
        sample = sample_of(data, tasks, shared=shared, centred=fit_intercept or kind.has_baseline)
        super().__init__(moments_of(self.X, sample, gram=False))
        self.rows, self.sample, self.bounds = rows_of(self.X), sample, sample.bounds
        self.function = erase(Squared() if kind.least_squares else loss)
        self.null_intercept, self.shift = np.zeros((2, len(tasks), data.n_outputs))
        """The intercepts at zero, and what the kernels' intercepts lack because y was centred for them."""
        if kind.least_squares:
            self.shift = self.moments.means[:, -1:]
            y = sample.y - sample.offset.T - self.shift.repeat(np.diff(self.bounds), axis=0)
            self.sample = sample._replace(y=y, offset=0 * sample.offset)
            return
        smooth = Smooth.of(Problem.plain(data, loss, None, tasks, shared=shared, fit_intercept=fit_intercept))
        zero = profile(smooth, np.zeros(smooth.problem.centre.shape))
        typical = smooth.by_model(smooth.data.sum_by_task(zero.losses.curvature.mean(axis=0))).clip(1e-3)
        # A task of one class has no loss left, so none for a gap to be relative to.
        self.null = zero.value if kind.outcome == "real" else zero.value.clip(1e-3)
        self.gradient, self.null_intercept = zero.gradient, zero.intercept[tasks]
        self.curvature = np.broadcast_to(typical[:, None, None] * self.curvature, zero.gradient.shape)

    def columns(self) -> Columns:
        small = self.X.size * len(self.sample.rows) <= 2 * SMALL * self.X.shape[0]
        return self._kept_columns if small else self._copy()  # Every fold would keep a copy of a large X.

    @cached_property
    def _kept_columns(self) -> Columns:
        return self._copy()

    def _copy(self) -> Columns:
        return from_rows(self.X, self.sample, self.moments.means[:, :-1])


def design_of(data: Tasks, loss: Loss, tasks: Ints, shared: bool, fit_intercept: bool) -> Design:
    """Reduce a least-squares problem to its moments if that pays, and otherwise keep the rows."""
    observations, models = np.diff(data.bounds)[tasks].sum(), 1 if shared else len(tasks)
    if traits(loss).least_squares and (data.n_features == 1 or suits_gram(data.X, observations, models)):
        return Design(
            moments_of(data.X, sample_of(data, tasks, shared=shared, centred=fit_intercept), gram=True)
        )
    return RowDesign(data, loss, tasks, shared, fit_intercept)
