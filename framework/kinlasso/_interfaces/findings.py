"""The parts that the core knows, so that a model describes itself without the plugins that fitted it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kinlasso._data.arrays import Floats, Ints, Label
from kinlasso._interfaces.part import Part


@dataclass(frozen=True, eq=False)
class Transfers(Part):
    """The transfer between `tasks`, lenders included, within each of the feature `groups`.

    Both arrays are indexed by group, giver and receiver. `strength` is B, between the tasks as they were
    scaled for the fit. `flow` is B times the norm of the giver's standardised coefficients, which is the
    amount transferred.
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
    """One strategy's `share` of an average, and its own mean held-out deviance, or NaN if not measured.

    If it could not take part, its share is 0, and `left_out` is a sentence that says why.
    """

    name: str
    share: float
    loss: float
    left_out: str = ""


@dataclass(frozen=True)
class Members(Part):
    """The strategies that were averaged, and those that were left out."""

    name = "members"
    members: tuple[Member, ...]

    def agrees_with(self, model: Any) -> bool:
        return all(0 <= round(member.share, 9) <= 1 for member in self.members)


@dataclass(frozen=True, eq=False)
class Panels(Part):
    """The held-out loss of the projections to growing sets of features. The last is the whole model.

    Each panel has a number of input columns that any task uses, in rising order, and a mean held-out
    deviance. Its `standard_error` is that of its loss less the whole model's, and NaN for one fold. `chosen`
    is the place of the panel that the model has.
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


OTHER_UNITS = 8
"""A task that is this many times off the typical scale differs by more than populations do."""


class Factors(NamedTuple):
    """The size of a task's coefficients and the deviation of its noise, in multiples of a typical task's."""

    effects: float
    noise: float


@dataclass(frozen=True)
class Scales(Part):
    """The `Factors` of each task, lenders included, that was brought to the others' scale for the fit."""

    name = "scales"
    by_task: dict[Label, Factors]

    @property
    def in_other_units(self) -> dict[Label, Factors]:
        """The tasks whose scale suggests other units of y or of the features."""
        return {
            task: own for task, own in self.by_task.items() if abs(np.log(own)).max() > np.log(OTHER_UNITS)
        }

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
