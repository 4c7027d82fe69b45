"""The shift and the slope that adapt a linear predictor to one task's new rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

from kinlasso._data.arrays import Floats
from kinlasso._model.measures import TIED
from kinlasso._model.risk_sets import RiskSets

LEVEL = 0.05
"""The slope leaves 1 only if a Wald test rejects that value at this level."""
REACH = 20
"""A slope that moves a typical row's predictor by this many units is taken as infinite."""
HUBER = 1.345
"""Huber's loss turns linear at this many robust deviations."""
OWN_BASELINE = 20
"""With this many events a task estimates its own baseline hazard, and with fewer it scales the old one."""


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """One task's rows, under the linear predictor offset + shift + slope·η."""

    y: Floats
    weight: Floats
    eta: Floats
    """The shape is rows × outputs, as is the offset's."""
    offset: Floats

    @abstractmethod
    def shift(self, slope: float) -> Floats:
        """Return the best shift of each output at a slope."""

    @abstractmethod
    def profile(self, slope: float) -> float:
        """Return the negative log-likelihood at a slope and its best shift."""

    @property
    def lacks_cases(self) -> bool:
        """Whether a class, or any event or count, is absent, so that the likeliest shift is infinite."""
        return False

    @property
    def size(self) -> float:
        """The number of rows, with repeats."""
        return float(self.weight.sum())

    @property
    def unit(self) -> float:
        """A change of the linear predictor that matters."""
        return 1.0

    def dispersion(self, slope: float) -> float:
        """Return the factor by which the variance exceeds the inverse of the profile's curvature."""
        return 1.0

    def predictor(self, slope: float) -> Floats:
        return self.offset + slope * self.eta

    def slope(self, design_effect: float = 1.0) -> float:
        """Return the likeliest slope b, shrunk by the non-negative garrote: 1 + (b − 1)·max(0, 1 − t²/z²).

        Here z is Wald's statistic for a slope of 1, and t its critical value. As rows come near to
        separation z falls to 0, so a few rows that happen to be ranked perfectly leave the slope alone.
        """
        freedom, spread = self.size / design_effect - 2, self.eta.std(axis=0).max()
        if (
            self.lacks_cases
            or freedom < 1
            or not self.unit
            or spread <= TIED * max(abs(self.eta).max(), self.unit)
        ):
            return 1.0

        def profile(change: float) -> float:
            return self.profile(1 + change * self.unit / spread)

        search = optimize.minimize_scalar(profile, bounds=(-REACH, REACH), options={"xatol": 1e-9})
        change, step = float(search.x), 1e-3
        curvature = (profile(change - step) - 2 * search.fun + profile(change + step)) / step**2
        likeliest = 1 + change * self.unit / spread
        evidence = change**2 * curvature
        needed = special.stdtrit(freedom, 1 - LEVEL / 2) ** 2 * self.dispersion(likeliest) * design_effect
        if abs(change) > REACH - step or not evidence > needed:
            return 1.0
        return float(1 + (likeliest - 1) * (1 - needed / evidence))


@dataclass(frozen=True, eq=False)
class Real(Likelihood):
    """Least squares or, if `robust`, Huber's loss."""

    robust: bool

    @cached_property
    def unit(self) -> float:
        return float(self._residuals(1).std())

    def shift(self, slope: float) -> Floats:
        residuals, limit = self._residuals(slope), self._threshold
        if np.ptp(residuals) <= limit:
            return np.array([np.average(residuals, weights=self.weight)])
        ends = residuals.min(), residuals.max()
        root = optimize.brentq(
            lambda shift: self.weight @ (residuals - shift).clip(-limit, limit), *ends, xtol=1e-12 * limit
        )
        return np.array([root])

    def profile(self, slope: float) -> float:
        errors = abs(self._residuals(slope) - self.shift(slope))
        clipped = np.minimum(errors, self._threshold)
        return float(self.weight @ (clipped * (errors - clipped / 2)))

    def dispersion(self, slope: float) -> float:
        errors = abs(self._residuals(slope) - self.shift(slope))
        inside = np.average(errors <= self._threshold, weights=self.weight)
        squares = self.weight @ np.minimum(errors, self._threshold) ** 2
        return float(squares / (self.size - 2) / inside) if inside else np.inf

    def _residuals(self, slope: float) -> Floats:
        return self.y[:, 0] - self.predictor(slope)[:, 0]

    @cached_property
    def _threshold(self) -> float:
        def median(values: Floats) -> float:
            return float(np.quantile(values, 0.5, weights=self.weight, method="inverted_cdf"))

        residuals = self._residuals(1)
        deviation = median(abs(residuals - median(residuals))) / special.ndtri(0.75)
        return HUBER * deviation if self.robust and deviation else np.inf


class Counts(Likelihood):
    """The Poisson likelihood, with any overdispersion allowed for."""

    @property
    def lacks_cases(self) -> bool:
        return not self.y.any()

    def shift(self, slope: float) -> Floats:
        log_expected = special.logsumexp(self.predictor(slope)[:, 0], b=self.weight)
        return np.array([_log_ratio(float(self.weight @ self.y[:, 0]), log_expected)])

    def profile(self, slope: float) -> float:
        return -float(self.weight @ (self.y * (self.predictor(slope) + self.shift(slope)))[:, 0])

    def dispersion(self, slope: float) -> float:
        mean = np.exp(self.predictor(slope) + self.shift(slope)).clip(1e-100)
        return max(1.0, float(self.weight @ ((self.y - mean) ** 2 / mean)[:, 0]) / (self.size - 2))


