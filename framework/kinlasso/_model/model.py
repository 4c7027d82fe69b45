"""A fitted model as plain data. It predicts without any plugin, and it is what a model file holds."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from kinlasso._data.arrays import Bools, Floats, Ints, Matrix
from kinlasso._input.features import Encoder
from kinlasso._input.labels import Label, Layout
from kinlasso._interfaces.findings import (
    Extras,
    Factors,  # noqa: F401
    Member,
    Members,
    Panels,
    Recalibration,  # noqa: F401
    Recalibrations,
    Scales,
    Transfers,
    largest,
)
from kinlasso._interfaces.part import Part, Parts
from kinlasso._interfaces.response import Response
from kinlasso._interfaces.traits import Outcome
from kinlasso._model.training import Training

POOLED = -1
"""This task number stands for a task that `fit` never saw, which gets the pooled model."""
_MISSED_EVENTS = 7
"""If this many events were due and none came, nobody was followed: the chance of that is under 0.001."""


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
    baselines: tuple[Floats, ...] | None
    """A survival model has event times and log cumulative hazards for each task, then for the pool."""
    durations_in_days: bool = False
    late_entry: bool = False
    training: Training | None = None
    response: Response = Response()  # noqa: RUF009
    event: Label | None = None
    """Of two classes, the one that outputs describe. None means the second, whose log odds `coef` gives."""
    parts: Parts = field(default_factory=Parts)

    def check(self) -> None:
        """Raise a `ValueError` that names the first field or part that disagrees with the rest."""
        tasks, features, classes = len(self.tasks), len(self.encoder.names), len(self.classes or ())
        outputs = classes if self.outcome == "classes" else 1
        shapes = {
            "coef": (tasks, outputs, features),
            "intercept": (tasks, outputs),
            "pooled_coef": (outputs, features),
            "pooled_intercept": (outputs,),
            "rows": (tasks,),
            "task_scale": (tasks,),
            "feature_scale": (features,),
        }
        rules = {
            "tasks": 0 < tasks == len(set(self.tasks)),
            **{name: getattr(self, name).shape == shape for name, shape in shapes.items()},
            "coefficients": np.isfinite(self.coef).all() and np.isfinite(self.intercept).all(),
            "results": len(set(map(len, self.results.values()))) <= 1,
        }
        if broken := [name for name, holds in rules.items() if not holds]:
            raise ValueError(f"its field {broken[0]!r} does not fit the rest")
        if broken := [part.name for part in self.parts if not part.agrees_with(self)]:
            raise ValueError(f"its part {broken[0]!r} does not fit the rest")

    def with_parts(self, *parts: Part | None) -> Self:
        """Return a copy in which each of these parts replaces any of its name. None adds nothing."""
        return replace(self, parts=self.parts.adding(*parts))

    @property
    def extras(self) -> dict[str, Any]:
        """What else the strategy or the fit has reported, as JSON values."""
        return self.parts[Extras].values if Extras in self.parts else {}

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


# All that follows goes once its users read `parts`.
def _field(kind: Any, name: str | None, default: Any = None) -> property:
    return property(
        lambda self: ((part := self.parts.get(kind)) and (getattr(part, name) if name else part)) or default
    )


def _with_old_names(self: Model, *args: Any, **fields: Any) -> None:
    made = {
        "members": (Members, lambda members: Members(tuple(Member(*member) for member in members))),
        "panels": (Panels, lambda panels: panels),
        "recalibrated": (Recalibrations, Recalibrations),
        "extras": (Extras, Extras),
    }
    parts = fields.pop("parts", Parts())
    for name in made.keys() & fields.keys():
        kind, make = made[name]
        parts = parts.adding(make(value)) if (value := fields.pop(name)) else parts.without(kind)
    _init(self, *args, parts=parts, **fields)


_init, Model.__init__ = Model.__init__, _with_old_names  # type: ignore
Panels._replace = replace  # type: ignore
Model.links = _field(Transfers, None)  # type: ignore
Model.members = _field(Members, "members", ())  # type: ignore
Model.panels = _field(Panels, None)  # type: ignore
Model.rescaling = _field(Scales, "by_task")  # type: ignore
Model.recalibrated = _field(Recalibrations, "by_task")  # type: ignore
Links = Transfers
