"""The parts that the core knows, so that a model describes itself without the plugins that fitted it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kinlasso._data.arrays import Floats, Ints, Label
from kinlasso._interfaces.part import Part


@dataclass(frozen=True, eq=False)
class Transfers(Part):
    """The transfer between tasks within each feature group.

    Parameters
    ----------
    groups : tuple of str
        The names of the feature groups.
    tasks : tuple
        The labels of the model's tasks, and of those that only lent their data.
    strength : ndarray of shape (n_groups, n_tasks, n_tasks)
        B, indexed by group, giver and receiver, between the tasks as they were scaled for the fit.
    flow : ndarray of shape (n_groups, n_tasks, n_tasks)
        B times the norm of the giver's standardised coefficients, which is the amount transferred.
    """

    name = "transfers"
    groups: tuple[str, ...]
    tasks: tuple[Label, ...]
    strength: Floats
    flow: Floats

    def agrees_with(self, model: Any) -> bool:
        return self.strength.shape == self.flow.shape == (len(self.groups), len(self.tasks), len(self.tasks))

    def largest_flows(self, most: int) -> list[tuple[Label, Label, str, float, float]]:
        """List the giver, receiver, group, B and flow of the largest flows that are not 0."""
        return [
            (self.tasks[s], self.tasks[t], self.groups[g], self.strength[g, s, t], self.flow[g, s, t])
            for g, s, t in zip(*largest(abs(self.flow), most), strict=True)
        ]


class Member(NamedTuple):
    """One strategy's place in an average.

    Parameters
    ----------
    name : str
        The strategy's name.
    share : float
        Its weight in the average.
    loss : float
        Its own mean held-out deviance, or NaN if that was not measured.
    left_out : str, optional
        Why it could not take part, as a sentence. Its share is then 0.
    """

    name: str
    share: float
    loss: float
    left_out: str = ""


@dataclass(frozen=True)
class Members(Part):
    """The strategies that were averaged, and those that were left out.

    Parameters
    ----------
    members : tuple of Member
        Each strategy's name, share and loss.
    """

    name = "members"
    members: tuple[Member, ...]

    def agrees_with(self, model: Any) -> bool:
        return all(0 <= round(member.share, 9) <= 1 for member in self.members)


@dataclass(frozen=True, eq=False)
class Panels(Part):
    """The held-out loss of the projections to growing sets of features. The last is the whole model.

    Parameters
    ----------
    features : ndarray of int
        The number of input columns that any task uses, in rising order.
    loss : ndarray
        The mean held-out deviance of each panel.
    standard_error : ndarray
        The standard error of each loss less the whole model's, from the folds. It is NaN for one fold.
    chosen : int
        The place of the panel that the model has.
    """

    name = "panels"
    features: Ints
    loss: Floats
    standard_error: Floats
    chosen: int

    def agrees_with(self, model: Any) -> bool:
        complete = 0 <= self.chosen < len(self.features) == len(self.loss) == len(self.standard_error)
        steps = np.diff(self.features, prepend=0, append=len(model.schema.columns))
        return complete and bool((steps >= 0).all())


class Factors(NamedTuple):
    """A task's scale, in multiples of a typical task's.

    Parameters
    ----------
    effects : float
        The size of its coefficients.
    noise : float
        The deviation of its noise.
    """

    effects: float
    noise: float


@dataclass(frozen=True)
class Scales(Part):
    """The tasks, lenders included, that were brought to the others' scale for the fit.

    Parameters
    ----------
    by_task : dict
        The `Factors` of each such task, by its label.
    """

    name = "scales"
    by_task: dict[Label, Factors]

    def agrees_with(self, model: Any) -> bool:
        positive = all(0 < factor < math.inf for own in self.by_task.values() for factor in own)
        return positive and self.by_task.keys() <= {*model.tasks, *model.lenders}


class Recalibration(NamedTuple):
    """A task's linear predictor became shift + slope·η, judging by some new rows."""

    rows: int
    shift: tuple[float, ...]
    """There is one for each output. For survival it is a log hazard ratio, which the baseline absorbs."""
    slope: float
    own_baseline: bool = False
    """Whether a survival task's baseline was estimated anew, rather than shifted."""


@dataclass(frozen=True)
class Recalibrations(Part):
    """The tasks that were adjusted to other rows after the fit. The coefficients include the adjustments."""

    name = "recalibrations"
    by_task: dict[Label, Recalibration]

    def agrees_with(self, model: Any) -> bool:
        outputs = model.coef.shape[1]
        return all(task in model.tasks and len(own.shift) == outputs for task, own in self.by_task.items())


@dataclass(frozen=True)
class Extras(Part):
    """What else a strategy has reported, as JSON values."""

    name = "extras"
    values: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Lent(Part):
    """What the pretrained models lent, as outputs × features, in the data's units."""

    name = "lent"
    coef: Floats

    def agrees_with(self, model: Any) -> bool:
        return bool(self.coef.shape == model.pooled_coef.shape)


def largest(sizes: Floats, most: int) -> tuple[Ints, ...]:
    """Return the indices, along each axis, of the `most` largest positive entries, the largest first."""
    order = np.argsort(-sizes, axis=None, kind="stable")[: min(most, np.count_nonzero(sizes))]
    return np.unravel_index(order, sizes.shape)
