"""A fitted model as plain data. It predicts without any plugin, and it is what a model file holds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._input.features import Encoder
from kinlasso._input.labels import Label, Layout
from kinlasso._interfaces.fit import Member, Panels
from kinlasso._interfaces.response import Response
from kinlasso._interfaces.traits import Outcome
from kinlasso._model.training import Training

POOLED = -1
"""This task number stands for a task that `fit` never saw, which gets the pooled model."""
_MISSED_EVENTS = 7
"""If this many events were due and none came, nobody was followed: the chance of that is under 0.001."""


class Factors(NamedTuple):
    """The size of a task's coefficients and the deviation of its noise, as multiples of a typical task's."""

    effects: float
    noise: float


class Recalibration(NamedTuple):
    """A task's linear predictor became shift + slope·η, judging by some new rows."""

    rows: int
    shift: tuple[float, ...]
    """There is one for each output. For survival it is a log hazard ratio, which the baseline absorbs."""
    slope: float
    own_baseline: bool = False
    """Whether a survival task's baseline was estimated anew, rather than shifted."""


@dataclass(frozen=True, eq=False)
class Links:
    """The transfer between tasks within each feature group.

    Attributes
    ----------
    groups : tuple of str
        The names of the feature groups.
    tasks : tuple
        The model's tasks, and those that only lent their data.
    strength : ndarray of shape (n_groups, n_tasks, n_tasks)
        B, indexed by group, giver and receiver, between tasks whose y is divided by `Model.task_scale`.
    flow : ndarray of shape (n_groups, n_tasks, n_tasks)
        B times the norm of the giver's standardised coefficients, which is the amount transferred.
    """

    groups: tuple[str, ...]
    tasks: tuple[Label, ...]
    strength: Floats
    flow: Floats

    def largest_flows(self, most: int) -> list[tuple[Label, Label, str, float, float]]:
        """Return the giver, receiver, group, B and flow of the largest flows that are not 0."""
        return [
            (self.tasks[s], self.tasks[t], self.groups[g], self.strength[g, s, t], self.flow[g, s, t])
            for g, s, t in zip(*largest(abs(self.flow), most), strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Model:
    """Coefficients in the user's units, on the columns that `encoder` makes."""

    outcome: Outcome
    family: str
    strategy: str
    penalty: str
    encoder: Encoder
    layout: Layout
    tasks: tuple[Label, ...]
    lenders: tuple[Label, ...]
    """The other tasks that `fit` saw, when it had a target."""
    sources: tuple[Label, ...] | None
    """The tasks that lent, when there was a target or a list of sources."""
    classes: tuple[Label, ...] | None
    needs_offset: bool
    coef: Floats
    """The shape is tasks × outputs × features, with an output per class if there are more than two."""
    intercept: Floats
    """The shape is tasks × outputs. Intercepts sum to 0 over the classes, and are 0 for survival.

    A model of release 0.1 may have others, which its baselines allow for.
    """
    pooled_coef: Floats
    """The shape is outputs × features."""
    pooled_intercept: Floats
    """There is one for each output."""
    rows: Ints
    """Each task's number of rows."""
    task_scale: Floats
    """Each task's y was divided by this while fitting."""
    feature_scale: Floats
    """Each feature's standard deviation, which makes coefficients comparable."""
    params: dict[str, float | dict[Label, float]]
    results: dict[str, list[Any]]
    """Columns of equal length, with a row per candidate and λ: text, or numbers that may be NaN or inf."""
    links: Links | None
    baselines: tuple[Floats, ...] | None
    """A survival model has event times and log cumulative hazards for each task, then for the pool."""

    # An older file or pickle lacks the fields below, so each needs a default that the class itself holds.
    members: tuple[Member, ...] = ()
    """The strategies that were averaged, and those that were left out."""
    panels: Panels | None = None
    """The held-out loss against the number of input columns, if the model was projected."""
    rescaling: dict[Label, Factors] | None = None
    """The tasks, lenders included, that were brought to the others' scale, if any was."""
    durations_in_days: bool = False
    """Whether a survival model counts a duration in days. Release 0.1 counted nanoseconds."""
    late_entry: bool = False
    """Whether a survival model was fitted to start times too."""
    training: Training | None = None
    recalibrated: dict[Label, Recalibration] | None = None
    """The tasks that were adjusted to other rows after the fit, if any was."""
    response: Response = Response()  # noqa: RUF009
    extras: dict[str, Any] | None = None
    """What else the strategy has reported, as JSON values."""
    event: Label | None = None
    """Of two classes, the one that outputs describe. None means the second, whose log odds `coef` gives."""
    pretrained_coef: Floats | None = None
    """What the pretrained models lent, as outputs × features. A file keeps it among the arguments."""

    @property
    def event_class(self) -> int:
        """The place of the event among two classes."""
        return 0 if self.classes and self.event == self.classes[0] else 1

    @property
    def sign(self) -> int:
        """The factor that turns `coef` into effects on the event: -1 if that is the first of two classes."""
        return 2 * self.event_class - 1

    @property
    def events(self) -> tuple[int, ...] | None:
        """Each task's number of training rows with an event or of the event's class, if that is known."""
        if not (self.training and self.training.events):
            return None
        return (
            self.training.events if self.event_class else tuple((self.rows - self.training.events).tolist())
        )

    @property
    def needs_task(self) -> bool:
        """Whether each row's task must be given to predict."""
        return self.layout == "long" and len(self.tasks) + len(self.lenders) > 1

    @property
    def measured(self) -> Bools:
        """Which features had a value in any of each task's rows. An older model takes it that all had."""
        return np.ones_like(self.varied) if self.training is None else self.training.measured

    @property
    def varied(self) -> Bools:
        """Which features varied in each task's rows. Elsewhere a coefficient is wholly borrowed.

        An older model knows only which features varied at all.
        """
        if self.training is None:
            return np.broadcast_to(self.feature_scale > 0, (len(self.tasks), len(self.feature_scale)))
        return self.training.varied

    def strongest(self, task: int) -> Ints:
        """Return the three features with the largest effects per deviation, of those that vary in a task."""
        return largest(abs(self.coef[task]).max(axis=0) * self.feature_scale * self.varied[task], 3)[0]

    @property
    def follow_up(self) -> Floats:
        """The time up to which each baseline holds: that of the last row of its task, or of the pool."""
        assert self.baselines is not None
        stored = (self.training and self.training.follow_up) or [np.nan] * len(self.baselines)
        return np.array(
            [
                _evident_end(own, self.baselines[POOLED]) if np.isnan(end) else end
                for own, end in zip(self.baselines, stored, strict=True)
            ]
        )

    @property
    def hazards(self) -> tuple[Floats, ...]:
        """The baselines, if any, each with a last step to NaN just past its follow-up."""
        if self.baselines is None:
            return ()
        # A time may be a little off after a file has held it.
        ends = np.nextafter(self.follow_up * (1 + 1e-12), np.inf)
        return tuple(np.c_[own, [end, np.nan]] for own, end in zip(self.baselines, ends, strict=True))

    def linear_predictor(self, X: Matrix, task: Ints) -> Floats:
        """Return the predictor, rows × outputs, for encoded rows and each row's task number or `POOLED`."""
        eta = np.empty((X.shape[0], self.coef.shape[1]))
        order = np.argsort(task, kind="stable")
        present, starts = np.unique(task[order], return_index=True)
        for t, rows in zip(present, np.split(order, starts[1:]), strict=False):
            coef = self.pooled_coef if t == POOLED else self.coef[t]
            intercept = self.pooled_intercept if t == POOLED else self.intercept[t]
            own = X if len(present) == 1 else X[rows]
            # BLAS rounds a row's sum differently by its place, so equal rows would not tie.
            eta[rows] = (own @ coef.T if sparse.issparse(own) else np.einsum("ij,kj", own, coef)) + intercept
        return eta

    def survival(self, eta: Floats, task: Ints, times: Floats) -> Floats:
        """Return the probability of no event up to each time, as rows × times. It is NaN past follow-up."""
        log_hazard = np.array(
            [np.r_[-np.inf, level][np.searchsorted(at, times, side="right")] for at, level in self.hazards]
        )
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(-np.exp(log_hazard[task] + eta)))


def _evident_end(own: Floats, pooled: Floats) -> float:
    """Return the time by which a task's follow-up must have ended, for a model that has not stored it.

    The baseline's last step is at least one over the size of its risk set. Had those rows been followed on,
    they would have had events in proportion to the pooled hazard, which past its end keeps its mean rate.
    """
    times, levels = pooled
    if not own.size or not (passed := levels[times <= own[0, -1]]).size:
        return float(np.r_[own[0], times, 0].max())
    last_share = -np.expm1(np.r_[-np.inf, own[1]][-2] - own[1, -1])
    enough = passed[-1] + np.log1p(_MISSED_EVENTS * last_share)
    later = times[levels > enough]
    return float(max(later[0] if later.size else times[-1] * np.exp(enough - levels[-1]), own[0, -1]))


def largest(sizes: Floats, most: int) -> tuple[Ints, ...]:
    """Return the indices, along each axis, of the `most` largest positive entries, the largest first."""
    order = np.argsort(-sizes, axis=None, kind="stable")[: min(most, np.count_nonzero(sizes))]
    return np.unravel_index(order, sizes.shape)
