"""What filled cells add to the estimates: an effect that must be borrowed, and the fill's own error."""

import numpy as np

from kinlasso._analysis.effects.contrasts import Contrasts
from kinlasso._analysis.effects.within import Estimates
from kinlasso._data.arrays import Floats, Ints


class Filling:
    """The correction of the estimates, and what it adds to their covariance. Arrays are tasks × features.

    In a task that never measured a feature, the fill is a combination of the others, so their estimates take
    on G·θ of its effect θ. That is subtracted, with θ from the tasks that did measure it.
    """

    def __init__(self, found: dict[int, Estimates], contrasts: Contrasts, estimate: Floats, error: Floats):
        tasks, lacked = [*found.values()], contrasts.lacked
        known = np.isfinite(estimate)
        estimate, error = np.nan_to_num(estimate), np.where(known, error, 0)
        precision = known / np.where(known, error, 1) ** 2
        total = np.where(known.any(axis=0), precision.sum(axis=0), np.inf)
        weights = precision / total

        # One task's θ may have taken on the effect of what it lacks in turn, so all are solved for at once.
        leaks, lent = np.nan_to_num([one.leak for one in tasks]), weights[:, lacked]
        mutual = np.eye(len(lacked)) + np.einsum("tm,tmk->mk", lent, leaks[:, lacked])
        self._leaks = leaks @ np.linalg.pinv(mutual)
        self.correction = self._leaks @ (lent * estimate[:, lacked]).sum(axis=0)
        correlations = np.array([one.noise.correlation(lacked) for one in tasks])
        self._with_lent = correlations * error[:, :, None] * (lent * error[:, lacked])[:, None]
        self._of_lent = np.einsum("tm,tmk->mk", lent, self._with_lent[:, lacked])

        effect = (weights * (estimate - self.correction)).sum(axis=0)
        apart = estimate - self.correction - effect
        spread = (weights * (apart**2 - (1 - weights) * error**2)).sum(axis=0)
        self._own = leaks**2 @ spread[lacked].clip(0)  # The task's own θ may not be the others'.

        self._inflation = np.where(known, [one.inflation for one in tasks], 1)
        share = (contrasts.measured / contrasts.sizes[:, None])[[*found]]
        # Effects within two errors of 0 count as 0, or the noise of many would add up.
        residual = (weights / self._inflation / np.where(known, share, 1)).sum(axis=0)
        self.unexplained = unexplained = (effect**2 - 4 / total).clip(0) * residual
        """The variance of the predictor that is lost when a cell of each feature is filled."""
        filled = np.flatnonzero(unexplained * contrasts.empty.any(axis=0))
        empty = 1 - share[:, filled]
        self._misfit = empty * np.sqrt(unexplained / contrasts.measured.sum(axis=0).clip(1))[filled]
        self._others = contrasts.schema.origins[:, None] != contrasts.schema.origins[filled]
        # As any omitted covariate does, the lost part pulls odds and hazard ratios toward 0.
        pull = empty @ unexplained[filled] * [one.attenuation for one in tasks]
        self._own += (estimate * (pull / (1 + pull))[:, None]) ** 2

    @property
    def variance(self) -> Floats:
        borrowed = ((self._leaks @ self._of_lent - 2 * self._with_lent) * self._leaks).sum(axis=2)
        return np.asarray(borrowed + self._own + self._inflation * (self._misfit**2 @ self._others.T))

    def covariance(self, task: Ints, feature: Ints) -> Floats:
        leaks = self._leaks[task, feature]
        crossed = leaks @ self._with_lent[task, feature].T
        misfit = self._misfit[task] * self._others[feature] * np.sqrt(self._inflation[task, feature, None])
        own = np.diag(self._own[task, feature]) + (feature[:, None] == feature) * (misfit @ misfit.T)
        return np.asarray(leaks @ self._of_lent @ leaks.T - crossed - crossed.T + own)
