"""How a family judges predictions on new rows, and how it adapts a task to such rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from kinlasso._data.arrays import Bools, Floats, Ints, Label
from kinlasso._errors import InputError

IntervalScale: TypeAlias = Literal["identity", "log", "logit", "r2"]


class Estimate(NamedTuple):
    """A measure's `value`, which is NaN if the rows leave it undefined.

    `influence` is its derivative by each row's weight, the infinitesimal jackknife. Its interval is symmetric
    on the scale `link`: "identity", "log", "logit", or "r2" for −log(1 − value).
    """

    value: float
    influence: Floats
    link: IntervalScale = "identity"


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Outcomes beside the linear predictors of models that never saw them. Each array runs over the rows."""

    y: Floats
    weight: Floats
    eta: Floats
    """The shape is rows × outputs, and the `offset` is included."""
    offset: Floats
    task: Ints
    fold: Ints
    """The number of the model that predicted the row."""
    scale: Floats
    """The unit of y in which the tasks are comparable."""
    unit: Ints
    """Rows of one unit err together. The unit stands for `copies` independent ones."""
    copies: Floats
    baseline: Ints
    """The index into `baselines`, which are entries of `Baselines.by_task` if the family has any."""
    baselines: tuple[Floats, ...] = ()
    tasks: tuple[Label, ...] = ()
    classes: tuple[Label, ...] = ()
    event: Label | None = None
    """Of two classes, the one to describe."""
    interval: Floats | None = None
    """The ends of each row's 90% prediction interval, rows × 2, if the models gave any."""

    @property
    def stratum(self) -> Ints:
        """Each row's task and fold as one number from 0 up. Only rows of one stratum are ranked together."""
        return np.unique(self.fold * len(self.tasks) + self.task, return_inverse=True)[1]

    @property
    def undefined(self) -> Estimate:
        """The estimate of a measure that these rows cannot tell."""
        return Estimate(np.nan, np.zeros(len(self.y)))

    def select(self, index: Bools | Ints) -> Self:
        """Keep some of the rows. Their tasks keep their numbers."""
        kept: dict[str, Any] = {k: own[index] for k, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **kept)

    def average(self, values: Floats, link: IntervalScale = "identity") -> Estimate:
        """Take the weighted mean of a term for each row."""
        centre = float(np.average(values, weights=self.weight))
        return Estimate(centre, (values - centre) / self.weight.sum(), link)


class CalibrationCurve(NamedTuple):
    """A calibration plot's curve of a `quantity`, such as "mean count". Each of several has a `label`.

    The plot sorts the `rows` into bins by the `rank` of what was `predicted`, and gives `observed` the
    positions of each bin's rows.
    """

    quantity: str
    rows: HeldOut
    predicted: Floats
    rank: Ints
    observed: Callable[[Ints], Estimate]
    label: str = ""


class Measures(ABC):
    """How `evaluate`, `compare` and the calibration plot judge predictions. A `time` is from `horizon`."""

    error: str
    """The name of the error by which strategies are compared, such as "log loss"."""
    degree = 2
    """The power of y's unit in which that error is, where tasks have different scales."""
    level = "outcome"
    """What a calibration intercept above 0 finds higher than predicted."""

    @abstractmethod
    def predictions(self, rows: HeldOut) -> Floats:
        """Return what a comparison lists: a number for each row, or the probability of each class."""

    @abstractmethod
    def errors(self, rows: HeldOut) -> Floats:
        """Return each row's term of `error`, which is their weighted mean."""

    @abstractmethod
    def estimates(self, rows: HeldOut, time: float | None) -> dict[str, Estimate]:
        """Return an evaluation's measures, of one task or within several.

        Its sentence reads "auc", "concordance" or "r2" (or else the first), "calibration_intercept" and
        "calibration_slope", if they are there.
        """

    @abstractmethod
    def curves(self, rows: HeldOut, time: float | None) -> list[CalibrationCurve]:
        """Return the one to six curves of the calibration plot."""

    def scores(self, rows: HeldOut) -> dict[str, float]:
        """Return the measures that a comparison shows beside the error, by title. Higher is better."""
        return {}

    def cases(self, rows: HeldOut) -> list[Bools]:
        """Mark each kind of row of which an interval needs several, such as the events."""
        return []

    def horizon(self, rows: HeldOut, time: float | None) -> float | None:
        """Return the time at which predictions are judged, given the user's. By default there is none."""
        if time is not None:
            raise InputError("A time is for a survival model, and this is not one.")
        return None

    def describe(self, rows: HeldOut, time: float | None) -> tuple[str, list[str]]:
        """Return words to follow the number of observations, as " with 12 events", and closing sentences."""
        return "", []


class Update(NamedTuple):
    """A task's linear predictor η, without its offset, is to become `shift` + `slope`·η."""

    shift: Floats
    slope: float
    lacking: str = ""
    """What makes the shift a rough guess, if anything, such as that the rows "have no event"."""
    baseline: Floats | None = None
    """The task's new baseline, which absorbs the shift."""
    own_baseline: bool = False
    """Whether that baseline was estimated anew, rather than shifted."""


Recalibrator: TypeAlias = Callable[[HeldOut, float | None], Update]
"""A function of one task's rows and, if they have groups or sampling weights, their effective number."""
