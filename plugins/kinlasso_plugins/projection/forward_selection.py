"""Forward selection of the features that best imitate some models, by a pivoted Cholesky factorisation.

The models w̄_t are replaced by the w_t on a growing set of features that minimise the distance
D = ½·Σ_t s_t·(w_t − w̄_t)ᵀ·Σ·(w_t − w̄_t), where Σ is the `Covariance` and s_t the task's share of it. D is the
rise in the mean loss if the w̄_t are the truth.
"""

import math

import numpy as np
from scipy import linalg

from kinlasso.plugin import Floats, Ints, Job, Path, Tasks
from kinlasso_plugins.projection.covariance import Covariance

LITTLE_WORK, MOST_WORK = 1e8, 1e10
"""Without a cap, k of p features cost at most k²·p = `MOST_WORK`, or `LITTLE_WORK` if k exceeds the rows."""
FEW_ROWS = 1000
"""With fewer rows, a curve or a pair must be worth more in proportion, since noise then gains as much."""
LEFT = 0.005
"""However weak the models are, the selection goes on until only this share of the first D is left."""


def features_in_use(job: Job, model: Path) -> Ints:
    """Return the features that some task uses, and the forced descriptors, which get coefficients later."""
    weights = job.setup.penalty_weights
    forced = False if weights is None else job.data.descriptors & (weights == 0)
    return np.flatnonzero(model.coef.any(axis=(0, 1, 2)) | forced)


class ForwardSelection:
    """The projections of the targets' models, given as a path of length one, on nested sets of input columns.

    A feature group or a text column enters whole, and unpenalised features are always in. A curve or a pair
    that the strategy has added follows its columns, if it then lowers D by more than `enough`. The selection
    ends at `most` input columns, or once D has fallen to `enough` and to a small share of its first value.
    """

    def __init__(self, job: Job, data: Tasks, model: Path, most: float, enough: float) -> None:
        self._job, self._model = job, model
        # Only features that some model uses can enter. The first stands in if there is none.
        used = features_in_use(job, model)
        self._features = features = used if len(used) else np.arange(1)
        self._covariance = Covariance(job, data, model, features)
        self._weight = self._covariance.shares[job.targets].repeat(data.n_outputs)
        target = model.coef[0][..., features].reshape(-1, len(features))
        self._residual, self._variance = self._covariance.times(target), self._covariance.diagonal.copy()
        self._distance = self._weight @ np.vecdot(target, self._residual) / 2
        self._factor = np.empty((min(len(features), 64), len(features)))
        self._order: list[int] = []
        self._scores: list[Floats] = []
        self._select(data, most, enough)
        self._factor = self._factor[: len(self._order), self._order]
        self._means = self._covariance.means[job.targets] * job.setup.fit_intercept
        del self._covariance  # It may hold a copy of X, and every fold's selection is kept.

    def _select(self, data: Tasks, most: float, enough: float) -> None:
        """Enter the unpenalised features, and then each time the group that lowers D most per new column."""
        job, features, weights = self._job, self._features, self._job.setup.penalty_weights
        columns = np.unique(job.columns_of(features), return_inverse=True)[1].reshape(-1, 2)
        ends, block = np.unique(np.searchsorted(data.groups, features, side="right"), return_inverse=True)
        added = ends >= len(data.groups) - len(job.added)
        forced = np.zeros(len(features), bool) if weights is None else weights[features] == 0
        for j in np.flatnonzero(forced).tolist():
            self._enter(j)
        chosen, waiting = np.bincount(columns.ravel(), forced.repeat(2)) > 0, np.bincount(block, ~forced) > 0
        owner, member = np.unique(np.c_[block.repeat(2), columns.ravel()], axis=0).T
        self.n_eligible = np.count_nonzero(np.bincount(owner) <= most)
        """The number of groups that are small enough to enter."""
        self.sizes, self._counts = [int(chosen.sum())], [len(self._order)]
        """The number of input columns, and of features in the factor, after each step."""
        affordable = np.clip(data.X.shape[0], *np.sqrt(np.array([LITTLE_WORK, MOST_WORK]) / len(features)))
        longest = most if most < math.inf else affordable
        worthwhile = enough * max(FEW_ROWS / data.sizes[job.targets].sum().clip(1), 1)
        enough = min(enough, LEFT * self._distance)
        while self._distance > enough:
            width = np.bincount(owner, ~chosen[member])  # A column that groups share counts once.
            waiting &= self.sizes[-1] + width <= most
            gain = waiting * self._gains(block)
            bonus = np.where(added & (gain > worthwhile), gain, 0)
            if not (merit := bonus * (width == 0)).any():
                # The columns that a curve or a pair still lacks share the credit for it.
                credit = ~chosen * np.bincount(member, (bonus / width.clip(1))[owner])
                merit = (waiting & ~added) * (gain + np.bincount(owner, credit[member])) / width.clip(1)
                if self.sizes[-1] >= longest or merit.max() <= 0:
                    break
            waiting[best := merit.argmax()] = False
            for j in np.flatnonzero(block == best).tolist():
                self._enter(j)
            chosen[member[owner == best]] = True
            self.sizes.append(int(chosen.sum()))
            self._counts.append(len(self._order))

    def _gains(self, block: Ints) -> Floats:
        """Return about how far each group would lower D: the sum of what its features would do alone."""
        free = self._variance > 1e-9 * self._covariance.diagonal
        gain = np.divide(self._weight @ self._residual**2, self._variance, out=0.0 * free, where=free)
        return np.bincount(block, gain) / 2

    def at(self, size: int) -> Path:
        """Return the projection on the largest selected set of at most `size` input columns."""
        count = self._counts[max(int(np.searchsorted(self.sizes, size, side="right")) - 1, 0)]
        model, coef = self._model, np.zeros_like(self._model.coef)
        if count:
            found = linalg.solve_triangular(
                self._factor[:count, :count], self._scores[:count], check_finite=False
            )
            coef[0][..., self._features[self._order[:count]]] = found.T.reshape(*coef.shape[1:3], count)
        # Each task's mean prediction stays as it was.
        shift = np.einsum("tkj,tj->tk", (model.coef - coef)[0][..., self._features], self._means)
        return Path(coef, model.intercept + shift, model.gap)

    def _enter(self, j: int) -> None:
        """Add a row to the factor, unless the features before it explain feature j."""
        if not self._variance[j] > 1e-9 * self._covariance.diagonal[j]:
            return
        k, root = len(self._order), np.sqrt(self._variance[j])
        if k == len(self._factor):
            self._factor = np.vstack([self._factor, np.empty_like(self._factor)])
        row = self._factor[k] = (self._covariance.column(j) - self._factor[:k, j] @ self._factor[:k]) / root
        score = self._residual[:, j] / root
        self._residual -= np.outer(score, row)
        self._variance -= row**2
        self._distance -= self._weight @ score**2 / 2
        self._order.append(j)
        self._scores.append(score)
