"""The facet of a family that measures predictions against outcomes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._errors import InputError


class Estimate(NamedTuple):
    """The value of a measure, with what its sampling error follows from.

    Attributes
    ----------
    value : float
        The measure, or NaN if the rows leave it undefined.
    influence : ndarray of shape (n_rows,)
        Its derivative by each row's weight, which is the infinitesimal jackknife.
    link : {"identity", "log", "logit", "r2"}
        The scale on which its interval is symmetric. That of "r2" is −log(1 − value).
    """

    value: float
    influence: Floats
    link: Literal["identity", "log", "logit", "r2"] = "identity"


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Observed outcomes beside the linear predictors of a model that never saw them.

    Attributes
    ----------
    y : ndarray of shape (n_rows, n_columns)
        The outcomes, as the family reads them.
    weight : ndarray of shape (n_rows,)
        The rows' positive weights.
    eta, offset : ndarray of shape (n_rows, n_outputs)
        The linear predictor, and the offset that it includes.
    task, fold : ndarray of shape (n_rows,)
        Each row's place in `tasks`, and the number of the model that predicted it.
    scale : ndarray of shape (n_rows,)
        The unit of y in which the tasks are comparable.
    unit, copies : ndarray of shape (n_rows,)
        The number that rows share if they err together, and how many independent units it stands for.
    baseline : ndarray of shape (n_rows,)
        Each row's place in `baselines`.
    baselines : tuple of ndarray
        What the family's tasks have in place of an intercept, if anything: baseline hazards or thresholds.
    tasks, classes : tuple
        The labels of the tasks, and those of the classes if the outcome has any.
    event : label or None
        Of two classes, the one to describe.
    """

    y: Floats
    weight: Floats
    eta: Floats
    offset: Floats
    task: Ints
    fold: Ints
    scale: Floats
    unit: Ints
    copies: Floats
    baseline: Ints
    baselines: tuple[Floats, ...]
    tasks: tuple[Any, ...]
    classes: tuple[Any, ...]
    event: Any

    @property
    def stratum(self) -> Ints:
        """Each row's task and fold as one number from 0 up. Only rows of one stratum are ranked together."""
        return np.unique(self.fold * len(self.tasks) + self.task, return_inverse=True)[1]

    @property
    def undefined(self) -> Estimate:
        """The estimate of a measure that these rows cannot tell."""
        return Estimate(np.nan, np.zeros(len(self.y)))

    def select(self, index: Bools | Ints) -> "HeldOut":
        """Keep some of the rows.

        Parameters
        ----------
        index : ndarray
            A mask or positions.

        Returns
        -------
        HeldOut
            Those rows, whose tasks keep their numbers.
        """
        arrays = {name: own[index] for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **arrays)

    def average(self, values: Floats, link: Literal["identity", "log", "logit"] = "identity") -> Estimate:
        """Take a weighted mean over the rows.

        Parameters
        ----------
        values : ndarray of shape (n_rows,)
            Each row's term.
        link : {"identity", "log", "logit"}
            The scale of the interval: "log" for a positive mean, and "logit" for a share.

        Returns
        -------
        Estimate
            The mean, with each row's influence.
        """
        centre = float(np.average(values, weights=self.weight))
        return Estimate(centre, (values - centre) / self.weight.sum(), link)


class Curve(NamedTuple):
    """What a calibration plot sorts into bins, to show the observed outcome against the predicted one.

    Attributes
    ----------
    quantity : str
        What the axes show, such as "mean count".
    rows : HeldOut
        The rows that have a prediction.
    predicted, rank : ndarray of shape (n_rows,)
        Their predictions, and the order of those. Rows of equal rank share a bin.
    observed : callable
        It takes the positions of a bin's rows, and returns their `Estimate` of the quantity.
    label : str
        The curve's name in the legend, if there are several.
    """

    quantity: str
    rows: HeldOut
    predicted: Floats
    rank: Ints
    observed: Callable[[Ints], Estimate]
    label: str = ""


class Measures(ABC):
    """How `evaluate`, `compare` and the calibration plot judge the predictions of a family.

    Attributes
    ----------
    error : str
        The name of the error by which strategies are compared, such as "log loss".
    degree : int
        The power of y's unit in which that error is, where tasks have different scales.
    level : str
        What a calibration intercept above 0 finds higher than predicted.
    """

    error: str
    degree: int = 2
    level: str = "outcome"

    @abstractmethod
    def predictions(self, rows: HeldOut) -> Floats:
        """Give the predictions that a comparison lists.

        Parameters
        ----------
        rows : HeldOut
            The rows.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            A number for each row, or the probability of each class.
        """

    @abstractmethod
    def errors(self, rows: HeldOut) -> Floats:
        """Give each row's term of `error`.

        Parameters
        ----------
        rows : HeldOut
            The rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            The terms, whose weighted mean is the error.
        """

    @abstractmethod
    def estimates(self, rows: HeldOut, time: float | None) -> dict[str, Estimate]:
        """Take the measures of an evaluation.

        Parameters
        ----------
        rows : HeldOut
            The rows of one task, or of several that are to be measured within tasks.
        time : float or None
            The result of `horizon`.

        Returns
        -------
        dict of Estimate
            The measures by name. The evaluation's sentence reads "auc", "concordance" or "r2" (or else the
            first), "calibration_intercept" and "calibration_slope", if they are there.
        """

    @abstractmethod
    def curves(self, rows: HeldOut, time: float | None) -> list[Curve]:
        """Say what the calibration plot shows.

        Parameters
        ----------
        rows : HeldOut
            The rows of all tasks.
        time : float or None
            The result of `horizon`.

        Returns
        -------
        list of Curve
            One curve, or up to six with labels.
        """

    def scores(self, rows: HeldOut) -> dict[str, float]:
        """Take the measures that a comparison shows beside the error. By default there are none.

        Parameters
        ----------
        rows : HeldOut
            The rows.

        Returns
        -------
        dict of float
            The measures by title. Higher is better.
        """
        return {}

    def cases(self, rows: HeldOut) -> list[Bools]:
        """Mark the kinds of row of which an interval needs several, such as events. By default none.

        Parameters
        ----------
        rows : HeldOut
            The rows.

        Returns
        -------
        list of ndarray
            A mask for each kind.
        """
        return []

    def horizon(self, rows: HeldOut, time: float | None) -> float | None:
        """Settle the time at which predictions are judged. By default a time is refused.

        Parameters
        ----------
        rows : HeldOut
            The rows of all tasks.
        time : float or None
            The time that the user gave.

        Returns
        -------
        float or None
            The time, or None if the predictions do not depend on one.
        """
        if time is not None:
            raise InputError("A time is for a survival model, and this is not one.")
        return None

    def describe(self, rows: HeldOut, time: float | None) -> tuple[str, list[str]]:
        """Add to the evaluation's sentence. By default nothing is added.

        Parameters
        ----------
        rows : HeldOut
            The rows of all tasks.
        time : float or None
            The result of `horizon`.

        Returns
        -------
        tuple of str and list of str
            What follows the number of observations, such as " with 12 events", and sentences for the end.
        """
        return "", []