class Classes(Likelihood):
    """The multinomial likelihood. A lone output is the log odds of the second of two classes."""

    @property
    def lacks_cases(self) -> bool:
        return not self._shares.any(axis=0).all()

    def shift(self, slope: float) -> Floats:
        shift = self._fit(slope)[0]
        return shift[1:] if self.eta.shape[1] == 1 else shift - shift.mean()

    def profile(self, slope: float) -> float:
        shift, scores = self._fit(slope)
        return -float(self.weight @ (self._shares * special.log_softmax(scores + shift, axis=1)).sum(axis=1))

    @cached_property
    def _shares(self) -> Floats:
        """Each row's share in each class."""
        if self.eta.shape[1] == 1:
            return np.column_stack([1 - self.y, self.y])
        return np.asarray(self.y == np.arange(self.eta.shape[1]), np.float64)

    def _fit(self, slope: float) -> tuple[Floats, Floats]:
        """Return the shifts at which each class is expected as often as it is seen, and what they shift."""
        scores, weight = self.predictor(slope), self.weight / self.weight.sum()
        scores = np.c_[np.zeros(len(scores)), scores] if scores.shape[1] == 1 else scores
        seen, expected = weight @ self._shares, weight @ special.softmax(scores, axis=1)
        absent = (seen == 0) * expected * _unseen(expected * self.weight.sum())
        wanted = seen * (1 - absent.sum()) + absent

        shift = np.log(wanted.clip(1e-300)) - weight @ scores
        shift -= shift[0]
        for _ in range(200):  # Newton's method. A step of at most 1 in the log odds always descends.
            shares = special.softmax(scores + shift, axis=1)[:, 1:]
            curvature = np.diag(weight @ shares + 1e-14) - (shares.T * weight) @ shares
            step = np.r_[0, np.linalg.solve(curvature, wanted[1:] - weight @ shares)]
            shift += step / max(1, np.ptp(step))
            if np.ptp(step) < 1e-9:
                break
        return shift, scores


class Proportions(Classes):
    """The binomial likelihood, whose weights are trials, with any overdispersion allowed for."""

    @property
    def size(self) -> float:
        return len(self.y)

    def dispersion(self, slope: float) -> float:
        mean = special.expit(self.predictor(slope) + self.shift(slope))
        pearson = self.weight @ ((self.y - mean) ** 2 / (mean * (1 - mean)).clip(1e-100))[:, 0]
        return max(1.0, float(pearson) / (self.size - 2))


@dataclass(frozen=True, eq=False)
class Survival(Likelihood):
    """Cox's partial likelihood. The shift is the log of the observed over the expected number of events."""

    old: Floats
    """The event times and the log cumulative hazards that went with η."""
    old_follow_up: float
    efron: bool

    @property
    def follow_up(self) -> float:
        """The time up to which the new baseline holds."""
        return max(self.old_follow_up, self.y[:, 0].max()) if self.has_own_baseline else self.old_follow_up

    @property
    def lacks_cases(self) -> bool:
        return not self._events.any()

    @property
    def has_own_baseline(self) -> bool:
        """Whether the events are many enough, or all fall where the old baseline knows of no hazard."""
        unforeseen = not self._foreseen or np.isneginf(self._log_exposure).all()
        return bool(self._events.sum() >= OWN_BASELINE or (unforeseen and not self.lacks_cases))

    def shift(self, slope: float) -> Floats:
        log_expected = special.logsumexp(self.predictor(slope)[:, 0] + self._log_exposure, b=self.weight)
        return np.array([_log_ratio(self._foreseen, log_expected) if log_expected > -np.inf else 0.0])

    def profile(self, slope: float) -> float:
        sets = self._risk_sets(slope)
        return float(sets.events @ sets.levels(self.efron) - self._events @ self.predictor(slope)[:, 0])

    def baseline(self, slope: float) -> Floats:
        """Return the new baseline. The old one, shifted, carries on where the rows' follow-up ends."""
        times, levels = self.old[0], self.old[1] + self.shift(slope)
        if not self.has_own_baseline:
            return np.array([times, levels])
        sets, later = self._risk_sets(slope), times > self.y[:, 0].max()
        own = sets.log_cumulative_hazard(self.efron)
        steps = _log_difference(levels, np.r_[-np.inf, levels][:-1])[later]
        carried = np.logaddexp.accumulate(np.r_[own[-1], steps])
        return np.array([np.r_[sets.times, times[later]], np.r_[own[:-1], carried]])

    def _risk_sets(self, slope: float) -> RiskSets:
        return RiskSets.of(self.y, self.predictor(slope)[:, 0], self.weight)

    @property
    def _events(self) -> Floats:
        return self.weight * self.y[:, 1]

    @property
    def _foreseen(self) -> float:
        """The number of events up to the end of the old baseline."""
        return float(self._events @ (self.y[:, 0] <= self.old[0].max(initial=-np.inf)))

    @property
    def _log_exposure(self) -> Floats:
        """The log of the old baseline hazard that each row met while at risk."""
        start = self.y[:, 2] if self.y.shape[1] > 2 else np.full(len(self.y), -np.inf)
        levels = np.r_[-np.inf, self.old[1]][np.searchsorted(self.old[0], [self.y[:, 0], start], "right")]
        return _log_difference(levels[0], levels[1])


def _unseen(expected: Floats) -> Floats:
    """Return the posterior mean of observed over expected if none was observed, under a Gamma(½, ½) prior."""
    return 0.5 / (expected + 0.5)


def _log_ratio(observed: float, log_expected: Floats) -> float:
    return float(np.log(observed) - log_expected if observed else np.log(_unseen(np.exp(log_expected))))


def _log_difference(larger: Floats, smaller: Floats) -> Floats:
    """Return log(exp(larger) − exp(smaller))."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(larger > smaller, larger + np.log(-np.expm1(smaller - larger)), -np.inf)
