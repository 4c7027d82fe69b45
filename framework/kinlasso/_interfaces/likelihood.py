"""One task's log likelihood, from which `effects` takes its estimates and their variances."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from kinlasso._data.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A log likelihood to second order in the linear predictor η, with the intercept profiled out.

    `residual` is the gradient: each row's weight times its observed minus its expected outcome. `curvature`
    is its weight times its variance, which is nearly the diagonal of the information H. The methods take
    directions of η, as rows × columns.
    """

    residual: Floats
    curvature: Floats

    def centred(self, columns: Floats) -> Floats:
        """Take from each column the part that the intercept explains."""
        return np.asarray(columns - self.curvature @ columns / self.curvature.sum())

    def information(self, columns: Floats) -> Floats:
        """Return H times the columns."""
        return self.curvature[:, None] * self.centred(columns)

    def scores(self, columns: Floats) -> Floats:
        """Return each row's part in the gradient along each column."""
        return self.residual[:, None] * self.centred(columns)


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """The log likelihood of one task's rows, which are sorted by the first column of y.

    If `counts`, a weight stands for that many rows. Otherwise it is a sampling weight.

    Attributes
    ----------
    is_quadratic : bool
        Whether the second order is exact, so that one step of Newton's method finds the maximum.
    is_collapsible : bool
        Whether an effect stays the same when an independent feature is left out. An odds ratio shrinks.
    has_risk_sets : bool
        Whether the information depends on the rows' outcomes, and not only on their predictors.
    has_expected_information : bool
        Whether H is the mean over y of the second derivative, and differs from it because the link is not
        canonical.
    assumption : str or None
        The name of the assumption that an effect is constant, such as "proportional hazards". If there is
        one, `effects` tests it by `drifting`.
    drift : str
        How an effect changes if that assumption fails, such as "over time".
    """

    is_quadratic: ClassVar[bool] = False
    is_collapsible: ClassVar[bool] = False
    has_risk_sets: ClassVar[bool] = False
    has_expected_information: ClassVar[bool] = False
    assumption: ClassVar[str | None] = None
    drift: ClassVar[str] = ""

    y: Floats
    weight: Floats
    offset: Floats
    counts: bool

    @abstractmethod
    def around(self, eta: Floats) -> Quadratic:
        """Expand around a linear predictor without the offset. Adding a constant to it changes nothing."""

    def drifting(self, eta: Floats, pooled: Self) -> tuple[Quadratic, Quadratic]:
        """Expand as `around` does, with each term of the log likelihood multiplied by g, and then by g².

        Where the `assumption` fails, a coefficient is β + θ·g, in which g differs between the terms. All
        tasks take g from `pooled`, which has the rows of them all, unsorted.
        """
        raise NotImplementedError(f"{type(self).__name__} has no assumption to test.")

    @abstractmethod
    def separating(self, X: Floats) -> Bools:
        """Mark the columns of X whose estimate is infinite, whichever others are in the model."""

    @property
    @abstractmethod
    def events(self) -> float:
        """The total count, or the number of events or of the rarer class. For a real y it is infinite."""

    @property
    def dispersion_range(self) -> tuple[float, float]:
        """The least and the most that the variance of y can be, as a multiple of the family's."""
        return 1.0, 1.0

    @property
    def copies(self) -> Floats:
        """The number of independent rows that each observation stands for."""
        return self.weight if self.counts else np.ones_like(self.weight)

    @property
    def sampling_weight(self) -> Floats:
        """The factor by which the variance of an observation's score exceeds its curvature."""
        return np.ones_like(self.weight) if self.counts else self.weight
