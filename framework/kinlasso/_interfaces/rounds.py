"""How a family is fitted without the rows, from sites' summaries or partitions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._data.sample import Sample

Isolates: TypeAlias = Callable[[Floats], int | None]
"""A site's test of further vectors, as rows × vectors, whose products with its rows it might send.

It returns the first that singles out a few people, together with all else that is sent, or None if none does.
"""


@dataclass(frozen=True, eq=False)
class Cohort:
    """One task's rows at a site, in the order of y's first column.

    The features have NaN in their empty cells. `person` is each row's group, or else its own number.
    """

    features: Floats
    y: Floats
    weight: Floats
    offset: Floats
    person: Ints

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        return type(self)(
            self.features[rows], self.y[rows], self.weight[rows], self.offset[rows], self.person[rows]
        )

    @property
    def outcome(self) -> Floats:
        """The column whose moments are sent: y itself or, for a time, its event."""
        return self.y[:, :2][:, -1]

    @property
    def centred(self) -> Floats:
        """The features less their means, with 0 in the empty cells and in constant columns."""
        apart = self.features - np.fmin.reduce(self.features)
        known, apart = ~np.isnan(apart), np.nan_to_num(apart)
        return np.asarray(known * (apart - apart.sum(axis=0) / known.sum(axis=0).clip(1)))

    @cached_property
    def members(self) -> sparse.csr_array:
        """The matrix of people × rows whose product with some values adds up each person's."""
        number = np.unique(self.person, return_inverse=True)[1]
        return sparse.csr_array((np.ones(len(number)), (number, np.arange(len(number)))))

    @property
    def n_people(self) -> int:
        """The number of people."""
        return int(self.members.shape[0])

    def count(self, marked: Bools) -> Ints:
        """Count the people who have a marked row, in each column of marks."""
        return np.asarray(np.count_nonzero(self.members @ marked, axis=0))


class Approximation(NamedTuple):
    """One task's deviance, and the sum of squares that approximates it near the coefficients of a round.

    `working` has the moments of the features, the working response and the linear predictor, under the
    curvature. Any `baseline` is that of a row with the mean predictor, and holds up to `follow_up`.
    """

    working: Sample
    deviance: float
    baseline: Floats | None = None
    follow_up: float | None = None


class Rounds(ABC):
    """How a family is fitted from moments, by one step of Newton's method in each round.

    Attributes
    ----------
    is_bounded : bool
        Whether the mean is a probability. Otherwise it is an amount or a rate, which an offset multiplies.
    least_dispersion : float or None
        The least that the dispersion may be estimated as. None means that it is known to be 1.
    """

    is_bounded = False
    least_dispersion: float | None = None

    def is_informative(self, mean: float) -> bool:
        """Tell whether rows with this mean outcome have a finite intercept."""
        return mean > 0 and (mean < 1 or not self.is_bounded)

    @abstractmethod
    def is_ambiguous(self, y: Floats) -> bool:
        """Tell whether y suits another family too, so that a site must name this one itself.

        Each family sends other sums, and a coordinator could find a row in the difference of two sets.
        """

    @abstractmethod
    def residuals(self, rows: Cohort) -> Floats:
        """Return the gradient of an informative task's log likelihood in η, at the intercept alone."""

    @abstractmethod
    def required_sums(self, rows: Cohort) -> Floats | None:
        """Return any vector whose products with the rows `approximate` cannot do without.

        The site withholds more until it singles out no one. The weights and the outcome need no mention.
        """

    @abstractmethod
    def approximate(
        self, rows: Cohort, values: Floats, coef: Floats, min_count: int, isolates: Isolates
    ) -> Approximation:
        """Approximate a task's deviance at the coefficients of its filled features, with its best intercept.

        The coordinator chooses `coef`, and could put all weight on one row. So unless `min_count` is 1, the
        rows must first be reduced, without regard to `coef`, to sums that `isolates` has passed.
        """

    def start(self, mean: Floats) -> Floats:
        """Apply the link. A family without a baseline needs this method and the next, for partitions."""
        raise NotImplementedError

    def steps(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each row's working residual, curvature and deviance, at η with the offset."""
        raise NotImplementedError

    def baseline(self, tasks: Sequence[Approximation], coef: Floats) -> Floats:
        """Make `Family.baseline` for new coefficients, from what one task or the whole pool has sent."""
        raise NotImplementedError
