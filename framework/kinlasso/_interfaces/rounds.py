"""The facet of a family through which it is fitted without the rows, from sites' summaries or partitions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from kinlasso._data.arrays import Bools, Floats
from kinlasso._data.cohort import Cohort
from kinlasso._data.sample import Sample
from kinlasso._errors import InputError

Isolates: TypeAlias = Callable[[Floats], int | None]
"""A site's test of further vectors, as rows × vectors, whose products with its rows it might send.

It returns the first that singles out a few people, together with all else that is sent, or None if none does.
"""
_NEEDS_WHOLE_TASKS = (
    "This family's likelihood spans the partitions. Summarise each task whole, and fit the summaries."
)


class Approximation(NamedTuple):
    """One task's deviance, as a sum of squares near the coefficients of a round.

    Attributes
    ----------
    working : Sample
        The moments of the features, the working response and the linear predictor, under the curvature.
    deviance : float
        The deviance at those coefficients.
    baseline : ndarray, optional
        What the site may tell of the baseline of a row with the mean linear predictor.
    follow_up : float, optional
        The time up to which that baseline holds.
    """

    working: Sample
    deviance: float
    baseline: Floats | None = None
    follow_up: float | None = None


class Rounds(ABC):
    """How a family is fitted from moments, by one step of Newton's method in each round.

    A family whose loss is least squares needs no rounds.

    Attributes
    ----------
    outcome_column : int
        The column of y whose moments a site sends.
    least_dispersion : float or None
        The least that the dispersion may be estimated as. None means that it is known to be 1.
    """

    outcome_column = 0
    least_dispersion: float | None = None

    @abstractmethod
    def is_informative(self, mean: float) -> bool:
        """Tell whether rows have a finite intercept.

        Parameters
        ----------
        mean : float
            The mean of their outcome.

        Returns
        -------
        bool
            False if, for example, they have no event.
        """

    @abstractmethod
    def residuals(self, rows: Cohort) -> Floats:
        """Differentiate the log likelihood at the intercept alone.

        Parameters
        ----------
        rows : Cohort
            An informative task.

        Returns
        -------
        ndarray of shape (n_rows,)
            The gradient with respect to the linear predictor.
        """

    @abstractmethod
    def approximate(
        self, rows: Cohort, values: Floats, coef: Floats, min_count: int, isolates: Isolates
    ) -> Approximation:
        """Make a site's contribution to a round.

        The coordinator chooses `coef`, and could put all weight on one row. So unless `min_count` is 1, the
        rows must first be reduced, without regard to `coef`, to sums that `isolates` has passed.

        Parameters
        ----------
        rows : Cohort
            A task that is within the site's limits.
        values : ndarray of shape (n_rows, n_features)
            Its features, filled and with columns that mark the empty cells.
        coef : ndarray of shape (n_features,)
            The coefficients of the round before. The intercept is the task's best.
        min_count : int
            The fewest people whom anything that is sent may describe.
        isolates : Isolates
            The site's test of further sums.

        Returns
        -------
        Approximation
            What the site sends.
        """

    def required_sums(self, rows: Cohort) -> Floats | None:
        """Name a vector whose products with the rows `approximate` cannot do without.

        Parameters
        ----------
        rows : Cohort
            A task, from which the site withholds more until this vector singles out no one.

        Returns
        -------
        ndarray of shape (n_rows,) or None
            The vector, or None if the weights and the outcome will do.
        """
        return None

    def can_spare(self, rows: Cohort, theirs: Bools, min_count: int) -> bool:
        """Choose between leaving out a few people whom their outcome singles out, and sending only means.

        Parameters
        ----------
        rows : Cohort
            The task.
        theirs : ndarray of shape (n_rows,)
            The rows of those people.
        min_count : int
            The fewest people whom anything that is sent may describe.

        Returns
        -------
        bool
            Whether to leave them out. By default they stay, since a selection by outcome would bias the fit.
        """
        return False

    def averaged(self, rows: Cohort) -> Cohort:
        """Reduce a task that may send only its means.

        Parameters
        ----------
        rows : Cohort
            The task, whose features are constant.

        Returns
        -------
        Cohort
            Rows with the same best intercept, and one outcome and one offset for all.
        """
        return averaged(rows)

    def is_ambiguous(self, y: Floats) -> bool:
        """Tell whether a site must name this family itself, and not take it from the coordinator's model.

        Each family sends other sums, and the difference of two sets of them could be one row.

        Parameters
        ----------
        y : ndarray of shape (n_rows, n_columns)
            The site's outcomes.

        Returns
        -------
        bool
            True, unless this is the one family that such outcomes get by default.
        """
        return True

    def start(self, mean: Floats) -> Floats:
        """Begin the passes over a partitioned table, which only a loss of single rows can make.

        Parameters
        ----------
        mean : ndarray of shape (n_tasks,)
            The tasks' mean outcomes, which are informative.

        Returns
        -------
        ndarray of shape (n_tasks,)
            The linear predictors that give those means.
        """
        raise InputError(_NEEDS_WHOLE_TASKS)

    def steps(self, y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """Approximate the deviance of each row of a partition.

        Parameters
        ----------
        y, eta : ndarray of shape (n_rows,)
            The outcomes, and the linear predictors with the offset.

        Returns
        -------
        step, curvature, deviance : ndarray of shape (n_rows,)
            The working residuals, their weights, and the deviances at `eta`.
        """
        raise InputError(_NEEDS_WHOLE_TASKS)

    def baseline(self, tasks: Sequence[Approximation], coef: Floats) -> Floats:
        """Assemble a model's baseline at the coordinator. A family with `has_baseline` needs this method.

        Parameters
        ----------
        tasks : sequence of Approximation
            What one task has sent or, for the pooled model, what all have, in the model's features.
        coef : ndarray of shape (n_features,)
            The new coefficients.

        Returns
        -------
        ndarray
            The baseline, in the form of `Family.baseline`.
        """
        raise NotImplementedError


def averaged(rows: Cohort) -> Cohort:
    """Give all rows the weighted mean of their outcomes and of their offsets."""
    means = {
        name: np.full_like(values, np.average(values, 0, rows.weight))
        for name, values in (("y", rows.y), ("outcome", rows.outcome), ("offset", rows.offset))
    }
    return replace(rows, **means)
