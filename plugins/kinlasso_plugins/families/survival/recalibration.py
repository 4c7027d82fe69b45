"""The recalibration of a survival model, whose baseline hazard takes the shift."""

import numpy as np
from scipy import special

from kinlasso.plugin import Baselines, Floats, HeldOut, Update
from kinlasso_plugins.families.recalibration import ProfileLikelihood, rate_shift
from kinlasso_plugins.families.survival.risk_sets import RiskSets

OWN_BASELINE = 20
"""With this many events a task estimates its own baseline hazard, and with fewer it scales the old one."""


class BreslowProfile(ProfileLikelihood):
    """Cox's partial likelihood. The shift is the log of observed over expected events."""

    efron_ties = False

    def __init__(self, rows: HeldOut) -> None:
        super().__init__(rows)
        self._events = rows.weight * rows.y[:, 1]
        self._old = rows.baselines[rows.baseline[0]]
        steps = self._old[:, :-1]
        stop, start = rows.y[:, 0], rows.y[:, 2] if rows.y.shape[1] > 2 else np.full(len(rows.y), -np.inf)
        # These are the old hazard that each row met while at risk, and the events up to its last step.
        self._log_exposure = _log_difference(Baselines.at(steps, stop), Baselines.at(steps, start))
        self._foreseen = float(self._events @ (stop <= steps[0].max(initial=-np.inf)))

    @property
    def lacking(self) -> str:
        return "" if self._events.any() else "have no event"

    @property
    def has_own_baseline(self) -> bool:
        """Whether the events are many enough, or all fall where the old baseline knows of no hazard."""
        unforeseen = not self._foreseen or np.isneginf(self._log_exposure).all()
        return bool(self._events.sum() >= OWN_BASELINE or (unforeseen and not self.lacking))

    def shift(self, slope: float) -> Floats:
        log_expected = special.logsumexp(self.predictor(slope)[:, 0] + self._log_exposure, b=self.weight)
        return rate_shift(self._foreseen, log_expected) if log_expected > -np.inf else np.zeros(1)

    def loss(self, slope: float) -> float:
        sets = self._risk_sets(slope)
        return float(sets.events @ sets.levels(self.efron_ties) - self._events @ self.predictor(slope)[:, 0])

    def update(self, slope: float) -> Update:
        return Update(self.shift(slope), slope, self.lacking, self._baseline(slope), self.has_own_baseline)

    def _baseline(self, slope: float) -> Floats:
        """Return the new baseline. The old one, shifted, carries on where the rows' follow-up ends."""
        times, levels = self._old[0], self._old[1] + self.shift(slope)
        if not self.has_own_baseline:
            return np.array([times, levels])
        sets, end = self._risk_sets(slope), self.y[:, 0].max()
        own, later = sets.log_cumulative_hazard(self.efron_ties), times[:-1] > end
        steps = _log_difference(levels[:-1], np.r_[-np.inf, levels][:-2])[later]
        carried = np.logaddexp.accumulate(np.r_[own[-1], steps])
        baseline = Baselines.ended(
            np.array([np.r_[sets.times, times[:-1][later]], np.r_[own[:-1], carried]]), end
        )
        baseline[0, -1] = max(baseline[0, -1], times[-1])
        return baseline

    def _risk_sets(self, slope: float) -> RiskSets:
        return RiskSets.of(self.y, self.predictor(slope)[:, 0], self.weight)


class EfronProfile(BreslowProfile):
    efron_ties = True


def _log_difference(larger: Floats, smaller: Floats) -> Floats:
    """Return log(exp(larger) − exp(smaller))."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(larger > smaller, larger + np.log(-np.expm1(smaller - larger)), -np.inf)
