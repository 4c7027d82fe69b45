"""The shift and the slope that adapt a linear predictor to one task's new rows."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import optimize, special

from kinlasso.plugin import Floats, HeldOut, Update
from kinlasso_plugins.families.measures import TIED

LEVEL = 0.05
"""The slope leaves 1 only if a Wald test rejects that value at this level."""
_STEEPEST = 20
"""A slope that moves a typical row's predictor by this many units is taken as infinite."""


class ProfileLikelihood(ABC):
    """The likelihood of one task's rows under the predictor offset + shift + slope·η, at the best shift."""

    unit = 1.0
    """A change of the linear predictor that matters."""

    def __init__(self, rows: HeldOut) -> None:
        self.y, self.weight, self.offset = rows.y, rows.weight, rows.offset
        self.eta = rows.eta - rows.offset
        self.size = float(rows.weight.sum())

    @property
    def lacking(self) -> str:
        """What the rows lack, if anything, so that the likeliest shift is infinite."""
        return ""

    @abstractmethod
    def shift(self, slope: float) -> Floats:
        """Return the best shift of each output at a slope."""

    @abstractmethod
    def loss(self, slope: float) -> float:
        """Return the negative log-likelihood at a slope and its best shift."""

    def dispersion(self, slope: float) -> float:
        """Return the factor by which the slope's variance exceeds the inverse of the loss's curvature."""
        return 1.0

    def predictor(self, slope: float) -> Floats:
        return self.offset + slope * self.eta

    @classmethod
    def recalibrate(cls, rows: HeldOut, effective_size: float | None) -> Update:
        """Adapt a task by this likelihood. This method is a family's `Recalibrator`."""
        profile = cls(rows)
        return profile.update(profile._slope(effective_size or profile.size))

    def update(self, slope: float) -> Update:
        return Update(self.shift(slope), slope, self.lacking)

    def _slope(self, effective_size: float) -> float:
        """Return the likeliest slope b, shrunk by the non-negative garrote: 1 + (b − 1)·max(0, 1 − t²/z²).

        Here z is Wald's statistic for a slope of 1, and t its critical value. As rows come near to
        separation z falls to 0, so a few rows that happen to be ranked perfectly leave the slope alone.
        """
        freedom, spread = effective_size - 2, self.eta.std(axis=0).max()
        is_flat = spread <= TIED * max(abs(self.eta).max(), abs(self.offset).max(), self.unit)
        if self.lacking or freedom < 1 or not self.unit or is_flat:
            return 1.0

        def loss(change: float) -> float:
            return self.loss(1 + change * self.unit / spread)

        search = optimize.minimize_scalar(loss, bounds=(-_STEEPEST, _STEEPEST), options={"xatol": 1e-9})
        change, step = float(search.x), 1e-3
        curvature = (loss(change - step) - 2 * search.fun + loss(change + step)) / step**2
        likeliest, evidence = 1 + change * self.unit / spread, change**2 * curvature
        inflation = self.dispersion(likeliest) * self.size / effective_size
        needed = special.stdtrit(freedom, 1 - LEVEL / 2) ** 2 * inflation
        if abs(change) > _STEEPEST - step or not evidence > needed:
            return 1.0
        return float(1 + (likeliest - 1) * (1 - needed / evidence))


def ratio_if_unseen(expected: Floats) -> Floats:
    """Return the posterior mean of observed over expected if none was observed, under a Gamma(½, ½) prior."""
    return 0.5 / (expected + 0.5)


def rate_shift(observed: float, log_expected: Floats) -> Floats:
    """Return the shift of a log rate at which as many events are expected as were observed."""
    return np.array(
        [np.log(observed) - log_expected if observed else np.log(ratio_if_unseen(np.exp(log_expected)))]
    )
