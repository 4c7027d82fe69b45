"""Outcomes beside their predictions, and the sampling error of anything that is measured on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from kinlasso._data.arrays import Bools, Floats, Ints
from kinlasso._input.labels import Label
from kinlasso._input.observations import Observations
from kinlasso._interfaces.response import Response
from kinlasso._interfaces.traits import Outcome
from kinlasso._model.measures import row_errors
from kinlasso._model.prediction import mean

FEWEST_UNITS, FEWEST_CASES = 10, 5
"""An interval needs this many independent units, and this many with an event or of the rarer class."""

_LINKS: dict[str, tuple[Callable[[float], float], ...]] = {
    "identity": (lambda v: v, lambda _: 1.0, lambda v: v),
    "log": (np.log, lambda v: 1 / v, np.exp),
    "logit": (special.logit, lambda v: 1 / (v * (1 - v)), special.expit),
    "r2": (lambda v: -np.log1p(-v), lambda v: 1 / (1 - v), lambda v: -np.expm1(-v)),
}
"""Each scale on which an interval may be symmetric has its function, derivative and inverse."""


class Estimate(NamedTuple):
    """A measure, with its derivative by each observation's weight: the infinitesimal jackknife."""

    value: float
    influence: Floats
    link: Literal["identity", "log", "logit", "r2"] = "identity"


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Observations with their linear predictors. Each array has an entry for each observation."""

    outcome: Outcome
    tasks: tuple[Label, ...]
    classes: tuple[Label, ...] | None
    task: Ints
    fold: Ints
    """Predictions from different folds come from different models, and are never ranked together."""
    y: Floats
    weight: Floats
    eta: Floats
    """The shape is observations × outputs, and the offset is included."""
    offset: Floats
    scale: Floats
    """The unit of y in which tasks are comparable."""
    unit: Ints
    """Observations of one unit, which is a group or else a row, err together."""
    copies: Floats
    """The number of independent units that the observation's unit stands for."""
    baseline: Ints
    """For survival, the index into `baselines`."""
    baselines: tuple[Floats, ...]
    """The event times and log cumulative hazards, as in `Model.hazards`."""
    efron: bool
    response: Response = Response()  # noqa: RUF009
    """It names the measure of error. `eta` is on the outcome's usual scale, whatever the model's link."""
    event: Label | None = None
    """Of two classes, the one to describe. None means the second."""

    def about_event(self) -> "HeldOut":
        """Return the observations with the event as the second of two classes."""
        if self.outcome != "binary" or not self.classes or self.event != self.classes[0]:
            return self
        return replace(self, classes=self.classes[::-1], y=1 - self.y, eta=-self.eta, offset=-self.offset)

    def under(self, response: Response) -> "HeldOut":
        """Return the observations of a model that has its own link or measure of error."""
        offset = self.offset if response.link is None else np.zeros_like(self.offset)
        return replace(self, eta=response.on_usual_scale(self.eta), offset=offset, response=response)

    def errors(self, stratum: Ints) -> Floats:
        """Return each observation's term of the model's measure of error."""
        predicted = mean(self.outcome, self.eta)
        if self.response.error:
            return self.response.errors(self.y[:, 0], predicted)
        return row_errors(self.outcome, self.y, predicted, self.weight, stratum, self.efron)

    @classmethod
    def of(
        cls,
        seen: Observations,
        eta: Floats,
        scale: Floats,
        baseline: Ints,
        baselines: tuple[Floats, ...],
        efron: bool,
        fold: Ints | None = None,
    ) -> "HeldOut":
        """Pair observations with their predictors. `scale` has a number for each of `seen.tasks`."""
        whole = np.array_equal(seen.weight, np.round(seen.weight))
        repeats = (
            seen.weight_kind == "counts" and whole and seen.groups is None and seen.outcome != "proportion"
        )
        return cls(
            seen.outcome,
            seen.tasks,
            seen.classes,
            task=seen.task,
            fold=np.zeros_like(seen.task) if fold is None else fold,
            y=seen.y,
            weight=seen.weight,
            eta=eta,
            offset=np.zeros_like(eta) if seen.offset is None else seen.offset,
            scale=scale[seen.task],
            unit=seen.row if seen.groups is None else seen.groups[seen.row],
            copies=seen.weight if repeats else np.ones(len(eta)),
            baseline=baseline,
            baselines=baselines,
            efron=efron,
            event=seen.event,
        )

    def select(self, index: Bools | Ints) -> "HeldOut":
        arrays = "task", "fold", "y", "weight", "eta", "offset", "scale", "unit", "copies", "baseline"
        return replace(self, **{name: getattr(self, name)[index] for name in arrays})

    @property
    def stratum(self) -> Ints:
        """Each observation's task and fold, as one number from 0 up."""
        return np.unique(self.fold * len(self.tasks) + self.task, return_inverse=True)[1]

    @property
    def natural_unit(self) -> float:
        """The size against which a predictor's rounding is judged: that of y, or 1 on a log scale."""
        return float(np.median(abs(self.y)) or abs(self.y).mean()) if self.outcome == "real" else 1.0

    def average(self, values: Floats) -> Estimate:
        centre = float(np.average(values, weights=self.weight))
        return Estimate(centre, (values - centre) / self.weight.sum())

    def centred(self, values: Floats, within: Ints) -> Floats:
        """Subtract the weighted mean of each set of observations that share a number."""
        sums, sizes = np.bincount(within, self.weight * values), np.bincount(within, self.weight)
        return np.asarray(values - sums[within] / sizes[within])

    def undefined(self) -> Estimate:
        return Estimate(np.nan, np.zeros(len(self.y)))

    def standard_error(self, estimate: Estimate) -> tuple[float, float]:
        """Return the cluster-robust standard error, and its degrees of freedom.

        Those are Satterthwaite's, from the kurtosis of the units' influence, so they are few where a few
        units carry the variance.
        """
        unit, copies = self._units
        parts, count = np.bincount(unit, self.weight * estimate.influence) / copies, copies.sum()
        size = abs(parts).max()
        if count < 2 or not size > 0:
            return np.nan, np.nan
        squares = (parts / size) ** 2
        total = copies @ squares
        spread = copies @ (squares - total / count) ** 2
        freedom = 2 * total**2 / max(spread, 2 * total**2 / (count - 1))
        return float(size * np.sqrt(total * count / (count - 1))), float(freedom)

    def interval(self, estimate: Estimate, level: float = 0.95) -> tuple[float, float]:
        """Return a t interval on the scale of the estimate's link, or NaN if the rows cannot support one."""
        error, freedom = self.standard_error(estimate)
        link, derivative, inverse = _LINKS[estimate.link]
        with np.errstate(all="ignore"):
            centre = link(estimate.value)
            if not (self._is_enough and np.isfinite(centre) and error > 1e-12 * abs(estimate.value)):
                return np.nan, np.nan
            half = special.stdtrit(freedom, (1 + level) / 2) * error * derivative(estimate.value)
            return float(inverse(centre - half)), float(inverse(centre + half))

    def count(self, chosen: Bools | slice = slice(None)) -> float:
        """Count the independent units among some observations."""
        unit, copies = self._units
        return float(copies @ (np.bincount(unit[chosen], minlength=len(copies)) > 0))

    @cached_property
    def _units(self) -> tuple[Ints, Floats]:
        _, first, unit = np.unique(self.unit, return_index=True, return_inverse=True)
        return unit, self.copies[first]

    @cached_property
    def _is_enough(self) -> bool:
        y = self.y[:, int(self.outcome == "survival")]
        sides = [] if self.outcome == "real" else [y > 0]
        if self.outcome == "proportion":
            sides.append(y < 1)
        elif self.classes:
            commonest = np.bincount(y.astype(np.intp), self.weight).argmax()
            sides = [y == commonest, y != commonest]
        return self.count() >= FEWEST_UNITS and all(self.count(side) >= FEWEST_CASES for side in sides)
